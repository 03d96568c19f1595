"""Bring a table's scores to the game's own points, and refuse one that is taken for raw scores and cannot be."""

from collections.abc import Sequence
from typing import Literal

from mmdqn_tools import UserError, grouped
from mmdqn_tools.games import REFERENCE_SCORES, game_name
from mmdqn_tools.report.result import Result

Scale = Literal["raw", "human-normalised", "percent"]

ADVICE = "Give its scale as --scale human-normalised, --scale percent or --scale raw"
RANDOM = REFERENCE_SCORES["random"].to_dict()
HUMAN = REFERENCE_SCORES["human"].to_dict()

# No episode of these games scores more, with some room to spare.
HIGHEST = {
    "Pong": 21,
    "Tennis": 24,
    "Boxing": 100,
    "Surround": 10,
    "DoubleDunk": 30,
    "Freeway": 40,
    "Bowling": 300,
    "Breakout": 900,
    "Skiing": -3000,
}
LEAST_NORMALISED = -1
MOST_NORMALISED = 50  # in the games without a highest score
TELLING = 50  # where random play scores this much, a normalised score is far below it
ENOUGH_GAMES = 3  # to judge one algorithm apart from the others, which may be on another scale

# The share of random play's score below which a typical run's cannot be raw.
LEAST_SHARE_ON_MANY_GAMES = 0.5
LEAST_SHARE_ON_FEW_GAMES = 0.1


def last_score(run: Result) -> float:
    return run.score if run.episodes is None else run.episodes["episodic_return"].iloc[-1]


def has_reference(run: Result) -> bool:
    return game_name(run.game) in RANDOM


def random_score(run: Result) -> float:
    return RANDOM[game_name(run.game)]


def is_telling(run: Result) -> bool:
    """A score of 0 tells nothing, as an agent that never moves gets it."""
    if not has_reference(run) or last_score(run) == 0:
        return False
    return random_score(run) >= TELLING


def share_of_random(run: Result) -> float:
    return last_score(run) / random_score(run)


def has_enough_games(runs: Sequence[Result]) -> bool:
    return len({run.game for run in runs}) >= ENOUGH_GAMES


def refuse_far_below_random(runs: Sequence[Result]) -> None:
    middle = sorted(runs, key=share_of_random)[len(runs) // 2]
    least_share = LEAST_SHARE_ON_MANY_GAMES if has_enough_games(runs) else LEAST_SHARE_ON_FEW_GAMES
    if share_of_random(middle) < least_share:
        score = f"{middle.algorithm} has {last_score(middle):g} on {game_name(middle.game)}"
        evidence = f"{score}, where random play gets {random_score(middle):g}"
        raise UserError(f"its scores are too far below random play to be raw: {evidence}. {ADVICE}")


def refuse_unless_raw(results: Sequence[Result]) -> None:
    for run in results:
        game = game_name(run.game)
        score = last_score(run)
        if game in HIGHEST and score > HIGHEST[game]:
            raise UserError(f"{run.algorithm} has {score:g} on {game}, which no raw score can be. {ADVICE}")

    telling = [run for run in results if is_telling(run)]
    if telling:
        refuse_far_below_random(telling)
    for runs in grouped(telling, lambda run: run.algorithm).values():
        if has_enough_games(runs):
            refuse_far_below_random(runs)


def could_be_normalised(run: Result) -> bool:
    """Whether an agent could earn the points that its scores would stand for, at every step of a curve."""
    scores = [run.score] if run.episodes is None else run.episodes["episodic_return"]
    if min(scores) < LEAST_NORMALISED:
        return False

    game = game_name(run.game)
    if game not in HIGHEST:
        return max(scores) <= MOST_NORMALISED
    points = RANDOM[game] + max(scores) * (HUMAN[game] - RANDOM[game])
    return points <= HIGHEST[game]


def refuse_if_ambiguous(results: Sequence[Result]) -> None:
    """One score that cannot be human-normalised settles it for the table."""
    known = [run for run in results if has_reference(run)]
    are_all_zero = all(last_score(run) == 0 for run in known)
    if not are_all_zero and all(could_be_normalised(run) for run in known):
        raise UserError(f"each of its scores could be in the game's points or be human-normalised. {ADVICE}")


def convert_to_points(run: Result, scale: Scale) -> None:
    game = game_name(run.game)
    points_per_unit = HUMAN[game] - RANDOM[game]
    if scale == "percent":
        points_per_unit /= 100

    run.given_scale = scale
    run.score = RANDOM[game] + points_per_unit * run.score
    run.spread = points_per_unit * run.spread
    if run.episodes is not None:
        run.episodes["episodic_return"] = RANDOM[game] + points_per_unit * run.episodes["episodic_return"]


def in_points(results: Sequence[Result], scale: Scale, name: str, notes: list[str]) -> list[Result]:
    """The runs on the games that have reference scores, each converted from `scale`."""
    notes.append(f"{name} is read with --scale {scale}. Its scores in points follow from the report's reference scores.")
    unknown = sorted({run.game for run in results if not has_reference(run)})
    if unknown:
        notes.append(f"Left out of {name}, for lack of human and random scores: {', '.join(unknown)}.")

    kept = [run for run in results if has_reference(run)]
    for run in kept:
        convert_to_points(run, scale)
    return kept
