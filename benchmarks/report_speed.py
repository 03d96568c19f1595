"""Measure the report's time and peak memory on generated logs of a study of 5 algorithms and 10M steps a run.

By default it has the paper's 54 games and 4 seeds. --games 50 gives 1,000 runs, and --games 50 --seeds 40 gives 10,000.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import tyro
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from benchmarks.usage import cpu_seconds, peak_bytes
from mmdqn_tools import ALGORITHMS
from mmdqn_tools.games import REFERENCE_SCORES

ROOT = Path(__file__).resolve().parents[1]
STEPS = 10_000_000
FREQUENT_TAGS = ("charts/SPS", "charts/epsilon", "losses/td_loss", "losses/q_values")


@dataclass
class Args:
    game_length: int = 1000  # mean steps in a game, which sets the size of the logs
    out: Path | None = None  # keep the report of these made-up runs here
    games: int = 54  # the first so many of Atari-57
    seeds: int = 4  # of each algorithm on each game
    scalars: bool = False  # give each run a TensorBoard log of full length, and draw losses/td_loss from it
    log_interval: int = 100  # steps between the entries of that log, as in the scripts


class Point(NamedTuple):
    tag: str
    step: int
    value: float


def made_up_episodes(random: float, human: float, skill: float, length: int, rng: np.random.Generator) -> list[str]:
    """The rows of episodes.csv for an agent that rises from random play to about `skill` times a human's gain over it."""
    steps = np.sort(rng.choice(STEPS, STEPS // length, replace=False))
    level = skill * rng.lognormal(0, 0.15) * np.tanh(2 * steps / STEPS)
    returns = np.round(random + (human - random) * level * rng.lognormal(0, 0.3, len(steps)))
    q_values = 3 * level + rng.normal(0, 0.2, len(steps))
    rows = zip(steps.tolist(), returns.tolist(), q_values.tolist(), strict=True)
    return [f"{step},{score},{length},{q_value}\n" for step, score, q_value in rows]


def write_run(root: Path, game: str, algorithm: str, seed: int, episodes: list[str]) -> None:
    folder = root / f"{game}__{algorithm}__{seed}"
    folder.mkdir()
    header = "global_step,episodic_return,episodic_length,q_value\n"
    (folder / "episodes.csv").write_text(header + "".join(episodes))
    config = {
        "format_version": 1,
        "script": algorithm,
        "args": {"env_id": f"{game}NoFrameskip-v4", "exp_name": algorithm, "seed": seed, "total_timesteps": STEPS},
        "finished": True,
        "global_step": STEPS,
        "games": len(episodes),
    }
    (folder / "config.json").write_text(json.dumps(config))


def generate(root: Path, game_length: int, games: int = Args.games, seeds: int = Args.seeds) -> None:
    rng = np.random.default_rng(0)
    for game, random, human in REFERENCE_SCORES[:games].itertuples():
        for algorithm in ALGORITHMS:
            skill = rng.lognormal(0, 0.5)
            for seed in range(1, seeds + 1):
                episodes = made_up_episodes(random, human, skill, game_length, rng)
                write_run(root, game, algorithm, seed, episodes)


def write_log(path: Path, points: Iterable[Point]) -> None:
    with open(path, "wb") as file:
        writer = RecordWriter(file)
        for tag, step, value in points:
            summary = Summary(value=[Summary.Value(tag=tag, simple_value=value)])
            writer.write(Event(wall_time=time.time(), step=step, summary=summary).SerializeToString())


def frequent_points(interval: int) -> Iterator[Point]:
    rng = np.random.default_rng(0)
    for step in range(interval, STEPS + 1, interval):
        for tag in FREQUENT_TAGS:
            yield Point(tag, step, rng.random())


def add_tensorboard_logs(root: Path, interval: int) -> None:
    """Each run's games, and one log of the four frequent tags that all runs link to: their own would take over 20 GB."""
    runs = list(root.iterdir())
    shared_log = root / "log"
    write_log(shared_log, frequent_points(interval))
    for folder in runs:
        games = pd.read_csv(folder / "episodes.csv").itertuples()
        points = (Point("charts/episodic_return", game.global_step, game.episodic_return) for game in games)
        write_log(folder / "events.out.tfevents.0", points)
        (folder / "events.out.tfevents.1").hardlink_to(shared_log)
    shared_log.unlink()


def check_args(args: Args) -> None:
    if not 1 <= args.games <= len(REFERENCE_SCORES):
        sys.exit(f"error: --games must be between 1 and {len(REFERENCE_SCORES)}, not {args.games}")
    if args.seeds < 1:
        sys.exit(f"error: --seeds must be at least 1, not {args.seeds}")
    if not 1 <= args.game_length <= STEPS:
        sys.exit(f"error: --game-length must be between 1 and {STEPS}, not {args.game_length}")
    if not 1 <= args.log_interval <= STEPS:
        sys.exit(f"error: --log-interval must be between 1 and {STEPS}, not {args.log_interval}")


def cost_of(command: list[str]) -> str:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    started = time.perf_counter()
    subprocess.run(command, cwd=ROOT, check=True)
    seconds = time.perf_counter() - started
    after = resource.getrusage(resource.RUSAGE_CHILDREN)

    cpu = cpu_seconds(after) - cpu_seconds(before)
    return f"{seconds:.1f} s, {cpu:.1f} CPU-seconds and {peak_bytes(after) / 1e9:.2f} GB at the peak"


def main(args: Args) -> None:
    check_args(args)
    with tempfile.TemporaryDirectory() as runs, tempfile.TemporaryDirectory() as scratch:
        generate(Path(runs), args.game_length, args.games, args.seeds)
        out = (args.out or Path(scratch)).resolve()
        command = [sys.executable, "-m", "mmdqn_tools.report", runs, "--out", str(out)]
        if args.scalars:
            add_tensorboard_logs(Path(runs), args.log_interval)
            command += ["--scalars", "losses/td_loss"]
        cost = cost_of(command)

    from benchmarks.harness import machine  # only now: it loads PyTorch, and a child's peak starts at its parent's size

    print(f"{cost} on {machine()}")


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
