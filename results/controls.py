"""A table of each algorithm's return, predicted Q and diagnostics on one game, with a value for each seed."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import tyro

from mmdqn_tools import grouped
from mmdqn_tools.report.diagnostics import AGE_IN_STEPS, measures_of
from mmdqn_tools.report.labels import default_label
from mmdqn_tools.report.result import Result
from results.logs import read_runs_on
from results.markdown import print_header, print_row

FORMATS = {"Return": "z.1f", "Predicted Q": "z.2f", "Target's age in steps": ".0f", "Overestimation": "z.2f", "Shift": "z.3f"}


@dataclass
class Args:
    runs: tyro.conf.Positional[Path]  # a folder of runs; the unfinished ones are left out
    algorithms: tuple[str, ...]  # a row for each of these
    game: str = "Breakout"
    final_window: int = 50_000  # all but the shift are means over this many last steps


def shifts(run: Result) -> pd.Series:
    """Of the snapshots at which the memory of copies is full."""
    if run.diagnostics is None or "memory_size" not in run.settings:
        return pd.Series(dtype=float)
    steps_to_fill = run.settings["memory_size"] * run.settings["target_network_frequency"]
    first_step = run.settings["learning_starts"] + steps_to_fill
    return measures_of(run, []).loc[first_step:, "shift"].dropna()


def values(run: Result, window: int) -> dict[str, float]:
    run.window = window
    episodes = run.late_episodes().mean()
    found = {
        "Return": episodes["episodic_return"],
        "Predicted Q": episodes["q_value"],
        "Shift": shifts(run).mean(),
    }
    if run.diagnostics is not None:
        first_step = run.steps - window + 1
        last_step = run.steps - 1  # the last snapshot is left out, as it can come just after the one before
        snapshots = measures_of(run, []).loc[first_step:last_step].mean()
        found["Target's age in steps"] = snapshots[AGE_IN_STEPS]
        found["Overestimation"] = snapshots["overestimation"]
    return found


def cell(of_each_seed: pd.Series, form: str) -> str:
    if of_each_seed.isna().all():
        return ""
    return ", ".join(format(value, form) for value in of_each_seed)


def cells(seeds: Sequence[Result], window: int) -> list[str]:
    table = pd.DataFrame([values(run, window) for run in seeds], columns=list(FORMATS))
    return [cell(table[column], form) for column, form in FORMATS.items()]


def print_signs_of_shifts(algorithm: str, seeds: Sequence[Result]) -> None:
    every_shift = pd.concat([shifts(run) for run in seeds])
    if not every_shift.empty:
        negative = every_shift[every_shift < 0]
        label = default_label(algorithm)
        print(f"The shift of {label} is negative in {len(negative)} of {len(every_shift)} snapshots.")


def main(args: Args) -> None:
    finished = [run for run in read_runs_on(args.game, args.runs) if run.finished]
    finished.sort(key=lambda run: int(run.seed))
    seeds_of = grouped(finished, lambda run: run.algorithm)
    absent = [name for name in args.algorithms if not seeds_of[name]]
    if absent:
        sys.exit(f"error: {args.runs} has no finished run of {', '.join(absent)} on {args.game}")

    print_header(["Algorithm", *FORMATS])
    for name in args.algorithms:
        print_row(default_label(name), cells(seeds_of[name], args.final_window))
    for name in args.algorithms:
        print_signs_of_shifts(name, seeds_of[name])


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
