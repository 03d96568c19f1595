"""What a name suggests: that a row is no run, such as 'mean', or that a column is no algorithm, such as 'Diff'.

Names are open-ended, so no rule here is complete. The report therefore always lists what it ranked and what it left out.
"""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from mmdqn_tools.games import is_game

MEANS = set("mean means average averages avg".split())

# ---- Words in the labels of rows

SPREADS = set("std stds stdev stddev sd sem se stderr deviation variance var ci ci95 iqr ± σ".split())
SUMS = set("median medians iqm total totals subtotal sum overall summary aggregate count rank wins superhuman hns".split())
# These also occur inside real names, so they count only as a row's whole label.
WHOLE_LABELS = set("all best worst min max minimum maximum range n μ".split())
WHOLE_LABELS |= {"all seeds", "all runs", "all games", "standard error", "optimality gap", "first places"}

# ---- Words in the names of columns

LOWER_BOUNDS = set("min minimum lo low lower worst".split())
UPPER_BOUNDS = set("max maximum hi high upper best".split())
COMPARISONS = set("diff difference delta δ gain change improvement ratio margin".split())
NORMALISED = set("hns norm normalised normalized percent pct".split())
ERRORS = set("err error errors pm".split())
OTHER_STATISTICS = set("range median total rank winner p value n seeds runs".split())
# These count only alone or beside another column's name, so 'Max Entropy DQN' raises no suspicion.
STATISTICS = LOWER_BOUNDS | UPPER_BOUNDS | COMPARISONS | NORMALISED | ERRORS | OTHER_STATISTICS
FILLERS = MEANS | set("score scores return returns vs over of in abs absolute rel relative dev".split())

# An algorithm may be called Delta, Max, Q(σ) or DQN-SE. It has one of these words only in front, as in 'Diff-DQN'.
SURE_SPREADS = set("std stds stdev stddev stderr deviation ci95 iqr ± percent".split())
SURE_STATISTICS = ERRORS | set("diff difference change improvement winner seeds runs hns percent pct vs over".split())

ABOUT_REFERENCES = set("ref reference baseline agent play player policy expert tester level world record best".split())
REMARKS = {"note", "notes", "comment", "comments", "remark", "remarks", "source"}
NUMBERING = {"#", "no", "no.", "nr", "nr.", "id", "idx", "index", "row", "unnamed: 0"}
# These may also name an algorithm, such as the source of a transfer, or an ablation with random weights.
ALSO_ALGORITHMS = {"source", "no", "nr", "id", "random"}


class Suspicion(NamedTuple):
    """What a column holds, to judge by its name."""

    reason: str  # such as 'a spread'
    is_sure: bool  # if not, an algorithm could have this name too


def words(label: str) -> list[str]:
    """In lower case. Every spelling of ± gives '±', and % gives 'percent'."""
    label = re.sub(r"\+/?[-−]|\\pm", "±", label)
    label = label.replace("%", " percent ")
    return re.findall(r"[^\W_]+|±", label.casefold())


def has_any(label: str, vocabulary: set[str]) -> bool:
    return not vocabulary.isdisjoint(words(label))


@functools.lru_cache(maxsize=2**16)
def is_summary(label: str) -> bool:
    """Whether a row with this label for its game, its seed or its step sums up other rows."""
    if is_game(label):
        return False
    if label.casefold().strip(" #.:") in WHOLE_LABELS:
        return True
    if label.endswith("%"):  # a percentile
        return True
    return has_any(label, MEANS | SPREADS | SUMS)


def is_spread(label: str) -> bool:
    """'DQN std' is; 'DQN (mean ± std)' heads cells that hold both."""
    return has_any(label, SPREADS) and not has_any(label, MEANS)


def is_mean(label: str) -> bool:
    """Whether this row can stand in for runs that the file does not list."""
    if is_spread(label):
        return False
    return label.casefold().startswith("all") or has_any(label, MEANS)


def is_reference(name: str) -> bool:
    """'Avg. Human' and 'Random (Mnih 2015)' are; 'Random Ensemble Mixture' is not."""
    before_brackets = re.sub(r"[(\[].*", "", name)
    own_words = set(words(before_brackets)) - ABOUT_REFERENCES - FILLERS
    return own_words in ({"human"}, {"random"})


def stem(name: str) -> list[str]:
    """The words that could name an algorithm. 'DQN_min' and 'DQN (mean score)' both give ['dqn']."""
    ignored = STATISTICS | SPREADS | FILLERS | {"human"}
    return [word for word in words(name) if word not in ignored]


def qualifies_a_name(name: str) -> bool:
    """Whether its only statistical word comes first, as an adjective would: 'Diff-DQN', 'Std DQN'."""
    starts_with_two_words = re.match(r"[^\W_]+\.?[-_ ][^\W\d_]", name)
    return bool(starts_with_two_words) and words(name)[1:] == stem(name)


def suspicion_of(name: str, subject: str | None, has_named_algorithms: bool) -> Suspicion | None:
    """`subject` is the algorithm whose name this one holds, as 'DQN_min' holds 'DQN'."""
    folded = name.casefold()
    if folded in REMARKS:
        return Suspicion("remarks", is_sure=folded not in ALSO_ALGORITHMS)
    if folded in NUMBERING:
        return Suspicion("row numbers", is_sure=folded not in ALSO_ALGORITHMS)
    if is_spread(name):
        return Suspicion("a spread", is_sure=has_any(name, SURE_SPREADS) and not qualifies_a_name(name))
    if is_reference(name):
        return Suspicion("a reference score", is_sure=folded not in ALSO_ALGORITHMS)

    is_sure = has_any(name, SURE_STATISTICS) or words(name) == ["p", "value"]
    if stem(name):
        if subject is not None and has_any(name, STATISTICS):
            return Suspicion(f"a statistic of {subject}", is_sure and not qualifies_a_name(name))
        return None
    if has_any(name, MEANS):  # in game,mean,std it is the score itself
        return Suspicion("a statistic", is_sure) if has_named_algorithms else None
    return Suspicion("a statistic", is_sure) if has_any(name, STATISTICS) else None


def suspicions(names: Sequence[str]) -> dict[str, Suspicion]:
    """Those among a table's names that may be of something else than an algorithm."""
    plain_by_stem: dict[tuple[str, ...], str] = {}
    for name in names:
        if not has_any(name, STATISTICS) and not is_spread(name):
            plain_by_stem.setdefault(tuple(stem(name)), name)
    has_named_algorithms = any(stem(name) for name in names)

    found = {}
    for name in names:
        subject = plain_by_stem.get(tuple(stem(name)))
        suspicion = suspicion_of(name, subject, has_named_algorithms)
        if suspicion:
            found[name] = suspicion
    return found
