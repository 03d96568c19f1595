"""Keep Slurm's queue as full of a sweep's runs as the site and --parallel allow."""

import contextlib
import fcntl
import itertools
import math
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from submitit.core.utils import FailedJobError

from mmdqn_tools import grouped
from mmdqn_tools.sweep.job import Job, saved_config
from mmdqn_tools.sweep.slurm.cluster import Cluster, pack_alike
from mmdqn_tools.sweep.slurm.queue import Entry, queue, slurm_id
from mmdqn_tools.sweep.slurm.submit import LARGEST_ARRAY, submit, throttle
from mmdqn_tools.sweep.slurm.task import has_left

PASSING_REFUSALS = ("SubmitJob", "temporarily", "timed out")  # a user's or account's limit, the site's, a busy controller


@contextlib.contextmanager
def turn_to_submit(out: Path) -> Iterator[None]:
    """Two commands may follow one sweep, as when the first was left in another terminal."""
    (out / "slurm").mkdir(parents=True, exist_ok=True)
    with open(out / "slurm" / ".lock", "w") as lock:
        with contextlib.suppress(OSError):  # some shared file systems have no locks
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def id_of(key: str) -> str:
    """An active run's key is its job's id and then, if another run of that job has taken that, its folder's name."""
    return key.partition(" ")[0]


def is_in_job(job: Job, task: str, queued: Container[str]) -> bool:
    return task in queued and not has_left(job.folder, task)


class Backlog:
    """The runs that Slurm has not taken yet, and those that it has.

    A site's limits cannot be read reliably, and the user's other jobs count against them. So a refused array is halved
    until Slurm takes it, and a refused single job means that there is no room for now.
    """

    def __init__(self, jobs: Sequence[Job], cluster: Cluster, parallel: int | None, out: Path) -> None:
        self.cluster, self.parallel, self.out = cluster, parallel, out
        self.waiting = list(jobs)
        self.active: dict[str, Job] = {}  # by Slurm's id; see id_of
        self.earlier_ids = {job.folder: slurm_id(job.folder) for job in jobs}
        self.submitted: set[str] = set()  # by this command
        self.refusal = ""  # Slurm's words, if it refused even one job in the latest top-up
        self.stuck: dict[str, Entry] = {}  # the active runs whose jobs will never start, as the user was last told
        self.met_limit = False
        self.was_idle = False  # at the start of the latest top-up

    def adopt(self, jobs: Sequence[Job], queued: Container[str]) -> None:
        """Stop waiting to submit those that are in the queue, or that anyone has submitted since this sweep began."""
        folders = set()
        for job in jobs:
            task = slurm_id(job.folder)
            if is_in_job(job, task, queued) or task != self.earlier_ids[job.folder]:
                self.active[f"{task} {job.folder.name}" if task in self.active else task] = job
                folders.add(job.folder)
        self.waiting = [job for job in self.waiting if job.folder not in folders]

    def free_slots(self, parallel: int) -> int:
        """Slurm throttles each array on its own, so together their throttles must stay within --parallel."""
        runs = Counter(map(id_of, self.active))  # in each job
        arrays = grouped(sorted(runs, key=runs.__getitem__, reverse=True), lambda task: task.partition("_")[0])
        return parallel - sum(runs[task] for array, tasks in arrays.items() for task in tasks[: throttle(array, self.out)])

    def next_batch(self, size: int) -> tuple[list[Job], int | None]:
        """The runs of up to `size` jobs that need the same cores, and how many of those runs may train at once.

        Each kind of job gets its share of the free slots. A slot that comes free later gets only its share of the runs.
        """
        packs = pack_alike(self.waiting, self.cluster.runs_per_job)
        cores = [max(self.cluster.cores(job) for job in pack) for pack in packs]
        alike = [pack for pack, count in zip(packs, cores, strict=True) if count == cores[0]]
        if not self.parallel or not alike:
            return list(itertools.chain(*alike[:size])), None
        free_jobs = max(0, self.free_slots(self.parallel)) // len(alike[0])
        slots = min(free_jobs, max(1, round(free_jobs * len(alike) / len(packs))))
        share = len(alike) if self.was_idle else math.ceil((len(self.waiting) + len(self.active)) / self.parallel)
        size = min(size, slots * min(share, LARGEST_ARRAY))
        return list(itertools.chain(*alike[:size])), slots * len(alike[0])

    def top_up(self, signals: Sequence[int] = ()) -> None:
        """Submit what there is room for. Once a limit is known, that is little, so start small."""
        size = 1 if self.met_limit else len(self.waiting)
        growth = 2
        self.refusal = ""
        with turn_to_submit(self.out):
            self.adopt(self.waiting, queue(self.out))
            self.was_idle = not self.active
            while not signals and not self.refusal:
                batch, slots = self.next_batch(size)
                if not batch:
                    break
                accepted = set()
                tried = math.ceil(len(batch) / self.cluster.runs_per_job)
                try:
                    submit(batch, self.cluster, slots, self.out)
                    accepted = {slurm_id(job.folder) for job in batch}
                    size = max(size, growth * tried)
                except FailedJobError as error:
                    size, growth = tried // 2, 1
                    self.met_limit = True
                    self.refusal = "" if size else "; ".join(str(error).splitlines()) or "sbatch failed"
                before = set(self.active)
                self.adopt(batch, accepted)  # after a refusal too, as a batch may be several arrays
                self.submitted |= self.active.keys() - before

    def take_back(self, task: str, job: Job) -> bool:
        """A job that an earlier command submitted may have paused at that command's --stop-at, short of this one's."""
        if task in self.submitted or job.done() or not saved_config(job.folder).get("paused"):
            return False
        self.earlier_ids[job.folder] = id_of(task)
        self.waiting.append(job)
        return True

    @property
    def hopeless(self) -> bool:
        """Slurm refuses a job for a reason that will not pass, and no job of ours can end and change that."""
        return bool(self.refusal) and not self.active and not any(words in self.refusal for words in PASSING_REFUSALS)
