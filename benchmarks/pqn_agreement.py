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
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import pqn_atari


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


def flat(weights: Iterable[Tensor]) -> Tensor:
    return parameters_to_vector(weights).detach()


def train_cleanrl(script: Path, args: pqn_atari.Args) -> tuple[Tensor, Tensor]:
    """Return the initial and the final weights."""
    torch.manual_seed(args.seed)
    rng = np.random.default_rng(args.seed)
    envs, obs = pqn_atari.make_envs(args, Path())
    initial, draws, radam = flat(pqn_atari.QNetwork(envs).parameters()), [], torch.optim.RAdam

    def step(actions: np.ndarray) -> tuple:
        obs, rewards, ended, _, _ = envs.step(actions)
        return obs, rewards, ended, {"reward": rewards, "terminated": ended, "lives": np.ones(args.num_envs)}

    def optimizer(parameters: Iterable[Tensor], lr: float) -> torch.optim.Optimizer:
        parameters = list(parameters)
        vector_to_parameters(initial.clone(), parameters)
        return radam(parameters, lr)

    def random_actions(_: int, count: int, shape: tuple[int]) -> Tensor:
        draws.append(torch.tensor(rng.random(shape)))  # ours draws whether to explore first
        return torch.tensor(rng.integers(count, size=shape))

    spaces = {"action_space": envs.single_action_space, "observation_space": envs.single_observation_space}
    pool = SimpleNamespace(reset=lambda: obs, step=step, close=envs.close, **spaces)
    modules = {
        "gym": SimpleNamespace(Wrapper=OldGymWrapper, spaces=gym.spaces),
        "envpool": SimpleNamespace(make=lambda *_, **__: pool),
    }
    flags = f"--total-timesteps {args.total_timesteps} --start-e {args.start_e} --end-e {args.end_e} --no-cuda"
    flags += f" --num-steps {args.num_steps}"
    with (
        mock.patch.dict(sys.modules, modules),
        mock.patch("sys.argv", [str(script), *flags.split()]),
        mock.patch("torch.nn.ReLU", torch.nn.GELU),
        mock.patch("torch.optim.RAdam", optimizer),
        mock.patch("torch.randint", random_actions),
        mock.patch("torch.rand", lambda _: draws.pop()),
        mock.patch("numpy.random.shuffle", lambda index: np.copyto(index, rng.permutation(len(index)))),
    ):
        return initial, flat(runpy.run_path(str(script), run_name="__main__")["q_network"].parameters())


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
        initial, theirs = train_cleanrl(script, args)
    print(f"Training moves CleanRL's weights by {(theirs - initial).norm():.2g} (Euclidean).")
    print(f"Ours end {(ours - theirs).norm():.2g} from them.")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
