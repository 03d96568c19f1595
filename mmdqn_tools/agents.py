"""Open saved weights with the network and the environment of the script that trained them."""

import dataclasses
import inspect
import typing
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace, UnionType
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor, nn

from mmdqn_tools.scripts import import_script
from mmdqn_tools.weights import Saved, check_belongs, config_in, find_code, find_weights, hash_of_code, read_saved, run_folder

PROTOCOL = {"episodic_life": True, "full_action_space": False}  # as it is in a run that does not record these


@dataclasses.dataclass
class Agent:
    path: Path
    script: ModuleType
    args: Any  # the script's Args, as the run had them
    saved: Saved
    network: nn.Module  # the online network, on the CPU and in evaluation mode

    def make_env(self, seed: int) -> gym.Env:
        """The game under the run's protocol."""
        return build_env(self.script, self.args, seed)


@cache
def open_script(path: Path, code_hash: str) -> ModuleType:
    """Once for each hash, however many snapshots need it."""
    try:
        script = import_script(path)
    except Exception as error:  # a variant may import what is not installed here
        advice = ". If that module lies beside the original script, name the original with --script"
        raise ValueError(f"cannot import {path}: {error!r}{advice if isinstance(error, ImportError) else ''}") from error
    if missing := [name for name in ("Args", "QNetwork", "make_env") if not hasattr(script, name)]:
        raise ValueError(f"{path} lacks {', '.join(missing)}; start it from a copy of one of the five")
    return script


def as_type(kind: Any, value: Any) -> Any:
    """config.json holds a tuple as a list, and a Path as text."""
    origin, inner = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin is typing.Annotated:
        return as_type(inner[0], value)
    if origin in (typing.Union, UnionType):
        for option in inner:
            value = as_type(option, value)
    elif origin is Path and isinstance(value, str):
        return Path(value)
    elif origin in (tuple, list) and isinstance(value, tuple | list):
        kinds = inner if len(inner) == len(value) and ... not in inner else (inner or (Any,))[:1] * len(value)
        return origin(map(as_type, kinds, value))
    return value


def restore_args(script: ModuleType, recorded: dict[str, Any]) -> Any:
    """Flags that the script lacks are dropped, unless they change the protocol."""
    recorded = PROTOCOL | recorded if recorded else {}
    kinds = inspect.get_annotations(script.Args, eval_str=True)
    flags = {field.name: kinds.get(field.name, field.type) for field in dataclasses.fields(script.Args)}
    args = script.Args(**{name: as_type(flags[name], value) for name, value in recorded.items() if name in flags})
    for name, default in PROTOCOL.items():
        if name not in flags and recorded.get(name, default) != default:
            setattr(args, name, recorded[name])
    return args


def named_arguments(function: Any, args: Any, after: int) -> dict[str, Any]:
    """The function's arguments, beyond its first few, that are named after a flag or `args`."""
    known = vars(args) | {"args": args}
    return {name: known[name] for name in list(inspect.signature(function).parameters)[after:] if name in known}


def game_of_bare_model(path: Path, env_id: str | None) -> str:
    """The one that was named, or else the one with which CleanRL's name for the folder begins."""
    folder = path.absolute().parent
    named = folder.name.split("__")[0]
    if named.endswith("-v5") and "__" in folder.name and (folder.parent.name == "ALE" or not env_id):
        cause = "CleanRL trains that with sticky actions at 16 frames a step, and these scripts play 4"
        raise ValueError(f"{path} is from a run of ALE/{named}: {cause}")
    if not env_id and not named.endswith("NoFrameskip-v4"):
        raise ValueError(f"nothing says which game {path} plays; pass --env-id")
    return env_id or named


def build_env(script: ModuleType, args: Any, seed: int) -> gym.Env:
    options = named_arguments(script.make_env, args, after=5)
    for name, default in PROTOCOL.items():
        if getattr(args, name, default) != default and not options.keys() & {name, "args"}:
            raise ValueError(f"this agent needs {name}={not default}, which make_env in {script.__file__} does not take")
    try:
        return script.make_env(args.env_id, seed, 0, False, "", **options)()
    except (KeyError, gym.error.Error) as error:
        forms = "The five take <Game>NoFrameskip-v4 or, for sticky actions, ALE/<Game>-v5."
        raise ValueError(f"{script.__name__} cannot make the game {args.env_id!r} ({error!r:.100}). {forms}") from error


def build_network(script: ModuleType, args: Any, env: gym.Env) -> nn.Module:
    envs = SimpleNamespace(single_action_space=env.action_space, single_observation_space=env.observation_space, num_envs=1)
    try:
        return script.QNetwork(envs, **named_arguments(script.QNetwork, args, after=1))
    except TypeError as error:
        advice = "Name each argument after a flag."
        raise ValueError(f"cannot build the network of {script.__file__}: {error}. {advice}") from error


def misfits(network: nn.Module, weights: dict[str, Tensor]) -> list[str]:
    needed = {name: list(value.shape) for name, value in network.state_dict().items()}
    found = {name: list(value.shape) for name, value in weights.items()}
    return [
        f"{name} is {found.get(name, 'absent')} in the file and {needed.get(name, 'absent')} in the network"
        for name in needed | found
        if needed.get(name) != found.get(name)
    ]


def filled_network(path: Path, script: ModuleType, args: Any, weights: dict[str, Tensor], env: gym.Env) -> nn.Module:
    network, actions = build_network(script, args, env), int(env.action_space.n)  # type: ignore[attr-defined]
    if wrong := misfits(network, weights):
        raise ValueError(f"{path} does not fit {script.__name__} on {args.env_id}, which has {actions} actions: {wrong[0]}")
    network.load_state_dict(weights)
    network.requires_grad_(False).eval()
    q_values = network(torch.as_tensor(env.observation_space.sample())[None])
    if getattr(q_values, "shape", None) != (1, actions):
        raise ValueError(f"cannot play {path}: the forward method of its QNetwork must return one Q-value for each action")
    return network


def choose_action_space(script: ModuleType, args: Any, weights: dict[str, Tensor]) -> None:
    """A bare model does not record its protocol, but it shows if it had the game's full set of actions."""
    for is_full in (getattr(args, "full_action_space", False), True):
        args.full_action_space = is_full
        with build_env(script, args, 0) as env:
            if not misfits(build_network(script, args, env), weights):
                return
    args.full_action_space = False


def load_agent(
    path: Path | str,
    env_id: str | None = None,
    script: Path | str | None = None,
    env: gym.Env | None = None,
    trust_code: bool = False,
) -> Agent:
    """Open a run folder, a model, a snapshot or a checkpoint, or raise ValueError with the cause.

    The game and the script are the run's, unless given. No code from the run folder is run without `trust_code`.
    `env` is a game of your own, for whose spaces the network is built.
    """
    given = Path(path)
    path = find_weights(given)
    saved = read_saved(path)
    config = saved if "args" in saved else config_in(run_folder(path))
    if given.is_dir() or ("args" not in saved and not script):
        check_belongs(path, saved, config_in(run_folder(path)))
    if env is None:
        game = (env_id or config["args"]["env_id"]) if config else game_of_bare_model(path, env_id)
        if ":" in game and not (env_id or trust_code):
            raise ValueError(f"the game of {path}, {game!r}, makes Gymnasium import a module; that needs --trust-code")
    code = find_code(path, config, Path(script) if script else None, trust_code)
    module = open_script(code.absolute(), hash_of_code(code))
    args, weights = restore_args(module, config.get("args", {})), saved["q_network"]
    if env is not None:
        return Agent(path, module, args, saved, filled_network(path, module, args, weights, env))

    args.env_id = game
    if not config:
        choose_action_space(module, args, weights)
    with build_env(module, args, 0) as own_env:
        network = filled_network(path, module, args, weights, own_env)
    return Agent(path, module, args, saved, network)
