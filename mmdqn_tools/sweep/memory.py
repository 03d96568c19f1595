"""Check at the start that the runs fit. A buffer fills over hours, so those that do not would otherwise die late."""

import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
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
    """In a process that ends at once. CUDA in the sweep's own would hold memory, or all of an exclusive GPU, for days."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": gpu}
    result = subprocess.run([sys.executable, "-c", PROBE], cwd=runs.INSTALLED, env=environment, capture_output=True, text=True)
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


def host_bytes(job: Job, has_gpu: bool, places: Sequence[str] = ("cpu",)) -> float:
    """With the buffer, if its place is one of these."""
    tensors = 0 if has_gpu and job.wants_gpu else job.needs.tensors
    return job.needs.process + tensors + (job.needs.filled if buffer_place(job, has_gpu) in places else 0)


def gpu_bytes(job: Job, places: Sequence[str]) -> float:
    return job.needs.tensors + (job.needs.frames if buffer_place(job, has_gpu=True) in places else 0)


def check_gpu(jobs: Sequence[Job], count: int, gpu: str, free: float) -> int:
    """Return how many of the runs that share this GPU may find no room for their buffers.

    The overhead of a run is a generous guess, so it can bring a warning but not a refusal.
    """
    jobs = [job for job in jobs if job.wants_gpu]
    count = min(count, len(jobs))
    least = sum(largest((gpu_bytes(job, ["cuda"]) for job in jobs), count))
    most = sum(largest((gpu_bytes(job, ["cuda", "auto"]) for job in jobs), count)) + count * GPU_OVERHEAD
    if most <= free:
        return 0
    shortage = f"{count} run(s) at a time need {most / 1e9:.1f} GB of GPU {gpu}, which has {free / 1e9:.1f} GB free."
    advice = "Lower --parallel, or give the scripts --buffer-device cpu."
    if least > free:
        sys.exit(f"error: {shortage} {advice}")
    movable = [job.needs.frames for job in jobs if job.needs.frames and buffer_place(job, has_gpu=True) == "auto"]
    if not movable:
        runs.warn(f"{shortage} They may run out of it.")
        return 0
    left_out = min(count, len(movable), math.ceil((most - free) / max(movable)))
    outcome = f"Up to {left_out} buffer(s) will stay in host memory, and runs that start together may claim the same room."
    runs.warn(f"{shortage} {outcome} {advice}")
    return left_out


def check_memory(jobs: Sequence[Job], slots: int, gpus: Sequence[str]) -> None:
    """For the runs on this machine together."""
    left_out = 0
    for index, free in enumerate(free_gpu_bytes(gpus[:slots]) if any(job.wants_gpu for job in jobs) else []):
        left_out += check_gpu(jobs, len(range(index, slots, len(gpus))), gpus[index], free)
    needed = psutil.Process().memory_full_info().uss  # the sweep's own
    needed += sum(largest((host_bytes(job, bool(gpus)) for job in jobs), slots))
    needed += sum(largest((job.needs.filled for job in jobs if buffer_place(job, bool(gpus)) == "auto"), left_out))
    if needed > (limit := one_of_the_five("dqn_atari").memory_limit()):
        allowed = f"the machine, container or job allows {limit / 1e9:.1f} GB"
        advice = "Lower --parallel, or the scripts' --buffer-size or --memory-size."
        sys.exit(f"error: the sweep and {slots} run(s) at a time need {needed / 1e9:.1f} GB of memory; {allowed}. {advice}")


def check_job_memory(jobs: Sequence[Job], cluster: Cluster) -> None:
    """For each Slurm job alone. The nodes' GPUs cannot be seen from here, so a buffer that may go there only warns."""
    has_gpu = bool(cluster.gpus_of_a_job())
    if shortage := job_shortage(jobs, cluster, lambda job: host_bytes(job, has_gpu)):
        sys.exit(f"error: {shortage}")
    if shortage := job_shortage(jobs, cluster, lambda job: host_bytes(job, has_gpu, ["cpu", "auto"])):
        runs.warn(f"if the GPU has no room for its buffer, {shortage}")


def job_shortage(jobs: Sequence[Job], cluster: Cluster, size: Callable[[Job], float]) -> str | None:
    """None if every job fits. --memory-gb is for each run, and a size given to --sbatch for all the runs of a job."""
    if not cluster.own_options.keys() & sbatch.MEMORY:
        job, granted = max(jobs, key=size), cluster.memory_gb * 2**30
        needs = f"a run of {job.label} needs {size(job) / 1e9:.1f} GB of memory"
        advice = f"gives a run {granted / 1e9:.1f} GB. Ask for --memory-gb {math.ceil(size(job) / 2**30)}."
        return f"{needs}; --memory-gb {cluster.memory_gb} {advice}" if size(job) > granted else None
    for pack in pack_alike(jobs, cluster.runs_per_job):
        needed, limit = sum(map(size, pack)), sbatch.memory_bytes(cluster.request([pack]))
        if needed > limit:
            job_of = f"a job of {len(pack)} run(s), such as of {pack[0].label},"
            return f"{job_of} needs {needed / 1e9:.1f} GB of memory; your sbatch option gives it {limit / 1e9:.1f} GB."
    return None
