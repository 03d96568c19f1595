"""Read TensorBoard logs. TensorBoard's own reader checks every record in pure Python, which takes many seconds for one run.

A file's name holds its host's, so no message gives it.
"""

import contextlib
import mmap
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.util.tensor_util import make_ndarray

from mmdqn_tools.runs import EVENT_FILES

RETURN, SPEED = "charts/episodic_return", "charts/SPS"
RESTART = Event(session_log=SessionLog(status=SessionLog.START)).SerializeToString()
TAIL = 500  # records at the end of each file, which show how far it reaches


def files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob(EVENT_FILES) if path.is_file())


def as_logged(tag: str) -> bytes:
    return Summary.Value(tag=tag).SerializeToString()


def scalar_of(value: Any) -> float | None:
    """None for text, a histogram and the like. A writer's `new_style` keeps a scalar as a tensor."""
    if value.HasField("simple_value"):
        return value.simple_value
    return float(make_ndarray(value.tensor)) if value.metadata.plugin_data.plugin_name == "scalars" else None


def record_bounds(data: bytes) -> list[int]:
    """Where each record starts, and where the last one ends. A record is a length, a checksum, an event and a checksum."""
    bounds, start, length_at = [0], 0, struct.Struct("<Q").unpack_from
    while start + 12 <= len(data):
        start += 16 + length_at(data, start)[0]
        if start - 4 > len(data):  # a killed run leaves half a record
            break
        bounds.append(start)
    return bounds


def decoded(paths: Sequence[Path], texts: Sequence[bytes] | None = None) -> Iterator[Event]:
    """With `texts`, only the events in which one of them occurs, and each file's tail."""
    try:
        for path in paths:
            data = path.read_bytes()
            bounds = record_bounds(data)
            records: Sequence[int] = range(len(bounds) - 1)
            if texts is not None:
                hits = [hit.start() for text in texts for hit in re.compile(re.escape(text)).finditer(data, 0, bounds[-1])]
                records = sorted({*(np.searchsorted(bounds, hits, side="right") - 1).tolist(), *records[-TAIL:]})
            for record in records:
                yield Event.FromString(data[bounds[record] + 12 : bounds[record + 1] - 4])
    except (OSError, DecodeError) as error:
        raise ValueError("its TensorBoard log is damaged or cannot be read") from error


def read_tags(paths: Sequence[Path], tags: Sequence[str]) -> dict[str, np.ndarray]:
    """Rows of step and value for `tags`, RETURN, and the last few of SPEED.

    As in TensorBoard, a restart drops what was logged from its step on.
    """
    points: dict[str, list[tuple[int, float]]] = {tag: [] for tag in (*tags, RETURN, SPEED)}
    for event in decoded(paths, [RESTART, *map(as_logged, (*tags, RETURN))]):
        if event.HasField("session_log") and event.session_log.status == SessionLog.START:
            points = {tag: [point for point in rows if point[0] < event.step] for tag, rows in points.items()}
        for value in event.summary.value:
            if value.tag in points and (scalar := scalar_of(value)) is not None:
                points[value.tag].append((event.step, scalar))
    return {tag: np.array(rows, float).reshape(-1, 2) for tag, rows in points.items()}


def reaches(steps: np.ndarray, end: int) -> bool:
    """Whether what was logged at these steps stops within one of its own intervals of `end`."""
    return end - steps.max(initial=0) <= np.diff(steps[-20:]).max(initial=0)


def last_logged_game(folder: Path) -> int | None:
    """The step of the last game in the newest log, if it has one. Only the file's end is read."""
    newest = max(files(folder), default=None)
    if newest is None or not newest.stat().st_size:
        return None
    with open(newest, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        tag = data.rfind(RETURN.encode())
        end = tag + len(RETURN) + 5  # the value follows the tag, and ends the event
        for start in range(max(tag - 30, 12), tag):  # the time and the step come first, and the step's size varies
            if struct.unpack_from("<Q", data, start - 12)[0] == end - start and end <= len(data):
                with contextlib.suppress(DecodeError):
                    return Event.FromString(data[start:end]).step
    return None
