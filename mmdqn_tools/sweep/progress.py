"""What the user sees while a sweep runs."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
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


def step_of_latest_episode(folder: Path) -> int:
    lines = tail(folder / "episodes.csv", size=200).split("\n")
    try:
        latest_whole_row = lines[-2]
        return int(latest_whole_row.partition(",")[0])
    except (IndexError, ValueError):  # no episode has ended yet
        return 0


def step_reached(job: Job) -> int:
    step = max(step_of_latest_episode(job.folder), job.saved_step())
    return min(step, job.goal)


class Progress:
    """A line for each run that ends, a list of the failures at the end and, on a terminal, a bar over all runs' steps."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.steps = {job.folder: step_reached(job) for job in jobs}
        self.bar = tqdm(
            initial=sum(self.steps.values()),
            total=sum(job.goal for job in jobs),
            unit="step",
            unit_scale=True,
            smoothing=0,
            disable=None,  # unless this is a terminal
        )
        self.finished = 0
        self.paused = 0
        self.failed: list[str] = []
        self.signals: list[int] = []  # that have come to stop the sweep

    def close(self) -> None:
        self.bar.close()
        if self.failed:
            lines = [f"error: {len(self.failed)} run(s) failed:", *self.failed]
            tell("\n".join(lines), sys.stderr)

    def refresh(self, running: Sequence[Job]) -> None:
        counts = [f"{self.finished} finished"]
        if self.paused:
            counts.append(f"{self.paused} paused")
        counts += [f"{len(running)} running", f"{len(self.failed)} failed"]
        self.bar.set_postfix_str(", ".join(counts), refresh=False)

        for job in running:
            self.steps[job.folder] = step_reached(job)
        new_steps = sum(self.steps.values()) - self.bar.n
        self.bar.update(new_steps)

    def ended(self, job: Job, cause: str | None) -> None:
        """`cause` is None if the sweep stopped it. Only its folder can say that it has finished or paused."""
        is_done = job.done()
        if is_done and not job.is_taken():
            self.count_success(job)
        elif cause is None:
            tell(f"stopped  {job.folder.name}")
        elif is_done:  # that other run is well, so its folder gets no note
            self.count_failure(job, "another command has trained it with other flags or code")
        else:
            note_failure(job.folder, cause)
            self.count_failure(job, cause)

    def count_success(self, job: Job) -> None:
        self.steps[job.folder] = job.goal
        if job.finished():
            self.finished += 1
            word = "finished"
        else:
            self.paused += 1
            word = "paused"
        tell(f"{word:8} {job.folder.name} ({self.finished + self.paused} of {len(self.steps)})")

    def count_failure(self, job: Job, cause: str) -> None:
        self.failed.append(f"  {job.folder / LOG}: {cause}")
        tell(f"FAILED   {job.folder.name}: {cause}")
