"""Check at the start that the runs fit. A buffer fills over hours, so those that do not would otherwise die late."""

import math
import sys
from collections.abc import Iterable, Sequence

import psutil

import dqn_atari
from mmdqn_tools.sweep import _sbatch
from mmdqn_tools.sweep._packing import pack_alike
from mmdqn_tools.sweep.cluster import Cluster, _own_options, _request
from mmdqn_tools.sweep.job import Job

SLURM_GB = 2**30


def largest(sizes: Iterable[float], count: int) -> list[float]:
    """Any runs may come to be together, so count on the largest."""
    return sorted(sizes, reverse=True)[:count]


def buffer_place(job: Job, has_gpu: bool) -> str:
    """cuda, cpu, or auto for the GPU if it has room."""
    choice = str(job.settings.get("buffer_device", "auto"))
    if has_gpu and job.wants_gpu:
        return choice
    if choice == "cuda":
        sys.exit(f"error: --buffer-device cuda needs a GPU, and {job.settings['exp_name']} would train on the CPU")
    return "cpu"


def host_bytes(job: Job, has_gpu: bool) -> float:
    """Without a buffer that may go to the GPU."""
    tensors = 0 if has_gpu and job.wants_gpu else job.needs.tensors
    return job.needs.process + tensors + (job.needs.filled if buffer_place(job, has_gpu) == "cpu" else 0)


def gpu_bytes(job: Job, places: Sequence[str]) -> float:
    """With the buffer, if its place is one of these."""
    return job.needs.tensors + (job.needs.frames if buffer_place(job, has_gpu=True) in places else 0)


def check_gpu(jobs: Sequence[Job], runs: int, gpu: str, free: float) -> int:
    """Return how many of the runs that share this GPU may find no room for their buffers.

    The overhead of a run is a generous guess, so it can bring a warning but not a refusal.
    """
    jobs = [job for job in jobs if job.wants_gpu]
    runs = min(runs, len(jobs))
    least = sum(largest((gpu_bytes(job, ["cuda"]) for job in jobs), runs))
    most = sum(largest((gpu_bytes(job, ["cuda", "auto"]) for job in jobs), runs)) + runs * dqn_atari.GPU_OVERHEAD
    if most <= free:
        return 0
    shortage = f"{runs} run(s) at a time need {most / 1e9:.1f} GB of GPU {gpu}, which has {free / 1e9:.1f} GB free."
    advice = "Lower --parallel, or give the scripts --buffer-device cpu."
    if least > free:
        sys.exit(f"error: {shortage} {advice}")
    movable = [job.needs.frames for job in jobs if job.needs.frames and buffer_place(job, has_gpu=True) == "auto"]
    if not movable:
        print(f"warning: {shortage} They may run out of it.", file=sys.stderr)
        return 0
    left_out = min(runs, len(movable), math.ceil((most - free) / max(movable)))
    outcome = f"Up to {left_out} buffer(s) will stay in host memory, and runs that start together may claim the same room."
    print(f"warning: {shortage} {outcome} {advice}", file=sys.stderr)
    return left_out


def check_memory(jobs: Sequence[Job], slots: int, gpus: Sequence[str], free_bytes: Sequence[float] = ()) -> None:
    """For the runs on this machine together. Without `free_bytes` for each GPU, the GPUs are taken to have room."""
    slots = min(slots, len(jobs))
    left_out = 0
    for index, free in enumerate(free_bytes):
        left_out += check_gpu(jobs, len(range(index, slots, len(gpus))), gpus[index], free)
    needed = psutil.Process().memory_full_info().uss  # the sweep's own
    needed += sum(largest((host_bytes(job, bool(gpus)) for job in jobs), slots))
    needed += sum(largest((job.needs.filled for job in jobs if buffer_place(job, bool(gpus)) == "auto"), left_out))
    limit, limit_name = dqn_atari.memory_limit()
    if needed > limit:
        sys.exit(
            f"error: the sweep and {slots} run(s) at a time need {needed / 1e9:.1f} GB of memory; {limit_name} is "
            f"{limit / 1e9:.1f} GB. Lower --parallel, or the scripts' --buffer-size or --memory-size."
        )


def check_job_memory(jobs: Sequence[Job], cluster: Cluster) -> None:
    """For each Slurm job alone. The nodes' GPUs cannot be seen from here, so a buffer that may go there only warns."""
    has_gpu = bool(_sbatch.gpu_count(_request([list(jobs)], cluster)))
    least = [(host_bytes(job, has_gpu), job) for job in jobs]
    most = [(size + job.needs.filled * (buffer_place(job, has_gpu) == "auto"), job) for size, job in least]
    if shortage := _job_shortage(least, cluster):
        sys.exit(f"error: {shortage}")
    if shortage := _job_shortage(most, cluster):
        print(f"warning: if the GPU has no room for its buffer, {shortage}", file=sys.stderr)


def _job_shortage(needs: Sequence[tuple[float, Job]], cluster: Cluster) -> str:
    """--memory-gb is for each run. A size given to --sbatch is for all the runs of a job."""
    if not _own_options(cluster).keys() & _sbatch.MEMORY:
        return describe_shortage(needs, cluster.memory_gb)
    sizes = {job.folder: size for size, job in needs}
    for pack in pack_alike([job for _, job in needs], cluster.runs_per_job):
        request = _request([pack], cluster)
        granted = _sbatch.memory_bytes(request, int(request["cpus-per-task"]), _sbatch.gpu_count(request) or 0)
        needed = sum(sizes[job.folder] for job in pack)
        if granted and needed > granted:
            runs = f"{len(pack)} run(s), such as of {pack[0].settings['exp_name']},"
            return (
                f"a job of {runs} needs {needed / 1e9:.1f} GB of memory; your sbatch option gives it {granted / 1e9:.1f} GB."
            )
    return ""


def describe_shortage(needs: Sequence[tuple[float, Job]], memory_gb: int) -> str:
    """Empty if every job fits."""
    if all(size <= memory_gb * SLURM_GB for size, _ in needs):
        return ""
    size, job = max(needs, key=lambda pair: pair[0])
    return (
        f"a run of {job.settings['exp_name']} needs {size / 1e9:.1f} GB of memory; --memory-gb {memory_gb} gives a run "
        f"{memory_gb * SLURM_GB / 1e9:.1f} GB. Ask for --memory-gb {math.ceil(size / SLURM_GB)}."
    )
