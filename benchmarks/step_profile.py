"""Where the host spends one step of MM-DQN, late in a run. On a GPU, waiting for an update shows up under the policy."""

import tempfile
import time
from collections import defaultdict
from typing import Any

import tyro

import mm_dqn_atari as script
from benchmarks.harness import machine
from benchmarks.steady_state import start_late

WARM_UP = 400
STEPS = 2000

seconds: dict[str, float] = defaultdict(float)


def timed(owner: Any, name: str, label: str = "") -> None:
    """Add the time of each call to `seconds`. With no label it is a Graphed, which goes by the name of its function."""
    function = getattr(owner, name)

    def wrapper(first: Any, *args: Any) -> Any:
        started = time.perf_counter()
        result = function(first, *args)
        spent = time.perf_counter() - started
        seconds[label or first.function.__name__] += spent
        return result

    setattr(owner, name, wrapper)


def print_profile(total: float, steps: int) -> None:
    seconds["everything else"] = total - sum(seconds.values())
    print(f"{machine()}\n\n| Part | Milliseconds per step | Share |\n|---|---|---|")
    for label in sorted(seconds, key=lambda label: seconds[label], reverse=True):
        print(f"| {label} | {1000 * seconds[label] / steps:.2f} | {seconds[label] / total:.0%} |")


def main(warm_up: int = WARM_UP, steps: int = STEPS) -> None:
    start_late(script)
    timed(script.Graphed, "__call__")
    timed(script, "merge_memory", "merge")
    timed(script.VectorOfOne, "step", "emulator and preprocessing")
    timed(script.ReplayBuffer, "sample", "replay buffer")
    timed(script.ReplayBuffer, "add", "replay buffer")

    step_ends = {}

    def note_the_end_of_a_step(run: script.Run) -> None:
        if run.global_step == warm_up:
            seconds.clear()
        step_ends[run.global_step] = time.perf_counter()

    script.Run.checkpoint_if_due = note_the_end_of_a_step  # type: ignore[method-assign, assignment]

    last_step = warm_up + steps
    with tempfile.TemporaryDirectory() as folder:
        args = script.Args(run_dir=folder, total_timesteps=last_step, learning_starts=warm_up // 2, exploration_fraction=0)
        script.train(args)
    print_profile(step_ends[last_step] - step_ends[warm_up], steps)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
