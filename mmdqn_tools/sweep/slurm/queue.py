"""Ask Slurm about a sweep's jobs, and cancel them.

Here and in the rest of this package, a `task` is Slurm's id of one job: 12_3 in an array, and 12 alone.
"""

import hashlib
import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from mmdqn_tools.sweep.slurm import reasons

ID_FILE = "slurm_job"  # in a run's folder
NAME_PREFIX = "mmdqn-"
OUR_ROW = re.compile(rf"^(.*?)\|(.*?)\|(.*)\|{NAME_PREFIX}", re.MULTILINE)  # id|state|reason|name


class NoAnswer(OSError):
    """From a busy or unreachable controller. It says nothing about the jobs."""


class Entry(NamedTuple):
    """A job in the queue."""

    state: str
    reason: str

    @property
    def has_started(self) -> bool:
        """Such a job may still show the reason for which it once waited."""
        return self.state in ("RUNNING", "COMPLETING")

    @property
    def is_held(self) -> bool:
        return not self.has_started and reasons.is_held(self.state, self.reason)

    @property
    def is_stuck(self) -> bool:
        """Whether waiting will never start it."""
        if self.has_started:
            return False
        if self.is_held:
            return True
        return reasons.is_out_of_bounds(self.reason) or reasons.is_barred(self.reason)


def job_name(out: Path) -> str:
    """The name of all of a study's jobs."""
    digest = hashlib.sha256(bytes(out.resolve())).hexdigest()
    return NAME_PREFIX + digest[:8]


def slurm_id(folder: Path) -> str:
    """The job to which the run was last submitted. Empty if there is none."""
    path = folder / ID_FILE
    return path.read_text() if path.exists() else ""


def array_of(task: str) -> str:
    return task.partition("_")[0]


def without_filters() -> dict[str, str]:
    """The environment for squeue and scancel, which would pass over jobs that do not match their variables."""
    filters = ("SQUEUE_", "SCANCEL_")
    return {name: value for name, value in os.environ.items() if not name.startswith(filters)}


def run_squeue(selection: str, columns: str, seconds: float | None = None) -> str:
    """What squeue prints of the selected jobs that have not ended, one to a line."""
    # Without --all, it leaves out hidden partitions.
    command = ["squeue", "--noheader", "--all", "--array", selection, columns]
    answer = subprocess.run(command, capture_output=True, text=True, env=without_filters(), timeout=seconds)
    has_forgotten_the_job = "Invalid job id" in answer.stderr
    if answer.returncode != 0 and not has_forgotten_the_job:
        raise NoAnswer(f"squeue gives no answer: {answer.stderr.strip()}")
    return answer.stdout


def squeue(selection: str, seconds: float | None = None) -> dict[str, Entry]:
    """The selected jobs that a sweep submitted. On another cluster, the same id is somebody else's."""
    rows = run_squeue(selection, "--format=%i|%T|%r|%j", seconds)
    return {task: Entry(state, reason) for task, state, reason in OUR_ROW.findall(rows)}


def queue(out: Path) -> dict[str, Entry]:
    return squeue(f"--name={job_name(out)}")


def is_in_grace_time(task: str) -> bool:
    """Whether Slurm has chosen the job for pre-emption, and has yet to end it."""
    row = run_squeue(f"--jobs={task}", "--Format=State,PreemptTime").split()
    if not row:
        return False
    state = row[0]
    preempt_time = row[1]
    return state in ("RUNNING", "SIGNALING") and preempt_time != "N/A"


def cancel(tasks: Iterable[str]) -> None:
    subprocess.run(["scancel", "--quiet", *tasks], check=False, env=without_filters())
