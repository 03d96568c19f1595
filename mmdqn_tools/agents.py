"""Open saved weights with the network and the environment of the script that trained them."""

import importlib
import inspect
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor, nn

import dqn_atari
from mmdqn_tools import _run_flags, _run_script
from mmdqn_tools.scripts import _run_definitions, import_script

_ALL_ACTIONS = 18


@dataclass
class Agent:
    path: Path
    script: ModuleType
    args: Any  # the script's Args, as the run had them
    saved: dict[str, Any]  # what the file holds: "q_network" and, unless it is a model, the target and any copies
    network: nn.Module  # the online network, on the CPU

    def make_env(self, seed: int) -> gym.Env:
        """The game under the run's protocol."""
        return _make_env(self.script, self.args, seed)


def _make_env(script: ModuleType, args: Any, seed: int) -> gym.Env:
    return script.make_env(args.env_id, seed, 0, False, "", **_run_flags.env_options(script, args))()


def find_weights(path: Path) -> Path:
    """A file as it is. In a run folder: the final model, or else the checkpoint, or else the last snapshot."""
    if not path.exists():
        sys.exit(f"error: {path} does not exist")
    if path.is_file():
        return path
    found = sorted(path.glob("*.cleanrl_model")) or sorted(path.glob("checkpoint.pt")) or snapshots(path)[-1:]
    if not found:
        sys.exit(f"error: {path} holds no model, checkpoint or snapshot; a finished run keeps weights with --save-model")
    if len(found) > 1:
        sys.exit(f"error: {path} holds several models; name one of {', '.join(file.name for file in found)}")
    return found[0]


def snapshots(folder: Path) -> list[Path]:
    return sorted(folder.glob("snapshots/*.pt"))


def trained_on(folder: Path) -> str:
    if (folder / "config.json").exists():
        return dqn_atari.read_saved(folder / "config.json")["args"]["env_id"]
    env_id = folder.resolve().name.split("__")[0]  # CleanRL's folder name
    if env_id not in dqn_atari.ENV_IDS:
        sys.exit(f"error: nothing in {folder} says which game this agent plays; pass --env-id")
    return env_id


def run_folder(path: Path) -> Path:
    folder = path.absolute().parent
    return folder.parent if folder.name == "snapshots" else path.parent


def description(path: Path, saved: dict[str, Any]) -> dict[str, Any]:
    """The run's config. A checkpoint and a snapshot carry it; for a model it is in the folder, if anywhere."""
    if "args" in saved:
        return saved
    config = run_folder(path) / "config.json"
    return dqn_atari.read_saved(config) if config.exists() else {}


def _check_belongs(path: Path, saved: dict[str, Any], config: dict[str, Any]) -> None:
    """A snapshot or a checkpoint carries its run's id."""
    if saved.get("id", config.get("id")) != config.get("id"):
        flags = saved["args"]
        other = f"{flags['exp_name']} on {flags['env_id']} with seed {flags['seed']}"
        sys.exit(f"error: {path} is not of the run in that folder, but of another: {other}, id {saved['id']}")


def open_script(path: Path) -> ModuleType:
    _run_script.check_is_script(path)
    return _open_with(path, path.resolve().parent)


def _open_with(path: Path, neighbours: Path | None) -> ModuleType:
    try:
        script = import_script(path, neighbours) if neighbours else _run_definitions(path)
    except Exception as error:  # a variant may import what is not installed here
        advice = ". If that module lies beside the original script, name the original with --script"
        sys.exit(f"error: cannot import {path}: {error!r}{advice if isinstance(error, ModuleNotFoundError) else ''}")
    if missing := [name for name in ("Args", "QNetwork", "make_env") if not hasattr(script, name)]:
        sys.exit(f"error: {path} lacks {', '.join(missing)}; start it from a copy of one of the five")
    return script


@cache
def _announce_and_open(path: Path, copy_of: str | None, version: str) -> ModuleType:
    """Once for each version of a file, however many snapshots need it."""
    home = _run_script.home_of_neighbours(path, copy_of) if copy_of else path.resolve().parent
    neighbours = _run_script.neighbours_in(home, _run_script.own_imports(path)) if home else []
    print(f"Importing {', '.join(map(str, [path, *neighbours]))}", file=sys.stderr, flush=True)
    return _open_with(path, home)


def _source_of(path: Path, config: dict[str, Any], weights: dict[str, Tensor]) -> _run_script.Source:
    if source := _run_script.find_source(run_folder(path), config):
        return source
    nearest = "dqn_atari_layernorm" if "network.1.weight" in weights else "dqn_atari"
    return _run_script.one_of_the_five(nearest)._replace(is_stand_in=True)


def _script_hash(path: Path, config: dict[str, Any], script: Path | None) -> str:
    """Of the script with which load_agent would open these weights. Nothing is imported."""
    if script:
        return _run_script.file_hash(script)
    source = _run_script.find_source(run_folder(path), config)
    source = source or _source_of(path, config, dqn_atari.read_agent(path)["q_network"])  # only then must the file be read
    return _run_script.file_hash(source.path)


def find_script(path: Path, config: dict[str, Any], weights: dict[str, Tensor]) -> ModuleType:
    """The very script that trained the weights. Any other gets a warning, as a wrong activation would go unnoticed."""
    source = _source_of(path, config, weights)
    if source.is_stand_in:
        advice = f"so this uses the network of {source.path.name}. If that is not the same, pass --script."
        print(f"warning: the script that trained {path} is not at hand, {advice}", file=sys.stderr)
    if source.is_installed:
        return importlib.import_module(source.path.stem)
    copy_of = _run_script.script_name(config) if source.is_copy else None
    return _announce_and_open(source.path.absolute(), copy_of, _run_script.file_hash(source.path))


def build_network(script: ModuleType, args: Any, env: gym.Env) -> nn.Module:
    """Call QNetwork(envs, ...). A further argument may be named `args`, or after a flag."""
    envs = SimpleNamespace(single_action_space=env.action_space, single_observation_space=env.observation_space, num_envs=1)
    known = vars(args) | {"args": args}
    _, *names = inspect.signature(script.QNetwork).parameters
    try:
        return script.QNetwork(envs, **{name: known[name] for name in names if name in known})
    except TypeError as error:
        sys.exit(f"error: cannot build the network of {script.__file__}: {error}. Name each argument after a flag.")


def fill_network(network: nn.Module, weights: dict[str, Tensor], path: Path, env: gym.Env) -> nn.Module:
    actions = int(env.action_space.n)  # type: ignore[attr-defined]
    name, last = list(network.state_dict().items())[-1]
    if last.shape == (actions,) and weights.get(name, last).numel() != actions:
        sys.exit(f"error: the agent has {weights[name].numel()} actions, but this game has {actions}; check --env-id")
    dqn_atari.load_weights(network, weights, path)
    network.requires_grad_(False).eval()
    observation = torch.as_tensor(env.observation_space.sample())
    q_values = network(observation[None])
    if getattr(q_values, "shape", None) != (1, actions):
        sys.exit(f"error: cannot play {path}: the forward method of its QNetwork must return one Q-value for each action")
    return network


def _needs_all_actions(script: ModuleType, args: Any, weights: dict[str, Tensor], env: gym.Env) -> bool:
    """A bare model does not record its protocol, but its last bias shows how many actions it had."""
    name, bias = list(build_network(script, args, env).state_dict().items())[-1]
    actions = int(env.action_space.n)  # type: ignore[attr-defined]
    return bias.shape == (actions,) and actions < weights.get(name, bias).numel() == _ALL_ACTIONS


def load_agent(path: Path | str, env_id: str | None = None, script: Path | None = None, env: gym.Env | None = None) -> Agent:
    """Open a run folder, a model, a snapshot or a checkpoint. The game and the script are the run's, unless given.

    Without `script`, this may import the run folder's copy of its script, or a file of that name from the current folder.
    A line on stderr names the file first.
    """
    given = Path(path)
    path = find_weights(given)
    saved = dqn_atari.read_agent(path)
    if (given / "config.json").exists():
        _check_belongs(path, saved, dqn_atari.read_saved(given / "config.json"))
    config = description(path, saved)
    weights = saved["q_network"]
    module = open_script(Path(script)) if script else find_script(path, config, weights)
    args = _run_flags.restore_args(module, config.get("args", {}))
    if env is not None:
        return Agent(path, module, args, saved, fill_network(build_network(module, args, env), weights, path, env))

    args.env_id = env_id or config.get("args", {}).get("env_id") or trained_on(path.parent)
    getattr(module, "check_env_id", dqn_atari.check_env_id)(args.env_id)
    own_env = _make_env(module, args, 0)
    if not config and _needs_all_actions(module, args, weights, own_env):
        print(f"{path} has {_ALL_ACTIONS} outputs, so it plays {args.env_id} with the full action space", file=sys.stderr)
        own_env.close()
        args.full_action_space = True
        own_env = _make_env(module, args, 0)
    with own_env:
        network = fill_network(build_network(module, args, own_env), weights, path, own_env)
    return Agent(path, module, args, saved, network)
