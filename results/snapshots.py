"""A table of each diagnosed run on one game, finished or not, with a column for each snapshot."""

import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import tyro

from mmdqn_tools.report.diagnostics import AGE_IN_STEPS, measures_of
from mmdqn_tools.report.labels import default_label
from mmdqn_tools.report.result import Result
from results.logs import read_runs_on
from results.markdown import print_header, print_row

# The title and the format of each row.
ROWS = {
    "score": ("Score", "z,.0f"),
    "predicted_q": ("Predicted Q", "z.2f"),
    "overestimation": ("Overestimation", "z.2f"),
    AGE_IN_STEPS: ("Target's age in steps", ",.0f"),
    "shift": ("Shift", "z.3f"),
    "older_share_conv1": ("Older share of conv1", ".2%"),
    "older_share_conv2": ("Older share of conv2", ".2%"),
    "older_share_conv3": ("Older share of conv3", ".2%"),
    "older_share_hidden": ("Older share of hidden", ".2%"),
    "older_share_output": ("Older share of output", ".2%"),
}


@dataclass
class Args:
    runs: tyro.conf.Positional[Path]  # a folder of runs; those without diagnostics are left out
    game: str = "BeamRider"


def cell(value: float, form: str) -> str:
    if pd.isna(value):
        return ""
    return format(value, form)


def print_table(run: Result) -> None:
    measures = measures_of(run, []).dropna(axis="columns", how="all")
    name = f"{default_label(run.algorithm)}, seed {run.seed}"
    steps = [f"{step:,.0f}" for step in measures.index]
    print_header([name, *steps])
    for column, (title, form) in ROWS.items():
        if column in measures:
            cells = [cell(value, form) for value in measures[column]]
            print_row(title, cells)
    print()


def main(args: Args) -> None:
    diagnosed = [run for run in read_runs_on(args.game, args.runs) if run.diagnostics is not None]
    if not diagnosed:
        sys.exit(f"error: {args.runs} has no diagnosed run on {args.game}")
    for run in diagnosed:
        print_table(run)


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
