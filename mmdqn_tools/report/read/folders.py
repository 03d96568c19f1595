"""Find run folders, ours and CleanRL's, and read them."""

import fnmatch
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mmdqn_tools import UserError, runs
from mmdqn_tools.measurement import stored
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.cleanrl import read_cleanrl
from mmdqn_tools.report.read.episodes import COLUMNS, check_whole, read_games
from mmdqn_tools.report.read.flags import A_PATH, paths_of, printable, settings_of, shown, without_paths
from mmdqn_tools.report.result import Result, refuse_too_many

BEFORE_TRAINING = {"planned.json", "train.log", "slurm_job", "failure.txt"}  # a sweep writes these


def recorded_paths(folder: Path) -> list[str]:
    """The values of the run's flags that hold a folder, whether it has started or not."""
    flags = runs.read_plan(folder).get("args", {})
    with suppress(OSError, UserError, TypeError):
        flags = flags | runs.read_config(folder)["args"]
    words = [*runs.read_plan(folder).get("flags", []), *flags.values()]
    return [word for word in words if isinstance(word, str) and shown(word) == A_PATH]


def read_ours(folder: Path, source: str, notes: list[str]) -> Result:
    """Raise UserError, with the reason, for a run that cannot be used."""
    config = runs.read_config(folder)
    args, finished = config["args"], config["finished"]
    games, line_ended = read_games(folder / "episodes.csv", growing=not finished)
    algorithm = without_paths(args["exp_name"], recorded_paths(folder))
    run = Result(args["env_id"], algorithm, str(args["seed"]), source, episodes=games[COLUMNS], folder=folder)
    run.settings, run.paths = settings_of(args | {"script": config["script"]}), paths_of(args)
    run.config, run.finished = config, finished
    if finished:
        run.steps = config.get("global_step", args["total_timesteps"])
    else:  # its log may have gone on since the last checkpoint
        run.steps = int(games["global_step"].to_numpy().max(initial=config.get("global_step", 0)))
        run.failure = runs.failure(folder)
    check_whole(run, games, line_ended, notes)
    if (folder / stored.DIAGNOSTICS).exists():
        try:
            run.diagnostics, settings, _ = stored.own_diagnostics(folder, config)
            run.diagnosed_with = {name: printable(name, value) for name, value in settings.items()}
        except ValueError as error:  # it costs the run its diagnostics, and not its score
            notes.append(Note(f"{source} is left out of the diagnostics: {error}.", "unusable diagnostics"))
    return run


def read_folder(folder: Path, files: Sequence[str], source: str, notes: list[str]) -> Result | None:
    """None for a folder that holds no run. Another program's config.json may lie beside CleanRL's log."""
    logs = fnmatch.filter(files, runs.EVENT_FILES)
    is_ours = "config.json" in files and (not logs or b'"format_version"' in (folder / "config.json").read_bytes())
    if is_ours or "episodes.csv" in files:
        return read_ours(folder, source, notes)
    if logs:
        return read_cleanrl(folder, source, notes)
    if cause := runs.failure(folder):
        notes.append(Note(f"{source} is left out: it failed before training began.", "failed runs", cause))
    elif BEFORE_TRAINING.intersection(files):
        notes.append(Note(f"{source} is left out: it has not started.", "runs that have not started"))
    elif runs.models(folder) and stored.EVALUATION in files:
        raise UserError("it has neither an episodes.csv nor a TensorBoard log")
    return None


def read_folders(root: Path, notes: list[str], prefix: str = "") -> list[Result]:
    """Every run in or below `root`, finished or not, in the order of their paths. Each is named by its path from there."""

    def name(path: str | Path) -> str:
        within = os.path.basename(os.path.abspath(root)) if Path(path) == root else os.path.relpath(path, root)
        known = [*recorded_paths(Path(path)), *recorded_paths(Path(path).parent)] if "=" in within else []
        return prefix + re.sub(r"tfevents.*", "tfevents.*", without_paths(within, known))  # a host's name follows

    def cannot_open(text: str) -> None:
        path, _, cause = text.partition(" is left out: ")
        notes.append(Note(f"{name(path)} is left out: it cannot be reached.", "places that cannot be reached", cause))

    folders, count = [], 0
    for folder, files in runs.walk_study(root, cannot_open):
        folders.append((folder, files))
        count += "config.json" in files or bool(fnmatch.filter(files, runs.EVENT_FILES))
        refuse_too_many(count, "runs")
    results = []
    for folder, files in folders:
        try:
            results.append(read_folder(folder, files, name(folder), notes))
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            if isinstance(error, OSError):
                reason = f"{name(error.filename or folder)} cannot be read ({error.strerror})"
            else:
                reason = str(error) if isinstance(error, ValueError) else f"its config.json is damaged ({error!r:.100})"
            notes.append(Note(f"{name(folder)} is left out: {reason}.", "damaged runs"))
    return [run for run in results if run]
