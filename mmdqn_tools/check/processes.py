"""Run a job in a process of its own, inside the check's folder, and bring back its result or its failure."""

import contextlib
import linecache
import multiprocessing
import os
import pickle
import signal
import sys
import sysconfig
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

# Imported once, here, for all forked processes.
import ale_py  # noqa: F401
import cv2  # noqa: F401
import numpy as np
import torch
import torch._dynamo  # the optimisers import it
import torch.utils.tensorboard

from mmdqn_tools.check.recorded_graph import NotCapturable
from mmdqn_tools.cli import on_stop_signals

Result = TypeVar("Result")
NOT_THE_USERS = [Path(sysconfig.get_path("stdlib")), Path(torch.__file__).parents[1], Path(__file__).parents[1]]


class Failure(Exception):
    """A job raised an error, exited or died. The message is for the user."""


def users_lines(error: BaseException) -> list[str]:
    """The innermost calls that are in the user's own files."""
    lines = []
    for frame, number in traceback.walk_tb(error.__traceback__):
        path = Path(frame.f_code.co_filename)
        is_the_users = path.is_file() and not any(path.is_relative_to(folder) for folder in NOT_THE_USERS)
        if is_the_users and not frame.f_code.co_qualname.startswith(("Graphed.", "Trace.")):
            lines.append(f"{path.name}:{number}: {linecache.getline(str(path), number).strip()}")
    return lines[-3:]


def describe(error: BaseException, log: Path) -> str:
    if isinstance(error, SystemExit):  # with a message, or after printing one
        return error.code if isinstance(error.code, str) else last_words(log) or f"the script exited with status {error.code}"
    while error.__context__ and "previous error during capture" in str(error):  # CUDA's echo, as a failed capture ends
        error = error.__context__
    cause = "".join(traceback.format_exception_only(error)).strip()
    if isinstance(error, NotCapturable):
        cause = f"A graph cannot hold the last of these lines.\nCause: {error}"
    elif isinstance(error, FileNotFoundError):
        cause += "\nThe check trains in a temporary folder: name the file by a flag, or by an absolute path."
    return "\n".join([*users_lines(error), cause])


def last_words(log: Path) -> str:
    return "\n".join(log.read_text(errors="replace").strip().splitlines()[-20:])


def work(folder: Path, job: Callable[..., Any], args: tuple) -> None:
    os.setsid()  # out of reach of Ctrl-C, and in one group with its emulators
    os.chdir(folder)
    os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    sys.dont_write_bytecode = True
    sys.stdout = sys.stderr = open(folder / "job.log", "w", buffering=1)
    os.dup2(sys.stdout.fileno(), 1)
    os.dup2(sys.stdout.fileno(), 2)
    multiprocessing.set_start_method("fork", force=True)  # under spawn, a killed process leaves its locks behind
    torch.set_num_threads(1)
    torch.default_generator.seed()  # a fork inherits these, which would hide a draw that no seed governs
    np.random.seed()
    try:
        result = job(*args)
    except BaseException as error:  # the user's script can fail in any way
        result = Failure(describe(error, folder / "job.log"))
    (folder / "job.result").write_bytes(pickle.dumps(result))
    os._exit(0)  # waits for no thread or emulator


def in_a_process(folder: Path, job: Callable[..., Result], *args: Any, fresh: bool = False) -> Result:
    """A fork saves seconds of imports. A `fresh` interpreter has its own order of sets, and can always start CUDA."""
    context: Any = multiprocessing.get_context("spawn" if fresh or sys.platform != "linux" else "fork")
    outcome = folder / "job.result"
    outcome.unlink(missing_ok=True)
    process = context.Process(target=work, args=(folder, job, args))
    try:
        process.start()
        process.join()
    finally:
        with on_stop_signals(lambda _: None):  # a second Ctrl-C must not cut this short
            if process.pid:
                process.kill()
                with contextlib.suppress(ProcessLookupError, PermissionError):  # no emulator is left
                    os.killpg(process.pid, signal.SIGKILL)
                process.join()
    if process.exitcode or not outcome.exists():
        cause = signal.strsignal(-process.exitcode) if process.exitcode < 0 else f"exit status {process.exitcode}"
        raise Failure(f"The process died ({cause}).\n{last_words(folder / 'job.log')}".strip())
    result = pickle.loads(outcome.read_bytes())
    if isinstance(result, Failure):
        raise result
    return result
