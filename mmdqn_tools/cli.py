"""The `mmdqn` command, and the way in which each of its tools ends."""

import argparse
import importlib
import signal
import sys

TOOLS = {
    "sweep": "train many runs, on this machine or on Slurm",
    "status": "show how each run of a study is going",
    "report": "turn runs or tables of scores into the paper's tables and figures",
    "evaluate": "let a saved agent play, or score every run of a study",
    "diagnose": "measure overestimation and the target's age from a run's snapshots",
    "check": "tell whether an edited script repeats, resumes, survives CUDA graphs and plays",
}


def main(words: list[str] | None = None) -> None:
    """A tool is imported only once it is named, as most take seconds to load."""
    words = sys.argv[1:] if words is None else words
    parser = argparse.ArgumentParser("mmdqn", epilog="mmdqn TOOL --help lists a tool's flags.")
    tools = parser.add_subparsers(dest="tool", metavar="TOOL", required=True)
    for name, purpose in TOOLS.items():
        tools.add_parser(name, help=purpose)
    tool = parser.parse_args(words[:1] or ["--help"]).tool

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that temporary folders are removed
    try:
        importlib.import_module(f"mmdqn_tools.{tool}.command").main(words[1:])
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        sys.exit(f"error: {error!r:.300}. Set PYTHONDEVMODE=1 to see where.")
