"""What every reader produces, and how much of it a report takes."""

import sys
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

    # Which run it is
    game: str
    algorithm: str
    seed: str
    source: str  # where the user finds it, within its input

    # What it scored
    score: float = float("nan")
    steps: int = 0
    window: int = 0  # the score is of the episodes that end in this many last steps
    episodes: pd.DataFrame | None = None  # global_step, episodic_return and q_value; a row per episode or point
    spread: float = float("nan")  # what a table of games by algorithms gives after its ±
    evaluation_score: float | None = None  # with --scores evaluation
    given_scale: str = "raw"  # the --scale of its CSV file; the scores here are in the game's points either way

    # How it trained
    settings: dict[str, Any] = field(default_factory=dict)  # the flags that bear on training, with no path among them
    paths: dict[str, str] = field(default_factory=dict)  # the flags that `settings` hides; compared, and never printed
    skips_twice: bool = False  # whether both its emulator and a wrapper skipped frames
    sticky: bool | None = field(init=False)  # None if the game's name does not say

    # How it ended
    finished: bool = True  # if not, `steps` is how far its log is known to be whole
    failure: str | None = None  # the cause, which may name a path or a host

    # What else its folder holds
    folder: Path | None = None  # None for a run from a CSV file
    config: dict[str, Any] = field(default_factory=dict)  # empty unless it is from these scripts; never printed
    diagnostics: pd.DataFrame | None = None  # the measures of diagnostics.csv, by step
    diagnosed_with: dict[str, Any] = field(default_factory=dict)  # the settings of those measures, if recorded

    def __post_init__(self) -> None:
        self.sticky = sticky_actions(self.game)

    def late_episodes(self) -> pd.DataFrame:
        """Those that end in the final window."""
        assert self.episodes is not None
        window_start = self.steps - self.window
        return self.episodes[self.episodes["global_step"] > window_start]


def refuse_too_many(count: int, what: str) -> None:
    limit = MOST[what]
    if count > limit:
        advice = "--algorithms selects some" if what == "algorithms" else "give it a part of them"
        sys.exit(f"error: the input has over {limit:,} {what}, which is a report's limit; {advice}")


def cells_of(runs: Iterable[Result]) -> dict[tuple[str, str], list[Result]]:
    """The seeds of each game and algorithm."""
    return grouped(runs, lambda run: (run.game, run.algorithm))
