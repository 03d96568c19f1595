"""What a merge of the stored copies does: each layer's share, and the age that Q sees."""

from collections import Counter
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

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

    def q_values(params: Params) -> Tensor:
        return torch.func.functional_call(network, params, states)

    def change_in_q(direction: Params) -> Tensor:
        change = torch.func.jvp(q_values, (newest,), (direction,))[1]
        return change.flatten().double()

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
