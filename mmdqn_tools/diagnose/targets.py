"""Compare a snapshot's target with its online network."""

import torch
from torch import Tensor, nn

from mmdqn_tools import UserError
from mmdqn_tools.agents import Agent
from mmdqn_tools.diagnose.copies import is_averaged, stored_copies, stored_target
from mmdqn_tools.diagnose.layers import layers
from mmdqn_tools.diagnose.merge import layer_share, merge_age, merge_shares
from mmdqn_tools.diagnose.rules import Rule, target_age
from mmdqn_tools.measurement.stored import SHARE
from mmdqn_tools.weights import Params

AGE_STATES = 64  # a merge's age takes two derivatives of the network for each copy


def on_device(params: Params, device: torch.device) -> Params:
    return {name: value.to(device) for name, value in params.items()}


def target_q_values(agent: Agent, target_network: nn.Module, states: Tensor) -> Tensor:
    """Those on which training bootstraps."""
    if not is_averaged(agent.saved):
        return target_network(states)
    averaged_network = agent.script.AveragedNetwork(target_network, agent.args.memory_size)
    averaged_network.load_state_dict(agent.saved["averaged_network"])
    return averaged_network(states)


def target_gaps(target_q: Tensor, online_q: Tensor) -> dict[str, float]:
    """Both are (states, actions)."""
    if not target_q.isfinite().all():
        raise UserError("its target network gives NaN or infinite Q-values")
    gaps = target_q.amax(dim=1) - online_q.amax(dim=1)
    disagrees = target_q.argmax(dim=1) != online_q.argmax(dim=1)
    return {"target_gap": gaps.mean().item(), "target_disagreement": disagrees.double().mean().item()}


def mean_best_q(q_values: Tensor) -> float:
    return q_values.amax(dim=1).mean().item()


def copy_gaps(network: nn.Module, copies: list[Params], states: Tensor, online_q: Tensor) -> dict[str, float]:
    best_q = []
    for params in copies:
        q_values = torch.func.functional_call(network, params, states)
        best_q.append(mean_best_q(q_values))
    online_best_q = mean_best_q(online_q)
    return {
        "copies_gap": sum(best_q) / len(best_q) - online_best_q,
        "newest_gap": best_q[-1] - online_best_q,
    }


def rule_measures(agent: Agent, network: nn.Module, copies: list[Params], states: Tensor, rule: Rule) -> dict[str, float]:
    """The target's age and, for a merge, each layer's share. They hold only if the run followed `rule`."""
    step = agent.saved["global_step"]
    if rule == "average":
        return {"target_age": target_age(agent.args, step, averaged=agent.args.memory_size)}
    if rule == "copy" or not copies:
        return {"target_age": target_age(agent.args, step)}

    shares = merge_shares(agent.script, network, copies, states, agent.args)
    measures = {SHARE + layer: layer_share(shares, names) for layer, names in layers(network).items()}
    fresh_age = merge_age(network, copies, shares, states[-AGE_STATES:])
    measures["target_age"] = target_age(agent.args, step, fresh_age)
    return measures


def target_measures(agent: Agent, states: Tensor, rule: Rule | None) -> dict[str, float]:
    """Nothing for PQN or for a final model, which have no target."""
    if "target_network" not in agent.saved:
        return {}
    network = stored_target(agent)
    copies = [on_device(params, states.device) for params in stored_copies(agent)]

    online_q = agent.network(states)
    target_q = target_q_values(agent, network, states)
    measures = target_gaps(target_q, online_q)
    if copies:
        measures |= copy_gaps(network, copies, states, online_q)
    if rule:
        measures |= rule_measures(agent, network, copies, states, rule)
    return measures
