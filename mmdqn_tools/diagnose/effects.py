"""How far a target is from the newest copy, layer by layer: the stored target, and those of new merges."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mmdqn_tools.agents import Agent
from mmdqn_tools.diagnose.layers import layers
from mmdqn_tools.diagnose.merge import layer_share, sensitivities, uniform_weights
from mmdqn_tools.weights import Params

ALL_LAYERS = "all"


class Effect(NamedTuple):
    """Of putting some of a target's tensors into the newest copy. The distances are relative to the newest copy."""

    weight_distance: float  # between those tensors, by the Euclidean norm
    q_distance: float  # between all Q-values, by the mean absolute difference
    first_order_shift: float  # of the mean max Q. Those of the layers add up.
    shift: float  # of the mean max Q
    changed_actions: float  # the share of the states in which the greedy action changes


class Reading(NamedTuple):
    """What one reading of the merge does. Both fields are by layer."""

    shares: dict[str, float]  # the older copies'
    effects: dict[str, Effect]


def flattened(params: Params, names: list[str]) -> Tensor:
    return torch.cat([params[name].flatten() for name in names])


class NewestCopy:
    """The newest stored copy on some states. `network` lends the buffers, and any parameter that the copy lacks."""

    def __init__(self, network: nn.Module, newest: Params, states: Tensor) -> None:
        self.network = network
        self.states = states
        self.params = {name: newest[name] for name, _ in network.named_parameters() if name in newest}
        self.q_values = self.q_values_with({})  # (states, actions)
        self.slopes = torch.func.grad(self.mean_best_q_with)(self.params)

        self.layers = {}  # the names of each layer's tensors, as far as they were copied
        for layer, names in layers(network).items():
            copied = [name for name in names if name in self.params]
            if copied:
                self.layers[layer] = copied
        self.layers[ALL_LAYERS] = list(self.params)

    def q_values_with(self, replaced: Params) -> Tensor:
        return torch.func.functional_call(self.network, self.params | replaced, self.states)

    def mean_best_q_with(self, replaced: Params) -> Tensor:
        return self.q_values_with(replaced).amax(dim=1).mean()

    def effect_of(self, target: Params, names: list[str]) -> Effect:
        weights = flattened(self.params, names)
        weight_change = flattened(target, names) - weights
        slopes = flattened(self.slopes, names)

        q_values = self.q_values_with({name: target[name] for name in names})
        q_change = q_values - self.q_values
        best_q_change = q_values.amax(dim=1) - self.q_values.amax(dim=1)
        is_action_changed = q_values.argmax(dim=1) != self.q_values.argmax(dim=1)

        return Effect(
            weight_distance=(weight_change.double().norm() / weights.double().norm()).item(),
            q_distance=(q_change.abs().mean() / self.q_values.abs().mean()).item(),
            first_order_shift=(slopes * weight_change).sum().item(),
            shift=best_q_change.mean().item(),
            changed_actions=is_action_changed.float().mean().item(),
        )

    def effects_of(self, target: Params) -> dict[str, Effect]:
        """Of each layer alone, and then of all."""
        return {layer: self.effect_of(target, names) for layer, names in self.layers.items()}


def merge_once(agent: Agent, newest: NewestCopy, weights: list[Params], relative: bool) -> Reading:
    prior = agent.args.recency_prior
    merged = agent.script.merge_parameters(agent.saved["memory"], weights, prior, relative)
    shares = {name: agent.script.older_shares(weights, name, prior, relative) for name in newest.params}
    layer_shares = {layer: layer_share(shares, names) for layer, names in newest.layers.items()}
    return Reading(layer_shares, newest.effects_of(merged))


def mean_reading(draws: list[Reading]) -> Reading:
    mean = Reading(shares={}, effects={})
    for layer in draws[0].shares:
        shares = [draw.shares[layer] for draw in draws]
        effects = np.array([draw.effects[layer] for draw in draws])  # (draws, fields)
        mean.shares[layer] = float(np.mean(shares))
        mean.effects[layer] = Effect(*effects.mean(axis=0))
    return mean


def readings_of_merge(agent: Agent, newest: NewestCopy, samples: list[Tensor]) -> dict[str, Reading]:
    """Merge the stored copies anew under each reading, with the sensitivities on each of `samples`, and take the means."""
    memory = agent.saved["memory"]
    absolute = []
    relative = []
    for sample in samples:
        weights = sensitivities(agent.script, newest.network, memory, sample)
        absolute.append(merge_once(agent, newest, weights, relative=False))
        relative.append(merge_once(agent, newest, weights, relative=True))
    return {
        "absolute": mean_reading(absolute),
        "relative": mean_reading(relative),
        "uniform": merge_once(agent, newest, uniform_weights(memory), relative=False),  # it needs no sample
    }
