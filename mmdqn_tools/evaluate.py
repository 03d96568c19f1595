"""Play whole games with a saved agent, and print their unclipped scores.

Usage: python -m mmdqn_tools.evaluate RUN_DIR_OR_MODEL --games 10 --video agent.gif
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

from mmdqn_tools.agents import find_weights as find_weights
from mmdqn_tools.agents import load_agent
from mmdqn_tools.agents import trained_on as trained_on
from mmdqn_tools.playing import check_play_flags, play_steps

STEPS_PER_SECOND = 15


@dataclass
class Args:
    agent: tyro.conf.Positional[Path]  # a run folder, a .cleanrl_model (ours or CleanRL's), a snapshot or a checkpoint
    games: int = 10  # whole games to play, all lives
    epsilon: float = 0.01  # chance of a random action
    seed: int = 1  # seed of the no-op starts and the random actions
    env_id: str | None = None  # by default, the one that the agent was trained on
    video: Path | None = None  # film the first game into this .mp4 or .gif
    video_seconds: float = 120.0  # longest video, in game time
    script: Path | None = None  # the script whose network to build; by default, the one that trained the agent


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


def evaluate(args: Args) -> list[float]:
    check_args(args)
    agent = load_agent(args.agent, args.env_id, args.script)
    scores: list[float] = []
    frames: list = []
    with agent.make_env(args.seed) as env:
        print(f"{agent.path} on {agent.args.env_id}, epsilon {args.epsilon}")
        for number, score in zip(range(1, args.games + 1), play(agent.network, env, args, frames), strict=False):
            print(f"game {number}: {score:.0f}", flush=True)
            scores.append(score)
    print(summarise(scores))
    if args.video and args.video.suffix.lower() == ".gif":
        imageio.mimwrite(args.video, frames, duration=1000 / STEPS_PER_SECOND, loop=0)
    elif args.video:
        imageio.mimwrite(args.video, frames, fps=STEPS_PER_SECOND, macro_block_size=2)
    return scores


if __name__ == "__main__":
    evaluate(tyro.cli(Args, description=__doc__))
