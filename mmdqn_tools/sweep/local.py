"""Run a sweep's runs on this machine."""

import os
import time
from collections import deque
from collections.abc import Sequence

import torch

from mmdqn_tools.machine import usable_cores
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.process import STOP_SIGNALS, Process
from mmdqn_tools.sweep.progress import Progress, caught, tell


def visible_gpus() -> list[str]:
    """The names that CUDA_VISIBLE_DEVICES takes for the GPUs that this process may use."""
    count = torch.cuda.device_count()
    return os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]


def run_locally(jobs: Sequence[Job], slots: int, gpus: Sequence[str], progress: Progress) -> None:
    for job in jobs:
        job.prepare()
    waiting = deque(jobs)
    running: dict[int, tuple[Job, Process]] = {}
    with caught(STOP_SIGNALS) as signals:
        try:
            while (waiting or running) and not signals:
                for slot in range(slots):
                    if slot in running and running[slot][1].has_ended():
                        collect(*running.pop(slot), progress)
                    if slot not in running and waiting and not signals:
                        job = waiting.popleft()
                        try:
                            running[slot] = job, Process(job.launch, slot, slots, gpus, usable_cores(), own_session=True)
                            tell(f"started  {job.folder.name}")
                        except OSError as error:
                            progress.ended(job, f"it cannot be started: {error}")
                progress.refresh([job for job, _ in running.values()])
                time.sleep(0.2)
        finally:
            progress.signal = signals[0] if signals else 0
            for _, process in running.values():
                process.stop()
            if running:
                tell(f"Waiting for {len(running)} run(s) to write a checkpoint.")
            for job, process in running.values():
                collect(job, process, progress)


def collect(job: Job, process: Process, progress: Progress) -> None:
    process.child.wait()
    process.kill_session()  # any emulator that outlived a killed run
    progress.ended(job, None if progress.signal and process.was_stopped() else process.cause())
