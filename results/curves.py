"""Compare the runs on one game, finished or not: a table of their scores at equal steps, and a figure."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib.style
import pandas as pd
import tyro
from matplotlib.figure import Figure

from mmdqn_tools.games import game_name
from mmdqn_tools.report.figures.layout import STYLE, new_figure, set_ticks, styles
from mmdqn_tools.report.labels import choose_labels, default_label
from mmdqn_tools.report.result import Result
from mmdqn_tools.report.study import algorithms_of
from results.logs import read_runs_on
from results.markdown import print_header, print_row


@dataclass
class Args:
    runs: tyro.conf.Positional[Path]  # a folder of runs
    game: str = "Pong"  # other games' runs are left out
    steps: tuple[int, ...] = (*range(100_000, 1_000_000, 100_000), 1_500_000, 1_999_872)  # the table's columns
    last: int = 20  # episodes in each mean
    figure: Path | None = None  # draw the means into this .png or .pdf, up to the last column that all runs reached


def running_means(run: Result, last: int) -> pd.DataFrame:
    """By step, over the episodes that have ended until then. Q skips those from before learning began."""
    assert run.episodes is not None
    return run.episodes.set_index("global_step").rolling(last, min_periods=1).mean()


def score_at(run: Result, step: int, last: int) -> str:
    """Blank if the run had ended by then, or had not yet completed an episode."""
    scores = running_means(run, last).loc[:step, "episodic_return"]
    if step > run.steps or scores.empty:
        return ""
    return f"{scores.iloc[-1]:z.1f}"


def print_table(runs: Sequence[Result], steps: Sequence[int], last: int) -> None:
    print_header(["Algorithm", "Seed", *(f"{step:,}" for step in steps)])
    for run in runs:
        scores = [score_at(run, step, last) for step in steps]
        print_row(default_label(run.algorithm), [run.seed, *scores])


def last_shared_step(runs: Sequence[Result], steps: Sequence[int]) -> int:
    """The last of `steps` that every run reached. A longer curve would flatter the run that went on."""
    shortest = min(run.steps for run in runs)
    reached = [step for step in steps if step <= shortest]
    return max(reached, default=shortest)


def draw(runs: Sequence[Result], game: str, last: int, until: int) -> Figure:
    labels = choose_labels(algorithms_of(runs))
    style = {name: line | {"marker": ""} for name, line in styles(labels, {}).items()}
    figure = new_figure(5, 1.9, style)
    titles = {"episodic_return": f"{game}: mean of {last} episodes", "q_value": "Predicted Q"}
    for ax, (column, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for run in runs:
            means = running_means(run, last).loc[:until, column]
            ax.plot(means, **style[run.algorithm])
        ax.set(title=title, xlabel="Steps", xlim=(0, until))
        set_ticks(ax, 5)
    return figure


def has_an_episode(run: Result) -> bool:
    return run.episodes is not None and not run.episodes.empty


def main(args: Args) -> None:
    if args.last < 1:
        sys.exit(f"error: --last must be at least 1, not {args.last}")
    game = game_name(args.game)
    runs = [run for run in read_runs_on(game, args.runs) if has_an_episode(run)]
    if not runs:
        sys.exit(f"error: no run in {args.runs} has logged an episode of {game}")
    order = algorithms_of(runs)
    runs.sort(key=lambda run: order.index(run.algorithm))

    print_table(runs, args.steps, args.last)
    if args.figure:
        until = last_shared_step(runs, args.steps)
        with matplotlib.style.context(["default", STYLE]):
            draw(runs, game, args.last, until).savefig(args.figure)


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
