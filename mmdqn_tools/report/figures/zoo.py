"""The RL Baselines3 Zoo's DQN, as a landmark behind learning curves.

The data file holds its credit and licence.
"""

import functools
from pathlib import Path

import numpy as np
import pandas as pd

CREDIT = (
    "The grey line is one run of the RL Baselines3 Zoo's DQN "
    "(DLR-RM/rl-trained-agents, MIT licence). It has no sticky actions, a Huber loss, "
    "a buffer of 10,000 steps (MsPacman 100,000) and epsilon falling over 1M steps: "
    "a landmark, not a pass mark. It enters no ranking."
)
BIN_STEPS = 100_000  # each score covers this many steps, up to its own


@functools.cache
def curves() -> dict[str, pd.Series]:
    """Each game's scores, at the middle of their bins as in the report's own curves."""
    table = pd.read_csv(Path(__file__).with_name("zoo_dqn_curves.csv"), comment="#")
    table.index = table["step"] - BIN_STEPS / 2
    return {str(game): rows["score"] for game, rows in table.groupby("game")}


def has_curve(game: str, last_step: float) -> bool:
    """Whether the Zoo has this game, with a point before the step."""
    return game in curves() and curves()[game].index[0] < last_step


def curve_until(game: str, last_step: float) -> tuple[np.ndarray, np.ndarray]:
    """Its steps and scores. It stops where the user's runs do, as later scores would flatten theirs."""
    curve = curves()[game]
    steps = np.unique(np.minimum(curve.index, last_step))
    return steps, np.interp(steps, curve.index, curve)
