"""Say how a job failed, and in which of the user's lines."""

import linecache
import sysconfig
import traceback
from pathlib import Path

import torch

from mmdqn_tools.check.edit import support_lines
from mmdqn_tools.check.refusals import NotCapturable

LIBRARIES = [
    Path(sysconfig.get_path("stdlib")),
    Path(torch.__file__).parents[1],  # all installed packages
    Path(__file__).parents[1],  # the tools
]
GRAPH_CLASSES = ("Graphed.", "Trace.")
MOST_CALLS = 3
MOST_LOG_LINES = 20


def is_the_users_file(path: Path) -> bool:
    is_in_a_library = any(path.is_relative_to(folder) for folder in LIBRARIES)
    return path.suffix == ".py" and path.is_file() and not is_in_a_library


def users_calls(error: BaseException) -> list[str]:
    """The calls that led to the error and are in the user's own files, from the outside in.

    A script's graph code stands between a call of `update` and its body, and between each line of that and PyTorch.
    It is left out, with whatever it calls below the banner. Other support code stays, as the user may have edited it.
    """
    calls = []
    is_in_graph_code = False
    for frame, number in traceback.walk_tb(error.__traceback__):
        path = Path(frame.f_code.co_filename)
        if not is_the_users_file(path):
            continue
        if frame.f_code.co_qualname.startswith(GRAPH_CLASSES):
            is_in_graph_code = True
        elif is_in_graph_code:
            is_in_graph_code = number in support_lines(path.read_bytes())
        if not is_in_graph_code:
            text = linecache.getline(str(path), number).strip()
            calls.append(f"{path.name}:{number}: {text}")
    return calls


def last_words(log: Path) -> str:
    lines = log.read_text(errors="replace").strip().splitlines()
    return "\n".join(lines[-MOST_LOG_LINES:])


def describe_exit(exit: SystemExit, log: Path) -> str:
    """A script exits with a message, or with a number after it has printed one."""
    if isinstance(exit.code, str):
        return exit.code
    return last_words(log) or f"the script exited with status {exit.code}"


def without_echoes(error: BaseException) -> BaseException:
    """As a failed capture ends, CUDA raises an error of its own that hides the first."""
    while error.__context__ and "previous error during capture" in str(error):
        error = error.__context__
    return error


def cause_of(error: BaseException) -> str:
    if isinstance(error, NotCapturable):
        return f"A graph cannot hold the last of these lines.\nCause: {error}"
    cause = "".join(traceback.format_exception_only(error)).strip()
    if isinstance(error, FileNotFoundError):
        cause += "\nThe check trains in a temporary folder: name the file by a flag, or by an absolute path."
    return cause


def describe(error: BaseException, log: Path) -> str:
    """`log` has what the job printed."""
    if isinstance(error, SystemExit):
        return describe_exit(error, log)
    error = without_echoes(error)
    innermost_calls = users_calls(error)[-MOST_CALLS:]
    return "\n".join([*innermost_calls, cause_of(error)])
