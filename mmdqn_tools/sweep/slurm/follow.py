"""Submit a sweep's runs, and follow them until they have left the queue."""

import contextlib
import shutil
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mmdqn_tools import runs
from mmdqn_tools.cli import on_stop_signals
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.process import FAILURE
from mmdqn_tools.sweep.progress import Progress, tell
from mmdqn_tools.sweep.slurm.advice import why_refused, why_stuck, why_waiting
from mmdqn_tools.sweep.slurm.backlog import Backlog, Submitted
from mmdqn_tools.sweep.slurm.cluster import Cluster
from mmdqn_tools.sweep.slurm.ending import ending
from mmdqn_tools.sweep.slurm.queue import Entry, NoAnswer, cancel, job_name, queue

POLL_SECONDS = 15
POLLS_PER_RETRY = 8  # with no job of ours ending, room can still come from the user's other jobs


def run_on_slurm(jobs: Sequence[Job], cluster: Cluster, parallel: int | None, out: Path, progress: Progress) -> None:
    if not shutil.which("sbatch"):
        sys.exit("error: --slurm needs Slurm's commands, and sbatch is not on the PATH")
    for job in jobs:
        job.prepare()

    backlog = Backlog(jobs, cluster, parallel, out)
    signals = progress.signals
    with on_stop_signals(signals.append):  # none may part a job from the record of its id
        backlog.top_up(signals)
        if not backlog.hopeless:
            say_what_is_submitted(backlog, signals)
            if cluster.wait or signals:
                follow(backlog, progress)
            else:
                with contextlib.suppress(NoAnswer):
                    warn_of_stuck_jobs(backlog, queue(out))

    if backlog.hopeless and not signals:
        sys.exit(f"error: {why_refused(backlog)}")


def say_what_is_submitted(backlog: Backlog, signals: Sequence[int]) -> None:
    new = len(backlog.submitted)
    earlier = len(backlog.active) - new
    tell(f"Submitted {new} run(s) as {job_name(backlog.out)}; {earlier} already in the queue.")
    if backlog.waiting and not signals:
        tell(why_waiting(backlog))


def follow(backlog: Backlog, progress: Progress) -> None:
    """Ctrl-C cancels the jobs, and they write checkpoints. Any other signal, as from a lost connection, leaves them."""
    is_over = wait_for_jobs(backlog, progress)
    if is_over:
        return
    if progress.signals[0] == signal.SIGINT:
        cancel_jobs(backlog, progress)
    else:
        tell(f"Leaving {len(backlog.active)} run(s) in the queue.")


def wait_for_jobs(backlog: Backlog, progress: Progress) -> bool:
    """Wait for the jobs to leave the queue, and fill their places from the backlog. Return False if a signal comes first."""
    signals = progress.signals
    polls = 0
    while not signals:
        polls += 1
        with contextlib.suppress(NoAnswer):
            ended = collect(backlog, progress)
            may_have_room = ended > 0 or polls % POLLS_PER_RETRY == 0
            has_more_to_submit = backlog.waiting and not signals
            if may_have_room and has_more_to_submit:
                backlog.top_up(signals)

        is_all_done = not backlog.active and not backlog.waiting
        if is_all_done or backlog.hopeless:
            return True
        sleep_until_next_poll(signals)
    return False


def sleep_until_next_poll(signals: Sequence[int]) -> None:
    for _ in range(POLL_SECONDS):
        time.sleep(1)
        if signals:
            return


def cancel_jobs(backlog: Backlog, progress: Progress) -> None:
    """Cancel again at every poll, since a job that was about to requeue itself still does."""
    tell(f"Cancelling the jobs of {len(backlog.active)} run(s); those that are running write a checkpoint first.")
    while backlog.active:
        cancel({run.task for run in backlog.active.values()})
        with contextlib.suppress(NoAnswer):
            collect(backlog, progress)
        if backlog.active:
            time.sleep(1)


def collect(backlog: Backlog, progress: Progress) -> int:
    """Ask Slurm, take out the runs that have left the queue or their job, and return their number."""
    entries = queue(backlog.out)
    ended = [run for run in backlog.active.values() if not run.is_in_job(entries)]
    for run in ended:
        del backlog.active[run.job.folder]
        if backlog.paused_too_early(run.job):
            backlog.take_back(run)
        else:
            progress.ended(run.job, cause_of_end(run, backlog.out, progress.signals))

    warn_of_stuck_jobs(backlog, entries)
    running = [run.job for run in backlog.active.values() if entries[run.task].state == "RUNNING"]
    progress.refresh(running)
    return len(ended)


def cause_of_end(run: Submitted, out: Path, signals: Sequence[int]) -> str | None:
    """None if the sweep stopped it."""
    if (run.job.folder / FAILURE).exists():  # so this job wrote it, as a submission deletes the file
        noted = runs.failure(run.job.folder)
        if noted:
            return noted
    if signals:
        return None
    return ending(out, run.task)


def warn_of_stuck_jobs(backlog: Backlog, entries: dict[str, Entry]) -> None:
    """Name each once, for as long as its reason stays the same."""
    stuck = {}
    news = defaultdict(list)
    for folder, run in backlog.active.items():
        entry = entries.get(run.task)
        if entry is None or not entry.is_stuck:
            continue
        stuck[folder] = entry
        if backlog.stuck.get(folder) != entry:
            news[entry].append(run)
    backlog.stuck = stuck

    for entry, newly_stuck in news.items():
        tell(f"warning: {why_stuck(newly_stuck, entry, backlog)}", sys.stderr)
