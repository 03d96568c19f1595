"""Keep runs of different protocols out of one mean, and name each comparison across them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from mmdqn_tools import grouped
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.result import Result, cells_of
from mmdqn_tools.report.select.exclusions import Exclusion, without

# The parts of a protocol.
DEFAULTS = {"sticky_actions": False, "episodic_life": True, "full_action_space": False}
WORDS = {part: part.replace("_", " ") for part in DEFAULTS}

SKIPPING_TWICE = "CleanRL's wrappers skip frames on top of this id's own skipping, so a step had about 16 frames and not 4"


def has(run: Result, part: str) -> bool | None:
    """Whether the run has this part of a protocol. None where a CSV does not say."""
    return run.sticky if part == "sticky_actions" else run.settings.get(part)


def having(runs: Sequence[Result], part: str, value: bool | None) -> list[Result]:
    return [run for run in runs if has(run, part) == value]


def most_have(runs: Sequence[Result], part: str) -> bool:
    """In a tie, the default."""
    counts = Counter(has(run, part) for run in runs)
    if counts[True] == counts[False]:
        return DEFAULTS[part]
    return counts[True] > counts[False]


def skipping_twice(results: Sequence[Result]) -> Iterator[Exclusion]:
    for run in results:
        if run.skips_twice:
            reason = f"{SKIPPING_TWICE}, with sticky actions" if run.sticky else SKIPPING_TWICE
            yield Exclusion(run, reason, "runs with 16 frames a step")


def of_one_frame_skip(results: Sequence[Result], notes: list[str]) -> list[Result]:
    """A step of about 16 frames is so unlike one of 4 that such runs compare only with each other."""
    if results and all(run.skips_twice for run in results):
        notes.append(f"These scores do not compare with published ones: {SKIPPING_TWICE}.")
        return list(results)
    return without(results, skipping_twice(results), notes)


def of_another_protocol(results: Sequence[Result], part: str) -> Iterator[Exclusion]:
    """Where the seeds of an algorithm on a game differ in this part, the study's usual kind counts."""
    usual = most_have(results, part)
    words = WORDS[part]
    what_it_has = f"no {words}" if usual else words

    for (game, algorithm), seeds in cells_of(results).items():
        if not having(seeds, part, usual):
            continue
        others = f"the runs of {algorithm} on {game} that count ({part} {not usual} against {usual})"
        for run in having(seeds, part, not usual):
            yield Exclusion(run, f"it has {what_it_has}, unlike {others}", f"runs that differ in {words}")


def note_unknown_stickiness(results: Sequence[Result], notes: list[str]) -> None:
    for (game, algorithm), seeds in cells_of(results).items():
        unknown = having(seeds, "sticky_actions", None)
        if unknown and having(seeds, "sticky_actions", True):
            mixture = f"runs with sticky actions are averaged with {len(unknown)} whose id does not say"
            text = f"{algorithm} on {game}: {mixture}."
            notes.append(Note(text, "means over runs that may differ in sticky actions"))


def with_one_protocol_per_mean(results: Sequence[Result], notes: list[str]) -> list[Result]:
    kept = list(results)
    for part in DEFAULTS:
        kept = without(kept, of_another_protocol(kept, part), notes)
        if part == "sticky_actions":
            note_unknown_stickiness(kept, notes)
    return kept


def note_mixed_games(by_game: dict[str, list[Result]], part: str, notes: list[str]) -> None:
    """`by_game` has the games on which runs with and without this part are compared."""
    default = DEFAULTS[part]
    departing = []
    for runs in by_game.values():
        departing += [run.algorithm for run in having(runs, part, not default)]

    side = "Without" if default else "With"
    algorithms = ", ".join(dict.fromkeys(departing))
    notes.append(f"Runs with and without {WORDS[part]} are compared on {', '.join(by_game)}. {side}: {algorithms}.")


def note_comparisons(results: Sequence[Result], notes: list[str]) -> None:
    for part, words in WORDS.items():
        known = [run for run in results if has(run, part) is not None]
        mixed = {}
        games_with = []
        games_without = []
        for game, runs in grouped(known, lambda run: run.game).items():
            values = {has(run, part) for run in runs}
            if values == {True, False}:
                mixed[game] = runs
            elif values == {True}:
                games_with.append(game)
            elif values == {False}:
                games_without.append(game)

        if mixed:
            note_mixed_games(mixed, part, notes)
        if games_with and games_without:
            pooled = f"pooled in ranks and wins with these that have {words}: {', '.join(games_with)}"
            notes.append(f"Games without {words}, such as {games_without[0]}, are {pooled}.")


def games_of_one_protocol(results: Sequence[Result], games: Sequence[str], notes: list[str]) -> list[str]:
    """Those on which each algorithm has its usual protocol, so that a mean across them mixes none."""
    on_these_games = [run for run in results if run.game in games]
    unusual: set[str] = set()
    for runs in grouped(on_these_games, lambda run: run.algorithm).values():
        for part in DEFAULTS:
            usual = most_have(runs, part)
            unusual.update(run.game for run in having(runs, part, not usual))

    if unusual:
        cause = "an algorithm has another protocol there than on most games"
        notes.append(f"Left out of the human-normalised results, as {cause}: {', '.join(sorted(unusual))}.")
    return [game for game in games if game not in unusual]
