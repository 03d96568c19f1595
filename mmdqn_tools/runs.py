"""A run folder: its files and its state, as docs/runs.md gives them. This imports no PyTorch and no script."""

import errno
import json
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from mmdqn_tools import UserError

FORMAT_VERSION = 3
INSTALLED = Path(__file__).resolve().parents[1]  # the five scripts lie here, in a checkout and in a wheel
EVENT_FILES = "*tfevents*"
OWN_HIDDEN_FILES = (".lock", ".owner")  # a script writes these. Any other is another program's.

# These may change when a run is resumed, as may any in a variant's own FREE_FLAGS.
FREE_FLAGS = frozenset(
    "exp_name cuda cuda_graphs buffer_device track wandb_project_name wandb_entity capture_video "
    "save_model save_every run_dir stop_at checkpoint_minutes accept_code_change".split()
)

Config = dict[str, Any]  # config.json, which a checkpoint, a snapshot and a model repeat


# ---- Files ------------------------------------------------------------------------------------------------------------------


def flush_to_disk(file: BinaryIO) -> None:
    file.flush()
    try:
        os.fsync(file.fileno())
    except OSError as error:
        cannot_sync = error.errno in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS)  # as on some network disks
        if not cannot_sync:
            raise


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Replace a file in one step, so that a kill or a full disk leaves the previous one whole."""
    unfinished = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with open(unfinished, "xb", opener=partial(os.open, mode=mode)) as file:
            file.write(data)
            flush_to_disk(file)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def read_config(folder: Path) -> Config:
    """Raise OSError if there is no config.json, and UserError, with the reason, if it cannot be used."""
    try:
        config = json.loads((folder / "config.json").read_text("utf-8-sig"))
        format_version = config["format_version"]
        is_newer = format_version > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        reason = f"its config.json is damaged or not from these scripts ({error!r:.100})"
        raise UserError(reason) from error

    if is_newer:
        raise UserError(f"its format {format_version} is newer than this tool's {FORMAT_VERSION}")
    missing = sorted({"script", "args", "finished"} - config.keys())
    if missing:
        raise UserError(f"its config.json is damaged: it lacks {', '.join(missing)}")
    return config


def read_plan(folder: Path) -> dict[str, Any]:
    """What the latest sweep wrote in planned.json, if anything."""
    try:
        planned = json.loads((folder / "planned.json").read_bytes())
        return {key: planned[key] for key in ("script", "args", "script_hash", "flags")}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def as_recorded(flags: Any) -> Any:
    """As config.json holds them: a tuple as a list, and a Path or an Enum as text."""
    return json.loads(json.dumps(flags, default=str))


# ---- Listing folders --------------------------------------------------------------------------------------------------------


def is_hidden(path: Path) -> bool:
    """Whether any part of a relative path starts with a dot, as macOS's ._NAME and Jupyter's .ipynb_checkpoints do."""
    return any(part.startswith(".") for part in path.parts)


def find(folder: Path, pattern: str) -> list[Path]:
    """What matches in the folder, in order, without the hidden files that other programs leave there."""
    matches = sorted(folder.glob(pattern))
    return [path for path in matches if not is_hidden(path.relative_to(folder))]


def models(folder: Path) -> list[Path]:
    """A model is named after --exp-name, which may start with a dot. So only the ._NAME of macOS is left out."""
    return sorted(path for path in folder.glob("*.cleanrl_model") if not path.name.startswith("._"))


def snapshots(folder: Path) -> list[Path]:
    return find(folder, "snapshots/*.pt")


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def is_foreign(name: str) -> bool:
    """Whether this file or folder is one that another program has hidden in a study."""
    return is_hidden(Path(name)) and name not in OWN_HIDDEN_FILES


def may_hold_runs(name: str) -> bool:
    return not is_foreign(name) and name != "wandb"  # W&B's folder links to the run's logs


def is_a_broken_link(path: Path) -> bool:
    return os.path.islink(path) and not os.path.exists(path)


def walk_study(root: Path, tell: Callable[[str], None] = warn) -> Iterator[tuple[Path, list[str]]]:
    """Each folder in or below `root`, with the names of its files. Links are followed, and no folder comes twice.

    Other programs' hidden files and folders are left out, though `root` itself may be hidden.
    `tell` hears of each place that may hide runs: a folder that cannot be listed, or a link that leads nowhere.
    """

    def cannot_list(error: OSError) -> None:
        tell(f"{error.filename} is left out: it cannot be opened ({error.strerror}).")

    if root.is_file():
        return
    seen = set()
    for location, subfolders, all_files in os.walk(root, onerror=cannot_list, followlinks=True):
        # os.walk goes on into whichever subfolders are left in its list.
        folder = Path(location)
        if folder.resolve() in seen:
            subfolders.clear()
            continue
        seen.add(folder.resolve())
        subfolders[:] = sorted(name for name in subfolders if may_hold_runs(name))

        files = [name for name in all_files if not is_foreign(name)]
        for name in sorted(files):
            path = folder / name
            if is_a_broken_link(path):
                tell(f"{path} is left out: it is a link to {path.readlink()}, which cannot be reached.")
        yield folder, files


# ---- A run's state ----------------------------------------------------------------------------------------------------------


def read_progress(folder: Path) -> dict[str, Any]:
    """The latest process's last sign of life. Empty in format 1, and before training begins."""
    try:
        return dict(json.loads((folder / "progress.json").read_text("utf-8")))
    except (OSError, ValueError, TypeError):
        return {}


def is_held(lock: BinaryIO) -> bool:
    """Ask without taking the lock, which could turn away a run that starts at this moment."""
    try:
        os.lockf(lock.fileno(), os.F_TEST, 0)  # F_GETLK, in each system's own layout
    except (BlockingIOError, PermissionError):
        return True
    return False


def is_locked(folder: Path) -> bool | None:
    """Whether a process is training in the folder. None if that cannot be asked, as on a file system without locks."""
    try:
        with open(folder / ".lock", "rb") as lock:
            return is_held(lock)
    except FileNotFoundError:
        return False
    except OSError:
        return None


def failure(folder: Path) -> str | None:
    """Why the latest process failed, in one line. The script records an error in its loop, and a sweep any other."""
    progress = read_progress(folder)
    sweeps_note = folder / "failure.txt"
    last_sign_of_life = progress.get("time", 0)
    if sweeps_note.exists() and sweeps_note.stat().st_mtime >= last_sign_of_life:
        return sweeps_note.read_text("utf-8", "replace").strip()
    return progress.get("error")
