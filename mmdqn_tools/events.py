"""Read TensorBoard logs. TensorBoard's own reader takes many seconds for one run.

A file's name holds its host's, so no message gives it. This imports neither PyTorch nor NumPy.
"""

import bisect
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary

from mmdqn_tools import UserError
from mmdqn_tools.runs import EVENT_FILES

RETURN, SPEED = "charts/episodic_return", "charts/SPS"
RESTART = Event(session_log=SessionLog(status=SessionLog.START)).SerializeToString()
TAIL = 500  # records at the end of each file


class Point(NamedTuple):
    step: int
    value: float
    time: float


def files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob(EVENT_FILES) if path.is_file())


def as_logged(tag: str) -> bytes:
    return Summary.Value(tag=tag).SerializeToString()


def scalar_of(value: Any) -> float | None:
    """None for text, a histogram and the like. A writer's `new_style` keeps a scalar as a tensor."""
    if value.HasField("simple_value"):
        return value.simple_value
    numbers = [*value.tensor.float_val, *value.tensor.double_val]
    return numbers[0] if len(numbers) == 1 else None


def record_bounds(data: bytes) -> list[int]:
    """Where each record starts, and where the last one ends. A record is a length, a checksum, an event and a checksum."""
    bounds, start, length_at = [0], 0, struct.Struct("<Q").unpack_from
    while start + 12 <= len(data):
        start += 16 + length_at(data, start)[0]
        if start - 4 > len(data):  # a killed run leaves half a record
            break
        bounds.append(start)
    return bounds


def decoded(folder: Path, texts: Sequence[bytes] = ()) -> Iterator[Event]:
    """With `texts`, only the events in which one of them occurs, and each file's tail."""
    try:
        for path in files(folder):
            data = path.read_bytes()
            bounds = record_bounds(data)
            records: Sequence[int] = range(len(bounds) - 1)
            if texts:
                hits = (hit for text in texts for hit in re.compile(re.escape(text)).finditer(data, 0, bounds[-1]))
                records = sorted({bisect.bisect(bounds, hit.start()) - 1 for hit in hits}.union(records[-TAIL:]))
            for record in records:
                yield Event.FromString(data[bounds[record] + 12 : bounds[record + 1] - 4])
    except (OSError, DecodeError) as error:
        raise UserError("its TensorBoard log is damaged or cannot be read") from error


def read_tags(folder: Path, tags: Sequence[str]) -> dict[str, list[Point]]:
    """All points of `tags`, and the last few of SPEED, which show how far the log reaches.

    As in TensorBoard, a resumed run drops what was logged from its first step on.
    """
    points: dict[str, list[Point]] = {tag: [] for tag in (*tags, SPEED)}
    for event in decoded(folder, [RESTART, *map(as_logged, tags)]):
        if event.HasField("session_log") and event.session_log.status == SessionLog.START:
            points = {tag: [point for point in rows if point.step < event.step] for tag, rows in points.items()}
        for value in event.summary.value:
            if value.tag in points and (scalar := scalar_of(value)) is not None:
                points[value.tag].append(Point(event.step, scalar, event.wall_time))
    return points
