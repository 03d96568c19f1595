"""Play whole games with a saved agent, and print their unclipped scores. Or score every finished run of a study.

Usage: python -m mmdqn_tools.evaluate RUN_DIR_OR_MODEL --games 10 --video agent.gif
       python -m mmdqn_tools.evaluate STUDY --games 30

A study gets an evaluation.csv in each run's folder. Repeat the command to continue.

This imports, and so runs, the copy of the script in a run's folder, or else a file of that name in the current folder.
A line names the file first. With --script, it imports that file instead.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import torch
import tyro
from scipy import stats

from mmdqn_tools import _evaluate_study, _run_script
from mmdqn_tools.agents import find_weights as find_weights
from mmdqn_tools.agents import load_agent
from mmdqn_tools.agents import trained_on as trained_on
from mmdqn_tools.playing import _seed_global_generators, check_play_flags, play_steps

STEPS_PER_SECOND = 15


@dataclass
class Args:
    agent: tyro.conf.Positional[Path]  # a study, a run folder, a .cleanrl_model (also CleanRL's), a snapshot or a checkpoint
    games: int = 10  # whole games to play, all lives
    epsilon: float = 0.01  # chance of a random action
    seed: int = 1  # seed of the no-op starts and the random actions
    env_id: str | None = None  # by default, the one that the agent was trained on
    video: Path | None = None  # film the first game into this .mp4 or .gif
    video_seconds: float = 120.0  # longest video, in game time
    script: Path | None = None  # the script whose network to build; by default, the one that trained the agent
    workers: int | None = None  # runs of a study that play at once; by default, one for each core


def load_network(path: Path, env: gym.Env) -> torch.nn.Module:
    return load_agent(path, env=env).network


def play(network: torch.nn.Module, env: gym.Env, args: Args, frames: list) -> Iterator[float]:
    """Yield the score of game after game. The first game's screens are added to `frames` if a video is wanted."""
    filming = args.video is not None

    def film() -> None:
        if filming and len(frames) < args.video_seconds * STEPS_PER_SECOND:
            frames.append(env.render())

    for step in play_steps(network, env, args.epsilon, args.seed, film):
        for score in step.scores:
            filming = False
            yield score


def summarise(scores: list[float]) -> str:
    mean, count = np.mean(scores), len(scores)
    if count == 1:
        return f"mean {mean:.2f} over 1 game (an interval needs two)"
    margin = stats.t.ppf(0.975, count - 1) * stats.sem(scores)
    return f"mean {mean:.2f} over {count} games, 95% t-interval {mean - margin:.2f} to {mean + margin:.2f}"


def check_args(args: Args) -> None:
    check_play_flags(args.games, args.epsilon, args.seed)
    if not args.video_seconds > 0:
        sys.exit(f"error: --video-seconds must be positive, not {args.video_seconds}")
    if args.video and (args.video.suffix.lower() not in (".mp4", ".gif") or not args.video.parent.is_dir()):
        sys.exit(f"error: --video must be an .mp4 or a .gif in a folder that exists, not {args.video}")
    if args.workers is not None and args.workers < 1:
        sys.exit(f"error: --workers must be at least 1, not {args.workers}")
    if args.script:
        _run_script.check_is_script(args.script)


def _write_video(path: Path, frames: list) -> None:
    if path.suffix.lower() == ".gif":
        # A GIF's delays are whole hundredths of a second, so round each frame's time and not its delay.
        hundredths = np.round(np.arange(len(frames) + 1) * 100 / STEPS_PER_SECOND)
        delays = (10 * np.diff(hundredths)).tolist()
        imageio.mimwrite(path, frames, duration=delays if len(delays) > 1 else delays[0], loop=0)
    else:
        imageio.mimwrite(path, frames, fps=STEPS_PER_SECOND, macro_block_size=2)


def _runs_of_study(args: Args) -> list[Path]:
    """Empty for a file or a single run, or for a model in this very folder whose game --env-id names."""
    if _evaluate_study.holds_a_run(args.agent) or (args.env_id and any(args.agent.glob("*.cleanrl_model"))):
        return []
    runs = _evaluate_study.runs_below(args.agent)
    if runs and (args.env_id or args.video):
        sys.exit(f"error: {'--video' if args.video else '--env-id'} is for one agent, and {args.agent} is a folder of runs")
    return runs


def evaluate(args: Args) -> list[float]:
    """Return the agent's scores or, for a study, each run's mean."""
    check_args(args)
    if runs := _runs_of_study(args):
        settings = _evaluate_study.Settings(args.games, args.epsilon, args.seed, args.script)
        return _evaluate_study.evaluate_study(runs, settings, args.workers)
    agent = load_agent(args.agent, args.env_id, args.script)
    _seed_global_generators(args.seed)
    scores: list[float] = []
    frames: list = []
    with agent.make_env(args.seed) as env:
        print(f"{agent.path} on {agent.args.env_id}, epsilon {args.epsilon}")
        for number, score in zip(range(1, args.games + 1), play(agent.network, env, args, frames), strict=False):
            print(f"game {number}: {score:.0f}", flush=True)
            scores.append(score)
    print(summarise(scores))
    if args.video:
        _write_video(args.video, frames)
    return scores


if __name__ == "__main__":
    try:
        evaluate(tyro.cli(Args, description=__doc__, prog="python -m mmdqn_tools.evaluate"))
    except KeyboardInterrupt:
        print("Stopped. In a study, the runs that were done are kept.", file=sys.stderr)
        sys.exit(130)
