"""Find run folders, ours and CleanRL's, and read them."""

import fnmatch
import json
from pathlib import Path

import numpy as np

from mmdqn_tools._folders import walk_study
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.cleanrl import EVENT_FILES, read_cleanrl
from mmdqn_tools.report.read.damage import check_whole
from mmdqn_tools.report.read.logs import COLUMNS, read_diagnostics, read_games
from mmdqn_tools.report.result import Result

FORMAT_VERSION = 1  # the newest run folder that this reader knows


def add_diagnostics(run: Result, path: Path, notes: list[str]) -> None:
    """A bad file costs the run its diagnostics, and not its score."""
    try:
        if path.with_suffix(".json").exists():
            run.diagnosed_with = dict(json.loads(path.with_suffix(".json").read_text("utf-8")))
        run.diagnostics = read_diagnostics(path)
    except (json.JSONDecodeError, TypeError) as error:
        notes.append(Note(f"{path} is left out: diagnostics.json is damaged ({error}).", "unreadable diagnostics"))
    except (OSError, ValueError) as error:
        notes.append(Note(f"{path} is left out: {error}.", "unreadable diagnostics"))


def read_ours(folder: Path, notes: list[str] | None = None, keep_unfinished: bool = False) -> Result:
    """Raise ValueError, with the reason, for a run that cannot be used."""
    notes = [] if notes is None else notes
    config = json.loads((folder / "config.json").read_text(encoding="utf-8-sig"))
    if config["format_version"] > FORMAT_VERSION:
        raise ValueError(f"its format {config['format_version']} is newer than this tool's {FORMAT_VERSION}")
    log, finished, args = folder / "episodes.csv", config["finished"], config["args"]
    if not finished and not (keep_unfinished and log.exists() and log.stat().st_size):
        raise ValueError("it is unfinished")
    games, line_ended = read_games(log, growing=not finished)
    check_whole(folder, games, line_ended, config, notes)
    if finished:
        steps = config.get("global_step", args["total_timesteps"])
    else:  # its log may have gone on since the last checkpoint
        steps = int(games["global_step"].to_numpy().max(initial=config.get("global_step", 0)))
    settings = args | {"script": config["script"]}
    run = Result(args["env_id"], args["exp_name"], str(args["seed"]), str(folder), np.nan, steps, games[COLUMNS], settings)
    run.finished, run.script_hash = finished, config.get("script_hash")
    run.folder = folder
    run.earlier_scripts = [(setup.get("script_hash"), setup["until_step"]) for setup in config.get("earlier_setups", [])]
    if (folder / "diagnostics.csv").exists():
        add_diagnostics(run, folder / "diagnostics.csv", notes)
    return run


def read_folders(root: Path, notes: list[str], keep_unfinished: bool = False) -> list[Result]:
    """Every run in or below `root`, in the order of their paths."""
    results = []
    for folder, files in walk_study(root, lambda text: notes.append(Note(text, "folders that cannot be opened"))):
        try:
            if "episodes.csv" in files or ("config.json" in files and not fnmatch.filter(files, EVENT_FILES)):
                results.append(read_ours(folder, notes, keep_unfinished))
            elif fnmatch.filter(files, EVENT_FILES):
                results.append(read_cleanrl(folder, notes, keep_unfinished))
            elif "train.log" in files or "slurm_job" in files:
                raise ValueError("it is unfinished: training has not started")
            elif fnmatch.filter(files, "*.cleanrl_model") and "evaluation.csv" in files:
                raise ValueError("it has neither an episodes.csv nor a TensorBoard log")
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            text = f"{folder} is left out: its config.json is damaged or not from these scripts ({error!r})."
            notes.append(Note(text, "damaged runs"))
        except (OSError, ValueError) as error:
            kind = "unfinished runs" if str(error).startswith("it is unfinished") else "damaged runs"
            notes.append(Note(f"{folder} is left out: {error}.", kind))
    return results
