"""Play whole episodes, and compare the predicted Q-values with the returns that followed."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from mmdqn_tools.playing import Step

STATES = 512  # that are kept, to compare the target with other networks on
NEGLIGIBLE = 0.01  # a state is near a time limit if the rewards beyond it would weigh more than this


@dataclass
class Experience:
    """What an agent saw and predicted in some whole episodes."""

    # An entry for each step:
    best_q: list[float] = field(default_factory=list)
    action_gaps: list[float] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    terminations: list[bool] = field(default_factory=list)
    truncations: list[bool] = field(default_factory=list)

    scores: list[float] = field(default_factory=list)  # one for each episode
    states: list[np.ndarray] = field(default_factory=list)  # a uniform sample, in random order

    def add(self, step: Step) -> None:
        second_q, best_q = np.sort(step.q_values)[-2:].tolist()
        self.best_q.append(best_q)
        self.action_gaps.append(best_q - second_q)
        self.rewards.append(step.reward)
        self.terminations.append(step.terminated)
        self.truncations.append(step.truncated)


def experience(steps: Iterable[Step], games: int, states: int, seed: int) -> Experience:
    """Follow `steps` for whole episodes. All their states could take gigabytes, so a reservoir keeps a sample."""
    rng = np.random.default_rng([seed, 1])
    seen = Experience()
    for count, step in enumerate(steps, start=1):
        seen.add(step)

        if count <= states:
            seen.states.append(step.observation)
        else:
            slot = rng.integers(count)
            if slot < states:  # so each state so far is kept with the same chance
                seen.states[slot] = step.observation

        games_left = games - len(seen.scores)
        seen.scores.extend(step.scores[:games_left])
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
        if seen.terminations[t]:
            future = 0.0
            hidden = 0.0
        elif seen.truncations[t]:
            future = 0.0
            hidden = 1.0
        future = seen.rewards[t] + gamma * future
        hidden *= gamma
        returns[t] = future if hidden <= NEGLIGIBLE else np.nan
    return returns


def value_measures(seen: Experience, gamma: float) -> dict[str, float]:
    measures = {
        "score": float(np.mean(seen.scores)),
        "action_gap": float(np.mean(seen.action_gaps)),
    }
    returns = realised_returns(seen, gamma)
    is_known = ~np.isnan(returns)
    if is_known.any():
        predicted = float(np.array(seen.best_q)[is_known].mean())
        realised = float(returns[is_known].mean())
        measures["predicted_q"] = predicted
        measures["realised_return"] = realised
        measures["overestimation"] = predicted - realised
    return measures
