"""Train a script for a few hundred steps, and say whether it repeats, resumes, survives CUDA graphs and plays.

Usage: mmdqn check SCRIPT.py [-- FLAGS OF THE SCRIPT]

The flags replace those of the short schedule. Lines of your edit that never ran are listed as unchecked.
The exit status is 0 if all four properties hold, and 1 if not.
"""

import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import tyro

from mmdqn_tools.cli import on_stop_signals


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

    temporary = tempfile.TemporaryDirectory(prefix="mmdqn-check-")
    try:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = temporary.name  # importing PyTorch's optimisers makes one
        from mmdqn_tools.check.properties import check  # takes seconds

        if not check(args.script, words[split + 1 :], Path(temporary.name)):
            sys.exit(1)
    finally:
        with on_stop_signals(lambda _: None):  # Ctrl-C must not cut this short
            temporary.cleanup()
