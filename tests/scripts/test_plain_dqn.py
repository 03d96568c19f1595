"""The networks and DQN's update, against plain code that shares nothing with the scripts."""

import copy
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import train, weights
from torch.nn import functional

import dqn_atari
import dqn_atari_layernorm
import pqn_atari

ENVS = SimpleNamespace(single_action_space=SimpleNamespace(n=4))


def plain_q(tensors, frames, normalised):
    """`tensors` are the weights and biases, layer after layer."""
    tensors = iter(tensors)
    x = frames / 255
    for stride in (4, 2, 1, None):
        weight, bias = next(tensors), next(tensors)
        x = functional.conv2d(x, weight, bias, stride) if stride else x.flatten(1) @ weight.T + bias
        if normalised:
            axes = list(range(1, x.dim()))
            x = (x - x.mean(axes, keepdim=True)) / (x.var(axes, correction=0, keepdim=True) + 1e-5).sqrt()
            x = x * next(tensors) + next(tensors)
            x = x * (1 + torch.erf(x / math.sqrt(2))) / 2
        else:
            x = x.clamp(min=0)
    weight, bias = tensors
    return x @ weight.T + bias


def test_the_network_is_the_papers(script):
    torch.manual_seed(0)
    network = script.QNetwork(ENVS).requires_grad_(False)
    for parameter in network.parameters():
        parameter += 0.02 * torch.randn_like(parameter)  # so that no bias is 0 and no gain 1
    frames = torch.randint(256, (3, 4, 84, 84), dtype=torch.uint8)
    expected = plain_q(network.parameters(), frames, normalised=script is not dqn_atari)
    torch.testing.assert_close(network(frames), expected, rtol=1e-3, atol=1e-4)
    shapes = [tuple(value.shape) for value in network.parameters() if value.dim() in (2, 4)]
    assert shapes == [(32, 4, 8, 8), (64, 32, 4, 4), (64, 64, 3, 3), (512, 3136), (4, 512)]


def test_the_initial_weights(script):
    """Orthogonal with gain sqrt(2) in PQN. Elsewhere PyTorch's own: uniform within 1 / sqrt(inputs)."""
    torch.manual_seed(0)
    layers = [layer for layer in script.QNetwork(ENVS).modules() if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear)]
    assert len(layers) == 5
    for layer in layers:
        rows = layer.weight.detach().flatten(1)
        if script is pqn_atari:
            torch.testing.assert_close(rows @ rows.T, 2 * torch.eye(len(rows)), rtol=0, atol=1e-4)
            assert not layer.bias.any()
        else:
            assert rows.abs().max().item() == pytest.approx(rows.shape[1] ** -0.5, rel=0.01)
            assert layer.bias.all()


@pytest.fixture
def double_precision():
    """In single precision, rounding puts some ReLU on the other side of 0, and two right runs drift apart."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("script, tau", [(dqn_atari, 1.0), (dqn_atari_layernorm, 0.5)], ids=["dqn", "layernorm"])
def test_training_equals_a_plain_loop(script, tau, double_precision):
    """Whole transitions in a list, and Adam by hand. It shares the emulator, the initial weights and the random draws."""
    flags = dict(env_id="BreakoutNoFrameskip-v4", total_timesteps=150, buffer_size=150, batch_size=8, gamma=0.75, tau=tau)
    trained = weights(train(script, "run", learning_starts=80, train_frequency=7, target_network_frequency=20, **flags))

    torch.manual_seed(1)
    online = list(script.QNetwork(ENVS).parameters())
    initial, target = copy.deepcopy(online), copy.deepcopy(online)
    means, squares = ([torch.zeros_like(value) for value in online] for _ in range(2))
    env = script.make_env(flags["env_id"], 0, 0, False, "")()
    state = env.reset(seed=int(np.random.SeedSequence(1).generate_state(1)[0]))[0]
    rng, transitions, updates, terminal_samples = np.random.default_rng(1), [], 0, 0

    def q(tensors, states):
        return plain_q(tensors, torch.tensor(np.array(states)), normalised=script is not dqn_atari)

    for step in range(1, 151):
        explore, action = rng.random() < max(0.5, 1 - 0.5 * (step - 1) / 120), rng.integers(4)
        action = action if explore else q(online, [state]).argmax().item()
        if step > 80 and step % 7 == 0:
            batch = [transitions[index] for index in rng.integers(len(transitions) - 1, size=8)]
            loss = 0
            for before, taken, reward, after, done in batch:
                goal = reward if done else reward + 0.75 * q(target, [after]).max().item()
                loss += (q(online, [before])[0, taken] - goal) ** 2 / 8
                terminal_samples += done
            updates += 1
            for index, gradient in enumerate(torch.autograd.grad(loss, online)):
                means[index] = 0.9 * means[index] + 0.1 * gradient
                squares[index] = 0.999 * squares[index] + 0.001 * gradient**2
                spread = (squares[index] / (1 - 0.999**updates)).sqrt() + 1e-8
                online[index].data -= 1e-4 * means[index] / (1 - 0.9**updates) / spread
        if step > 80 and step % 20 == 0:
            target = [(tau * new + (1 - tau) * old).detach() for new, old in zip(online, target, strict=True)]
        following, reward, done, _, _ = env.step(action)
        transitions.append((state, action, reward, following, done))
        state = env.reset()[0] if done else following

    assert updates == 10
    assert terminal_samples > 0
    for ours, plain, start in zip(trained.values(), online, initial, strict=True):
        torch.testing.assert_close(ours, plain.detach(), rtol=0, atol=1e-9)
        assert (plain - start).abs().max() > 1e-4
