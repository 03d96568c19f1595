"""Read TensorBoard logs. TensorBoard's own reader takes many seconds for one run, and stops at a torn record.

A file's name holds its host's, so no message gives it. This imports neither PyTorch nor NumPy.
"""

import bisect
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary

from mmdqn_tools import UserError, runs
from mmdqn_tools.records import Records

RETURN = "charts/episodic_return"
SPEED = "charts/SPS"
RESTART = Event(session_log=SessionLog(status=SessionLog.START)).SerializeToString()  # what `purge_step` writes
TAIL = 500  # records at the end of each file, in which the last speeds are sought


class Point(NamedTuple):
    step: int
    value: float
    time: float


class Log(NamedTuple):
    points: dict[str, list[Point]]  # by tag
    is_torn: bool  # whether records are lost in the middle of a file


def writing_order(path: Path) -> list[str | int]:
    """A name holds the second in which the file was opened, and then a count of its process's files.

    That count is not padded with zeros, so the numbers in a name must be compared as numbers.
    """
    parts = re.split(r"(\d+)", path.name)
    return [int(part) if part.isdecimal() else part for part in parts]


def files(folder: Path) -> list[Path]:
    """A run's event files, in the order in which they were written."""
    found = [path for path in runs.find(folder, runs.EVENT_FILES) if path.is_file()]
    return sorted(found, key=writing_order)


@contextmanager
def refusing_unreadable() -> Iterator[None]:
    try:
        yield
    except (OSError, DecodeError) as error:
        raise UserError("its TensorBoard log is damaged or cannot be read") from error


def as_logged(tag: str) -> bytes:
    """The bytes that every record of this tag holds."""
    return Summary.Value(tag=tag).SerializeToString()


def holding(records: Records, text: bytes, position: int = 0) -> list[int]:
    """The start of each record that holds `text`, from `position` on. A search costs far less than decoding them all."""
    starts = records.starts
    if not starts:
        return []
    hits = re.compile(re.escape(text)).finditer(records.data, max(position, starts[0]))
    return [starts[bisect.bisect(starts, hit.start()) - 1] for hit in hits]


def scalar_of(value: Any) -> float | None:
    """None for text, a histogram and the like. A writer's `new_style` keeps a scalar as a tensor."""
    if value.HasField("simple_value"):
        return value.simple_value
    numbers = [*value.tensor.float_val, *value.tensor.double_val]
    return numbers[0] if len(numbers) == 1 else None


def wanted_records(records: Records, tags: Sequence[str]) -> list[int]:
    """The starts of the restarts, of the records of `tags`, and of the last few speeds."""
    starts = set(holding(records, RESTART))
    for tag in tags:
        starts.update(holding(records, as_logged(tag)))

    tail_start = min(records.starts[-TAIL:], default=0)
    starts.update(holding(records, as_logged(SPEED), tail_start))
    return list(starts)


def add_event(points: dict[str, list[Point]], event: Any) -> None:
    """As in TensorBoard, a resumed run drops what was logged from its first step on."""
    if event.HasField("session_log") and event.session_log.status == SessionLog.START:
        for tag, logged in points.items():
            points[tag] = [point for point in logged if point.step < event.step]

    for value in event.summary.value[:]:  # a list is much quicker to loop over than protobuf's container
        curve = points.get(value.tag)
        scalar = scalar_of(value)
        if curve is not None and scalar is not None:
            curve.append(Point(event.step, scalar, event.wall_time))


def read_log(folder: Path, tags: Sequence[str]) -> Log:
    """All points of `tags`, and the last few of SPEED, which show how far the log reaches."""
    points: dict[str, list[Point]] = {tag: [] for tag in (*tags, SPEED)}
    is_torn = False
    with refusing_unreadable():
        for path in files(folder):
            records = Records(path.read_bytes())
            for payload in records.read(wanted_records(records, tags)):
                add_event(points, Event.FromString(payload))
            is_torn = is_torn or records.is_torn
    return Log(points, is_torn)


def read_tags(folder: Path, tags: Sequence[str]) -> dict[str, list[Point]]:
    """The points of `read_log`, for a caller to which a gap does not matter."""
    return read_log(folder, tags).points


def read_values(folder: Path, tag: str | None = None) -> Iterator[Any]:
    """The `Summary.Value`s of one tag, or of all."""
    with refusing_unreadable():
        for path in files(folder):
            records = Records(path.read_bytes())
            starts = records.starts if tag is None else holding(records, as_logged(tag))
            for payload in records.read(starts):
                for value in Event.FromString(payload).summary.value:
                    if tag is None or value.tag == tag:
                        yield value


def read_texts(folder: Path, tag: str) -> list[str]:
    return [value.tensor.string_val[0].decode() for value in read_values(folder, tag)]


def scalar_tags(folder: Path) -> set[str]:
    return {value.tag for value in read_values(folder) if scalar_of(value) is not None}
