"""Run a sweep's jobs on this machine."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Sequence

import torch

from mmdqn_tools.machine import usable_cores as usable_cores
from mmdqn_tools.sweep.job import PROCESS_BYTES as PROCESS_BYTES
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.memory import check_memory as check_memory
from mmdqn_tools.sweep.progress import Progress, caught

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def visible_gpus() -> list[str]:
    """The names that CUDA_VISIBLE_DEVICES takes for the GPUs that this process may use."""
    count = torch.cuda.device_count()
    return os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]


def slot_environment(slot: int, slots: int, gpus: Sequence[str], cores: int) -> dict[str, str]:
    """Slots take the GPUs in turn and an equal share of the cores."""
    threads = dict.fromkeys(
        ["OMP_NUM_THREADS", "MKL_NUM_THREADS"], os.environ.get("OMP_NUM_THREADS", str(max(1, cores // slots)))
    )
    return threads | ({"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {})


def start(job: Job, environment: dict[str, str]) -> subprocess.Popen:
    """In a session of its own, so that only the sweep hears the terminal's Ctrl-C."""
    job.folder.mkdir(parents=True, exist_ok=True)
    with open(job.log, "a") as log:
        streams: dict = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        return subprocess.Popen(job.command, env=os.environ | environment, start_new_session=True, **streams)


def run_locally(jobs: Sequence[Job], slots: int, gpus: Sequence[str], progress: Progress) -> None:
    waiting = list(jobs)
    running: dict[int, tuple[Job, subprocess.Popen]] = {}
    with caught(STOP_SIGNALS) as signals:
        try:
            while (waiting or running) and not signals:
                for slot in range(slots):
                    if slot in running and running[slot][1].poll() is not None:
                        collect(*running.pop(slot), progress)
                    if slot not in running and waiting:
                        job = waiting.pop(0)
                        try:
                            running[slot] = job, start(job, slot_environment(slot, slots, gpus, usable_cores()))
                            progress.say(f"started  {job.folder.name}")
                        except OSError as error:
                            progress.say(f"cannot start {job.folder.name}: {error}")
                            progress.ended(job, stopped=False)
                progress.refresh([job for job, _ in running.values()])
                time.sleep(0.2)
        finally:
            progress.signal = signals[0] if signals else 0
            for _, process in running.values():
                process.terminate()
            if running:
                progress.say(f"Waiting for {len(running)} run(s) to write a checkpoint.")
            for job, process in running.values():
                collect(job, process, progress)


def collect(job: Job, process: subprocess.Popen, progress: Progress) -> None:
    status = process.wait()
    with contextlib.suppress(ProcessLookupError, PermissionError):  # any emulator that outlived a killed run
        os.killpg(process.pid, signal.SIGKILL)
    by_signal = any(status in (128 + number, -number) for number in STOP_SIGNALS)  # a scheduler signals the runs too
    progress.ended(job, stopped=bool(progress.signal) and by_signal)
