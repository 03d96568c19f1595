"""Read tags from the runs' TensorBoard logs for --scalars. Only one log is in memory at a time, and only its bins stay."""

import contextlib
import re
import sys
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from tqdm import tqdm

from mmdqn_tools import UserError, events, grouped
from mmdqn_tools.report.bins import POINT, STORED_AS, Band, bin_edges, bin_means, no_curve_note, over_seeds
from mmdqn_tools.report.notes import Note, counted, summed_up
from mmdqn_tools.report.read.cleanrl import reaches, read_log
from mmdqn_tools.report.result import Result, cells_of

COLUMNS = ["game", "algorithm", "tag", *POINT]


def refuse_tag(tag: str, runs: Sequence[Result]) -> None:
    """The tags are those of one run of each algorithm and version of its script, as a log takes a second to read."""
    tags: set[str] = set()
    for first, *_ in grouped(runs, lambda run: (run.algorithm, run.config.get("script_hash"))).values():
        assert first.folder
        with contextlib.suppress(ValueError):  # a damaged log still gives the tags before the damage
            for event in events.decoded(first.folder):
                tags.update(value.tag for value in event.summary.value if events.scalar_of(value) is not None)
    known = ", ".join(sorted(tags)) or "none"
    sys.exit(f"error: --scalars {tag}: no run that counts has such a scalar in its reported steps; there are {known}")


def check_event_files(run: Result, logged: dict[str, np.ndarray]) -> None:
    """A run of these scripts logs each episode in both places, so its episodes.csv vouches for its TensorBoard log."""
    assert run.episodes is not None and run.folder
    endings = {file.suffix[1:] for file in events.files(run.folder)}
    if any(re.fullmatch(r"[0-9a-f]{32}", ending) for ending in endings - {run.config.get("id")}):
        raise UserError("the name of one of its TensorBoard files ends in another run's id")
    returns, speeds = logged[events.RETURN], logged[events.SPEED][:, 0]
    episodes = returns[returns[:, 0] <= run.steps]
    expected = run.episodes[["global_step", "episodic_return"]].to_numpy()
    if len(episodes) > len(expected) or not np.array_equal(episodes.astype("f4"), expected[: len(episodes)].astype("f4")):
        raise UserError("its TensorBoard log has other episodes than its episodes.csv, so it is another run's or incomplete")
    if len(episodes) < len(expected) or (len(speeds) > 1 and not reaches(speeds, run.steps)):
        end = np.append(episodes[:, 0], speeds).max(initial=0)
        raise UserError(f"its TensorBoard log was cut short, near step {end:,.0f} of {run.steps:,}")


def binned_tags(run: Result, tags: Sequence[str], edges: np.ndarray, notes: list[str]) -> dict[str, pd.Series] | None:
    """The mean in each bin, of those tags that the run has. None if its log cannot be used."""
    assert run.folder
    try:
        logged = read_log(run.folder, tags)
        if run.config:
            check_event_files(run, logged)
    except ValueError as error:
        notes.append(Note(f"{run.source} is left out of --scalars: {error}.", "unusable TensorBoard logs"))
        return None
    binned = {}
    for tag in tags:
        steps, values = logged[tag][logged[tag][:, 0] <= run.steps].T
        finite = np.isfinite(values)
        if not finite.all():
            where = f"at {counted(int(np.sum(~finite)), 'step')}, first at step {steps[~finite][0]:,.0f}"
            text = f"{run.source}: {tag} is NaN or infinite {where}, and is not drawn there."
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


def scalars_table(results: Sequence[Result], tags: Sequence[str], bins: int, band: Band, notes: list[str]) -> pd.DataFrame:
    """A row for each game, algorithm, tag and bin, with the mean over seeds and its band."""
    logs = {run: files for run in results if run.folder and (files := events.files(run.folder))}
    tags, runs = list(dict.fromkeys(tags)), list(logs)
    if not runs:
        sys.exit("error: --scalars needs TensorBoard logs, and no run that counts has one")
    for tag in tags:  # before the slow part
        if not any(events.as_logged(tag) in log.read_bytes() for run in runs for log in logs[run]):
            refuse_tag(tag, runs)
    tables, having, unusable = [], defaultdict(set), set()
    for (game, algorithm), cell in tqdm(cells_of(runs).items(), "TensorBoard logs", unit="curve", leave=False, disable=None):
        edges = bin_edges(cell, bins)
        binned = {run: means for run in cell if (means := binned_tags(run, tags, edges, notes)) is not None}
        unusable.update(set(cell) - set(binned))
        for tag in tags:
            if own := [run for run in binned if tag in binned[run]]:
                having[tag].update(own)
                seeds = [binned[run][tag] for run in own]
                curve = over_seeds(seeds, band)
                if curve.empty:
                    notes.append(no_curve_note(f"curve of {tag}", game, algorithm, seeds))
                tables.append(curve.assign(game=game, algorithm=algorithm, tag=tag)[COLUMNS])
    for tag in tags:
        if not having[tag] and unusable:
            sys.exit("\n  ".join([f"error: --scalars {tag}: no usable log has such a scalar.", *summed_up(notes)]))
        if not having[tag]:
            refuse_tag(tag, runs)
        note_absent(tag, [run for run in results if run not in unusable], having[tag], notes)
    return pd.concat(tables, ignore_index=True).rename(columns=STORED_AS)
