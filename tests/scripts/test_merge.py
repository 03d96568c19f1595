"""MM-DQN's helpers, against per-sample float64 arithmetic."""

import copy
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import scalars, train
from torch import nn

import mm_dqn_atari as mm

seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)


def params_of(network):
    return {name: value.detach().clone() for name, value in network.named_parameters()}


def oracle(network, params, observations, actions):
    network = copy.deepcopy(network).double()
    network.load_state_dict(params)
    totals = {name: 0 for name in params}
    for observation, action in zip(observations, actions, strict=True):
        network.zero_grad()
        network(observation[None].double())[0, action].backward()
        for name, value in network.named_parameters():
            totals[name] = totals[name] + value.grad**2 / len(actions)
    return totals


def mlp(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 4)).double()


def random_memory(seed, size):
    generator = torch.Generator().manual_seed(seed)

    def draw():
        return {"a": torch.randn(5, 3, generator=generator), "b": torch.randn(7, generator=generator)}

    return [draw() for _ in range(size)], [{name: x.relu() ** 4 for name, x in draw().items()} for _ in range(size)]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_sensitivity_of_the_atari_network(device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)
    envs = SimpleNamespace(single_action_space=SimpleNamespace(n=6))
    network, other = (mm.QNetwork(envs).to(device, memory_format=torch.channels_last) for _ in range(2))
    frames = torch.randint(256, (6, 4, 84, 84), dtype=torch.uint8, device=device)
    actions, before = torch.tensor([0, 5, 2, 2, 1, 0], device=device), params_of(network)
    result = mm.q_sensitivity(network, params_of(other), frames, actions)
    for name, expected in oracle(network, params_of(other), frames, actions).items():
        torch.testing.assert_close(result[name].double(), expected, rtol=1e-3, atol=1e-5 * expected.max().item())
    assert all(value.grad is None and torch.equal(value, before[name]) for name, value in network.named_parameters())


def test_sensitivity_is_the_mean_of_squares_not_the_square_of_the_mean():
    network = nn.Linear(1, 1, bias=False)
    result = mm.q_sensitivity(network, params_of(network), torch.tensor([[3.0], [-3.0]]), torch.tensor([0, 0]))
    assert result["weight"].item() == 9


@pytest.mark.parametrize("relative, expected", [(False, [14 / 6, 10 / 4]), (True, [17 / 7, 13 / 5])])
def test_worked_merge(relative, expected):
    # Absolute: (2*1 + 3*3 + 1*3) / 6 and (1*1 + 2*3 + 1*3) / 4. Relative: the mean weight, 2, replaces the prior of 1.
    copies = [{"w": torch.tensor([1.0, 1.0])}, {"w": torch.tensor([3.0, 3.0])}]
    weights = [{"w": torch.tensor([2.0, 1.0])}, {"w": torch.tensor([3.0, 2.0])}]
    assert mm.merge_parameters(copies, weights, 1.0, relative)["w"].tolist() == pytest.approx(expected)


@seeded
@given(seed=st.integers(0, 999), size=st.integers(1, 5), prior=st.sampled_from([0, 1e-3, 1, 50]), relative=st.booleans())
def test_merge_properties(seed, size, prior, relative):
    copies, weights = random_memory(seed, size)
    merged = mm.merge_parameters(copies, weights, prior, relative)
    identical = mm.merge_parameters([copies[0]] * size, weights, prior, relative)
    heavy = mm.merge_parameters(copies, weights, 1e9, relative)
    for name, newest in copies[-1].items():
        values = torch.stack([params[name] for params in copies])
        assert (values.amin(0) - 1e-6 <= merged[name]).all()
        assert (merged[name] <= values.amax(0) + 1e-6).all()
        assert torch.equal(identical[name], copies[0][name])
        torch.testing.assert_close(heavy[name], newest)
        insensitive = sum(weight[name] for weight in weights) == 0
        assert torch.equal(merged[name][insensitive], newest[insensitive])


def test_no_sensitivity_and_no_prior_give_the_newest_copy():
    copies, weights = random_memory(0, 3)
    zeros = [{name: 0 * value for name, value in weight.items()} for weight in weights]
    merged = mm.merge_parameters(copies, zeros, 0.0, False)
    assert all(torch.equal(merged[name], value) for name, value in copies[-1].items())


@pytest.mark.parametrize(
    "flags", [{}, {"recency_scale": "relative"}, {"merge_weighting": "uniform"}, {"merge_weighting": "newest"}]
)
def test_the_whole_target_update_follows_the_equations(flags):
    networks = [mlp(seed) for seed in range(3)]
    memory, observations = [params_of(network) for network in networks], torch.randn(9, 3).double()
    anchors = networks[-1](observations).argmax(1)
    assert all((older(observations).argmax(1) != anchors).any() for older in networks[:-1])
    weights = [oracle(networks[0], params, observations, anchors) for params in memory]
    merged, share = mm.merge_memory(networks[0], memory, observations, mm.Args(recency_prior=0.3, **flags))
    shares = []
    for name, newest in memory[-1].items():
        w = [weight[name] for weight in weights]
        w = {"uniform": [torch.ones_like(newest)] * 3, "newest": [w[2]] * 3}.get(flags.get("merge_weighting"), w)
        prior = 0.3 * (sum(w).mean() / 3 if "recency_scale" in flags else 1)
        expected = (sum(w[k] * memory[k][name] for k in range(3)) + prior * newest) / (sum(w) + prior)
        torch.testing.assert_close(merged[name], expected)
        shares += ((w[0] + w[1]) / (sum(w) + prior)).flatten().tolist()
    assert share == pytest.approx(sum(shares) / len(shares))


def test_the_newest_copys_sensitivity_is_measured_once(monkeypatch):
    measured, measure = [], mm.q_sensitivity
    monkeypatch.setattr(mm, "q_sensitivity", lambda *inputs: measured.append(inputs[1]) or measure(*inputs))
    memory = [params_of(mlp(seed)) for seed in range(4)]
    mm.merge_memory(mlp(0), memory, torch.randn(5, 3).double(), mm.Args(merge_weighting="newest"))
    assert len(measured) == 1
    assert measured[0] is memory[-1]


def test_without_observations_the_target_is_the_newest_copy():
    memory = [params_of(mlp(seed)) for seed in range(2)]
    merged, share = mm.merge_memory(mlp(0), memory, torch.empty(0, 3), mm.Args())
    assert merged is memory[-1]
    assert share == 0


def test_training_merges_a_rolling_memory_on_non_terminal_next_observations(monkeypatch):
    batches, calls, sample, merge = [], [], mm.ReplayBuffer.sample, mm.merge_memory

    def spy_sample(self, size, rng):
        batches.append(sample(self, size, rng))
        return batches[-1]

    def spy_merge(network, memory, observations, args):
        batch = batches[-1]
        kept = [frames for frames, done in zip(batch.next_observations, batch.dones, strict=True) if not done]
        assert torch.equal(observations, torch.stack(kept))
        assert all(torch.equal(memory[-1][name], value) for name, value in network.named_parameters())
        calls.append(([params["network.0.bias"].tolist() for params in memory], len(batch.dones) - len(kept)))
        return merge(network, memory, observations[:1], args)

    monkeypatch.setattr(mm.ReplayBuffer, "sample", spy_sample)
    monkeypatch.setattr(mm, "merge_memory", spy_merge)
    run = train(mm, "run", sensitivity_samples=64)
    newest = [memory[-1] for memory, _ in calls]
    assert [memory for memory, _ in calls] == [newest[:1], newest[:2], newest[:3], newest[1:4], newest[2:5]]
    assert sum(dropped for _, dropped in calls) > 0
    assert [share > 0 for _, share in scalars(run, "merge/older_share")] == [False, True, True, True, True]
