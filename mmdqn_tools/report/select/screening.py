"""Decide which runs count. Whatever is left out, or makes a comparison uneven, gets a note."""

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

from mmdqn_tools.games import game_name, spelling_key
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.result import Result, grouped
from mmdqn_tools.report.select import protocols, versions

# These say which run it is or where its output goes, not how it trains. The last two are CleanRL's.
NOT_SETTINGS = {"seed", "exp_name", "cuda", "track", "wandb_project_name", "wandb_entity", "capture_video", "save_model"}
NOT_SETTINGS |= {"run_dir", "checkpoint_minutes", "stop_at", "save_every", "buffer_device", "cuda_graphs"}
NOT_SETTINGS |= {"upload_model", "hf_entity"}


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


def one_protocol_per_name(results: Sequence[Result], notes: list[str]) -> list[Result]:
    """Seeds of different protocols are never averaged. The study's usual kind counts; in a tie, the default."""
    for part in protocols.WORDS:
        results = protocols.alike_in(results, part, notes)
    return list(results)


def one_length_per_name(results: Sequence[Result], notes: list[str]) -> list[Result]:
    """A CSV has no settings to show that a seed stopped early, so its last step must be near that of the others."""
    left_out = set()
    tabled = (run for run in results if run.steps and not run.settings)
    for (algorithm, game), runs in grouped(tabled, lambda run: (run.algorithm, run.game)).items():
        usual = statistics.median_high(run.steps for run in runs)
        for run in runs:
            # A log of single games ends with its last game, up to a game's length before the run does.
            pauses = [] if run.episodes is None else run.episodes["global_step"].diff().dropna().unique()
            slack = max(pauses) if len(pauses) > 2 else 0
            if abs(run.steps - usual) > max(0.01 * usual, slack):
                left_out.add(run)
                text = (
                    f"{run.source} is left out: it ends at step {run.steps:,}, and other runs of {algorithm} on {game} "
                    f"at {usual:,}. --until compares runs at one step."
                )
                notes.append(Note(text, "runs of another length than their other seeds"))
    return [run for run in results if run not in left_out]


def is_file(flag: str, value: object) -> bool:
    return isinstance(value, str) and flag != "env_id" and (flag == "load_model" or "/" in value)


def training_settings(run: Result) -> frozenset[tuple[str, str]]:
    """As text, which is all that CleanRL keeps. None equals unset. Of the id, only its sticky actions are a setting.

    That a flag names a file is a setting, but which file is not: each seed may start from weights of its own.
    """
    settings = {name: str(value) for name, value in run.settings.items() if name not in NOT_SETTINGS and str(value) != "None"}
    settings |= {name: "a file" for name, value in settings.items() if is_file(name, value)}
    if settings.pop("env_id", None):
        settings |= {part: str(bool(protocols.has(run, part))) for part in protocols.WORDS}
    return frozenset(settings.items())


def _value(run: Result, flag: str) -> str:
    return run.settings[flag] if is_file(flag, run.settings.get(flag)) else dict(training_settings(run)).get(flag, "unset")


def difference(run: Result, usual: Result) -> str:
    ours, theirs = dict(training_settings(run)), dict(training_settings(usual))
    names = sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name))
    return ", ".join(f"{name} {_value(run, name)} against {_value(usual, name)}" for name in names)


def one_setting_per_name(results: Sequence[Result], notes: list[str]) -> list[Result]:
    """Seeds are averaged only if they share their settings. Those that most of them have count; then the longest."""
    kept = []
    for algorithm, runs in grouped(results, lambda run: run.algorithm).items():
        popularity, chosen = Counter(map(training_settings, runs)), []
        for seeds in grouped(runs, lambda run: run.game).values():
            groups = grouped(seeds, training_settings)
            best = max(groups, key=lambda settings: (len(groups[settings]), popularity[settings], groups[settings][0].steps))
            chosen += groups.pop(best)
            for run in (run for group in groups.values() for run in group):
                text = (
                    f"{run.source} is left out: it has different settings from other runs of {algorithm} on {run.game} "
                    f"({difference(run, chosen[-1])}). Give it an exp_name of its own to compare it."
                )
                notes.append(Note(text, "runs with different settings"))
        usual, *others = sorted(grouped(chosen, training_settings).values(), key=len, reverse=True)
        for group in others:
            games = ", ".join(sorted({run.game for run in group}))
            text = f"{algorithm} has different settings on {games} than on {usual[0].game}: {difference(group[0], usual[0])}."
            notes.append(Note(text, "settings that differ between games"))
        kept += chosen
    return kept


def scored(results: Sequence[Result], window: int, notes: list[str]) -> list[Result]:
    """Give each run the mean return of the games that end in its last `window` steps, unless it has been evaluated."""
    trained = [run for run in results if run.evaluation_score is None]
    for run in results:
        if run.evaluation_score is not None:
            run.score = run.evaluation_score
        elif run.episodes is not None:
            run.score = float(run.late_games(window)["episodic_return"].mean())
            if math.isnan(run.score):
                text = f"{run.source} is left out of the scores: no game ended in its final window of {window:,} steps."
                notes.append(Note(text, "runs without a game in their final window"))
    if short := sum(run.episodes is not None and 0 < run.steps <= window for run in trained):
        notes.append(
            f"{short} run(s) are no longer than the final window of {window:,} steps, so their scores cover all of "
            "training. --final-window sets a shorter one."
        )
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
    protocols.note_comparisons(results, notes)


def note_missing_seeds(results: Sequence[Result], notes: list[str]) -> None:
    """Only the number of runs matters, as each may have a seed of its own. Where seeds are matched, they are named."""
    cells = {
        cell: frozenset(run.seed for run in runs)
        for cell, runs in grouped(results, lambda run: (run.algorithm, run.game)).items()
    }
    most = max(map(len, cells.values()), default=0)
    full_sets = [seeds for seeds, _ in Counter(seeds for seeds in cells.values() if len(seeds) == most).most_common()]
    gaps = defaultdict(list)
    for (algorithm, game), seeds in cells.items():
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


def note_edited_scripts(results: Sequence[Result], notes: list[str]) -> None:
    versions.note_changes(results, notes)


def _note_own_files(results: Sequence[Result], notes: list[str]) -> None:
    games = defaultdict(list)
    for (algorithm, game), runs in grouped(results, lambda run: (run.algorithm, run.game)).items():
        for flag, value in runs[0].settings.items():
            if flag not in NOT_SETTINGS and is_file(flag, value) and any(run.settings.get(flag) != value for run in runs):
                games[algorithm, flag].append(game)
    for (algorithm, flag), names in games.items():
        text = f"The seeds of {algorithm} have different files as {flag} on {', '.join(names)}, and all count."
        notes.append(Note(text, "algorithms whose seeds have files of their own"))


def comparable(results: Sequence[Result], notes: list[str]) -> list[Result]:
    """The runs that may be averaged with the other seeds of their algorithm and game."""
    return one_setting_per_name(one_length_per_name(one_protocol_per_name(results, notes), notes), notes)


def screen(results: Sequence[Result], window: int, notes: list[str]) -> list[Result]:
    """The runs that count, each with a score."""
    kept = without_duplicates(scored(comparable(results, notes), window, notes), notes)
    note_uneven_games(kept, notes)
    note_missing_seeds(kept, notes)
    note_edited_scripts(kept, notes)
    _note_own_files(kept, notes)
    return kept


def diagnosed_runs(results: Sequence[Result]) -> list[Result]:
    """After `screen`: the runs whose diagnostics count. They need no score, but a duplicate that has one prevails."""
    scored_last = sorted(comparable(results, []), key=lambda run: not math.isnan(run.score))
    return [run for run in without_duplicates(scored_last, []) if run.diagnostics is not None and len(run.diagnostics)]
