"""Compare a snapshot's target with its online network."""

import copy
from typing import Any, Literal

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from mmdqn_tools import UserError
from mmdqn_tools.agents import Agent
from mmdqn_tools.diagnose.merge import Params, layer_share, layers, merge_age, merge_shares
from mmdqn_tools.measurement.stored import SHARE

AGE_STATES = 64  # a merge's age takes two derivatives of the network for each copy

Rule = Literal["copy", "average", "merge"]  # how the target is made, once a period; the age and the shares follow from it
RULES: dict[str, Rule] = dict(dqn_atari="copy", dqn_atari_layernorm="copy", averaged_dqn_atari="average", mm_dqn_atari="merge")


def soft_age(fresh_age: float, tau: float, updates: int) -> float:
    """The age after `updates` steps of age ← (1 - τ) (age + 1) + τ fresh_age, from 0."""
    settled = fresh_age + (1 - tau) / tau
    return settled * (1 - (1 - tau) ** updates)


def target_age(args: Any, step: int, fresh_age: float = 0.0, averaged: int = 1) -> float:
    """In target periods, at `step`. The target is the mean of its last `averaged` versions."""
    period = args.target_network_frequency
    updates = step // period - args.learning_starts // period
    if updates <= 0:  # the target is still the initial network
        return max(0, step - args.learning_starts) / period
    versions = range(min(averaged, updates))
    ages = [back + soft_age(fresh_age, args.tau, updates - back) for back in versions]
    return sum(ages) / len(ages) + step % period / period


def averaged_copies(agent: Agent) -> list[Params]:
    """The filled slots of Averaged DQN's ring, the newest last."""
    ring = agent.saved.get("averaged_network", {})
    if "stored" not in ring:
        return []
    stacks = {name: ring[f"copies.{name}"] for name in agent.network.state_dict()}
    shapes = {name: value.shape for name, value in agent.network.state_dict().items()}
    stacks = {name: stack for name, stack in stacks.items() if stack.shape != shapes[name]}  # buffers may have no ring
    size = agent.args.memory_size
    slots = [number % size for number in range(int(ring["stored"]))[-size:]]
    return [{name: stack[slot] for name, stack in stacks.items()} for slot in slots]


def merged_copies(agent: Agent) -> list[Params] | None:
    """MM-DQN's memory, the newest last. A variant may keep something else under that name."""
    names, memory = agent.network.state_dict().keys(), agent.saved.get("memory")
    are_copies = isinstance(memory, list) and all(isinstance(params, dict) and params.keys() <= names for params in memory)
    return memory if are_copies else None


def target_measures(agent: Agent, states: Tensor, rule: Rule | None) -> dict[str, float]:
    """Nothing for PQN or for a final model, which have no target."""
    if "target_network" not in agent.saved:
        return {}
    is_averaged, memory = "averaged_network" in agent.saved, merged_copies(agent)
    if rule and (is_averaged != (rule == "average") or (rule == "merge" and memory is None)):
        raise UserError(f"its networks are not those of --rule {rule}")
    # Stored copies that hold only parameters run in this network, whose buffers are those of the last update.
    network = copy.deepcopy(agent.network)
    network.load_state_dict(agent.saved["target_network"])
    target_network = network
    if is_averaged:
        target_network = agent.script.AveragedNetwork(network, agent.args.memory_size)
        target_network.load_state_dict(agent.saved["averaged_network"])
    online, target = agent.network(states), target_network(states)
    if not target.isfinite().all():
        raise UserError("its target network gives NaN or infinite Q-values")
    measures = {
        "target_gap": (target.amax(dim=1) - online.amax(dim=1)).mean().item(),
        "target_disagreement": (target.argmax(dim=1) != online.argmax(dim=1)).double().mean().item(),
    }
    copies = tree_map_only(Tensor, lambda value: value.to(states.device), averaged_copies(agent) or memory or [])
    if copies:
        best_q = [torch.func.functional_call(network, params, states).amax(dim=1).mean().item() for params in copies]
        online_q = online.amax(dim=1).mean().item()
        measures["copies_gap"] = sum(best_q) / len(best_q) - online_q
        measures["newest_gap"] = best_q[-1] - online_q
    if rule is None:
        return measures
    fresh_age = 0.0
    if rule == "merge" and copies:
        shares = merge_shares(agent.script, network, copies, states, agent.args)
        measures |= {SHARE + layer: layer_share(shares, names) for layer, names in layers(network).items()}
        fresh_age = merge_age(network, copies, shares, states[-AGE_STATES:])
    averaged = agent.args.memory_size if is_averaged else 1
    measures["target_age"] = target_age(agent.args, agent.saved["global_step"], fresh_age, averaged)
    return measures
