"""Tell the labels of rows and columns that sum up others, such as 'mean' or 'Std. dev.', from those of real runs."""

import functools
import re

from mmdqn_tools.games import is_game

MEANS = set("mean means average averages avg".split())
SPREADS = set("std stds stdev stddev sd sem se stderr deviation variance var ci ci95 iqr ± σ".split())
OTHERS = set("median medians iqm total totals subtotal sum overall summary aggregate count rank wins superhuman hns".split())
# These also occur inside real names, so they count only as the whole label.
WHOLE_LABELS = {*"all best worst min max minimum maximum range n μ".split(), "all seeds", "all runs", "all games"}
WHOLE_LABELS |= {"standard error", "optimality gap", "first places"}


def words(label: str) -> list[str]:
    return re.findall(r"[^\W_]+|±", label.casefold())


@functools.cache
def is_summary(label: str) -> bool:
    if is_game(label):
        return False
    if label.casefold().strip(" #.:") in WHOLE_LABELS or label.endswith("%"):
        return True
    return not (MEANS | SPREADS | OTHERS).isdisjoint(words(label))


def is_spread(label: str) -> bool:
    """'DQN std' is; 'DQN (mean ± std)' heads cells that hold both."""
    return not SPREADS.isdisjoint(words(label)) and MEANS.isdisjoint(words(label))


def is_mean(label: str) -> bool:
    """Whether this row can stand in for runs that the file does not list."""
    return not is_spread(label) and (label.casefold().startswith("all") or not MEANS.isdisjoint(words(label)))
