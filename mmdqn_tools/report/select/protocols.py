"""Keep runs of different protocols out of one mean, and name each comparison across them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from mmdqn_tools import grouped
from mmdqn_tools.report.notes import Exclusion, Note, without
from mmdqn_tools.report.result import Result, cells_of

DEFAULTS = {"sticky_actions": False, "episodic_life": True, "full_action_space": False}
WORDS = {part: part.replace("_", " ") for part in DEFAULTS}


def has(run: Result, part: str) -> bool | None:
    """Whether the run has this part of a protocol. None where a CSV does not say."""
    return run.sticky if part == "sticky_actions" else run.settings.get(part)


def of_one_frame_skip(results: Sequence[Result], notes: list[str]) -> list[Result]:
    """A step of about 16 frames is so unlike one of 4 that such runs compare only with each other."""
    cause = "CleanRL's wrappers skip frames on top of this id's own skipping, so a step had about 16 frames and not 4"
    if results and all(run.skips_twice for run in results):
        notes.append(f"These scores do not compare with published ones: {cause}.")
        return list(results)
    reasons = {run: cause + (", with sticky actions" if run.sticky else "") for run in results if run.skips_twice}
    return without(results, ((run, reasons[run], "runs with 16 frames a step") for run in reasons), notes)


def most_have(runs: Sequence[Result], part: str) -> bool:
    """In a tie, the default."""
    counts = Counter(has(run, part) for run in runs)
    return DEFAULTS[part] if counts[True] == counts[False] else counts[True] > counts[False]


def of_another_protocol(results: Sequence[Result], part: str, notes: list[str]) -> Iterator[Exclusion]:
    """Where the seeds of an algorithm on a game differ in this part, the study's usual kind counts."""
    usual, words = most_have(results, part), WORDS[part]
    for (game, algorithm), runs in cells_of(results).items():
        counts = Counter(has(run, part) for run in runs)
        counted = usual if counts[True] and counts[False] else bool(counts[True])
        others = f"the runs of {algorithm} on {game} that count ({part} {not counted} against {counted})"
        for run in runs:
            if has(run, part) == (not counted):
                yield run, f"it has {'no ' if counted else ''}{words}, unlike {others}", f"runs that differ in {words}"
        if part == "sticky_actions" and counted and counts[None]:
            text = f"{algorithm} on {game}: runs with sticky actions are averaged with {counts[None]} whose id does not say."
            notes.append(Note(text, "means over runs that may differ in sticky actions"))


def note_comparisons(results: Sequence[Result], notes: list[str]) -> None:
    for part, words in WORDS.items():
        by_game = grouped((run for run in results if has(run, part) is not None), lambda run: run.game)
        kinds = {game: {has(run, part) for run in runs} for game, runs in by_game.items()}
        both, having, lacking = ([game for game in kinds if kinds[game] == kind] for kind in ({True, False}, {True}, {False}))
        if both:
            names = dict.fromkeys(run.algorithm for game in both for run in by_game[game] if has(run, part) != DEFAULTS[part])
            side = "Without" if DEFAULTS[part] else "With"
            notes.append(f"Runs with and without {words} are compared on {', '.join(both)}. {side}: {', '.join(names)}.")
        if having and lacking:
            pooled = f"pooled in ranks and wins with these that have {words}: {', '.join(having)}"
            notes.append(f"Games without {words}, such as {lacking[0]}, are {pooled}.")


def games_of_one_protocol(results: Sequence[Result], games: Sequence[str], notes: list[str]) -> list[str]:
    """Those on which each algorithm has its usual protocol, so that a mean across them mixes none."""
    others = set()
    for runs in grouped((run for run in results if run.game in games), lambda run: run.algorithm).values():
        for part in WORDS:
            usual = most_have(runs, part)
            others |= {run.game for run in runs if has(run, part) == (not usual)}
    if others:
        cause = "an algorithm has another protocol there than on most games"
        notes.append(f"Left out of the human-normalised results, as {cause}: {', '.join(sorted(others))}.")
    return [game for game in games if game not in others]
