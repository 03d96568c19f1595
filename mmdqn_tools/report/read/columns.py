"""Tell which columns of a table of games by algorithms hold no algorithm, by their names and by their numbers.

Names are open-ended, so no rule here is complete. The report therefore always lists what it ranked and what it left out.
"""

import itertools
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mmdqn_tools.games import REFERENCE_SCORES, game_name
from mmdqn_tools.report.labels import PAPER_LABELS, find_name
from mmdqn_tools.report.read.summary_rows import MEANS, is_spread, words

# These also occur in algorithms' names, as in "Max Entropy DQN", so they count only alone or beside another column's name.
STATISTICS = set("err error errors min max minimum maximum lo hi low high lower upper range median best worst total".split())
STATISTICS |= set("diff difference delta δ gain change improvement ratio margin rank winner p value n seeds runs".split())
STATISTICS |= set("hns norm normalised normalized percent pct pm".split())
FILLERS = set("score scores return returns vs over of in abs absolute rel relative".split())
REFERENCES = {"human", "random"}
ABOUT_REFERENCES = set("ref reference baseline agent play player policy expert tester level world record".split())
ENOUGH_GAMES = 3  # for numbers to agree by more than chance


def _words(name: str) -> list[str]:
    return words(re.sub(r"\+/?[-−]|\\pm", " ± ", name).replace("%", " percent "))


def _stem(name: str) -> list[str]:
    """'DQN_min' and 'DQN (mean score)' give ['dqn']."""
    return [word for word in _words(name) if word not in STATISTICS | MEANS | FILLERS | {"human"}]


def _is_reference(name: str) -> bool:
    """'Avg. Human' and 'Random (Mnih 2015)' are; 'Random Ensemble Mixture' is not."""
    rest = set(_words(re.sub(r"[(\[].*", "", name))) - ABOUT_REFERENCES - FILLERS - MEANS - {"best"}
    return len(rest) == 1 and rest <= REFERENCES


def reason_by_name(name: str, others: Sequence[str]) -> str | None:
    """Why this is no algorithm, given the names of the table's other columns."""
    own = _words(name)
    if is_spread(" ".join(own)):
        return "a spread"
    if _is_reference(name):
        return "a reference score"
    if not _stem(name):
        only_scores = MEANS.intersection(own) and not any(map(_stem, others))  # as in game,mean,std
        return "a statistic" if (STATISTICS | MEANS).intersection(own) and not only_scores else None
    plain = [other for other in others if STATISTICS.isdisjoint(_words(other))]
    for other in plain:
        if _stem(other) == _stem(name) and STATISTICS.intersection(own):
            return f"a statistic of {other}"
    return None


def _agree(printed: np.ndarray, exact: np.ndarray) -> bool:
    """To the digits that the first is printed with, and in numbers that are not all alike."""
    both = np.isfinite(printed) & np.isfinite(exact)
    printed, exact = printed[both], exact[both]
    error = np.abs(printed - exact).max(initial=0)
    if error > 0.51 or len(set(printed)) < ENOUGH_GAMES:
        return False
    decimals = next((digits for digits in range(6) if np.allclose(printed, printed.round(digits), rtol=0)), 6)
    return bool(error <= 0.51 * 10.0**-decimals)


@np.errstate(all="ignore")  # a score may be 0
def reason_by_numbers(column: pd.Series, left: pd.DataFrame) -> str | None:
    """Why this is no algorithm, given the algorithms to its left. Both are indexed by game."""
    if any(find_name(script, [str(column.name)]) for script in PAPER_LABELS):
        return None
    known = REFERENCE_SCORES.reindex(column.index.map(game_name)).set_axis(column.index)
    printed = column.to_numpy(float)
    for reference in REFERENCES:
        if _agree(printed, known[reference].to_numpy(float)):
            return f"the {reference} reference scores"
    scores = {name: left[name].to_numpy(float) for name in left}
    for (first, ours), (second, theirs) in itertools.permutations(scores.items(), 2):
        if _agree(printed, ours - theirs):
            return f"{first} minus {second}"
        if any(_agree(printed, x) for x in (ours / theirs, 100 * ours / theirs, 100 * (ours - theirs) / np.abs(theirs))):
            return f"{first} relative to {second}"
    return None
