"""Total speed of several runs that share one machine and one device."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from benchmarks.harness import ROOT, Contender, interleaved, machine, our_words, print_table
from mmdqn_tools.machine import usable_cores
from mmdqn_tools.sweep.local import visible_gpus
from mmdqn_tools.sweep.process import slot_environment


@dataclass
class Args:
    script: Path = ROOT / "mm_dqn_atari.py"  # the script to run, which may be another checkout's
    runs: tuple[int, ...] = (1, 2, 4, 8)  # numbers of runs at a time
    divide_cores: bool = True  # as a sweep does; if not, each run has the script's default threads, as when started by hand
    repeats: int = 3  # rounds, in each of which every number is measured once
    seconds: float = 10.0  # shortest timed window
    flags: str = ""  # further flags for the script, as in --flags="--num-envs 8"


def main(args: Args) -> None:
    if min(args.repeats, *args.runs) < 1:
        sys.exit("error: --repeats and --runs must be at least 1")
    if not args.script.is_file():
        sys.exit(f"error: there is no script {args.script}")
    print(machine())

    words = our_words(args.script, shlex.split(args.flags))
    contenders = {}
    for count in args.runs:
        contender = Contender(words, copies=count)
        if args.divide_cores:
            contender.environment = slot_environment(0, count, visible_gpus(), usable_cores())
        contenders[f"{count} at a time"] = contender
    print_table(interleaved(contenders, args.repeats, args.seconds))


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
