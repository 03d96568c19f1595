"""A run folder: its files, its state and its code, as docs/runs.md gives them. This imports no PyTorch and no script."""

import ast
import hashlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from mmdqn_tools import ALGORITHMS

FORMAT_VERSION = 2
INSTALLED = Path(__file__).resolve().parents[1]  # the five scripts lie here, in a checkout and in a wheel
EVENT_FILES = "*tfevents*"

# The hashes of the five in earlier releases, which all train alike. Add a release's here when a script next changes.
RELEASED = {
    "dqn_atari": {"3e419fc6d1ac", "c0c64ac4b8d3", "f9afb8958bc1"},
    "dqn_atari_layernorm": {"3218fb8cfd69", "f57321b425f2", "c1f1c539fcb8"},
    "averaged_dqn_atari": {"25560ad1e754", "84dcb8afae6e", "37b57483f3af"},
    "mm_dqn_atari": {"b48bd5426d0b", "cc9906b332b0", "fa0b610f3e2b"},
    "pqn_atari": {"568d5c41b105", "622d35c6536c", "b7caf8f75fd4"},
}

Config = dict[str, Any]  # config.json, which a checkpoint, a snapshot and a model repeat


# ---- Files ------------------------------------------------------------------------------------------------------------------


def file_hash(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def write_atomically(path: Path, data: bytes) -> None:
    """Replace a file in one step, so that a kill or a full disk leaves the previous one whole."""
    unfinished = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        with open(unfinished, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def read_config(folder: Path) -> Config:
    """Raise OSError if there is no config.json, and ValueError, with the reason, if it cannot be used."""
    try:
        config = json.loads((folder / "config.json").read_text("utf-8-sig"))
        is_newer = config["format_version"] > FORMAT_VERSION
        missing = {"script", "args", "finished"} - config.keys()
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"its config.json is damaged or not from these scripts ({error!r:.100})") from error
    if is_newer:
        raise ValueError(f"its format {config['format_version']} is newer than this tool's {FORMAT_VERSION}")
    if missing:
        raise ValueError(f"its config.json is damaged: it lacks {', '.join(sorted(missing))}")
    return config


def models(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.cleanrl_model"))


def snapshots(folder: Path) -> list[Path]:
    return sorted(folder.glob("snapshots/*.pt"))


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


# ---- State ------------------------------------------------------------------------------------------------------------------


def read_progress(folder: Path) -> dict[str, Any]:
    """The last sign of life of the latest start. Empty in format 1, and before training begins."""
    try:
        return dict(json.loads((folder / "progress.json").read_text("utf-8")))
    except (OSError, ValueError, TypeError):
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
    """Why the latest start failed, in one line. The script records an error in its loop, and a sweep any other."""
    noted, progress = folder / "failure.txt", read_progress(folder)
    if noted.exists() and noted.stat().st_mtime >= progress.get("time", 0):
        return noted.read_text("utf-8", "replace").strip()
    return progress.get("error")


# ---- Code -------------------------------------------------------------------------------------------------------------------


def imported_files(file: str, source: bytes) -> Iterator[str]:
    """The files, relative to the script's folder, to which the import statements in `file` could lead."""
    for node in ast.walk(ast.parse(source, file)):
        if isinstance(node, ast.Import):
            names = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = file.split("/")[: -node.level] + (node.module.split(".") if node.module else [])
            names = [[*package, alias.name] for alias in node.names]
        else:
            continue
        for stem in ("/".join(name[: end + 1]) for name in names for end in range(len(name))):
            yield from (f"{stem}.py", f"{stem}/__init__.py")


def read_code(script: Path) -> dict[str, bytes]:
    """A script, and then the modules that it imports from beside it, by their paths in its folder. None of it is run."""
    script = script.resolve()
    code = {script.name: script.read_bytes()}
    waiting = [] if any(script.parent.glob("*.dist-info")) else [script.name]  # installed packages are no part of it
    while waiting:
        name = waiting.pop()
        for file in imported_files(name, code[name]):
            if file not in code and (script.parent / file).is_file():
                code[file] = (script.parent / file).read_bytes()
                waiting.append(file)
    return code


def code_hash(code: dict[str, bytes]) -> str:
    """The `script_hash` of a run of this code. For a script with no modules, it is the hash of that file."""
    script, *modules = code
    digest = hashlib.sha256(code[script])
    for name in sorted(modules):
        digest.update(f"\0{name}\0".encode() + code[name])
    return digest.hexdigest()[:12]


def script_hashes(config: Config) -> list[str | None]:
    """Of the code at each start of the run, oldest first and each once. None is a start that recorded no hash."""
    return list(dict.fromkeys(setup.get("script_hash") for setup in (*config.get("earlier_setups", []), config)))


def seal_of(source: bytes) -> str:
    """An unedited script lists this in its line `SEALS = ...`."""
    return hashlib.sha256(re.sub(rb"(?m)^SEALS = .*", b"", source)).hexdigest()[:12]


@cache
def unedited_hashes(script: str) -> frozenset[str | None]:
    """Of one of the five in each release, and as it is installed unless it was edited there. Format 1 may record none."""
    if script not in ALGORITHMS:
        return frozenset()
    path = INSTALLED / f"{script}.py"
    source = path.read_bytes()
    installed = [file_hash(path)] if seal_of(source).encode() in source else []
    return frozenset({None, *RELEASED[script], *installed})


def version_of(script: str, script_hash: str | None) -> str:
    """A name that two hashes share if they train alike."""
    return "unedited" if script_hash in unedited_hashes(script) else script_hash or "not recorded"


def kept_script(folder: Path, config: Config) -> Path | None:
    """The run's copy of the script in `config`, if it is there. Raise ValueError if it has been changed."""
    name, recorded = Path(config["script"]).name, Path(str(config.get("script_hash"))).name
    with_modules, alone = folder / "code" / recorded / f"{name}.py", folder / f"{name}.{recorded}.py"  # formats 2 and 1
    if with_modules.is_file():
        path, found = with_modules, code_hash(read_code(with_modules))
    elif alone.is_file():
        path, found = alone, file_hash(alone)
    else:
        return None
    if found != recorded:
        raise ValueError(f"{path} or a module beside it was changed: the hash is {found}, and the run recorded {recorded}")
    return path
