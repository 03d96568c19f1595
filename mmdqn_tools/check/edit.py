"""Which lines of a script are its user's edit: the statements that no installed script has in that place."""

import ast
import copy
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.runs import INSTALLED
from mmdqn_tools.versions import is_unedited, version_of_files

BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")  # the fields of a statement that hold others
BANNER = b"# ====="

Place = tuple[str, ...]  # what encloses a statement, from the outside in, and then the statement


class Statement(NamedTuple):
    lines: range  # with those of the statements inside it
    place: Place


def lines_of(node: Any) -> range:
    return range(node.lineno, node.end_lineno + 1)


def without_blocks(node: ast.AST) -> str:
    """A statement without those inside it, so that a new line in a loop does not make the loop's first line new."""
    header = copy.copy(node)
    for block in BLOCKS:
        setattr(header, block, [])
    return ast.dump(header)


def statements(parent: ast.AST, place: Place = ()) -> Iterator[Statement]:
    """Each one comes before those inside it. An old line under a new `if` has a new place."""
    for block in BLOCKS:
        for node in getattr(parent, block, []):
            header = without_blocks(node)
            if not isinstance(node, ast.match_case):  # which has no line number
                yield Statement(lines_of(node), (*place, block, header))
            # A function with a new argument or decorator still holds its old lines in their old places.
            enclosing = node.name if isinstance(node, ast.FunctionDef | ast.ClassDef) else header
            yield from statements(node, (*place, block, enclosing))


def definitions(source: bytes) -> dict[str, range]:
    """The lines of each function and class at the top level."""
    body = ast.parse(source).body
    return {node.name: lines_of(node) for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}


@cache
def installed_sources() -> list[bytes]:
    """Those of the five that have not been edited where they are installed."""
    sources = []
    for name in ALGORITHMS:
        source = (INSTALLED / f"{name}.py").read_bytes()
        if is_unedited(version_of_files((f"{name}.py", source))):
            sources.append(source)
    return sources


@cache
def installed_places() -> set[Place]:
    places: set[Place] = set()
    for source in installed_sources():
        places.update(statement.place for statement in statements(ast.parse(source)))
    return places


@cache
def installed_names() -> set[str]:
    names: set[str] = set()
    for source in installed_sources():
        names.update(definitions(source))
    return names


def edited_lines(source: bytes) -> set[int]:
    """Each line is judged by the innermost statement that holds it, which comes last."""
    edited: set[int] = set()
    for statement in statements(ast.parse(source)):
        if statement.place in installed_places():
            edited.difference_update(statement.lines)
        else:
            edited.update(statement.lines)
    return edited


@cache
def support_lines(source: bytes) -> range:
    """The lines below the banner. A module of the user's has none.

    Users draw such rules too, so only one that stands between `train` and `Graphed` counts.
    """
    defined = definitions(source)
    if "train" not in defined or "Graphed" not in defined:
        return range(0)
    lines = source.splitlines()
    for number in range(defined["train"].stop, defined["Graphed"].start):
        if lines[number - 1].startswith(BANNER):
            return range(number, len(lines) + 1)
    return range(0)


def is_from_this_release(script: bytes) -> bool:
    """A copy keeps its parent's seals, and no two releases have the same."""
    edited = edited_lines(script)
    for number, line in enumerate(script.splitlines(), start=1):
        if line.startswith(b"SEALS = ") and number not in edited:
            return True
    return False


def own_wrapper_lines(script: bytes, ran: set[int]) -> set[int]:
    """The lines of each class or function that make_env used and that the installed scripts lack."""
    defined = definitions(script)
    lines = script.splitlines()
    used_words: set[str] = set()
    for number in ran.intersection(defined.get("make_env", [])):
        used_words.update(word.decode() for word in re.findall(rb"\w+", lines[number - 1]))

    numbers: set[int] = set()
    for name in used_words - installed_names():
        numbers.update(defined.get(name, []))
    return numbers


def earlier_support(source: bytes) -> set[int]:
    """The first release has no banner, and its `train` comes last. There, only `train` is taken for the method."""
    defined = definitions(source)
    if "train" not in defined or "Graphed" not in defined:
        return set()
    if defined["train"].start < defined["Graphed"].start:
        return set(support_lines(source))
    all_lines = range(1, len(source.splitlines()) + 1)
    return set(all_lines).difference(defined["train"])


def users_lines(source: bytes, ran: set[int]) -> set[int]:
    """The edit. The support code of a copy from another release is no part of it, although it differs from ours."""
    edited = edited_lines(source)
    if is_from_this_release(source):
        return edited
    ours = earlier_support(source) - own_wrapper_lines(source, ran)
    return edited - ours
