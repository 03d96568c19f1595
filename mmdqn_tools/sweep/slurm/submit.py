"""Hand runs to Slurm, as job arrays."""

import contextlib
import io
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError

from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.process import FAILURE
from mmdqn_tools.sweep.slurm.cluster import Cluster, Pack, in_packs
from mmdqn_tools.sweep.slurm.queue import ID_FILE, job_name
from mmdqn_tools.sweep.slurm.sbatch import Options
from mmdqn_tools.sweep.slurm.task import Member, Task
from mmdqn_tools.sweep.slurm.variables import environment_to_submit

LARGEST_ARRAY = 1000  # Slurm's default limit
MOST_REQUEUES = 10_000  # at the time limit; submitit's default is 3
REQUEUE_SECONDS = 15  # of the warning, kept for the request to requeue

MISREAD = re.compile(r"[%\\\n]")  # in a path, by Slurm or submitit
THROTTLE = re.compile(r"^#SBATCH --array=\S+%(\d+)$", re.MULTILINE)
UNSUBMITTED_FILES = ("[0-9a-f]" * 32 + ".pkl", ".submission_file_*.sh")  # submitit's names until a job has an id


def plain_part(folder: Path) -> Path:
    """The folder, or its nearest parent whose path Slurm does not misread."""
    while MISREAD.search(str(folder)):
        folder = folder.parent
    return folder


def slurm_folder(out: Path) -> Path:
    """Where Slurm's logs go, by a path without % or a backslash.

    Slurm and submitit both read those as patterns, and submitit has no escape. A link beside the first folder that has
    one in its name gets round both, and is as visible to the nodes as that folder.
    """
    folder = out.resolve() / "slurm"
    folder.mkdir(parents=True, exist_ok=True)
    plain = plain_part(folder)
    if plain == folder:
        return folder

    link = plain / f".{job_name(out)}"
    try:
        if link.resolve() != folder:
            link.symlink_to(folder)
    except OSError as error:
        problem = "Slurm misreads a % or backslash in --out"
        sys.exit(f"error: {problem}, and the link {link} cannot be made: {error.strerror}")
    return link


def throttle(array: str, out: Path) -> int:
    """How many of a submission's tasks Slurm runs at once, at most."""
    script = out / "slurm" / f"{array}_submission.sh"
    if not script.exists():
        return LARGEST_ARRAY
    found = THROTTLE.search(script.read_text())
    return int(found[1]) if found else LARGEST_ARRAY


def jobs_at_once(array: Sequence[Pack], packs: Sequence[Pack], parallel: int | None) -> int:
    """The throttle for one of the arrays that `packs` is split into. They share `parallel` by their sizes."""
    if not parallel:
        return len(array)
    in_all_arrays = parallel // len(packs[0])
    return max(1, in_all_arrays * len(array) // len(packs))


def make_executor(folder: Path, name: str, cluster: Cluster, request: Options) -> submitit.SlurmExecutor:
    # sbatch does not hand these down, and srun would fill any spare cores, as of an exclusive node, with more tasks.
    # Under export=NONE it would also keep the job's own variables from submitit.
    srun_args = [
        "--ntasks=1",
        f"--cpus-per-task={request['cpus-per-task']}",
        "--open-mode=append",
        "--export=ALL",
    ]
    executor = submitit.SlurmExecutor(folder, max_num_timeout=MOST_REQUEUES)
    executor.update_parameters(
        job_name=name,
        time=cluster.time_minutes,
        signal_delay_s=cluster.warning_seconds,
        srun_args=srun_args,
        stderr_to_stdout=True,
        wckey=None,  # submitit would send a key of its own, which a site that tracks them refuses
        additional_parameters=request,
    )
    return executor


def members_of(pack: Pack, cluster: Cluster) -> list[Member]:
    return [Member(job.launch, cluster.threads(job, len(pack))) for job in pack]


@contextlib.contextmanager
def tidy_refusals(folder: Path) -> Iterator[None]:
    """submitit prints a refusal as well as raising it, and leaves a file behind for each refused task."""
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            yield
    except FailedJobError:
        for pattern in UNSUBMITTED_FILES:
            left_behind = [path for path in folder.glob(pattern) if not path.is_symlink()]
            for path in left_behind:
                path.unlink()
        raise


def record_submission(pack: Pack, task: str) -> None:
    for job in pack:
        (job.folder / ID_FILE).write_text(task)
        (job.folder / FAILURE).unlink(missing_ok=True)


def submit(jobs: Sequence[Job], cluster: Cluster, parallel: int | None, out: Path) -> None:
    """Runs that follow each other share a job. Raise FailedJobError if Slurm refuses an array."""
    folder = slurm_folder(out)
    packs = in_packs(jobs, cluster.runs_per_job)
    executor = make_executor(folder, job_name(out), cluster, cluster.request(packs))
    patience = max(cluster.warning_seconds - REQUEUE_SECONDS, cluster.warning_seconds / 2)

    for first in range(0, len(packs), LARGEST_ARRAY):
        array = packs[first : first + LARGEST_ARRAY]
        executor.update_parameters(array_parallelism=jobs_at_once(array, packs, parallel))
        members = [members_of(pack, cluster) for pack in array]
        with tidy_refusals(folder), environment_to_submit(cluster.settled_options()):
            submissions = executor.map_array(Task(patience), members)
        for pack, submission in zip(array, submissions, strict=True):
            record_submission(pack, submission.job_id)
