"""Time short runs of one label, several at a time, in a temporary folder."""

import dataclasses
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from mmdqn_tools.cli import on_stop_signals
from mmdqn_tools.events import SPEED, read_tags
from mmdqn_tools.sweep.flags import flag
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.process import STOP_SIGNALS, Process

PLAYING_STEPS = 500  # before a short run starts to learn
LONGEST_PERIOD = 20_000  # steps; target updates that are rarer cost too little to wait for
EPSILON_FLAGS = ("start_e", "end_e", "exploration_fraction")


class Speeds(NamedTuple):
    """In seconds."""

    playing: float  # a step before --learning-starts
    learning: float  # a step after it, with its share of the target updates
    start: float  # of a process, until its first step


class Mark(NamedTuple):
    """When a run reached a step. A script logs one every 100 steps, or after each rollout."""

    step: int
    time: float


class Trial(NamedTuple):
    """A short run that is being timed."""

    job: Job
    process: Process


def mean_epsilon(job: Job) -> float:
    """Over the steps that the run has yet to make."""
    settings = job.settings
    end_of_decay = settings["exploration_fraction"] * job.steps
    steps = np.linspace(job.saved_step(), job.goal, 1000)
    epsilons = np.interp(steps, [0, end_of_decay], [settings["start_e"], settings["end_e"]])
    return fmean(epsilons)


def short_run(job: Job, folder: Path) -> Job:
    """It learns early. A random action costs less than a greedy one, so it explores as much as the run will on average."""
    changes: dict[str, float] = {}
    if "learning_starts" in job.settings:
        changes["learning_starts"] = min(job.settings["learning_starts"], PLAYING_STEPS)
    if all(name in job.settings for name in EPSILON_FLAGS):
        epsilon = mean_epsilon(job)
        changes["start_e"] = epsilon
        changes["end_e"] = epsilon

    flags = {name: words for name, words in job.flags.items() if name != "stop_at"}
    for name, value in changes.items():
        flags[name] = [flag(name), str(value)]
    for name in ("track", "capture_video"):
        if name in job.settings:
            flags[name] = [flag(f"no_{name}")]

    settings = job.settings | changes | {"run_dir": str(folder)}
    return dataclasses.replace(job, folder=folder, flags=flags, settings=settings)


def read_marks(folder: Path) -> list[Mark]:
    points = read_tags(folder, [SPEED])[SPEED]
    return [Mark(point.step, point.time) for point in points]


def duration(marks: Sequence[Mark]) -> float:
    return marks[-1].time - marks[0].time


def pace(marks: Sequence[Mark]) -> float:
    """Seconds a step."""
    return duration(marks) / (marks[-1].step - marks[0].step)


def steady_marks(job: Job, marks: Sequence[Mark]) -> list[Mark]:
    """Marks between which the run learns at its final pace: whole periods of the target apart, and with a full memory."""
    learning_starts = job.settings.get("learning_starts", 0)
    period = job.settings.get("target_network_frequency", 1)
    if period > LONGEST_PERIOD:
        period = 1
    updates_until_full = learning_starts // period + job.settings.get("memory_size", 1)
    nearly_full = (updates_until_full - 1) * period  # the next target update fills the memory

    first_of_period: dict[int, Mark] = {}
    for mark in marks:
        first_of_period.setdefault(mark.step // period, mark)
    learning = [mark for mark in first_of_period.values() if mark.step > learning_starts]
    return [mark for mark in learning if mark.step >= nearly_full]


def read_speeds(job: Job, marks: Sequence[Mark], started: float, seconds: float, has_ended: bool) -> Speeds | None:
    """None until the run has learned for so many seconds at its final pace, or has ended."""
    learning_starts = job.settings.get("learning_starts", 0)
    playing = [mark for mark in marks if mark.step <= learning_starts]
    learning = [mark for mark in marks if mark.step > learning_starts]
    steady = steady_marks(job, marks)

    if len(steady) >= 2 and duration(steady) >= seconds:
        learning_pace = pace(steady)
    elif has_ended and len(learning) >= 2:  # the whole run was shorter than that
        learning_pace = pace(learning)
    else:
        return None

    playing_pace = pace(playing) if len(playing) >= 2 else learning_pace
    until_first_mark = marks[0].time - started
    until_first_step = until_first_mark - marks[0].step * playing_pace
    return Speeds(playing_pace, learning_pace, max(0.0, until_first_step))


def speeds_so_far(trial: Trial, started: float, seconds: float) -> Speeds | None:
    """None while it is too early to say. Exit if it always will be."""
    job = trial.job
    has_ended = trial.process.has_ended()
    if has_ended and not job.finished():
        sys.exit(f"error: {job.label} ended before it was measured: {trial.process.cause()}")

    speeds = read_speeds(job, read_marks(job.folder), started, seconds, has_ended)
    if has_ended and speeds is None:
        sys.exit(f"error: {job.label} cannot be measured: it ended before it logged {SPEED} twice in learning")
    return speeds


def wait_for_speeds(trials: Sequence[Trial], started: float, seconds: float, signals: Sequence[int]) -> list[Speeds]:
    results = []
    untimed = list(trials)
    while untimed:
        time.sleep(0.5)
        if signals:
            sys.exit(128 + signals[0])
        for trial in list(untimed):
            speeds = speeds_so_far(trial, started, seconds)
            if speeds is not None:
                results.append(speeds)
                untimed.remove(trial)
    return results


def measure(jobs: Sequence[Job], at_once: int, gpus: Sequence[str], cores: int, seconds: float) -> Speeds:
    """The mean over `at_once` runs, which take the jobs in turn. All go on until the last has been timed."""
    signals: list[int] = []
    with (
        on_stop_signals(signals.append, STOP_SIGNALS),
        tempfile.TemporaryDirectory() as folder,
        ExitStack() as stack,
    ):
        started = time.time()
        trials = []
        for slot in range(at_once):
            job = short_run(jobs[slot % len(jobs)], Path(folder, str(slot)))
            job.prepare()
            process = Process(job.launch, slot, at_once, gpus, cores, own_session=True)
            stack.callback(process.kill_session)
            trials.append(Trial(job, process))
        results = wait_for_speeds(trials, started, seconds, signals)

    return Speeds(
        playing=fmean(speeds.playing for speeds in results),
        learning=fmean(speeds.learning for speeds in results),
        start=fmean(speeds.start for speeds in results),
    )
