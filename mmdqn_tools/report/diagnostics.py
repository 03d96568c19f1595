"""Gather the runs' diagnostics over their seeds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mmdqn_tools.report.notes import Note, counted
from mmdqn_tools.report.result import Result, grouped

AGE_IN_STEPS = "mean_target_age_steps"
TABLE_COLUMNS = ["game", "algorithm", "measure", "step", "mean", "lowest", "highest", "seeds"]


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


def over_seeds(seeds: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """A row for each measure and step. A seed that lacks a step is interpolated there, but never beyond its own rows."""
    steps = np.unique(np.concatenate([seed.index for seed in seeds]))
    names = list(dict.fromkeys(name for seed in seeds for name in seed))
    aligned = [seed.reindex(steps, columns=names).interpolate("index", limit_area="inside").to_numpy() for seed in seeds]
    measured = np.any([seed.reindex(steps, columns=names).notna() for seed in seeds], axis=0)
    name_index, step_index = np.nonzero(measured.T)
    values = np.array(aligned)[:, step_index, name_index]  # seeds × rows
    return pd.DataFrame(
        {
            "measure": np.array(names)[name_index],
            "step": steps[step_index].astype(int),
            "mean": np.nanmean(values, axis=0),
            "lowest": np.nanmin(values, axis=0),
            "highest": np.nanmax(values, axis=0),
            "seeds": np.isfinite(values).sum(axis=0),
        }
    )


def note_mixed_settings(runs: Sequence[Result], notes: list[str]) -> None:
    """An agent that plays with more random actions realises a lower return."""
    recorded = (run for run in runs if run.diagnosed_with)
    groups = grouped(recorded, lambda run: ", ".join(f"{name} {value}" for name, value in sorted(run.diagnosed_with.items())))
    if len(groups) > 1:
        kinds = [f"{counted(len(alike), 'run')} with {how}, such as {alike[0].source}" for how, alike in groups.items()]
        notes.append(f"Diagnostics that were measured with different settings are drawn together: {'; '.join(kinds)}.")


def diagnostics_table(runs: Sequence[Result], notes: list[str]) -> pd.DataFrame:
    note_mixed_settings(runs, notes)
    tables = []
    for (game, algorithm), cell in grouped(runs, lambda run: (run.game, run.algorithm)).items():
        table = over_seeds([measures_of(run, notes) for run in cell])
        if (table["seeds"] < len(cell)).any():
            text = f"The diagnostics of {algorithm} on {game} rest on fewer than its {len(cell)} seeds at some steps."
            notes.append(Note(text, "diagnostics with uneven seeds"))
        tables.append(table.assign(game=game, algorithm=algorithm)[TABLE_COLUMNS])
    return pd.concat(tables, ignore_index=True)
