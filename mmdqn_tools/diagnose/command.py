"""Play each snapshot of each run, and write diagnostics.csv into the run's folder. Repeat the command to resume.

Usage: mmdqn diagnose RUN_OR_STUDY --games 10
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import tyro
from tqdm import tqdm

from mmdqn_tools import UserError, runs
from mmdqn_tools.agents import load_agent
from mmdqn_tools.diagnose.merge import print_readings
from mmdqn_tools.diagnose.table import Table
from mmdqn_tools.diagnose.targets import RULES, Rule, target_measures
from mmdqn_tools.diagnose.values import experience, value_measures
from mmdqn_tools.measurement.batch import Flags, check_writable, origin_of, results_folder, runs_below, script_for
from mmdqn_tools.measurement.failures import Failures
from mmdqn_tools.script_choice import find_script
from mmdqn_tools.versions import is_unedited, versions_of
from mmdqn_tools.weights import config_in, find_weights, read_saved

STATES = 512  # on which the target is compared with the online network


@dataclass
class Args(Flags):
    runs: tyro.conf.Positional[Path]  # a run folder or a folder of runs; one snapshot of MM-DQN compares the merge's readings
    rule: Rule | None = None  # a variant makes its target as DQN (copy), Averaged DQN (average) or MM-DQN (merge) does
    cuda: bool = True  # use a GPU if there is one


class Task(NamedTuple):
    table: Table
    step: int
    weights: Path
    script: Path | None  # if --script serves it
    games: int


def step_of(path: Path) -> int:
    named = re.fullmatch(r"step_(\d+)", path.stem)
    return int(named[1]) if named else read_saved(path, verify=False)["global_step"]


def weights_of(folder: Path, config: runs.Config) -> list[Path]:
    """The snapshots, or else the final model, or else the checkpoint."""
    if snapshots := runs.snapshots(folder):
        return snapshots
    return [find_weights(folder)] if config["finished"] and runs.models(folder) else list(folder.glob("checkpoint.pt"))


def plan(folder: Path, args: Args, failures: Failures) -> tuple[Table, list[Task]] | None:
    """A file that is damaged, or of another run, is named and left out."""
    config = config_in(folder)
    files = weights_of(folder, config) if config else []
    if not files:
        print(f"{folder} {'holds no weights' if config else 'has no config.json'}, and is left out")
        return None
    script = script_for(folder, args.runs, args)
    find_script(files[-1], config, script, args.trust_code)  # one refusal for the run, and not one for each snapshot
    paths, origins = {}, {}
    for path in files:
        with failures.going_on_after(path):
            step = config.get("global_step", config["args"]["total_timesteps"]) if path.suffix != ".pt" else step_of(path)
            origins[step] = origin_of(path, script, args.trust_code)
            paths[step] = path
    versions = {*versions_of(folder, config), *(origin.version for origin in origins.values())}
    rule = RULES.get(config["script"]) if len(versions) == 1 and is_unedited(*versions) else args.rule
    table = Table(results_folder(folder, args.runs, args.out), args, rule, origins)
    table.read(folder, config)
    games = {step: table.games_to_play(step) for step in sorted(table.origins)}
    return table, [Task(table, step, paths[step], script, count) for step, count in games.items() if count]


@torch.no_grad()
def measure(task: Task, args: Args, device: torch.device) -> dict[str, float]:
    agent = load_agent(task.weights, script=task.script, trust_code=args.trust_code)
    if agent.saved.get("global_step", task.step) != task.step:
        raise UserError(f"it holds step {agent.saved['global_step']}, not {task.step}")
    agent.network.to(device)
    seen = experience(agent.play(args.epsilon, args.seed), task.games, STATES, args.seed)
    states = torch.tensor(np.stack(seen.states), device=device)
    return value_measures(seen, agent.args.gamma) | target_measures(agent, states, task.table.rule)


def compare_readings(args: Args, draws: int = 5) -> None:
    agent = load_agent(args.runs, script=args.script, trust_code=args.trust_code)
    if len(agent.saved.get("memory", [])) < 2:
        raise UserError(f"{agent.path} holds fewer than two of MM-DQN's copies")
    seen = experience(agent.play(args.epsilon, args.seed), args.games, STATES, args.seed)
    states = torch.tensor(np.stack(seen.states))
    print_readings(agent, states, list(states.split(agent.args.sensitivity_samples)[:draws]))


def diagnose(args: Args) -> None:
    """If any file or run fails, raise UserError once the others are done."""
    args.check(args.runs)
    if args.runs.is_file():
        return compare_readings(args)
    failures = Failures()
    tables, tasks = [], []
    for folder in runs_below(args.runs):
        with failures.going_on_after(folder):
            if planned := plan(folder, args, failures):
                tables.append(planned[0])
                tasks += planned[1]
    if not tables and not failures.by_cause:
        raise UserError(f"there is no run with saved weights in or below {args.runs}")
    check_writable(sorted({task.table.folder for task in tasks}))

    device = torch.device("cuda" if args.cuda and torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.deterministic = True
    done = sum(len(table.origins) for table in tables) - len(tasks)
    print(f"Rows: {done} already computed, {len(tasks)} to do on {device}.", flush=True)
    for task in tqdm(tasks, unit="row", disable=None):
        with failures.going_on_after(task.weights):
            row = measure(task, args, device)
            task.table.add(task.step, row, task.games)
            tqdm.write(f"{task.table.folder}, step {task.step}: score {row['score']:.1f}")
            sys.stdout.flush()
    for table in tables:
        if table.rule is None and any(map(table.lacks_age, table.rows)):
            print(f"{table.folder}: target_age and the shares are empty, as its script is a variant and no --rule was given")
    failures.raise_if_any()


def main(words: list[str]) -> None:
    diagnose(tyro.cli(Args, args=words, description=__doc__, prog="mmdqn diagnose"))
