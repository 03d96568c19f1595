"""Score and predicted Q of each run on one game, finished or not and as far as it has come: a table and a figure."""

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
from mmdqn_tools.report.labels import default_label
from mmdqn_tools.report.read.folders import read_folders
from mmdqn_tools.report.result import Result
from mmdqn_tools.report.study import algorithms_of


@dataclass
class Args:
    runs: tyro.conf.Positional[Path]  # a folder of runs
    game: str = "Pong"  # other games' runs are left out
    last: int = 20  # games in each mean
    figure: Path | None = None  # draw the means over training into this .png or .pdf


def running_means(run: Result, last: int) -> pd.DataFrame:
    """By step, over the games that have ended until then. Q skips those from before learning began."""
    assert run.episodes is not None
    return run.episodes.set_index("global_step").rolling(last, min_periods=1).mean()


def print_table(runs: Sequence[Result], last: int) -> None:
    print(f"| Algorithm | Seed | Steps | Score of the last {last} playthroughs | Their predicted Q |\n|---|---|---|---|---|")
    for run in runs:
        planned = "" if run.finished else f" of {run.settings['total_timesteps']:,}"
        end = running_means(run, last).iloc[-1]
        cells = [default_label(run.algorithm), run.seed, f"{run.steps:,}{planned}"]
        print("|", " | ".join([*cells, f"{end['episodic_return']:.1f}", f"{end['q_value']:.2f}"]), "|")


def draw(runs: Sequence[Result], game: str, last: int) -> Figure:
    style = {name: line | {"marker": ""} for name, line in styles(algorithms_of(runs)).items()}
    figure = new_figure(5, 1.9, style)
    titles = {"episodic_return": f"{game}: mean of {last} playthroughs", "q_value": "Predicted Q"}
    for ax, (column, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for run in runs:
            ax.plot(running_means(run, last)[column], **style[run.algorithm])
        ax.set(title=title, xlabel="Steps", xlim=(0, None))
        set_ticks(ax, 5)
    return figure


def main(args: Args) -> None:
    if args.last < 1:
        sys.exit(f"error: --last must be at least 1, not {args.last}")
    notes: list[str] = []
    game = game_name(args.game)
    found = read_folders(args.runs, notes)
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
    played = [run for run in found if game_name(run.game) == game and run.episodes is not None and len(run.episodes)]
    runs = [run for name in algorithms_of(played) for run in played if run.algorithm == name]
    if not runs:
        sys.exit(f"error: no run in {args.runs} has logged a game of {game}")
    print_table(runs, args.last)
    if args.figure:
        with matplotlib.style.context(["default", STYLE]):
            draw(runs, game, args.last).savefig(args.figure)


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
