"""What a run's folder, its process and Slurm have to say. Nothing here writes, or takes a lock."""

import codecs
import json
import math
import os
import re
import socket
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from mmdqn_tools import events, runs
from mmdqn_tools.sweep.slurm.queue import Entry, slurm_id, without_filters

LATEST_GAMES = 20  # as in a script's own output
TAIL_BYTES = 8192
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
    speed: float | None = None  # the latest that was recorded, however long ago
    games: list[tuple[int, float]] | None = field(default_factory=list)  # see latest_games
    host: str = ""  # of the latest start
    heard: float = 0.0  # when that start last wrote
    alive: bool | None = False  # None if that cannot be told from this machine
    job: str = ""  # Slurm's id of the latest submission
    submitted: float = 0.0


def modified(path: Path) -> float:
    return path.stat().st_mtime if path.exists() else 0.0


def tail(path: Path) -> bytes:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
        return file.read()
    return b""


def latest_games(path: Path) -> list[tuple[int, float]] | None:
    """The step and the return of each. None if the file is not as a script writes it."""
    with open(path, "rb") as file:
        header = file.readline(TAIL_BYTES).removeprefix(codecs.BOM_UTF8)
    rows = [line.split(b",") for line in tail(path).splitlines()[1:] if line.strip(b", ")]  # after the header, or half a row
    if rows and len(rows[-1]) < 3:  # it is being written
        rows.pop()
    with suppress(ValueError):
        games = [(int(step), float(score)) for step, score, *_ in rows[-LATEST_GAMES:]]
        in_order = games == sorted(games, key=lambda game: game[0])
        are_finite = all(math.isfinite(score) for _, score in games)
        if in_order and are_finite and (not header or header.startswith(b"global_step,episodic_return,")):
            return games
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
        run.games = latest_games(folder / "episodes.csv")
    saved_step = run.config.get("global_step", run.args["total_timesteps"] if run.config.get("finished") else 0)
    run.step = max(saved_step, run.progress.get("global_step", 0), *(step for step, _ in run.games or []))

    pid = 0
    if owner := re.match(r"(\S+) (\d+) ", tail(folder / ".owner").decode()):
        run.host, pid = owner[1], int(owner[2])
        run.heard = max(run.heard, modified(folder / ".owner"))
    elif log := max(filter(EVENT_FILE.fullmatch, files), default=None):  # format 1 has these facts only here
        run.host, pid = EVENT_FILE.sub(r"\1", log), int(EVENT_FILE.sub(r"\2", log))
        run.heard = max(run.heard, modified(folder / log))
        if point := events.last_point(folder, events.SPEED):
            _, run.speed, _ = point

    locked = was_locked or runs.is_locked(folder)
    if locked:
        run.alive = True
        run.heard = max(run.heard, modified(folder / ".lock"))  # all that a start writes until its checkpoint is loaded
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
    """The state and the reason of each job that has not ended, from one call. None if Slurm does not answer."""
    arrays = sorted({job.partition("_")[0] for job in jobs if re.fullmatch(r"\d+(_\d+)?", job)})
    if not arrays:
        return {}
    command = ["squeue", "--noheader", "--all", "--array", f"--jobs={','.join(arrays)}", "--format=%i|%T|%r|%j"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, env=without_filters(), timeout=SQUEUE_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return None
    if answer.returncode and "Invalid job id" not in answer.stderr:  # its answer for a single job that it has forgotten
        return None
    ours = re.findall(r"(?m)^(.*?)\|(.*?)\|(.*)\|mmdqn-", answer.stdout)  # on another cluster, the id is somebody else's
    return {job: Entry(state, reason) for job, state, reason in ours}
