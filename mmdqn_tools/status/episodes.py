"""The last rows of episodes.csv, which a run may be writing at this moment."""

import math
from pathlib import Path
from typing import NamedTuple

from mmdqn_tools.sweep.process import tail

LATEST_EPISODES = 20  # as in a script's own output
FIRST_COLUMNS = "global_step,episodic_return,"
LEAST_COLUMNS = 3  # in a whole row


class Episode(NamedTuple):
    step: int
    score: float


def has_usual_header(path: Path) -> bool:
    """An empty file counts, as its header is yet to come."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        header = file.readline(1000)
    return not header or header.startswith(FIRST_COLUMNS)


def last_rows(path: Path) -> list[list[str]]:
    lines = tail(path).splitlines()[1:]  # the first is the header, or half a row
    rows = [line.split(",") for line in lines if line.strip(", ")]
    if rows and len(rows[-1]) < LEAST_COLUMNS:  # it is being written
        rows.pop()
    return rows[-LATEST_EPISODES:]


def latest_episodes(path: Path) -> list[Episode] | None:
    """None if the file is not as a script writes it."""
    if not has_usual_header(path):
        return None
    try:
        episodes = [Episode(int(step), float(score)) for step, score, *_ in last_rows(path)]
    except ValueError:
        return None

    steps = [episode.step for episode in episodes]
    are_in_order = steps == sorted(steps)
    are_finite = all(math.isfinite(episode.score) for episode in episodes)
    return episodes if are_in_order and are_finite else None
