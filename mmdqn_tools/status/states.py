"""From the evidence to each run's state."""

import time
from typing import NamedTuple

from mmdqn_tools.status.evidence import Evidence, Queue
from mmdqn_tools.sweep.process import FAILURE, LOG, tail
from mmdqn_tools.sweep.slurm.queue import Entry

NEED_ATTENTION = ("stopped", "held", "silent", "killed", "failed", "damaged")
STATES = ("finished", "running", "unknown", "queued", "not started", "paused", *NEED_ATTENTION)
SILENT_SECONDS = 15 * 60  # a run writes once a minute, except while it saves a checkpoint

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR


class Verdict(NamedTuple):
    state: str  # one of STATES
    note: str = ""


def duration(seconds: float) -> str:
    if seconds >= 2 * DAY:
        return f"{seconds / DAY:.1f} days"
    if seconds >= 2 * HOUR:
        return f"{seconds / HOUR:.1f} h"
    if seconds >= 2 * MINUTE:
        return f"{seconds / MINUTE:.0f} min"
    return f"{max(0, seconds):.0f} s"


def last_words(run: Evidence) -> str:
    lines = tail(run.folder / LOG).strip().splitlines()
    return f"its log ends with: {lines[-1]:.300}" if lines else ""


def last_heard(run: Evidence) -> str:
    note = f"last sign of life {duration(time.time() - run.heard)} ago"
    return f"{note} on {run.host}" if run.host else note


def is_silent(run: Evidence) -> bool:
    return time.time() - run.heard > SILENT_SECONDS


def was_last_seen_training(run: Evidence) -> bool:
    if not run.config:
        return False
    return bool(run.progress.get("running", not run.is_paused))


def is_resubmitted(run: Evidence) -> bool:
    """Whether it has a job that has yet to take it up. A submission deletes failure.txt, so one that exists is that job's."""
    return run.submitted > run.heard and not (run.folder / FAILURE).exists()


def is_in_its_job(run: Evidence) -> bool:
    """A job that runs share can outlast one of them."""
    has_ended = run.failure or run.is_paused
    return is_resubmitted(run) or not has_ended


def may_train_elsewhere(run: Evidence) -> bool:
    """Whether it was training on a machine whose processes cannot be seen from here."""
    return run.alive is None and was_last_seen_training(run)


def judge_living(run: Evidence) -> Verdict:
    if is_silent(run):
        return Verdict("silent", last_heard(run))
    return Verdict("running")


def judge_by_job(run: Evidence, job: Entry) -> Verdict | None:
    """For a run whose job is in Slurm's queue. None if that job is ending, and so says nothing."""
    has_been_taken_up = job.state == "RUNNING" and not is_resubmitted(run)
    if has_been_taken_up and may_train_elsewhere(run):
        if not run.progress:  # format 1 leaves no word of a failure
            return Verdict("unknown", last_heard(run))
        return judge_living(run)  # had its process died, the job would have ended or written failure.txt

    if job.is_stuck:
        note = f"Slurm will not start job {run.job}: {job.reason}"
        if job.is_held:
            note += f". To release it: scontrol release {run.job}"
        return Verdict("held", note)

    if job.state == "COMPLETING":
        return None
    note = f"job {run.job} is {job.state}"
    if job.reason != "None":
        note += f" ({job.reason})"
    return Verdict("queued", note)


def judge_unstarted(run: Evidence, slurm_answered: bool) -> Verdict:
    if not run.job:
        return Verdict("not started", last_words(run))
    if not slurm_answered:
        return Verdict("unknown", f"submitted as job {run.job}, and squeue gives no answer")
    return Verdict("not started", f"job {run.job} has left the queue")


def judge_vanished(run: Evidence, slurm_answered: bool) -> Verdict:
    """For a run that was last seen training, and that has neither a process here nor a job."""
    if run.alive is None:
        if not is_silent(run):  # even if its job has ended, as it may have been resumed by hand
            return Verdict("unknown", last_heard(run))
        its_job_has_ended = run.job and slurm_answered
        if not its_job_has_ended:
            return Verdict("silent", last_heard(run))

    if not run.progress:  # format 1 records no difference between a stop, a crash and a kill
        return Verdict("stopped", last_words(run))
    return Verdict("killed", f"its process ended without a message, {last_heard(run)}")


def judge_by_folder(run: Evidence, slurm_answered: bool) -> Verdict:
    if run.failure:
        return Verdict("failed", run.failure)
    if not run.config:
        return judge_unstarted(run, slurm_answered)
    if run.is_paused:
        return Verdict("paused")
    if not was_last_seen_training(run):
        return Verdict("stopped")
    return judge_vanished(run, slurm_answered)


def judge(run: Evidence, queue: Queue | None) -> Verdict:
    """A living process counts first, then Slurm's word, and then the folder's. `queue` is None if Slurm did not answer."""
    if run.damage:
        return Verdict("damaged", run.damage)
    if run.is_finished:
        return Verdict("finished")
    if run.alive:
        return judge_living(run)

    job = queue.get(run.job) if queue else None
    if job and is_in_its_job(run):
        verdict = judge_by_job(run, job)
        if verdict:
            return verdict
    return judge_by_folder(run, slurm_answered=queue is not None)
