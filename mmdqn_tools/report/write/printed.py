"""A study's tables as a reader sees them: with labels, headings in words and rounded numbers."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mmdqn_tools.report.aggregates import columns_of
from mmdqn_tools.report.figures.choice import SIGN_TEST_GAMES, shown_aggregates
from mmdqn_tools.report.labels import default_label
from mmdqn_tools.report.read import flags
from mmdqn_tools.report.study import CHANCE_COLUMNS, Study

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
ALGORITHM_COLUMNS = ("algorithm", "opponent", "winner")


@dataclass
class Printed:
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]  # for each column
    bold: set[tuple[int, int]] = field(default_factory=set)  # (row, column)


def p_value_text(p: float) -> str:
    if p < 0.001:
        return "< 0.001"
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def cell_text(value: object, column: str) -> str:
    if not isinstance(value, float):
        return str(value)
    if pd.isna(value):
        return ""
    if column == "p_value":
        return p_value_text(value)
    is_under_an_hour = column == "hours_per_run" and value < 1
    if column == "mean_rank" or is_under_an_hour:
        return f"{value:z.3f}"
    return f"{value:z.2f}"


def heading_of(column: str) -> str:
    return HEADINGS.get(column, column.replace("_", " ").capitalize())


def in_words(table: pd.DataFrame, labels: dict[str, str], numbers: Collection[str] = ()) -> Printed:
    """`numbers` names the columns that hold numbers as text."""
    labelled = {column: table[column].map(labels) for column in ALGORITHM_COLUMNS if column in table}
    table = table.assign(**labelled)

    rows = []
    for row in table.to_dict("records"):
        rows.append([cell_text(value, column) for column, value in row.items()])
    numeric = [column in numbers or pd.api.types.is_numeric_dtype(table[column]) for column in table]
    return Printed([heading_of(column) for column in table], rows, numeric)


def decimals_apart(low: float, high: float, tried: range) -> int:
    """The fewest decimals with which two numbers look different or, failing that, the fewest tried."""
    for decimals in tried:
        if f"{low:z.{decimals}f}" != f"{high:z.{decimals}f}":
            return decimals
    return tried[0]


def with_interval(value: float, low: float, high: float) -> str:
    """With three decimals, or as many more as it takes to give the interval a width."""
    if pd.isna(low):
        return f"{value:z.3f}"
    form = f"z.{decimals_apart(low, high, range(3, 18))}f"
    return f"{value:{form}} [{low:{form}}, {high:{form}}]"


def with_intervals(estimates: pd.DataFrame) -> list[str]:
    return [with_interval(value, low, high) for value, low, high in estimates.to_numpy()]


def score_decimals(scores: pd.Series) -> int:
    """Enough for about four digits of a game's largest score, and to tell the best from the second."""
    largest = scores.abs().max()
    if largest >= 1000:
        fewest = 0
    elif largest >= 10:
        fewest = 1
    else:
        fewest = 2

    distinct = np.unique(scores.dropna())  # in rising order
    if len(distinct) < 2:
        return fewest
    return decimals_apart(distinct[-2], distinct[-1], range(fewest, 4))


def score_text(mean: float, spread: float, decimals: int) -> str:
    """'19.5 ± 0.4', or as much of it as is known."""
    known = [value for value in (mean, spread) if pd.notna(value)]
    return " ± ".join(f"{value:z.{decimals}f}" for value in known)


def score_texts(study: Study) -> pd.DataFrame:
    """Games × algorithms."""
    rows = []
    for game, means in study.all_means.iterrows():
        decimals = score_decimals(means)
        scores = zip(means, study.spreads.loc[game], strict=True)
        rows.append([score_text(mean, spread, decimals) for mean, spread in scores])
    return pd.DataFrame(rows, index=study.games, columns=study.algorithms)


def best_scores(means: pd.DataFrame) -> np.ndarray:
    """Games × algorithms: whether a score is the game's highest, and has another to compare with."""
    is_highest = means.eq(means.max(axis=1), axis=0).to_numpy()
    has_rival = means.count(axis=1).to_numpy() > 1
    return is_highest & has_rival[:, None]


def printed_scores(study: Study) -> Printed:
    """Mean ± standard deviation, with the best in bold. Games are rows, unless there are one or two."""
    texts = score_texts(study).rename(columns=study.labels)
    is_best = best_scores(study.all_means)
    corner = "Game"
    if len(study.games) <= 2:
        texts = texts.T
        is_best = is_best.T
        corner = "Algorithm"

    return Printed(
        header=[corner, *texts.columns],
        rows=[[name, *cells] for name, cells in texts.iterrows()],
        numeric=[False] + [True] * len(texts.columns),
        bold={(row, column + 1) for row, column in np.argwhere(is_best).tolist()},
    )


def setting_text(flag: str, value: object) -> str:
    if value is None:  # the algorithm has no such flag
        return "–"
    text = flags.in_words(value)
    return default_label(text) if flag == "script" else text


def printed_settings(study: Study) -> Printed:
    """A value may be any text, so no column counts as numbers."""
    table = study.tables["settings"]
    rows = []
    for flag, *values in table.itertuples(index=False):
        name = FLAGS.get(flag, flag.replace("_", " "))
        cells = [setting_text(flag, value) for value in values]
        rows.append([name, *cells])
    labels = [study.labels[algorithm] for algorithm in table.columns[1:]]
    return Printed(["Setting", *labels], rows, numeric=[False] * len(table.columns))


def tally_columns(study: Study) -> list[str]:
    """Those for which the study has games enough."""
    games = len(study.means)
    if games == 1:
        return []
    if games < SIGN_TEST_GAMES:
        return ["wins", "losses", "ties"]
    return ["wins", "losses", "ties", "p_value"]


def printed_wins_of_focus(study: Study) -> Printed:
    table = study.tables["table2"][["opponent", *tally_columns(study)]]
    printed = in_words(table, study.labels)
    printed.header[0] = f"{study.labels[study.focus]} against"
    return printed


def printed_pairs(study: Study) -> Printed:
    """Each pair once: the later algorithm against the earlier one."""
    pairs = study.tables["pairs"]
    places = {name: place for place, name in enumerate(study.algorithms)}
    pairs = pairs[pairs["algorithm"].map(places) > pairs["opponent"].map(places)]

    table = pairs[["algorithm", "opponent", *tally_columns(study)]]
    table = table.assign(probability=with_intervals(pairs[CHANCE_COLUMNS]))
    return in_words(table, study.labels, numbers=["probability"])


def printed_aggregates(study: Study) -> Printed:
    table = study.tables["iqm"]
    cells = {name: with_intervals(table[columns_of(name)]) for name in shown_aggregates(study)}
    return in_words(table[["algorithm"]].assign(**cells), study.labels, numbers=cells.keys())


def printed_margins(study: Study) -> Printed:
    """Several algorithms may tie for second, so they are found by that score."""
    table = study.tables["margins"]
    seconds = []
    for game, second_score in zip(table["game"], table["second_score"], strict=True):
        names = study.means.columns[study.means.loc[game] == second_score]
        seconds.append(", ".join(study.labels[name] for name in names))
    return in_words(table.assign(second=seconds), study.labels)


PRINTERS = {  # of the tables that need more than in_words
    "per_game": printed_scores,
    "settings": printed_settings,
    "table2": printed_wins_of_focus,
    "pairs": printed_pairs,
    "iqm": printed_aggregates,
    "margins": printed_margins,
}


def printed_table(study: Study, name: str) -> Printed:
    if name in PRINTERS:
        return PRINTERS[name](study)
    return in_words(study.tables[name], study.labels)
