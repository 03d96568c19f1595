"""Read tags from the runs' TensorBoard logs for --scalars.

Only one log is in memory at a time, and only its bins stay.
"""

import contextlib
import re
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NoReturn

import numpy as np
import pandas as pd
from tqdm import tqdm

from mmdqn_tools import UserError, events, grouped
from mmdqn_tools.report.bins import POINT, STORED_AS, Band, bin_edges, bin_means, no_curve_note, over_seeds
from mmdqn_tools.report.notes import Note, counted, summed_up
from mmdqn_tools.report.read.cleanrl import reaches, steps_of, values_of
from mmdqn_tools.report.result import Result, cells_of

COLUMNS = ["game", "algorithm", "tag", *POINT]
RUN_ID = re.compile(r"[0-9a-f]{32}")  # a script ends the name of each event file with its run's id

Binned = dict[str, pd.Series]  # one run's mean in each bin, by tag


def refuse_tag(tag: str, runs: Sequence[Result]) -> NoReturn:
    """List the tags of only one run of each algorithm and version of its script, as a log takes a second to read."""
    tags: set[str] = set()
    for alike in grouped(runs, lambda run: (run.algorithm, run.config.get("script_hash"))).values():
        folder = alike[0].folder
        assert folder
        with contextlib.suppress(UserError):
            tags |= events.scalar_tags(folder)

    known = ", ".join(sorted(tags)) or "none"
    problem = "no run that counts has such a scalar in its reported steps"
    sys.exit(f"error: --scalars {tag}: {problem}; there are {known}")


def mentions(run: Result, tag: str) -> bool:
    """Whether the tag occurs in the run's log. This decodes nothing, so it is quick."""
    assert run.folder
    return any(events.as_logged(tag) in path.read_bytes() for path in events.files(run.folder))


def check_file_names(run: Result) -> None:
    assert run.folder
    for path in events.files(run.folder):
        ending = path.suffix.removeprefix(".")
        if RUN_ID.fullmatch(ending) and ending != run.config.get("id"):
            raise UserError("the name of one of its TensorBoard files ends in another run's id")


def lost_episodes(run: Result, returns: Sequence[events.Point]) -> list[float]:
    """The last step of each episode that episodes.csv has and the log lacks. Raise UserError if the log has others."""
    assert run.episodes is not None
    scores = run.episodes["episodic_return"].to_numpy(np.float32)  # as TensorBoard keeps them
    expected = Counter(zip(run.episodes["global_step"].tolist(), scores.tolist(), strict=True))
    logged = Counter((point.step, point.value) for point in returns)

    if logged - expected:
        raise UserError("its TensorBoard log has other episodes than its episodes.csv, so it may be another run's")
    return [step for step, _ in (expected - logged).elements()]


def check_against_episodes(run: Result, log: events.Log) -> int:
    """How many episodes the log lacks. Raise UserError if it is another run's, or stops early.

    A run of these scripts logs each episode in both places, so its episodes.csv vouches for its TensorBoard log.
    """
    check_file_names(run)
    returns = [point for point in log.points[events.RETURN] if point.step <= run.steps]
    lost = lost_episodes(run, returns)

    speed_steps = steps_of(log.points[events.SPEED])
    end = np.append(steps_of(returns), speed_steps).max(initial=0)
    if len(speed_steps) > 1:
        stops_early = not reaches(speed_steps, run.steps)
    else:
        stops_early = any(step > end for step in lost)
    if stops_early:
        raise UserError(f"its TensorBoard log was cut short, near step {end:,.0f} of {run.steps:,}")
    return len(lost)


def usable_log(run: Result, tags: Sequence[str], notes: list[str]) -> events.Log | None:
    """A log with a gap counts. One that stops early does not, as it would end the curve of all its seeds there."""
    assert run.folder
    try:
        log = events.read_log(run.folder, [*tags, events.RETURN])
        lost = check_against_episodes(run, log) if run.config else 0
    except UserError as error:
        notes.append(Note(f"{run.source} is left out of --scalars: {error}.", "unusable TensorBoard logs"))
        return None

    if log.is_torn or lost:
        text = f"{run.source} has a gap in its TensorBoard log. --scalars uses the points before and after it."
        notes.append(Note(text, "TensorBoard logs with a gap"))
    return log


def binned_tags(run: Result, tags: Sequence[str], edges: np.ndarray, notes: list[str]) -> Binned | None:
    """The mean in each bin, of those tags that the run has. None if its log cannot be used."""
    log = usable_log(run, tags, notes)
    if log is None:
        return None

    binned = {}
    for tag in tags:
        points = [point for point in log.points[tag] if point.step <= run.steps]
        if not points:
            continue
        steps = steps_of(points)
        values = values_of(points)

        finite = np.isfinite(values)
        if not finite.all():
            bad_steps = steps[~finite]
            where = f"at {counted(len(bad_steps), 'step')}, first at step {bad_steps[0]:,.0f}"
            text = f"{run.source}: {tag} is NaN or infinite {where}, and is not drawn there."
            notes.append(Note(text, "scalars that are not finite"))
        binned[tag] = bin_means(steps[finite], values[finite], edges)
    return binned


def binned_seeds(seeds: Sequence[Result], tags: Sequence[str], bins: int, notes: list[str]) -> dict[Result, Binned]:
    """Those seeds of one game and algorithm whose logs can be used, all in the same bins."""
    edges = bin_edges(seeds, bins)
    usable = {}
    for run in seeds:
        binned = binned_tags(run, tags, edges, notes)
        if binned is not None:
            usable[run] = binned
    return usable


def note_absent(tag: str, results: Sequence[Result], having: Collection[Result], notes: list[str]) -> None:
    absent = []
    for algorithm, runs in grouped(results, lambda run: run.algorithm).items():
        lacking = [run.source for run in runs if run not in having]
        if len(lacking) == len(runs):
            absent.append(f"every run of {algorithm}")
        else:
            absent += lacking

    if absent:
        cause = "for lack of that tag in a TensorBoard log"
        notes.append(f"Left out of the figure of {tag}, {cause}: {', '.join(absent)}.")


def scalars_table(results: Sequence[Result], tags: Sequence[str], bins: int, band: Band, notes: list[str]) -> pd.DataFrame:
    """A row for each game, algorithm, tag and bin, with the mean over seeds and its band."""
    tags = list(dict.fromkeys(tags))
    runs = [run for run in results if run.folder and events.files(run.folder)]
    if not runs:
        sys.exit("error: --scalars needs TensorBoard logs, and no run that counts has one")
    for tag in tags:  # before the slow part
        if not any(mentions(run, tag) for run in runs):
            refuse_tag(tag, runs)

    tables = []
    having: dict[str, set[Result]] = {tag: set() for tag in tags}
    unusable: set[Result] = set()
    cells = tqdm(cells_of(runs).items(), "TensorBoard logs", unit="curve", leave=False, disable=None)
    for (game, algorithm), seeds in cells:
        usable = binned_seeds(seeds, tags, bins, notes)
        unusable.update(run for run in seeds if run not in usable)
        for tag in tags:
            means = {run: binned[tag] for run, binned in usable.items() if tag in binned}
            if not means:
                continue
            having[tag].update(means)
            curves = list(means.values())
            mean_curve = over_seeds(curves, band)
            if mean_curve.empty:
                notes.append(no_curve_note(f"curve of {tag}", game, algorithm, curves))
            tables.append(mean_curve.assign(game=game, algorithm=algorithm, tag=tag)[COLUMNS])

    not_yet_named = [run for run in results if run not in unusable]
    for tag in tags:
        if not having[tag] and unusable:
            problem = f"error: --scalars {tag}: no usable log has such a scalar."
            sys.exit("\n  ".join([problem, *summed_up(notes)]))
        if not having[tag]:
            refuse_tag(tag, runs)
        note_absent(tag, not_yet_named, having[tag], notes)
    return pd.concat(tables, ignore_index=True).rename(columns=STORED_AS)
