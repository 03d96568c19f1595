"""Steady-state speed and peak memory on Breakout, beside Stable-Baselines3 and CleanRL."""

import shlex
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from benchmarks.harness import (
    AT_FLOOR,
    LEARNING,
    ROOT,
    Contender,
    check_cleanrl,
    interleaved,
    machine,
    our_words,
    print_ratios,
    print_table,
)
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


def our_contenders(dqn_flags: list[str]) -> dict[str, Contender]:
    found = {}
    for name in ALGORITHMS:
        flags = [] if name == "pqn_atari" else dqn_flags
        found[name] = Contender(our_words(ROOT / f"{name}.py", flags))
    dqn = found["dqn_atari"].words
    found["dqn_atari, 8 environments"] = Contender([*dqn, "--num-envs", "8"])
    found["dqn_atari, full buffer"] = Contender([*dqn, "--buffer-size", "1000000", "--full-buffer"])
    return found


def has_envpool(python: str) -> bool:
    return subprocess.run([python, "-c", "import envpool"], capture_output=True).returncode == 0


def cleanrl_contenders(checkout: str, python: str, dqn_flags: list[str]) -> dict[str, Contender]:
    found = {"CleanRL DQN": Contender(["cleanrl", checkout, "dqn_atari", *LEARNING, *dqn_flags], python=python)}
    if has_envpool(python):
        found["CleanRL PQN"] = Contender(["cleanrl", checkout, "pqn_atari_envpool", *AT_FLOOR], python=python)
    else:
        print("CleanRL's PQN is left out, as its environment cannot import envpool.")
    return found


def contenders(args: Args) -> dict[str, Contender]:
    dqn_flags = shlex.split(args.flags)
    found = our_contenders(dqn_flags)
    found["Stable-Baselines3 DQN"] = Contender(["stable_baselines3", *LEARNING, *dqn_flags])
    if args.cleanrl:
        checkout, python = check_cleanrl(args.cleanrl, args.cleanrl_python)
        found |= cleanrl_contenders(str(checkout), str(python), dqn_flags)
    if args.threads:
        for contender in found.values():
            contender.environment["OMP_NUM_THREADS"] = str(args.threads)

    if not args.only:
        return found
    unknown = set(args.only) - found.keys()
    if unknown:
        sys.exit(f"error: --only {min(unknown)!r}: the contenders are {list(found)}")
    return {name: found[name] for name in args.only}


def print_costs(speeds: dict[str, float]) -> None:
    hours = {name: RUN_STEPS / speeds[name] / 3600 for name in ALGORITHMS if name in speeds}
    if not hours:
        return
    if len(hours) == len(ALGORITHMS):
        hours["all five"] = sum(hours.values())
    print("\n| Cost of | Hours for a run of 10M steps | Hours for 54 games × 4 seeds |\n|---|---|---|")
    for name, one_run in hours.items():
        print(f"| {name} | {one_run:,.1f} | {one_run * RUNS_PER_ALGORITHM:,.0f} |")


def main(args: Args) -> None:
    if args.repeats < 1:
        sys.exit("error: --repeats must be at least 1")
    print(machine())
    results = interleaved(contenders(args), args.repeats, args.seconds)
    print_table(results)

    speeds = {}
    for name, runs in results.items():
        speeds[name] = [run.speed for run in runs]
    print_ratios("Speed", speeds, RATIOS, digits=2)
    print_costs({name: statistics.median(rounds) for name, rounds in speeds.items()})


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
