"""All five learn a tiny pixel task, and relate to each other as their methods say."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from support import same_weights, train, weights

import averaged_dqn_atari
import dqn_atari
import dqn_atari_layernorm
import mm_dqn_atari


class TwoRooms(gym.Env):
    """In room 0, action 0 leads to room 1 and action 1 ends with -0.5. In room 1, action 0 ends with -1, action 1 with 1.

    Half the arrivals in room 1 hit a time limit. With gamma 0.5, Q(room 0, action 0) is 0.5. It would be 0.25 if a
    limit counted as a death, and 0.33 if it bootstrapped from the next game's first frame.
    """

    observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gym.spaces.Discrete(2)
    STACKS = np.zeros((2, 4, 84, 84), np.uint8)
    STACKS[0, :, :42] = STACKS[1, :3, :42] = STACKS[1, 3, 42:] = 255
    snapshot = None  # it has no emulator to save
    Q = np.array([[0.5, -0.5], [-1.0, 1.0]])

    def __init__(self):
        self.chose_best = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = 0
        return self.STACKS[0], {}

    def step(self, action):
        self.chose_best.append(action == self.room)
        if (self.room, action) == (0, 0):
            self.room = 1
            return self.STACKS[1], 0.0, False, self.np_random.random() < 0.5, {}
        return self.STACKS[self.room], self.Q[self.room, action], True, False, {}


@pytest.mark.parametrize("cuda", [False, pytest.param(True, marks=pytest.mark.cuda)], ids=["cpu", "cuda"])
def test_learns_the_true_q_values(script, cuda, monkeypatch):
    env = TwoRooms()
    monkeypatch.setattr(script, "make_env", lambda *_: lambda: env)
    flags = dict(total_timesteps=640, gamma=0.5, exploration_fraction=0.5, buffer_size=640, batch_size=8, train_frequency=2)
    if script.__name__ == "pqn_atari":  # a longer trace would mix in the random actions' returns
        flags |= dict(q_lambda=0.0, num_steps=32, num_minibatches=4, update_epochs=4)
    run = train(script, "run", cuda=cuda, target_network_frequency=40, **flags)
    network = script.QNetwork(SimpleNamespace(single_action_space=env.action_space))
    network.load_state_dict(weights(run))
    assert network(torch.tensor(env.STACKS)).detach().numpy() == pytest.approx(env.Q, abs=0.06)
    assert np.mean(env.chose_best[320:]) == pytest.approx(0.75, abs=0.07)  # greedy, with epsilon 0.5


@pytest.mark.parametrize("tau", [1.0, 0.5])
def test_a_memory_of_one_is_layernorm_dqn(tau):
    plain = train(dqn_atari_layernorm, "plain", tau=tau)
    assert same_weights(plain, train(mm_dqn_atari, "merged", memory_size=1, tau=tau))
    assert distance(plain, train(averaged_dqn_atari, "averaged", memory_size=1, tau=tau)) < 1e-7


def test_a_memory_of_three_is_not():
    plain = train(dqn_atari_layernorm, "plain")
    assert distance(plain, train(mm_dqn_atari, "merged", memory_size=3)) > 1e-6
    assert distance(plain, train(averaged_dqn_atari, "averaged", memory_size=3)) > 1e-6


def distance(first, second):
    second = weights(second)
    return torch.cat([(value - second[name]).flatten() for name, value in weights(first).items()]).abs().mean().item()


def test_averaging_covers_the_last_copies_that_exist():
    torch.manual_seed(0)
    initial, *networks = (torch.nn.Linear(3, 2).requires_grad_(False) for _ in range(6))
    averaged, inputs = averaged_dqn_atari.AveragedNetwork(initial, 3), torch.randn(4, 3)
    torch.testing.assert_close(averaged(inputs), initial(inputs))
    for count, network in enumerate(networks, start=1):
        averaged.store(network)
        torch.testing.assert_close(averaged(inputs), torch.stack([n(inputs) for n in networks[:count][-3:]]).mean(0))


@pytest.mark.parametrize("num_envs", [1, 3])
def test_updates_and_target_updates_follow_the_total_steps(monkeypatch, num_envs):
    """Also checks tau: the target is rebuilt here from the online weights after each update."""
    history, finish, step = [], dqn_atari.Run.finish, torch.optim.Adam.step

    def spy_step(self):
        bias = self.param_groups[0]["params"][-1]
        if not history:
            history.append(bias.detach().clone())
        step(self)
        history.append(bias.detach().clone())

    def spy_finish(run):
        assert len(history) - 1 == (192 - 32) // 8
        expected = history[0]
        for online in history[4::4]:
            expected = 0.75 * expected + 0.25 * online
        torch.testing.assert_close(run.parts["target_network"].network[-1].bias, expected, rtol=0, atol=1e-7)
        return finish(run)

    monkeypatch.setattr(torch.optim.Adam, "step", spy_step)
    monkeypatch.setattr(dqn_atari.Run, "finish", spy_finish)
    assert weights(train(dqn_atari, "run", num_envs=num_envs, tau=0.25))


def test_epsilon_schedule():
    assert [dqn_atari.linear_schedule(1, 0.2, 100, t) for t in (0, 25, 100, 500)] == pytest.approx([1, 0.8, 0.2, 0.2])
    assert dqn_atari.linear_schedule(1, 0.2, 0, 0) == 0.2


def test_the_seed_decides_the_result():
    first = train(dqn_atari, "first")
    assert same_weights(first, train(dqn_atari, "again"))
    assert not same_weights(first, train(dqn_atari, "other", seed=2))
