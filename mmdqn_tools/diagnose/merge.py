"""What a merge of the stored copies does: each layer's share, the age that Q sees, and how its readings differ."""

from collections import Counter
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmdqn_tools.agents import Agent

READINGS = ("absolute", "relative", "uniform")
Params = dict[str, Tensor]
KINDS = {nn.Conv2d: "conv", nn.LayerNorm: "norm", nn.Linear: "hidden"}


def layers(network: nn.Module) -> dict[str, list[str]]:
    """The names of each layer's parameters, under conv1, norm1, ..., hidden, norm4 and output."""
    modules = {path: module for path, module in network.named_modules() if list(module.parameters(recurse=False))}
    counts: Counter[str] = Counter()
    found = {}
    for number, (path, module) in enumerate(modules.items(), start=1):
        kind = KINDS.get(type(module), type(module).__name__.lower())
        counts[kind] += 1
        name = "output" if number == len(modules) else f"{kind}{counts[kind]}"
        parameters = module.named_parameters(prefix=path, recurse=False)
        found["hidden" if name == "hidden1" else name] = [parameter for parameter, _ in parameters]
    return found


def merge_weights(script: ModuleType, network: nn.Module, memory: list[Params], states: Tensor, uniform: bool) -> list[Params]:
    if uniform:
        return [{name: torch.ones_like(value) for name, value in memory[-1].items()}] * len(memory)
    anchor_actions = torch.func.functional_call(network, memory[-1], states).argmax(dim=1)
    return [script.q_sensitivity(network, params, states, anchor_actions) for params in memory]


def merge_shares(script: ModuleType, network: nn.Module, memory: list[Params], states: Tensor, args: Any) -> Params:
    """For each tensor, the older copies' shares as (copies - 1, *shape), in a merge with the run's flags."""
    sample = states[: args.sensitivity_samples]
    if args.merge_weighting == "newest":
        weights = merge_weights(script, network, memory[-1:], sample, uniform=False) * len(memory)
    else:
        weights = merge_weights(script, network, memory, sample, args.merge_weighting == "uniform")
    relative = args.recency_scale == "relative"
    return {name: script.older_shares(weights, name, args.recency_prior, relative) for name in memory[-1]}


def layer_share(shares: Params, names: list[str]) -> float:
    return torch.cat([shares[name].sum(dim=0).flatten() for name in names]).mean().item()


def merge_age(network: nn.Module, memory: list[Params], shares: Params, states: Tensor) -> float:
    """Σ_k c_k (K - k), in target periods. c_k is how much of copy k's effect on Q the merge lets through.

    Going from the newest copy to copy k changes Q by J (θ_k - θ_K), to first order. The merge makes the part
    J (s_k (θ_k - θ_K)) of that change, and c_k is the projection of the part on the whole. So a parameter counts by
    how far it moved Q, and equal shares s_k give c_k = s_k.
    """
    newest = memory[-1]
    q_values = partial(torch.func.functional_call, network, args=states)

    def change_in_q(direction: Params) -> Tensor:
        return torch.func.jvp(q_values, (newest,), (direction,))[1].flatten().double()

    age = 0.0
    for index, older in enumerate(memory[:-1]):
        difference = {name: older[name] - newest[name] for name in newest}
        own_shares = {name: shares[name][index] for name in newest}
        whole = change_in_q(difference)
        if whole.any():
            part = change_in_q({name: own_shares[name] * difference[name] for name in newest})
            passed = (part @ whole / (whole @ whole)).item()
        else:  # Q cannot tell the two copies apart
            passed = torch.cat([share.flatten() for share in own_shares.values()]).mean().item()
        age += passed * (len(memory) - 1 - index)
    return age


@torch.no_grad()
def print_readings(agent: Agent, states: Tensor, samples: list[Tensor]) -> None:
    """Merge once on each of `samples`, compare Q on `states` with the newest copy's, and print the means."""
    script, memory = agent.script, agent.saved["memory"]
    newest = memory[-1]
    groups = layers(agent.network) | {"all": list(newest)}

    def q_values(changes: Params) -> Tensor:
        return torch.func.functional_call(agent.network, newest | changes, states)

    newest_q = q_values({})
    with torch.enable_grad():
        slopes = torch.func.grad(lambda params: q_values(params).amax(1).mean())(newest)
    figures = np.zeros((len(groups), len(READINGS), 5))
    for sample in samples:
        sensitivities = merge_weights(script, agent.network, memory, sample, uniform=False)
        ones = merge_weights(script, agent.network, memory, sample, uniform=True)
        for column, reading in enumerate(READINGS):
            weights = ones if reading == "uniform" else sensitivities
            prior = (agent.args.recency_prior, reading == "relative")
            merged = script.merge_parameters(memory, weights, *prior)
            shares = {name: script.older_shares(weights, name, *prior) for name in newest}
            for row, names in enumerate(groups.values()):
                q = q_values({name: merged[name] for name in names})
                distance = (q - newest_q).abs().mean() / newest_q.abs().mean()
                first_order = sum((slopes[name] * (merged[name] - newest[name])).sum().item() for name in names)
                shift = (q.amax(1) - newest_q.amax(1)).mean().item()
                changed = (q.argmax(1) != newest_q.argmax(1)).float().mean().item()
                figures[row, column] += [100 * layer_share(shares, names), 100 * distance.item(), first_order, shift, changed]
    figures /= len(samples)

    step = agent.saved["global_step"]
    print(f"Step {step:,}, {len(memory)} copies, mean max Q {newest_q.amax(1).mean():.2f}.")
    print("Shares and distances are in percent. A shift is the first-order change of the mean max Q.\n")
    print("| Merged layer |", " | ".join(f"{name}: share | distance | shift" for name in READINGS), "|")
    print("|---" * 10 + "|")
    for layer, readings in zip(groups, figures, strict=True):
        print(f"| {layer} |", " | ".join("{:.2f} | {:.2f} | {:+.4f}".format(*cells) for cells in readings), "|")
    for reading, (*_, moved, differ) in zip(READINGS, figures[-1], strict=True):
        print(f"{reading}: max Q moves by {moved:+.4f}, and the greedy action changes in {differ:.0%} of the states")
