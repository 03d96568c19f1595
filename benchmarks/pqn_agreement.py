"""Train our PQN and CleanRL's on the same games, initial weights and random draws, and compare the final weights.

CleanRL's script runs unedited, with our emulators in place of EnvPool and GELU in place of ReLU.

Usage: python -m benchmarks.pqn_agreement CLEANRL_CHECKOUT
"""

import contextlib
import runpy
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
import torch
import tyro
from torch import Tensor
from torch.nn.utils import vector_to_parameters
from torch.optim import RAdam

import pqn_atari
from benchmarks.agreement import command_line, flat, print_distances

SHARED_FLAGS = ("total_timesteps", "start_e", "end_e", "num_steps")


class OldGymWrapper:
    """As much of gym.Wrapper as CleanRL's script uses."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def reset(self) -> np.ndarray:
        return self.env.reset()

    def step(self, actions: np.ndarray) -> tuple:
        return self.env.step(actions)


class Twin:
    """Our emulators, initial weights and random draws, as CleanRL's loop asks for them."""

    def __init__(self, args: pqn_atari.Args) -> None:
        torch.manual_seed(args.seed)
        self.rng = np.random.default_rng(args.seed)
        self.envs, self.obs = pqn_atari.make_envs(args, Path())
        self.initial_weights = flat(pqn_atari.QNetwork(self.envs).parameters())
        self.chances = torch.empty(0)  # which decide whether each environment explores in this step
        self.action_space = self.envs.single_action_space
        self.observation_space = self.envs.single_observation_space
        self.close = self.envs.close

    def reset(self) -> np.ndarray:
        return self.obs

    def step(self, actions: np.ndarray) -> tuple:
        obs, rewards, ended, _, _ = self.envs.step(actions)
        info = {"reward": rewards, "terminated": ended, "lives": np.ones(len(actions))}
        return obs, rewards, ended, info

    def optimizer(self, parameters: Iterable[Tensor], lr: float) -> torch.optim.Optimizer:
        """This is where CleanRL's script first hands over its network."""
        parameters = list(parameters)
        vector_to_parameters(self.initial_weights.clone(), parameters)
        return RAdam(parameters, lr)

    def random_actions(self, _low: int, count: int, shape: tuple[int]) -> Tensor:
        self.chances = torch.tensor(self.rng.random(shape))  # ours draws whether to explore first
        return torch.tensor(self.rng.integers(count, size=shape))

    def exploration_draw(self, _shape: tuple[int]) -> Tensor:
        return self.chances

    def shuffle(self, index: np.ndarray) -> None:
        index[:] = self.rng.permutation(len(index))


def train_cleanrl(script: Path, args: pqn_atari.Args, twin: Twin) -> Tensor:
    modules = {
        "gym": SimpleNamespace(Wrapper=OldGymWrapper, spaces=gym.spaces),
        "envpool": SimpleNamespace(make=lambda *_, **__: twin),
    }
    with (
        mock.patch.dict(sys.modules, modules),
        mock.patch("sys.argv", [str(script), *command_line(args, SHARED_FLAGS)]),
        mock.patch("torch.nn.ReLU", torch.nn.GELU),
        mock.patch("torch.optim.RAdam", twin.optimizer),
        mock.patch("torch.randint", twin.random_actions),
        mock.patch("torch.rand", twin.exploration_draw),
        mock.patch("numpy.random.shuffle", twin.shuffle),
    ):
        variables = runpy.run_path(str(script), run_name="__main__")
    return flat(variables["q_network"].parameters())


def main(cleanrl: Path, /, steps: int = 4096, seed: int = 2, num_steps: int = 128) -> None:
    script = (cleanrl / "cleanrl" / "pqn_atari_envpool.py").resolve()
    if not script.is_file():
        sys.exit(f"error: {cleanrl} is not a checkout of CleanRL: {script} is missing")
    # A constant epsilon, because CleanRL reads its schedule one step of the environments later.
    args = pqn_atari.Args(seed=seed, total_timesteps=steps, start_e=0.5, end_e=0.5, cuda=False, run_dir=".")
    args.num_steps = num_steps

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        pqn_atari.train(args)
        ours = flat(torch.load("pqn_atari.cleanrl_model").values())
        twin = Twin(args)
        theirs = train_cleanrl(script, args, twin)
    print_distances(twin.initial_weights, ours, theirs)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
