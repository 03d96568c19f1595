"""Hand runs to Slurm, as job arrays."""

import contextlib
import io
import itertools
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import submitit

from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.process import FAILURE
from mmdqn_tools.sweep.slurm.cluster import Cluster, in_packs
from mmdqn_tools.sweep.slurm.queue import job_name
from mmdqn_tools.sweep.slurm.sbatch import environment_to_submit
from mmdqn_tools.sweep.slurm.task import Member, Task

LARGEST_ARRAY = 1000  # Slurm's default limit
REQUEUE_SECONDS = 15  # of the warning, kept for the request to requeue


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


def submit(jobs: Sequence[Job], cluster: Cluster, parallel: int | None, out: Path) -> None:
    """Runs that follow each other share a job."""
    folder = slurm_folder(out)
    patience = max(cluster.warning_seconds - REQUEUE_SECONDS, cluster.warning_seconds / 2)
    packs = in_packs(jobs, cluster.runs_per_job)
    request = cluster.request(packs)
    executor = submitit.SlurmExecutor(folder, max_num_timeout=10_000)
    executor.update_parameters(
        job_name=job_name(out),
        time=cluster.time_minutes,
        signal_delay_s=cluster.warning_seconds,
        # sbatch does not hand these down, and srun would fill any spare cores, as of an exclusive node, with more tasks.
        # Under export=NONE it would also keep the job's own variables from submitit.
        srun_args=["--ntasks=1", f"--cpus-per-task={request['cpus-per-task']}", "--open-mode=append", "--export=ALL"],
        stderr_to_stdout=True,
        wckey=None,  # submitit would send a key of its own, which a site that tracks them refuses
        additional_parameters=request,
    )
    for first in range(0, len(packs), LARGEST_ARRAY):
        array = packs[first : first + LARGEST_ARRAY]
        at_once = parallel // len(packs[0]) * len(array) // len(packs) if parallel else len(array)
        executor.update_parameters(array_parallelism=max(1, at_once))
        members = [[Member(job.launch, cluster.threads(job, len(pack))) for job in pack] for pack in array]
        try:
            with contextlib.redirect_stderr(io.StringIO()), environment_to_submit(cluster.settled_options()):
                tasks = executor.map_array(Task(patience), members)
        except submitit.core.utils.FailedJobError:  # submitit prints a refusal too, and leaves a file for each refused task
            for path in [*folder.glob("[0-9a-f]" * 32 + ".pkl"), *folder.glob(".submission_file_*.sh")]:
                if not path.is_symlink():
                    path.unlink()
            raise
        for pack, submitted in zip(array, tasks, strict=True):
            for job in pack:
                (job.folder / "slurm_job").write_text(submitted.job_id)
                (job.folder / FAILURE).unlink(missing_ok=True)
