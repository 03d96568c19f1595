"""Play each snapshot of each run, and write diagnostics.csv into the run's folder. Repeat the command to resume.

Usage: mmdqn diagnose RUN_OR_STUDY --games 10
       mmdqn diagnose SNAPSHOT

One snapshot of MM-DQN, or of a variant of it, gets a printed table of what its target does to each layer.
"""

from dataclasses import dataclass
from pathlib import Path

import torch
import tyro

from mmdqn_tools.diagnose.rules import Rule
from mmdqn_tools.diagnose.snapshot import diagnose_snapshot
from mmdqn_tools.diagnose.study import diagnose_study
from mmdqn_tools.measurement.batch import Flags


@dataclass
class Args(Flags):
    runs: tyro.conf.Positional[Path]  # a run folder, a folder of runs, or one snapshot or checkpoint
    rule: Rule | None = None  # a variant makes its target exactly as DQN (copy), Averaged DQN (average) or MM-DQN (merge) does
    cuda: bool = True  # use a GPU if there is one


def diagnose(args: Args) -> None:
    args.check(args.runs)
    if args.runs.is_file():
        diagnose_snapshot(args.runs, args, args.rule)
        return

    device = torch.device("cuda" if args.cuda and torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.deterministic = True
    diagnose_study(args.runs, args, args.rule, device)


def main(words: list[str]) -> None:
    diagnose(tyro.cli(Args, args=words, description=__doc__, prog="mmdqn diagnose"))
