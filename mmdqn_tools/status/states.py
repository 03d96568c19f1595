"""From the evidence to each run's state, and to the time that the study still needs."""

import re
import statistics
import time
from dataclasses import dataclass

from mmdqn_tools import grouped
from mmdqn_tools.status.evidence import Evidence
from mmdqn_tools.sweep.process import LOG, disk_is_full, tail
from mmdqn_tools.sweep.slurm.queue import Entry

NEED_ATTENTION = ("stopped", "held", "silent", "killed", "failed", "damaged")
STATES = ("finished", "running", "unknown", "queued", "not started", "paused", *NEED_ATTENTION)
FULL_DISK = re.compile("No space left on device|Disk quota exceeded")
SILENT_SECONDS = 15 * 60  # a run writes once a minute, except while it saves a checkpoint


@dataclass
class Row:
    """A run, as --json gives it."""

    folder: str
    env_id: str | None
    algorithm: str | None
    seed: int | None
    state: str
    step: int
    total_steps: int | None
    steps_per_second: float | None
    mean_return: float | None
    seconds_left: float | None
    note: str
    log: str | None


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{max(0, seconds):.0f} s"


def last_words(run: Evidence) -> str:
    lines = tail(run.folder / LOG).strip().splitlines()
    return f"its log ends with: {lines[-1]:.300}" if lines else ""


def judge(run: Evidence, queue: dict[str, Entry] | None) -> tuple[str, str]:
    """The state, and a note on it. `queue` is None if Slurm did not answer."""
    if run.damage:
        return "damaged", run.damage
    if run.config.get("finished"):
        return "finished", ""
    silence = time.time() - run.heard
    last_heard = f"last sign of life {duration(silence)} ago" + (f" on {run.host}" if run.host else "")
    training = ("silent", last_heard) if silence > SILENT_SECONDS else ("running", "")
    if run.alive:
        return training

    in_its_loop = bool(run.config) and run.progress.get("running", not run.config.get("paused"))
    has_ended = run.failure or run.config.get("paused")
    is_resubmitted = run.submitted > run.heard and not (run.folder / "failure.txt").exists()
    job = (queue or {}).get(run.job)
    if job and (is_resubmitted or not has_ended):  # a job that runs share can outlast one of them
        if job.state == "RUNNING" and in_its_loop and run.alive is None and not is_resubmitted:
            # Had its process died, the job would have ended or written failure.txt. Format 1 has no such file.
            return training if run.progress else ("unknown", last_heard)
        if job.is_stuck:
            cure = f". To release it: scontrol release {run.job}" if job.is_held else ""
            return "held", f"Slurm will not start job {run.job}: {job.reason}{cure}"
        if job.state != "COMPLETING":
            return "queued", f"job {run.job} is {job.state}" + (f" ({job.reason})" if job.reason != "None" else "")

    if run.failure:
        return "failed", run.failure
    if not run.config:
        if run.job and queue is None:
            return "unknown", f"submitted as job {run.job}, and squeue gives no answer"
        return "not started", f"job {run.job} has left the queue" if run.job else last_words(run)
    if run.config.get("paused"):
        return "paused", ""
    if not in_its_loop:
        return "stopped", ""
    if run.alive is None:
        if silence <= SILENT_SECONDS:  # even if its job has ended, as it may have been resumed by hand
            return "unknown", last_heard
        if not run.job or queue is None:
            return "silent", last_heard
    if not run.progress:  # format 1 records no difference between a stop, a crash and a kill
        return "stopped", last_words(run)
    return "killed", f"its process ended without a message, {last_heard}"


def row_of(run: Evidence, queue: dict[str, Entry] | None) -> Row:
    state, note = judge(run, queue)
    if state in ("silent", "killed", "failed") and "No space" not in note and disk_is_full(run.folder):
        note = f"its disk is full; {note}"
    elif state == "killed" and (error := FULL_DISK.search(tail(run.folder / LOG).rpartition("Training ")[2])):
        note = f"its disk was full ({error[0]}); {note}"
    if run.episodes is None:
        note = note or "no return is shown, as episodes.csv is no longer in the form that the script wrote"
    speed = run.speed if state in ("running", "unknown") and run.progress.get("running", True) else None
    log = run.folder / LOG
    return Row(
        folder=str(run.folder),
        env_id=run.args.get("env_id"),
        algorithm=run.args.get("exp_name"),
        seed=run.args.get("seed"),
        state=state,
        step=run.step,
        total_steps=run.total_steps,
        steps_per_second=speed,
        mean_return=statistics.fmean(score for _, score in run.episodes) if run.episodes else None,
        seconds_left=run.steps_left / speed if speed else None,
        note=note,
        log=str(log) if log.exists() else None,
    )


def time_left(study: list[Evidence], rows: list[Row]) -> tuple[float | None, int]:
    """Seconds for the runs that train or wait, with as many at once as now, and how many of them that leaves out.

    A run without a speed takes its algorithm's median, and is left out if that has none yet.
    """
    timed = grouped((run for run in study if run.speed), lambda run: run.args.get("exp_name"))
    usual = {algorithm: statistics.median(run.speed or 0 for run in runs) for algorithm, runs in timed.items()}
    seconds, left_out = [], 0
    for run, row in zip(study, rows, strict=True):
        if row.state in ("running", "unknown", "queued", "not started"):
            if speed := row.steps_per_second or usual.get(row.algorithm):
                seconds.append(run.steps_left / speed)
            else:
                left_out += 1
    at_once = sum(row.state == "running" or row.steps_per_second is not None for row in rows)
    return (max(*seconds, sum(seconds) / at_once) if seconds and at_once else None), left_out
