"""A run's code, and its version. Two runs are the same experiment if their versions are equal. No script is run here.

The version of an unedited script is its name and its training version, as in dqn_atari_v1.
That of any other code is a hash of its syntax trees.
"""

import ast
import hashlib
import itertools
import re
import shlex
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from mmdqn_tools import ALGORITHMS, UserError, runs

# The script_hash of the five in each release that had training version 1 but did not record it. This list is frozen.
RELEASED_HASHES = """
    3e419fc6d1ac 3218fb8cfd69 25560ad1e754 b48bd5426d0b 568d5c41b105
    c0c64ac4b8d3 f57321b425f2 84dcb8afae6e cc9906b332b0 622d35c6536c
    f9afb8958bc1 c1f1c539fcb8 37b57483f3af fa0b610f3e2b b7caf8f75fd4
    4e21ea48208a cba3a8cdde46 502aac5a31c6 7c9037b917f3 4da38376a0e7
"""
RELEASED = dict(zip(RELEASED_HASHES.split(), itertools.cycle(f"{name}_v1" for name in ALGORITHMS)))
UNRECORDED = "not recorded"

Files = dict[str, bytes]  # a script and then its modules, by their paths in code/HASH/


def outline(node: Any) -> Any:
    """A syntax tree without its docstrings and its seals. Unlike ast.dump, it is the same in every version of Python."""
    match node:
        case ast.Expr(ast.Constant(str())) | ast.Pass() | ast.Assign([ast.Name("SEALS")]):
            return []
        case ast.JoinedStr(values):  # Python 3.12 leaves empty strings in some f-strings
            return "f", [part for part in outline(values) if part != ("Constant", {"value": ""})]
        case ast.AST():
            parts = {name: outline(value) for name, value in ast.iter_fields(node)}
            return type(node).__name__, {name: part for name, part in parts.items() if part not in (None, [])}
        case list():
            return [item for item in map(outline, node) if item != []]
    return node


def code_version(files: Files) -> str:
    trees = [(name, outline(ast.parse(files[name]))) for name in sorted(files)]
    return hashlib.sha256(ascii(trees).encode()).hexdigest()[:12]


def code_hash(files: Files) -> str:
    """The `script_hash` of a run of this code. For a script with no modules, it is the hash of that file."""
    script, *modules = files
    source = files[script] + b"".join(f"\0{name}\0".encode() + files[name] for name in sorted(modules))
    return hashlib.sha256(source).hexdigest()[:12]


def with_line_ends(files: Files, end: bytes) -> Files:
    return {name: source.replace(b"\r\n", b"\n").replace(b"\n", end) for name, source in files.items()}


@cache
def version_of_files(*files: tuple[str, bytes]) -> str:
    name, source = files[0]
    script, meaning = Path(name).stem, code_version(dict(files))
    if RELEASED.get(code_hash(with_line_ends(dict(files), b"\n"))) == f"{script}_v1":
        return f"{script}_v1"
    number = re.search(rb"(?m)^TRAINING_VERSION = (\d+)", source)
    is_sealed = re.search(rb"(?m)^SEALS = .*" + meaning.encode(), source)
    return f"{script}_v{int(number[1])}" if number and is_sealed else meaning


def is_unedited(version: str) -> bool:
    return version.rpartition("_v")[0] in ALGORITHMS


class Code:
    """A script and its modules as they were read, so that no later edit changes them."""

    def __init__(self, paths: dict[str, Path], files: Files | None = None) -> None:
        self.paths = paths  # where each file was read, by its name in `files`
        self.files = files or {name: path.read_bytes() for name, path in paths.items()}
        self.modes = {name: path.stat().st_mode & 0o666 for name, path in paths.items()}
        self.file_name = next(iter(self.files))
        self.name = Path(self.file_name).stem
        self.path = paths[self.file_name]
        self.hash = code_hash(self.files)

    @cached_property
    def version(self) -> str:
        return version_of_files(*self.files.items())

    def has_version(self, version: str) -> bool:
        """A run of format 1 knows only its script, or the hash of that, or neither."""
        alone = {self.file_name: self.files[self.file_name]}
        return version in (self.version, self.hash, UNRECORDED, version_of_files(*alone.items()), code_hash(alone))

    def is_current(self) -> bool:
        return all(path.is_file() and path.read_bytes() == self.files[name] for name, path in self.paths.items())


def diff_command(old: Code, new: Code) -> str:
    """A shell command that shows how each file changed."""
    changed = [name for name in old.files | new.files if old.files.get(name) != new.files.get(name)]
    pairs = [[str(code.paths.get(name, "/dev/null")) for code in (old, new)] for name in changed]
    return "; ".join(shlex.join(["diff", *pair]) for pair in pairs)


def intact_code(paths: dict[str, Path], recorded: str) -> Code:
    found = Code(paths)
    for files in (found.files, with_line_ends(found.files, b"\n"), with_line_ends(found.files, b"\r\n")):
        if code_hash(files) == recorded:  # Git may have converted the line ends
            return Code(paths, files)
    raise UserError(f"{found.path} or a module beside it was changed: its hash is {found.hash}, and not {recorded}")


def kept_code(folder: Path, setup: runs.Config) -> Code | None:
    """The run's copy of the code of a config, a plan or a file of weights. Raise UserError if it has been changed."""
    script, recorded = Path(setup["script"]).name, setup.get("script_hash")
    name = f"{script}.py"
    # Format 1 hashes and keeps the script alone. A sweep that resumed it has kept its modules too.
    planned = [runs.read_plan(folder).get("script_hash")] if setup.get("format_version") == 1 else []
    for copy in (folder / "code" / Path(str(each)).name for each in (*planned, recorded)):
        if (copy / name).is_file():
            modules = {str(path.relative_to(copy)): path for path in sorted(copy.rglob("*.py"))}
            code = intact_code({name: copy / name} | modules, copy.name)
            if recorded in (None, code.hash, code_hash({name: code.files[name]})):
                return code
    alone = folder / f"{script}.{Path(str(recorded)).name}.py"
    return intact_code({name: alone}, str(recorded)) if alone.is_file() else None


def version_of(folder: Path, setup: runs.Config) -> str:
    """Of a config, a plan or a file of weights, in any format. `folder` is the run's."""
    script, recorded = setup["script"], setup.get("script_hash")
    if setup.get("code_version"):
        return f"{script}_v{setup['training_version']}" if setup.get("training_version") else setup["code_version"]
    if RELEASED.get(str(recorded)) == f"{script}_v1" or (recorded is None and script in ALGORITHMS):
        return f"{script}_v1"
    with suppress(OSError, UserError, SyntaxError):
        if kept := kept_code(folder, setup):
            return kept.version
    return recorded or UNRECORDED


def setups_of(config: runs.Config) -> list[runs.Config]:
    """What has trained the run, oldest first."""
    return [*({"script": config["script"]} | setup for setup in config.get("earlier_setups", [])), config]


def versions_of(folder: Path, config: runs.Config, steps: float = float("inf")) -> list[str]:
    """Those that trained the run's first `steps`, in their order."""
    versions, reached = [], 0.0
    for setup in setups_of(config):
        if (end := min(setup.get("until_step", steps), steps)) > reached:
            versions.append(version_of(folder, setup))
            reached = end
    return [version for version, _ in itertools.groupby(versions)]
