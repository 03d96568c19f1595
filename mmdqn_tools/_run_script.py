"""Find the file of the script that trained a run, and the modules that it imports, without running any of them."""

import ast
import hashlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from mmdqn_tools import ALGORITHMS


class Source(NamedTuple):
    path: Path
    is_installed: bool = False  # one of the five, as it came with the tools
    is_copy: bool = False  # from the run folder
    is_stand_in: bool = False  # not the one that trained the run


def file_hash(path: Path) -> str:
    """As a script hashes itself."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def check_is_script(path: Path) -> None:
    if path.suffix != ".py" or not path.is_file():
        sys.exit(f"error: {path} is not a Python script")


def one_of_the_five(name: str) -> Source:
    """`python -m` takes a file of that name from the current folder first."""
    spec = importlib.util.find_spec(name)
    assert spec and spec.origin
    path = Path(spec.origin)
    return Source(path, is_installed=path.resolve().parent == Path(__file__).resolve().parents[1])


def script_name(config: dict[str, Any]) -> str:
    return Path(config.get("script", "")).name


def versions_of(config: dict[str, Any]) -> set[str]:
    """The hashes of the script at each start of the run."""
    return {setup["script_hash"] for setup in (*config.get("earlier_setups", []), config) if "script_hash" in setup}


def copy_in(folder: Path, config: dict[str, Any], script_hash: str | None) -> Path:
    return folder / Path(f"{script_name(config)}.{script_hash}.py").name


def find_source(folder: Path, config: dict[str, Any]) -> Source | None:
    """One of the five if it is the recorded version, or else the run's copy, or else a file of the script's name."""
    name, recorded = script_name(config), config.get("script_hash")
    namesake = Source(Path(f"{name}.py"))
    if name in ALGORITHMS:
        namesake = one_of_the_five(name)
        if recorded in (None, file_hash(namesake.path)):
            return namesake
    copy = copy_in(folder, config, recorded)
    if copy.is_file():
        if file_hash(copy) != recorded:
            advice = "Restore it or, if you trust the change, name it with --script."
            sys.exit(f"error: {copy} was changed: its hash is {file_hash(copy)}, and the run recorded {recorded}. {advice}")
        return Source(copy, is_copy=True)
    if name and namesake.path.is_file():
        return namesake._replace(is_stand_in=recorded not in (None, file_hash(namesake.path)))
    return None


def imported_names(script: Path) -> set[str]:
    names = set()
    for node in ast.walk(ast.parse(script.read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.add(node.module.partition(".")[0])
    return names - sys.stdlib_module_names


def neighbours_in(folder: Path, names: set[str]) -> list[Path]:
    """The source files of those of the named modules and packages that lie in this folder."""
    files = [file for name in sorted(names) for file in (folder / f"{name}.py", *sorted((folder / name).rglob("*.py")))]
    return [file for file in files if file.is_file()]


def own_imports(script: Path) -> set[str]:
    """What a variant imports beyond the packages that the five need."""
    return imported_names(script) - imported_names(one_of_the_five("dqn_atari").path) - {"mmdqn_tools"}


def home_of_neighbours(copy: Path, name: str) -> Path | None:
    """The folder of the modules that the script had beside it: the run's, the original's, or the current one."""
    names = own_imports(copy)
    if not names:
        return None
    if neighbours_in(copy.parent, names):
        return copy.parent
    places = [Path(), *Path().glob("*/"), *Path().glob("*/*/"), *copy.absolute().parents]
    originals = [place / f"{name}.py" for place in places if os.path.isfile(place / f"{name}.py")]
    originals = [path for path in originals if neighbours_in(path.parent, names)]
    unedited = [path for path in originals if file_hash(path) == file_hash(copy)]
    homes = {tuple(map(file_hash, neighbours_in(path.parent, names))): path for path in reversed(unedited or originals)}
    if len(homes) > 1:
        choices = " or ".join(sorted(map(str, homes.values())))
        sys.exit(f"error: {copy} imports modules that differ beside {choices}; name the one that trained it with --script")
    if homes:
        return homes.popitem()[1].parent
    return Path() if neighbours_in(Path(), names) else None
