"""Let a network play, step by step."""

import random
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch

Watch = Callable[[gym.Env], None]


class Step(NamedTuple):
    observation: np.ndarray  # before the action
    q_values: np.ndarray
    reward: float  # as training sees it: clipped
    terminated: bool  # the episode is over or, with episodic lives, a life was lost
    truncated: bool  # the time limit
    scores: list[float]  # of the episodes that ended in this step, or in the reset after it


def seed_global_generators(seed: int) -> None:
    """A variant's network or wrappers may draw noise."""
    torch.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


@torch.no_grad()
def q_values_of(network: torch.nn.Module, observation: np.ndarray, device: torch.device) -> np.ndarray:
    batch = torch.tensor(observation[None], device=device)  # (1, 4, 84, 84)
    return network(batch)[0].cpu().numpy()


def play_steps(
    network: torch.nn.Module, env: gym.Env, epsilon: float, seed: int, watch: Watch | None = None
) -> Iterator[Step]:
    """Play epsilon-greedily without end. `watch` is shown the environment before each action."""
    device = next(network.parameters()).device
    rng = np.random.default_rng(seed)
    observation, _ = env.reset(seed=seed)
    while True:
        if watch:
            watch(env)

        q_values = q_values_of(network, observation, device)
        explore = rng.random() < epsilon
        action = env.action_space.sample() if explore else int(q_values.argmax())

        next_observation, reward, terminated, truncated, step_info = env.step(action)
        infos = [step_info]
        if terminated or truncated:
            next_observation, reset_info = env.reset()
            infos.append(reset_info)  # an episode can end in the no-op or FIRE steps of a reset
        scores = [info["episode"]["r"] for info in infos if "episode" in info]

        yield Step(observation, q_values, float(reward), terminated, truncated, scores)
        observation = next_observation


def episode_scores(steps: Iterable[Step], episodes: int) -> Iterator[float]:
    """The score of each of the first episodes, as it ends."""
    finished = 0
    for step in steps:
        for score in step.scores:
            yield float(score)
            finished += 1
            if finished == episodes:
                return
