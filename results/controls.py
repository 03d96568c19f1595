"""A table of each algorithm's return, predicted Q and diagnostics on one game, with a value for each seed."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import tyro

from mmdqn_tools.games import game_name
from mmdqn_tools.report.diagnostics import AGE_IN_STEPS, measures_of
from mmdqn_tools.report.labels import default_label
from mmdqn_tools.report.read.folders import read_folders
from mmdqn_tools.report.result import Result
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
    full = run.settings["learning_starts"] + run.settings["memory_size"] * run.settings["target_network_frequency"]
    return measures_of(run, []).loc[full:, "shift"].dropna()


def values(run: Result, window: int) -> dict[str, float]:
    run.window = window
    late = run.late_episodes().mean()
    found = {"Return": late["episodic_return"], "Predicted Q": late["q_value"], "Shift": shifts(run).mean()}
    if run.diagnostics is not None:  # the last snapshot is left out, as it can come just after the one before
        late = measures_of(run, []).loc[run.steps - window + 1 : run.steps - 1].mean()
        found |= {"Target's age in steps": late[AGE_IN_STEPS], "Overestimation": late["overestimation"]}
    return found


def cells(seeds: Sequence[Result], window: int) -> list[str]:
    table = pd.DataFrame([values(run, window) for run in seeds], columns=list(FORMATS))
    return ["" if table[key].isna().all() else ", ".join(f"{x:{form}}" for x in table[key]) for key, form in FORMATS.items()]


def main(args: Args) -> None:
    notes: list[str] = []
    found = [run for run in read_folders(args.runs, notes) if run.finished and game_name(run.game) == game_name(args.game)]
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
    found.sort(key=lambda run: int(run.seed))
    seeds = {name: [run for run in found if run.algorithm == name] for name in args.algorithms}
    if absent := [name for name in seeds if not seeds[name]]:
        sys.exit(f"error: {args.runs} has no finished run of {', '.join(absent)} on {args.game}")
    print_header(["Algorithm", *FORMATS])
    for name, runs in seeds.items():
        print_row(default_label(name), cells(runs, args.final_window))
    for name, runs in seeds.items():
        if every_shift := [shift for run in runs for shift in shifts(run)]:
            negative = sum(shift < 0 for shift in every_shift)
            print(f"The shift of {default_label(name)} is negative in {negative} of {len(every_shift)} snapshots.")


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
