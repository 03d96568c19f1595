"""What a run's folder, its process and Slurm have to say. Nothing here writes, or takes a lock."""

import json
import math
import re
import socket
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from mmdqn_tools import UserError, events, runs
from mmdqn_tools.sweep.process import tail
from mmdqn_tools.sweep.slurm.queue import Entry, slurm_id, squeue

LATEST_EPISODES = 20  # as in a script's own output
SQUEUE_SECONDS = 20
EVENT_FILE = re.compile(r"events\.out\.tfevents\.\d+\.(.+)\.(\d+)\.\d+")  # with the writer's host and pid


@dataclass
class Evidence:
    folder: Path
    args: dict[str, Any] = field(default_factory=dict)
    config: runs.Config = field(default_factory=dict)  # empty until the run first starts
    progress: dict[str, Any] = field(default_factory=dict)  # empty in format 1
    damage: str = ""  # why the folder cannot be read
    failure: str | None = None
    step: int = 0
    total_steps: int | None = None
    steps_left: int = 0  # until the run ends, or pauses at a --stop-at that it has yet to reach
    speed: float | None = None  # the latest that was recorded, however long ago
    episodes: list[tuple[int, float]] | None = field(default_factory=list)  # see latest_episodes
    host: str = ""  # of the latest process
    heard: float = 0.0  # when that process last wrote
    alive: bool | None = False  # None if that cannot be told from this machine
    job: str = ""  # Slurm's id of the latest submission
    submitted: float = 0.0


def modified(path: Path) -> float:
    return path.stat().st_mtime if path.exists() else 0.0


def latest_episodes(path: Path) -> list[tuple[int, float]] | None:
    """The step and the return of each. None if the file is not as a script writes it."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        header = file.readline(1000)
    rows = [line.split(",") for line in tail(path).splitlines()[1:] if line.strip(", ")]  # after the header, or half a row
    if rows and len(rows[-1]) < 3:  # it is being written
        rows.pop()
    with suppress(ValueError):
        episodes = [(int(step), float(score)) for step, score, *_ in rows[-LATEST_EPISODES:]]
        in_order = episodes == sorted(episodes, key=lambda episode: episode[0])
        are_finite = all(math.isfinite(score) for _, score in episodes)
        if in_order and are_finite and (not header or header.startswith("global_step,episodic_return,")):
            return episodes
    return None


def process_lives(pid: int, heard: float) -> bool:
    """A process that began after the run last wrote has only inherited its number."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() <= heard + 1
    return False


def read_into(run: Evidence, files: list[str]) -> None:
    folder = run.folder
    was_locked = runs.is_locked(folder)  # before and after, so that a run that starts or ends meanwhile is not called dead
    if "planned.json" in files:
        run.args = dict(json.loads((folder / "planned.json").read_bytes())["args"])
    if "config.json" in files:
        run.config = runs.read_config(folder)
        run.args = dict(run.config["args"])
    if "slurm_job" in files:
        run.job = slurm_id(folder).strip()
        run.submitted = modified(folder / "slurm_job")
    run.progress = runs.read_progress(folder)
    run.failure = runs.failure(folder)
    run.speed = run.progress.get("steps_per_second")
    run.heard = max(run.progress.get("time", 0), modified(folder / "config.json"))

    if "episodes.csv" in files:
        run.episodes = latest_episodes(folder / "episodes.csv")
    saved_step = run.config.get("global_step", run.args["total_timesteps"] if run.config.get("finished") else 0)
    run.step = max(saved_step, run.progress.get("global_step", 0), *(step for step, _ in run.episodes or []))
    run.total_steps = run.progress.get("last_step", run.args.get("total_timesteps"))
    total, stop_at = run.total_steps or 0, run.args.get("stop_at") or 0
    run.steps_left = max(0, (min(stop_at, total) if stop_at > run.step else total) - run.step)

    pid = 0
    if owner := re.match(r"(\S+) (\d+) ", tail(folder / ".owner")):
        run.host, pid = owner[1], int(owner[2])
        run.heard = max(run.heard, modified(folder / ".owner"))
    elif log := max(filter(EVENT_FILE.fullmatch, files), default=None):  # format 1 has these facts only here
        run.host, pid = EVENT_FILE.sub(r"\1", log), int(EVENT_FILE.sub(r"\2", log))
        run.heard = max(run.heard, modified(folder / log))
        with suppress(UserError, IndexError):  # a damaged or empty log costs only the speed
            run.speed = None if run.config.get("finished") else events.read_tags(folder, [])[events.SPEED][-1].value

    if locked := was_locked or runs.is_locked(folder):
        run.alive = True
        run.heard = max(run.heard, modified(folder / ".lock"))  # all that a process writes until its checkpoint is loaded
    elif ".lock" in files and run.host != socket.gethostname():
        run.alive = None  # a free lock says nothing, as many shared file systems keep each machine's locks apart
    elif locked is None:
        run.alive = run.progress.get("running", True) and process_lives(pid, run.heard)


def read_study(root: Path) -> list[Evidence]:
    found = []
    for folder, files in runs.walk_study(root):
        if not {"config.json", "planned.json", "slurm_job"}.isdisjoint(files):
            run = Evidence(folder)
            try:
                read_into(run, files)
            except (OSError, ValueError, KeyError, TypeError) as error:
                run.damage = str(error)
            if run.config or not {"episodes.csv", ".lock", "planned.json", "slurm_job"}.isdisjoint(files):
                found.append(run)  # and not another program's config.json
    return found


def ask_slurm(jobs: set[str]) -> dict[str, Entry] | None:
    """None if Slurm does not answer."""
    arrays = sorted({job.partition("_")[0] for job in jobs if re.fullmatch(r"\d+(_\d+)?", job)})
    with suppress(OSError, subprocess.TimeoutExpired):
        return squeue(f"--jobs={','.join(arrays)}", SQUEUE_SECONDS) if arrays else {}
    return None
