"""Decide which runs count. Whatever is left out, or makes a comparison uneven, gets a note."""

import math
import re
import statistics
from collections.abc import Iterator, Sequence

from mmdqn_tools import grouped
from mmdqn_tools.games import game_name, spelling_key
from mmdqn_tools.report.notes import Note, counted
from mmdqn_tools.report.result import Result, cells_of
from mmdqn_tools.report.select import protocols, uneven
from mmdqn_tools.report.select.alike import one_setting_per_name
from mmdqn_tools.report.select.exclusions import Exclusion, without

PAPERS_WINDOW = 200_000  # steps. A run of under 1M steps is scored on its last fifth.


def game_key(run: Result) -> str:
    return spelling_key(game_name(run.game)) or run.game


def unify_games(results: Sequence[Result], notes: list[str]) -> None:
    for runs in grouped(results, game_key).values():
        spelling_by_budget = {}
        for run in runs:
            is_of_100k = bool(re.search("100_?k", run.game.casefold()))
            spelling_by_budget[is_of_100k] = run.game
        if len(spelling_by_budget) > 1:
            both = " and ".join(spelling_by_budget.values())
            text = f"{both} are read as one game, though one names a budget of 100k steps."
            notes.append(Note(text, "games with two budgets"))

        name = game_name(runs[0].game)
        for run in runs:
            run.game = name


def unify_algorithms(results: Sequence[Result], notes: list[str]) -> None:
    for runs in grouped(results, lambda run: run.algorithm.casefold()).values():
        spellings = list(dict.fromkeys(run.algorithm for run in runs))
        if len(spellings) > 1:
            text = f"{' and '.join(spellings)} differ only in letter case, and are read as one algorithm."
            notes.append(Note(text, "algorithms with two spellings"))
        for run in runs:
            run.algorithm = spellings[0]


def unify_names(results: Sequence[Result], notes: list[str]) -> None:
    """Give each game and each algorithm one spelling."""
    unify_games(results, notes)
    unify_algorithms(results, notes)


def last_scored_step(run: Result) -> float:
    """The step of the weights that were evaluated, or else the end of the last episode."""
    if run.evaluation_score is not None:
        return run.steps
    if run.episodes is None or run.episodes.empty:
        return run.steps
    return run.episodes["global_step"].max()


def untrained(results: Sequence[Result]) -> Iterator[Exclusion]:
    """Until learning starts, a run's play says nothing of its algorithm."""
    for run in results:
        start = run.settings.get("learning_starts", -1)
        if last_scored_step(run) <= start:
            what = "it ends" if run.steps <= start else "its last episode ends"
            reason = f"{what} before learning starts, at --learning-starts {start}"
            yield Exclusion(run, reason, "runs that end before learning starts")


def longest_episode(run: Result) -> float:
    """A curve of single episodes ends with its last one, up to this much before the run does. 0 for evenly spaced points."""
    if run.episodes is None:
        return 0
    intervals = run.episodes["global_step"].diff().dropna().unique()
    return max(intervals) if len(intervals) > 2 else 0


def of_another_length(results: Sequence[Result]) -> Iterator[Exclusion]:
    """A CSV has no settings to show that a seed stopped early, so its last step must be near that of the others."""
    without_settings = [run for run in results if run.steps and not run.settings]
    for (game, algorithm), seeds in cells_of(without_settings).items():
        usual = statistics.median_high(run.steps for run in seeds)
        for run in seeds:
            allowed = max(0.01 * usual, longest_episode(run))
            if abs(run.steps - usual) > allowed:
                ends = f"it ends at step {run.steps:,}, and other runs of {algorithm} on {game} at {usual:,}"
                reason = f"{ends}. --until compares runs at one step"
                yield Exclusion(run, reason, "runs of another length than their other seeds")


def default_window(steps: int) -> int:
    if steps == 0:  # a score from a CSV, whose length is unknown
        return PAPERS_WINDOW
    return min(PAPERS_WINDOW, math.ceil(steps / 5))


def training_score(run: Result, window_is_chosen: bool) -> float:
    """NaN if no episode ends in the final window. A short run's default window gives way to its last episode."""
    assert run.episodes is not None
    episodes = run.late_episodes()
    is_short_default = run.window < PAPERS_WINDOW and not window_is_chosen
    if episodes.empty and is_short_default:
        episodes = run.episodes.sort_values("global_step", kind="stable").tail(1)
    return float(episodes["episodic_return"].mean())


def note_long_window(results: Sequence[Result], window: int, notes: list[str]) -> None:
    scored_by_training = [run for run in results if run.evaluation_score is None]
    covered = [run for run in scored_by_training if 0 < run.steps <= window]
    if covered:
        notes.append(f"The final window of {window:,} steps covers all of training in {counted(len(covered), 'run')}.")


def scored(results: Sequence[Result], window: int | None, notes: list[str]) -> list[Result]:
    """Give each run the mean return of the episodes that end in its final window, unless it has been evaluated."""
    for run in results:
        run.window = window or default_window(run.steps)
        if run.evaluation_score is not None:
            run.score = run.evaluation_score
        elif run.episodes is not None:
            run.score = training_score(run, window_is_chosen=window is not None)
            if math.isnan(run.score):
                reason = f"no episode ended in its final window of {run.window:,} steps"
                text = f"{run.source} is left out of the scores: {reason}."
                notes.append(Note(text, "runs without an episode in their final window"))

    if window:
        note_long_window(results, window, notes)
    return [run for run in results if not math.isnan(run.score)]


def without_duplicates(results: Sequence[Result], notes: list[str]) -> list[Result]:
    """The last one counts, which for folders named by their time is the newest."""
    groups = grouped(results, lambda run: (run.algorithm, run.game, run.seed))
    for (algorithm, game, seed), runs in groups.items():
        if len(runs) > 1:
            places = "; ".join(f"{run.source} (score {run.score:g})" for run in runs)
            text = f"Duplicate runs of {algorithm} on {game}, seed {seed}; only the last counts: {places}."
            notes.append(Note(text, "duplicate runs"))
    return [runs[-1] for runs in groups.values()]


def screen(results: Sequence[Result], window: int | None, notes: list[str]) -> list[Result]:
    """The runs that count, each with a score."""
    kept = without(results, untrained(results), notes)
    kept = protocols.with_one_protocol_per_mean(kept, notes)
    kept = without(kept, of_another_length(kept), notes)
    kept = one_setting_per_name(kept, notes)
    kept = scored(kept, window, notes)
    kept = without_duplicates(kept, notes)

    uneven.note_unequal_lengths(kept, notes)
    protocols.note_comparisons(kept, notes)
    uneven.note_missing_seeds(kept, notes)
    return kept


def has_diagnostics(run: Result) -> bool:
    return run.diagnostics is not None and len(run.diagnostics) > 0


def diagnosed_runs(results: Sequence[Result], counting: Sequence[Result]) -> list[Result]:
    """The runs whose diagnostics are drawn. One without a score, as after a crash, joins if it is like those that count."""
    unscored = [run for run in results if run.diagnostics is not None and math.isnan(run.score)]
    folders = [run for run in counting if run.folder]

    alike = one_setting_per_name(unscored + folders, notes=[])
    distinct = without_duplicates(alike, notes=[])
    return [run for run in distinct if has_diagnostics(run)]
