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

from mmdqn_tools.cli import ignoring_stop_signals


@dataclass
class Args:
    script: tyro.conf.Positional[Path]  # one of the five scripts, or an edited copy of one


def parse_script(words: list[str]) -> Path:
    args, unknown = tyro.cli(Args, args=words, description=__doc__, prog="mmdqn check", return_unknown_args=True)
    if unknown:
        usage = "mmdqn check SCRIPT.py -- FLAGS"
        sys.exit(f"error: the check takes one script, and that script's flags after a --: {usage}")
    if args.script.suffix != ".py" or not args.script.is_file():
        sys.exit(f"error: {args.script} is not a Python script")
    return args.script


def main(words: list[str]) -> None:
    separator = words.index("--") if "--" in words else len(words)
    script = parse_script(words[:separator])
    script_flags = words[separator + 1 :]

    temporary = tempfile.TemporaryDirectory(prefix="mmdqn-check-")
    try:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = temporary.name  # importing PyTorch's optimisers makes one
        from mmdqn_tools.check.properties import check  # takes seconds

        has_passed = check(script, script_flags, Path(temporary.name))
    finally:
        with ignoring_stop_signals():
            temporary.cleanup()
    if not has_passed:
        sys.exit(1)
