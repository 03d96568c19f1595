"""A study's tables as a reader sees them, on the page and in LaTeX: labels, headings in words, rounded numbers."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mmdqn_tools.report import settings
from mmdqn_tools.report.labels import default_label
from mmdqn_tools.report.study import Study

THREE_DECIMALS = {"mean_rank", "iqm", "iqm_low", "iqm_high", "probability", "low", "high"}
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
_FLAGS = {  # those whose own names would puzzle a paper's reader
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
    """A cell as a reader sees it."""
    if not isinstance(value, float):
        return str(value)
    if pd.isna(value):
        return ""
    if column == "p_value":
        return "< 0.001" if value < 0.001 else f"{value:.{2 if value >= 0.1 else 3}f}"
    return f"{value:z.{3 if column in THREE_DECIMALS else 2}f}"


def shown_rows(table: pd.DataFrame) -> list[list[str]]:
    return [[shown(*cell) for cell in zip(row, table.columns, strict=True)] for row in table.itertuples(index=False)]


def numeric_columns(table: pd.DataFrame) -> list[bool]:
    return [pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]


def as_it_is(table: pd.DataFrame) -> Printed:
    return Printed(list(table.columns), shown_rows(table), numeric_columns(table))


def in_words(table: pd.DataFrame, labels: dict[str, str]) -> Printed:
    named = {column: table[column].map(labels) for column in ("algorithm", "opponent", "winner") if column in table}
    printed = as_it_is(table.assign(**named))
    printed.header = [HEADINGS.get(column, column.replace("_", " ").capitalize()) for column in table.columns]
    return printed


def score_decimals(scores: pd.Series) -> int:
    """Enough for about four digits of a game's largest score, and more if the best would look like another."""
    largest = scores.abs().max()
    fewest = 0 if largest >= 1000 else 1 if largest >= 10 else 2
    best = np.unique(scores.dropna())[-2:]
    return next((decimals for decimals in range(fewest, 4) if len({f"{x:.{decimals}f}" for x in best}) == len(best)), fewest)


def per_game(study: Study) -> Printed:
    """Mean ± standard deviation. The best of each game is bold, as is any that ties with it."""
    printed = Printed(["Game", *map(study.labels.__getitem__, study.algorithms)], [], [False] + [True] * len(study.algorithms))
    for row, (game, means) in enumerate(study.all_means.iterrows()):
        decimals, cells = score_decimals(means), [str(game)]
        for column, (mean, spread) in enumerate(zip(means, study.spreads.iloc[row], strict=True), start=1):
            cells.append(" ± ".join(f"{value:z.{decimals}f}" for value in (mean, spread) if pd.notna(value)))
            if mean == means.max() and means.count() > 1:
                printed.bold.add((row, column))
        printed.rows.append(cells)
    return printed


def with_interval(value: float, low: float, high: float) -> str:
    return f"{value:z.3f}" + ("" if pd.isna(low) else f" [{low:z.3f}, {high:z.3f}]")


def with_intervals(table: pd.DataFrame, labels: dict[str, str], ends: dict[str, tuple[str, str]]) -> Printed:
    """Each column in `ends` takes the two named there into its own cells."""
    joined = {name: list(map(with_interval, table[name], table[low], table[high])) for name, (low, high) in ends.items()}
    table = table.assign(**joined).drop(columns=[name for pair in ends.values() for name in pair])
    printed = in_words(table, labels)
    printed.numeric = [numeric or column in ends for column, numeric in zip(table, printed.numeric, strict=True)]
    return printed


def margins(study: Study) -> Printed:
    table, seconds = study.tables["margins"], []
    for game, score in zip(table["game"], table["second_score"], strict=True):
        seconds.append(", ".join(study.labels[name] for name in study.algorithms if study.means.at[game, name] == score))
    return in_words(table.assign(second=seconds), study.labels)


def _settings_in_words(study: Study) -> Printed:
    """A dash where an algorithm has no such flag. A value may be any text, so no column counts as numbers."""
    table, rows = study.tables["settings"], []
    for flag, *values in table.itertuples(index=False):
        cells = ["–" if value is None else settings.in_words(value) for value in values]
        rows.append([_FLAGS.get(flag, flag.replace("_", " ")), *(map(default_label, cells) if flag == "script" else cells)])
    return Printed(["Setting", *(study.labels[name] for name in table.columns[1:])], rows, [False] * table.shape[1])


def printed_table(study: Study, name: str) -> Printed:
    table = study.tables[name]
    if name == "per_game":
        return per_game(study)
    if name == "settings":
        return _settings_in_words(study)
    if name == "margins":
        return margins(study)
    if name == "iqm":
        ends = {column: (f"{column}_low", f"{column}_high") for column in ("iqm", "median", "mean")}
        return with_intervals(table[[*table.columns.drop("games"), "games"]], study.labels, ends)
    if name == "pairs":
        table = table[
            table["algorithm"].map(study.algorithms.index) > table["opponent"].map(study.algorithms.index)
        ]  # once each
        first = ["algorithm", "opponent", "wins", "losses", "ties", "p_value"]
        return with_intervals(table[[*first, *table.columns.drop(first)]], study.labels, {"probability": ("low", "high")})
    if name == "table2":
        printed = in_words(table.drop(columns="algorithm"), study.labels)
        printed.header[0] = f"{study.labels[study.focus]} against"
        return printed
    return in_words(table, study.labels)
