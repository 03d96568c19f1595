"""Ask Slurm about a sweep's jobs: which are in the queue, which of those will never start, and why one has ended."""

import hashlib
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from mmdqn_tools.sweep.process import tail

# Slurm's states and reasons that waiting will not cure.
HELD = re.compile("held|hold|special_exit", re.IGNORECASE)
TOO_LARGE = re.compile("Partition(Config|NodeLimit|TimeLimit)|Max.*Per(Job|Node)|MemPerLimit|QOSMin|BadConstraints")
BARRED = re.compile(
    r"Invalid|NotAllowed|NeverSatisfied|Partition(Down|Inactive)|ReservationDeleted|Grp(\w*(?<!Run)Minutes|Wall)"  # budgets
)
ENDINGS = {"oom.kill|out of memory": "ran out of memory", "TIME LIMIT": "met its time limit", "NODE FAILURE": "lost its node"}
ENDINGS |= {"PREEMPTION": "was pre-empted", "CANCELLED": "was cancelled"}


class NoAnswer(OSError):
    """From a busy or unreachable controller. It says nothing about the jobs."""


class Entry(NamedTuple):
    state: str
    reason: str

    @property
    def is_held(self) -> bool:
        return self.is_stuck and bool(HELD.search(f"{self.state} {self.reason}"))

    @property
    def is_stuck(self) -> bool:
        words = f"{self.state} {self.reason.partition(',')[0]}"  # the names of nodes may follow
        waits = self.state not in ("RUNNING", "COMPLETING")
        return waits and any(kind.search(words) for kind in (HELD, TOO_LARGE, BARRED))


def job_name(out: Path) -> str:
    return "mmdqn-" + hashlib.sha256(bytes(out.resolve())).hexdigest()[:8]


def slurm_id(folder: Path) -> str:
    path = folder / "slurm_job"
    return path.read_text() if path.exists() else ""


def without_filters() -> dict[str, str]:
    """The environment for squeue and scancel, which would pass over jobs that do not match their variables."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}


def squeue(selection: str, seconds: float | None = None) -> dict[str, Entry]:
    """The selected jobs that a sweep submitted and that have not ended."""
    command = ["squeue", "--noheader", "--all", "--array", selection, "--format=%i|%T|%r|%j"]  # --all shows hidden partitions
    answer = subprocess.run(command, capture_output=True, text=True, env=without_filters(), timeout=seconds)
    if answer.returncode and "Invalid job id" not in answer.stderr:  # its answer for a single job that it has forgotten
        raise NoAnswer(f"squeue gives no answer: {answer.stderr.strip()}")
    ours = re.findall(r"(?m)^(.*?)\|(.*?)\|(.*)\|mmdqn-", answer.stdout)  # on another cluster, an id is somebody else's
    return {task: Entry(state, reason) for task, state, reason in ours}


def queue(out: Path) -> dict[str, Entry]:
    return squeue(f"--name={job_name(out)}")


def ending(out: Path, task: str) -> str:
    """For a job that left no word of its run. Slurm's own lines name the node, and a cause may be published."""
    log = Path("slurm", f"{task}_0_log.out")
    if not (out / log).exists():
        return f"its Slurm job {task} left the queue before it started"
    printed = tail(out / log)
    found = [words for pattern, words in ENDINGS.items() if re.search(pattern, printed, re.IGNORECASE)]
    return f"its Slurm job {task} {found[0] if found else 'ended before the run did'}; see {log} in the study"
