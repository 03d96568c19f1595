"""What each reading of the merge would do to the copies in one snapshot or checkpoint of MM-DQN."""

import numpy as np
import torch
from torch import Tensor

from mmdqn_tools import UserError
from mmdqn_tools.agents import Agent
from mmdqn_tools.diagnose.merge import Params, layer_share, layers, merge_weights

READINGS = ("absolute", "relative", "uniform")


def require_copies(agent: Agent) -> list[Params]:
    memory = agent.saved.get("memory", [])
    if len(memory) < 2:
        raise UserError(f"{agent.path} holds fewer than two of MM-DQN's copies")
    return memory


@torch.no_grad()
def print_readings(agent: Agent, states: Tensor, samples: list[Tensor]) -> None:
    """Merge once on each of `samples`, compare Q on `states` with the newest copy's, and print the means."""
    script = agent.script
    memory = require_copies(agent)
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
