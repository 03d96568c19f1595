"""Run a sweep's jobs as Slurm job arrays, and follow them."""

import contextlib
import itertools
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from mmdqn_tools.sweep._packing import in_packs
from mmdqn_tools.sweep._sbatch import without_filters
from mmdqn_tools.sweep.backlog import Backlog, _id_of, _is_held
from mmdqn_tools.sweep.cluster import LARGEST_ARRAY, Cluster, _lasting_obstacles, _request, job_name, queue, slurm_id, submit
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.progress import Progress, caught, tell

__all__ = ["LARGEST_ARRAY", "Cluster", "follow", "job_name", "queue", "run_on_slurm", "slurm_id", "submit"]

POLL_SECONDS = 15
POLLS_PER_RETRY = 8  # with no job of ours ending, room can still come from the user's other jobs


def run_on_slurm(jobs: Sequence[Job], cluster: Cluster, parallel: int | None, out: Path, progress: Progress) -> None:
    if not shutil.which("sbatch"):
        sys.exit("error: --slurm needs Slurm's commands, and sbatch is not on the PATH")
    backlog = Backlog(jobs, cluster, parallel, out)
    with caught([signal.SIGINT, signal.SIGTERM, signal.SIGHUP]) as signals:  # none may part a job from the record of its id
        try:
            backlog.top_up(signals)
        except subprocess.CalledProcessError as error:
            sys.exit(f"error: Slurm refused the request: {error}")
        if not backlog.hopeless:
            queued = len(backlog.active) - len(backlog.submitted)
            progress.say(f"Submitted {len(backlog.submitted)} run(s) as {job_name(out)}; {queued} already in the queue.")
            if backlog.waiting and not signals:
                progress.say(why_waiting(backlog))
            if reasons := _lasting_obstacles(out):
                warning = f"warning: Slurm took jobs that it may never start ({', '.join(reasons)})."
                tell(f"{warning} {_describe_request(jobs, cluster)} To cancel: scancel --name {job_name(out)}", sys.stderr)
            if cluster.wait or signals:
                follow(backlog.active, out, progress, signals, backlog)
    if backlog.hopeless and not signals:
        too_large = re.search("CPU|[Mm]emory|node configuration", backlog.refusal)
        hint = f". {_describe_request(backlog.waiting, cluster)}" if too_large else ""
        sys.exit(f"error: Slurm refused the request for {len(backlog.waiting)} run(s): {backlog.refusal}{hint}")


def _describe_request(jobs: Sequence[Job], cluster: Cluster) -> str:
    request = _request(in_packs(jobs, cluster.runs_per_job), cluster)
    sizes = [f"{name}={value}" for name, value in request.items() if name.startswith(("cpus", "mem", "gpus", "gres", "time"))]
    return f"A job asks for up to {' '.join(sizes)}. See --cpus, --memory-gb, --gpus, --time-minutes and --runs-per-job."


def why_waiting(backlog: Backlog) -> str:
    cause = f"Slurm takes no more for now ({backlog.refusal})" if backlog.refusal else "the queued runs fill --parallel"
    if backlog.cluster.wait:
        advice = "This command submits them as room comes, so keep it running, or repeat it later."
    else:
        advice = "Repeat the command later to submit them, or leave out --no-wait."
    return f"{len(backlog.waiting)} run(s) are not submitted yet, as {cause}. {advice}"


def follow(active: dict[str, Job], out: Path, progress: Progress, signals: list[int], backlog: Backlog | None = None) -> None:
    """Wait for the jobs to leave the queue, and fill their places from the backlog.

    Ctrl-C cancels the jobs, which makes them write a checkpoint. Any other signal, as from a lost connection, leaves them.
    """
    for poll in itertools.count(1):
        if signals and not progress.signal:
            progress.signal = signals[0]
            if progress.signal != signal.SIGINT:
                progress.say(f"Leaving {len(active)} run(s) in the queue.")
                return
            progress.say(f"Cancelling the jobs of {len(active)} run(s); those that are running write a checkpoint first.")
        if progress.signal and active:  # at every poll, since a job that was about to requeue itself still does
            subprocess.run(["scancel", "--quiet", *set(map(_id_of, active))], check=False, env=without_filters())
        ended = collect(active, out, progress, backlog)
        if backlog and backlog.waiting and not signals and (ended or poll % POLLS_PER_RETRY == 0):
            with contextlib.suppress(subprocess.CalledProcessError):  # a busy controller
                backlog.top_up(signals)
        if not active and (progress.signal or not backlog or not backlog.waiting or backlog.hopeless):
            return
        for _ in range(POLL_SECONDS):
            time.sleep(1)
            if signals:
                break


def collect(active: dict[str, Job], out: Path, progress: Progress, backlog: Backlog | None) -> int:
    """Take out the runs that have left the queue or their job, and return their number."""
    try:
        states = queue(out)
    except subprocess.CalledProcessError:  # a busy controller says nothing about the jobs
        return 0
    ended = [task for task, job in active.items() if not _is_held(job, _id_of(task), states)]
    for task in ended:
        job = active.pop(task)
        if not (backlog and backlog.take_back(task, job)):
            progress.ended(job, stopped=bool(progress.signal))
    progress.refresh([job for task, job in active.items() if states[_id_of(task)] == "RUNNING"])
    return len(ended)
