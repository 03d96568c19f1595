"""Let a network play, step by step."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch

Watch = Callable[[gym.Env], None] | None


class Step(NamedTuple):
    observation: np.ndarray  # before the action
    q_values: np.ndarray
    reward: float  # as training sees it: clipped
    terminated: bool  # the episode is over or, with episodic lives, a life was lost
    truncated: bool  # the time limit
    scores: list[float]  # of the episodes that ended in this step, or in the reset after it


def play_steps(network: torch.nn.Module, env: gym.Env, epsilon: float, seed: int, watch: Watch = None) -> Iterator[Step]:
    """Play epsilon-greedily without end. `watch` is shown the environment before each action."""
    device = next(network.parameters()).device
    rng = np.random.default_rng(seed)
    observation, _ = env.reset(seed=seed)
    while True:
        if watch:
            watch(env)
        with torch.no_grad():
            q_values = network(torch.tensor(observation[None], device=device))[0].cpu().numpy()
        action = env.action_space.sample() if rng.random() < epsilon else int(q_values.argmax())
        following, reward, terminated, truncated, info = env.step(action)
        infos = [info]
        if terminated or truncated:
            following, info = env.reset()
            infos.append(info)
        scores = [info["episode"]["r"] for info in infos if "episode" in info]
        yield Step(observation, q_values, float(reward), terminated, truncated, scores)
        observation = following
