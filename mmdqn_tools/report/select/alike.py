"""Keep runs with different flags out of one mean."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import mode

from mmdqn_tools import grouped
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.flags import in_words, shown
from mmdqn_tools.report.result import Result

Settings = frozenset[tuple[str, str]]  # each flag with its value in words


def recorded_settings(run: Result) -> dict[str, str]:
    recorded = {"script": "CleanRL's" if run.folder else "of a CSV file"}  # unless it records one of ours
    for flag, value in run.settings.items():
        recorded[flag] = in_words(value)
    return recorded | run.paths


def comparable_settings(seeds: Sequence[Result]) -> dict[Result, Settings]:
    """A flag that a seed does not record is no difference, so it takes the value that most of the others have."""
    recorded = {run: recorded_settings(run) for run in seeds}
    values_by_flag = defaultdict(list)
    for settings in recorded.values():
        for flag, value in settings.items():
            values_by_flag[flag].append(value)

    usual = {flag: mode(values) for flag, values in values_by_flag.items()}
    return {run: frozenset((usual | settings).items()) for run, settings in recorded.items()}


def difference(settings: Settings, usual: Settings) -> str:
    """Such as 'gamma 0.9 against 0.99'. Empty if they agree in every flag that both have."""
    usual_values = dict(usual)
    parts = []
    for flag, value in sorted(settings - usual):
        if flag not in usual_values:
            continue
        ours = shown(value)
        theirs = shown(usual_values[flag])
        if theirs == ours:  # two paths
            theirs = "another"
        parts.append(f"{flag} {ours} against {theirs}")
    return ", ".join(parts)


def prevailing(groups: dict[Settings, list[Result]], popularity: Counter[Settings]) -> Settings:
    """Among one game's seeds, the settings of most of those that have a score already, or else of most of them.

    A tie goes to the settings that the algorithm has most often on all games, and then to the longest run.
    """

    def strength(settings: Settings) -> tuple[int, int, int, int]:
        runs = groups[settings]
        with_score = [run for run in runs if run.folder and not math.isnan(run.score)]
        return len(with_score), len(runs), popularity[settings], runs[0].steps

    return max(groups, key=strength)


def left_out_note(run: Result, differing: str) -> Note:
    reason = f"it has different settings from other runs of {run.algorithm} on {run.game} ({differing})"
    advice = "Give it an exp_name of its own to compare it."
    return Note(f"{run.source} is left out: {reason}. {advice}", "runs with different settings")


def note_differing_games(algorithm: str, games_of: dict[Settings, list[str]], usual: Settings, notes: list[str]) -> None:
    usual_game = games_of[usual][0]
    for settings, games in games_of.items():
        differing = difference(settings, usual)
        if differing:
            text = f"{algorithm} has different settings on {', '.join(games)} than on {usual_game}: {differing}."
            notes.append(Note(text, "settings that differ between games"))


def alike_on_each_game(algorithm: str, runs: Sequence[Result], notes: list[str]) -> list[Result]:
    by_game = grouped(runs, lambda run: run.game)
    settings_of: dict[Result, Settings] = {}
    for seeds in by_game.values():
        settings_of |= comparable_settings(seeds)
    popularity = Counter(settings_of.values())

    kept = []
    games_of = defaultdict(list)
    for game, seeds in by_game.items():
        groups = grouped(seeds, lambda run: settings_of[run])
        chosen = prevailing(groups, popularity)
        games_of[chosen].append(game)
        kept += groups.pop(chosen)
        for settings, others in groups.items():
            notes.extend(left_out_note(run, difference(settings, chosen)) for run in others)

    usual = max(games_of, key=lambda settings: popularity[settings])
    note_differing_games(algorithm, games_of, usual, notes)
    return kept


def one_setting_per_name(results: Sequence[Result], notes: list[str]) -> list[Result]:
    """The seeds of an algorithm on a game are averaged only if they share their settings."""
    kept = []
    for algorithm, runs in grouped(results, lambda run: run.algorithm).items():
        kept += alike_on_each_game(algorithm, runs, notes)
    return kept
