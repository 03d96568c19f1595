"""What MM-DQN's merge of the stored copies does: each layer's share, and the age that Q sees."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from mmdqn_tools.weights import Params


def uniform_weights(memory: list[Params]) -> list[Params]:
    ones = {name: torch.ones_like(value) for name, value in memory[-1].items()}
    return [ones] * len(memory)


def sensitivities(script: ModuleType, network: nn.Module, memory: list[Params], states: Tensor) -> list[Params]:
    """Each copy's W_k, at the newest copy's greedy actions."""
    anchor_actions = torch.func.functional_call(network, memory[-1], states).argmax(dim=1)
    return [script.q_sensitivity(network, params, states, anchor_actions) for params in memory]


def merge_shares(script: ModuleType, network: nn.Module, memory: list[Params], states: Tensor, args: Any) -> Params:
    """For each tensor, the older copies' shares as (copies - 1, *shape), in a merge with the run's flags."""
    sample = states[: args.sensitivity_samples]
    if args.merge_weighting == "uniform":
        weights = uniform_weights(memory)
    elif args.merge_weighting == "newest":
        weights = sensitivities(script, network, memory[-1:], sample) * len(memory)
    else:
        weights = sensitivities(script, network, memory, sample)
    relative = args.recency_scale == "relative"
    return {name: script.older_shares(weights, name, args.recency_prior, relative) for name in memory[-1]}


def layer_share(shares: Params, names: list[str]) -> float:
    """The older copies' total share, averaged over the parameters in these tensors."""
    totals = [shares[name].sum(dim=0).flatten() for name in names]
    return torch.cat(totals).mean().item()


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
        change = torch.func.jvp(q_values, (newest,), (direction,))[1]  # (states, actions)
        return change.flatten().double()

    age = 0.0
    for index, older in enumerate(memory[:-1]):
        difference = {name: older[name] - newest[name] for name in newest}
        own_shares = {name: shares[name][index] for name in newest}
        whole = change_in_q(difference)
        if whole.any():
            part = change_in_q({name: own_shares[name] * difference[name] for name in newest})
            passed = (part @ whole) / (whole @ whole)
        else:  # Q cannot tell the two copies apart
            passed = torch.cat([share.flatten() for share in own_shares.values()]).mean()
        periods_back = len(memory) - 1 - index
        age += passed.item() * periods_back
    return age
