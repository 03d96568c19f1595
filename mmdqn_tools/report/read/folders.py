"""Find run folders, ours and CleanRL's, and read them."""

import fnmatch
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mmdqn_tools import UserError, runs
from mmdqn_tools.measurement import stored
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.cleanrl import read_cleanrl
from mmdqn_tools.report.read.damage import check_whole
from mmdqn_tools.report.read.episodes import COLUMNS, read_episodes
from mmdqn_tools.report.read.flags import is_path, paths_of, printable, settings_of, without_paths
from mmdqn_tools.report.result import Result, refuse_too_many

BEFORE_TRAINING = {"planned.json", "train.log", "slurm_job", "failure.txt"}  # a sweep writes these


def recorded_paths(folder: Path) -> list[str]:
    """The values of the run's flags that hold a folder, whether it has started or not."""
    plan = runs.read_plan(folder)
    flags = plan.get("args", {})
    with suppress(OSError, UserError, TypeError):
        flags = flags | runs.read_config(folder)["args"]

    values = [*plan.get("flags", []), *flags.values()]
    return [value for value in values if isinstance(value, str) and is_path(value)]


def own_name(path: Path) -> str:
    """The last part of its path, also for '.'. A link keeps its own name."""
    return os.path.basename(os.path.abspath(path))


@dataclass
class Input:
    """A folder that the command line names."""

    root: Path
    prefix: str

    def name_of(self, path: Path) -> str:
        """What the report calls a path in this folder. It shows no user's and no host's name."""
        name = own_name(path) if path == self.root else os.path.relpath(path, self.root)
        if "=" in name:  # a varied flag, which may be a path
            name = without_paths(name, recorded_paths(path) + recorded_paths(path.parent))
        without_host = re.sub(r"tfevents.*", "tfevents.*", name)
        return self.prefix + without_host


def add_diagnostics(run: Result, folder: Path, notes: list[str]) -> None:
    """A bad file costs the run its diagnostics, and not its score."""
    try:
        diagnostics = stored.own_diagnostics(folder, run.config)
    except ValueError as error:
        notes.append(Note(f"{run.source} is left out of the diagnostics: {error}.", "unusable diagnostics"))
        return
    run.diagnostics = diagnostics.table
    run.diagnosed_with = {name: printable(name, value) for name, value in diagnostics.settings.items()}


def read_ours(folder: Path, source: str, notes: list[str]) -> Result:
    """Raise UserError, with the reason, for a run that cannot be used."""
    config = runs.read_config(folder)
    args = config["args"]
    episodes = read_episodes(folder / "episodes.csv", growing=not config["finished"])
    run = Result(
        game=args["env_id"],
        algorithm=without_paths(args["exp_name"], recorded_paths(folder)),
        seed=str(args["seed"]),
        source=source,
        episodes=episodes.table[COLUMNS],
        settings=settings_of(args | {"script": config["script"]}),
        paths=paths_of(args),
        finished=config["finished"],
        folder=folder,
        config=config,
    )

    if run.finished:
        run.steps = config.get("global_step", args["total_timesteps"])
    else:  # its episodes may have gone on since the last checkpoint
        ends = episodes.table["global_step"].to_numpy()
        run.steps = int(ends.max(initial=config.get("global_step", 0)))
        run.failure = runs.failure(folder)
    check_whole(run, episodes, notes)

    if (folder / stored.DIAGNOSTICS).exists():
        add_diagnostics(run, folder, notes)
    return run


def has_event_file(files: Sequence[str]) -> bool:
    return bool(fnmatch.filter(files, runs.EVENT_FILES))


def is_ours(folder: Path, files: Sequence[str]) -> bool:
    if "episodes.csv" in files:
        return True
    if "config.json" not in files:
        return False
    if not has_event_file(files):
        return True
    # Another program's config.json may lie beside CleanRL's log.
    return b'"format_version"' in (folder / "config.json").read_bytes()


def read_folder(folder: Path, files: Sequence[str], source: str, notes: list[str]) -> Result | None:
    """None for a folder in which nothing has trained."""
    if is_ours(folder, files):
        return read_ours(folder, source, notes)
    if has_event_file(files):
        return read_cleanrl(folder, source, notes)

    cause = runs.failure(folder)
    if cause:
        notes.append(Note(f"{source} is left out: it failed before training began.", "failed runs", private=cause))
    elif BEFORE_TRAINING.intersection(files):
        notes.append(Note(f"{source} is left out: it has not started.", "runs that have not started"))
    elif runs.models(folder) and stored.EVALUATION in files:
        raise UserError("it has neither an episodes.csv nor a TensorBoard log")
    return None


def list_folders(given: Input, notes: list[str]) -> dict[Path, list[str]]:
    """The names of each folder's files. Too many runs are refused here, before any is read."""

    def note_unreachable(warning: str) -> None:
        path, _, cause = warning.partition(" is left out: ")
        text = f"{given.name_of(Path(path))} is left out: it cannot be reached."
        notes.append(Note(text, "places that cannot be reached", private=cause))

    folders = {}
    run_count = 0
    for folder, files in runs.walk_study(given.root, note_unreachable):
        folders[folder] = files
        if "config.json" in files or has_event_file(files):
            run_count += 1
            refuse_too_many(run_count, "runs")
    return folders


def what_is_wrong(error: Exception, folder: Path, given: Input) -> str:
    if isinstance(error, OSError):
        path = Path(error.filename or folder)
        return f"{given.name_of(path)} cannot be read ({error.strerror})"
    if isinstance(error, ValueError):
        return str(error)
    return f"its config.json is damaged ({error!r:.100})"  # a flag is missing, or is of another type


def read_folders(root: Path, notes: list[str], prefix: str = "") -> list[Result]:
    """Every run in or below `root`, finished or not, in the order of their paths. Each is named by its path from there."""
    given = Input(root, prefix)
    results = []
    for folder, files in list_folders(given, notes).items():
        source = given.name_of(folder)
        try:
            run = read_folder(folder, files, source, notes)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            reason = what_is_wrong(error, folder, given)
            notes.append(Note(f"{source} is left out: {reason}.", "damaged runs"))
            continue
        if run:
            results.append(run)
    return results
