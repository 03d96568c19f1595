"""What every reader produces."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from mmdqn_tools.games import sticky_actions

_Key = TypeVar("_Key", bound=Hashable)


@dataclass(eq=False)
class Result:
    """One run. It has a score alone, or a log of games or of curve points from which the score follows."""

    game: str
    algorithm: str
    seed: str
    source: str  # where the user finds it
    score: float = float("nan")
    steps: int = 0
    episodes: pd.DataFrame | None = None  # global_step, episodic_return and q_value; a row per game or point
    settings: dict[str, Any] = field(default_factory=dict)
    finished: bool = True  # if not, `steps` is how far its log is known to be whole
    diagnostics: pd.DataFrame | None = None  # the measures of diagnostics.csv, by step
    diagnosed_with: dict[str, Any] = field(default_factory=dict)  # the settings of those measures, if recorded
    spread: float = float("nan")  # what a table of games by algorithms gives after its ±
    script_hash: str | None = None
    earlier_scripts: list[tuple[str | None, int]] = field(default_factory=list)  # each earlier start's hash and last step
    folder: Path | None = None  # None for a run from a CSV file
    evaluation_score: float | None = None  # with --scores evaluation
    sticky: bool | None = field(init=False)  # None if the game's name does not say

    def __post_init__(self) -> None:
        self.sticky = sticky_actions(self.settings.get("env_id", self.game))

    def late_games(self, window: int) -> pd.DataFrame:
        assert self.episodes is not None
        return self.episodes[self.episodes["global_step"] > self.steps - window]


def grouped(results: Iterable[Result], key: Callable[[Result], _Key]) -> dict[_Key, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return groups
