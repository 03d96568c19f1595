"""Play each snapshot of each run, and write diagnostics.csv into the run's folder. Repeat the command to continue.

Usage: python -m mmdqn_tools.diagnose RUN_OR_STUDY --games 10

This imports, and so runs, the copy of the script in a run's folder, or else a file of that name in the current folder.
A line names the file first. With --script, it imports that file instead.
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

import dqn_atari
from mmdqn_tools._each_run import going_on_after as going_on_after
from mmdqn_tools._each_run import is_a_run as is_a_run
from mmdqn_tools._folders import walk_study
from mmdqn_tools._run_script import check_is_script
from mmdqn_tools.agents import Agent, find_weights, load_agent, snapshots
from mmdqn_tools.diagnose._origins import origins_of
from mmdqn_tools.diagnose.readings import print_readings, require_copies
from mmdqn_tools.diagnose.table import Table
from mmdqn_tools.diagnose.targets import target_measures
from mmdqn_tools.diagnose.values import Experience, experience, value_measures
from mmdqn_tools.playing import _seed_global_generators, check_play_flags, play_steps

STATES = 512  # on which the target is compared with the online network


@dataclass
class Args:
    runs: tyro.conf.Positional[Path]  # a run folder or a folder of runs; one snapshot of MM-DQN compares the merge's readings
    games: int = 10  # whole games that each snapshot plays
    epsilon: float = 0.01  # chance of a random action
    seed: int = 1  # seed of the no-op starts, the random actions and the sample of states
    cuda: bool = True  # use a GPU if there is one
    script: Path | None = None  # the script whose network to build; by default, the one that trained each run


class Task(NamedTuple):
    table: Table
    step: int
    weights: Path


def check_args(args: Args) -> None:
    if not args.runs.exists():
        sys.exit(f"error: {args.runs} does not exist")
    check_play_flags(args.games, args.epsilon, args.seed)
    if args.script:
        check_is_script(args.script)


def step_of(snapshot: Path) -> int:
    """From the name, so that a row that is done costs no reading of weights."""
    named = re.fullmatch(r"step_(\d+)", snapshot.stem)
    return int(named[1]) if named else dqn_atari.read_saved(snapshot, mmap=True)["global_step"]


def weights_by_step(folder: Path, failures: list[Path]) -> dict[int, Path]:
    """The snapshots, or else the final model, or else the checkpoint."""
    config = dqn_atari.read_saved(folder / "config.json")
    found = {}
    for path in snapshots(folder):
        with going_on_after(path, failures):
            found[step_of(path)] = path
    if snapshots(folder):
        return found
    if config["finished"] and any(folder.glob("*.cleanrl_model")):
        return {config["global_step"]: find_weights(folder)}
    if (folder / "checkpoint.pt").exists():
        return {step_of(folder / "checkpoint.pt"): folder / "checkpoint.pt"}
    print(f"{folder} holds no weights, and is left out")
    return {}


def plan(args: Args, failures: list[Path]) -> list[Task]:
    folders = [folder for folder, files in walk_study(args.runs) if "config.json" in files and is_a_run(folder)]
    settings = {"games": args.games, "epsilon": args.epsilon, "seed": args.seed}
    tasks = []
    for folder in folders:
        with going_on_after(folder, failures):
            weights = weights_by_step(folder, failures)
            if weights:
                origins = origins_of(folder, weights, args.script, failures)
                table = Table(folder, settings, set(origins.by_step), origins)
                table.drop_foreign_rows()
                tasks += [Task(table, step, weights[step]) for step in sorted(origins.by_step)]
    if not tasks and not failures:
        sys.exit(f"error: there is no run with saved weights in or below {args.runs}")
    return tasks


def play(agent: Agent, args: Args) -> Experience:
    _seed_global_generators(args.seed)
    with agent.make_env(args.seed) as env:
        steps = play_steps(agent.network, env, args.epsilon, args.seed)
        seen = experience(steps, args.games, STATES, args.seed)
    return seen


@torch.no_grad()
def measure(task: Task, args: Args, device: torch.device) -> dict[str, float]:
    agent = load_agent(task.weights, script=args.script)
    if agent.saved.get("global_step", task.step) != task.step:
        raise ValueError(f"it holds step {agent.saved['global_step']}, not {task.step}")
    agent.network.to(device)
    seen = play(agent, args)
    states = torch.tensor(np.stack(seen.states), device=device)
    return value_measures(seen, agent.args.gamma) | target_measures(agent, states)


def compare_readings(args: Args, draws: int = 5) -> None:
    agent = load_agent(args.runs, script=args.script)
    require_copies(agent)
    states = torch.tensor(np.stack(play(agent, args).states))
    print_readings(agent, states, list(states.split(agent.args.sensitivity_samples)[:draws]))


def diagnose(args: Args) -> int:
    """Return the exit status."""
    check_args(args)
    if args.runs.is_file():
        compare_readings(args)
        return 0
    device = dqn_atari.choose_device(dqn_atari.Args(cuda=args.cuda))
    torch.backends.cudnn.deterministic = True
    failures: list[Path] = []
    planned = plan(args, failures)
    tasks = [task for task in planned if task.step not in task.table.rows]
    print(f"{len(planned)} row(s): {len(planned) - len(tasks)} already computed, {len(tasks)} to do on {device}.", flush=True)
    for task in tqdm(tasks, unit="row", disable=None):
        with going_on_after(task.weights, failures):
            row = measure(task, args, device)
            task.table.add(task.step, row)
            tqdm.write(f"{task.table.path.parent.name}, step {task.step}: score {row['score']:.1f}")
            sys.stdout.flush()
    if failures:
        print(f"error: left out {len(failures)} file(s) or run(s):", *failures, sep="\n  ", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(diagnose(tyro.cli(Args, description=__doc__, prog="python -m mmdqn_tools.diagnose")))
    except KeyboardInterrupt:
        print("Stopped. Repeat the command to continue.", file=sys.stderr)
        sys.exit(130)
