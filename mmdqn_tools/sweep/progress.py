"""What the user sees while a sweep runs, and the signals that stop it."""

import os
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from tqdm import tqdm

from mmdqn_tools.sweep.job import Job


@contextmanager
def caught(numbers: Iterable[signal.Signals]) -> Iterator[list[int]]:
    """Collect these signals in a list instead of dying of them. One that is ignored, as under nohup, stays so."""
    received: list[int] = []
    watched = [number for number in numbers if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, lambda number, _: received.append(number)) for number in watched}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def last_logged_step(job: Job) -> int:
    try:
        with open(job.folder / "episodes.csv", "rb") as file:
            file.seek(max(0, file.seek(0, 2) - 200))
            return int(file.read().split(b"\n")[-2].split(b",")[0])
    except (OSError, IndexError, ValueError):  # no game has ended yet
        return 0


def tell(line: str, stream: TextIO) -> None:
    """Print a line. If the terminal or the pipe has gone, drop it and all later ones, as the runs still need tending."""
    try:
        tqdm.write(line, file=stream)
        stream.flush()
    except OSError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def step_reached(job: Job) -> int:
    return min(max(last_logged_step(job), job.saved_step()), job.goal)


class Progress:
    """A line for each run that starts or ends and, on a terminal, a bar over the steps of all runs."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.steps = {job.folder: step_reached(job) for job in jobs}
        total = sum(job.goal for job in jobs)
        self.bar = tqdm(initial=sum(self.steps.values()), total=total, unit="step", unit_scale=True, smoothing=0, disable=None)
        self.finished: list[Job] = []
        self.paused: list[Job] = []
        self.failed: list[Job] = []
        self.signal = 0  # the one that stopped the sweep, if any

    def say(self, line: str) -> None:
        tell(line, sys.stdout)

    def refresh(self, running: Sequence[Job]) -> None:
        self.steps |= {job.folder: step_reached(job) for job in running}
        paused = f"{len(self.paused)} paused, " if self.paused else ""
        counts = f"{len(self.finished)} finished, {paused}{len(running)} running, {len(self.failed)} failed"
        self.bar.set_postfix_str(counts, refresh=False)
        self.bar.update(sum(self.steps.values()) - self.bar.n)

    def ended(self, job: Job, stopped: bool) -> None:
        """A run has finished or paused only if its folder says so, whatever its process returned."""
        if job.done():
            word, group = ("finished", self.finished) if job.finished() else ("paused  ", self.paused)
            group.append(job)
            self.steps[job.folder] = job.goal
            self.say(f"{word} {job.folder.name} ({len(self.finished) + len(self.paused)} of {len(self.steps)})")
        elif stopped:
            self.say(f"stopped  {job.folder.name}")
        else:
            self.failed.append(job)
            self.say(f"FAILED   {job.folder.name}")
