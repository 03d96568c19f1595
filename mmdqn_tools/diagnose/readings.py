"""What each reading of the merge would do to the copies in one snapshot or checkpoint of MM-DQN."""

import numpy as np
import torch
from torch import Tensor

from mmdqn_tools.agents import Agent
from mmdqn_tools.diagnose.merge import Params, layer_share, layers, merge_weights

READINGS = ("absolute", "relative", "uniform")


def require_copies(agent: Agent) -> list[Params]:
    memory = agent.saved.get("memory", [])
    if len(memory) < 2:
        raise ValueError(f"{agent.path} holds fewer than two of MM-DQN's copies")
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
    figures = np.zeros((len(groups), len(READINGS), 4))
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
                shift = (q.amax(1) - newest_q.amax(1)).mean() / newest_q.amax(1).abs().mean()
                changed = (q.argmax(1) != newest_q.argmax(1)).float().mean()
                figures[row, column] += [layer_share(shares, names), distance.item(), shift.item(), changed.item()]
    figures *= 100 / len(samples)

    step = agent.saved["global_step"]
    print(f"Step {step:,}, {len(memory)} copies, mean max Q {newest_q.amax(1).mean():.2f}. In percent:\n")
    print("| Merged layer |", " | ".join(f"{name}: share | distance" for name in READINGS), "|")
    print("|---" * 7 + "|")
    for layer, row_figures in zip(groups, figures, strict=True):
        print(f"| {layer} |", " | ".join(f"{value:.2f}" for value in row_figures[:, :2].ravel()), "|")
    for reading, (_, _, moved, differ) in zip(READINGS, figures[-1], strict=True):
        print(f"{reading}: max Q moves by {moved:+.1f}%, and the greedy action changes in {differ:.0f}% of the states")
