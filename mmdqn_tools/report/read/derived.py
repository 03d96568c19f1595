"""Whether some numbers of a table are what a name such as 'Delta' or 'Mean' says of its other scores."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mmdqn_tools.report.read.entries import score_digits
from mmdqn_tools.report.read.names import LOWER_BOUNDS, MEANS, UPPER_BOUNDS, has_any
from mmdqn_tools.spreadsheet import DECIMAL_MARKS, number, number_or_nan

RATIO_TOLERANCE = 0.01  # relative. A ratio may have been taken before the scores were rounded.


class Numbers(NamedTuple):
    """Some cells as numbers, with NaN where there is none."""

    values: np.ndarray
    last_places: np.ndarray  # 0.01 for '19.25': how far rounding may have moved each


class Summary(NamedTuple):
    words: set[str]
    of_rows: Callable[[pd.DataFrame], pd.Series]


SUMMARIES = [
    Summary(MEANS | {"μ", "all"}, lambda scores: scores.mean(axis=1)),
    Summary({"median"}, lambda scores: scores.median(axis=1)),
    Summary(LOWER_BOUNDS, lambda scores: scores.min(axis=1)),
    Summary(UPPER_BOUNDS, lambda scores: scores.max(axis=1)),
    Summary({"range"}, lambda scores: scores.max(axis=1) - scores.min(axis=1)),
    Summary({"total"}, lambda scores: scores.sum(axis=1)),
    Summary({"n"}, lambda scores: scores.count(axis=1)),
]


def likely_mark(cells: Iterable[str]) -> str:
    """The decimal mark under which most cells are numbers. It serves only to compare them with each other."""
    texts = [score_digits(cell) for cell in cells]

    def failures(mark: str) -> int:
        return [number(text, mark) for text in texts].count(None)

    return min(DECIMAL_MARKS, key=failures)


def last_place(digits: str, mark: str) -> float:
    """0 for a cell that holds no number."""
    if number(digits, mark) is None:
        return 0.0
    fraction = re.search(rf"[{mark}](\d*)", digits)
    return 10.0 ** -len(fraction[1]) if fraction else 1.0


def numbers_in(cells: Sequence[str], mark: str) -> Numbers:
    texts = [score_digits(cell) for cell in cells]
    values = [number_or_nan(text, mark) for text in texts]
    last_places = [last_place(text, mark) for text in texts]
    return Numbers(np.array(values), np.array(last_places))


def equals_a_column(given: Numbers, candidates: np.ndarray, tolerance: float = 1e-9) -> bool:
    """Whether some column of `candidates` has the given numbers, but for their rounding.

    A row that lacks a score says nothing either way, so it is enough if most rows agree and none disagrees.
    """
    filled = ~np.isnan(given.values)
    values = given.values[filled, None]
    allowed = given.last_places[filled, None] + tolerance * np.abs(values)
    errors = np.abs(candidates[filled] - values)

    most_agree = (errors <= allowed).sum(axis=0) > len(values) / 2
    any_disagrees = (errors > allowed).any(axis=0)
    return bool(np.any(most_agree & ~any_disagrees))


def is_summary_of(name: str, given: Numbers, scores: pd.DataFrame) -> bool:
    """Whether each number is the statistic of its row of `scores` that the name says."""
    for summary in SUMMARIES:
        if has_any(name, summary.words):
            expected = summary.of_rows(scores).to_numpy(float)
            if equals_a_column(given, expected[:, None]):
                return True
    return False


def is_comparison_of(given: Numbers, scores: pd.DataFrame) -> bool:
    """Whether the numbers compare one column of `scores` with another, or with the best of the others.

    They may also compare each row's best score with its second best.
    """
    table = scores.to_numpy(float)
    if table.shape[1] < 2:
        return False

    ranked = np.sort(np.nan_to_num(table, nan=-math.inf), axis=1)
    if compares(given, ranked[:, -1:], ranked[:, -2:-1]):
        return True
    for column in range(table.shape[1]):
        others = np.delete(table, column, axis=1)
        best_other = np.fmax.reduce(others, axis=1)
        if compares(given, table[:, [column]], np.column_stack([others, best_other])):
            return True
    return False


def compares(given: Numbers, ours: np.ndarray, rivals: np.ndarray) -> bool:
    """Whether the numbers are the difference from one of the rivals, the ratio to it, or the gain over it."""
    with np.errstate(all="ignore"):  # a rival may score 0
        differences = ours - rivals
        relative = np.hstack([ours / rivals, differences / rivals, differences / np.abs(rivals)])

    if equals_a_column(given, np.hstack([differences, np.abs(differences)])):
        return True
    return equals_a_column(given, np.hstack([relative, 100 * relative]), RATIO_TOLERANCE)
