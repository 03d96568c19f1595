"""Train a script for a few hundred steps, and say whether it repeats, resumes, survives CUDA graphs and plays.

Usage: mmdqn check SCRIPT.py [-- FLAGS OF THE SCRIPT]

The flags replace those of the short schedule. The exit status is 0 if all four properties hold, and 1 if not.
"""

import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import tyro


@dataclass
class Args:
    script: tyro.conf.Positional[Path]  # one of the five scripts, or an edited copy of one


def main(words: list[str]) -> None:
    split = words.index("--") if "--" in words else len(words)
    args, unknown = tyro.cli(Args, args=words[:split], description=__doc__, prog="mmdqn check", return_unknown_args=True)
    if unknown:
        sys.exit("error: the check takes one script, and that script's flags after a --: mmdqn check SCRIPT.py -- FLAGS")
    if args.script.suffix != ".py" or not args.script.is_file():
        sys.exit(f"error: {args.script} is not a Python script")

    with tempfile.TemporaryDirectory(prefix="mmdqn-check-") as folder:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder  # importing PyTorch's optimisers makes one
        try:
            from mmdqn_tools.check.properties import check  # takes seconds

            if not check(args.script, words[split + 1 :], Path(folder)):
                sys.exit(1)
        finally:
            del os.environ["TORCHINDUCTOR_CACHE_DIR"]
