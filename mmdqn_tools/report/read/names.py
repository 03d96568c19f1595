"""Tell by their names alone which rows of a table are no run, such as 'mean', and which columns no algorithm, such as 'Diff'.

Names are open-ended, so no rule here is complete. The report therefore always lists what it ranked and what it left out.
"""

import functools
import re
from collections.abc import Sequence

from mmdqn_tools.games import is_game

MEANS = set("mean means average averages avg".split())
SPREADS = set("std stds stdev stddev sd sem se stderr deviation variance var ci ci95 iqr ± σ".split())
SUMS = set("median medians iqm total totals subtotal sum overall summary aggregate count rank wins superhuman hns".split())
# These also occur inside real names, so they count only as a row's whole label.
WHOLE_LABELS = {*"all best worst min max minimum maximum range n μ".split(), "all seeds", "all runs", "all games"}
WHOLE_LABELS |= {"standard error", "optimality gap", "first places"}

# These also occur in algorithms' names, as in "Max Entropy DQN", so they count only alone or beside another column's name.
STATISTICS = set("err error errors min max minimum maximum lo hi low high lower upper range median best worst total".split())
STATISTICS |= set("diff difference delta δ gain change improvement ratio margin rank winner p value n seeds runs".split())
STATISTICS |= set("hns norm normalised normalized percent pct pm".split())
FILLERS = MEANS | set("score scores return returns vs over of in abs absolute rel relative".split())
ABOUT_REFERENCES = set("ref reference baseline agent play player policy expert tester level world record best".split())
REMARKS = {"note", "notes", "comment", "comments", "remark", "remarks", "source"}
NUMBERING = {"#", "no", "no.", "nr", "nr.", "id", "idx", "index", "row", "unnamed: 0"}


def words(label: str) -> list[str]:
    return re.findall(r"[^\W_]+|±", re.sub(r"\+/?[-−]|\\pm", "±", label).replace("%", " percent ").casefold())


@functools.lru_cache(maxsize=2**16)
def is_summary(label: str) -> bool:
    if is_game(label):
        return False
    if label.casefold().strip(" #.:") in WHOLE_LABELS or label.endswith("%"):
        return True
    return not (MEANS | SPREADS | SUMS).isdisjoint(words(label))


def is_spread(label: str) -> bool:
    """'DQN std' is; 'DQN (mean ± std)' heads cells that hold both."""
    return not SPREADS.isdisjoint(words(label)) and MEANS.isdisjoint(words(label))


def is_mean(label: str) -> bool:
    """Whether this row can stand in for runs that the file does not list."""
    return not is_spread(label) and (label.casefold().startswith("all") or not MEANS.isdisjoint(words(label)))


def is_reference(name: str) -> bool:
    """'Avg. Human' and 'Random (Mnih 2015)' are; 'Random Ensemble Mixture' is not."""
    return set(words(re.sub(r"[(\[].*", "", name))) - ABOUT_REFERENCES - FILLERS in ({"human"}, {"random"})


def not_algorithms(names: Sequence[str]) -> dict[str, str]:
    """Those among a table's names that are of something else, each with what it is."""
    ignored = STATISTICS | FILLERS | {"human"}  # so 'DQN_min' and 'DQN (mean score)' have the stem 'dqn'
    stems = {name: " ".join(word for word in words(name) if word not in ignored) for name in names}
    plain = {stems[name]: name for name in reversed(names) if STATISTICS.isdisjoint(words(name))}
    reasons = {}
    for name, stem in stems.items():
        is_statistic, is_average = bool(STATISTICS.intersection(words(name))), bool(MEANS.intersection(words(name)))
        if name.casefold() in REMARKS | NUMBERING:
            reasons[name] = "remarks" if name.casefold() in REMARKS else "row numbers"
        elif is_spread(name):
            reasons[name] = "a spread"
        elif is_reference(name):
            reasons[name] = "a reference score"
        elif not stem and (any(set(stems.values()) - SPREADS) if is_average else is_statistic):  # game,mean,std has a score
            reasons[name] = "a statistic"
        elif stem and is_statistic and stem in plain:
            reasons[name] = f"a statistic of {plain[stem]}"
    return reasons
