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
LOG, FAILURE = "train.log", "failure.txt"

# A script's own message, or the first line of an exception. Warnings often follow either, as do errors of the exit itself.
ERROR = re.compile(r"^error: (.+)|^(Exception ignored.*\n)?Traceback .*\n(?:[ \t].*\n)+(.+)", re.MULTILINE)


class Launch(NamedTuple):
    """All that it takes to start a run."""

    command: list[str]
    folder: Path
    limits_threads_on_gpu: bool  # by itself


def slot_environment(slot: int, slots: int, gpus: Sequence[str], cores: int, limits_threads: bool = True) -> dict[str, str]:
    """Slots take the GPUs in turn. A run that would take every core gets an equal share of them."""
    gpu = {"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {}
    if gpu and limits_threads:
        return gpu
    threads = os.environ.get("OMP_NUM_THREADS", str(max(1, cores // slots)))
    return gpu | {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}


def tail(path: Path, size: int = 8192, start: int = 0) -> str:
    """The last bytes of a log, if there is one, and none before `start`."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(max(start, file.seek(0, os.SEEK_END) - size))
        return file.read().decode(errors="replace")
    return ""


def disk_is_full(folder: Path) -> bool:
    """A run on a full disk cannot record why it ended. A user's quota does not show here."""
    return folder.exists() and shutil.disk_usage(folder).free < 100_000


def note_failure(folder: Path, cause: str) -> None:
    if not runs.is_locked(folder):  # else another process trains there, and the run is well
        with contextlib.suppress(OSError):  # a full disk may be the cause
            runs.write_atomically(folder / FAILURE, f"{cause}\n".encode())


class Process:
    def __init__(self, launch: Launch, slot: int, slots: int, gpus: Sequence[str], cores: int, own_session: bool) -> None:
        """In a session of its own, it does not hear the terminal's Ctrl-C, and can be killed with its emulators."""
        self.folder = launch.folder
        environment = os.environ | slot_environment(slot, slots, gpus, cores, launch.limits_threads_on_gpu)
        (self.folder / FAILURE).unlink(missing_ok=True)
        with open(self.folder / LOG, "ab") as log:
            self.log_start = log.tell()
            streams: dict = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.child = subprocess.Popen(launch.command, env=environment, start_new_session=own_session, **streams)

    def has_ended(self) -> bool:
        """A signal's handler may call this in the middle of another call, which Popen.poll does not allow."""
        if self.child.returncode is None:
            try:
                pid, status = os.waitpid(self.child.pid, os.WNOHANG)
            except ChildProcessError:  # the interrupted call has just collected it
                return True
            if pid:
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
        return any(self.child.returncode in (128 + number, -number) for number in STOP_SIGNALS)

    def cause(self) -> str:
        """Why it ended before its run did, in one line."""
        status = self.child.returncode
        if status == -signal.SIGKILL:
            return "killed by SIGKILL, most often for want of memory"
        if status < 0 or self.was_stopped():
            return f"ended by a signal: {signal.strsignal(-status if status < 0 else status - 128)}"
        printed = tail(self.folder / LOG, 100_000, self.log_start)
        errors = [message or exception for message, ignored, exception in ERROR.findall(printed) if not ignored]
        last_line = "Its disk is full." if disk_is_full(self.folder) else printed.strip().rpartition("\n")[2]
        cause = errors[-1] if errors else f"exit status {status} before the run's end. {last_line}"
        return " ".join(cause.split())[:500]
