"""Steady-state speed and peak memory on Breakout, beside Stable-Baselines3 and CleanRL."""

import shlex
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from benchmarks.harness import AT_FLOOR, LEARNING, ROOT, Contender, check_cleanrl, interleaved, machine, print_table, spread
from mmdqn_tools import ALGORITHMS

# Speeds to compare within each round.
RATIOS = [
    ("dqn_atari", "Stable-Baselines3 DQN"),
    ("dqn_atari", "CleanRL DQN"),
    ("dqn_atari, 8 environments", "Stable-Baselines3 DQN"),
    ("dqn_atari, 8 environments", "CleanRL DQN"),
    ("dqn_atari, full buffer", "dqn_atari"),
    ("dqn_atari_layernorm", "mm_dqn_atari"),
    ("dqn_atari_layernorm", "averaged_dqn_atari"),
    ("pqn_atari", "CleanRL PQN"),
]
RUN_STEPS = 10_000_000
RUNS_PER_ALGORITHM = 54 * 4  # the paper's games and seeds


@dataclass
class Args:
    cleanrl: Path | None = None  # a CleanRL checkout
    cleanrl_python: Path | None = None  # the Python of an environment in which that checkout runs
    repeats: int = 3  # rounds, in each of which every contender runs once
    seconds: float = 10.0  # shortest timed window
    only: tuple[str, ...] = ()  # measure just the contenders with these names
    threads: int | None = None  # PyTorch's threads in every contender, in place of its own default
    flags: str = ""  # further flags for the DQNs, ours and the peers', as in --flags="--batch-size 64"


def contenders(args: Args) -> dict[str, Contender]:
    learning = [*LEARNING, *shlex.split(args.flags)]
    found = {}
    for name in ALGORITHMS:
        found[name] = Contender(["ours", str(ROOT / f"{name}.py"), *(AT_FLOOR if name == "pqn_atari" else learning)])
    dqn = found["dqn_atari"].words
    found["dqn_atari, 8 environments"] = Contender([*dqn, "--num-envs", "8"])
    found["dqn_atari, full buffer"] = Contender([*dqn, "--buffer-size", "1000000", "--full-buffer"])
    found["Stable-Baselines3 DQN"] = Contender(["stable_baselines3", *learning])
    if args.cleanrl:
        checkout, python = map(str, check_cleanrl(args.cleanrl, args.cleanrl_python))
        found["CleanRL DQN"] = Contender(["cleanrl", checkout, "dqn_atari", *learning], python=python)
        if subprocess.run([python, "-c", "import envpool"], capture_output=True).returncode:
            print("CleanRL's PQN is left out, as its environment cannot import envpool.")
        else:
            found["CleanRL PQN"] = Contender(["cleanrl", checkout, "pqn_atari_envpool", *AT_FLOOR], python=python)
    if unknown := set(args.only) - found.keys():
        sys.exit(f"error: --only {min(unknown)!r}: the contenders are {list(found)}")
    if args.threads:
        for contender in found.values():
            contender.environment["OMP_NUM_THREADS"] = str(args.threads)
    return {name: found[name] for name in args.only or found}


def print_costs(speeds: dict[str, float]) -> None:
    hours = {name: RUN_STEPS / speeds[name] / 3600 for name in ALGORITHMS if name in speeds}
    if len(hours) == len(ALGORITHMS):
        hours["all five"] = sum(hours.values())
    if hours:
        print("\n| Cost of | Hours for a run of 10M steps | Hours for 54 games × 4 seeds |\n|---|---|---|")
    for name, one_run in hours.items():
        print(f"| {name} | {one_run:,.1f} | {one_run * RUNS_PER_ALGORITHM:,.0f} |")


def main(args: Args) -> None:
    if args.repeats < 1:
        sys.exit("error: --repeats must be at least 1")
    print(machine())
    results = interleaved(contenders(args), args.repeats, args.seconds)
    print_table(results)
    print("\n| Speed of | over that of | Ratio: median (range) |\n|---|---|---|")
    for first, second in RATIOS:
        if first in results and second in results:
            ratios = [a.speed / b.speed for a, b in zip(results[first], results[second], strict=True)]
            print(f"| {first} | {second} | {spread(ratios, 2)} |")
    print_costs({name: statistics.median(run.speed for run in runs) for name, runs in results.items()})


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
