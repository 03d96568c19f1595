"""What the user sees while a sweep runs."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TextIO

from tqdm import tqdm

from mmdqn_tools.cli import drop_unwritable_output
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.process import LOG, note_failure, tail


def tell(line: str, stream: TextIO | None = None) -> None:
    """Print a line. If the terminal or the pipe has gone, drop it and all later ones, as the runs still need tending."""
    with suppress(OSError):
        tqdm.write(line, file=stream)
    drop_unwritable_output()


def step_reached(job: Job) -> int:
    logged = 0  # until an episode has ended
    with suppress(IndexError, ValueError):
        logged = int(tail(job.folder / "episodes.csv", 200).split("\n")[-2].partition(",")[0])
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
        self.signals: list[int] = []  # that have come to stop the sweep

    def close(self) -> None:
        self.bar.close()
        if self.failed:
            tell("\n".join([f"error: {len(self.failed)} run(s) failed:", *self.failed]), sys.stderr)

    def refresh(self, running: Sequence[Job]) -> None:
        paused = f"{self.paused} paused, " if self.paused else ""
        counts = f"{self.finished} finished, {paused}{len(running)} running, {len(self.failed)} failed"
        self.bar.set_postfix_str(counts, refresh=False)
        self.steps |= {job.folder: step_reached(job) for job in running}
        self.bar.update(sum(self.steps.values()) - self.bar.n)

    def ended(self, job: Job, cause: str | None) -> None:
        """`cause` is None if the sweep stopped it. Only its folder can say that it has finished or paused."""
        if job.done() and not job.is_taken():
            finished = job.finished()
            self.finished += finished
            self.paused += not finished
            self.steps[job.folder] = job.goal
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
