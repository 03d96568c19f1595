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

from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.slurm_task import Task

LARGEST_ARRAY = 1000  # Slurm's default limit
REQUEUE_SECONDS = 15  # of the warning, kept for the request to requeue


@dataclass
class Cluster:
    slurm: bool = False  # submit the runs to Slurm instead of running them here
    partition: str | None = None  # by default, the cluster's
    time_minutes: int = 240  # time limit of a job; a run that needs longer is requeued and continues
    warning_seconds: int = 120  # how long before the time limit a run writes its checkpoint
    memory_gb: int = 16  # host memory of a job
    gpus: int = 1  # GPUs of a job; 0 trains on the CPU
    cpus: int = 2  # cores of a job; PQN wants one for each of its 8 emulators
    sbatch: tuple[str, ...] = ()  # further options, as in account=mylab qos=long
    wait: bool = True  # follow the jobs to their end; else submit and return

    def check(self) -> None:
        if not self.slurm and self != Cluster():
            sys.exit("error: the flags for a cluster need --slurm")
        if min(self.memory_gb, self.cpus, self.warning_seconds) < 1 or self.gpus < 0:
            sys.exit("error: --memory-gb, --cpus and --warning-seconds must be at least 1, and --gpus at least 0")
        if 60 * self.time_minutes < self.warning_seconds + 90:  # Slurm may warn up to a minute early
            sys.exit("error: --time-minutes must last at least 90 seconds longer than --warning-seconds")
        if malformed := [option for option in self.sbatch if "=" not in option]:
            sys.exit(f"error: --sbatch takes NAME=VALUE, not {malformed[0]!r}")


def job_name(out: Path) -> str:
    return "mmdqn-" + hashlib.sha256(bytes(out.resolve())).hexdigest()[:8]


def queue(out: Path) -> dict[str, str]:
    """The state of each of this sweep's jobs that has not ended."""
    command = ["squeue", "--noheader", "--array", "--name", job_name(out), "--format", "%i %T"]
    return dict(line.split() for line in subprocess.check_output(command, text=True).splitlines())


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


def submit(jobs: Sequence[Job], cluster: Cluster, parallel: int | None, out: Path) -> None:
    folder = slurm_folder(out)
    task = Task(patience=max(cluster.warning_seconds - REQUEUE_SECONDS, cluster.warning_seconds / 2))
    executor = submitit.SlurmExecutor(folder, max_num_timeout=10_000)
    arrays = [jobs[first : first + LARGEST_ARRAY] for first in range(0, len(jobs), LARGEST_ARRAY)]
    executor.update_parameters(
        job_name=job_name(out),
        partition=cluster.partition,
        time=cluster.time_minutes,
        signal_delay_s=cluster.warning_seconds,
        mem=f"{cluster.memory_gb}G",
        gpus_per_node=cluster.gpus or None,
        cpus_per_task=cluster.cpus,
        srun_args=[f"--cpus-per-task={cluster.cpus}", "--open-mode=append"],  # sbatch does not hand these down
        stderr_to_stdout=True,
        additional_parameters={"requeue": True} | dict(option.split("=", 1) for option in cluster.sbatch),
    )
    for array in arrays:
        for job in array:
            job.folder.mkdir(parents=True, exist_ok=True)
        executor.update_parameters(array_parallelism=max(1, parallel * len(array) // len(jobs)) if parallel else len(array))
        with tidy_refusals(folder):
            tasks = executor.map_array(task, [job.command for job in array], [str(job.log) for job in array])
        for job, submitted in zip(array, tasks, strict=True):
            (job.folder / "slurm_job").write_text(submitted.job_id)
