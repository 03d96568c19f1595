"""Read a run that CleanRL logged for TensorBoard."""

import contextlib
import mmap
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event

from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.result import Result

EVENT_FILES = "events.out.tfevents.*"
RETURN_TAG = b"charts/episodic_return"


def _record_bounds(data: bytes) -> list[int]:
    """Where each record starts, and where the last one ends. A record is a length, a checksum, an event and a checksum."""
    bounds, start, length_at = [0], 0, struct.Struct("<Q").unpack_from
    while start + 12 <= len(data):
        start += 16 + length_at(data, start)[0]
        if start - 4 > len(data):  # a killed run leaves half a record
            break
        bounds.append(start)
    return bounds


def events_holding(folder: Path, texts: Sequence[bytes] | None) -> Iterator[Event]:
    """Only the events in which one of `texts` occurs are decoded; with None, all."""
    for path in sorted(folder.glob(EVENT_FILES)):
        data = path.read_bytes()
        bounds = _record_bounds(data)
        records: Sequence[int] = range(len(bounds) - 1)
        if texts is not None:
            hits = [hit.start() for text in texts for hit in re.finditer(re.escape(text), data) if hit.start() < bounds[-1]]
            records = np.unique(np.searchsorted(bounds, hits, side="right") - 1).tolist()
        for record in records:
            try:
                yield Event.FromString(data[bounds[record] + 12 : bounds[record + 1] - 4])
            except DecodeError as error:
                raise ValueError(f"{path.name} is damaged") from error


def events(folder: Path) -> Iterator[Event]:
    """TensorBoard's own reader checks every record in pure Python, which takes many seconds for one long run."""
    return events_holding(folder, None)


def last_logged_game(folder: Path) -> int | None:
    """The step of the last game in the newest log, if it has one. Only the file's end is read."""
    newest = max(folder.glob(EVENT_FILES), default=None)
    if newest is None or not newest.stat().st_size:
        return None
    with open(newest, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        tag = data.rfind(RETURN_TAG)
        end = tag + len(RETURN_TAG) + 5  # the value follows the tag, and ends the event
        for start in range(max(tag - 30, 12), tag):  # the time and the step come first, and the step's size varies
            if struct.unpack_from("<Q", data, start - 12)[0] == end - start and end <= len(data):
                with contextlib.suppress(DecodeError):
                    return Event.FromString(data[start:end]).step
    return None


def read_cleanrl(folder: Path, notes: list[str], keep_unfinished: bool = False) -> Result:
    """Raise ValueError, with the reason, for a run that cannot be used."""
    scalars: dict[str, list[tuple[int, float]]] = defaultdict(list)
    settings: dict[str, str] = {}
    for event in events(folder):
        for value in event.summary.value:
            if value.tag == "hyperparameters/text_summary":
                settings = dict(re.findall(r"(?m)^\|(\w+)\|(.*)\|$", value.tensor.string_val[0].decode())[1:])
            else:
                scalars[value.tag].append((event.step, value.simple_value))
    named = re.fullmatch(r"(?P<env_id>.+?)__(?P<exp_name>.+)__(?P<seed>\d+)__\d+", folder.resolve().name)
    from_name = named.groupdict() if named else {}
    if from_name and folder.resolve().parent.name == "ALE":  # the slash of ALE/Pong-v5 has made a folder
        from_name["env_id"] = f"ALE/{from_name['env_id']}"
    settings = from_name | settings
    if not settings.keys() >= {"env_id", "exp_name", "seed"}:
        raise ValueError("neither its log nor its name gives the game, the algorithm and the seed")

    episodes = pd.DataFrame(scalars["charts/episodic_return"], columns=["global_step", "episodic_return"], dtype=float)
    if not episodes["global_step"].is_monotonic_increasing:
        raise ValueError("its steps start over, so it holds more than one run")
    q_steps, q_values = np.array([(-1, np.nan), *scalars["losses/q_values"]]).T
    episodes["q_value"] = q_values[np.searchsorted(q_steps, episodes["global_step"], side="right") - 1]

    # CleanRL writes no mark of completion. A finished run's log stops within one logging interval of its length.
    logged = [0, *(step for step, _ in scalars["charts/SPS"] or scalars["charts/episodic_return"])][-20:]
    steps = int(settings.get("total_timesteps", max(logged[-1], episodes["global_step"].max())))
    finished = True
    if "total_timesteps" not in settings:
        text = f"{folder} does not record its planned length, and is taken as finished at step {steps:,}."
        notes.append(Note(text, "runs without a planned length"))
    elif steps - logged[-1] > max(np.diff(logged[1:] or logged), default=0):
        if not keep_unfinished:
            raise ValueError(f"it is unfinished, at step {logged[-1]:,} of {steps:,}")
        steps, finished = logged[-1], False
    game, algorithm, seed = settings["env_id"], settings["exp_name"], settings["seed"]
    return Result(game, algorithm, seed, str(folder), np.nan, steps, episodes, settings, finished, folder=folder)
