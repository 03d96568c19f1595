"""What --dry-run prints: the commands, and the steps and the disk that they take."""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path

from mmdqn_tools.sweep.job import NETWORK_BYTES, Job


def idle_checkpoint_bytes(job: Job) -> int:
    """While the run is not training: the checkpoint that it pauses with, or the one that it waits to continue from."""
    existing = job.checkpoint.stat().st_size if job.checkpoint.exists() else 0
    return job.checkpoint_bytes if job.pauses else existing


def peak_checkpoint_bytes(jobs: Sequence[Job], slots: int) -> int:
    """A run that is training has two checkpoints while it replaces one."""
    idle = [idle_checkpoint_bytes(job) for job in jobs]
    extra = sorted(max(0, 2 * job.checkpoint_bytes - size) for job, size in zip(jobs, idle, strict=True))
    return sum(idle) + sum(extra[-slots:])


def model_bytes(job: Job) -> int:
    return NETWORK_BYTES if job.settings.get("save_model") and not job.pauses else 0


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
        print(shlex.join(word.removeprefix(here) if word.startswith(here) else word for word in job.command))
    steps = sum(job.goal for job in jobs)
    taken = sum(job.saved_step() for job in jobs)
    print(f"# {steps:,} steps in total" + (f", of which {steps - taken:,} remain." if taken else "."))
    largest = max(job.checkpoint_bytes for job in jobs) / 1e9
    print(f"# A checkpoint takes up to {largest:.2f} GB, twice that while it is replaced, and goes when its run finishes.")
    peak = peak_checkpoint_bytes(jobs, slots)
    print(f"# Disk for checkpoints, {min(slots, len(jobs))} run(s) at a time: up to {peak / 1e9:,.1f} GB.")
    if kept := [job.checkpoint_bytes for job in jobs if job.pauses]:
        print(f"# Of that, {len(kept)} paused run(s) keep up to {sum(kept) / 1e9:,.1f} GB.")
    for what, size in (("final models", model_bytes), ("snapshots", snapshot_bytes)):
        if total := sum(map(size, jobs)):
            print(f"# Disk for {what}: up to {total / 1e9:,.2f} GB.")
