"""Total speed of several MM-DQN runs that share one device, with the cores divided as the sweep divides them."""

import shlex
from dataclasses import dataclass

import tyro

from benchmarks.harness import LEARNING, Contender, interleaved, machine, print_table
from mmdqn_tools.machine import usable_cores
from mmdqn_tools.sweep.local import visible_gpus
from mmdqn_tools.sweep.process import slot_environment


@dataclass
class Args:
    runs: tuple[int, ...] = (1, 2, 4, 8)  # numbers of runs at a time
    repeats: int = 3  # rounds, in each of which every number is measured once
    seconds: float = 10.0  # shortest timed window
    flags: str = ""  # further flags for the script, as in --flags="--num-envs 8"


def main(args: Args) -> None:
    print(machine())
    words = ["ours", "mm_dqn_atari", *LEARNING, *shlex.split(args.flags)]
    contenders = {
        f"{count} at a time": Contender(words, count, environment=slot_environment(0, count, visible_gpus(), usable_cores()))
        for count in args.runs
    }
    print_table(interleaved(contenders, args.repeats, args.seconds))


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
