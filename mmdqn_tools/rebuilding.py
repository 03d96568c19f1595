"""Build a script's environment and network as a run had them, and prove that the network is the one that trained."""

import inspect
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor, nn

from mmdqn_tools import UserError
from mmdqn_tools.recorded_args import DEFAULT_PROTOCOL
from mmdqn_tools.weights import Params, Saved

# How far a Q-value may be from the recorded one, as a share of the largest.
CPU_ROUNDING = 0.001
GPU_ROUNDING = 0.03  # a GPU's convolutions keep 10 bits


def named_arguments(function: Callable, args: Any, after: int) -> dict[str, Any]:
    """The function's arguments, beyond its first few, that are named after a flag or `args`."""
    known = vars(args) | {"args": args}
    names = list(inspect.signature(function).parameters)
    return {name: known[name] for name in names[after:] if name in known}


def build_env(script: ModuleType, args: Any, seed: int) -> gym.Env:
    options = named_arguments(script.make_env, args, after=5)
    for name, default in DEFAULT_PROTOCOL.items():
        is_needed = getattr(args, name, default) != default
        is_passed = name in options or "args" in options
        if is_needed and not is_passed:
            raise UserError(f"this agent needs {name}={not default}, which make_env in {script.__file__} does not take")

    try:
        thunk = script.make_env(args.env_id, seed, 0, False, "", **options)  # the first environment, without video
        return thunk()
    except (KeyError, gym.error.Error) as error:
        forms = "The five take <Game>NoFrameskip-v4 or, for sticky actions, ALE/<Game>-v5."
        raise UserError(f"{script.__name__} cannot make the game {args.env_id!r} ({error!r:.100}). {forms}") from error


def build_network(script: ModuleType, args: Any, env: gym.Env) -> nn.Module:
    envs = SimpleNamespace(
        single_action_space=env.action_space,
        single_observation_space=env.observation_space,
        num_envs=1,
    )
    try:
        options = named_arguments(script.QNetwork, args, after=1)
        return script.QNetwork(envs, **options)
    except TypeError as error:
        advice = "Name each argument after a flag."
        raise UserError(f"cannot build the network of {script.__file__}: {error}. {advice}") from error


def misfits(network: nn.Module, weights: Params) -> list[str]:
    """A sentence for each tensor whose shape in the file is not the network's."""
    needed = {name: list(value.shape) for name, value in network.state_dict().items()}
    found = {name: list(value.shape) for name, value in weights.items()}
    sentences = []
    for name in needed | found:
        in_file = found.get(name, "absent")
        in_network = needed.get(name, "absent")
        if in_file != in_network:
            sentences.append(f"{name} is {in_file} in the file and {in_network} in the network")
    return sentences


def filled_network(path: Path, script: ModuleType, args: Any, weights: Params, env: gym.Env) -> nn.Module:
    """The script's network with these weights, ready to play."""
    network = build_network(script, args, env)
    actions = int(env.action_space.n)  # type: ignore[attr-defined]
    wrong = misfits(network, weights)
    if wrong:
        raise UserError(f"{path} does not fit {script.__name__} on {args.env_id}, which has {actions} actions: {wrong[0]}")
    network.load_state_dict(weights)
    network.requires_grad_(False).eval()

    observation = torch.as_tensor(env.observation_space.sample())
    q_values = network(observation[None])
    if getattr(q_values, "shape", None) != (1, actions):
        raise UserError(f"cannot play {path}: the forward method of its QNetwork must return one Q-value for each action")
    return network


def has_usable_probe(saved: Saved, env: gym.Env) -> bool:
    """Whether the file records Q-values that hold for its present weights, on observations of this game's shape."""
    probe = saved.get("probe")
    if not probe:
        return False
    total = sum(value.double().sum().item() for value in saved["q_network"].values())
    has_same_weights = abs(probe["total"] - total) < 1e-6  # a user may have edited them
    return has_same_weights and probe["observations"].shape[1:] == env.observation_space.shape


def gives_back(recorded: Tensor, draws: list[Tensor], rounding: float) -> bool:
    """Whether the draws have the recorded Q-values. A network that draws noise is allowed its own spread."""
    found = torch.stack(draws).float()  # (draws, observations, actions), as is `recorded`
    gap = (found.mean(dim=0) - recorded.mean(dim=0)).abs()  # (observations, actions)

    spreads = torch.maximum(recorded.std(dim=0), found.std(dim=0, correction=0))
    widest_spread = spreads.amax(dim=1, keepdim=True)  # (observations, 1)
    tolerance = rounding * recorded.abs().max() + 4 * widest_spread
    return bool((gap <= tolerance).all())


def proven_network(path: Path, script: ModuleType, args: Any, saved: Saved, env: gym.Env) -> nn.Module:
    """Weights can fit a wrong network, so a final model records its Q-values on two observations."""
    weights = saved["q_network"]
    network = filled_network(path, script, args, weights, env)
    if not has_usable_probe(saved, env):
        return network

    observations = saved["probe"]["observations"]
    recorded = saved["probe"]["q_values"].float()
    rounding = CPU_ROUNDING if saved["device"] == "cpu" else GPU_ROUNDING
    if gives_back(recorded, [network(observations)], rounding):
        return network

    # One draw of a noisy network may be far off. Its noise may be drawn in __init__, so each draw gets a new network.
    draws = []
    for _ in range(len(recorded)):
        another = filled_network(path, script, args, weights, env)
        draws.append(another(observations))
    if gives_back(recorded, draws, rounding):
        return network

    cause = f"the network of {script.__name__} does not give the Q-values that it recorded"
    raise UserError(f"{path} was trained in another network: {cause}. Use the run's own code, with --trust-code.")
