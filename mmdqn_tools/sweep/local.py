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


def visible_gpus() -> list[str]:
    """The names that CUDA_VISIBLE_DEVICES takes for the GPUs that this process may use."""
    count = torch.cuda.device_count()
    return os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]


def run_locally(jobs: Sequence[Job], slots: int, gpus: Sequence[str], progress: Progress) -> None:
    for job in jobs:
        job.prepare()
    waiting = deque(sorted(jobs, key=lambda job: not runs.is_locked(job.folder)))
    running: dict[int, tuple[Job, Process | None]] = {}  # None for another's, such as one that outlived its killed sweep
    with on_stop_signals(progress.signals.append, STOP_SIGNALS):
        try:
            while (waiting or running) and not progress.signals:
                for slot, (job, process) in list(running.items()):
                    if process and not process.has_ended():
                        continue
                    if runs.is_locked(job.folder):
                        running[slot] = job, None
                        continue
                    del running[slot]
                    if process:
                        collect(job, process, progress)
                    elif job.done():
                        progress.ended(job, "")
                    else:
                        waiting.appendleft(job)
                for slot in sorted(set(range(slots)) - running.keys())[: 0 if progress.signals else len(waiting)]:
                    job = waiting.popleft()
                    if runs.is_locked(job.folder):
                        running[slot] = job, None
                        tell(f"watching {job.folder.name}, which another process is training")
                        continue
                    try:
                        running[slot] = job, Process(job.launch, slot, slots, gpus, usable_cores(), own_session=True)
                        tell(f"started  {job.folder.name}")
                    except OSError as error:
                        progress.ended(job, f"it cannot be started: {error}")
                progress.refresh([job for job, _ in running.values()])
                time.sleep(0.2)
        finally:
            own = [(job, process) for job, process in running.values() if process]
            for _, process in own:
                process.stop()
            if own:
                tell(f"Waiting for {len(own)} run(s) to write a checkpoint.")
            if len(own) < len(running):
                tell(f"{len(running) - len(own)} run(s) that this command did not start are still training.")
            for job, process in own:
                collect(job, process, progress)


def collect(job: Job, process: Process, progress: Progress) -> None:
    process.child.wait()
    process.kill_session()  # any emulator that outlived a killed run
    progress.ended(job, None if progress.signals and process.was_stopped() else process.cause())
