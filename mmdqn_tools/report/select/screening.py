"""Decide which runs count. Whatever is left out, or makes a comparison uneven, gets a note."""

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from mmdqn_tools import grouped
from mmdqn_tools.games import game_name, spelling_key
from mmdqn_tools.report.notes import Exclusion, Note, counted, without
from mmdqn_tools.report.read.flags import shown
from mmdqn_tools.report.result import Result, cells_of
from mmdqn_tools.report.select import protocols
from mmdqn_tools.report.settings import in_words

PAPERS_WINDOW = 200_000  # steps. A run of under 1M steps is scored on its last fifth.

Settings = frozenset[tuple[str, str]]


def unify_names(results: Sequence[Result], notes: list[str]) -> None:
    """Give each game and each algorithm one spelling."""
    for runs in grouped(results, lambda run: spelling_key(game_name(run.game)) or run.game).values():
        name = game_name(runs[0].game)
        by_budget = {bool(re.search("100_?k", run.game.casefold())): run.game for run in runs}
        if len(by_budget) > 1:
            text = f"{' and '.join(by_budget.values())} are read as one game, though one names a budget of 100k steps."
            notes.append(Note(text, "games with two budgets"))
        for run in runs:
            run.game = name
    for runs in grouped(results, lambda run: run.algorithm.casefold()).values():
        spellings = list(dict.fromkeys(run.algorithm for run in runs))
        if len(spellings) > 1:
            text = f"{' and '.join(spellings)} differ only in letter case, and are read as one algorithm."
            notes.append(Note(text, "algorithms with two spellings"))
        for run in runs:
            run.algorithm = spellings[0]


def of_another_length(results: Sequence[Result]) -> Iterator[Exclusion]:
    """A CSV has no settings to show that a seed stopped early, so its last step must be near that of the others."""
    for (game, algorithm), runs in cells_of(run for run in results if run.steps and not run.settings).items():
        usual = statistics.median_high(run.steps for run in runs)
        for run in runs:
            # A log of single episodes ends with its last one, up to an episode's length before the run does.
            pauses = [] if run.episodes is None else run.episodes["global_step"].diff().dropna().unique()
            slack = max(pauses) if len(pauses) > 2 else 0
            if abs(run.steps - usual) > max(0.01 * usual, slack):
                reason = f"it ends at step {run.steps:,}, and other runs of {algorithm} on {game} at {usual:,}"
                yield run, f"{reason}. --until compares runs at one step", "runs of another length than their other seeds"


def comparable_settings(seeds: Sequence[Result]) -> dict[Result, Settings]:
    """A flag that a seed does not record is no difference, so it takes the value that most of the others have."""
    recorded = {}
    for run in seeds:
        origin = {"script": "CleanRL's" if run.folder else "of a CSV file"}
        recorded[run] = origin | {flag: in_words(value) for flag, value in run.settings.items()} | run.paths
    usual = dict(pair for pair, _ in reversed(Counter(pair for run in seeds for pair in recorded[run].items()).most_common()))
    return {run: frozenset((usual | recorded[run]).items()) for run in seeds}


def difference(settings: Settings, usual: Settings) -> str:
    theirs = dict(usual)
    pairs = [(flag, shown(value), shown(theirs[flag])) for flag, value in settings - usual if flag in theirs]
    return ", ".join(f"{flag} {ours} against {'another' if ours == other else other}" for flag, ours, other in sorted(pairs))


def one_setting_per_name(results: Sequence[Result], notes: list[str]) -> list[Result]:
    """Seeds are averaged only if they share their settings. Those that most of them have count; then the longest.

    Once runs have scores, the settings of those prevail.
    """
    kept = []
    for algorithm, runs in grouped(results, lambda run: run.algorithm).items():
        games, chosen = grouped(runs, lambda run: run.game), defaultdict(list)
        settings = {run: own for seeds in games.values() for run, own in comparable_settings(seeds).items()}
        popularity = Counter(settings.values())
        for game, seeds in games.items():
            groups = grouped(seeds, settings.__getitem__)
            with_score = Counter(settings[run] for run in seeds if run.folder and not math.isnan(run.score))
            best = max(groups, key=lambda own: (with_score[own], len(groups[own]), popularity[own], groups[own][0].steps))
            chosen[best].append(game)
            kept += groups.pop(best)
            for run in (run for group in groups.values() for run in group):
                reason = f"it has different settings from other runs of {algorithm} on {game}"
                advice = "Give it an exp_name of its own to compare it."
                text = f"{run.source} is left out: {reason} ({difference(settings[run], best)}). {advice}"
                notes.append(Note(text, "runs with different settings"))
        usual = max(chosen, key=popularity.__getitem__)
        for own, names in chosen.items():
            if differing := difference(own, usual):
                text = f"{algorithm} has different settings on {', '.join(names)} than on {chosen[usual][0]}: {differing}."
                notes.append(Note(text, "settings that differ between games"))
    return kept


def untrained(results: Sequence[Result]) -> Iterator[Exclusion]:
    """Until learning starts, a run's play says nothing of its algorithm."""
    for run in results:
        start, end = run.settings.get("learning_starts", -1), run.steps
        if run.evaluation_score is None and run.episodes is not None and len(run.episodes):
            end = run.episodes["global_step"].max()
        if end <= start:
            what = "it ends" if run.steps <= start else "its last episode ends"
            yield run, f"{what} before learning starts, at --learning-starts {start}", "runs that end before learning starts"


def scored(results: Sequence[Result], window: int | None, notes: list[str]) -> list[Result]:
    """Give each run the mean return of the episodes that end in its final window, unless it has been evaluated."""
    for run in results:
        run.window = window or min(PAPERS_WINDOW, math.ceil(run.steps / 5) or PAPERS_WINDOW)
        if run.evaluation_score is not None:
            run.score = run.evaluation_score
        elif run.episodes is not None:
            returns = run.late_episodes()["episodic_return"]
            if returns.empty and run.window < PAPERS_WINDOW and not window:
                returns = run.episodes.sort_values("global_step", kind="stable")["episodic_return"].tail(1)
            run.score = float(returns.mean())
            if math.isnan(run.score):
                text = f"{run.source} is left out of the scores: no episode ended in its final window of {run.window:,} steps."
                notes.append(Note(text, "runs without an episode in their final window"))
    if window and (short := sum(run.evaluation_score is None and 0 < run.steps <= window for run in results)):
        notes.append(f"The final window of {window:,} steps covers all of training in {counted(short, 'run')}.")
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


def note_uneven_games(results: Sequence[Result], notes: list[str]) -> None:
    """PQN stops at its last whole rollout, so lengths within 1% are equal."""
    lengths = defaultdict(list)
    for game, runs in grouped(results, lambda run: run.game).items():
        timed = [run for run in runs if run.steps]
        if timed and min(run.steps for run in timed) < 0.99 * max(run.steps for run in timed):
            lengths[", ".join(sorted({f"{run.algorithm} {run.steps:,}" for run in timed}))].append(game)
    for steps, games in lengths.items():
        text = f"Runs of unequal length are compared on {', '.join(games)} (steps: {steps})."
        notes.append(Note(text, "comparisons of unequal length"))


def note_missing_seeds(results: Sequence[Result], notes: list[str]) -> None:
    """Only the number of runs matters, as each may have a seed of its own. Where seeds are matched, they are named."""
    cells = {cell: frozenset(run.seed for run in runs) for cell, runs in cells_of(results).items()}
    most = max(map(len, cells.values()), default=0)
    full_sets = [seeds for seeds, _ in Counter(seeds for seeds in cells.values() if len(seeds) == most).most_common(10)]
    gaps = defaultdict(list)
    for (game, algorithm), seeds in cells.items():
        if len(seeds) == most:
            continue
        if matched := next((full for full in full_sets if seeds < full), None):
            gap = "is missing seed " + ", ".join(sorted(matched - seeds, key=lambda seed: (len(seed), seed)))
        else:
            gap = f"is missing {most - len(seeds)} of {most} runs"
        gaps[algorithm, gap].append(game)
    for (algorithm, gap), games in gaps.items():
        text = f"{algorithm} {gap} on {', '.join(games)}; its mean is over the seeds that it has."
        notes.append(Note(text, "notes on missing seeds"))


def screen(results: Sequence[Result], window: int | None, notes: list[str]) -> list[Result]:
    """The runs that count, each with a score."""
    kept = without(results, untrained(results), notes)
    for part in protocols.WORDS:
        kept = without(kept, protocols.of_another_protocol(kept, part, notes), notes)
    kept = one_setting_per_name(without(kept, of_another_length(kept), notes), notes)
    kept = without_duplicates(scored(kept, window, notes), notes)
    note_uneven_games(kept, notes)
    protocols.note_comparisons(kept, notes)
    note_missing_seeds(kept, notes)
    return kept


def diagnosed_runs(results: Sequence[Result], counting: Sequence[Result]) -> list[Result]:
    """The runs whose diagnostics are drawn. One without a score, as after a crash, joins if it is like those that count."""
    others = [run for run in results if run.diagnostics is not None and math.isnan(run.score)]
    alike = one_setting_per_name([*others, *(run for run in counting if run.folder)], [])
    return [run for run in without_duplicates(alike, []) if run.diagnostics is not None and len(run.diagnostics)]
