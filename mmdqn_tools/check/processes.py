"""Run a job in a process of its own, inside the check's folder, and bring back its result or its failure."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar

# Imported once, here, for all forked processes.
import ale_py  # noqa: F401
import cv2  # noqa: F401
import numpy as np
import torch
import torch.utils.tensorboard

from mmdqn_tools.check.errors import describe, last_words
from mmdqn_tools.check.torch_internals import import_what_optimizers_need
from mmdqn_tools.cli import ignoring_stop_signals

import_what_optimizers_need()

Result = TypeVar("Result")
LOG = "job.log"  # what the latest job printed
OUTCOME = "job.result"  # its result or its Failure, pickled


class Failure(Exception):
    """A job raised an error, exited or died. The message is for the user."""


def confine_to(folder: Path) -> None:
    """Whatever this process writes or prints from here on lands in the folder."""
    os.chdir(folder)
    os.environ["TMPDIR"] = str(folder)
    tempfile.tempdir = str(folder)
    sys.dont_write_bytecode = True

    log = open(folder / LOG, "w", buffering=1)
    sys.stdout = log
    sys.stderr = log
    os.dup2(log.fileno(), 1)  # for what libraries print from C
    os.dup2(log.fileno(), 2)


def reseed_global_generators() -> None:
    """A fork inherits them, which would hide a draw that no seed governs."""
    torch.default_generator.seed()
    np.random.seed()


def work(folder: Path, job: Callable[..., Any], args: tuple) -> None:
    """The whole life of a job's process."""
    os.setsid()  # out of reach of Ctrl-C, and in one group with its emulators
    confine_to(folder)
    multiprocessing.set_start_method("fork", force=True)  # under spawn, a killed process leaves its locks behind
    torch.set_num_threads(1)
    reseed_global_generators()

    try:
        outcome = job(*args)
    except BaseException as error:  # the user's script can fail in any way
        outcome = Failure(describe(error, folder / LOG))
    (folder / OUTCOME).write_bytes(pickle.dumps(outcome))
    os._exit(0)  # waits for no thread or emulator


def end_with_its_emulators(process: BaseProcess) -> None:
    if process.pid is None:  # it never started
        return
    process.kill()
    with contextlib.suppress(ProcessLookupError, PermissionError):  # no emulator is left
        os.killpg(process.pid, signal.SIGKILL)
    process.join()


def cause_of_death(exit_code: int) -> str | None:
    if exit_code < 0:
        return signal.strsignal(-exit_code)
    return f"exit status {exit_code}"


def in_a_process(folder: Path, job: Callable[..., Result], *args: Any, fresh: bool = False) -> Result:
    """A fork saves seconds of imports. A `fresh` interpreter has its own order of sets, and can always start CUDA."""
    may_fork = sys.platform == "linux" and not fresh
    context: Any = multiprocessing.get_context("fork" if may_fork else "spawn")
    process = context.Process(target=work, args=(folder, job, args))
    (folder / OUTCOME).unlink(missing_ok=True)
    try:
        process.start()
        process.join()
    finally:
        with ignoring_stop_signals():
            end_with_its_emulators(process)

    if process.exitcode != 0 or not (folder / OUTCOME).exists():
        message = f"The process died ({cause_of_death(process.exitcode)}).\n{last_words(folder / LOG)}"
        raise Failure(message.strip())
    outcome = pickle.loads((folder / OUTCOME).read_bytes())
    if isinstance(outcome, Failure):
        raise outcome
    return outcome
