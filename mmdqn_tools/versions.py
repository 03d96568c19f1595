"""A run's code, and its version. Two runs are the same experiment if their versions are equal. No script is run here.

The version of an unedited script is its name and its training version, as in dqn_atari_v1.
That of any other code is a hash of its syntax trees.
"""

import ast
import hashlib
import itertools
import math
import re
import shlex
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from mmdqn_tools import ALGORITHMS, UserError, runs

# The script_hash of the five in each release that had training version 1 but did not record it.
# A row is a release, in the order of ALGORITHMS. This list is frozen.
RELEASED_HASHES = """
    3e419fc6d1ac 3218fb8cfd69 25560ad1e754 b48bd5426d0b 568d5c41b105
    c0c64ac4b8d3 f57321b425f2 84dcb8afae6e cc9906b332b0 622d35c6536c
    f9afb8958bc1 c1f1c539fcb8 37b57483f3af fa0b610f3e2b b7caf8f75fd4
    4e21ea48208a cba3a8cdde46 502aac5a31c6 7c9037b917f3 4da38376a0e7
"""
FIRST_VERSIONS = [f"{script}_v1" for script in ALGORITHMS]
RELEASED = dict(zip(RELEASED_HASHES.split(), itertools.cycle(FIRST_VERSIONS)))  # the version, by hash
UNRECORDED = "not recorded"

Files = dict[str, bytes]  # a script and then its modules, by their paths in code/HASH/


# ---- The version of some files ----------------------------------------------------------------------------------------------
def outline(node: Any) -> Any:
    """A syntax tree as lists and dicts. Unlike ast.dump, it is the same in every version of Python."""
    match node:
        case ast.Expr(value=ast.Constant(value=str())) | ast.Pass():  # a docstring, or what stands in for one
            return []
        case ast.Assign(targets=[ast.Name(id="SEALS")]):  # a hash cannot cover the line that states it
            return []
        case ast.JoinedStr(values=values):  # Python 3.12 leaves empty strings in some f-strings
            empty_string = ("Constant", {"value": ""})
            return "f", [part for part in outline(values) if part != empty_string]
        case ast.AST():  # later versions of Python add fields, which are empty in code that does not use them
            children = {name: outline(value) for name, value in ast.iter_fields(node)}
            filled = {name: child for name, child in children.items() if child not in (None, [])}
            return type(node).__name__, filled
        case list():
            items = [outline(item) for item in node]
            return [item for item in items if item != []]
    return node


def short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def code_version(files: Files) -> str:
    """A hash of what the code means, which comments and layout do not change."""
    trees = [(name, outline(ast.parse(files[name]))) for name in sorted(files)]
    return short_hash(ascii(trees).encode())


def code_hash(files: Files) -> str:
    """The `script_hash` of a run of this code. For a script with no modules, it is the hash of that file."""
    script, *modules = files
    source = files[script]
    for name in sorted(modules):
        source += f"\0{name}\0".encode() + files[name]
    return short_hash(source)


def with_line_ends(files: Files, end: bytes) -> Files:
    return {name: source.replace(b"\r\n", b"\n").replace(b"\n", end) for name, source in files.items()}


def is_early_release(script: str, script_hash: str) -> bool:
    """Whether the hash is that of this script in a release that had training version 1, but no seals."""
    return RELEASED.get(script_hash) == f"{script}_v1"


def sealed_training_version(source: bytes, meaning: str) -> int | None:
    """The script's TRAINING_VERSION. It holds only if the code's meaning is among the script's SEALS."""
    number = re.search(rb"(?m)^TRAINING_VERSION = (\d+)", source)
    seal = re.search(rb"(?m)^SEALS = .*" + meaning.encode(), source)
    if number and seal:
        return int(number[1])
    return None


@cache
def version_of_files(*named_sources: tuple[str, bytes]) -> str:
    """Takes the items of `Files`, as a dict cannot be the key of a cache."""
    files = dict(named_sources)
    file_name, source = named_sources[0]
    script = Path(file_name).stem

    released_hash = code_hash(with_line_ends(files, b"\n"))
    if is_early_release(script, released_hash):
        return f"{script}_v1"

    meaning = code_version(files)
    training_version = sealed_training_version(source, meaning)
    if training_version is None:
        return meaning
    return f"{script}_v{training_version}"


def is_unedited(version: str) -> bool:
    script, _, _ = version.rpartition("_v")
    return script in ALGORITHMS


class Code:
    """A script and its modules as they were read, so that no later edit changes them."""

    def __init__(self, paths: dict[str, Path], files: Files | None = None) -> None:
        self.paths = paths  # where each file was read, by its name in `files`
        self.files = files or {name: path.read_bytes() for name, path in paths.items()}
        self.modes = {name: path.stat().st_mode & 0o666 for name, path in paths.items()}
        self.file_name, *self.module_names = self.files
        self.name = Path(self.file_name).stem
        self.path = paths[self.file_name]
        self.hash = code_hash(self.files)

    @cached_property
    def version(self) -> str:
        return version_of_files(*self.files.items())

    def script_alone(self) -> Files:
        """All that a run of format 1 hashes and keeps."""
        return {self.file_name: self.files[self.file_name]}

    def has_version(self, version: str) -> bool:
        """A run of format 1 knows only its script, or the hash of that, or neither."""
        if version in (self.version, self.hash, UNRECORDED):
            return True
        script = self.script_alone()
        return version in (version_of_files(*script.items()), code_hash(script))

    def is_current(self) -> bool:
        """Whether every file on the disk is still as it was read."""
        for name, path in self.paths.items():
            if not path.is_file() or path.read_bytes() != self.files[name]:
                return False
        return True


def diff_command(old: Code, new: Code) -> str:
    """A shell command that shows how each file changed."""
    commands = []
    for name in old.files | new.files:
        if old.files.get(name) != new.files.get(name):
            old_path = old.paths.get(name, "/dev/null")
            new_path = new.paths.get(name, "/dev/null")
            commands.append(shlex.join(["diff", str(old_path), str(new_path)]))
    return "; ".join(commands)


# ---- The code that a run keeps ----------------------------------------------------------------------------------------------
def intact_code(paths: dict[str, Path], recorded_hash: str) -> Code:
    """The code as it was hashed, even if Git has converted its line ends. Raise UserError if it has been changed."""
    found = Code(paths)
    unix = with_line_ends(found.files, b"\n")
    windows = with_line_ends(found.files, b"\r\n")
    for files in (found.files, unix, windows):
        if code_hash(files) == recorded_hash:
            return Code(paths, files)
    raise UserError(f"{found.path} or a module beside it was changed: its hash is {found.hash}, and not {recorded_hash}")


def files_of_copy(copy: Path, file_name: str) -> dict[str, Path]:
    """The script in code/HASH/, and then its modules.

    Other programs' hidden files are left out. That is safe, as no import statement can spell a name that starts
    with a dot. A link to a folder would give them another name, and a run never writes one, so it is refused.
    """
    paths = {file_name: copy / file_name}
    for path in runs.find(copy, "**/*"):
        if path.is_symlink() and path.is_dir():
            raise UserError(f"{copy} was changed: it holds {path.name}, a link to a folder that the run did not keep")
        if path.suffix == ".py":
            paths[str(path.relative_to(copy))] = path
    return paths


def last_part(recorded: str | None) -> str:
    """A recorded name, as one that cannot lead out of the run's folder."""
    return Path(str(recorded)).name


def kept_code(folder: Path, setup: runs.Config) -> Code | None:
    """The run's copy of the code of a config, a plan or a file of weights. Raise UserError if it has been changed."""
    script = last_part(setup["script"])
    file_name = f"{script}.py"
    recorded_hash = setup.get("script_hash")

    hashes = [recorded_hash]
    if setup.get("format_version") == 1:  # a sweep that resumed the run has kept its modules too, under another hash
        hashes.insert(0, runs.read_plan(folder).get("script_hash"))
    for script_hash in hashes:
        copy = folder / "code" / last_part(script_hash)
        if not (copy / file_name).is_file():
            continue
        code = intact_code(files_of_copy(copy, file_name), copy.name)
        if recorded_hash in (None, code.hash, code_hash(code.script_alone())):
            return code

    copy_of_format_1 = folder / f"{script}.{last_part(recorded_hash)}.py"
    if copy_of_format_1.is_file():
        return intact_code({file_name: copy_of_format_1}, str(recorded_hash))
    return None


# ---- The versions that trained a run ----------------------------------------------------------------------------------------
def version_of(folder: Path, setup: runs.Config) -> str:
    """Of a config, a plan or a file of weights, in any format. `folder` is the run's."""
    script = setup["script"]
    if setup.get("code_version"):
        if setup.get("training_version"):
            return f"{script}_v{setup['training_version']}"
        return setup["code_version"]

    # An earlier format records at most the hash of the files.
    recorded_hash = setup.get("script_hash")
    if recorded_hash is None and script in ALGORITHMS:
        return f"{script}_v1"
    if is_early_release(script, str(recorded_hash)):
        return f"{script}_v1"
    with suppress(OSError, UserError, SyntaxError):
        kept = kept_code(folder, setup)
        if kept:
            return kept.version
    return recorded_hash or UNRECORDED


def setups_of(config: runs.Config) -> list[runs.Config]:
    """What has trained the run, oldest first."""
    earlier = [{"script": config["script"]} | setup for setup in config.get("earlier_setups", [])]
    return [*earlier, config]


def versions_of(folder: Path, config: runs.Config, steps: float = math.inf) -> list[str]:
    """Those that trained the run's first `steps`, in their order."""
    versions: list[str] = []
    reached = 0.0
    for setup in setups_of(config):
        end = min(setup.get("until_step", steps), steps)
        if end <= reached:
            continue
        reached = end
        version = version_of(folder, setup)
        if not versions or version != versions[-1]:
            versions.append(version)
    return versions
