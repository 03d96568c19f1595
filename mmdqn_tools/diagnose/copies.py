"""The target and the copies of the online network that a snapshot stores."""

import copy

from torch import nn

from mmdqn_tools.agents import Agent
from mmdqn_tools.weights import Params, Saved


def stored_target(agent: Agent) -> nn.Module:
    """The snapshot's `target_network`. Copies that hold only parameters run in it, as it has the last update's buffers."""
    network = copy.deepcopy(agent.network)
    network.load_state_dict(agent.saved["target_network"])
    return network


def is_averaged(saved: Saved) -> bool:
    """Whether the target is Averaged DQN's mean of several networks' outputs."""
    return "averaged_network" in saved


def averaged_copies(agent: Agent) -> list[Params]:
    """The filled slots of Averaged DQN's ring, the newest last."""
    ring = agent.saved.get("averaged_network", {})
    if "stored" not in ring:
        return []

    stacks = {}
    for name, value in agent.network.state_dict().items():
        stack = ring[f"copies.{name}"]  # (slots, *shape)
        if stack.shape != value.shape:  # a buffer may have no ring
            stacks[name] = stack

    size = agent.args.memory_size
    stored = int(ring["stored"])
    copies = []
    for number in range(max(0, stored - size), stored):
        slot = number % size
        copies.append({name: stack[slot] for name, stack in stacks.items()})
    return copies


def merged_copies(saved: Saved) -> list[Params] | None:
    """MM-DQN's memory, the newest last. None if there is none, or if a variant keeps something else under that name."""
    memory = saved.get("memory")
    if not isinstance(memory, list):
        return None
    names = saved["q_network"].keys()
    for params in memory:
        is_copy = isinstance(params, dict) and params.keys() <= names
        if not is_copy:
            return None
    return memory


def stored_copies(agent: Agent) -> list[Params]:
    """Those of either kind, the newest last."""
    averaged = averaged_copies(agent)
    if averaged:
        return averaged
    return merged_copies(agent.saved) or []
