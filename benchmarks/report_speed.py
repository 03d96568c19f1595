"""Measure the report's time and peak memory on generated logs of a study of 5 algorithms and 10M steps a run.

By default it has the paper's 54 games and 4 seeds. --games 50 gives 1,000 runs, and --games 50 --seeds 40 gives 10,000.
"""

import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import tyro
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.games import REFERENCE_SCORES

ROOT = Path(__file__).resolve().parents[1]
STEPS = 10_000_000


@dataclass
class Args:
    game_length: int = 1000  # mean steps in a game, which sets the size of the logs
    out: Path | None = None  # keep the report of these made-up runs here
    games: int = 54  # the first so many of Atari-57
    seeds: int = 4  # of each algorithm on each game
    scalars: bool = False  # give each run a TensorBoard log of full length, and draw losses/td_loss from it
    log_interval: int = 100  # steps between the entries of that log, as in the scripts


def generate(root: Path, game_length: int, games: int = Args.games, seeds: int = Args.seeds) -> None:
    rng = np.random.default_rng(0)
    for (game, random, human), algorithm in itertools.product(REFERENCE_SCORES[:games].itertuples(), ALGORITHMS):
        skill = rng.lognormal(0, 0.5)
        for seed in range(1, seeds + 1):
            steps = np.sort(rng.choice(STEPS, STEPS // game_length, replace=False))
            level = skill * rng.lognormal(0, 0.15) * np.tanh(2 * steps / STEPS)
            returns = np.round(random + (human - random) * level * rng.lognormal(0, 0.3, len(steps)))
            rows = zip(steps.tolist(), returns.tolist(), (3 * level + rng.normal(0, 0.2, len(steps))).tolist(), strict=True)
            folder = root / f"{game}__{algorithm}__{seed}"
            folder.mkdir()
            lines = [f"{step},{score},{game_length},{q_value}\n" for step, score, q_value in rows]
            (folder / "episodes.csv").write_text("global_step,episodic_return,episodic_length,q_value\n" + "".join(lines))
            args = {"env_id": f"{game}NoFrameskip-v4", "exp_name": algorithm, "seed": seed, "total_timesteps": STEPS}
            config = {"format_version": 1, "script": algorithm, "args": args, "finished": True, "global_step": STEPS}
            config["games"] = len(lines)
            (folder / "config.json").write_text(json.dumps(config))


def write_log(path: Path, points: Iterable[tuple[str, int, float]]) -> None:
    with open(path, "wb") as file:
        writer = RecordWriter(file)
        for tag, step, value in points:
            summary = Summary(value=[Summary.Value(tag=tag, simple_value=value)])
            writer.write(Event(wall_time=time.time(), step=step, summary=summary).SerializeToString())


def add_tensorboard_logs(root: Path, interval: int) -> None:
    """Each run's games, and one log of the four frequent tags that all runs link to: their own would take over 20 GB."""
    runs, log = list(root.iterdir()), root / "log"
    tags, rng = ["charts/SPS", "charts/epsilon", "losses/td_loss", "losses/q_values"], np.random.default_rng(0)
    write_log(log, ((tag, step, rng.random()) for step in range(interval, STEPS + 1, interval) for tag in tags))
    for folder in runs:
        games = pd.read_csv(folder / "episodes.csv").itertuples()
        points = (("charts/episodic_return", game.global_step, game.episodic_return) for game in games)
        write_log(folder / "events.out.tfevents.0", points)
        (folder / "events.out.tfevents.1").hardlink_to(log)
    log.unlink()


def main(args: Args) -> None:
    if not 1 <= args.games <= len(REFERENCE_SCORES):
        sys.exit(f"error: --games must be between 1 and {len(REFERENCE_SCORES)}, not {args.games}")
    if args.seeds < 1:
        sys.exit(f"error: --seeds must be at least 1, not {args.seeds}")
    if not 1 <= args.game_length <= STEPS:
        sys.exit(f"error: --game-length must be between 1 and {STEPS}, not {args.game_length}")
    if not 1 <= args.log_interval <= STEPS:
        sys.exit(f"error: --log-interval must be between 1 and {STEPS}, not {args.log_interval}")
    with tempfile.TemporaryDirectory() as runs, tempfile.TemporaryDirectory() as scratch:
        generate(Path(runs), args.game_length, args.games, args.seeds)
        if args.scalars:
            add_tensorboard_logs(Path(runs), args.log_interval)
        flags = ["--scalars", "losses/td_loss"] if args.scalars else []
        out, started = (args.out or Path(scratch)).resolve(), time.perf_counter()
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([sys.executable, "-m", "mmdqn_tools.report", runs, "--out", out, *flags], cwd=ROOT, check=True)
        seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    peak_bytes = after.ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    from benchmarks.harness import machine  # only now: it loads PyTorch, and a child's peak starts at its parent's size

    print(f"{seconds:.1f} s, {cpu_seconds:.1f} CPU-seconds and {peak_bytes / 1e9:.2f} GB at the peak on {machine()}")


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
