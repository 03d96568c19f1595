"""Decide which columns of a table of games by algorithms hold something else than an algorithm's scores.

A name that no algorithm would have, such as 'DQN std', settles it. One that an algorithm could have, such as 'Delta',
settles it only if the column's numbers are what the name says. Numbers alone never do.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from mmdqn_tools.games import REFERENCE_SCORES, game_name
from mmdqn_tools.report.read import derived, names
from mmdqn_tools.report.read.entries import is_score
from mmdqn_tools.report.read.names import has_any
from mmdqn_tools.spreadsheet import is_blank

MANY_GAMES = 10  # one algorithm seldom beats another on every one of so many
MOST_SEEDS = 100
NEAR_RANDOM = 0.1  # in human-normalised scores


class Column(NamedTuple):
    name: str
    cells: list[str]  # one for each game
    is_before_games: bool

    def filled(self) -> list[str]:
        return [cell for cell in self.cells if not is_blank(cell)]


class Verdict(NamedTuple):
    reasons: dict[str, str]  # for each column that is no algorithm's, what it holds
    doubtful: list[str]  # those that are ranked in spite of their names


def mostly(holds: np.ndarray) -> bool:
    return bool(holds.sum() > len(holds) / 2)


def ratios(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """On the games where both are known, and not both 0."""
    with np.errstate(all="ignore"):
        quotients = values / others
    return quotients[~np.isnan(quotients)]


def are_of_one_size(values: np.ndarray, others: np.ndarray) -> bool:
    """Whether they are within a factor of two on most games."""
    quotients = ratios(values, others)
    return mostly((0.5 <= quotients) & (quotients <= 2))


def are_counts(values: np.ndarray, highest: int) -> bool:
    return bool(np.all((values % 1 == 0) & (0 <= values) & (values <= highest)))


@dataclass
class Table:
    """The numbers against which a doubtful column is judged."""

    columns: list[Column]
    algorithms: set[str]  # the names of the columns that are known to be ranked so far
    numbers: dict[str, derived.Numbers]  # of every column, by its name
    random: np.ndarray  # each game's reference score, or NaN
    human: np.ndarray

    def values(self, column: Column) -> np.ndarray:
        return self.numbers[column.name].values

    def known_values(self, column: Column) -> np.ndarray:
        values = self.values(column)
        return values[~np.isnan(values)]

    def ranked(self) -> list[Column]:
        return [column for column in self.columns if column.name in self.algorithms]

    def scores(self, columns: Sequence[Column]) -> pd.DataFrame:
        return pd.DataFrame({column.name: self.values(column) for column in columns})

    def normalised(self, column: Column) -> np.ndarray:
        return (self.values(column) - self.random) / (self.human - self.random)

    def subject(self, column: Column) -> Column | None:
        """The algorithm that its name holds. For a bare name such as 'SD', the nearest one to its left."""
        stem = {word for word in names.stem(column.name) if not word.isdigit()}  # as the 95 of '95 CI'
        if stem:
            named = [other for other in self.ranked() if stem <= set(names.words(other.name))]
            exact = [other for other in named if names.stem(other.name) == names.stem(column.name)]
            candidates = exact or named
        else:
            to_its_left = self.columns[: self.columns.index(column)]
            candidates = [other for other in reversed(to_its_left) if other.name in self.algorithms]
        return candidates[0] if candidates else None


def holds_no_scores(column: Column, table: Table) -> bool:
    """As words do, or percentages beside scores in points."""
    if not any(is_score(cell) for cell in column.cells):
        return True

    def has_percentages(some: Column) -> bool:
        return "%" in "".join(some.cells)

    return has_percentages(column) and not any(has_percentages(other) for other in table.ranked())


def numbers_the_rows(column: Column, table: Table) -> bool:
    values = table.known_values(column)
    counts_up = len(values) > 1 and bool(np.all(np.diff(values) == 1))
    return counts_up or (column.is_before_games and are_counts(values, highest=1000))


def is_random_play(column: Column, table: Table) -> bool:
    values = table.values(column)
    has_reference = ~np.isnan(values + table.random)
    if not has_reference.any():  # nothing speaks against the name
        return True
    if not table.known_values(column).any():  # in a normalised table it scores 0
        return True

    is_far_below_human = np.abs(table.normalised(column)) < NEAR_RANDOM
    is_of_its_size = np.abs(values - table.random) <= np.abs(table.random) + 1
    return mostly((is_far_below_human & is_of_its_size)[has_reference])


def is_spread_of(column: Column, subject: Column, table: Table) -> bool:
    """A spread is never negative, and mostly far smaller than the score. A variance may be far larger."""
    values = table.values(column)
    sizes = np.abs(table.values(subject))
    if (values < 0).any():
        return False
    if has_any(column.name, {"var", "variance"}):
        return not are_of_one_size(values, sizes)
    return mostly(ratios(values, sizes) < 0.5)


def is_normalised_from(column: Column, subject: Column, table: Table) -> bool:
    values = table.values(column)
    expected = table.normalised(subject)
    return are_of_one_size(values, expected) or are_of_one_size(values, 100 * expected)


def is_about_the_runs(column: Column, table: Table) -> bool:
    """Whether it holds a rank, a number of seeds or a p-value."""
    values = table.known_values(column)
    if has_any(column.name, {"rank"}):
        last_rank = max(len(table.columns), len(column.cells))
        return bool(np.all((1 <= values) & (values <= last_rank)))
    if has_any(column.name, {"n"}):
        return are_counts(values, MOST_SEEDS) and mostly(values == np.median(values))
    if names.words(column.name) == ["p"]:
        return bool(np.all((0 <= values) & (values <= 1)))
    return False


def is_derived(column: Column, table: Table) -> bool:
    """Whether it follows from the other columns, as its name says."""
    ranked = table.ranked()
    coarsest = np.max([table.numbers[other.name].last_places for other in [column, *ranked]], axis=0)
    numbers = derived.Numbers(table.values(column), coarsest)

    if len(ranked) > 1 and derived.is_summary_of(column.name, numbers, table.scores(ranked)):
        return True
    if has_any(column.name, names.COMPARISONS):
        references = [other for other in table.columns if names.is_reference(other.name)]
        return derived.is_comparison_of(numbers, table.scores(ranked + references))
    return False


def bears_out_its_name(column: Column, table: Table) -> bool:
    name = column.name
    if holds_no_scores(column, table):
        return True
    if name.casefold() in names.NUMBERING:
        return numbers_the_rows(column, table)
    if names.is_reference(name):
        return is_random_play(column, table)
    if is_derived(column, table) or is_about_the_runs(column, table):
        return True

    subject = table.subject(column)
    if subject is None:
        return False
    if has_any(name, names.SPREADS | names.ERRORS | {"range"}):
        return is_spread_of(column, subject, table)
    return has_any(name, names.NORMALISED) and is_normalised_from(column, subject, table)


def may_describe_seeds(column: Column, table: Table) -> bool:
    """Whether it can be the lowest, the highest or the median score of the seeds whose mean another column has."""
    subject = table.subject(column)
    if subject is None:
        return False

    excess = table.values(column) - table.values(subject)
    if has_any(column.name, names.LOWER_BOUNDS):
        return not (excess > 0).any()
    if has_any(column.name, names.UPPER_BOUNDS):
        return not (excess < 0).any()
    return has_any(column.name, {"median"})


def describing_seeds(candidates: Sequence[Column]) -> list[Column]:
    """On a few games, an algorithm called 'Max DQN' may well beat 'DQN' on all. So a candidate needs more evidence."""
    named = [column for column in candidates if names.stem(column.name)]
    bare = [column for column in candidates if not names.stem(column.name)]
    confirmed = []

    if len(named) > 1:
        confirmed += named
    elif named and not has_any(named[0].name, {"median"}):
        confirmed += [column for column in named if len(column.filled()) >= MANY_GAMES]

    has_lower = any(has_any(column.name, names.LOWER_BOUNDS) for column in bare)
    has_upper = any(has_any(column.name, names.UPPER_BOUNDS) for column in bare)
    if has_lower and has_upper:
        confirmed += bare
    return confirmed


def table_of(games: Sequence[str], columns: list[Column], algorithms: set[str]) -> Table:
    all_cells = []
    for column in columns:
        all_cells += column.cells
    mark = derived.likely_mark(all_cells)

    numbers = {column.name: derived.numbers_in(column.cells, mark) for column in columns}
    references = REFERENCE_SCORES.reindex([game_name(game) for game in games])
    return Table(columns, algorithms, numbers, references["random"].to_numpy(), references["human"].to_numpy())


def judge_columns(games: Sequence[str], columns: list[Column]) -> Verdict:
    uses = Counter(column.name for column in columns)
    suspicions = names.suspicions(list(uses))
    # Two algorithms do not share a name, as the columns of 'DQN,SD,PQN,SD' do.
    unsure = [name for name, suspicion in suspicions.items() if not suspicion.is_sure and uses[name] == 1]

    cleared = []
    if unsure:
        plain = {column.name for column in columns if column.name not in suspicions and column.filled()}
        cleared = holding_scores(unsure, table_of(games, columns, plain - {""}))
    reasons = {name: suspicion.reason for name, suspicion in suspicions.items() if name not in cleared}
    return Verdict(reasons, cleared)


def holding_scores(unsure: Sequence[str], table: Table) -> list[str]:
    """Those whose numbers do not bear out their names. Each one counts as an algorithm for the columns after it."""
    may_describe = []
    for column in table.columns:
        if column.name not in unsure or bears_out_its_name(column, table):
            continue
        if may_describe_seeds(column, table):
            may_describe.append(column)
        else:
            table.algorithms.add(column.name)

    confirmed = describing_seeds(may_describe)
    table.algorithms.update(column.name for column in may_describe if column not in confirmed)
    return [name for name in unsure if name in table.algorithms]
