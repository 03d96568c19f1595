"""Name the comparisons in which the runs that count differ in length or in number."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from mmdqn_tools import grouped
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.result import Result, cells_of

MOST_SEED_SETS = 10  # against which the seeds of a game that lacks some are matched

Seeds = frozenset[str]


def note_unequal_lengths(results: Sequence[Result], notes: list[str]) -> None:
    """PQN stops at its last whole rollout, so lengths within 1% are equal."""
    games_by_lengths = defaultdict(list)
    for game, runs in grouped(results, lambda run: run.game).items():
        timed = [run for run in runs if run.steps]
        steps = [run.steps for run in timed]
        if timed and min(steps) < 0.99 * max(steps):
            lengths = sorted({f"{run.algorithm} {run.steps:,}" for run in timed})
            games_by_lengths[", ".join(lengths)].append(game)

    for described, games in games_by_lengths.items():
        text = f"Runs of unequal length are compared on {', '.join(games)} (steps: {described})."
        notes.append(Note(text, "comparisons of unequal length"))


def numeric_order(seed: str) -> tuple[int, str]:
    """Seed 9 comes before seed 10. A seed from a CSV need not be a number."""
    return len(seed), seed


def what_is_missing(seeds: Seeds, full_sets: Sequence[Seeds]) -> str:
    """Only the number of runs matters, as each may have a seed of its own. Where seeds are matched, they are named."""
    for full_set in full_sets:
        if seeds < full_set:
            missing = sorted(full_set - seeds, key=numeric_order)
            return f"seed {', '.join(missing)}"

    most = len(full_sets[0])
    return f"{most - len(seeds)} of {most} runs"


def seeds_of(runs: Sequence[Result]) -> Seeds:
    return frozenset(run.seed for run in runs)


def note_missing_seeds(results: Sequence[Result], notes: list[str]) -> None:
    cells = {cell: seeds_of(runs) for cell, runs in cells_of(results).items()}
    most = max((len(seeds) for seeds in cells.values()), default=0)
    uses = Counter(seeds for seeds in cells.values() if len(seeds) == most)
    full_sets = [seeds for seeds, _ in uses.most_common(MOST_SEED_SETS)]

    games_by_gap = defaultdict(list)
    for (game, algorithm), seeds in cells.items():
        if len(seeds) < most:
            gap = f"{algorithm} is missing {what_is_missing(seeds, full_sets)}"
            games_by_gap[gap].append(game)

    for gap, games in games_by_gap.items():
        text = f"{gap} on {', '.join(games)}; its mean is over the seeds that it has."
        notes.append(Note(text, "notes on missing seeds"))
