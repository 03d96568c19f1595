"""What to tell the user about runs that Slurm has not taken or will not start, and what they can do about it."""

import re
from collections.abc import Sequence

from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.slurm import reasons
from mmdqn_tools.sweep.slurm.backlog import Backlog, Submitted
from mmdqn_tools.sweep.slurm.cluster import Cluster, in_packs
from mmdqn_tools.sweep.slurm.queue import Entry, job_name

MOST_NAMED = 10  # jobs in one warning
REFUSAL_OF_A_SIZE = re.compile("CPU|[Mm]emory|node configuration")
SIZES = ("cpus", "mem", "gpus", "gres", "time")  # how the names of sbatch's options for a job's size begin


def describe_request(jobs: Sequence[Job], cluster: Cluster) -> str:
    request = cluster.request(in_packs(jobs, cluster.runs_per_job))
    sizes = " ".join(f"{name}={value}" for name, value in request.items() if name.startswith(SIZES))
    flags = "--cpus, --memory-gb, --gpus, --time-minutes and --runs-per-job"
    return f"A job asks for up to {sizes}. See {flags}."


def why_refused(backlog: Backlog) -> str:
    message = f"Slurm refused the request for {len(backlog.waiting)} run(s): {backlog.refusal}"
    if REFUSAL_OF_A_SIZE.search(backlog.refusal):
        message += f". {describe_request(backlog.waiting, backlog.cluster)}"
    return message


def why_waiting(backlog: Backlog) -> str:
    if backlog.refusal:
        cause = f"Slurm takes no more for now ({backlog.refusal})"
    else:
        cause = "the queued runs fill --parallel"
    how = "Keep this command running" if backlog.cluster.wait else "Leave out --no-wait"
    advice = f"{how} to submit them as room comes, or repeat it later."
    return f"{len(backlog.waiting)} run(s) are not submitted yet, as {cause}. {advice}"


def name_some(tasks: Sequence[str]) -> str:
    named = ", ".join(tasks[:MOST_NAMED])
    if len(tasks) > MOST_NAMED:
        return f"{named} and {len(tasks) - MOST_NAMED} more"
    return named


def how_to_release(tasks: Sequence[str], name: str, reason: str) -> str:
    selection = f"name={name}" if len(tasks) > MOST_NAMED else ",".join(tasks)
    if reason == reasons.HELD_BY_ADMINISTRATOR:
        return f"An administrator can release them: scontrol release {selection}"
    return f"To release them: scontrol release {selection}"


def how_to_cancel(tasks: Sequence[str], name: str) -> str:
    selection = f"--state PENDING --name {name}" if len(tasks) > MOST_NAMED else " ".join(tasks)
    return f"To cancel them: scancel {selection}"


def why_stuck(stuck: Sequence[Submitted], entry: Entry, backlog: Backlog) -> str:
    """For runs whose jobs all have this entry in the queue."""
    tasks = list(dict.fromkeys(run.task for run in stuck))  # each once, as runs may share a job
    name = job_name(backlog.out)
    sentences = [f"Slurm will not start job(s) {name_some(tasks)}, for the reason {entry.reason!r}."]
    if entry.is_held:
        sentences.append(how_to_release(tasks, name, entry.reason))
    else:
        if reasons.is_out_of_bounds(entry.reason):
            sentences.append(describe_request([run.job for run in stuck], backlog.cluster))
        sentences.append(how_to_cancel(tasks, name))
    return " ".join(sentences)
