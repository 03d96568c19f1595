"""Train a script for a few hundred steps, and say whether it repeats, resumes, survives CUDA graphs and plays.

Usage: python -m mmdqn_tools.check SCRIPT.py [-- FLAGS OF THE SCRIPT]

The flags replace those of the short schedule. The exit status is 0 if all four properties hold, and 1 if not.
"""

import os
import signal
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import tyro

_COMMAND = "python -m mmdqn_tools.check"
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass
class _Args:
    script: tyro.conf.Positional[Path]  # one of the five scripts, or an edited copy of one


def _stop(number: int, _frame: object) -> None:
    for each in _STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)  # a second Ctrl-C must not cut the tidying short
    sys.exit(128 + number)


def _main(words: list[str]) -> int:
    split = words.index("--") if "--" in words else len(words)
    own_words = words[:split]
    args, unknown = tyro.cli(_Args, args=own_words, description=__doc__, prog=_COMMAND, return_unknown_args=True)
    if unknown:
        sys.exit(f"error: the check takes one script, and that script's flags after a --: {_COMMAND} SCRIPT.py -- FLAGS")
    script = args.script
    if script.suffix != ".py" or not script.is_file():
        sys.exit(f"error: {script} is not a Python script")

    with tempfile.TemporaryDirectory(prefix="mmdqn-check-") as folder:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder  # importing PyTorch's optimisers makes one
        try:
            from mmdqn_tools.check._properties import check  # takes seconds

            return 0 if check(script, words[split + 1 :], Path(folder)) else 1
        finally:
            del os.environ["TORCHINDUCTOR_CACHE_DIR"]


if __name__ == "__main__":
    for _number in _STOP_SIGNALS:
        if signal.getsignal(_number) != signal.SIG_IGN:  # as under nohup
            signal.signal(_number, _stop)
    sys.exit(_main(sys.argv[1:]))
