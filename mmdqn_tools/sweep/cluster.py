"""Talk to Slurm: what a job asks for, its submission, and the queue."""

import contextlib
import hashlib
import io
import itertools
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import submitit

from mmdqn_tools.sweep import _sbatch
from mmdqn_tools.sweep._packing import Pack, in_packs
from mmdqn_tools.sweep._shared_task import Member, SharedTask
from mmdqn_tools.sweep.flags import flag
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.slurm_task import Task

LARGEST_ARRAY = 1000  # Slurm's default limit
REQUEUE_SECONDS = 15  # of the warning, kept for the request to requeue
_USUAL_CORES = 2  # of a run with one environment
_TOO_LARGE = re.compile("Partition(Config|NodeLimit|TimeLimit)|Max.*Per(Job|Node)|BadConstraints")


@dataclass
class Cluster:
    slurm: bool = False  # submit the runs to Slurm instead of running them here
    partition: str | None = None  # by default, the cluster's
    time_minutes: int = 240  # time limit of a job; a run that needs longer is requeued and continues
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
        own_limit = _sbatch.time_seconds(_sbatch.read_options(self.sbatch))
        for name, seconds in (("--time-minutes", 60 * self.time_minutes), ("--sbatch time", own_limit)):
            if seconds is not None and seconds < self.warning_seconds + 90:  # Slurm may warn up to a minute early
                sys.exit(f"error: {name} must last at least 90 seconds longer than --warning-seconds")


def job_name(out: Path) -> str:
    return "mmdqn-" + hashlib.sha256(bytes(out.resolve())).hexdigest()[:8]


def _squeue(out: Path, columns: str) -> list[str]:
    """A line for each of this sweep's jobs that has not ended, on hidden partitions too."""
    command = ["squeue", "--noheader", "--all", "--array", "--name", job_name(out), "--format", columns]
    return subprocess.check_output(command, text=True, env=_sbatch.without_filters()).splitlines()


def queue(out: Path) -> dict[str, str]:
    """The state of each of this sweep's jobs that has not ended."""
    return dict(line.split() for line in _squeue(out, "%i %T"))


def _lasting_obstacles(out: Path) -> list[str]:
    """Slurm's reasons for any jobs that it has taken, but that ask for more than one job may have."""
    with contextlib.suppress(subprocess.CalledProcessError):  # a busy controller
        return sorted(set(filter(_TOO_LARGE.search, _squeue(out, "%r"))))
    return []


def slurm_id(job: Job) -> str:
    path = job.folder / "slurm_job"
    return path.read_text() if path.exists() else ""


def slurm_folder(out: Path) -> Path:
    """Where Slurm's logs go, by a path without % or a backslash.

    Slurm and submitit both read those as patterns, and submitit has no escape. A link beside the first folder that has
    one in its name gets round both, and is as visible to the nodes as that folder.
    """
    folder = out.resolve() / "slurm"
    folder.mkdir(parents=True, exist_ok=True)
    plain = Path(*itertools.takewhile(lambda name: not re.search(r"[%\\\n]", name), folder.parts))
    if plain == folder:
        return folder
    link = plain / f".{job_name(out)}"
    try:
        if link.resolve() != folder:
            link.symlink_to(folder)
    except OSError as error:
        sys.exit(f"error: Slurm misreads a % or backslash in --out, and the link {link} cannot be made: {error.strerror}")
    return link


def throttle(array: str, out: Path) -> int:
    """How many of a submission's tasks Slurm runs at once, at most."""
    script = out / "slurm" / f"{array}_submission.sh"
    found = script.exists() and re.search(r"^#SBATCH --array=\S+%(\d+)$", script.read_text(), re.MULTILINE)
    return int(found[1]) if found else LARGEST_ARRAY


@contextlib.contextmanager
def tidy_refusals(folder: Path) -> Iterator[None]:
    """submitit prints a refusal as well as raising it, and leaves a file behind for each refused task."""
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            yield
    except submitit.core.utils.FailedJobError:
        for path in [*folder.glob("[0-9a-f]" * 32 + ".pkl"), *folder.glob(".submission_file_*.sh")]:
            if not path.is_symlink():
                path.unlink()
        raise


def _cores(job: Job, cluster: Cluster) -> int:
    """Several environments run in a process each."""
    return cluster.cpus or max(_USUAL_CORES, job.settings.get("num_envs", 1))


def _own_options(cluster: Cluster) -> _sbatch.Options:
    """Those of --sbatch and, where the command line says nothing of memory or GPUs, those of the SBATCH_ variables."""
    typed = _sbatch.read_options(cluster.sbatch)
    memory, gpus = _sbatch.from_variables(_sbatch.MEMORY), _sbatch.from_variables([*_sbatch.GPUS, "gres"])
    if cluster.memory_gb != Cluster.memory_gb or typed.keys() & _sbatch.MEMORY:
        memory = {}
    if cluster.gpus != Cluster.gpus or _sbatch.gpu_count(typed) is not None:
        gpus = {name: value for name, value in gpus.items() if _sbatch.gpu_count({name: value}) is None}
    return memory | gpus | typed


def _request(packs: Sequence[Pack], cluster: Cluster) -> _sbatch.Options:
    """What each job of an array asks for. An option of the user's takes the place of ours."""
    own = _own_options(cluster)
    runs = max(map(len, packs))
    request: _sbatch.Options = {"requeue": True, "ntasks": "1", "time": str(cluster.time_minutes)}
    request["cpus-per-task"] = str(runs * max(_cores(job, cluster) for pack in packs for job in pack))
    if cluster.partition:
        request["partition"] = cluster.partition
    if not own.keys() & _sbatch.MEMORY:
        request["mem"] = f"{runs * cluster.memory_gb}G"
    if cluster.gpus and _sbatch.gpu_count(own) is None:
        request["gpus-per-node"] = str(cluster.gpus)
    return request | own


def _chosen_options(cluster: Cluster) -> list[str]:
    """Those that _request has settled. For the others, the user's SBATCH_ variables may overrule the defaults."""
    flags = {"partition": "partition", "time_minutes": "time"}
    changed = [option for name, option in flags.items() if getattr(cluster, name) != getattr(Cluster, name)]
    return [*changed, *_sbatch.MEMORY, *_sbatch.GPUS, "gres", *_sbatch.read_options(cluster.sbatch)]


def _threads(job: Job, pack: Pack, cluster: Cluster) -> int:
    """The same whichever runs share its job, so that its arithmetic is too, unless the user fixes a job's cores."""
    total = _sbatch.read_options(cluster.sbatch).get("cpus-per-task")
    return max(1, int(total) // len(pack)) if total else _cores(job, cluster)


def submit(jobs: Sequence[Job], cluster: Cluster, parallel: int | None, out: Path) -> None:
    """Runs that follow each other share a job. All the jobs ask for the same, which is what the largest needs."""
    folder = slurm_folder(out)
    patience = max(cluster.warning_seconds - REQUEUE_SECONDS, cluster.warning_seconds / 2)
    packs = in_packs(jobs, cluster.runs_per_job)
    request = _request(packs, cluster)
    executor = submitit.SlurmExecutor(folder, max_num_timeout=10_000)
    executor.update_parameters(
        job_name=job_name(out),
        time=cluster.time_minutes,
        signal_delay_s=cluster.warning_seconds,
        # sbatch does not hand these down, and srun would fill any spare cores, as of an exclusive node, with more tasks.
        # Under export=NONE it would also keep the job's own variables from submitit.
        srun_args=["--ntasks=1", f"--cpus-per-task={request['cpus-per-task']}", "--open-mode=append", "--export=ALL"],
        stderr_to_stdout=True,
        additional_parameters=request,
    )
    for first in range(0, len(packs), LARGEST_ARRAY):
        array = packs[first : first + LARGEST_ARRAY]
        for job in itertools.chain(*array):
            job.folder.mkdir(parents=True, exist_ok=True)
        at_once = parallel // len(packs[0]) * len(array) // len(packs) if parallel else len(array)
        executor.update_parameters(array_parallelism=max(1, at_once))
        with tidy_refusals(folder), _sbatch.environment_to_submit(_chosen_options(cluster)):
            if cluster.runs_per_job == 1:
                tasks = executor.map_array(
                    Task(patience), [job.command for (job,) in array], [str(job.log) for (job,) in array]
                )
            else:
                members = [[Member(job.command, str(job.log), _threads(job, pack, cluster)) for job in pack] for pack in array]
                tasks = executor.map_array(SharedTask(patience), members)
        for pack, submitted in zip(array, tasks, strict=True):
            for job in pack:
                (job.folder / "slurm_job").write_text(submitted.job_id)
