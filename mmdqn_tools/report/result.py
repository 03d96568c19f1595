"""What every reader produces, and how much of it a report takes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from mmdqn_tools import grouped
from mmdqn_tools.games import sticky_actions

MOST = {"runs": 50_000, "games": 500, "algorithms": 100}


@dataclass(eq=False)
class Result:
    """One run. It has a score alone, or a log of episodes or of curve points from which the score follows."""

    game: str
    algorithm: str
    seed: str
    source: str  # where the user finds it, within its input
    score: float = float("nan")
    steps: int = 0
    window: int = 0  # the score is of the episodes that end in this many last steps
    episodes: pd.DataFrame | None = None  # global_step, episodic_return and q_value; a row per episode or point
    settings: dict[str, Any] = field(default_factory=dict)  # the flags that bear on training, with no path among them
    paths: dict[str, str] = field(default_factory=dict)  # the flags that `settings` hides; compared, and never printed
    finished: bool = True  # if not, `steps` is how far its log is known to be whole
    failure: str | None = None  # the cause, which may name a path or a host
    diagnostics: pd.DataFrame | None = None  # the measures of diagnostics.csv, by step
    diagnosed_with: dict[str, Any] = field(default_factory=dict)  # the settings of those measures, if recorded
    spread: float = float("nan")  # what a table of games by algorithms gives after its ±
    folder: Path | None = None  # None for a run from a CSV file
    config: dict[str, Any] = field(default_factory=dict)  # empty unless it is from these scripts; never printed
    skips_twice: bool = False  # whether both its emulator and a wrapper skipped frames
    evaluation_score: float | None = None  # with --scores evaluation
    given_scale: str = "raw"  # the --scale of its CSV file; the scores here are in the game's points either way
    sticky: bool | None = field(init=False)  # None if the game's name does not say

    def __post_init__(self) -> None:
        self.sticky = sticky_actions(self.game)

    def late_episodes(self) -> pd.DataFrame:
        assert self.episodes is not None
        return self.episodes[self.episodes["global_step"] > self.steps - self.window]


def refuse_too_many(count: int, what: str) -> None:
    if count > MOST[what]:
        advice = "--algorithms selects some" if what == "algorithms" else "give it a part of them"
        raise SystemExit(f"error: the input has over {MOST[what]:,} {what}, which is a report's limit; {advice}")


def cells_of(runs: Iterable[Result]) -> dict[tuple[str, str], list[Result]]:
    """The seeds of each game and algorithm."""
    return grouped(runs, lambda run: (run.game, run.algorithm))
