"""Train our DQN and CleanRL's on the same games, initial weights and random draws, and compare the final weights.

CleanRL's script runs unedited, with its own network, replay buffer and optimiser, on our emulator. Both train in
double precision: in single, rounding soon puts some ReLU on the other side of 0, and the two drift apart.

Usage: python -m benchmarks.dqn_agreement CLEANRL_CHECKOUT
"""

import contextlib
import io
import runpy
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
import tyro
from torch import Tensor

import dqn_atari
from benchmarks.agreement import command_line, flat, print_distances

SHARED_FLAGS = "seed start_e end_e buffer_size batch_size learning_starts target_network_frequency".split()


class Twin:
    """Our emulator and our random draws, as CleanRL's loop asks for them.

    CleanRL updates after a step and we update before it, so its loop gets an idle first step, which is never drawn.
    """

    num_envs = 1

    def __init__(self, args: dqn_atari.Args) -> None:
        self.envs, self.obs = dqn_atari.make_envs(args, Path())
        self.rng = np.random.default_rng(args.seed)
        self.steps = -1
        self.random_action = 0
        self.single_observation_space = self.envs.single_observation_space
        self.single_action_space = self.envs.single_action_space
        self.single_action_space.sample = lambda: self.random_action
        self.close = self.envs.close

    def reset(self, seed: int) -> tuple[np.ndarray, dict]:
        return self.obs, {}

    def step(self, actions: np.ndarray) -> tuple:
        self.steps += 1
        if self.steps == 0:
            return self.obs, np.zeros(1), np.zeros(1, bool), np.zeros(1, bool), {}
        *outcome, _ = self.envs.step(actions)
        return *outcome, {}

    def exploration_draw(self) -> float:
        if self.steps < 0:
            return 0.0
        draw = self.rng.random()
        self.random_action = int(self.rng.integers(self.single_action_space.n))
        return draw

    def batch_draw(self, low: int, high: int, size: Any) -> np.ndarray:
        if high == 1:  # the environment of each transition
            return np.zeros(size, int)
        return 1 + self.rng.integers(self.steps - 2, size=size)  # we cannot draw the two newest


def train_cleanrl(checkout: Path, args: dqn_atari.Args) -> Tensor:
    twin = Twin(args)
    script = str(checkout / "cleanrl" / "dqn_atari.py")
    flags = command_line(args, SHARED_FLAGS)
    flags += [f"--total-timesteps={args.total_timesteps + 1}"]  # one more, for the idle step
    with (
        mock.patch("sys.path", [str(checkout), *sys.path]),
        mock.patch("sys.argv", [script, *flags]),
        mock.patch("gymnasium.vector.SyncVectorEnv", lambda _: twin),
        mock.patch("random.random", twin.exploration_draw),
        mock.patch("numpy.random.randint", twin.batch_draw),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        variables = runpy.run_path(script, run_name="__main__")
    return flat(variables["q_network"].parameters())


def initial_weights(seed: int) -> Tensor:
    """Those with which both scripts start on Breakout."""
    torch.manual_seed(seed)
    envs = SimpleNamespace(single_action_space=SimpleNamespace(n=4))
    return flat(dqn_atari.QNetwork(envs).parameters())


def main(cleanrl: Path, /, steps: int = 2000, seed: int = 1) -> None:
    checkout = cleanrl.resolve()
    if not (checkout / "cleanrl" / "dqn_atari.py").is_file():
        sys.exit(f"error: {cleanrl} is not a checkout of CleanRL: it has no cleanrl/dqn_atari.py")
    args = dqn_atari.Args(seed=seed, total_timesteps=steps, start_e=0.5, end_e=0.5, cuda=False, run_dir=".")
    args.buffer_size = steps + args.batch_size  # never full, as CleanRL's and ours forget at different steps
    args.learning_starts = steps // 2
    args.target_network_frequency = max(1, steps // 10)

    torch.set_default_dtype(torch.float64)
    initial = initial_weights(seed)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        dqn_atari.train(args)
        ours = flat(torch.load("dqn_atari.cleanrl_model").values())
        theirs = train_cleanrl(checkout, args)
    print_distances(initial, ours, theirs)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
