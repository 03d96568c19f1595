"""Keep Slurm's queue as full of a sweep's runs as the site and --parallel allow."""

import contextlib
import fcntl
import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from submitit.core.utils import FailedJobError

from mmdqn_tools.sweep.job import Job, saved_config
from mmdqn_tools.sweep.slurm.cluster import Cluster, pack_alike, unpacked
from mmdqn_tools.sweep.slurm.queue import Entry, array_of, queue, slurm_id
from mmdqn_tools.sweep.slurm.submit import LARGEST_ARRAY, submit, throttle
from mmdqn_tools.sweep.slurm.task import has_left

PASSING_REFUSALS = (
    "SubmitJob",  # the limit of a user or an account
    "temporarily",  # the site's limit
    "timed out",  # a busy controller
)


class Submitted(NamedTuple):
    """A run that Slurm has taken."""

    job: Job
    task: str

    def is_in_job(self, queued: Container[str]) -> bool:
        """Whether its job is in the queue, and has not gone on without it."""
        return self.task in queued and not has_left(self.job.folder, self.task)


class Batch(NamedTuple):
    """Runs to submit together."""

    jobs: list[Job]
    at_once: int | None  # how many of them may train at a time; None for all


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
        self.cluster = cluster
        self.parallel = parallel
        self.out = out
        self.waiting = list(jobs)
        self.refusal = ""  # Slurm's words, if it refused even one job in the latest top-up
        self.met_limit = False

        # These go by the run's folder.
        self.active: dict[Path, Submitted] = {}
        self.earlier_tasks = {job.folder: slurm_id(job.folder) for job in jobs}
        self.submitted: set[Path] = set()  # by this command
        self.stuck: dict[Path, Entry] = {}  # the runs whose jobs will never start, as the user was last told

    def adopt(self, jobs: Sequence[Job], queued: Container[str]) -> set[Path]:
        """Stop waiting to submit those that are in the queue, or that anyone has submitted since this sweep began.

        Return their folders.
        """
        adopted = set()
        for job in jobs:
            run = Submitted(job, slurm_id(job.folder))
            has_new_task = run.task != self.earlier_tasks[job.folder]
            if has_new_task or run.is_in_job(queued):
                self.active[job.folder] = run
                adopted.add(job.folder)
        self.waiting = [job for job in self.waiting if job.folder not in adopted]
        return adopted

    def taken_slots(self) -> int:
        """The most runs that could train at once. Slurm throttles each array on its own, and may start its fullest jobs."""
        runs_in_task = Counter(run.task for run in self.active.values())
        sizes_in_array = defaultdict(list)
        for task, size in runs_in_task.most_common():
            sizes_in_array[array_of(task)].append(size)

        taken = 0
        for array, sizes in sizes_in_array.items():
            fullest = sizes[: throttle(array, self.out)]
            taken += sum(fullest)
        return taken

    def next_batch(self, most_jobs: int, was_idle: bool) -> Batch:
        """The runs of up to so many Slurm jobs that need the same cores. `was_idle` says that none of ours was queued."""
        packs = pack_alike(self.waiting, self.cluster.runs_per_job)
        if not packs:
            return Batch([], None)
        cores = self.cluster.most_cores(packs[0])
        alike = [pack for pack in packs if self.cluster.most_cores(pack) == cores]
        if not self.parallel:
            return Batch(unpacked(alike[:most_jobs]), None)

        # Each kind of job gets its share of the free slots.
        runs_per_job = len(alike[0])
        free_slots = max(0, self.parallel - self.taken_slots())
        free_lanes = free_slots // runs_per_job  # in a lane, one Slurm job runs after another
        fair_lanes = max(1, round(free_lanes * len(alike) / len(packs)))
        lanes = min(free_lanes, fair_lanes)

        # A lane that comes free later gets only its share of the runs, or the other lanes would run dry.
        if was_idle:
            jobs_per_lane = len(alike)
        else:
            jobs_per_lane = math.ceil((len(self.waiting) + len(self.active)) / self.parallel)
        count = min(most_jobs, lanes * min(jobs_per_lane, LARGEST_ARRAY))
        return Batch(unpacked(alike[:count]), lanes * runs_per_job)

    def try_to_submit(self, batch: Batch) -> str:
        """Return Slurm's refusal, which is empty if it took the whole batch."""
        refusal = ""
        accepted = set()
        try:
            submit(batch.jobs, self.cluster, batch.at_once, self.out)
            accepted = {slurm_id(job.folder) for job in batch.jobs}
        except FailedJobError as error:
            refusal = "; ".join(str(error).splitlines()) or "sbatch failed"

        adopted = self.adopt(batch.jobs, accepted)  # after a refusal too, as a batch may be several arrays
        self.submitted.update(adopted)
        return refusal

    def top_up(self, signals: Sequence[int] = ()) -> None:
        """Submit what there is room for. Once a limit is known, that is little, so start small and double."""
        most_jobs = 1 if self.met_limit else len(self.waiting)
        may_grow = True
        self.refusal = ""
        with turn_to_submit(self.out):
            self.adopt(self.waiting, queue(self.out))
            was_idle = not self.active
            while not signals:
                batch = self.next_batch(most_jobs, was_idle)
                if not batch.jobs:
                    return
                tried = math.ceil(len(batch.jobs) / self.cluster.runs_per_job)
                refusal = self.try_to_submit(batch)
                if refusal:
                    self.met_limit = True
                    if tried == 1:
                        self.refusal = refusal
                        return
                    most_jobs = tried // 2
                    may_grow = False
                elif may_grow:
                    most_jobs = max(most_jobs, 2 * tried)

    def paused_too_early(self, job: Job) -> bool:
        """A job that an earlier command submitted may have paused at that command's --stop-at, short of this one's."""
        if job.folder in self.submitted or job.done():
            return False
        return bool(saved_config(job.folder).get("paused"))

    def take_back(self, run: Submitted) -> None:
        """Have a run whose job has ended wait to be submitted again."""
        self.earlier_tasks[run.job.folder] = run.task
        self.waiting.append(run.job)

    @property
    def hopeless(self) -> bool:
        """Slurm refuses a job for a reason that will not pass, and no job of ours can end and change that."""
        if self.active or not self.refusal:
            return False
        return not any(words in self.refusal for words in PASSING_REFUSALS)
