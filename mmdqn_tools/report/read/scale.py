"""Bring a table's scores to the game's own points, and refuse one that is taken for raw scores and cannot be."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from mmdqn_tools import UserError, grouped
from mmdqn_tools.games import REFERENCE_SCORES, game_name
from mmdqn_tools.report.result import Result

Scale = Literal["raw", "human-normalised", "percent"]

ADVICE = "Give its scale as --scale human-normalised, --scale percent or --scale raw"
RANDOM, HUMAN = REFERENCE_SCORES["random"].to_dict(), REFERENCE_SCORES["human"].to_dict()
# No episode of these games scores more, with some room to spare.
HIGHEST = {"Pong": 21, "Tennis": 24, "Boxing": 100, "Surround": 10, "DoubleDunk": 30, "Freeway": 40, "Bowling": 300}
HIGHEST |= {"Breakout": 900, "Skiing": -3000}
LEAST_NORMALISED, MOST_NORMALISED = -1, 50  # the second is for the games without a highest score
TELLING = 50  # where random play scores this much, a normalised score is far below it
ENOUGH_GAMES = 3  # to judge one algorithm apart from the others, which may be on another scale


def last_score(run: Result) -> float:
    return run.score if run.episodes is None else run.episodes["episodic_return"].iloc[-1]


def refuse_unless_raw(results: Sequence[Result]) -> None:
    """A score of 0 tells nothing, as an agent that never moves gets it."""
    shares = {}
    for run in results:
        game, score = game_name(run.game), last_score(run)
        if score > HIGHEST.get(game, np.inf):
            raise UserError(f"{run.algorithm} has {score:g} on {game}, which no raw score can be. {ADVICE}")
        if score and RANDOM.get(game, 0) >= TELLING:
            shares[run] = score / RANDOM[game]
    for alike in [list(shares), *grouped(shares, lambda run: run.algorithm).values()]:
        many_games = len({run.game for run in alike}) >= ENOUGH_GAMES
        if alike and (many_games or len(alike) == len(shares)):
            middle = sorted(alike, key=shares.__getitem__)[len(alike) // 2]
            if shares[middle] < (0.5 if many_games else 0.1):
                game = game_name(middle.game)
                evidence = f"{middle.algorithm} has {last_score(middle):g} on {game}, where random play gets {RANDOM[game]:g}"
                raise UserError(f"its scores are too far below random play to be raw: {evidence}. {ADVICE}")


def could_be_normalised(game: str, score: float) -> bool:
    """Whether an agent could earn the points that this would stand for."""
    points = RANDOM[game] + score * (HUMAN[game] - RANDOM[game])
    return LEAST_NORMALISED <= score and (points <= HIGHEST[game] if game in HIGHEST else score <= MOST_NORMALISED)


def refuse_if_ambiguous(results: Sequence[Result]) -> None:
    """One score that cannot be human-normalised settles it for the table. A curve may show that at any step."""
    known = [(game_name(run.game), run) for run in results if game_name(run.game) in RANDOM]
    for game, run in known:
        scores = [run.score] if run.episodes is None else run.episodes["episodic_return"]
        if not (could_be_normalised(game, min(scores)) and could_be_normalised(game, max(scores))):
            return
    if any(last_score(run) for _, run in known):
        raise UserError(f"each of its scores could be in the game's points or be human-normalised. {ADVICE}")


def in_points(results: Sequence[Result], scale: Scale, name: str, notes: list[str]) -> list[Result]:
    notes.append(f"{name} is read with --scale {scale}. Its scores in points follow from the report's reference scores.")
    if unknown := sorted({run.game for run in results if game_name(run.game) not in RANDOM}):
        notes.append(f"Left out of {name}, for lack of human and random scores: {', '.join(unknown)}.")
    kept = [run for run in results if game_name(run.game) in RANDOM]
    for run in kept:
        run.given_scale = scale
        random = RANDOM[game_name(run.game)]
        unit = (HUMAN[game_name(run.game)] - random) / (100 if scale == "percent" else 1)
        run.score, run.spread = random + unit * run.score, unit * run.spread
        if run.episodes is not None:
            run.episodes["episodic_return"] = random + unit * run.episodes["episodic_return"]
    return kept
