"""The order, titles and captions of a report's tables and figures, for the page and for the LaTeX preview."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mmdqn_tools.report import zoo
from mmdqn_tools.report.study import Study

SEEDS = "A line is the mean over seeds, and its band spans the lowest to the highest seed."
INTERVALS = "95% intervals from a bootstrap over each game's seeds"

# Each caption may name {focus}, {baseline}, {window} and {zoo}.
CONTENTS = [
    ("table", "table1", "Table 1: ranks", "Ties share the average rank, so a tie for first is nobody's first place."),
    (
        "table",
        "table2",
        "Table 2: wins and losses",
        "Games on which {focus} has the higher or the lower mean score. p is from a two-sided sign test: the chance of "
        "so uneven a count if each game were a coin toss.",
    ),
    (
        "table",
        "table3",
        "Table 3: large improvements",
        "Games with a gain over {baseline} of at least 50% of its absolute score; those of them that the algorithm also "
        "wins; and those where no other gains as much as 50%.",
    ),
    (
        "figure",
        "figure3",
        "Figure 3: normalised scores",
        "Each game's scores scaled between its worst and its best algorithm.",
    ),
    (
        "figure",
        "figure4",
        "Figure 4: predicted value against return",
        "A dot is a game in the last {window} steps, and a marker is the mean of one run.",
    ),
    ("figure", "learning_curves", "Learning curves", SEEDS + "{zoo}"),
    (
        "table",
        "iqm",
        "Human-normalised scores",
        "Random play is 0 and a human tester 1, as tabulated in DeepMind's DQN Zoo. The IQM is the mean of the middle half "
        f"of all runs; the median and the mean are over games. Every game weighs the same. In brackets are {INTERVALS}.",
    ),
    ("figure", "iqm", "Median, IQM and mean", f"Bars are {INTERVALS}."),
    (
        "figure",
        "iqm_curve",
        "IQM over training",
        f"At each step, every run is scored on its last {{window}} steps. Bands are pointwise {INTERVALS}.",
    ),
    (
        "figure",
        "profile",
        "Performance profiles",
        f"The share of runs above each human-normalised score. Bands are pointwise {INTERVALS}.",
    ),
    (
        "figure",
        "probability",
        "Probability of improvement",
        "The chance that a run of {focus} beats a run of the other algorithm on a random game. A tie counts half. "
        f"Bars are {INTERVALS}.",
    ),
    (
        "figure",
        "diagnostics_values",
        "Predicted Q and realised return",
        "The best Q on the states that the agent visits; the discounted, clipped return that followed; and the first minus "
        f"the second. {SEEDS}",
    ),
    ("figure", "diagnostics_action_gap", "Action gap", f"The best Q minus the second best. {SEEDS}"),
    (
        "figure",
        "diagnostics_target",
        "The target's gap and age",
        "The target's best Q minus the online network's; the share of states where their greedy actions differ; and the "
        f"target's age in steps, averaged over the period between two target updates. {SEEDS}",
    ),
    (
        "figure",
        "diagnostics_merge",
        "The merge by layer",
        f"The older copies' share of the merge, on a logarithmic scale that leaves out a share of 0. {SEEDS}",
    ),
    (
        "table",
        "pairs",
        "Every pair",
        f"Wins and losses in games with a two-sided sign test, and the probability of improvement with {INTERVALS}.",
    ),
    (
        "table",
        "per_game",
        "Scores per game",
        "Mean ± standard deviation over seeds, with the best mean in bold.{spreads}",
    ),
    ("table", "margins", "Margins", "Each winner's gain over the second best, in percent of that score's absolute value."),
]


class Section(NamedTuple):
    kind: str  # table or figure
    name: str
    title: str
    caption: str
    files: list[str]  # without their endings: name, and name_2 and so on where it takes more pages


def sections(study: Study, tables: Sequence[str], figures: Sequence[str]) -> list[Section]:
    """Those that have a file among `tables` and `figures`."""
    given_spreads = any(run.spread >= 0 for run in study.results)
    words = {
        "focus": study.labels.get(study.focus),
        "baseline": study.labels.get(study.baseline),
        "window": f"{study.window:,}",
        "zoo": f" {zoo.CREDIT}" if study.extras.zoo else "",
        "spreads": " A score that was read with its own ± keeps it." if given_spreads else "",
    }
    found = []
    for kind, name, title, caption in CONTENTS:
        if files := [file for file in (tables if kind == "table" else figures) if re.fullmatch(rf"{name}(_\d+)?", file)]:
            found.append(Section(kind, name, title, caption.format(**words), files))
    return found
