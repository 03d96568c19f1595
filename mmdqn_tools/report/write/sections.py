"""The order, titles and captions of a report's tables and figures, for the page and for the LaTeX preview."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from mmdqn_tools.report.figures import choice, zoo
from mmdqn_tools.report.figures.game_figures import scalar_files
from mmdqn_tools.report.figures.layout import COLUMN_WIDTH
from mmdqn_tools.report.result import Result
from mmdqn_tools.report.select.screening import PAPERS_WINDOW
from mmdqn_tools.report.study import Study

MAIN = "Main result"
PARTS = {  # the title of each file, under the headings of the page
    MAIN: {
        "figures/iqm": "Human-normalised scores",
        "tables/iqm": "Human-normalised scores in numbers",
        "figures/learning_curves": "Learning curves",
        "figures/evaluation_curves": "Evaluation curves",
        "figures/iqm_curve": "IQM over training",
    },
    "The paper's tables and figures": {
        "tables/table1": "Table 1: ranks",
        "tables/table2": "Table 2: wins and losses",
        "tables/table3": "Table 3: large improvements",
        "figures/figure3": "Figure 3: normalised scores",
        "figures/figure4": "Figure 4: predicted value against return",
    },
    "In detail": {
        "figures/profile": "Performance profiles",
        "figures/probability": "Probability of improvement",
        "tables/pairs": "Every pair",
        "tables/per_game": "Scores per game",
        "tables/margins": "Margins",
        "tables/settings": "Settings",
        "tables/hours": "Training time",
    },
    "Diagnostics": {
        "figures/diagnostics_values": "Predicted Q and realised return",
        "figures/diagnostics_action_gap": "Action gap",
        "figures/diagnostics_target": "The target's gap and age",
        "figures/diagnostics_merge": "The merge by layer",
    },
}
FIRST_FOR_FEW_GAMES = ["tables/per_game", "figures/learning_curves"]

BANDS = {
    "range": "A line is the mean over seeds, and its band spans the lowest to the highest seed.",
    "std": "A line is the mean over seeds, and its band is one standard deviation to either side.",
    "sem": "A line is the mean over seeds, and its band is one standard error to either side.",
}
SCALES = {"raw": "in points", "human-normalised": "human-normalised", "percent": "human-normalised in percent"}
INTERVALS = "Intervals are 95% confidence intervals over seeds, for these games."
NO_INTERVAL = "Where the seeds agree in the runs that count towards a value, they show no spread, and it has no interval."
GAP = "The optimality gap is a run's mean shortfall from the human score, so lower is better."
SCALE = "Random play is 0 and a human tester 1, as tabulated in DeepMind's DQN Zoo."
IQM = "The IQM is the mean of the middle half of all runs."
SIGN_TEST = "p is from a two-sided sign test: the chance of so uneven a count if each game were a coin toss."
OF_THOSE = "The next columns count those that the algorithm also wins, and those where no other gains as much."
FLAGS = "The flags that each algorithm was trained with. A dash means that a flag is absent or unset."
VALUES = "The best Q on the visited states; the discounted, clipped return that followed; and the first minus the second."
TARGET_GAP = "A gap is a network's best Q minus the online network's."
SHIFT = "The shift is the target's gap minus that of the newest stored copy."
DISAGREEMENT = "Disagreement is the share of states where the target's greedy action is not the online network's."
AGE = "The age is the target's, averaged over the period between two of its updates."


class Section(NamedTuple):
    part: str
    kind: str  # table or figure
    name: str
    title: str
    caption: list[str]  # in pieces, so that the page can say each only once
    files: list[str]  # without their endings: name, and name_2 and so on where it takes more pages
    is_narrow: bool  # whether it fits a column


def final_window(study: Study) -> str:
    windows = {run.window for run in study.results if run.episodes is not None} or {PAPERS_WINDOW}
    if len(windows) == 1:
        return f"last {max(windows):,} steps"
    return "last fifth" if max(windows) < PAPERS_WINDOW else f"last {PAPERS_WINDOW:,} steps (or last fifth, below 1M steps)"


def given_scores_sentence(runs: Sequence[Result], steps: str) -> str:
    """Of the runs from CSV files."""
    scales = {run.given_scale for run in runs}
    has_curves = any(run.episodes is not None for run in runs)
    if scales == {"raw"}:
        curves = when(has_curves, f", and a curve's is the mean of its {steps}")
        return f"Scores from a CSV file are raw{curves}."

    given_as = " or ".join(words for scale, words in SCALES.items() if scale in scales)
    curves = when(has_curves, f" A curve's score is the mean of its {steps}.")
    return f"Scores from a CSV file were given {given_as}, and were converted to each game's points.{curves}"


def score_sentence(study: Study) -> str:
    """Says what the scores are, wherever they are shown."""
    steps = final_window(study) + (f" up to step {study.options.until:,}" if study.options.until else "")
    sentences = []
    if study.evaluation:
        sentences.append(f"Scores are from evaluation: the mean of {study.evaluation}, with a run's final weights.")
    elif any(run.folder for run in study.results):
        sentences.append(f"Scores are from training: the mean return in a run's {steps}.")
    given = [run for run in study.results if not run.folder]
    if given:
        sentences.append(given_scores_sentence(given, steps))
    return " ".join(sentences)


def when(condition: bool, text: str) -> str:
    return text if condition else ""


def interval_sentences(study: Study, table: pd.DataFrame | None, lows: Sequence[str]) -> list[str]:
    """For a human-normalised table, whose columns `lows` hold the lower ends of the intervals."""
    if table is None:
        return []
    has_intervals = bool(table[lows].notna().any(axis=None))
    seeds_agree = any(study.whose_seeds_agree(table, low) for low in lows)
    return [when(has_intervals, INTERVALS), when(seeds_agree, NO_INTERVAL)]


def captions(study: Study) -> dict[str, list[str]]:
    """By name. A piece is empty where the study lacks what it speaks of."""
    focus, baseline, window = study.labels.get(study.focus), study.labels.get(study.baseline), final_window(study)
    games, seeds = len(study.means), len(study.results) > len(study.cells)
    aggregates = choice.aggregates(study) if "iqm" in study.tables else {}
    scaled_games = study.tables["iqm"]["games"].iloc[0] if aggregates else 0
    diagnostics = study.plotted.get("diagnostics")
    measures = set() if diagnostics is None else set(diagnostics["measure"])
    has_intervals = any(all(len(study.cells[game, name]) > 1 for game in study.means.index) for name in study.algorithms)

    bins, band = study.options.bins, BANDS[study.options.band]
    band, diagnosed_band = when(seeds, band), when(diagnostics is not None and diagnostics["seeds"].max() > 1, band)
    intervals, sign_test = when(has_intervals, INTERVALS), when(games >= choice.SIGN_TEST_GAMES, SIGN_TEST)
    over_games = f"The {'median and the mean are' if 'median' in aggregates else 'mean is'} over {scaled_games} games."
    epsilons = {run.diagnosed_with.get("epsilon") for run in study.diagnosed}
    epsilon = when(len(epsilons) == 1 and None not in epsilons, f" at epsilon {next(iter(epsilons), 0)}")
    gap = when("optimality_gap" in aggregates, GAP)
    opponent = "a run of the other algorithm" + when(games > 1, " on a random game")
    probability = f"The probability is the chance that a run of the algorithm beats {opponent}."
    own_spread = when(any(run.spread >= 0 for run in study.results), "A score that was read with its own ± keeps it.")
    bold = when(len(study.algorithms) > 1, "The best is in bold.")
    aggregate_intervals = interval_sentences(study, study.tables.get("iqm"), [f"{name}_low" for name in aggregates])
    curve_intervals = interval_sentences(study, study.plotted.get("iqm_curve"), ["low"])
    of_scores = {
        "iqm": [SCALE, when("iqm" in aggregates, IQM), when(scaled_games > 1, over_games), gap, *aggregate_intervals],
        "table1": ["Ties share the average rank, so a tie for first is nobody's first place."],
        "table2": [f"Games on which {focus} has the higher or the lower mean score.", sign_test],
        "table3": [f"Games with a gain over {baseline} of at least 50% of its absolute score.", OF_THOSE],
        "figure3": ["Each game's scores scaled between its worst and its best algorithm."],
        "profile": ["The share of runs above each human-normalised score.", intervals],
        "probability": [f"The chance that a run of {focus} beats {opponent}.", "A tie counts half.", intervals],
        "pairs": [when(games > 1, "Wins and losses are counted in games."), sign_test, probability, intervals],
        "per_game": [when(seeds, "Mean ± standard deviation over seeds."), own_spread, bold],
        "margins": ["Each winner's gain over the second best, in percent of that score's absolute value."],
    }
    return {name: [*pieces, score_sentence(study)] for name, pieces in of_scores.items()} | {
        "learning_curves": [f"Returns in training, averaged in {bins} bins.", band, when(study.options.zoo, zoo.CREDIT)],
        "evaluation_curves": [f"The mean return of each snapshot, as mmdqn diagnose played it{epsilon}.", diagnosed_band],
        "iqm_curve": [f"At each step, a run has the mean return of its {window} of training.", IQM, *curve_intervals],
        "figure4": [f"A dot is an episode in the {window} of training, and a marker is the mean of one run."],
        "settings": [FLAGS, when(len(study.games) > 1, "Several values in a cell are those of different games.")],
        "hours": ["The mean time that a run trained, over the runs that record it. Runs may have shared their device."],
        "scalars": [f"The mean of the logged values in each of {bins} bins.", band],
        "diagnostics_values": [VALUES, diagnosed_band],
        "diagnostics_action_gap": ["The best Q minus the second best.", diagnosed_band],
        "diagnostics_target": [TARGET_GAP, when("shift" in measures, SHIFT), DISAGREEMENT, AGE, diagnosed_band],
        "diagnostics_merge": ["The older copies' share of the merge, on a log scale that leaves out 0.", diagnosed_band],
    }


def sections(study: Study, tables: Mapping[str, float], figures: Mapping[str, float]) -> list[Section]:
    """Those that have a file among `tables` and `figures`, which give each file's width in inches."""
    entries = {file: (part, title) for part, titles in PARTS.items() for file, title in titles.items()}
    for tag, name in scalar_files(study.options.scalars).items():
        entries[f"figures/{name}"] = "Logged scalars", f"Scalar {tag}"
    if len(study.games) < choice.SIGN_TEST_GAMES:
        entries = {file: (MAIN, entries.pop(file)[1]) for file in FIRST_FOR_FEW_GAMES} | entries
    found, pieces = [], captions(study)
    for file, (part, title) in entries.items():
        kind, name = file.split("s/")
        widths = tables if kind == "table" else figures
        if files := [page for page in widths if re.fullmatch(rf"{name}(_\d+)?", page)]:
            caption = list(filter(None, pieces.get(name, pieces["scalars"])))
            found.append(Section(part, kind, name, title, caption, files, widths[name] <= COLUMN_WIDTH))
    return found
