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


def measures_of(run: Result, notes: list[str]) -> pd.DataFrame:
    """With the target's age in steps, averaged over a period: in periods, runs of different periods do not compare."""
    assert run.diagnostics is not None
    age = run.diagnostics["target_age"]
    period = float(run.settings.get("target_network_frequency") or np.nan)
    if np.isnan(period) and age.notna().any():
        text = f"{run.source}: its target's age is left out, as config.json has no target_network_frequency."
        notes.append(Note(text, "runs without a target period"))
    steps = age.index.to_numpy()
    since_update = steps % period
    has_updated = steps - since_update > run.settings.get("learning_starts", 0)  # until then there are no periods
    measures = run.diagnostics.assign(target_age=((age + 0.5) * period - since_update).where(has_updated))
    measures["shift"] = measures["target_gap"] - measures.get("newest_gap", np.nan)
    return measures.rename(columns={"target_age": AGE_IN_STEPS})


def note_mixed_settings(runs: Sequence[Result], notes: list[str]) -> None:
    """An agent that plays with more random actions realises a lower return."""
    recorded = (run for run in runs if run.diagnosed_with)
    groups = grouped(recorded, lambda run: ", ".join(f"{name} {value}" for name, value in sorted(run.diagnosed_with.items())))
    if len(groups) > 1:
        kinds = [f"{counted(len(alike), 'run')} with {how}, such as {alike[0].source}" for how, alike in groups.items()]
        notes.append(f"Diagnostics that were measured with different settings are drawn together: {'; '.join(kinds)}.")


def diagnostics_table(runs: Sequence[Result], band: Band, notes: list[str]) -> pd.DataFrame:
    note_mixed_settings(runs, notes)
    tables = []
    for (game, algorithm), cell in cells_of(runs).items():
        measured = [measures_of(run, notes) for run in cell]
        is_uneven = False
        undrawn = []
        for measure in dict.fromkeys(name for seed in measured for name in seed):
            if seeds := [seed[measure].dropna() for seed in measured if measure in seed and seed[measure].notna().any()]:
                points = over_seeds(seeds, band)
                if points.empty:
                    undrawn.append(measure)
                tables.append(points.assign(game=game, algorithm=algorithm, measure=measure))
                is_uneven |= len(seeds) < len(cell) or any(not seed.index.isin(points["step"]).all() for seed in seeds)
        if undrawn:
            reason = "its seeds were measured in no common span of steps"
            text = f"{algorithm} has no line of {', '.join(undrawn)} on {game}: {reason}."
            notes.append(Note(text, "diagnostics that cannot be drawn"))
        elif is_uneven:
            text = f"The seeds of {algorithm} on {game} have uneven diagnostics. A line ends where one of its seeds does."
            notes.append(Note(text, "diagnostics with uneven seeds"))
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)
    return table[COLUMNS].rename(columns=STORED_AS)
