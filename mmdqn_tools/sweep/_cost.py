"""What --measure prints: the hours that the runs have still to take, at the speeds of this machine."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from mmdqn_tools.games import game_name
from mmdqn_tools.machine import usable_cores
from mmdqn_tools.sweep import _sbatch
from mmdqn_tools.sweep._measure import measure
from mmdqn_tools.sweep._packing import pack_alike
from mmdqn_tools.sweep._probe import Speeds
from mmdqn_tools.sweep.cluster import Cluster, _request, _threads
from mmdqn_tools.sweep.gpus import free_gpu_bytes
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.local import slot_environment
from mmdqn_tools.sweep.memory import check_memory


def run_seconds(job: Job, speeds: Speeds, first_step: int) -> float:
    """From that step to where this command leaves the run."""
    learning_from = min(max(job.settings.get("learning_starts", 0), first_step), job.goal)
    seconds = (learning_from - first_step) * speeds.playing + (job.goal - learning_from) * speeds.learning
    if period := job.settings.get("target_network_frequency"):
        seconds += (job.goal // period - learning_from // period) * speeds.target_update
    return seconds + speeds.overhead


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


def environments(jobs: Sequence[Job], at_once: int, slots: int, gpus: Sequence[str], cluster: Cluster) -> list[dict[str, str]]:
    """The cores and the GPU that each run would get. For Slurm, this machine stands in for one job."""
    cores = usable_cores()
    if cluster.slurm:
        slots = at_once
        cores = min(cores, at_once * _threads(jobs[0], [jobs[0]] * at_once, cluster))
    return [{"CUDA_VISIBLE_DEVICES": ""} | slot_environment(slot, slots, gpus, cores) for slot in range(at_once)]


def print_cost(jobs: Sequence[Job], slots: int, gpus: Sequence[str], cluster: Cluster, seconds: float) -> None:
    at_once = min(len(jobs), cluster.runs_per_job if cluster.slurm else slots)
    if cluster.slurm:
        gpus = gpus[: _sbatch.gpu_count(_request([list(jobs)], cluster)) or 0]
    gpus = gpus[:at_once]
    check_memory(jobs, at_once, gpus, free_gpu_bytes(gpus) if gpus else [])
    device = f"{len(gpus)} GPU(s)" if gpus and any(job.wants_gpu for job in jobs) else "CPU"
    print(f"# Measuring on this machine's {device}, {at_once} run(s) at a time:", flush=True)

    by_label = defaultdict(list)
    for job in jobs:
        by_label[job.settings["exp_name"]].append(job)
    remaining: dict[Path, float] = {}
    for label, runs in by_label.items():
        speeds = measure(runs, environments(runs, at_once, slots, gpus, cluster), seconds)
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
