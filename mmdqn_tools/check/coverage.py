"""Which lines of a user's edit never ran. The edit is the statements that no installed script has in that place."""

import ast
import copy
import os
import re
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.runs import INSTALLED
from mmdqn_tools.versions import is_unedited, version_of_files

BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")
BANNER = b"\n# ====="

Place = tuple[str, ...]  # what encloses a statement, from the outside in, and then the statement


def without_blocks(node: ast.AST) -> str:
    header = copy.copy(node)
    vars(header).update({block: [] for block in BLOCKS})
    return ast.dump(header)


def statements(parent: ast.AST, place: Place = ()) -> Iterator[tuple[Any, Place]]:
    """Each one before those inside it. An old line under a new `if` has a new place."""
    for block in BLOCKS:
        for node in getattr(parent, block, []):
            header = without_blocks(node)
            if not isinstance(node, ast.match_case):  # which has no line number
                yield node, (*place, block, header)
            is_a_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
            yield from statements(node, (*place, block, node.name if is_a_definition else header))


@cache
def installed_places() -> set[Place]:
    """Of those of the five that have not been edited where they are installed."""
    places: set[Place] = set()
    for name in ALGORITHMS:
        source = (INSTALLED / f"{name}.py").read_bytes()
        if is_unedited(version_of_files((f"{name}.py", source))):
            places.update(place for _, place in statements(ast.parse(source)))
    return places


def edited_lines(source: bytes) -> set[int]:
    is_edited = {}
    for node, place in statements(ast.parse(source)):
        for number in range(node.lineno, node.end_lineno + 1):
            is_edited[number] = place not in installed_places()
    return {number for number in is_edited if is_edited[number]}


def foreign_support(script: bytes, ran: set[int]) -> set[int]:
    """The support code of a copy of another release, which differs from ours although its user never touched it.

    The wrappers that make_env used are left out, as they are the user's own.
    """
    lines, edited = script.splitlines(), edited_lines(script)
    if any(line.startswith(b"SEALS = ") and number not in edited for number, line in enumerate(lines, 1)):
        return set()
    banner = script.partition(BANNER)[0].count(b"\n") + 1
    spans = [(getattr(node, "name", ""), range(node.lineno, (node.end_lineno or 0) + 1)) for node in ast.parse(script).body]
    editable: set[str] = set()
    for number in ran.intersection(dict(spans).get("make_env", [])):
        editable.update(map(bytes.decode, re.findall(rb"\w+", lines[number - 1])))
    editable -= {"AtariProtocol", "make_env"}
    return {number for name, span in spans if name not in editable for number in span if number > banner}


def traced(sources: list[bytes], log: Path, job: Callable[..., Any], *args: Any) -> Any:
    """Do the job, and log each line of `sources` as it first runs, in this process or a fork, from any copy of its file."""
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)  # unbuffered, as a kill ends the process

    @cache
    def checksum_of(file: str) -> int | None:
        source = Path(file).read_bytes() if os.path.isfile(file) else None
        return zlib.crc32(source) if source is not None and source in sources else None

    @cache
    def note(file: str, number: int) -> None:
        os.write(descriptor, f"{checksum_of(file)} {number}\n".encode())

    def on_event(frame: FrameType, event: str, _: Any) -> Callable | None:
        if event == "line":
            note(frame.f_code.co_filename, frame.f_lineno)
        return None if checksum_of(frame.f_code.co_filename) is None else on_event

    threading.settrace(on_event)
    sys.settrace(on_event)
    return job(*args)


def runnable_lines(code: CodeType) -> Iterator[int]:
    """A comment, a docstring or a `nonlocal` has no code, and so never runs."""
    yield from (number for _, _, number in code.co_lines() if number)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from runnable_lines(constant)


def unrun_lines(source: bytes, log: Path) -> dict[int, str]:
    """The text of each edited line that is not in the log."""
    ran = set(map(int, re.findall(rf"(?m)^{zlib.crc32(source)} (\d+)", log.read_text())))
    runnable = set(runnable_lines(compile(source, "", "exec", dont_inherit=True)))
    unrun = runnable & edited_lines(source) - ran - foreign_support(source, ran)
    return {number: source.splitlines()[number - 1].decode(errors="replace").strip() for number in sorted(unrun)}
