"""Run a sweep's runs on this machine."""

import os
import time
from collections import deque
from collections.abc import Sequence

import torch

from mmdqn_tools import runs
from mmdqn_tools.cli import on_stop_signals
from mmdqn_tools.machine import usable_cores
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.process import STOP_SIGNALS, Process
from mmdqn_tools.sweep.progress import Progress, tell

POLL_SECONDS = 0.2


def visible_gpus() -> list[str]:
    """The names that CUDA_VISIBLE_DEVICES takes for the GPUs that this process may use."""
    count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return [str(index) for index in range(count)]
    return visible.split(",")[:count]


class Slots:
    """The runs that train, each in a numbered slot, and those that wait for one.

    A run that another process trains, such as one that outlived its killed sweep, takes a slot too. It is only watched.
    """

    def __init__(self, jobs: Sequence[Job], count: int, gpus: Sequence[str], progress: Progress) -> None:
        self.count = count
        self.gpus = gpus
        self.progress = progress
        self.waiting = deque(sorted(jobs, key=is_idle))  # so those that train already get their slots first
        self.running: dict[int, Job] = {}  # by slot
        self.processes: dict[int, Process] = {}  # by slot, for the runs that this command started

    def has_work(self) -> bool:
        return bool(self.waiting or self.running)

    def clear_ended(self) -> None:
        for slot, job in list(self.running.items()):
            process = self.processes.get(slot)
            if process and not process.has_ended():
                continue
            self.processes.pop(slot, None)
            if not is_idle(job):  # another process trains it, so it keeps its slot
                continue

            del self.running[slot]
            if process:
                self.collect(job, process)
            elif job.done():
                self.progress.ended(job, "")
            else:  # the other process left it unfinished
                self.waiting.appendleft(job)

    def fill(self) -> None:
        free = [slot for slot in range(self.count) if slot not in self.running]
        for slot in free[: len(self.waiting)]:
            job = self.waiting.popleft()
            if is_idle(job):
                self.start(job, slot)
            else:
                self.running[slot] = job
                tell(f"watching {job.folder.name}, which another process is training")

    def start(self, job: Job, slot: int) -> None:
        try:
            process = Process(job.launch, slot, self.count, self.gpus, usable_cores(), own_session=True)
        except OSError as error:
            self.progress.ended(job, f"it cannot be started: {error}")
            return
        self.running[slot] = job
        self.processes[slot] = process
        tell(f"started  {job.folder.name}")

    def collect(self, job: Job, process: Process) -> None:
        process.child.wait()
        process.kill_session()  # any emulator that outlived a killed run
        if self.progress.signals and process.was_stopped():
            self.progress.ended(job, None)
        else:
            self.progress.ended(job, process.cause())

    def stop(self) -> None:
        """Have this command's runs write their checkpoints, and wait until they have."""
        for process in self.processes.values():
            process.stop()

        own = len(self.processes)
        watched = len(self.running) - own
        if own:
            tell(f"Waiting for {own} run(s) to write a checkpoint.")
        if watched:
            tell(f"{watched} run(s) that this command did not start are still training.")
        for slot, process in self.processes.items():
            self.collect(self.running[slot], process)


def is_idle(job: Job) -> bool:
    """Whether no process is known to train in its folder."""
    return not runs.is_locked(job.folder)


def run_locally(jobs: Sequence[Job], slots: int, gpus: Sequence[str], progress: Progress) -> None:
    for job in jobs:
        job.prepare()

    machine = Slots(jobs, slots, gpus, progress)
    with on_stop_signals(progress.signals.append, STOP_SIGNALS):
        try:
            while machine.has_work() and not progress.signals:
                machine.clear_ended()
                if not progress.signals:
                    machine.fill()
                progress.refresh(list(machine.running.values()))
                time.sleep(POLL_SECONDS)
        finally:
            machine.stop()
