"""Print what the target of one snapshot or checkpoint does to each layer. Nothing is written."""

from pathlib import Path

import numpy as np
import torch

from mmdqn_tools import UserError
from mmdqn_tools.agents import Agent, load_agent
from mmdqn_tools.diagnose.copies import is_averaged, merged_copies, stored_target
from mmdqn_tools.diagnose.effects import ALL_LAYERS, Effect, NewestCopy, Reading, readings_of_merge
from mmdqn_tools.diagnose.rules import RULES, Rule, has_networks_of, is_variant
from mmdqn_tools.diagnose.values import STATES, experience
from mmdqn_tools.measurement.batch import Flags
from mmdqn_tools.scripts import code_of
from mmdqn_tools.versions import versions_of
from mmdqn_tools.weights import Params, own_config, run_folder

DRAWS = 5  # merges of each reading, each on other states
MERGE_STEPS = ("q_sensitivity", "older_shares", "merge_parameters")


def memory_of(agent: Agent) -> list[Params]:
    """The stored copies. Raise UserError unless the file has a target whose layers can be compared with theirs."""
    memory = merged_copies(agent.saved)
    has_one_target = "target_network" in agent.saved and not is_averaged(agent.saved)
    if not memory or not has_one_target:
        advice = "For the measures of any run, name its folder."
        raise UserError(f"{agent.path} holds no target network with a memory of copies, as MM-DQN's snapshots do. {advice}")
    return memory


def rule_of(agent: Agent, named_rule: Rule | None) -> Rule | None:
    """That of one of the five, if no other code has trained or plays these weights. Else the one that the user named."""
    folder = run_folder(agent.path)
    versions = {code_of(agent.script).version, *versions_of(folder, agent.saved)}
    config = own_config(agent.path, agent.saved)
    if config:  # the snapshot of an earlier release may record only the latest code
        versions.update(versions_of(folder, config, agent.saved["global_step"]))
    if is_variant(versions):
        return named_rule
    return RULES.get(agent.saved["script"])


def check_can_follow(rule: Rule, agent: Agent, memory: list[Params]) -> None:
    if not has_networks_of(rule, agent.saved):
        raise UserError(f"the networks of {agent.path} are not those of --rule {rule}")
    if len(memory) < 2:
        raise UserError(f"{agent.path} holds fewer than two of MM-DQN's copies")
    missing = [name for name in MERGE_STEPS if not hasattr(agent.script, name)]
    if missing:
        raise UserError(f"--rule merge needs {', '.join(missing)}, which {agent.script.__file__} lacks")


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |")


def print_header(title: str, columns: list[str]) -> None:
    print(f"\n{title}\n")
    print_row(columns)
    print("|---" * len(columns) + "|")


def print_total(name: str, effects: dict[str, Effect]) -> None:
    total = effects[ALL_LAYERS]
    actions = f"the greedy action changes in {total.changed_actions:.0%} of the states"
    print(f"{name}: max Q moves by {total.shift:+.4f}, and {actions}")


def q_cells(effect: Effect) -> list[str]:
    return [f"{100 * effect.q_distance:.2f}", f"{effect.first_order_shift:+.4f}"]


def print_stored_target(effects: dict[str, Effect]) -> None:
    columns = ["Target's layer", "weight distance", "distance", "shift"]
    print_header("The stored target, against the newest copy:", columns)
    for layer, effect in effects.items():
        print_row([layer, f"{100 * effect.weight_distance:.4f}", *q_cells(effect)])
    print_total("stored target", effects)


def print_readings(readings: dict[str, Reading], layers: list[str]) -> None:
    columns = ["Merged layer"]
    for name in readings:
        columns += [f"{name}: share", "distance", "shift"]
    print_header("New merges of the stored copies, under three readings:", columns)

    for layer in layers:
        cells = [layer]
        for reading in readings.values():
            cells.append(f"{100 * reading.shares[layer]:.2f}")
            cells += q_cells(reading.effects[layer])
        print_row(cells)
    for name, reading in readings.items():
        print_total(name, reading.effects)


@torch.no_grad()
def diagnose_snapshot(path: Path, flags: Flags, named_rule: Rule | None) -> None:
    """The stored target's table needs no rule. The readings are of MM-DQN's merge, so they need that one."""
    agent = load_agent(path, script=flags.script, trust_code=flags.trust_code)
    memory = memory_of(agent)
    rule = rule_of(agent, named_rule)
    if rule:
        check_can_follow(rule, agent, memory)

    steps = agent.play(flags.epsilon, flags.seed)
    seen = experience(steps, flags.games, STATES, flags.seed)
    states = torch.tensor(np.stack(seen.states))
    newest = NewestCopy(stored_target(agent), memory[-1], states)

    copies = "1 copy" if len(memory) == 1 else f"{len(memory)} copies"
    print(f"Step {agent.saved['global_step']:,}, {copies}, mean max Q {newest.mean_best_q_with({}):.2f}.")
    print("Shares and distances are in percent. A shift is the first-order change of the mean max Q.")
    print_stored_target(newest.effects_of(agent.saved["target_network"]))

    if rule == "merge":
        samples = list(states.split(agent.args.sensitivity_samples))[:DRAWS]
        print_readings(readings_of_merge(agent, newest, samples), list(newest.layers))
    else:
        print("\nThis is a variant, so the three readings of MM-DQN's merge are left out.")
        print("Pass --rule merge only if it makes its target exactly as MM-DQN does.")
