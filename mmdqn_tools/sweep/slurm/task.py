"""What runs inside a Slurm job. It imports little, so that it is ready for signals at once."""

import contextlib
import math
import os
import signal
import sys
import time
from pathlib import Path

import submitit
from submitit.helpers import DelayedSubmission

from mmdqn_tools.sweep.process import LOG, Launch, Process, note_failure

Member = tuple[Launch, int]  # a run, and its cores


def leavers(folder: Path, slurm_id: str) -> Path:
    """Lists the runs that a job went on without. It lies outside their folders, which may be deleted to start over."""
    return folder.parent / "slurm" / f"{slurm_id}_left"


def has_left(folder: Path, slurm_id: str) -> bool:
    path = leavers(folder, slurm_id)
    return path.exists() and folder.name in path.read_text().splitlines()


class Task:
    """Train one run or several side by side, and turn Slurm's warnings into their checkpoints.

    Before a time limit Slurm sends SIGUSR2: submitit calls `checkpoint` and then requeues the job. On pre-emption it sends
    SIGTERM and does the requeueing itself. A run that ends before the others, for better or worse, leaves the job for good.
    A requeue does not start it again, so the sweep is free to report it, or to submit it anew.
    """

    def __init__(self, patience: float) -> None:
        self.patience = patience  # seconds from the warning to the last moment for a requeue
        self.processes: list[Process] = []  # of the runs that are still in this job

    def __call__(self, members: list[Member]) -> None:
        signal.signal(signal.SIGTERM, self.terminate)
        slurm_id = submitit.JobEnvironment().job_id
        try:
            self.start([(launch, cores) for launch, cores in members if not has_left(launch.folder, slurm_id)])
            failed = self.tend(slurm_id)
        finally:
            self.wait()  # a requeued job has Slurm's KillWait to complete its checkpoints, but only while this process lives
        if failed:
            sys.exit(f"{failed} run(s) failed")

    def start(self, members: list[Member]) -> None:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
        gpus = list(filter(None, visible.split(",") if len(members) > 1 else [visible]))  # a run that is alone sees them all
        for slot, (launch, cores) in enumerate(members):
            try:
                self.processes.append(Process(launch, slot, 1, gpus, cores, own_session=False))
            except OSError as error:  # as when its folder was deleted, which is nothing to the other runs
                print(f"error: cannot start the run in {launch.folder}: {error}", file=sys.stderr)

    def tend(self, slurm_id: str) -> int:
        """Wait for every run, and return how many failed."""
        failed = 0
        while self.processes:
            time.sleep(0.2)
            for process in [process for process in self.processes if process.has_ended()]:
                self.processes.remove(process)
                failed += bool(process.child.returncode)
                if process.was_stopped():  # by Slurm, whose signal may reach it before us
                    continue
                if process.child.returncode:
                    note_failure(process.folder, process.cause())
                if self.processes:  # or if that cannot be written, it is reported with the rest
                    with contextlib.suppress(OSError), open(leavers(process.folder, slurm_id), "a") as file:
                        print(process.folder.name, file=file)
        return failed

    def wait(self, seconds: float = math.inf) -> None:
        deadline = time.monotonic() + seconds
        while not all(process.has_ended() for process in self.processes) and time.monotonic() < deadline:
            time.sleep(0.05)

    def stop(self, seconds: float = math.inf) -> None:
        """Have all the runs write their checkpoints at once, and wait until they have, or for so long."""
        for number in (signal.SIGTERM, signal.SIGUSR2):  # a second warning must not cut the wait short
            signal.signal(number, signal.SIG_IGN)
        for process in self.processes:
            process.stop()
        self.wait(seconds)

    def terminate(self, *_: object) -> None:
        self.stop()
        sys.exit(128 + signal.SIGTERM)

    def checkpoint(self, members: list[Member]) -> DelayedSubmission:
        """Return before the time limit, whatever the scripts do: after it, nothing is left to ask for a requeue."""
        self.stop(self.patience)
        for process in self.processes:
            if not process.has_ended():
                with open(process.folder / LOG, "a") as file:
                    print("warning: requeued before the checkpoint was complete; raise --warning-seconds", file=file)
        return DelayedSubmission(Task(self.patience), members)
