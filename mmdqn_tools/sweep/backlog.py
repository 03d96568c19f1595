"""Keep Slurm's queue as full of a sweep's runs as the site and --parallel allow."""

import contextlib
import fcntl
import math
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from submitit.core.utils import FailedJobError

from mmdqn_tools.sweep.cluster import LARGEST_ARRAY, Cluster, queue, slurm_id, submit, throttle
from mmdqn_tools.sweep.job import Job

PASSING_REFUSALS = ("SubmitJob", "temporarily", "timed out")  # a user's or account's limit, the site's, a busy controller


@contextlib.contextmanager
def turn_to_submit(out: Path) -> Iterator[None]:
    """Two commands may follow one sweep, as when the first was left in another terminal."""
    (out / "slurm").mkdir(parents=True, exist_ok=True)
    with open(out / "slurm" / ".lock", "w") as lock:
        with contextlib.suppress(OSError):  # some shared file systems have no locks
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class Backlog:
    """The runs that Slurm has not taken yet, and those that it has.

    A site's limits cannot be read reliably, and the user's other jobs count against them. So a refused array is halved
    until Slurm takes it, and a refused single job means that there is no room for now.
    """

    def __init__(self, jobs: Sequence[Job], cluster: Cluster, parallel: int | None, out: Path) -> None:
        self.cluster, self.parallel, self.out = cluster, parallel, out
        self.waiting = list(jobs)
        self.active: dict[str, Job] = {}  # by Slurm's id
        self.earlier_ids = {job.folder: slurm_id(job) for job in jobs}
        self.submitted: set[str] = set()  # by this command
        self.refusal = ""  # Slurm's words, if it refused even one job in the latest top-up
        self.met_limit = False

    def adopt(self, jobs: Sequence[Job], queued: Container[str]) -> None:
        """Stop waiting to submit those that are in the queue, or that anyone has submitted since this sweep began."""
        ids = [(slurm_id(job), job) for job in jobs]
        taken = {task: job for task, job in ids if task in queued or task != self.earlier_ids[job.folder]}
        folders = {job.folder for job in taken.values()}
        self.active |= taken
        self.waiting = [job for job in self.waiting if job.folder not in folders]

    def free_slots(self, parallel: int) -> int:
        """Slurm throttles each array on its own, so together their throttles must stay within --parallel."""
        arrays = Counter(task.partition("_")[0] for task in self.active)
        return parallel - sum(min(tasks, throttle(array, self.out)) for array, tasks in arrays.items())

    def next_batch(self, size: int) -> tuple[list[Job], int | None]:
        """Up to `size` runs, and how many of them may run at once. A slot gets no more than its share of the runs."""
        if not self.parallel:
            return self.waiting[:size], None
        slots = max(0, self.free_slots(self.parallel))
        share = min(math.ceil((len(self.waiting) + len(self.active)) / self.parallel), LARGEST_ARRAY)
        return self.waiting[: min(size, slots * share)], slots

    def top_up(self, signals: Sequence[int] = ()) -> None:
        """Submit what there is room for. Once a limit is known, that is little, so start small."""
        size = 1 if self.met_limit else len(self.waiting)
        growth = 2
        self.refusal = ""
        with turn_to_submit(self.out):
            self.adopt(self.waiting, queue(self.out))
            while not signals and not self.refusal:
                batch, slots = self.next_batch(size)
                if not batch:
                    break
                accepted = set()
                try:
                    submit(batch, self.cluster, slots, self.out)
                    accepted = {slurm_id(job) for job in batch}
                    size = growth * len(batch)
                except FailedJobError as error:
                    size, growth = len(batch) // 2, 1
                    self.met_limit = True
                    self.refusal = "" if size else "; ".join(str(error).splitlines()) or "sbatch failed"
                before = set(self.active)
                self.adopt(batch, accepted)  # after a refusal too, as a batch may be several arrays
                self.submitted |= self.active.keys() - before

    def take_back(self, task: str, job: Job) -> bool:
        """A job that an earlier command submitted may have paused at that command's --stop-at, short of this one's."""
        if task in self.submitted or job.done() or not job.saved_config().get("paused"):
            return False
        self.earlier_ids[job.folder] = task
        self.waiting.append(job)
        return True

    @property
    def hopeless(self) -> bool:
        """Slurm refuses a job for a reason that will not pass, and no job of ours can end and change that."""
        return bool(self.refusal) and not self.active and not any(words in self.refusal for words in PASSING_REFUSALS)
