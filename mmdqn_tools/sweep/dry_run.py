"""What --dry-run prints: the commands, the steps and the disk that they take and, with --measure, the hours."""

import heapq
import math
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from mmdqn_tools import grouped
from mmdqn_tools.games import game_name
from mmdqn_tools.machine import usable_cores
from mmdqn_tools.sweep.job import FRAME_BYTES, NETWORK_BYTES, Job
from mmdqn_tools.sweep.measure import Speeds, measure
from mmdqn_tools.sweep.memory import check_memory
from mmdqn_tools.sweep.slurm.cluster import Cluster, pack_alike

LEAST_COMPRESSION = 8  # of the frames, as in YarsRevenge. Those of the rest of Atari-57 shrink at least 20 times.


def checkpoint_bytes(job: Job) -> int:
    """At most: the frames, the network, its target, the optimiser's two moments, and any stored copies."""
    is_compressed = b"zstandard" in job.code.files[job.code.file_name]  # a copy of an earlier release stores them raw
    frames = min(job.settings.get("buffer_size", 0), job.goal) * FRAME_BYTES / (LEAST_COMPRESSION if is_compressed else 1)
    return int(frames * 1.004 + NETWORK_BYTES * (4 + job.settings.get("memory_size", 0)))


def peak_checkpoint_bytes(jobs: Sequence[Job], slots: int) -> int:
    """A run that is training has two checkpoints while it replaces one. Any other has the one that it pauses or waits with."""
    existing = [job.checkpoint.stat().st_size if job.checkpoint.exists() else 0 for job in jobs]
    idle = [checkpoint_bytes(job) if job.pauses else size for job, size in zip(jobs, existing, strict=True)]
    extra = sorted(max(0, 2 * checkpoint_bytes(job) - size) for job, size in zip(jobs, idle, strict=True))
    return sum(idle) + sum(extra[-slots:])


def snapshot_bytes(job: Job) -> int:
    """Of those still to be written. Each holds the network, a DQN's target, and any stored copies."""
    if not (every := job.settings.get("save_every")):
        return 0
    last = job.goal // every if job.pauses else math.ceil(job.goal / every)
    networks = 1 + ("target_network_frequency" in job.settings) + job.settings.get("memory_size", 0)
    return int((last - job.saved_step() // every) * networks * NETWORK_BYTES)


def print_plan(jobs: Sequence[Job], slots: int) -> None:
    """Everything but the commands is a comment, so the output is a shell script."""
    here = f"{Path.cwd()}/"
    for job in jobs:
        script = job.copy if job.is_kept else job.code.path
        print(shlex.join([sys.executable.removeprefix(here), str(script).removeprefix(here), *job.words]))
    steps = sum(job.goal for job in jobs)
    taken = sum(job.saved_step() for job in jobs)
    print(f"# {steps:,} steps in total" + (f", of which {steps - taken:,} remain." if taken else "."))
    largest = max(map(checkpoint_bytes, jobs)) / 1e9
    print(f"# A checkpoint takes up to {largest:.2f} GB, twice that while it is replaced, and goes when its run finishes.")
    print(f"# Disk for checkpoints, {slots} run(s) at a time: up to {peak_checkpoint_bytes(jobs, slots) / 1e9:,.1f} GB.")
    if kept := [checkpoint_bytes(job) for job in jobs if job.pauses]:
        print(f"# Of that, {len(kept)} paused run(s) keep up to {sum(kept) / 1e9:,.1f} GB.")
    models = sum(NETWORK_BYTES for job in jobs if job.settings.get("save_model") and not job.pauses)
    for what, size in (("final models", models), ("snapshots", sum(map(snapshot_bytes, jobs)))):
        if size:
            print(f"# Disk for {what}: up to {size / 1e9:,.2f} GB.")


def run_seconds(job: Job, speeds: Speeds, first_step: int) -> float:
    """From that step to where this command leaves the run."""
    learning_from = min(max(job.settings.get("learning_starts", 0), first_step), job.goal)
    return speeds.start + (learning_from - first_step) * speeds.playing + (job.goal - learning_from) * speeds.learning


def time_to_finish(durations: Iterable[float], slots: int) -> float:
    """Each starts, in order, as soon as a slot is free."""
    ends = [0.0] * slots
    for duration in durations:
        heapq.heapreplace(ends, ends[0] + duration)
    return max(ends)


def in_words(seconds: float) -> str:
    hours = seconds / 3600
    if hours < 1:
        return f"{seconds / 60:.1f} minutes"
    return f"{hours:.1f} hours" if hours < 100 else f"{hours:,.0f} hours"


def print_cost(jobs: Sequence[Job], slots: int, gpus: Sequence[str], cluster: Cluster, seconds: float) -> None:
    """For Slurm, this machine stands in for one job."""
    at_once = min(len(jobs), cluster.runs_per_job) if cluster.slurm else slots
    gpus = gpus[: min(at_once, cluster.gpus_of_a_job()) if cluster.slurm else at_once]
    check_memory(jobs, at_once, gpus)
    device = f"{len(gpus)} GPU(s)" if gpus and any(job.wants_gpu for job in jobs) else "CPU"
    print(f"# Measuring on this machine's {device}, {at_once} run(s) at a time:", flush=True)

    remaining: dict[Path, float] = {}
    for label, runs in grouped(jobs, lambda job: job.label).items():
        cores = min(usable_cores(), at_once * cluster.threads(runs[0], at_once)) if cluster.slurm else usable_cores()
        speeds = measure(runs, at_once, gpus, cores, seconds)
        remaining |= {job.folder: run_seconds(job, speeds, job.saved_step()) for job in runs}
        games = ", ".join(dict.fromkeys(game_name(job.settings["env_id"]) for job in runs[:at_once]))
        one_run = f"{in_words(run_seconds(runs[0], speeds, 0))} for a run of {runs[0].goal:,} steps"
        to_do = f"{in_words(sum(remaining[job.folder] for job in runs))} for the {len(runs)} to do"
        print(f"#   {label} on {games}: {one_run}, {to_do}", flush=True)

    durations = [max(remaining[job.folder] for job in pack) for pack in pack_alike(jobs, cluster.runs_per_job)]
    if cluster.slurm:
        print(f"# {len(durations)} Slurm job(s) take {in_words(sum(durations))} in all, on nodes like this machine.")
    places = slots // cluster.runs_per_job if slots < len(jobs) else len(durations)
    total = time_to_finish(durations, places)
    days = f" ({total / 86400:,.1f} days)" if total > 2 * 86400 else ""
    print(f"# The study takes {in_words(total)}{days}, {min(len(jobs), places * cluster.runs_per_job)} run(s) at a time.")
