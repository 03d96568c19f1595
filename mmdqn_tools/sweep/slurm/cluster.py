"""The flags for a cluster: which runs share a job, and what that job asks for."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from mmdqn_tools.sweep.flags import flag
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.slurm import sbatch
from mmdqn_tools.sweep.slurm.sbatch import GPUS, MEMORY, Options

USUAL_CORES = 2  # of a run with one environment

Pack = list[Job]  # the runs of one Slurm job


def in_packs(jobs: Sequence[Job], size: int) -> list[Pack]:
    return [list(jobs[first : first + size]) for first in range(0, len(jobs), size)]


def pack_alike(jobs: Sequence[Job], size: int) -> list[Pack]:
    """Runs of one label go together, as they end together and so leave no GPU half used. Those left over come last."""
    filling: defaultdict[str, Pack] = defaultdict(list)
    packs = []
    for job in jobs:
        filling[job.label].append(job)
        if len(filling[job.label]) == size:
            packs.append(filling.pop(job.label))
    return packs + in_packs([job for pack in filling.values() for job in pack], size)


@dataclass
class Cluster:
    slurm: bool = False  # submit the runs to Slurm instead of running them here
    partition: str | None = None  # by default, the cluster's
    time_minutes: int = 240  # time limit of a job; a run that needs longer is requeued and resumes
    warning_seconds: int = 120  # how long before the time limit a run writes its checkpoint
    memory_gb: int = 16  # host memory for each run of a job
    gpus: int = 1  # GPUs of a job, which its runs share; 0 trains on the CPU
    cpus: int | None = None  # cores for each run of a job; by default 2, or one for each emulator, as for the 8 of PQN
    sbatch: tuple[str, ...] = ()  # further options, as in account=mylab exclusive; one for memory, cores or GPUs replaces ours
    wait: bool = True  # follow the jobs to their end; else submit and return
    runs_per_job: int = 1  # runs that train side by side in one job

    def check(self) -> None:
        if not self.slurm and self != Cluster():
            sys.exit("error: the flags for a cluster need --slurm")
        for name, least in dict(memory_gb=1, cpus=1, warning_seconds=1, runs_per_job=1, gpus=0).items():
            if (value := getattr(self, name)) is not None and value < least:
                sys.exit(f"error: {flag(name)} must be at least {least}, not {value}")
        own_limit = sbatch.time_seconds(sbatch.read_options(self.sbatch))
        for name, seconds in (("--time-minutes", 60 * self.time_minutes), ("--sbatch time", own_limit)):
            if seconds is not None and seconds < self.warning_seconds + 90:  # Slurm may warn up to a minute early
                sys.exit(f"error: {name} must last at least 90 seconds longer than --warning-seconds")

    @cached_property
    def own_options(self) -> Options:
        """Those of --sbatch and, where the command line says nothing of memory or GPUs, those of the SBATCH_ variables."""
        typed = sbatch.read_options(self.sbatch)
        memory, gpus = sbatch.from_variables(MEMORY), sbatch.from_variables([*GPUS, "gres"])
        if self.memory_gb != Cluster.memory_gb or typed.keys() & MEMORY:
            memory = {}
        if self.gpus != Cluster.gpus or sbatch.gpu_count(typed) is not None:
            gpus = {name: value for name, value in gpus.items() if sbatch.gpu_count({name: value}) is None}
        return memory | gpus | typed

    def settled_options(self) -> list[str]:
        """For any other option, the user's SBATCH_ variables may overrule the sweep's default."""
        flags = {"partition": "partition", "time_minutes": "time"}
        changed = [option for name, option in flags.items() if getattr(self, name) != getattr(Cluster, name)]
        return [*changed, *MEMORY, *GPUS, "gres", *self.own_options]

    def gpus_of_a_job(self) -> int:
        own = sbatch.gpu_count(self.own_options)
        return self.gpus if own is None else own

    def cores(self, job: Job) -> int:
        """Several environments run in a process each."""
        return self.cpus or max(USUAL_CORES, job.settings.get("num_envs", 1))

    def threads(self, job: Job, runs: int) -> int:
        """The same whichever runs share its job, so that its arithmetic is too, unless the user fixes a job's cores."""
        total = self.own_options.get("cpus-per-task")
        return max(1, int(total) // runs) if total else self.cores(job)

    def request(self, packs: Sequence[Pack]) -> Options:
        """What each job of an array asks for, which is what the largest needs. An option of the user's replaces ours."""
        runs = max(map(len, packs))
        request: Options = {"requeue": True, "ntasks": "1", "time": str(self.time_minutes)}
        request["cpus-per-task"] = str(runs * max(self.cores(job) for pack in packs for job in pack))
        if self.partition:
            request["partition"] = self.partition
        if not self.own_options.keys() & MEMORY:
            request["mem"] = f"{runs * self.memory_gb}G"
        if self.gpus and sbatch.gpu_count(self.own_options) is None:
            request["gpus-per-node"] = str(self.gpus)
        return request | self.own_options
