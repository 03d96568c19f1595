"""A run folder: its files and its state, as docs/runs.md gives them. This imports no PyTorch and no script."""

import errno
import json
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from mmdqn_tools import UserError

FORMAT_VERSION = 3
INSTALLED = Path(__file__).resolve().parents[1]  # the five scripts lie here, in a checkout and in a wheel
EVENT_FILES = "*tfevents*"

# These may change when a run is resumed, as may any in a variant's own FREE_FLAGS.
FREE_FLAGS = frozenset(
    "exp_name cuda cuda_graphs buffer_device track wandb_project_name wandb_entity capture_video "
    "save_model save_every run_dir stop_at checkpoint_minutes accept_code_change".split()
)

Config = dict[str, Any]  # config.json, which a checkpoint, a snapshot and a model repeat


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Replace a file in one step, so that a kill or a full disk leaves the previous one whole."""
    unfinished = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with open(unfinished, "xb", opener=partial(os.open, mode=mode)) as file:
            file.write(data)
            file.flush()
            try:
                os.fsync(file.fileno())
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # some file systems cannot sync
                    raise
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def read_config(folder: Path) -> Config:
    """Raise OSError if there is no config.json, and UserError, with the reason, if it cannot be used."""
    try:
        config = json.loads((folder / "config.json").read_text("utf-8-sig"))
        is_newer = config["format_version"] > FORMAT_VERSION
        missing = {"script", "args", "finished"} - config.keys()
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"its config.json is damaged or not from these scripts ({error!r:.100})") from error
    if is_newer:
        raise UserError(f"its format {config['format_version']} is newer than this tool's {FORMAT_VERSION}")
    if missing:
        raise UserError(f"its config.json is damaged: it lacks {', '.join(sorted(missing))}")
    return config


def read_plan(folder: Path) -> dict[str, Any]:
    """What the latest sweep wrote in planned.json, if anything."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        planned = json.loads((folder / "planned.json").read_bytes())
        return {key: planned[key] for key in ("script", "args", "script_hash", "flags")}
    return {}


def as_recorded(flags: Any) -> Any:
    """As config.json holds them: a tuple as a list, and a Path or an Enum as text."""
    return json.loads(json.dumps(flags, default=str))


def is_hidden(path: Path) -> bool:
    """Whether any part of a relative path starts with a dot, as macOS's ._NAME and Jupyter's .ipynb_checkpoints do."""
    return any(part.startswith(".") for part in path.parts)


def find(folder: Path, pattern: str) -> list[Path]:
    """What matches in the folder, in order, without the hidden files that other programs leave there."""
    return sorted(path for path in folder.glob(pattern) if not is_hidden(path.relative_to(folder)))


def models(folder: Path) -> list[Path]:
    return find(folder, "*.cleanrl_model")


def snapshots(folder: Path) -> list[Path]:
    return find(folder, "snapshots/*.pt")


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def walk_study(root: Path, tell: Callable[[str], None] = warn) -> Iterator[tuple[Path, list[str]]]:
    """Each folder in or below `root`, with the names of its files. Links are followed, and no folder comes twice.

    `tell` hears of each place that may hide runs: a folder that cannot be listed, or a link that leads nowhere.
    """

    def cannot_list(error: OSError) -> None:
        tell(f"{error.filename} is left out: it cannot be opened ({error.strerror}).")

    if root.is_file():
        return
    seen = set()
    for name, subfolders, files in os.walk(root, onerror=cannot_list, followlinks=True):
        folder = Path(name)
        if folder.resolve() in seen:
            subfolders.clear()
            continue
        seen.add(folder.resolve())
        subfolders[:] = sorted(set(subfolders) - {"wandb"})  # it links to the run's logs
        for path in (folder / file for file in sorted(files)):
            if os.path.islink(path) and not os.path.exists(path):
                tell(f"{path} is left out: it is a link to {path.readlink()}, which cannot be reached.")
        yield folder, files


def read_progress(folder: Path) -> dict[str, Any]:
    """The latest process's last sign of life. Empty in format 1, and before training begins."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / "progress.json").read_text("utf-8")))
    return {}


def is_locked(folder: Path) -> bool | None:
    """Whether a process is training in the folder. None if that cannot be asked, as on a file system without locks."""
    try:
        with open(folder / ".lock", "rb") as file:
            try:
                os.lockf(file.fileno(), os.F_TEST, 0)  # F_GETLK, in each system's own layout: it asks without taking
            except (BlockingIOError, PermissionError):
                return True
    except FileNotFoundError:
        return False
    except OSError:
        return None
    return False


def failure(folder: Path) -> str | None:
    """Why the latest process failed, in one line. The script records an error in its loop, and a sweep any other."""
    noted, progress = folder / "failure.txt", read_progress(folder)
    if noted.exists() and noted.stat().st_mtime >= progress.get("time", 0):
        return noted.read_text("utf-8", "replace").strip()
    return progress.get("error")
