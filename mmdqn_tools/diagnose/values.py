"""Play whole episodes, and compare the predicted Q-values with the returns that followed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from mmdqn_tools.playing import Step

NEGLIGIBLE = 0.01  # a state is near a time limit if the rewards beyond it would weigh more than this


@dataclass
class Experience:
    """Lists with an entry for each step, and a uniform sample of the states."""

    best_q: list[float] = field(default_factory=list)
    action_gaps: list[float] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    terminations: list[bool] = field(default_factory=list)
    truncations: list[bool] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)  # one for each episode
    states: list[np.ndarray] = field(default_factory=list)  # in random order


def experience(steps: Iterable[Step], games: int, states: int, seed: int) -> Experience:
    """Follow `steps` for whole episodes. All their states could take gigabytes, so a reservoir keeps a sample."""
    rng = np.random.default_rng([seed, 1])
    seen = Experience()
    for count, step in enumerate(steps, start=1):
        second, best = np.sort(step.q_values)[-2:].tolist()
        seen.best_q.append(best)
        seen.action_gaps.append(best - second)
        seen.rewards.append(step.reward)
        seen.terminations.append(step.terminated)
        seen.truncations.append(step.truncated)
        if count <= states:
            seen.states.append(step.observation)
        elif (slot := rng.integers(count)) < states:
            seen.states[slot] = step.observation
        seen.scores += step.scores[: games - len(seen.scores)]
        if len(seen.scores) == games:
            break
    rng.shuffle(seen.states)
    return seen


def realised_returns(seen: Experience, gamma: float) -> np.ndarray:
    """The discounted return from each step to the end of its life. NaN where a time limit hides too much of it."""
    returns = np.zeros(len(seen.rewards))
    future = 0.0
    hidden = 1.0  # the discount on the first reward that was not seen
    for t in reversed(range(len(returns))):
        if seen.terminations[t] or seen.truncations[t]:
            future = 0.0
            hidden = 0.0 if seen.terminations[t] else 1.0
        future = seen.rewards[t] + gamma * future
        hidden *= gamma
        returns[t] = future if hidden <= NEGLIGIBLE else math.nan
    return returns


def value_measures(seen: Experience, gamma: float) -> dict[str, float]:
    measures = {"score": float(np.mean(seen.scores)), "action_gap": float(np.mean(seen.action_gaps))}
    returns = realised_returns(seen, gamma)
    known = ~np.isnan(returns)
    if known.any():
        predicted = float(np.array(seen.best_q)[known].mean())
        realised = float(returns[known].mean())
        measures |= {"predicted_q": predicted, "realised_return": realised, "overestimation": predicted - realised}
    return measures
