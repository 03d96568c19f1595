"""The host's ceiling: how fast the training loop runs when `policy` and `update` return at once. No GPU can exceed it.

The loop and a yardstick take turns in one process, so that a noisy machine slows both alike.
"""

import contextlib
import io
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from types import ModuleType
from typing import Any, NamedTuple
from unittest.mock import patch

import ale_py
import ale_py.roms
import cv2
import gymnasium as gym
import numpy as np
import tyro

from benchmarks.harness import machine, spread
from mmdqn_tools.scripts import import_script


class _Case(NamedTuple):
    script: str
    game: str
    num_envs: int


class _Turn(NamedTuple):
    """Seconds per step."""

    loop: float
    yardstick: float


_CASES = {
    "dqn-pong": _Case("dqn_atari", "Pong", 1),
    "dqn-seaquest": _Case("dqn_atari", "Seaquest", 1),
    "dqn-8": _Case("dqn_atari", "Pong", 8),
    "pqn-8": _Case("pqn_atari", "Pong", 8),
}
_STEPS = 1024  # in a turn: one rollout of PQN


@dataclass
class Args:
    only: tuple[str, ...] = tuple(_CASES)  # the cases to measure
    turns: int = 20  # of 1,024 steps, after one that warms up
    profile: bool = True  # run each case again, with a timer around each part
    scripts: Path = Path(__file__).parents[1]  # the folder of the scripts, such as a checkout of another commit


def _yardstick(case: _Case) -> Callable[[], None]:
    """A turn of random steps: on the bare emulator with no screen read or, for several, on ALE's own vector environment."""
    rng = np.random.default_rng(0)
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    if case.num_envs > 1:
        envs: Any = ale_py.AtariVectorEnv(case.game.lower(), case.num_envs, repeat_action_probability=0.0)
        envs.reset(seed=0)

        def vector_turn() -> None:
            for actions in rng.integers(envs.single_action_space.n, size=(_STEPS // case.num_envs, case.num_envs)):
                envs.step(actions)

        return vector_turn

    ale = ale_py.ALEInterface()
    ale.setFloat("repeat_action_probability", 0.0)
    ale.loadROM(str(ale_py.roms.get_rom_path(case.game.lower())))
    buttons = ale.getMinimalActionSet()

    def bare_turn() -> None:
        for action in rng.integers(len(buttons), size=_STEPS).tolist():
            for _ in range(4):
                ale.act(buttons[action])
            if ale.game_over():
                ale.reset_game()

    return bare_turn


def _train(script: ModuleType, case: _Case, turns: int, after_turn: Callable[[], None]) -> None:
    """Run the real loop, with epsilon at its floor, and with each graph repeating its first result."""
    results: dict[Any, Any] = {}
    checkpoint_if_due = script.Run.checkpoint_if_due

    def repeat(graphed: Any, *inputs: Any) -> Any:
        if graphed not in results:
            results[graphed] = graphed.function(*inputs)
        return results[graphed]

    def pause(run: Any) -> None:
        checkpoint_if_due(run)
        if run.global_step % _STEPS == 0:
            after_turn()

    args = script.Args(env_id=f"{case.game}NoFrameskip-v4", num_envs=case.num_envs, cuda=False, exploration_fraction=0)
    args.total_timesteps = (turns + 1) * _STEPS
    args.learning_starts = _STEPS // 2  # PQN ignores it
    with (
        tempfile.TemporaryDirectory() as args.run_dir,
        patch.object(script.Graphed, "__call__", repeat),
        patch.object(script.Run, "checkpoint_if_due", pause),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        script.train(args)


def _take_turns(script: ModuleType, case: _Case, turns: int) -> list[_Turn]:
    yardstick = None
    resumed = 0.0
    timings = []

    def after_turn() -> None:
        nonlocal yardstick, resumed
        yardstick = yardstick or _yardstick(case)  # only now, as it has threads and the script forks
        paused = perf_counter()
        yardstick()
        ended = perf_counter()
        timings.append(_Turn((paused - resumed) / _STEPS, (ended - paused) / _STEPS))
        resumed = ended

    _train(script, case, turns, after_turn)
    return timings[1:]


def _profile(script: ModuleType, case: _Case, turns: int) -> dict[str, float]:
    """The seconds per step that the main process spends in each part, less those in the parts that it calls."""
    parts = [
        ("the emulator", ale_py.ALEInterface, "act reset_game"),
        ("reading the screens", ale_py.ALEInterface, "getScreenGrayscale"),
        ("resizing", cv2, "resize"),
        ("the rest of the protocol", script.AtariProtocol, "step reset"),
        ("the vector environment", script.VectorOfOne, "step"),
        ("the vector environment", gym.vector.AsyncVectorEnv, "step"),
    ]
    if hasattr(script, "ReplayBuffer"):
        parts += [("rb.add", script.ReplayBuffer, "add"), ("rb.sample", script.ReplayBuffer, "sample")]
    seconds: dict[str, float] = defaultdict(float)
    callers = ["the rest of the loop"]
    ends: list[tuple[float, dict[str, float]]] = []

    def timed(label: str, function: Callable) -> Callable:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            callers.append(label)
            started = perf_counter()
            result = function(*args, **kwargs)
            spent = perf_counter() - started
            seconds[callers.pop()] += spent
            seconds[callers[-1]] -= spent
            return result

        return wrapper

    with contextlib.ExitStack() as stack:
        for label, owner, names in parts:
            for name in names.split():
                stack.enter_context(patch.object(owner, name, timed(label, getattr(owner, name))))
        _train(script, case, turns, lambda: ends.append((perf_counter(), dict(seconds))))
    (started, before), (ended, after) = ends[0], ends[-1]
    after[callers[0]] += ended - started
    labels = [label for label, _, _ in parts if label in after] + callers
    return {label: (after[label] - before[label]) / (turns * _STEPS) for label in labels}


def main(args: Args) -> None:
    if unknown := set(args.only) - _CASES.keys():
        sys.exit(f"error: --only {min(unknown)!r}: the cases are {list(_CASES)}")
    if args.turns < 1:
        sys.exit("error: --turns must be at least 1")
    paths = {name: args.scripts / f"{_CASES[name].script}.py" for name in args.only}
    if missing := [path for path in paths.values() if not path.is_file()]:
        sys.exit(f"error: --scripts: there is no {missing[0]}")
    scripts = {name: import_script(path) for name, path in paths.items()}

    print(f"{machine()}\n\n| Case | Steps per second | The yardstick's | Ratio: median (range) |\n|---|---|---|---|")
    for name, script in scripts.items():
        turns = _take_turns(script, _CASES[name], args.turns)
        loop = statistics.median(1 / turn.loop for turn in turns)
        yardstick = statistics.median(1 / turn.yardstick for turn in turns)
        ratios = [turn.yardstick / turn.loop for turn in turns]
        print(f"| {name} | {loop:.0f} | {yardstick:.0f} | {spread(ratios, 2)} |", flush=True)
    if args.profile:
        profiles = [_profile(script, _CASES[name], args.turns) for name, script in scripts.items()]
        print(f"\n| Microseconds per step | {' | '.join(scripts)} |\n|---|{'---|' * len(scripts)}")
        for label in dict.fromkeys(label for profile in profiles for label in profile):
            cells = [f"{1e6 * profile[label]:.0f}" if label in profile else "" for profile in profiles]
            print(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
