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
from mmdqn_tools.events import SPEED, Point, read_tags
from mmdqn_tools.sweep.flags import flag
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.process import STOP_SIGNALS, Process

PLAYING_STEPS = 500  # before a short run starts to learn
LONGEST_PERIOD = 20_000  # steps; target updates that are rarer cost too little to wait for


class Speeds(NamedTuple):
    """In seconds."""

    playing: float  # a step before --learning-starts
    learning: float  # a step after it, with its share of the target updates
    start: float  # of a process, until its first step


def pace(marks: Sequence[Point]) -> float:
    return (marks[-1].time - marks[0].time) / (marks[-1].step - marks[0].step)


def short_run(job: Job, folder: Path) -> Job:
    """It learns early. A random action costs less than a greedy one, so it explores as much as the run will on average."""
    changes: dict[str, float] = {}
    if "learning_starts" in job.settings:
        changes["learning_starts"] = min(job.settings["learning_starts"], PLAYING_STEPS)
    if job.settings.keys() >= {"start_e", "end_e", "exploration_fraction"}:
        schedule = [0, job.settings["exploration_fraction"] * job.steps], [job.settings["start_e"], job.settings["end_e"]]
        changes["start_e"] = changes["end_e"] = fmean(np.interp(np.linspace(job.saved_step(), job.goal, 1000), *schedule))
    flags = {name: words for name, words in job.flags.items() if name != "stop_at"}
    flags |= {name: [flag(name), str(value)] for name, value in changes.items()}
    flags |= {name: [flag(f"no_{name}")] for name in ("track", "capture_video") if name in job.settings}
    return dataclasses.replace(job, folder=folder, flags=flags, settings=job.settings | changes | {"run_dir": str(folder)})


def read_speeds(trial: Job, marks: Sequence[Point], started: float, seconds: float, has_ended: bool) -> Speeds | None:
    """None until the run has learned for so long at its final pace: over whole periods of the target, with a full memory."""
    starts, period = trial.settings.get("learning_starts", 0), trial.settings.get("target_network_frequency", 1)
    period = period if period <= LONGEST_PERIOD else 1
    nearly_full = (starts // period + trial.settings.get("memory_size", 1) - 1) * period  # the next target update fills it
    learning = [mark for mark in marks if mark.step > starts]
    window = list({mark.step // period: mark for mark in reversed(marks)}.values())[::-1]  # the first mark of each period
    window = [mark for mark in window if mark.step > starts and mark.step >= nearly_full]
    if len(window) < 2 or window[-1].time - window[0].time < seconds:
        if not has_ended or len(learning) < 2:
            return None
        window = learning  # the whole run was shorter than that
    playing = [mark for mark in marks if mark.step <= starts]
    playing_pace = pace(playing if len(playing) > 1 else window)
    return Speeds(playing_pace, pace(window), max(0.0, marks[0].time - started - marks[0].step * playing_pace))


def measure(jobs: Sequence[Job], at_once: int, gpus: Sequence[str], cores: int, seconds: float) -> Speeds:
    """The mean over `at_once` runs, which take the jobs in turn. All go on until the last has been timed."""
    signals: list[int] = []
    with on_stop_signals(signals.append, STOP_SIGNALS), tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        started = time.time()
        running = {}
        for slot in range(at_once):
            trial = short_run(jobs[slot % len(jobs)], Path(folder, str(slot)))
            trial.prepare()
            process = Process(trial.launch, slot, at_once, gpus, cores, own_session=True)
            stack.callback(process.kill_session)
            running[slot] = trial, process
        results = []
        while running:
            time.sleep(0.5)
            if signals:
                sys.exit(128 + signals[0])
            for slot, (trial, process) in list(running.items()):
                has_ended = process.has_ended()
                if has_ended and not trial.finished():
                    sys.exit(f"error: {trial.label} ended before it was measured: {process.cause()}")
                if speeds := read_speeds(trial, read_tags(trial.folder, [SPEED])[SPEED], started, seconds, has_ended):
                    results.append(speeds)
                    del running[slot]
                elif has_ended:
                    sys.exit(f"error: {trial.label} cannot be measured: it ended before it logged {SPEED} twice in learning")
    return Speeds(*map(fmean, zip(*results, strict=True)))
