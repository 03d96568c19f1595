"""Play whole episodes, and compare the predicted Q-values with the returns that followed."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mmdqn_tools.playing import Step

NEGLIGIBLE = 0.01  # a state is near a time limit if the rewards beyond it would weigh more than this


class Experience(NamedTuple):
    steps: list[Step]  # without their observations, and with their Q-values sorted
    scores: list[float]  # one for each episode
    states: list[np.ndarray]  # a uniform sample, in random order


def experience(steps: Iterable[Step], games: int, states: int, seed: int) -> Experience:
    """Follow `steps` for whole episodes. All their states could take gigabytes, so a reservoir keeps a sample."""
    rng = np.random.default_rng([seed, 1])
    seen = Experience([], [], [])
    for count, step in enumerate(steps, start=1):
        seen.steps.append(step._replace(observation=np.empty(0), q_values=np.sort(step.q_values)))
        if count <= states:
            seen.states.append(step.observation)
        elif (slot := rng.integers(count)) < states:
            seen.states[slot] = step.observation
        seen.scores.extend(step.scores[: games - len(seen.scores)])
        if len(seen.scores) == games:
            break
    rng.shuffle(seen.states)
    return seen


def realised_returns(steps: list[Step], gamma: float) -> np.ndarray:
    """The discounted return from each step to the end of its life. NaN where a time limit hides too much of it."""
    returns = np.zeros(len(steps))
    future = 0.0
    hidden = 1.0  # the discount on the first reward that was not seen
    for t, step in reversed(list(enumerate(steps))):
        if step.terminated or step.truncated:
            future = 0.0
            hidden = 0.0 if step.terminated else 1.0
        future = step.reward + gamma * future
        hidden *= gamma
        returns[t] = future if hidden <= NEGLIGIBLE else np.nan
    return returns


def value_measures(seen: Experience, gamma: float) -> dict[str, float]:
    second_q, best_q = np.array([step.q_values[-2:] for step in seen.steps], float).T
    measures = {"score": float(np.mean(seen.scores)), "action_gap": float(np.mean(best_q - second_q))}
    returns = realised_returns(seen.steps, gamma)
    known = ~np.isnan(returns)
    if known.any():
        predicted = float(best_q[known].mean())
        realised = float(returns[known].mean())
        measures |= {"predicted_q": predicted, "realised_return": realised, "overestimation": predicted - realised}
    return measures
