"""Train one label's runs for some seconds in a temporary folder, several at a time, and return their speeds."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

import dqn_atari
from mmdqn_tools.sweep import _probe
from mmdqn_tools.sweep._probe import PLAN, SPEEDS, Plan, Speeds
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.local import STOP_SIGNALS
from mmdqn_tools.sweep.progress import caught


def mean_epsilon(job: Job, first: int, last: int) -> float:
    start_e, end_e, fraction = (job.settings.get(name, 0.0) for name in ("start_e", "end_e", "exploration_fraction"))
    return fmean(dqn_atari.linear_schedule(start_e, end_e, fraction * job.steps, t) for t in np.linspace(first, last, 1000))


def plan_for(job: Job, seconds: float) -> Plan:
    """The averages over the steps that the run has still to do."""
    starts = min(job.settings.get("learning_starts", 0), job.goal)
    first = max(starts, job.saved_step())
    period = job.settings.get("target_network_frequency", job.goal)
    updates = np.arange(first // period, job.goal // period) + 1 - starts // period  # the number of each one that is to come
    copies = np.minimum(updates, job.settings.get("memory_size", 1)).mean() if len(updates) else 1
    return Plan(seconds, mean_epsilon(job, 0, starts), mean_epsilon(job, first, job.goal), round(copies))


def in_folder(job: Job, folder: Path, plan: Plan) -> Job:
    folder.mkdir()
    (folder / PLAN).write_text(json.dumps(plan))
    return dataclasses.replace(job, folder=folder, settings=job.settings | {"run_dir": str(folder)})


def start(job: Job, environment: dict[str, str], stack: contextlib.ExitStack) -> subprocess.Popen:
    """It is killed, with its emulators, when the stack closes."""
    python, *words = job.command
    tools = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | environment | {"PYTHONPATH": os.pathsep.join(tools)}
    with open(job.log, "w") as log:
        streams: dict = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen([python, "-m", _probe.__name__, *words], env=environment, start_new_session=True, **streams)
    stack.callback(kill, process)
    return process


def kill(process: subprocess.Popen) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def read_speeds(job: Job, process_seconds: float) -> Speeds:
    if not (job.folder / SPEEDS).exists():
        last_lines = job.log.read_text(errors="replace").splitlines()[-10:]
        sys.exit("\n    ".join([f"error: {job.settings['exp_name']} ended before it was measured:", *last_lines]))
    playing, learning, target_update, loop_seconds = json.loads((job.folder / SPEEDS).read_text())
    return Speeds(playing, learning, target_update, process_seconds - loop_seconds)


def measure(jobs: Sequence[Job], environments: Sequence[dict[str, str]], seconds: float) -> Speeds:
    """The mean over one process for each environment. They take the jobs in turn."""
    plan = plan_for(min(jobs, key=Job.saved_step), seconds)
    with caught(STOP_SIGNALS) as signals, tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        trials = [in_folder(jobs[slot % len(jobs)], Path(folder, str(slot)), plan) for slot in range(len(environments))]
        started = time.perf_counter()
        running = {slot: start(trials[slot], environment, stack) for slot, environment in enumerate(environments)}
        results = []
        while running:
            time.sleep(0.05)
            if signals:
                sys.exit(128 + signals[0])
            for slot in [slot for slot, process in running.items() if process.poll() is not None]:
                results.append(read_speeds(trials[slot], time.perf_counter() - started))
                del running[slot]
    return Speeds(*map(fmean, zip(*results, strict=True)))
