"""Which lines of an edit never ran, in any of the check's processes."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from mmdqn_tools.check.edit import edited_lines, foreign_support


def trace(sources: list[bytes], log: Path) -> None:
    """Note each line of these sources as it first runs, in this process or a fork, from any copy of the file."""
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)  # unbuffered, as a kill ends the process

    @cache
    def index_of(file: str) -> int | None:
        source = Path(file).read_bytes() if os.path.isfile(file) else None
        return sources.index(source) if source in sources else None

    @cache
    def note(file: str, number: int) -> None:
        os.write(descriptor, f"{index_of(file)} {number}\n".encode())

    def on_event(frame: FrameType, event: str, _: Any) -> Callable | None:
        if event == "line":
            note(frame.f_code.co_filename, frame.f_lineno)
        return None if index_of(frame.f_code.co_filename) is None else on_event

    threading.settrace(on_event)
    sys.settrace(on_event)


def lines_run(sources: list[bytes], log: Path) -> dict[bytes, set[int]]:
    ran: dict[bytes, set[int]] = {source: set() for source in sources}
    for index, number in map(str.split, log.read_text().splitlines()):
        ran[sources[int(index)]].add(int(number))
    return ran


def runnable_lines(code: CodeType) -> Iterator[int]:
    """A comment, a docstring or a `nonlocal` has no code, and so never runs."""
    yield from (number for _, _, number in code.co_lines() if number)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from runnable_lines(constant)


def unrun_lines(source: bytes, ran: set[int]) -> dict[int, str]:
    """The text of each edited line that never ran."""
    runnable = set(runnable_lines(compile(source, "", "exec", dont_inherit=True)))
    unrun = runnable & edited_lines(source) - ran - foreign_support(source, ran)
    return {number: source.splitlines()[number - 1].decode(errors="replace").strip() for number in sorted(unrun)}
