"""A run's process, here or inside a Slurm job, and the cause of its failure. It imports little, as a job must."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmdqn_tools import runs

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
LOG = "train.log"
FAILURE = "failure.txt"

FULL_DISK_BYTES = 100_000  # a disk with less than this free counts as full
SEARCHED_BYTES = 100_000  # at the end of a log, for an error
LONGEST_CAUSE = 500  # characters

# A script's own message, or the first line of an exception. Warnings often follow either, as do errors of the exit itself.
ERROR = re.compile(
    r"^error: (?P<message>.+)"
    r"|^(?P<ignored>Exception ignored.*\n)?Traceback .*\n(?:[ \t].*\n)+(?P<exception>.+)",
    re.MULTILINE,
)


class Launch(NamedTuple):
    """All that it takes to start a run."""

    command: list[str]
    folder: Path
    limits_threads_on_gpu: bool  # by itself


def slot_environment(slot: int, slots: int, gpus: Sequence[str], cores: int, limits_threads: bool = True) -> dict[str, str]:
    """Slots take the GPUs in turn. A run that would take every core gets an equal share of them."""
    environment = {}
    if gpus:
        environment["CUDA_VISIBLE_DEVICES"] = gpus[slot % len(gpus)]
        if limits_threads:
            return environment

    share = max(1, cores // slots)
    threads = os.environ.get("OMP_NUM_THREADS", str(share))
    environment["OMP_NUM_THREADS"] = threads
    environment["MKL_NUM_THREADS"] = threads
    return environment


def tail(path: Path, size: int = 8192, start: int = 0) -> str:
    """The last bytes of a log, and none before `start`. Empty if the log cannot be read."""
    try:
        with open(path, "rb") as file:
            end = file.seek(0, os.SEEK_END)
            file.seek(max(start, end - size))
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def last_error(printed: str) -> str | None:
    errors = [error for error in ERROR.finditer(printed) if not error["ignored"]]
    if not errors:
        return None
    return errors[-1]["message"] or errors[-1]["exception"]


def disk_is_full(folder: Path) -> bool:
    """A run on a full disk cannot record why it ended. A user's quota does not show here."""
    return folder.exists() and shutil.disk_usage(folder).free < FULL_DISK_BYTES


def note_failure(folder: Path, cause: str) -> None:
    if runs.is_locked(folder):  # another process trains there, and the run is well
        return
    with contextlib.suppress(OSError):  # a full disk may be the cause
        runs.write_atomically(folder / FAILURE, f"{cause}\n".encode())


class Process:
    """A script that trains one run, with its output added to the run's log."""

    def __init__(self, launch: Launch, slot: int, slots: int, gpus: Sequence[str], cores: int, own_session: bool) -> None:
        """In a session of its own, it does not hear the terminal's Ctrl-C, and can be killed with its emulators."""
        self.folder = launch.folder
        resources = slot_environment(slot, slots, gpus, cores, launch.limits_threads_on_gpu)
        (self.folder / FAILURE).unlink(missing_ok=True)
        with open(self.folder / LOG, "ab") as log:
            self.log_start = log.tell()
            self.child = subprocess.Popen(
                launch.command,
                env=os.environ | resources,
                start_new_session=own_session,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def has_ended(self) -> bool:
        """A signal's handler may call this in the middle of another call, which Popen.poll does not allow."""
        if self.child.returncode is not None:
            return True
        try:
            pid, status = os.waitpid(self.child.pid, os.WNOHANG)
        except ChildProcessError:  # the interrupted call has just collected it
            return True
        if pid != 0:
            self.child.returncode = os.waitstatus_to_exitcode(status)
        return self.child.returncode is not None

    def stop(self) -> None:
        """Have the script write a checkpoint and exit."""
        if not self.has_ended():
            os.kill(self.child.pid, signal.SIGTERM)

    def kill_session(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()

    def has_failed(self) -> bool:
        return bool(self.child.returncode)

    def was_stopped(self) -> bool:
        """A script that catches a signal exits with 128 plus its number. One that has yet to do so dies of it."""
        return any(self.child.returncode in (128 + number, -number) for number in STOP_SIGNALS)

    def cause(self) -> str:
        """Why it ended before its run did, in one line."""
        status = self.child.returncode
        if status == -signal.SIGKILL:
            return "killed by SIGKILL, most often for want of memory"
        if status < 0:
            return f"ended by a signal: {signal.strsignal(-status)}"
        if self.was_stopped():
            return f"ended by a signal: {signal.strsignal(status - 128)}"
        one_line = " ".join(self.cause_in_log().split())
        return one_line[:LONGEST_CAUSE]

    def cause_in_log(self) -> str:
        printed = tail(self.folder / LOG, SEARCHED_BYTES, self.log_start)
        error = last_error(printed)
        if error:
            return error
        if disk_is_full(self.folder):
            hint = "Its disk is full."
        else:
            hint = printed.strip().rpartition("\n")[2]  # the last line
        return f"exit status {self.child.returncode} before the run's end. {hint}"
