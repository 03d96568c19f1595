"""What runs inside a Slurm job. It imports little, so that it is ready for signals at once."""

import contextlib
import math
import os
import signal
import sys
import time
from pathlib import Path
from typing import NamedTuple

import submitit
from submitit.helpers import DelayedSubmission

from mmdqn_tools.sweep.process import LOG, Launch, Process, note_failure
from mmdqn_tools.sweep.slurm.queue import NoAnswer, is_in_grace_time

RETRY_SECONDS = 5  # between questions to a controller that gives no answer


class Member(NamedTuple):
    """One of the runs of a job."""

    launch: Launch
    cores: int


def leavers(folder: Path, task: str) -> Path:
    """Lists the runs that a job went on without. It lies outside their folders, which may be deleted to start over."""
    return folder.parent / "slurm" / f"{task}_left"


def has_left(folder: Path, task: str) -> bool:
    path = leavers(folder, task)
    return path.exists() and folder.name in path.read_text().splitlines()


def note_leaving(folder: Path, task: str) -> None:
    """If this cannot be written, the run is reported when its job ends."""
    with contextlib.suppress(OSError), open(leavers(folder, task), "a") as file:
        print(folder.name, file=file)


def gpus_to_share(runs: int) -> list[str]:
    """The values of CUDA_VISIBLE_DEVICES that the runs take in turn. A run that is alone sees all the job's GPUs."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    shares = visible.split(",") if runs > 1 else [visible]
    return [share for share in shares if share]


def must_stay(task: str) -> bool:
    """Whether the job is in a grace time. A wrong guess would lose the requeue, so ask until Slurm answers."""
    while True:
        try:
            return is_in_grace_time(task)
        except NoAnswer:
            time.sleep(RETRY_SECONDS)


def wait_out_grace_time(task: str) -> None:
    """Where a partition has a GraceTime, the first SIGTERM of a pre-emption is only a notice.

    Slurm 22.05 fails a job that then exits, and later versions hold one that does so too often. They all requeue a job that
    stays until they end it, with a second SIGTERM.
    """
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # before asking, so that no SIGTERM after the answer is lost
    if not must_stay(task):
        return
    print("The runs have stopped for a pre-emption. The job waits for Slurm to end it.", flush=True)
    while True:
        signal.pause()  # which also returns for the SIGCONT that Slurm sends first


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
        task = submitit.JobEnvironment().job_id
        try:
            remaining = [Member(launch, cores) for launch, cores in members if not has_left(launch.folder, task)]
            self.start(remaining)
            failed = self.tend(task)
        finally:
            # A requeued job has Slurm's KillWait to complete its checkpoints, but only while this process lives.
            self.wait()
        if failed:
            sys.exit(f"{failed} run(s) failed")

    def start(self, members: list[Member]) -> None:
        gpus = gpus_to_share(len(members))
        for slot, (launch, cores) in enumerate(members):
            try:
                process = Process(launch, slot, slots=1, gpus=gpus, cores=cores, own_session=False)
                self.processes.append(process)
            except OSError as error:  # as when its folder was deleted, which is nothing to the other runs
                print(f"error: cannot start the run in {launch.folder}: {error}", file=sys.stderr)

    def tend(self, task: str) -> int:
        """Wait for every run, and return how many failed."""
        failed = 0
        while self.processes:
            time.sleep(0.2)
            ended = [process for process in self.processes if process.has_ended()]
            for process in ended:
                self.let_go(process, task)
                if process.has_failed():
                    failed += 1
        return failed

    def let_go(self, process: Process, task: str) -> None:
        """Take a run that has ended out of the job."""
        self.processes.remove(process)
        if process.was_stopped():  # by Slurm, whose signal may reach it before us. A requeue starts it again.
            return
        if process.has_failed():
            note_failure(process.folder, process.cause())
        if self.processes:
            note_leaving(process.folder, task)

    def wait(self, seconds: float = math.inf) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if all(process.has_ended() for process in self.processes):
                return
            time.sleep(0.05)

    def stop(self, seconds: float = math.inf) -> None:
        """Have all the runs write their checkpoints at once, and wait until they have, or for so long."""
        for number in (signal.SIGTERM, signal.SIGUSR2):  # a second warning must not cut the wait short
            signal.signal(number, signal.SIG_IGN)
        for process in self.processes:
            process.stop()
        self.wait(seconds)

    def terminate(self, *_: object) -> None:
        """Handle the SIGTERM of scancel or of a pre-emption."""
        self.stop()
        wait_out_grace_time(submitit.JobEnvironment().job_id)
        sys.exit(128 + signal.SIGTERM)

    def checkpoint(self, members: list[Member]) -> DelayedSubmission:
        """Return before the time limit, whatever the scripts do: after it, nothing is left to ask for a requeue."""
        self.stop(self.patience)
        warning = "warning: requeued before the checkpoint was complete; raise --warning-seconds"
        for process in self.processes:
            if not process.has_ended():
                with open(process.folder / LOG, "a") as file:
                    print(warning, file=file)
        return DelayedSubmission(Task(self.patience), members)
