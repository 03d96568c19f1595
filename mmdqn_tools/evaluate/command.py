"""Let a saved agent play, and print its unclipped scores. Or score every finished run of a study.

Usage: mmdqn evaluate RUN_OR_MODEL --games 10 --video agent.gif
       mmdqn evaluate STUDY --games 30

A study gets an evaluation.csv in each run's folder. Repeat the command to resume.
"""

from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import torch
import tyro
from scipy import stats

from mmdqn_tools import UserError, runs
from mmdqn_tools.agents import load_agent
from mmdqn_tools.evaluate.study import evaluate_study
from mmdqn_tools.measurement.batch import Flags, check_writable, holds_a_run, runs_below
from mmdqn_tools.playing import episode_scores

STEPS_PER_SECOND = 15


@dataclass
class Args(Flags):
    agent: tyro.conf.Positional[Path]  # a study, a run folder, a .cleanrl_model (also CleanRL's), a snapshot or a checkpoint
    env_id: str | None = None  # by default, the one that the agent was trained on
    video: Path | None = None  # record the first episode in this .mp4 or .gif
    video_seconds: float = 120.0  # longest video, in game time
    workers: int | None = None  # runs of a study that play at once; by default, one for each core


def check_args(args: Args) -> None:
    args.check(args.agent)
    if not args.video_seconds > 0:  # so that NaN is refused too
        raise UserError(f"--video-seconds must be positive, not {args.video_seconds}")
    if args.video:
        is_known_format = args.video.suffix.lower() in (".mp4", ".gif")
        if not is_known_format or not args.video.parent.is_dir():
            raise UserError(f"--video must be an .mp4 or a .gif in a folder that exists, not {args.video}")
        check_writable([args.video.parent], "--video")
    if args.workers is not None and args.workers < 1:
        raise UserError(f"--workers must be at least 1, not {args.workers}")


def summarise(scores: list[float]) -> str:
    mean = np.mean(scores)
    count = len(scores)
    if count == 1:
        return f"mean {mean:.2f} over 1 episode (an interval needs two)"
    margin = stats.t.ppf(0.975, count - 1) * stats.sem(scores)
    return f"mean {mean:.2f} over {count} episodes, 95% t-interval {mean - margin:.2f} to {mean + margin:.2f}"


def write_gif(path: Path, frames: list) -> None:
    """A GIF's delays are whole hundredths of a second, so round each frame's time and not its delay."""
    hundredths = np.round(np.arange(len(frames) + 1) * 100 / STEPS_PER_SECOND)
    milliseconds = (10 * np.diff(hundredths)).tolist()
    duration = milliseconds if len(frames) > 1 else milliseconds[0]  # Pillow takes no list for one frame
    imageio.mimwrite(path, frames, duration=duration, loop=0)


def write_video(path: Path, frames: list) -> None:
    if path.suffix.lower() == ".gif":
        write_gif(path, frames)
    else:
        imageio.mimwrite(path, frames, fps=STEPS_PER_SECOND, macro_block_size=2)


def evaluate_one(args: Args) -> list[float]:
    agent = load_agent(args.agent, args.env_id, args.script, trust_code=args.trust_code)
    scores: list[float] = []
    frames: list = []

    def film_first_episode(env: gym.Env) -> None:
        is_first_episode = not scores
        if is_first_episode and len(frames) < args.video_seconds * STEPS_PER_SECOND:
            frames.append(env.render())

    print(f"{agent.path} on {agent.args.env_id}, epsilon {args.epsilon}")
    watch = film_first_episode if args.video else None
    steps = agent.play(args.epsilon, args.seed, watch)
    for score in episode_scores(steps, args.games):
        scores.append(score)
        print(f"episode {len(scores)}: {score:.0f}", flush=True)
    print(summarise(scores))

    if args.video:
        write_video(args.video, frames)
    return scores


def runs_of_study(args: Args) -> list[Path]:
    """Empty if the path names one agent."""
    if holds_a_run(args.agent):
        return []
    if args.env_id and runs.models(args.agent):  # a bare model, in a folder of any name
        return []
    return runs_below(args.agent)


def evaluate(args: Args) -> list[float]:
    """Return one agent's scores. A study's go to its files."""
    check_args(args)
    torch.set_num_threads(1)  # the number of threads changes the rounding, and with it a close choice of action

    folders = runs_of_study(args)
    if not folders:
        if args.out:
            raise UserError(f"--out is for a folder of runs, and the scores of {args.agent} are only printed")
        return evaluate_one(args)

    if args.video or args.env_id:
        flag = "--video" if args.video else "--env-id"
        raise UserError(f"{flag} is for one agent, and {args.agent} is a folder of runs")
    evaluate_study(args.agent, folders, args, args.workers)
    return []


def main(words: list[str]) -> None:
    evaluate(tyro.cli(Args, args=words, description=__doc__, prog="mmdqn evaluate"))
