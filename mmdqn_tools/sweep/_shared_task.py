"""What runs inside a Slurm job that holds several runs. It imports little, so that it is ready for signals at once."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path
from typing import NamedTuple

import submitit
from submitit.helpers import DelayedSubmission

from mmdqn_tools.sweep.slurm_task import Task

STOPS = (signal.SIGTERM, signal.SIGUSR2)


class Member(NamedTuple):
    command: list[str]
    log: str  # in the run's folder
    threads: int


def leavers(folder: Path, slurm_id: str) -> Path:
    """Lists the runs that a job went on without. It lies outside their folders, which may be deleted to start over."""
    return folder.parent / "slurm" / f"{slurm_id}_left"


def has_left(folder: Path, slurm_id: str) -> bool:
    path = leavers(folder, slurm_id)
    return path.exists() and folder.name in path.read_text().splitlines()


class SharedTask:
    """A Task for each run, stopped together.

    A run that ends before the others, for better or worse, leaves the job for good. A requeue does not start it again, so
    the sweep is free to report it, or to submit it anew.
    """

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.tasks: dict[str, Task] = {}  # by log, while the run is in this job

    def __call__(self, members: list[Member]) -> None:
        signal.signal(signal.SIGTERM, self.terminate)
        slurm_id = submitit.JobEnvironment().job_id
        try:
            self.start([member for member in members if not has_left(Path(member.log).parent, slurm_id)])
            failed = self.tend(slurm_id)
        finally:
            for task in self.tasks.values():  # Slurm's KillWait lasts only while this process lives
                task.wait()
        if failed:
            sys.exit(f"{len(failed)} script(s) failed; see {', '.join(failed)}")

    def start(self, members: list[Member]) -> None:
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        for index, member in enumerate(members):
            own_gpu = {"CUDA_VISIBLE_DEVICES": gpus[index % len(gpus)]} if len(gpus) > 1 else {}
            task = Task()
            try:
                task._start(member.command, member.log, {"OMP_NUM_THREADS": str(member.threads), **os.environ, **own_gpu})
                self.tasks[member.log] = task
            except OSError as error:  # as when its folder was deleted, which is nothing to the other runs
                print(f"error: cannot start the run of {member.log}: {error}", file=sys.stderr)

    def tend(self, slurm_id: str) -> list[str]:
        """Wait for every run, and return the logs of those that failed."""
        failed = []
        while self.tasks:
            time.sleep(0.2)
            for log, task in list(self.tasks.items()):
                pid, wait_status = os.waitpid(task.pid, os.WNOHANG)
                if not pid:
                    continue
                del self.tasks[log]
                status = os.waitstatus_to_exitcode(wait_status)
                if status:
                    failed.append(log)
                stopped_by_slurm = any(status in (128 + number, -number) for number in STOPS)  # it may hear before we do
                if self.tasks and not stopped_by_slurm:
                    self.leave(log, slurm_id)
        return failed

    def leave(self, log: str, slurm_id: str) -> None:
        folder = Path(log).parent
        with contextlib.suppress(OSError), open(leavers(folder, slurm_id), "a") as file:  # else it is reported with the rest
            print(folder.name, file=file)

    def stop(self, seconds: float) -> None:
        """All write their checkpoints at once, and share the time."""
        deadline = time.monotonic() + seconds
        for task in self.tasks.values():
            task.stop(seconds=0)
        for task in self.tasks.values():
            task.wait(deadline - time.monotonic())

    def terminate(self, *_: object) -> None:
        self.stop(float("inf"))
        sys.exit(128 + signal.SIGTERM)

    def checkpoint(self, members: list[Member]) -> DelayedSubmission:
        self.stop(self.patience)
        for log, task in self.tasks.items():
            task._warn_if_still_saving(log)
        return DelayedSubmission(SharedTask(self.patience), members)
