"""What a run's folder, its process and Slurm have to say. Nothing here writes, or takes a lock."""

import json
import re
import socket
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from mmdqn_tools import UserError, events, runs
from mmdqn_tools.status.episodes import Episode, latest_episodes
from mmdqn_tools.sweep.process import tail
from mmdqn_tools.sweep.slurm.queue import ID_FILE, Entry, array_of, slurm_id, squeue

SQUEUE_SECONDS = 20
SLURM_ID = re.compile(r"\d+(_\d+)?")
OWNER = re.compile(r"(?P<host>\S+) (?P<pid>\d+) ")
EVENT_FILE = re.compile(r"events\.out\.tfevents\.\d+\.(?P<host>.+)\.(?P<pid>\d+)\.\d+")

DESCRIBE_A_RUN = {"config.json", "planned.json", ID_FILE}
ONLY_IN_A_RUN = {"episodes.csv", ".lock", "planned.json", ID_FILE}  # many other programs write a config.json

Queue = dict[str, Entry]  # by Slurm's id


@dataclass
class Evidence:
    folder: Path
    damage: str = ""  # why the folder cannot be read

    # What the script and the sweep recorded.
    args: dict[str, Any] = field(default_factory=dict)
    config: runs.Config = field(default_factory=dict)  # empty until the run first starts
    progress: dict[str, Any] = field(default_factory=dict)  # empty in format 1
    failure: str | None = None
    job: str = ""  # Slurm's id of the latest submission
    submitted: float = 0.0  # when that was

    # How far it has come.
    episodes: list[Episode] | None = field(default_factory=list)  # None if their file is not as a script writes it
    step: int = 0
    total_steps: int | None = None
    steps_left: int = 0
    speed: float | None = None  # the latest that was recorded, however long ago

    # Its latest process.
    host: str = ""
    pid: int = 0
    heard: float = 0.0  # when it last wrote
    alive: bool | None = False  # None if that cannot be told from this machine

    @property
    def is_finished(self) -> bool:
        return bool(self.config.get("finished"))

    @property
    def is_paused(self) -> bool:
        return bool(self.config.get("paused"))

    @property
    def has_left_its_loop(self) -> bool:
        """By the word of its latest process. Format 1 gives none."""
        return not self.progress.get("running", True)

    def note_sign_of_life(self, file_name: str) -> None:
        self.heard = max(self.heard, modified(self.folder / file_name))


def modified(path: Path) -> float:
    return path.stat().st_mtime if path.exists() else 0.0


def read_records(run: Evidence, files: list[str]) -> None:
    folder = run.folder
    if "planned.json" in files:
        planned = json.loads((folder / "planned.json").read_bytes())
        run.args = dict(planned["args"])
    if "config.json" in files:
        run.config = runs.read_config(folder)
        run.args = dict(run.config["args"])
    if ID_FILE in files:
        run.job = slurm_id(folder).strip()
        run.submitted = modified(folder / ID_FILE)

    run.progress = runs.read_progress(folder)
    run.failure = runs.failure(folder)
    run.speed = run.progress.get("steps_per_second")
    run.heard = run.progress.get("time", 0)
    run.note_sign_of_life("config.json")


def step_reached(run: Evidence) -> int:
    """The highest step that any of its files gives."""
    step_in_format_1 = run.args["total_timesteps"] if run.is_finished else 0  # whose config.json has none
    steps = [run.config.get("global_step", step_in_format_1), run.progress.get("global_step", 0)]
    if run.episodes:
        steps.append(run.episodes[-1].step)
    return max(steps)


def steps_left(run: Evidence) -> int:
    """Until the run ends, or pauses at a --stop-at that it has yet to reach."""
    goal = run.total_steps or 0
    stop_at = run.args.get("stop_at") or 0
    if stop_at > run.step:
        goal = min(stop_at, goal)
    return max(0, goal - run.step)


def read_steps(run: Evidence, files: list[str]) -> None:
    if "episodes.csv" in files:
        run.episodes = latest_episodes(run.folder / "episodes.csv")
    run.step = step_reached(run)
    run.total_steps = run.progress.get("last_step", run.args.get("total_timesteps"))
    run.steps_left = steps_left(run)


def latest_event_file(files: list[str]) -> re.Match[str] | None:
    for name in sorted(files, reverse=True):
        event_file = EVENT_FILE.fullmatch(name)
        if event_file:
            return event_file
    return None


def read_logged_speed(run: Evidence) -> None:
    try:
        speeds = events.read_tags(run.folder, [])[events.SPEED]
    except UserError:  # a damaged log costs only the speed
        return
    if speeds:
        run.speed = speeds[-1].value


def read_latest_process(run: Evidence, files: list[str]) -> None:
    owner = OWNER.match(tail(run.folder / ".owner"))
    if owner:
        run.host = owner["host"]
        run.pid = int(owner["pid"])
        run.note_sign_of_life(".owner")
        return

    event_file = latest_event_file(files)  # format 1 has these facts only here
    if event_file:
        run.host = event_file["host"]
        run.pid = int(event_file["pid"])
        run.note_sign_of_life(event_file.string)
        if run.is_finished:  # its long log is not worth the time to read
            run.speed = None
        else:
            read_logged_speed(run)


def process_lives(pid: int, heard: float) -> bool:
    """A process that began after the run last wrote has only inherited its number."""
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() <= heard + 1
    except psutil.Error:
        return False


def is_alive(run: Evidence, files: list[str], is_locked: bool | None) -> bool | None:
    """None if that cannot be told from this machine. `is_locked` is None on a file system without locks."""
    if is_locked:
        return True
    if ".lock" in files and run.host != socket.gethostname():
        return None  # a free lock says nothing, as many shared file systems keep each machine's locks apart
    if is_locked is None:
        return not run.has_left_its_loop and process_lives(run.pid, run.heard)
    return False


def read_run(folder: Path, files: list[str]) -> Evidence:
    """Of a damaged run, all that could be read before the damage."""
    run = Evidence(folder)
    try:
        # The lock is asked before and after, so that a run that starts or ends meanwhile is not called dead.
        was_locked = runs.is_locked(folder)
        read_records(run, files)
        read_steps(run, files)
        read_latest_process(run, files)
        is_locked = was_locked or runs.is_locked(folder)
        if is_locked:
            run.note_sign_of_life(".lock")  # all that a process writes until its checkpoint is loaded
        run.alive = is_alive(run, files, is_locked)
    except (OSError, ValueError, KeyError, TypeError) as error:
        run.damage = str(error)
    return run


def read_study(root: Path) -> list[Evidence]:
    study = []
    for folder, files in runs.walk_study(root):
        if not DESCRIBE_A_RUN.intersection(files):
            continue
        run = read_run(folder, files)
        if run.config or ONLY_IN_A_RUN.intersection(files):
            study.append(run)
    return study


def ask_slurm(jobs: set[str]) -> Queue | None:
    """None if Slurm does not answer."""
    arrays = sorted({array_of(job) for job in jobs if SLURM_ID.fullmatch(job)})
    if not arrays:
        return {}
    try:
        return squeue(f"--jobs={','.join(arrays)}", SQUEUE_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return None
