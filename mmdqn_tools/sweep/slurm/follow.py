"""Submit a sweep's runs, and follow them until they have left the queue."""

import contextlib
import itertools
import re
import shutil
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from mmdqn_tools import grouped, runs
from mmdqn_tools.cli import on_stop_signals
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.process import FAILURE
from mmdqn_tools.sweep.progress import Progress, tell
from mmdqn_tools.sweep.slurm import reasons
from mmdqn_tools.sweep.slurm.backlog import Backlog, id_of, is_in_job
from mmdqn_tools.sweep.slurm.cluster import Cluster, in_packs
from mmdqn_tools.sweep.slurm.ending import ending
from mmdqn_tools.sweep.slurm.queue import Entry, NoAnswer, cancel, job_name, queue

POLL_SECONDS = 15
POLLS_PER_RETRY = 8  # with no job of ours ending, room can still come from the user's other jobs
MOST_NAMED = 10  # jobs in one warning


def run_on_slurm(jobs: Sequence[Job], cluster: Cluster, parallel: int | None, out: Path, progress: Progress) -> None:
    if not shutil.which("sbatch"):
        sys.exit("error: --slurm needs Slurm's commands, and sbatch is not on the PATH")
    for job in jobs:
        job.prepare()
    backlog, signals = Backlog(jobs, cluster, parallel, out), progress.signals
    with on_stop_signals(signals.append):  # none may part a job from the record of its id
        backlog.top_up(signals)
        if not backlog.hopeless:
            queued = len(backlog.active) - len(backlog.submitted)
            tell(f"Submitted {len(backlog.submitted)} run(s) as {job_name(out)}; {queued} already in the queue.")
            if backlog.waiting and not signals:
                tell(why_waiting(backlog))
            if cluster.wait or signals:
                follow(backlog, progress)
            else:
                with contextlib.suppress(NoAnswer):
                    warn_of_stuck_jobs(backlog, queue(out))
    if backlog.hopeless and not signals:
        too_large = re.search("CPU|[Mm]emory|node configuration", backlog.refusal)
        hint = f". {describe_request(backlog.waiting, cluster)}" if too_large else ""
        sys.exit(f"error: Slurm refused the request for {len(backlog.waiting)} run(s): {backlog.refusal}{hint}")


def describe_request(jobs: Sequence[Job], cluster: Cluster) -> str:
    request = cluster.request(in_packs(jobs, cluster.runs_per_job))
    sizes = [f"{name}={value}" for name, value in request.items() if name.startswith(("cpus", "mem", "gpus", "gres", "time"))]
    return f"A job asks for up to {' '.join(sizes)}. See --cpus, --memory-gb, --gpus, --time-minutes and --runs-per-job."


def why_waiting(backlog: Backlog) -> str:
    cause = f"Slurm takes no more for now ({backlog.refusal})" if backlog.refusal else "the queued runs fill --parallel"
    how = "Keep this command running" if backlog.cluster.wait else "Leave out --no-wait"
    advice = f"{how} to submit them as room comes, or repeat it later."
    return f"{len(backlog.waiting)} run(s) are not submitted yet, as {cause}. {advice}"


def warn_of_stuck_jobs(backlog: Backlog, entries: dict[str, Entry]) -> None:
    """Name each once, for as long as its reason stays the same."""
    stuck = {key: entries[id_of(key)] for key in backlog.active if id_of(key) in entries and entries[id_of(key)].is_stuck}
    news = grouped((key for key in stuck if backlog.stuck.get(key) != stuck[key]), stuck.__getitem__)
    backlog.stuck = stuck
    for entry, keys in news.items():
        tasks, name = list(dict.fromkeys(map(id_of, keys))), job_name(backlog.out)
        named, more = tasks[:MOST_NAMED], len(tasks) - MOST_NAMED
        if entry.is_held:
            who = "An administrator can release" if entry.reason == reasons.HELD_BY_ADMINISTRATOR else "To release"
            advice = f"{who} them: scontrol release {f'name={name}' if more > 0 else ','.join(named)}"
        else:
            jobs = [backlog.active[key] for key in keys]
            advice = f"{describe_request(jobs, backlog.cluster)} " if reasons.is_out_of_bounds(entry.reason) else ""
            advice += f"To cancel them: scancel {f'--state PENDING --name {name}' if more > 0 else ' '.join(named)}"
        which = ", ".join(named) + (f" and {more} more" if more > 0 else "")
        tell(f"warning: Slurm will not start job(s) {which}, for the reason {entry.reason!r}. {advice}", sys.stderr)


def follow(backlog: Backlog, progress: Progress) -> None:
    """Wait for the jobs to leave the queue, and fill their places from the backlog.

    Ctrl-C cancels the jobs, which makes them write a checkpoint. Any other signal, as from a lost connection, leaves them.
    """
    active, signals = backlog.active, progress.signals
    is_cancelling = False
    for poll in itertools.count(1):
        if signals and not is_cancelling:
            if signals[0] != signal.SIGINT:
                return tell(f"Leaving {len(active)} run(s) in the queue.")
            tell(f"Cancelling the jobs of {len(active)} run(s); those that are running write a checkpoint first.")
            is_cancelling = True
        if is_cancelling and active:  # at every poll, since a job that was about to requeue itself still does
            cancel(set(map(id_of, active)))
        with contextlib.suppress(NoAnswer):
            ended = collect(backlog, queue(backlog.out), progress)
            if backlog.waiting and not signals and (ended or poll % POLLS_PER_RETRY == 0):
                backlog.top_up(signals)
        if not active and (is_cancelling or not backlog.waiting or backlog.hopeless):
            return
        for _ in range(POLL_SECONDS):
            time.sleep(1)
            if signals:
                break


def collect(backlog: Backlog, entries: dict[str, Entry], progress: Progress) -> int:
    """Take out the runs that have left the queue or their job, and return their number."""
    ended = [key for key, job in backlog.active.items() if not is_in_job(job, id_of(key), entries)]
    for key in ended:
        job = backlog.active.pop(key)
        if not backlog.take_back(key, job):
            noted = runs.failure(job.folder) if (job.folder / FAILURE).exists() else None  # by this job, and no earlier one
            progress.ended(job, noted or (None if progress.signals else ending(backlog.out, id_of(key))))
    warn_of_stuck_jobs(backlog, entries)
    progress.refresh([job for key, job in backlog.active.items() if entries[id_of(key)].state == "RUNNING"])
    return len(ended)
