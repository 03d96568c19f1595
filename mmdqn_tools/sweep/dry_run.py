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
from mmdqn_tools.sweep.announce import comment
from mmdqn_tools.sweep.job import FRAME_BYTES, NETWORK_BYTES, Job
from mmdqn_tools.sweep.measure import Speeds, measure
from mmdqn_tools.sweep.memory import check_memory, largest
from mmdqn_tools.sweep.slurm.cluster import Cluster, pack_alike

FORMAT_WITH_COMPRESSION = 3  # a script of an earlier format stores its frames raw
LEAST_COMPRESSION = 8  # of the frames, as in YarsRevenge. Those of the rest of Atari-57 shrink at least 20 times.
BESIDE_FRAMES = 1.004  # for the actions, the rewards and the ends of episodes
HOUR = 3600
DAY = 24 * HOUR


# ---- The disk ----
def checkpoint_bytes(job: Job) -> int:
    """At most: the frames, the network, its target, the optimiser's two moments, and any stored copies."""
    stored_steps = min(job.settings.get("buffer_size", 0), job.goal)
    frames = stored_steps * FRAME_BYTES
    if job.format_version >= FORMAT_WITH_COMPRESSION:
        frames /= LEAST_COMPRESSION
    networks = 4 + job.settings.get("memory_size", 0)
    return int(frames * BESIDE_FRAMES + networks * NETWORK_BYTES)


def idle_checkpoint_bytes(job: Job) -> int:
    """While the run is not training: the checkpoint that it pauses with, or the one that it waits to resume from."""
    if job.pauses:
        return checkpoint_bytes(job)
    return job.checkpoint.stat().st_size if job.checkpoint.exists() else 0


def peak_checkpoint_bytes(jobs: Sequence[Job], slots: int) -> float:
    """A run that is training has two checkpoints while it replaces one."""
    idle = 0
    added_by_training = []
    for job in jobs:
        size = idle_checkpoint_bytes(job)
        idle += size
        added_by_training.append(max(0, 2 * checkpoint_bytes(job) - size))
    return idle + sum(largest(added_by_training, slots))


def model_bytes(job: Job) -> int:
    writes_model = job.settings.get("save_model") and not job.pauses
    return NETWORK_BYTES if writes_model else 0


def snapshot_bytes(job: Job) -> int:
    """Of those still to be written. Each holds the network, a DQN's target, and any stored copies."""
    every = job.settings.get("save_every")
    if not every:
        return 0
    written = job.saved_step() // every
    in_all = job.goal // every if job.pauses else math.ceil(job.goal / every)  # a run also saves at its end

    networks = 2 if "target_network_frequency" in job.settings else 1
    networks += job.settings.get("memory_size", 0)
    return int((in_all - written) * networks * NETWORK_BYTES)


def print_disk(jobs: Sequence[Job], slots: int) -> None:
    one = max(map(checkpoint_bytes, jobs)) / 1e9
    comment(f"A checkpoint takes up to {one:.2f} GB, twice that while it is replaced, and goes when its run finishes.")
    peak = peak_checkpoint_bytes(jobs, slots) / 1e9
    comment(f"Disk for checkpoints, {slots} run(s) at a time: up to {peak:,.1f} GB.")

    kept = [checkpoint_bytes(job) for job in jobs if job.pauses]
    if kept:
        comment(f"Of that, {len(kept)} paused run(s) keep up to {sum(kept) / 1e9:,.1f} GB.")
    models = sum(map(model_bytes, jobs))
    if models:
        comment(f"Disk for final models: up to {models / 1e9:,.2f} GB.")
    snapshots = sum(map(snapshot_bytes, jobs))
    if snapshots:
        comment(f"Disk for snapshots: up to {snapshots / 1e9:,.2f} GB.")


# ---- The commands ----
def command_line(job: Job) -> str:
    """With paths from the current folder, where they lie in it."""
    here = f"{Path.cwd()}/"
    python = sys.executable.removeprefix(here)
    script = job.copy if job.is_kept else job.code.path
    return shlex.join([python, str(script).removeprefix(here), *job.words])


def print_plan(jobs: Sequence[Job], slots: int) -> None:
    for job in jobs:
        print(command_line(job))

    steps = sum(job.goal for job in jobs)
    taken = sum(job.saved_step() for job in jobs)
    if taken:
        comment(f"{steps:,} steps in total, of which {steps - taken:,} remain.")
    else:
        comment(f"{steps:,} steps in total.")
    print_disk(jobs, slots)


# ---- The hours ----
def run_seconds(job: Job, speeds: Speeds, first_step: int) -> float:
    """From that step to where this command leaves the run."""
    learning_starts = job.settings.get("learning_starts", 0)
    learning_from = min(max(learning_starts, first_step), job.goal)
    playing = (learning_from - first_step) * speeds.playing
    learning = (job.goal - learning_from) * speeds.learning
    return speeds.start + playing + learning


def time_to_finish(durations: Iterable[float], slots: int) -> float:
    """Each starts, in order, as soon as a slot is free."""
    ends = [0.0] * slots
    for duration in durations:
        heapq.heapreplace(ends, ends[0] + duration)
    return max(ends)


def in_words(seconds: float) -> str:
    hours = seconds / HOUR
    if hours < 1:
        return f"{seconds / 60:.1f} minutes"
    if hours < 100:
        return f"{hours:.1f} hours"
    return f"{hours:,.0f} hours"


def measure_label(
    jobs: Sequence[Job], at_once: int, gpus: Sequence[str], cluster: Cluster, seconds: float
) -> dict[Path, float]:
    """Print the label's hours. Return the seconds that each of its runs still takes, by its folder."""
    first = jobs[0]
    cores = usable_cores()
    if cluster.slurm:
        cores = min(cores, at_once * cluster.threads(first, at_once))
    speeds = measure(jobs, at_once, gpus, cores, seconds)
    remaining = {job.folder: run_seconds(job, speeds, job.saved_step()) for job in jobs}

    games = dict.fromkeys(game_name(job.run.env_id) for job in jobs[:at_once])
    one_run = f"{in_words(run_seconds(first, speeds, 0))} for a run of {first.goal:,} steps"
    to_do = f"{in_words(sum(remaining.values()))} for the {len(jobs)} to do"
    comment(f"  {first.label} on {', '.join(games)}: {one_run}, {to_do}")
    return remaining


def print_total_time(jobs: Sequence[Job], remaining: dict[Path, float], slots: int, cluster: Cluster) -> None:
    """The runs that share a Slurm job hold it until the last of them ends."""
    durations = []
    for pack in pack_alike(jobs, cluster.runs_per_job):
        durations.append(max(remaining[job.folder] for job in pack))
    if cluster.slurm:
        comment(f"{len(durations)} Slurm job(s) take {in_words(sum(durations))} in all, on nodes like this machine.")

    packs_at_once = slots // cluster.runs_per_job if slots < len(jobs) else len(durations)
    runs_at_once = min(len(jobs), packs_at_once * cluster.runs_per_job)
    total = time_to_finish(durations, packs_at_once)
    days = f" ({total / DAY:,.1f} days)" if total > 2 * DAY else ""
    comment(f"The study takes {in_words(total)}{days}, {runs_at_once} run(s) at a time.")


def print_cost(jobs: Sequence[Job], slots: int, gpus: Sequence[str], cluster: Cluster, seconds: float) -> None:
    """For Slurm, this machine stands in for one job."""
    at_once = slots
    if cluster.slurm:
        at_once = min(len(jobs), cluster.runs_per_job)
        gpus = gpus[: cluster.gpus_of_a_job()]
    gpus = gpus[:at_once]
    check_memory(jobs, at_once, gpus)

    uses_gpus = gpus and any(job.wants_gpu for job in jobs)
    device = f"{len(gpus)} GPU(s)" if uses_gpus else "CPU"
    comment(f"Measuring on this machine's {device}, {at_once} run(s) at a time:")

    remaining: dict[Path, float] = {}
    for of_label in grouped(jobs, lambda job: job.label).values():
        remaining |= measure_label(of_label, at_once, gpus, cluster, seconds)
    print_total_time(jobs, remaining, slots, cluster)
