"""Measure the report's time and peak memory on generated logs of a study: 54 games, 5 algorithms and 4 seeds of 10M steps."""

import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tyro

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.games import REFERENCE_SCORES

ROOT = Path(__file__).resolve().parents[1]
STEPS = 10_000_000


@dataclass
class Args:
    game_length: int = 1000  # mean steps in a game, which sets the size of the logs
    out: Path | None = None  # keep the report of these made-up runs here
    games: int = 54  # the first so many of Atari-57, each with 20 runs


def generate(root: Path, game_length: int, games: int = Args.games) -> None:
    rng = np.random.default_rng(0)
    for (game, random, human), algorithm in itertools.product(REFERENCE_SCORES[:games].itertuples(), ALGORITHMS):
        skill = rng.lognormal(0, 0.5)
        for seed in range(1, 5):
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


def main(args: Args) -> None:
    if not 1 <= args.games <= len(REFERENCE_SCORES):
        sys.exit(f"error: --games must be between 1 and {len(REFERENCE_SCORES)}, not {args.games}")
    if not 1 <= args.game_length <= STEPS:
        sys.exit(f"error: --game-length must be between 1 and {STEPS}, not {args.game_length}")
    with tempfile.TemporaryDirectory() as runs, tempfile.TemporaryDirectory() as scratch:
        generate(Path(runs), args.game_length, args.games)
        out, started = (args.out or Path(scratch)).resolve(), time.perf_counter()
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([sys.executable, "-m", "mmdqn_tools.report", runs, "--out", out], cwd=ROOT, check=True)
        seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    peak_bytes = after.ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    from benchmarks.harness import machine  # only now: it loads PyTorch, and a child's peak starts at its parent's size

    print(f"{seconds:.1f} s, {cpu_seconds:.1f} CPU-seconds and {peak_bytes / 1e9:.2f} GB at the peak on {machine()}")


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
