"""The order, titles and captions of a report's tables and figures, for the page and for the LaTeX preview."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mmdqn_tools.report.bins import BINS
from mmdqn_tools.report.figures import zoo
from mmdqn_tools.report.figures.game_figures import scalar_files
from mmdqn_tools.report.study import Study

SEEDS = "A line is the mean over seeds, and its band spans the lowest to the highest seed."
INTERVALS = "95% intervals from a bootstrap over each game's seeds"

# Each caption may name {focus}, {baseline}, {window}, {zoo}, {spreads} and {copies}.
_MAIN = [
    ("figure", "iqm", "Median, IQM and mean", f"Bars are {INTERVALS}."),
    (
        "table",
        "iqm",
        "Human-normalised scores",
        "Random play is 0 and a human tester 1, as tabulated in DeepMind's DQN Zoo. The IQM is the mean of the middle half "
        f"of all runs; the median and the mean are over games. Every game weighs the same. In brackets are {INTERVALS}.",
    ),
    ("figure", "learning_curves", "Learning curves", "Returns in training. " + SEEDS + "{zoo}"),
    (
        "figure",
        "iqm_curve",
        "IQM over training",
        f"At each step, a run has the mean return of its last {{window}} steps of training. Bands are pointwise {INTERVALS}.",
    ),
]
_PAPER = [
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
        "A dot is a playthrough in the last {window} steps of training, and a marker is the mean of one run.",
    ),
]
_MORE = [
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
    (
        "table",
        "settings",
        "Settings",
        "The flags that each algorithm was trained with. A dash means that a flag is absent or unset. Several values "
        "in a cell are those of different games.",
    ),
]
_DIAGNOSTICS = [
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
        "The target's best Q minus the online network's; {copies}the share of states where the two networks' greedy actions "
        f"differ; and the target's age in steps, averaged over the period between two target updates. {SEEDS}",
    ),
    (
        "figure",
        "diagnostics_merge",
        "The merge by layer",
        f"The older copies' share of the merge, on a logarithmic scale that leaves out a share of 0. {SEEDS}",
    ),
]
PARTS = {
    "Main result": _MAIN,
    "The paper's tables and figures": _PAPER,
    "In detail": _MORE,
    "Logged scalars": [],  # a figure for each of --scalars
    "Diagnostics": _DIAGNOSTICS,
}
CONTENTS = [entry for entries in PARTS.values() for entry in entries]
_WITHOUT_SCORES = {"learning_curves", "iqm_curve", "figure4", "settings", *(name for _, name, _, _ in _DIAGNOSTICS)}


class Section(NamedTuple):
    kind: str  # table or figure
    name: str
    title: str
    caption: str
    files: list[str]  # without their endings: name, and name_2 and so on where it takes more pages
    part: str = ""  # the heading above it on the page


def score_kind(study: Study) -> str:
    if study.extras.evaluation:
        return "evaluation"
    return "training" if any(run.folder for run in study.results) else "given"


def score_sentence(study: Study) -> str:
    """Says what the scores are, wherever they are shown."""
    steps = f"last {study.window:,} steps" + (f" up to step {study.extras.until:,}" if study.extras.until else "")
    sentences = []
    if study.extras.evaluation:
        sentences.append(f"Scores are from evaluation: the mean of {study.extras.evaluation}, with a run's final weights.")
    elif any(run.folder for run in study.results):
        sentences.append(f"Scores are from training: the mean return in a run's {steps}.")
    if given := [run for run in study.results if not run.folder]:
        curves = f", and a curve's is the mean of its {steps}" if any(run.episodes is not None for run in given) else ""
        sentences.append(f"Scores from a CSV file are as given{curves}.")
    return " ".join(sentences)


def _files(name: str, written: Sequence[str]) -> list[str]:
    return [file for file in written if re.fullmatch(rf"{name}(_\d+)?", file)]


def sections(study: Study, tables: Sequence[str], figures: Sequence[str]) -> list[Section]:
    """Those that have a file among `tables` and `figures`."""
    given_spreads = any(run.spread >= 0 for run in study.results)
    measures = set(study.plotted["diagnostics"]["measure"]) if "diagnostics" in study.plotted else set()
    words = {
        "focus": study.labels.get(study.focus),
        "baseline": study.labels.get(study.baseline),
        "window": f"{study.window:,}",
        "zoo": f" {zoo.CREDIT}" if study.extras.zoo else "",
        "spreads": " A score that was read with its own ± keeps it." if given_spreads else "",
        "copies": "the same for the stored copies, averaged; " if "copies_gap" in measures else "",
    }
    found = []
    for part, entries in PARTS.items():
        for kind, name, title, caption in entries:
            scores = "" if name in _WITHOUT_SCORES else f" {score_sentence(study)}"
            files = _files(name, tables if kind == "table" else figures)
            found.append(Section(kind, name, title, caption.format(**words) + scores, files, part))
    for tag, name in scalar_files(study.extras.scalars).items():
        caption = f"The mean of the logged values in each of {BINS} bins. {SEEDS}"
        found.append(Section("figure", name, f"Scalar {tag}", caption, _files(name, figures), "Logged scalars"))
    return [section for section in found if section.files]
