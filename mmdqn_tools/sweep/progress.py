"""What the user sees while a sweep runs, and the signals that stop it."""

import os
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self, TextIO

from tqdm import tqdm

from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.process import LOG, note_failure, tail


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


def tell(line: str, stream: TextIO | None = None) -> None:
    """Print a line. If the terminal or the pipe has gone, drop it and all later ones, as the runs still need tending."""
    stream = stream or sys.stdout
    try:
        tqdm.write(line, file=stream)
        stream.flush()
    except OSError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def step_reached(job: Job) -> int:
    try:
        logged = int(tail(job.folder / "episodes.csv", 200).split("\n")[-2].partition(",")[0])
    except (IndexError, ValueError):  # no episode has ended yet
        logged = 0
    return min(max(logged, job.saved_step()), job.goal)


class Progress:
    """A line for each run that ends, a list of the failures at the end and, on a terminal, a bar over all runs' steps."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.steps = {job.folder: step_reached(job) for job in jobs}
        total = sum(job.goal for job in jobs)
        self.bar = tqdm(initial=sum(self.steps.values()), total=total, unit="step", unit_scale=True, smoothing=0, disable=None)
        self.finished = 0
        self.paused = 0
        self.failed: list[str] = []
        self.signal = 0  # the one that stopped the sweep, if any

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.close()
        if self.failed:
            tell("\n".join([f"error: {len(self.failed)} run(s) failed:", *self.failed]), sys.stderr)

    def reach(self, job: Job, step: int) -> None:
        self.bar.update(step - self.steps[job.folder])
        self.steps[job.folder] = step

    def refresh(self, running: Sequence[Job]) -> None:
        paused = f"{self.paused} paused, " if self.paused else ""
        counts = f"{self.finished} finished, {paused}{len(running)} running, {len(self.failed)} failed"
        self.bar.set_postfix_str(counts, refresh=False)
        for job in running:
            self.reach(job, step_reached(job))
        self.bar.update(0)

    def ended(self, job: Job, cause: str | None) -> None:
        """`cause` is None if the sweep stopped it. Only its folder can say that it has finished or paused."""
        if job.done() and not job.is_taken():
            finished = job.finished()
            self.finished += finished
            self.paused += not finished
            self.reach(job, job.goal)
            word = "finished" if finished else "paused  "
            tell(f"{word} {job.folder.name} ({self.finished + self.paused} of {len(self.steps)})")
        elif cause is None:
            tell(f"stopped  {job.folder.name}")
        else:
            if job.done():  # and that run is well
                cause = "another command has trained it with other flags or code"
            else:
                note_failure(job.folder, cause)
            self.failed.append(f"  {job.folder / LOG}: {cause}")
            tell(f"FAILED   {job.folder.name}: {cause}")
