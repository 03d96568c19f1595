"""Measure every snapshot of every run in a study, and keep the rows in each run's diagnostics.csv."""

import re
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from mmdqn_tools import UserError, runs
from mmdqn_tools.agents import load_agent
from mmdqn_tools.diagnose.rules import RULES, Rule, check_rule, has_networks_of, is_variant
from mmdqn_tools.diagnose.table import Row, Table
from mmdqn_tools.diagnose.targets import target_measures
from mmdqn_tools.diagnose.values import STATES, experience, value_measures
from mmdqn_tools.measurement.batch import Flags, check_writable, origin_of, results_folder, runs_below, script_for
from mmdqn_tools.measurement.failures import Failures
from mmdqn_tools.script_choice import find_script
from mmdqn_tools.versions import version_of, versions_of
from mmdqn_tools.weights import config_in, find_weights, read_saved


class Task(NamedTuple):
    """A row that is to be measured."""

    table: Table
    step: int
    weights: Path
    script: Path | None  # if --script serves it
    games: int


class Plan(NamedTuple):
    """What is to be done for one run."""

    table: Table
    tasks: list[Task]
    ruled_variant: str | None  # its script and version, if that is a variant to which --rule would give an age


# ---- Planning ---------------------------------------------------------------------------------------------------------------
def weights_of(folder: Path, config: runs.Config) -> list[Path]:
    """The snapshots, or else the final model, or else the checkpoint."""
    snapshots = runs.snapshots(folder)
    if snapshots:
        return snapshots
    if config["finished"] and runs.models(folder):
        return [find_weights(folder)]
    return runs.find(folder, "checkpoint.pt")


def step_of(path: Path, config: runs.Config) -> int:
    if path.suffix != ".pt":  # the final model
        return config.get("global_step", config["args"]["total_timesteps"])
    numbered = re.fullmatch(r"step_(\d+)", path.stem)
    if numbered:
        return int(numbered[1])
    return read_saved(path, verify=False)["global_step"]


def can_follow(rule: Rule | None, paths: dict[int, Path]) -> bool:
    """Whether the last of a run's files, which are given by step, has the networks of this rule."""
    if rule is None or not paths:
        return False
    last = read_saved(paths[max(paths)], verify=False)
    return has_networks_of(rule, last)


def tasks_of(table: Table, paths: dict[int, Path], script: Path | None) -> list[Task]:
    tasks = []
    for step in sorted(table.origins):
        games = table.games_to_play(step)
        if games > 0:
            tasks.append(Task(table, step, paths[step], script, games))
    return tasks


def plan(folder: Path, study: Path, flags: Flags, named_rule: Rule | None, failures: Failures) -> Plan | None:
    """A file that is damaged, or of another run, is named and left out."""
    config = config_in(folder)
    if not config:
        print(f"{folder} has no config.json, and is left out")
        return None
    files = weights_of(folder, config)
    if not files:
        print(f"{folder} holds no weights, and is left out")
        return None
    script = script_for(folder, study, flags)
    find_script(files[-1], config, script, flags.trust_code)  # one refusal for the run, and not one for each snapshot

    paths = {}
    origins = {}
    for path in files:
        with failures.going_on_after(path):
            step = step_of(path, config)
            origins[step] = origin_of(path, script, flags.trust_code)
            paths[step] = path

    versions = set(versions_of(folder, config))
    versions.update(origin.version for origin in origins.values())
    ruled_variant = None
    if not is_variant(versions):
        rule = RULES.get(config["script"])
    elif flags.script and not script:  # --script names another variant, and --rule speaks of that one
        rule = None
    else:
        rule = named_rule
        if can_follow(rule, paths):
            ruled_variant = f"{config['script']}.py (version {version_of(folder, config)})"

    table = Table(results_folder(folder, study, flags.out), flags, rule, origins)
    table.read(folder, config)
    return Plan(table, tasks_of(table, paths, script), ruled_variant)


def check_rule_is_for_one_variant(plans: list[Plan]) -> None:
    """A rule that is true of one variant would give another a wrong age and wrong shares, and nothing would show it.

    A run whose table already records the rule was named for it before.
    """
    ruled = [run for run in plans if run.ruled_variant]
    variants = {str(run.ruled_variant) for run in ruled}
    is_new_to_a_run = any(run.tasks and not run.table.records_a_rule() for run in ruled)
    if len(variants) > 1 and is_new_to_a_run:
        advice = "Name the one that follows it with --script, or name the folder of one run."
        raise UserError(f"--rule describes one variant, and there are runs of {', '.join(sorted(variants))}. {advice}")


# ---- Measuring --------------------------------------------------------------------------------------------------------------
@torch.no_grad()
def measure(task: Task, flags: Flags, device: torch.device) -> Row:
    agent = load_agent(task.weights, script=task.script, trust_code=flags.trust_code)
    if agent.saved.get("global_step", task.step) != task.step:
        raise UserError(f"it holds step {agent.saved['global_step']}, not {task.step}")
    check_rule(task.table.rule, agent.saved)

    agent.network.to(device)
    steps = agent.play(flags.epsilon, flags.seed)
    seen = experience(steps, task.games, STATES, flags.seed)
    states = torch.tensor(np.stack(seen.states), device=device)
    return value_measures(seen, agent.args.gamma) | target_measures(agent, states, task.table.rule)


def tell_of_missing_ages(table: Table) -> None:
    if table.rule is None and any(table.lacks_age(step) for step in table.rows):
        advice = "Pass --rule only if it makes its target exactly as one of the five does."
        print(f"{table.folder}: target_age and the shares are empty, as its script is a variant. {advice}")


def diagnose_study(study: Path, flags: Flags, named_rule: Rule | None, device: torch.device) -> None:
    """If any file or run fails, raise UserError once the others are done."""
    failures = Failures()
    plans = []
    tasks = []
    for folder in runs_below(study):
        with failures.going_on_after(folder):
            planned = plan(folder, study, flags, named_rule, failures)
            if planned:
                plans.append(planned)
                tasks += planned.tasks
    if not plans and not failures.by_cause:
        raise UserError(f"there is no run with saved weights in or below {study}")
    check_rule_is_for_one_variant(plans)
    check_writable([planned.table.folder for planned in plans if planned.tasks])

    rows = sum(len(planned.table.origins) for planned in plans)
    print(f"Rows: {rows - len(tasks)} already computed, {len(tasks)} to do on {device}.", flush=True)
    for task in tqdm(tasks, unit="row", disable=None):
        with failures.going_on_after(task.weights):
            row = measure(task, flags, device)
            task.table.add(task.step, row, task.games)
            tqdm.write(f"{task.table.folder}, step {task.step}: score {row['score']:.1f}")
            sys.stdout.flush()

    for planned in plans:
        tell_of_missing_ages(planned.table)
    failures.raise_if_any()
