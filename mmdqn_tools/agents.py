"""Open saved weights with the network and the environment of the script that trained them."""

import dataclasses
import enum
import inspect
import random
import typing
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace, UnionType
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from mmdqn_tools import UserError, runs
from mmdqn_tools.playing import Step, Watch, play_steps
from mmdqn_tools.weights import Saved, check_belongs, config_in, find_script, find_weights, own_config, read_saved, run_folder

PROTOCOL = {"episodic_life": True, "full_action_space": False}  # as it is in a run that does not record these
CPU_ROUNDING, GPU_ROUNDING = 0.001, 0.03  # of the largest Q-value. A GPU's convolutions keep 10 bits.

File = Path | str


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

    def play(self, epsilon: float, seed: int, watch: Watch = None) -> Iterator[Step]:
        """From the seed alone, even if a variant's network or wrappers draw from the global generators."""
        torch.manual_seed(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        with self.make_env(seed) as env:
            yield from play_steps(self.network, env, epsilon, seed, watch)


def as_type(kind: Any, value: Any) -> Any:
    """The reverse of runs.as_recorded."""
    origin, inner = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin is typing.Annotated:
        return as_type(inner[0], value)
    if origin in (typing.Union, UnionType):
        for option in inner:
            value = as_type(option, value)
    elif origin is typing.Literal or isinstance(origin, enum.EnumType):
        choices: Any = inner or origin
        return next((choice for choice in choices if runs.as_recorded(choice) == value), value)
    elif dataclasses.is_dataclass(origin) and isinstance(origin, type) and isinstance(value, dict):
        hints = typing.get_type_hints(origin)
        return origin(**{name: as_type(hints[name], item) for name, item in value.items()})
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
        raise UserError(f"{path} is from a run of ALE/{named}: {cause}")
    if not env_id and not named.endswith("NoFrameskip-v4"):
        raise UserError(f"nothing says which game {path} plays; pass --env-id")
    return env_id or named


def build_env(script: ModuleType, args: Any, seed: int) -> gym.Env:
    options = named_arguments(script.make_env, args, after=5)
    for name, default in PROTOCOL.items():
        if getattr(args, name, default) != default and not options.keys() & {name, "args"}:
            raise UserError(f"this agent needs {name}={not default}, which make_env in {script.__file__} does not take")
    try:
        return script.make_env(args.env_id, seed, 0, False, "", **options)()
    except (KeyError, gym.error.Error) as error:
        forms = "The five take <Game>NoFrameskip-v4 or, for sticky actions, ALE/<Game>-v5."
        raise UserError(f"{script.__name__} cannot make the game {args.env_id!r} ({error!r:.100}). {forms}") from error


def build_network(script: ModuleType, args: Any, env: gym.Env) -> nn.Module:
    envs = SimpleNamespace(single_action_space=env.action_space, single_observation_space=env.observation_space, num_envs=1)
    try:
        return script.QNetwork(envs, **named_arguments(script.QNetwork, args, after=1))
    except TypeError as error:
        advice = "Name each argument after a flag."
        raise UserError(f"cannot build the network of {script.__file__}: {error}. {advice}") from error


def misfits(network: nn.Module, weights: dict[str, Tensor]) -> list[str]:
    needed = {name: list(value.shape) for name, value in network.state_dict().items()}
    found = {name: list(value.shape) for name, value in weights.items()}
    shapes = {name: (found.get(name, "absent"), needed.get(name, "absent")) for name in needed | found}
    return [f"{name} is {has} in the file and {needs} in the network" for name, (has, needs) in shapes.items() if has != needs]


def filled_network(path: Path, script: ModuleType, args: Any, weights: dict[str, Tensor], env: gym.Env) -> nn.Module:
    network, actions = build_network(script, args, env), int(env.action_space.n)  # type: ignore[attr-defined]
    if wrong := misfits(network, weights):
        raise UserError(f"{path} does not fit {script.__name__} on {args.env_id}, which has {actions} actions: {wrong[0]}")
    network.load_state_dict(weights)
    network.requires_grad_(False).eval()
    q_values = network(torch.as_tensor(env.observation_space.sample())[None])
    if getattr(q_values, "shape", None) != (1, actions):
        raise UserError(f"cannot play {path}: the forward method of its QNetwork must return one Q-value for each action")
    return network


def gives_back(recorded: Tensor, draws: list[Tensor], rounding: float) -> bool:
    """Both are (draws, observations, actions). A network that draws noise is allowed its own spread."""
    found = torch.stack(draws).float()
    spread = torch.maximum(recorded.std(dim=0), found.std(dim=0, correction=0)).amax(dim=1, keepdim=True)
    gap = (found.mean(dim=0) - recorded.mean(dim=0)).abs()
    return bool((gap <= rounding * recorded.abs().max() + 4 * spread).all())


def proven_network(path: Path, script: ModuleType, args: Any, saved: Saved, env: gym.Env) -> nn.Module:
    """Weights can fit a wrong network, so a final model records its Q-values on two observations, for those weights."""
    build = partial(filled_network, path, script, args, saved["q_network"], env)
    network = build()
    probe, total = saved.get("probe"), sum(value.double().sum().item() for value in saved["q_network"].values())
    if probe and abs(probe["total"] - total) < 1e-6 and probe["observations"].shape[1:] == env.observation_space.shape:
        observations, recorded = probe["observations"], probe["q_values"].float()
        rounding = CPU_ROUNDING if saved["device"] == "cpu" else GPU_ROUNDING
        if not gives_back(recorded, [network(observations)], rounding):
            if not gives_back(recorded, [build()(observations) for _ in recorded], rounding):  # noise may be drawn in __init__
                cause = f"the network of {script.__name__} does not give the Q-values that it recorded"
                raise UserError(f"{path} was trained in another network: {cause}. Use the run's own code, with --trust-code.")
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
    path: File, env_id: str | None = None, script: File | None = None, env: gym.Env | None = None, trust_code: bool = False
) -> Agent:
    """Open a run folder, a model, a snapshot or a checkpoint, or raise UserError with the cause.

    The game and the script are the run's, unless given. No code from the run folder is run without `trust_code`.
    `env` is a game of your own, for whose spaces the network is built.
    """
    given = Path(path)
    path = find_weights(given)
    saved = read_saved(path)
    in_folder = config_in(run_folder(path)) if given.is_dir() or "args" not in saved else own_config(path, saved)
    config = saved if "args" in saved else in_folder
    if given.is_dir() or ("args" not in saved and not script):
        check_belongs(path, saved, in_folder)
    if env is None:
        game = (env_id or config["args"]["env_id"]) if config else game_of_bare_model(path, env_id)
        if ":" in game and not (env_id or trust_code):
            raise UserError(f"the game of {path}, {game!r}, makes Gymnasium import a module; that needs --trust-code")
    module = find_script(path, config, Path(script) if script else None, trust_code)
    args = restore_args(module, in_folder.get("args", {}) | config.get("args", {}))  # a model leaves out the paths
    if env is None:
        args.env_id = game
        if not config:
            choose_action_space(module, args, saved["q_network"])
    with nullcontext(env) if env else build_env(module, args, 0) as spaces:
        network = proven_network(path, module, args, saved, spaces)
        if script and "global_step" in saved and in_folder:  # a snapshot has no Q-values, but its run's model has
            for model in runs.models(run_folder(path)):
                if (final := read_saved(model)).get("id") == saved["id"]:
                    proven_network(model, module, args, final, spaces)
    return Agent(path, module, args, saved, network)
