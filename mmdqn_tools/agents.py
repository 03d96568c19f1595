"""Open saved weights with the network and the environment of the script that trained them."""

import dataclasses
import importlib
import inspect
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor, nn

import dqn_atari
from mmdqn_tools import ALGORITHMS
from mmdqn_tools.scripts import import_script


@dataclass
class Agent:
    path: Path
    script: ModuleType
    args: Any  # the script's Args, as the run had them
    saved: dict[str, Any]  # what the file holds: "q_network" and, unless it is a model, the target and any copies
    network: nn.Module  # the online network, on the CPU

    def make_env(self, seed: int) -> gym.Env:
        return self.script.make_env(self.args.env_id, seed, 0, False, "")()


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


def open_script(path: Path) -> ModuleType:
    if path.suffix != ".py" or not path.is_file():
        sys.exit(f"error: {path} is not a Python script")
    try:
        script = import_script(path)
    except Exception as error:  # a variant may import what is not installed here
        sys.exit(f"error: cannot import {path}: {error!r}")
    if missing := [name for name in ("Args", "QNetwork", "make_env") if not hasattr(script, name)]:
        sys.exit(f"error: {path} lacks {', '.join(missing)}; start it from a copy of one of the five")
    return script


def find_script(path: Path, config: dict[str, Any], weights: dict[str, Tensor]) -> ModuleType:
    """The very script that trained the weights. Any other is announced, as a wrong activation would go unnoticed."""
    name = Path(config.get("script", "")).name
    script_hash = config.get("script_hash")
    script = importlib.import_module(name) if name in ALGORITHMS else None
    if script and script_hash in (None, script.SCRIPT_HASH):
        return script
    kept = run_folder(path) / Path(f"{name}.{script_hash}.py").name
    if kept.is_file():
        return open_script(kept)
    if not script and Path(f"{name}.py").is_file():
        script = open_script(Path(f"{name}.py"))
    if script and script_hash in (None, getattr(script, "SCRIPT_HASH", None)):
        return script
    script = script or importlib.import_module("dqn_atari_layernorm" if "network.1.weight" in weights else "dqn_atari")
    advice = f"so this uses the network of {script.__name__}.py. If that is not the same, pass --script."
    print(f"warning: the script that trained {path} is not at hand, {advice}", file=sys.stderr)
    return script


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


def load_agent(path: Path | str, env_id: str | None = None, script: Path | None = None, env: gym.Env | None = None) -> Agent:
    """Open a run folder, a model, a snapshot or a checkpoint. The game and the script are the run's, unless given."""
    path = find_weights(Path(path))
    saved = dqn_atari.read_agent(path)
    config = description(path, saved)
    module = open_script(script) if script else find_script(path, config, saved["q_network"])
    flags = {field.name for field in dataclasses.fields(module.Args)}
    args = module.Args(**{name: value for name, value in config.get("args", {}).items() if name in flags})
    if env is None:
        args.env_id = env_id or config.get("args", {}).get("env_id") or trained_on(path.parent)
        getattr(module, "check_env_id", dqn_atari.check_env_id)(args.env_id)
        with module.make_env(args.env_id, 0, 0, False, "")() as own_env:
            network = fill_network(build_network(module, args, own_env), saved["q_network"], path, own_env)
    else:
        network = fill_network(build_network(module, args, env), saved["q_network"], path, env)
    return Agent(path, module, args, saved, network)
