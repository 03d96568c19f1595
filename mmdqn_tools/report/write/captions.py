"""What a report says of each table and figure.

A caption is a list of pieces, so that the page can say each only once. It has no piece on what the
study lacks, such as intervals.
"""

from collections.abc import Sequence

import pandas as pd

from mmdqn_tools.report.figures import zoo
from mmdqn_tools.report.figures.choice import SIGN_TEST_GAMES, shown_aggregates
from mmdqn_tools.report.figures.game_figures import scalar_files
from mmdqn_tools.report.result import Result
from mmdqn_tools.report.select.screening import PAPERS_WINDOW
from mmdqn_tools.report.study import Study

BANDS = {
    "range": "A line is the mean over seeds, and its band spans the lowest to the highest seed.",
    "std": "A line is the mean over seeds, and its band is one standard deviation to either side.",
    "sem": "A line is the mean over seeds, and its band is one standard error to either side.",
}
SCALES = {
    "raw": "in points",
    "human-normalised": "human-normalised",
    "percent": "human-normalised in percent",
}
INTERVALS = "Intervals are 95% confidence intervals over seeds, for these games."
NO_INTERVAL = "Where the seeds agree in the runs that count towards a value, they show no spread, and it has no interval."
IQM = "The IQM is the mean of the middle half of all runs."
SIGN_TEST = "p is from a two-sided sign test: the chance of so uneven a count if each game were a coin toss."

Captions = dict[str, list[str]]  # by the name of a table or a figure


def when(condition: bool, text: str) -> str:
    return text if condition else ""


def final_window(study: Study) -> str:
    """The steps that give a run its score, in words."""
    windows = {run.window for run in study.results if run.episodes is not None}
    longest = max(windows, default=PAPERS_WINDOW)
    if len(windows) <= 1:
        return f"last {longest:,} steps"
    if longest < PAPERS_WINDOW:
        return "last fifth"
    return f"last {PAPERS_WINDOW:,} steps (or last fifth, below 1M steps)"


def given_scores_sentence(runs: Sequence[Result], steps: str) -> str:
    """Say what the scores from CSV files are."""
    scales = {run.given_scale for run in runs}
    has_curves = any(run.episodes is not None for run in runs)
    if scales == {"raw"}:
        curves = when(has_curves, f", and a curve's is the mean of its {steps}")
        return f"Scores from a CSV file are raw{curves}."

    given_as = " or ".join(words for scale, words in SCALES.items() if scale in scales)
    curves = when(has_curves, f" A curve's score is the mean of its {steps}.")
    converted = "were converted to each game's points"
    return f"Scores from a CSV file were given {given_as}, and {converted}.{curves}"


def score_sentence(study: Study) -> str:
    """Say what the scores are, wherever they are shown."""
    steps = final_window(study)
    if study.options.until is not None:
        steps += f" up to step {study.options.until:,}"

    sentences = []
    if study.evaluation:
        played = f"the mean of {study.evaluation}, with a run's final weights"
        sentences.append(f"Scores are from evaluation: {played}.")
    elif any(run.folder for run in study.results):
        sentences.append(f"Scores are from training: the mean return in a run's {steps}.")
    given = [run for run in study.results if not run.folder]
    if given:
        sentences.append(given_scores_sentence(given, steps))
    return " ".join(sentences)


def has_several_seeds(study: Study) -> bool:
    return any(len(runs) > 1 for runs in study.cells.values())


def interval_sentences(study: Study, table: pd.DataFrame, lows: Sequence[str]) -> list[str]:
    """For a human-normalised table, whose columns `lows` hold the lower ends of its intervals."""
    has_intervals = bool(table[lows].notna().any(axis=None))
    seeds_agree = any(study.whose_seeds_agree(table, low) for low in lows)
    return [when(has_intervals, INTERVALS), when(seeds_agree, NO_INTERVAL)]


def aggregates_caption(study: Study) -> list[str]:
    shown = shown_aggregates(study)
    games = len(study.scaled_games)
    averages = "The median and the mean are" if "median" in shown else "The mean is"
    gap = "The optimality gap is a run's mean shortfall from the human score, so lower is better."
    return [
        "Random play is 0 and a human tester 1, as tabulated in DeepMind's DQN Zoo.",
        when("iqm" in shown, IQM),
        when(games > 1, f"{averages} over {games} games."),
        when("optimality_gap" in shown, gap),
        *interval_sentences(study, study.tables["iqm"], [f"{name}_low" for name in shown]),
    ]


def score_captions(study: Study) -> Captions:
    """Of the tables and figures that rest on the final scores."""
    games = len(study.means)
    focus = study.labels.get(study.focus)
    baseline = study.labels.get(study.baseline)
    opponent = "a run of the other algorithm" + when(games > 1, " on a random game")
    sign_test = when(games >= SIGN_TEST_GAMES, SIGN_TEST)
    has_intervals = any(study.has_two_seeds(name, study.means.index) for name in study.algorithms)
    intervals = when(has_intervals, INTERVALS)
    has_own_spreads = any(run.spread >= 0 for run in study.results)

    found = {
        "table1": ["Ties share the average rank, so a tie for first is nobody's first place."],
        "table2": [f"Games on which {focus} has the higher or the lower mean score.", sign_test],
        "table3": [
            f"Games with a gain over {baseline} of at least 50% of its absolute score.",
            "The next columns count those that the algorithm also wins, and those where no other gains as much.",
        ],
        "figure3": ["Each game's scores scaled between its worst and its best algorithm."],
        "profile": ["The share of runs above each human-normalised score.", intervals],
        "probability": [
            f"The chance that a run of {focus} beats {opponent}.",
            "A tie counts half.",
            intervals,
        ],
        "pairs": [
            when(games > 1, "Wins and losses are counted in games."),
            sign_test,
            f"The probability is the chance that a run of the algorithm beats {opponent}.",
            intervals,
        ],
        "per_game": [
            when(has_several_seeds(study), "Mean ± standard deviation over seeds."),
            when(has_own_spreads, "A score that was read with its own ± keeps it."),
            when(len(study.algorithms) > 1, "The best is in bold."),
        ],
        "margins": ["Each winner's gain over the second best, in percent of that score's absolute value."],
    }
    if "iqm" in study.tables:
        found["iqm"] = aggregates_caption(study)
    scores = score_sentence(study)
    return {name: [*pieces, scores] for name, pieces in found.items()}


def training_captions(study: Study) -> Captions:
    """Of the tables and figures that show how the runs trained."""
    bins = study.options.bins
    window = final_window(study)
    band = when(has_several_seeds(study), BANDS[study.options.band])
    found = {
        "learning_curves": [
            f"Returns in training, averaged in {bins} bins.",
            band,
            when(study.options.zoo, zoo.CREDIT),
        ],
        "figure4": [f"A dot is an episode in the {window} of training, and a marker is the mean of one run."],
        "settings": [
            "The flags that each algorithm was trained with. A dash means that a flag is absent or unset.",
            when(len(study.games) > 1, "Several values in a cell are those of different games."),
        ],
        "hours": ["The mean time that a run trained, over the runs that record it. Runs may have shared their device."],
    }
    if "iqm_curve" in study.plotted:
        found["iqm_curve"] = [
            f"At each step, a run has the mean return of its {window} of training.",
            IQM,
            *interval_sentences(study, study.plotted["iqm_curve"], ["low"]),
        ]
    for name in scalar_files(study.options.scalars).values():
        found[name] = [f"The mean of the logged values in each of {bins} bins.", band]
    return found


def common_epsilon(runs: Sequence[Result]) -> float | None:
    """The one at which all runs were diagnosed, if there is one."""
    epsilons = {run.diagnosed_with.get("epsilon") for run in runs}
    return epsilons.pop() if len(epsilons) == 1 else None


def diagnostic_captions(study: Study) -> Captions:
    table = study.plotted["diagnostics"]
    band = when(table["seeds"].max() > 1, BANDS[study.options.band])
    has_shift = "shift" in set(table["measure"])
    epsilon = common_epsilon(study.diagnosed)
    at_epsilon = when(epsilon is not None, f" at epsilon {epsilon}")
    found = {
        "evaluation_curves": [f"The mean return of each snapshot, as mmdqn diagnose played it{at_epsilon}."],
        "diagnostics_values": [
            "The best Q on the visited states; the discounted, clipped return that followed; and the first minus the second."
        ],
        "diagnostics_action_gap": ["The best Q minus the second best."],
        "diagnostics_target": [
            "A gap is a network's best Q minus the online network's.",
            when(has_shift, "The shift is the target's gap minus that of the newest stored copy."),
            "Disagreement is the share of states where the target's greedy action is not the online network's.",
            "The age is the target's, averaged over the period between two of its updates.",
        ],
        "diagnostics_merge": ["The older copies' share of the merge, on a log scale that leaves out 0."],
    }
    return {name: [*pieces, band] for name, pieces in found.items()}


def without_empty(pieces: Sequence[str]) -> list[str]:
    return [piece for piece in pieces if piece]


def captions(study: Study) -> Captions:
    found = score_captions(study) | training_captions(study)
    if "diagnostics" in study.plotted:
        found |= diagnostic_captions(study)
    return {name: without_empty(pieces) for name, pieces in found.items()}
