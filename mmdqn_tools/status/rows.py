"""What is shown of each run, and the time that the study still needs."""

import re
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from mmdqn_tools.status.evidence import Evidence, Queue
from mmdqn_tools.status.states import STATES, Verdict, judge
from mmdqn_tools.sweep.process import LOG, disk_is_full, tail

MAY_TRAIN = ("running", "unknown")
TRAIN_OR_WAIT = (*MAY_TRAIN, "queued", "not started")
MAY_LACK_SPACE = ("silent", "killed", "failed")
FULL_DISK = re.compile("No space left on device|Disk quota exceeded")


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


class TimeLeft(NamedTuple):
    seconds: float | None  # None if no run trains, or none has a speed
    left_out: int  # the runs that it does not cover, as their algorithm has no speed yet


def disk_trouble(run: Evidence, verdict: Verdict) -> str:
    """Empty unless a full disk may be the cause, and the verdict does not say so already."""
    if verdict.state not in MAY_LACK_SPACE:
        return ""
    if "No space" not in verdict.note and disk_is_full(run.folder):
        return "its disk is full"
    if verdict.state == "killed":
        latest_start = tail(run.folder / LOG).rpartition("Training ")[2]
        error = FULL_DISK.search(latest_start)
        if error:
            return f"its disk was full ({error[0]})"
    return ""


def full_note(run: Evidence, verdict: Verdict) -> str:
    trouble = disk_trouble(run, verdict)
    if trouble:
        return f"{trouble}; {verdict.note}"
    if run.episodes is None and not verdict.note:
        return "no return is shown, as episodes.csv is no longer in the form that the script wrote"
    return verdict.note


def mean_return(run: Evidence) -> float | None:
    if not run.episodes:
        return None
    return statistics.fmean(episode.score for episode in run.episodes)


def row_of(run: Evidence, queue: Queue | None) -> Row:
    verdict = judge(run, queue)
    may_train = verdict.state in MAY_TRAIN and not run.has_left_its_loop
    speed = run.speed if may_train else None
    log = run.folder / LOG
    return Row(
        folder=str(run.folder),
        env_id=run.args.get("env_id"),
        algorithm=run.args.get("exp_name"),
        seed=run.args.get("seed"),
        state=verdict.state,
        step=run.step,
        total_steps=run.total_steps,
        steps_per_second=speed,
        mean_return=mean_return(run),
        seconds_left=run.steps_left / speed if speed else None,
        note=full_note(run, verdict),
        log=str(log) if log.exists() else None,
    )


def count_states(rows: list[Row]) -> dict[str, int]:
    """Only the states that occur, in their usual order."""
    counts = Counter(row.state for row in rows)
    return {state: counts[state] for state in STATES if counts[state]}


def median_speeds(study: list[Evidence]) -> dict[str | None, float]:
    """By algorithm."""
    speeds = defaultdict(list)
    for run in study:
        if run.speed:
            speeds[run.args.get("exp_name")].append(run.speed)
    return {algorithm: statistics.median(values) for algorithm, values in speeds.items()}


def time_left(study: list[Evidence], rows: list[Row]) -> TimeLeft:
    """For the runs that train or wait, with as many at once as now. A run without a speed takes its algorithm's median."""
    usual_speeds = median_speeds(study)
    durations = []
    left_out = 0
    for run, row in zip(study, rows, strict=True):
        if row.state not in TRAIN_OR_WAIT:
            continue
        speed = row.steps_per_second or usual_speeds.get(row.algorithm)
        if speed:
            durations.append(run.steps_left / speed)
        else:
            left_out += 1

    training = [row for row in rows if row.state == "running" or row.steps_per_second is not None]
    if not durations or not training:
        return TimeLeft(None, left_out)
    evenly_shared = sum(durations) / len(training)
    longest = max(durations)
    return TimeLeft(max(longest, evenly_shared), left_out)
