"""Read tags from the runs' TensorBoard logs for --scalars. Only one log is in memory at a time, and only its bins stay."""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.util.tensor_util import make_ndarray
from tqdm import tqdm

from mmdqn_tools.report.bins import bin_edges, bin_means, by_seed, over_seeds
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.cleanrl import EVENT_FILES, events, events_holding
from mmdqn_tools.report.result import Result, grouped

RESTART = Event(session_log=SessionLog(status=SessionLog.START)).SerializeToString()
COLUMNS = ["game", "algorithm", "tag", "step", "mean", "lowest", "highest", "seeds"]


def as_logged(tag: str) -> bytes:
    return Summary.Value(tag=tag).SerializeToString()


def scalar_of(value: Any) -> float | None:
    """None for text, a histogram and the like. A writer's `new_style` keeps a scalar as a tensor."""
    if value.HasField("simple_value"):
        return value.simple_value
    return float(make_ndarray(value.tensor)) if value.metadata.plugin_data.plugin_name == "scalars" else None


def read_tags(folder: Path, tags: Sequence[str]) -> dict[str, np.ndarray]:
    """Each tag's rows of step and value. As in TensorBoard, a restart drops what was logged from its step on."""
    points: dict[str, list[tuple[int, float]]] = {tag: [] for tag in tags}
    for event in events_holding(folder, [RESTART, *map(as_logged, tags)]):
        if event.HasField("session_log") and event.session_log.status == SessionLog.START:
            points = {tag: [point for point in points[tag] if point[0] < event.step] for tag in tags}
        for value in event.summary.value:
            if value.tag in points and (scalar := scalar_of(value)) is not None:
                points[value.tag].append((event.step, scalar))
    return {tag: np.array(rows, float).reshape(-1, 2) for tag, rows in points.items()}


def logged_tags(runs: Sequence[Result]) -> Iterator[str]:
    """From one run of each algorithm and version of its script, as a log takes a second to read."""
    for alike in grouped(runs, lambda run: (run.algorithm, run.script_hash)).values():
        assert alike[0].folder
        with contextlib.suppress(ValueError):  # a damaged log still gives the tags before the damage
            for event in events(alike[0].folder):
                yield from (value.tag for value in event.summary.value if scalar_of(value) is not None)


def refuse_tag(tag: str, runs: Sequence[Result]) -> None:
    known = ", ".join(sorted(set(logged_tags(runs)))) or "none"
    sys.exit(f"error: --scalars {tag}: no run that counts has such a scalar in its reported steps; there are {known}")


def logs_of(run: Result) -> list[Path]:
    return sorted(run.folder.glob(EVENT_FILES)) if run.folder else []


def binned_tags(run: Result, tags: Sequence[str], edges: np.ndarray, notes: list[str]) -> dict[str, np.ndarray]:
    """The mean in each bin, of those tags that the run has."""
    assert run.folder
    try:
        logged = read_tags(run.folder, tags)
    except (OSError, ValueError) as error:
        notes.append(Note(f"{run.source} is left out of --scalars: {error}.", "unreadable TensorBoard logs"))
        return {}
    binned = {}
    for tag, points in logged.items():
        steps, values = points[points[:, 0] <= run.steps].T
        finite = np.isfinite(values)
        if not finite.all():
            text = (
                f"{run.source}: {np.sum(~finite):,} value(s) of {tag} are NaN or infinite, the first at step "
                f"{steps[~finite][0]:,.0f}, and are not drawn."
            )
            notes.append(Note(text, "scalars that are not finite"))
        if len(steps):
            binned[tag] = bin_means(steps[finite], values[finite], edges)
    return binned


def note_absent(tag: str, results: Sequence[Result], having: set[Result], notes: list[str]) -> None:
    absent = []
    for algorithm, runs in grouped(results, lambda run: run.algorithm).items():
        lacking = [run.source for run in runs if run not in having]
        absent += [f"every run of {algorithm}"] if len(lacking) == len(runs) else lacking
    if absent:
        notes.append(f"Left out of the figure of {tag}, for lack of that tag in a TensorBoard log: {', '.join(absent)}.")


def scalars_table(results: Sequence[Result], tags: Sequence[str], notes: list[str]) -> pd.DataFrame:
    """A row for each game, algorithm, tag and bin, with the mean over seeds and their range."""
    tags, runs = list(dict.fromkeys(tags)), [run for run in results if logs_of(run)]
    if not runs:
        sys.exit(f"error: --scalars needs TensorBoard logs ({EVENT_FILES}), and no run that counts has one")
    for tag in tags:  # before the slow part
        if not any(as_logged(tag) in log.read_bytes() for run in runs for log in logs_of(run)):
            refuse_tag(tag, runs)
    tables, having = [], defaultdict(set)
    cells = grouped(runs, lambda run: (run.game, run.algorithm))
    for (game, algorithm), cell in tqdm(cells.items(), "TensorBoard logs", unit="curve", leave=False, disable=None):
        edges = bin_edges(cell)
        binned = {run: binned_tags(run, tags, edges, notes) for run in cell}
        for tag in tags:
            if own := [run for run in cell if tag in binned[run]]:
                having[tag].update(own)
                curve = over_seeds(by_seed([binned[run][tag] for run in own], edges))
                tables.append(curve.assign(game=game, algorithm=algorithm, tag=tag)[COLUMNS])
    for tag in tags:
        if not having[tag]:
            refuse_tag(tag, runs)
        note_absent(tag, results, having[tag], notes)
    return pd.concat(tables, ignore_index=True)
