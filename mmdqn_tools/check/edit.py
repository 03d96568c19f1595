"""Which lines of an edit never ran.

The edit is each statement that none of the five scripts has ever had in that place. They are known by their fingerprints in
shipped.csv, and not by their files, which may be of another version than the variant's parent, or be edited themselves.
"""

import ast
import hashlib
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

SHIPPED = Path(__file__).with_name("shipped.csv")

Span = tuple[int, ...]  # first line, last line, first column and last column, as Python gives them for an instruction


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:10]


# ---- What was edited --------------------------------------------------------------------------------------------------------


def is_block(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(x, ast.stmt | ast.excepthandler | ast.match_case) for x in value)


def outline(node: Any) -> Any:
    """A statement without its blocks, comments and layout. Unlike ast.dump, this is the same in each version of Python."""
    if isinstance(node, list):
        return [outline(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    fields = [(name, value) for name, value in ast.iter_fields(node) if value not in (None, [], "") and not is_block(value)]
    return type(node).__name__, [(name, outline(value)) for name, value in fields]


def fingerprints(parent: ast.AST, scope: str = "") -> Iterator[tuple[Any, str]]:
    """Of each statement, with its function and the header above it. So an old line under a new `if` is an edit too."""
    is_a_scope = isinstance(parent, ast.FunctionDef | ast.ClassDef)
    scope += f".{parent.name}" if is_a_scope else ""  # type: ignore[attr-defined]
    for field, block in ast.iter_fields(parent):
        for node in block if is_block(block) else []:
            if isinstance(node, ast.stmt):
                yield node, digest(ascii((scope, is_a_scope or outline(parent), field, outline(node))).encode())
            yield from fingerprints(node, scope)


def edited_pieces(source: bytes) -> Iterator[Any]:
    """The edited statements, and the expressions in them that can be passed over: a lambda's body, and `a if ... else b`."""
    shipped = set(SHIPPED.read_text().split())
    for statement, fingerprint in fingerprints(ast.parse(source)):
        waiting = [] if fingerprint in shipped else [statement]
        yield from waiting
        for node in waiting:  # which grows
            waiting += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt)]
            if isinstance(node, ast.IfExp):
                yield from (node.body, node.orelse)
            elif isinstance(node, ast.Lambda):
                yield node.body


# ---- What ran ---------------------------------------------------------------------------------------------------------------


def trace(sources: list[bytes], log: Path) -> None:
    """Note each instruction of these sources as it first runs, in this process or in a fork, and from any copy of the file.

    Lines would be too coarse for `if rare: reset()`.
    """
    wanted = {digest(source) for source in sources}
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)  # unbuffered, as the processes end by a kill

    @cache
    def digest_of(file: str) -> str | None:
        return digest(Path(file).read_bytes()) if os.path.isfile(file) else None

    @cache
    def tracer_of(file: str, code: CodeType) -> Callable:
        waiting = dict(enumerate(code.co_positions()))

        def on_instruction(frame: FrameType, event: str, _: Any) -> Callable:
            if event == "opcode" and None not in (span := waiting.pop(frame.f_lasti // 2, [None])):
                os.write(descriptor, f"{digest_of(file)} {' '.join(map(str, span))}\n".encode())
            return on_instruction

        return on_instruction

    def on_call(frame: FrameType, *_: Any) -> Callable | None:
        if digest_of(frame.f_code.co_filename) not in wanted:
            return None
        frame.f_trace = tracer_of(frame.f_code.co_filename, frame.f_code)
        frame.f_trace_opcodes = True
        return frame.f_trace

    sys._getframe().f_trace_opcodes = True  # Python 3.12 traces no instruction unless some frame has asked beforehand
    threading.settrace(on_call)
    sys.settrace(on_call)


def instructions(code: CodeType) -> Iterator[Any]:
    yield from (span for span in code.co_positions() if None not in span)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def unrun_lines(source: bytes, log: Path) -> dict[int, str]:
    """The text of the edit that no traced process reached, by line. Of a line that ran in part, it is the other part."""
    own = digest(source)
    ran = {tuple(map(int, span)) for file, *span in map(str.split, log.read_text().splitlines()) if file == own}
    by_line: dict[int, set[Span]] = defaultdict(set)
    for span in instructions(compile(source, "", "exec", dont_inherit=True)):
        by_line[span[0]].add(span)

    lines = source.splitlines()
    unrun: dict[int, str] = {}
    for piece in edited_pieces(source):
        numbers = range(piece.lineno, piece.end_lineno + 1)
        start, end = (piece.lineno, piece.col_offset), (piece.end_lineno, piece.end_col_offset)
        inside = {span for number in numbers for span in by_line[number] if start <= span[::2] and span[1::2] <= end}
        if inside and not inside & ran:  # a docstring or a `nonlocal` has no instruction
            for number in numbers:
                text = lines[number - 1]
                if len(numbers) == 1 and text[: piece.col_offset].strip():
                    text = b"... " + text[piece.col_offset : piece.end_col_offset]
                unrun.setdefault(number, text.decode(errors="replace").strip())
    return {number: text for number, text in sorted(unrun.items()) if text}
