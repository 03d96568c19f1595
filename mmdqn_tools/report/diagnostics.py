"""Gather the runs' diagnostics over their seeds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mmdqn_tools import grouped
from mmdqn_tools.report.bins import POINT, STORED_AS, Band, over_seeds
from mmdqn_tools.report.notes import Note, counted
from mmdqn_tools.report.result import Result, cells_of

AGE_IN_STEPS = "mean_target_age_steps"
COLUMNS = ["game", "algorithm", "measure", *POINT]


def age_in_steps(run: Result, notes: list[str]) -> pd.Series:
    """The target's age, averaged over the period between two of its updates.

    diagnostics.csv has it in periods, in which runs with different periods do not compare.
    """
    assert run.diagnostics is not None
    age = run.diagnostics["target_age"]
    period = run.settings.get("target_network_frequency")
    if not period:
        if age.notna().any():
            reason = "config.json has no target_network_frequency"
            text = f"{run.source}: its target's age is left out, as {reason}."
            notes.append(Note(text, "runs without a target period"))
        return pd.Series(np.nan, index=age.index)

    steps = age.index.to_numpy()
    since_update = steps % float(period)
    mean_age = (age + 0.5) * float(period) - since_update

    last_update = steps - since_update
    has_updated = last_update > run.settings.get("learning_starts", 0)
    return mean_age.where(has_updated)  # until then there are no periods


def measures_of(run: Result, notes: list[str]) -> pd.DataFrame:
    """The run's diagnostics by step, with the target's age in steps and with its shift."""
    assert run.diagnostics is not None
    measures = run.diagnostics.rename(columns={"target_age": AGE_IN_STEPS})
    measures[AGE_IN_STEPS] = age_in_steps(run, notes)
    measures["shift"] = measures["target_gap"] - measures.get("newest_gap", np.nan)
    return measures


def how_measured(run: Result) -> str:
    return ", ".join(f"{name} {value}" for name, value in sorted(run.diagnosed_with.items()))


def note_mixed_settings(runs: Sequence[Result], notes: list[str]) -> None:
    """An agent that plays with more random actions realises a lower return."""
    recorded = [run for run in runs if run.diagnosed_with]
    kinds = []
    for how, alike in grouped(recorded, how_measured).items():
        kinds.append(f"{counted(len(alike), 'run')} with {how}, such as {alike[0].source}")
    if len(kinds) > 1:
        text = "Diagnostics that were measured with different settings are drawn together"
        notes.append(f"{text}: {'; '.join(kinds)}.")


def seeds_by_measure(runs: Sequence[Result], notes: list[str]) -> dict[str, list[pd.Series]]:
    """For each measure, the values of those runs that have any."""
    found: dict[str, list[pd.Series]] = {}
    for run in runs:
        for measure, values in measures_of(run, notes).items():
            seeds = found.setdefault(str(measure), [])  # in the order of the columns
            if values.notna().any():
                seeds.append(values.dropna())
    return {measure: seeds for measure, seeds in found.items() if seeds}


def lines_of(
    game: str,
    algorithm: str,
    runs: Sequence[Result],
    band: Band,
    notes: list[str],
) -> list[pd.DataFrame]:
    """The points of each measure, over the seeds of one algorithm on one game."""
    lines = []
    undrawn = []
    is_uneven = False
    for measure, seeds in seeds_by_measure(runs, notes).items():
        points = over_seeds(seeds, band)
        lines.append(points.assign(game=game, algorithm=algorithm, measure=measure))
        if points.empty:
            undrawn.append(measure)
        covers_every_seed = all(seed.index.isin(points["step"]).all() for seed in seeds)
        if len(seeds) < len(runs) or not covers_every_seed:
            is_uneven = True

    if undrawn:
        reason = "its seeds were measured in no common span of steps"
        text = f"{algorithm} has no line of {', '.join(undrawn)} on {game}: {reason}."
        notes.append(Note(text, "diagnostics that cannot be drawn"))
    elif is_uneven:
        text = f"The seeds of {algorithm} on {game} have uneven diagnostics."
        effect = "A line ends where one of its seeds does."
        notes.append(Note(f"{text} {effect}", "diagnostics with uneven seeds"))
    return lines


def diagnostics_table(runs: Sequence[Result], band: Band, notes: list[str]) -> pd.DataFrame:
    """A row for each game, algorithm, measure and step."""
    note_mixed_settings(runs, notes)
    lines = []
    for (game, algorithm), cell in cells_of(runs).items():
        lines += lines_of(game, algorithm, cell, band, notes)
    table = pd.concat(lines, ignore_index=True) if lines else pd.DataFrame(columns=COLUMNS)
    return table[COLUMNS].rename(columns=STORED_AS)
