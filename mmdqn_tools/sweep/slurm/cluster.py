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
from mmdqn_tools.sweep.slurm.variables import from_variables

USUAL_CORES = 2  # of a run with one environment
LEAST_VALUES = {"memory_gb": 1, "cpus": 1, "warning_seconds": 1, "runs_per_job": 1, "gpus": 0}
LEAST_SECONDS_TO_WARNING = 90  # Slurm may warn up to a minute early

Pack = list[Job]  # the runs of one Slurm job


def in_packs(jobs: Sequence[Job], size: int) -> list[Pack]:
    return [list(jobs[first : first + size]) for first in range(0, len(jobs), size)]


def unpacked(packs: Sequence[Pack]) -> list[Job]:
    jobs = []
    for pack in packs:
        jobs.extend(pack)
    return jobs


def pack_alike(jobs: Sequence[Job], size: int) -> list[Pack]:
    """Runs of one label go together, as they end together and so leave no GPU half used. Those left over come last."""
    filling: defaultdict[str, Pack] = defaultdict(list)
    full = []
    for job in jobs:
        pack = filling[job.label]
        pack.append(job)
        if len(pack) == size:
            full.append(pack)
            del filling[job.label]

    left_over = unpacked(list(filling.values()))
    return full + in_packs(left_over, size)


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
        for name, least in LEAST_VALUES.items():
            value = getattr(self, name)
            if value is not None and value < least:
                sys.exit(f"error: {flag(name)} must be at least {least}, not {value}")

        own_limit = sbatch.time_seconds(sbatch.read_options(self.sbatch))
        self.check_time_limit("--time-minutes", 60 * self.time_minutes)
        if own_limit is not None:
            self.check_time_limit("--sbatch time", own_limit)

    def check_time_limit(self, name: str, seconds: float) -> None:
        least = LEAST_SECONDS_TO_WARNING
        if seconds < self.warning_seconds + least:
            sys.exit(f"error: {name} must last at least {least} seconds longer than --warning-seconds")

    @cached_property
    def own_options(self) -> Options:
        """Those of --sbatch and, where the command line says nothing of memory or GPUs, those of the SBATCH_ variables."""
        typed = sbatch.read_options(self.sbatch)
        has_chosen_memory = self.memory_gb != Cluster.memory_gb or sbatch.sets_memory(typed)
        has_chosen_gpus = self.gpus != Cluster.gpus or sbatch.sets_gpus(typed)

        options: Options = {}
        if not has_chosen_memory:
            options |= from_variables(MEMORY)
        for name, value in from_variables([*GPUS, "gres"]).items():
            is_about_gpus = sbatch.sets_gpus({name: value})  # gres may name other resources
            if not (is_about_gpus and has_chosen_gpus):
                options[name] = value
        return options | typed

    def settled_options(self) -> list[str]:
        """For any other option, the user's SBATCH_ variables may overrule the sweep's default."""
        settled = [*MEMORY, *GPUS, "gres", *self.own_options]
        if self.partition != Cluster.partition:
            settled.append("partition")
        if self.time_minutes != Cluster.time_minutes:
            settled.append("time")
        return settled

    def gpus_of_a_job(self) -> int:
        own = sbatch.gpu_count(self.own_options)
        return self.gpus if own is None else own

    def cores(self, job: Job) -> int:
        """Several environments run in a process each."""
        if self.cpus:
            return self.cpus
        return max(USUAL_CORES, job.settings.get("num_envs", 1))

    def most_cores(self, jobs: Sequence[Job]) -> int:
        return max(self.cores(job) for job in jobs)

    def threads(self, job: Job, runs: int) -> int:
        """The same whichever runs share its job, so that its arithmetic is too, unless the user fixes a job's cores."""
        cores_of_the_job = self.own_options.get("cpus-per-task")
        if cores_of_the_job:
            return max(1, int(cores_of_the_job) // runs)
        return self.cores(job)

    def request(self, packs: Sequence[Pack]) -> Options:
        """What each job of an array asks for, which is what the largest needs. An option of the user's replaces ours."""
        runs = max(len(pack) for pack in packs)
        cores = runs * self.most_cores(unpacked(packs))
        request: Options = {
            "requeue": True,
            "ntasks": "1",
            "time": str(self.time_minutes),
            "cpus-per-task": str(cores),
        }
        if self.partition:
            request["partition"] = self.partition
        if not sbatch.sets_memory(self.own_options):
            request["mem"] = f"{runs * self.memory_gb}G"
        if self.gpus and not sbatch.sets_gpus(self.own_options):
            request["gpus-per-node"] = str(self.gpus)
        return request | self.own_options
