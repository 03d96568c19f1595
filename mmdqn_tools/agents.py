"""Open saved weights with the network and the environment of the script that trained them."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym
from torch import nn

from mmdqn_tools import UserError, runs
from mmdqn_tools.playing import Step, Watch, play_steps, seed_global_generators
from mmdqn_tools.rebuilding import build_env, build_network, misfits, proven_network
from mmdqn_tools.recorded_args import restore_args
from mmdqn_tools.script_choice import find_script
from mmdqn_tools.weights import (
    Params,
    Saved,
    check_belongs,
    config_in,
    find_weights,
    own_config,
    read_saved,
    records_its_run,
    run_folder,
)


@dataclass
class Agent:
    path: Path
    script: ModuleType
    args: Any  # the script's Args, as the run had them
    saved: Saved
    network: nn.Module  # the online network, on the CPU and in evaluation mode

    def make_env(self, seed: int) -> gym.Env:
        """The game under the run's protocol."""
        return build_env(self.script, self.args, seed)

    def play(self, epsilon: float, seed: int, watch: Watch | None = None) -> Iterator[Step]:
        """Play without end, from the seed alone."""
        seed_global_generators(seed)
        with self.make_env(seed) as env:
            yield from play_steps(self.network, env, epsilon, seed, watch)


def game_of_bare_model(path: Path, env_id: str | None) -> str:
    """The one that was named, or else the one with which CleanRL's name for the folder begins."""
    folder = path.absolute().parent
    folder_game, separator, _ = folder.name.partition("__")

    # CleanRL puts a run of ALE/Pong-v5 in ALE/Pong-v5__*, and one of EnvPool's Pong-v5 in Pong-v5__*.
    is_v5_run = bool(separator) and folder_game.endswith("-v5")
    may_be_ale = folder.parent.name == "ALE" or not env_id
    if is_v5_run and may_be_ale:
        cause = "CleanRL trains that with sticky actions at 16 frames a step, and these scripts play 4"
        raise UserError(f"{path} is from a run of ALE/{folder_game}: {cause}")

    if env_id:
        return env_id
    if not folder_game.endswith("NoFrameskip-v4"):
        raise UserError(f"nothing says which game {path} plays; pass --env-id")
    return folder_game


def choose_game(path: Path, config: runs.Config, env_id: str | None, trust_code: bool) -> str:
    """The one that was named, or else the run's."""
    if config:
        game = env_id or config["args"]["env_id"]
    else:
        game = game_of_bare_model(path, env_id)

    is_trusted = bool(env_id) or trust_code
    if ":" in game and not is_trusted:
        raise UserError(f"the game of {path}, {game!r}, makes Gymnasium import a module; that needs --trust-code")
    return game


def choose_action_space(script: ModuleType, args: Any, weights: Params) -> None:
    """A bare model does not record its protocol, but it shows if it had the game's full set of actions."""
    script_default = getattr(args, "full_action_space", False)
    for is_full in (script_default, True):
        args.full_action_space = is_full
        with build_env(script, args, 0) as env:
            network = build_network(script, args, env)
        if not misfits(network, weights):
            return
    args.full_action_space = False


def config_beside(path: Path, saved: Saved, is_folder_named: bool, is_script_named: bool) -> runs.Config:
    """The config.json of the file's own run, if that is at hand. Raise UserError if the file only seems to be of a run."""
    if records_its_run(saved) and not is_folder_named:  # such a file plays wherever it lies
        return own_config(path, saved)

    config = config_in(run_folder(path))
    if is_folder_named or not is_script_named:
        check_belongs(path, saved, config)
    return config


def prove_by_final_model(agent: Agent, env: gym.Env) -> None:
    """A snapshot or a checkpoint records no Q-values, but its run's model does."""
    for model in runs.models(run_folder(agent.path)):
        final = read_saved(model)
        if final.get("id") == agent.saved["id"]:
            proven_network(model, agent.script, agent.args, final, env)


def load_agent(
    path: Path | str,
    env_id: str | None = None,
    script: Path | str | None = None,
    env: gym.Env | None = None,
    trust_code: bool = False,
) -> Agent:
    """Open a run folder, a model, a snapshot or a checkpoint, or raise UserError with the cause.

    The game and the script are the run's, unless given. No code from the run folder is run without `trust_code`.
    `env` is a game of your own, for whose spaces the network is built.
    """
    named_script = Path(script) if script else None
    file = find_weights(Path(path))
    saved = read_saved(file)
    folder_config = config_beside(file, saved, Path(path).is_dir(), is_script_named=bool(script))
    config = saved if records_its_run(saved) else folder_config  # empty for a bare model

    # The game comes first, so that a refusal runs no code.
    game = choose_game(file, config, env_id, trust_code) if env is None else None
    module = find_script(file, config, named_script, trust_code)
    recorded_flags = folder_config.get("args", {}) | config.get("args", {})  # a model leaves out the paths
    args = restore_args(module, recorded_flags)
    if env is None:
        args.env_id = game
        if not config:
            choose_action_space(module, args, saved["q_network"])

    opened_env = build_env(module, args, 0) if env is None else nullcontext(env)
    with opened_env as game_env:
        network = proven_network(file, module, args, saved, game_env)
        agent = Agent(file, module, args, saved, network)
        is_mid_run = "global_step" in saved and bool(folder_config)
        if named_script and is_mid_run:
            prove_by_final_model(agent, game_env)
    return agent
