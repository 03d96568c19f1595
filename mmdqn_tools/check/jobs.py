"""What the check's processes do. Only they import the user's script, each one afresh."""

import dataclasses
import shutil
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import torch
import tyro

from mmdqn_tools import runs
from mmdqn_tools.agents import load_agent
from mmdqn_tools.check import first_release
from mmdqn_tools.check.first_release import is_from_the_first_release
from mmdqn_tools.check.record import Record
from mmdqn_tools.check.recorded_graph import optimizers_as_on_a_gpu, record_graphs
from mmdqn_tools.check.schedule import Schedule, shorten
from mmdqn_tools.check.watcher import Watcher
from mmdqn_tools.scripts import code_of, import_script, one_of_the_five
from mmdqn_tools.versions import Code

NEEDED = ("Args", "train", "check_args", "require", "Run", "Graphed")
SIZES = {"num_envs", "num_steps", "num_minibatches"}  # the schedule divides by these
FIXED = dict(track=False, save_model=True, save_every=None)  # whatever the user's flags say
NEVER_INPUTS = ("exp_name", "env_id", "run_dir")  # even if a file has that name


class Subject(NamedTuple):
    script: Path  # absolute
    words: list[str]  # the user's flags
    home: Path  # the folder in which the user typed them


class Plan(NamedTuple):
    subject: Subject
    code: Code
    schedule: Schedule
    env_id: str
    gpu: str | None  # its name
    uses_graphs: bool


def open_script(path: Path) -> ModuleType:
    sys.path.insert(0, str(path.parent))  # as `python SCRIPT.py` does
    script = import_script(path)
    missing = [name for name in NEEDED if not hasattr(script, name)]
    if missing:
        sys.exit(f"error: {path.name} lacks {', '.join(missing)}; start it from a copy of one of the five")
    return script


def names_a_file_in(home: Path, name: str, value: Any) -> bool:
    """Whether this flag's value is the relative path of a file."""
    if not isinstance(value, Path | str) or name in NEVER_INPUTS:
        return False
    return not Path(value).is_absolute() and (home / value).is_file()


def parse_flags(script: ModuleType, subject: Subject) -> Any:
    """A file that a flag names by a relative path is copied here, so that the run can read it but not change it."""
    words = subject.words
    if hasattr(script, "with_plain_switches"):  # then it takes --track=False, and so does its check
        words = script.with_plain_switches(words)
    args = tyro.cli(script.Args, args=words, prog=subject.script.name)
    for name, value in vars(args).items():
        if names_a_file_in(subject.home, name, value):
            copy = Path("inputs", name, Path(value).name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(subject.home / value, copy)
            setattr(args, name, copy if isinstance(value, Path) else str(copy))
    return args


def given_flags(words: list[str]) -> set[str]:
    """The flags that the user typed, under their names in Args."""
    names = set()
    for word in words:
        if word.startswith("--"):
            typed, _, _ = word.removeprefix("--").partition("=")
            names.add(typed.replace("-", "_"))
    return names


def with_flags(args: Any, flags: dict[str, Any]) -> Any:
    """A copy of `args` with those of the flags that it has."""
    known = {name: value for name, value in flags.items() if hasattr(args, name)}
    return dataclasses.replace(args, **known)


def name_of_gpu(script: ModuleType, args: Any) -> str | None:
    """That on which the script would train, if any."""
    chooser = one_of_the_five("dqn_atari") if is_from_the_first_release(script) else script
    device = chooser.choose_device(args)
    return torch.cuda.get_device_name() if device.type == "cuda" else None


def plan(subject: Subject, stretch: int, reseed: int) -> Plan:
    """Fit the schedule to the user's flags, or exit if the script refuses them."""
    script = open_script(subject.script)
    args = parse_flags(script, subject)
    given = given_flags(subject.words)
    for name in given & SIZES:
        script.require(args, name, lambda x: x >= 1, "at least 1")

    schedule = shorten(vars(args), given, stretch, reseed)
    script.check_args(with_flags(args, schedule.flags))

    uses_graphs = getattr(args, "cuda_graphs", True)
    return Plan(subject, code_of(script), schedule, args.env_id, name_of_gpu(script, args), uses_graphs)


def train(plan: Plan, run_dir: str, graphs: bool = False, stop_at: int | None = None) -> Record:
    if not plan.gpu and plan.uses_graphs:
        optimizers_as_on_a_gpu()  # in every run, as it changes the rounding
    if not plan.gpu and graphs:
        record_graphs()

    script = open_script(plan.subject.script)
    users_args = parse_flags(script, plan.subject)
    this_run = dict(run_dir=run_dir, cuda_graphs=graphs, stop_at=stop_at)
    args = with_flags(users_args, plan.schedule.flags | FIXED | this_run)

    watcher = Watcher(script)
    if is_from_the_first_release(script):
        first_release.switch_graphs(script, graphs)
        first_release.train(script, args, stop_at)
    else:
        script.train(args)
    if watcher.run is None:
        sys.exit("error: train returned without entering `with run.resume(...)`")
    return watcher.finish()


def play(subject: Subject, run_dir: str) -> None:
    """From the run's own copy of the code, as the tools do. A folder of format 1 lacks the modules, and needs the original."""
    has_its_code = runs.read_config(Path(run_dir))["format_version"] > 1
    script = None if has_its_code else subject.script
    agent = load_agent(run_dir, script=script, trust_code=True)
    with agent.make_env(seed=1) as env:
        obs, _ = env.reset(seed=1)
        q_values = agent.network(torch.tensor(obs[None]))
        env.step(q_values.argmax().item())
