"""Compare a snapshot's target with its online network."""

import copy
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

import dqn_atari
from mmdqn_tools import _run_script
from mmdqn_tools._diagnostic_columns import SHARE
from mmdqn_tools.agents import Agent, run_folder
from mmdqn_tools.diagnose import _rules
from mmdqn_tools.diagnose.merge import Params, layer_share, layers, merge_age, merge_shares

AGE_STATES = 64  # a merge's age takes two derivatives of the network for each copy


def target_rule(script: ModuleType) -> tuple[str, ...]:
    """The code that makes a script's target and decides when, without its comments and layout."""
    return _rules.rule_in(Path(str(script.__file__)).read_bytes())


def has_a_known_rule(script: ModuleType) -> bool:
    """The age and the shares follow from the rule, so a variant with a rule of its own gets neither."""
    return _rules.kind_of(target_rule(script)) is not None


def _trained_by_a_known_rule(agent: Agent) -> bool:
    """Every version of the script that trained it counts, whichever one plays it."""
    playing = Path(str(agent.script.__file__))
    folder = run_folder(agent.path)
    kinds = {_rules.kind_of(target_rule(agent.script))}
    if "script_hash" not in agent.saved and _run_script.script_name(agent.saved) != playing.stem:
        return False  # its name is all that such a run says of its script
    for version in _run_script.versions_of(agent.saved):
        files = (playing, _run_script.copy_in(folder, agent.saved, version))
        found = [file for file in files if file.is_file() and _run_script.file_hash(file) == version]
        kinds.add(_rules.kind_of(_rules.rule_in(found[0].read_bytes())) if found else _rules.RELEASED.get(version))
    return len(kinds) == 1 and None not in kinds


def target_network(agent: Agent, device: Any) -> nn.Module:
    """The network whose maximum is in the TD target."""
    network = copy.deepcopy(agent.network)
    name = "target_network"
    if "averaged_network" in agent.saved:
        network = agent.script.AveragedNetwork(network, agent.args.memory_size)
        name = "averaged_network"
    dqn_atari.load_weights(network, agent.saved[name], agent.path)
    return network.to(device)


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


def stored_copies(agent: Agent, device: Any) -> list[Params]:
    return [{name: value.to(device) for name, value in params.items()} for params in agent.saved.get("memory", [])]


def _copies(agent: Agent) -> list[Params]:
    """MM-DQN's memory or Averaged DQN's ring, the newest last. A variant may keep something else under either name."""
    names = agent.network.state_dict().keys()
    ring = agent.saved.get("averaged_network", {})
    if "stored" in ring:
        stacks = {name: ring[f"copies.{name}"] for name, _ in agent.network.named_parameters()}
        size = agent.args.memory_size
        slots = [number % size for number in range(int(ring["stored"]))[-size:]]
        return [{name: stack[slot] for name, stack in stacks.items()} for slot in slots]
    memory = agent.saved.get("memory")
    are_copies = isinstance(memory, list) and all(isinstance(params, dict) and params.keys() <= names for params in memory)
    return agent.saved["memory"] if are_copies else []


def _mean_best_q(network: nn.Module, params: Params, states: Tensor) -> float:
    params = {name: value.to(states.device) for name, value in params.items()}
    return torch.func.functional_call(network, params, states).amax(dim=1).mean().item()


def target_measures(agent: Agent, states: Tensor) -> dict[str, float]:
    """Nothing for PQN or for a final model, which have no target."""
    if "target_network" not in agent.saved:
        return {}
    online = agent.network(states)
    target = target_network(agent, states.device)(states)
    if not target.isfinite().all():
        raise ValueError("its target network gives NaN or infinite Q-values")
    measures = {
        "target_gap": (target.amax(dim=1) - online.amax(dim=1)).mean().item(),
        "target_disagreement": (target.argmax(dim=1) != online.argmax(dim=1)).double().mean().item(),
    }
    if best_q := [_mean_best_q(agent.network, params, states) for params in _copies(agent)]:
        online_q = online.amax(dim=1).mean().item()
        measures["copies_gap"] = sum(best_q) / len(best_q) - online_q
        measures["newest_gap"] = best_q[-1] - online_q
    if not _trained_by_a_known_rule(agent):
        return measures
    fresh_age = 0.0
    if memory := stored_copies(agent, states.device):
        shares = merge_shares(agent.script, agent.network, memory, states, agent.args)
        measures |= {SHARE + layer: layer_share(shares, names) for layer, names in layers(agent.network).items()}
        fresh_age = merge_age(agent.network, memory, shares, states[-AGE_STATES:])
    averaged = agent.args.memory_size if "averaged_network" in agent.saved else 1
    measures["target_age"] = target_age(agent.args, agent.saved["global_step"], fresh_age, averaged)
    return measures
