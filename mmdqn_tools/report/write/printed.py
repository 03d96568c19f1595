"""A study's tables as a reader sees them, on the page and in LaTeX: labels, headings in words, rounded numbers."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mmdqn_tools.report import settings
from mmdqn_tools.report.figures.choice import SIGN_TEST_GAMES, aggregates
from mmdqn_tools.report.labels import default_label
from mmdqn_tools.report.study import Study

HEADINGS = {
    "top_2": "Top 2",
    "p_value": "Sign test p",
    "large_improvements": "Gains of 50% or more",
    "of_those_first": "Of those, first",
    "second": "Second best",
    "second_score": "Its score",
    "margin_percent": "Margin (%)",
    "iqm": "IQM",
}
FLAGS = {  # those whose own names would puzzle a paper's reader
    "num_envs": "environments",
    "gamma": "discount γ",
    "start_e": "initial ε",
    "end_e": "final ε",
    "tau": "target update rate τ",
    "num_steps": "rollout length",
    "num_minibatches": "minibatches",
    "anneal_lr": "annealed learning rate",
    "max_grad_norm": "gradient norm limit",
    "q_lambda": "λ of the returns",
}


@dataclass
class Printed:
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]  # for each column
    bold: set[tuple[int, int]] = field(default_factory=set)  # (row, column)


def shown(value: object, column: str) -> str:
    if not isinstance(value, float):
        return str(value)
    if pd.isna(value):
        return ""
    if column == "p_value":
        return "< 0.001" if value < 0.001 else f"{value:.{2 if value >= 0.1 else 3}f}"
    return f"{value:z.{3 if column == 'mean_rank' or column == 'hours_per_run' and value < 1 else 2}f}"


def in_words(table: pd.DataFrame, labels: dict[str, str], numbers: Collection[str] = ()) -> Printed:
    """`numbers` names the columns that hold numbers as text."""
    table = table.assign(**{name: table[name].map(labels) for name in ("algorithm", "opponent", "winner") if name in table})
    header = [HEADINGS.get(name, name.replace("_", " ").capitalize()) for name in table]
    rows = [list(map(shown, row, table.columns)) for row in table.itertuples(index=False)]
    return Printed(header, rows, [name in numbers or pd.api.types.is_numeric_dtype(table[name]) for name in table])


def with_interval(value: float, low: float, high: float) -> str:
    """With three decimals, or as many more as it takes to tell the interval's ends apart."""
    if pd.isna(low):
        return f"{value:z.3f}"
    for decimals in range(3, 16):
        form = f"z.{decimals}f"
        if f"{low:{form}}" != f"{high:{form}}":
            break
    return f"{value:{form}} [{low:{form}}, {high:{form}}]"


def with_intervals(table: pd.DataFrame) -> list[str]:
    return [with_interval(value, low, high) for value, low, high in table.to_numpy()]


def score_decimals(scores: pd.Series) -> int:
    """Enough for about four digits of a game's largest score, and more if the best would look like another."""
    largest = scores.abs().max()
    fewest = 0 if largest >= 1000 else 1 if largest >= 10 else 2
    best = np.unique(scores.dropna())[-2:]
    return next((decimals for decimals in range(fewest, 4) if len({f"{x:.{decimals}f}" for x in best}) == len(best)), fewest)


def per_game(study: Study) -> Printed:
    """Mean ± standard deviation, with the best in bold. Games are the rows, or the columns if there are one or two."""
    cells, bold, labels = [], set(), [study.labels[name] for name in study.algorithms]
    for row, (_, means) in enumerate(study.all_means.iterrows()):
        decimals, pairs = score_decimals(means), zip(means, study.spreads.iloc[row], strict=True)
        cells.append([" ± ".join(f"{value:z.{decimals}f}" for value in pair if pd.notna(value)) for pair in pairs])
        if means.count() > 1:
            bold |= {(row, int(column)) for column in np.flatnonzero(means == means.max())}
    corner, names, headings = "Game", study.games, labels
    if len(study.games) <= 2:
        corner, names, headings = "Algorithm", labels, study.games
        cells, bold = np.transpose(cells).tolist(), {(column, row) for row, column in bold}
    rows = [[name, *row] for name, row in zip(names, cells, strict=True)]
    return Printed([corner, *headings], rows, [False] + [True] * len(headings), {(row, column + 1) for row, column in bold})


def flags_in_words(study: Study) -> Printed:
    """A dash where an algorithm has no such flag. A value may be any text, so no column counts as numbers."""
    table, rows = study.tables["settings"], []
    for flag, *values in table.itertuples(index=False):
        cells = ["–" if value is None else settings.in_words(value) for value in values]
        rows.append([FLAGS.get(flag, flag.replace("_", " ")), *(map(default_label, cells) if flag == "script" else cells)])
    return Printed(["Setting", *(study.labels[name] for name in table.columns[1:])], rows, [False] * table.shape[1])


def printed_table(study: Study, name: str) -> Printed:
    table, labels, games = study.tables[name], study.labels, len(study.means)
    counts = [] if games == 1 else ["wins", "losses", "ties", *(["p_value"] if games >= SIGN_TEST_GAMES else [])]
    if name == "per_game":
        return per_game(study)
    if name == "settings":
        return flags_in_words(study)
    if name == "table2":
        printed = in_words(table[["opponent", *counts]], labels)
        printed.header[0] = f"{labels[study.focus]} against"
        return printed
    if name == "pairs":
        table = table[table["algorithm"].map(study.algorithms.index) > table["opponent"].map(study.algorithms.index)]
        chances = with_intervals(table[["probability", "low", "high"]])
        return in_words(table[["algorithm", "opponent", *counts]].assign(probability=chances), labels, ["probability"])
    if name == "iqm":
        cells = {key: with_intervals(table[[key, f"{key}_low", f"{key}_high"]]) for key in aggregates(study)}
        return in_words(table[["algorithm"]].assign(**cells), labels, cells)
    if name == "margins":
        seconds = zip(table["game"], table["second_score"], strict=True)
        tied = [study.means.columns[study.means.loc[game] == score] for game, score in seconds]
        table = table.assign(second=[", ".join(names.map(labels)) for names in tied])
    return in_words(table, labels)
