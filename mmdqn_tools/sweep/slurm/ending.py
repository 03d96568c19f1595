"""Read from Slurm's log why a job ended before its runs did."""

import re
from pathlib import Path

from mmdqn_tools.sweep.process import tail

START_OF_JOB = "Starting with JobEnvironment("  # submitit's first line, at each start

# What Slurm writes, and what that means for a job that has left the queue. The first that matches counts.
CAUSES = {
    "(?i)oom.kill|out of memory": "ran out of memory",
    "DUE TO TIME LIMIT": "met its time limit",
    "DUE TO NODE FAILURE": "lost its node",
    "DUE TO PREEMPTION": "was cancelled after a pre-emption",  # by the cluster, or by someone while it waited again
    "CANCELLED AT|Requeued job": "was cancelled",  # a job that is cancelled while it waits again writes nothing more
}


def cause_in(log: Path) -> str:
    """A requeued job appends to its log, so only its latest start can say why it ended."""
    latest_start = tail(log).rpartition(START_OF_JOB)[2]
    for pattern, cause in CAUSES.items():
        if re.search(pattern, latest_start):
            return cause
    return "ended before the run did"


def ending(out: Path, task: str) -> str:
    """For a job that left no word of its run. Slurm's own lines name the node, and a cause may be published."""
    log = Path("slurm", f"{task}_0_log.out")
    if not (out / log).exists():
        return f"its Slurm job {task} left the queue before it started"
    return f"its Slurm job {task} {cause_in(out / log)}; see {log} in the study"
