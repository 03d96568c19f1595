"""Which lines of a user's edit never ran, in any of the check's processes."""

import os
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from mmdqn_tools.check.edit import users_lines


def log_lines(sources: list[bytes], log: Path) -> None:
    """From here on, log each line of `sources` as it first runs, in this process or a fork, from any copy of its file.

    A row of the log is the checksum of a source and the number of a line.
    """
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)  # unbuffered, as a kill ends the process

    @cache
    def checksum_if_watched(file: str) -> int | None:
        if not os.path.isfile(file):
            return None
        source = Path(file).read_bytes()
        return zlib.crc32(source) if source in sources else None

    @cache
    def log_once(checksum: int, number: int) -> None:
        os.write(descriptor, f"{checksum} {number}\n".encode())

    def on_event(frame: FrameType, event: str, _: Any) -> Callable | None:
        checksum = checksum_if_watched(frame.f_code.co_filename)
        if checksum is None:
            return None  # Python then reports no line of this call
        if event == "line":
            log_once(checksum, frame.f_lineno)
        return on_event

    threading.settrace(on_event)
    sys.settrace(on_event)


def traced(sources: list[bytes], log: Path, job: Callable[..., Any], *args: Any) -> Any:
    """Do the job, and log the lines of `sources` that it runs."""
    log_lines(sources, log)
    return job(*args)


def logged_lines(source: bytes, log: Path) -> set[int]:
    own_checksum = str(zlib.crc32(source))
    rows = [row.split() for row in log.read_text().splitlines()]
    return {int(number) for checksum, number in rows if checksum == own_checksum}


def runnable_lines(code: CodeType) -> Iterator[int]:
    """A comment, a docstring or a `nonlocal` has no code, and so never runs."""
    for _, _, number in code.co_lines():
        if number:
            yield number
    for constant in code.co_consts:
        if isinstance(constant, CodeType):  # of a function or a class
            yield from runnable_lines(constant)


def unrun_lines(source: bytes, log: Path) -> dict[int, str]:
    """The text of each line of the user's that is not in the log."""
    ran = logged_lines(source, log)
    code = compile(source, "", "exec", dont_inherit=True)
    could_have_run = users_lines(source, ran).intersection(runnable_lines(code))
    unrun = sorted(could_have_run - ran)
    lines = source.splitlines()
    return {number: lines[number - 1].decode(errors="replace").strip() for number in unrun}
