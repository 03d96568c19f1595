"""What a run did, and where two runs part."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

# The subjects that are compared at each step.
ACTIONS = "the actions"
OUTCOMES = "what the environment returned"
STORED = "what went into the replay buffer"
LOSSES = "what update returned"


class Moment(NamedTuple):
    step: int
    subject: str


class Gap(NamedTuple):
    size: float  # the largest difference in any weight
    tensor: str


@dataclass
class Record:
    """What one process of a run did."""

    checksums: dict[Moment, int] = field(default_factory=dict)  # in order of time
    weights: dict[str, np.ndarray] = field(default_factory=dict)  # of every module among the parts, at the end
    episode_ends: list[int] = field(default_factory=list)  # steps at which a life, or else an episode, ended
    rewards: list[int] = field(default_factory=list)  # steps that earned one
    first_update: int | None = None
    graphs: dict[str, bool] = field(default_factory=dict)  # for each graphed function, whether it was replayed on new inputs
    obstacles: dict[str, str] = field(default_factory=dict)  # why the script itself chose to call such a function directly
    paused: bool = False


def first_difference(first: Record, second: Record) -> Moment | None:
    for moment, checksum in first.checksums.items():
        if second.checksums.get(moment) != checksum:
            return moment
    return None


def largest_difference(one: np.ndarray | None, other: np.ndarray | None) -> float:
    """Infinite for a tensor that one run lacks, that has two shapes, or that differs and holds a NaN."""
    if one is None or other is None:
        return np.inf
    if one.shape != other.shape:
        return np.inf
    if np.array_equal(one, other, equal_nan=True):
        return 0.0
    distances = np.abs(one.astype(float) - other)
    return float(np.nan_to_num(distances, nan=np.inf).max())


def weights_gap(first: Record, second: Record) -> Gap:
    gaps = []
    for name in first.weights.keys() | second.weights.keys():
        size = largest_difference(first.weights.get(name), second.weights.get(name))
        gaps.append(Gap(size, name))
    return max(gaps, default=Gap(0.0, ""))


def differences(first: Record, second: Record) -> str:
    """Empty if the runs agree."""
    sentences = []
    earliest = first_difference(first, second)
    if earliest is not None:
        sentences.append(f"They first differ after {earliest.step} steps, in {earliest.subject}.")
    gap = weights_gap(first, second)
    if gap.size > 0:
        sentences.append(f"The final weights differ by up to {gap.size:.1g}, in {gap.tensor}.")
    return "\n".join(sentences)
