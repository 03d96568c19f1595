"""Check at the start that the runs fit. A buffer fills over hours, so those that do not would otherwise die late."""

import math
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import psutil

from mmdqn_tools import runs
from mmdqn_tools.scripts import one_of_the_five
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.slurm import sbatch
from mmdqn_tools.sweep.slurm.cluster import Cluster, pack_alike

GPU_OVERHEAD = 1.5e9  # of a run: CUDA's libraries, workspaces and graphs
PROBE = """import torch, mmdqn_tools.scripts
script = mmdqn_tools.scripts.one_of_the_five("dqn_atari")
script.choose_device(script.Args())
print(torch.cuda.mem_get_info()[0])"""


def probe(gpu: str) -> int:
    """Return its free bytes.

    A process that ends at once asks, as CUDA in the sweep's own would hold memory, or all of an exclusive GPU, for days.
    """
    command = [sys.executable, "-c", PROBE]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": gpu}
    result = subprocess.run(command, cwd=runs.INSTALLED, env=environment, capture_output=True, text=True)
    if result.returncode:
        advice = "In a sweep, --no-cuda goes after --, and CUDA_VISIBLE_DEVICES can leave a GPU out."
        sys.exit(f"{result.stderr.strip()}\nerror: GPU {gpu} cannot be used, so no run was started. {advice}")
    return int(result.stdout.split()[-1])


def free_gpu_bytes(gpus: Sequence[str]) -> list[int]:
    """Exit if PyTorch cannot use one of them."""
    if not gpus:  # which is also what a build of PyTorch for the CPU says of a machine that has some
        script = one_of_the_five("dqn_atari")
        script.choose_device(script.Args())
    with ThreadPoolExecutor() as pool:
        return list(pool.map(probe, gpus))


def largest(sizes: Iterable[float], count: int) -> list[float]:
    """Any runs may come to be together, so count on the largest."""
    return sorted(sizes, reverse=True)[:count]


def buffer_place(job: Job, has_gpu: bool) -> str:
    """cuda, cpu, or auto for the GPU if it has room."""
    choice = str(job.settings.get("buffer_device", "auto"))
    if has_gpu and job.wants_gpu:
        return choice
    if choice == "cuda":
        sys.exit(f"error: --buffer-device cuda needs a GPU, and {job.label} would train on the CPU")
    return "cpu"


def host_bytes(job: Job, has_gpu: bool, spills: bool = False) -> float:
    """`spills` counts a buffer that goes to the GPU only if there is room."""
    size = job.needs.process
    if not (has_gpu and job.wants_gpu):
        size += job.needs.tensors
    places_on_host = ("cpu", "auto") if spills else ("cpu",)
    if buffer_place(job, has_gpu) in places_on_host:
        size += job.needs.filled
    return size


def gpu_bytes(job: Job, spills: bool) -> float:
    """`spills` leaves out a buffer that goes to the GPU only if there is room."""
    size = job.needs.tensors
    places_on_gpu = ("cuda",) if spills else ("cuda", "auto")
    if buffer_place(job, has_gpu=True) in places_on_gpu:
        size += job.needs.frames
    return size


def check_gpu(jobs: Sequence[Job], count: int, gpu: str, free: float) -> int:
    """Return how many of the `count` runs that share this GPU may find no room for their buffers.

    The overhead of a run is a generous guess, so it can bring a warning but not a refusal.
    """
    jobs = [job for job in jobs if job.wants_gpu]
    count = min(count, len(jobs))
    least = sum(largest([gpu_bytes(job, spills=True) for job in jobs], count))
    most = sum(largest([gpu_bytes(job, spills=False) for job in jobs], count))
    most += count * GPU_OVERHEAD
    if most <= free:
        return 0

    need = f"{count} run(s) at a time need {most / 1e9:.1f} GB"
    shortage = f"{need} of GPU {gpu}, which has {free / 1e9:.1f} GB free."
    advice = "Lower --parallel, or give the scripts --buffer-device cpu."
    if least > free:
        sys.exit(f"error: {shortage} {advice}")

    with_buffer = [job for job in jobs if job.needs.frames]
    movable = [job.needs.frames for job in with_buffer if buffer_place(job, has_gpu=True) == "auto"]
    if not movable:
        runs.warn(f"{shortage} They may run out of it.")
        return 0

    too_many = math.ceil((most - free) / max(movable))
    spilled = min(count, len(movable), too_many)
    outcome = f"Up to {spilled} buffer(s) will stay in host memory, and runs that start together may claim the same room."
    runs.warn(f"{shortage} {outcome} {advice}")
    return spilled


def check_gpus(jobs: Sequence[Job], slots: int, gpus: Sequence[str]) -> int:
    """Return how many buffers may stay in host memory for want of room."""
    if not any(job.wants_gpu for job in jobs):
        return 0
    spilled = 0
    for index, free in enumerate(free_gpu_bytes(gpus[:slots])):
        its_slots = range(index, slots, len(gpus))  # slots take the GPUs in turn
        spilled += check_gpu(jobs, len(its_slots), gpus[index], free)
    return spilled


def check_memory(jobs: Sequence[Job], slots: int, gpus: Sequence[str]) -> None:
    """For the runs on this machine together."""
    spilled = check_gpus(jobs, slots, gpus)
    has_gpu = bool(gpus)
    sizes = [host_bytes(job, has_gpu) for job in jobs]
    movable = [job.needs.filled for job in jobs if buffer_place(job, has_gpu) == "auto"]

    needed = psutil.Process().memory_full_info().uss  # the sweep's own
    needed += sum(largest(sizes, slots))
    needed += sum(largest(movable, spilled))
    limit = one_of_the_five("dqn_atari").memory_limit()
    if needed > limit:
        sys.exit(
            f"error: the sweep and {slots} run(s) at a time need {needed / 1e9:.1f} GB of memory; "
            f"the machine, container or job allows {limit / 1e9:.1f} GB. "
            "Lower --parallel, or the scripts' --buffer-size or --memory-size."
        )


def check_job_memory(jobs: Sequence[Job], cluster: Cluster) -> None:
    """For each Slurm job alone. The nodes' GPUs cannot be seen from here, so a buffer that may go there only warns."""
    is_sized_by_job = sbatch.sets_memory(cluster.own_options)
    find_shortage = shortage_of_a_job if is_sized_by_job else shortage_of_a_run

    certain = find_shortage(jobs, cluster, spills=False)
    if certain:
        sys.exit(f"error: {certain}")
    possible = find_shortage(jobs, cluster, spills=True)
    if possible:
        runs.warn(f"if the GPU has no room for its buffer, {possible}")


def shortage_of_a_run(jobs: Sequence[Job], cluster: Cluster, spills: bool) -> str | None:
    """None if each run fits in --memory-gb."""
    has_gpu = bool(cluster.gpus_of_a_job())
    job = max(jobs, key=lambda job: host_bytes(job, has_gpu, spills))
    needed = host_bytes(job, has_gpu, spills)
    granted = cluster.memory_gb * 2**30
    if needed <= granted:
        return None
    return (
        f"a run of {job.label} needs {needed / 1e9:.1f} GB of memory; "
        f"--memory-gb {cluster.memory_gb} gives a run {granted / 1e9:.1f} GB. "
        f"Ask for --memory-gb {math.ceil(needed / 2**30)}."
    )


def shortage_of_a_job(jobs: Sequence[Job], cluster: Cluster, spills: bool) -> str | None:
    """None if the runs of each job fit together in the size that was given to --sbatch."""
    has_gpu = bool(cluster.gpus_of_a_job())
    for pack in pack_alike(jobs, cluster.runs_per_job):
        needed = sum(host_bytes(job, has_gpu, spills) for job in pack)
        granted = sbatch.memory_bytes(cluster.request([pack]))
        if needed > granted:
            return (
                f"a job of {len(pack)} run(s), such as of {pack[0].label}, needs {needed / 1e9:.1f} GB of memory; "
                f"your sbatch option gives it {granted / 1e9:.1f} GB."
            )
    return None
