"""Where the host spends one step of MM-DQN, late in a run. On a GPU, waiting for an update shows up under the policy."""

import tempfile
import time
from collections import defaultdict
from typing import Any

import tyro

import mm_dqn_atari as script
from benchmarks.harness import machine
from benchmarks.steady_state import start_late

WARM_UP, STEPS = 400, 2000

seconds: dict[str, float] = defaultdict(float)


def timed(owner: Any, name: str, label: str = "") -> None:
    """A Graphed goes by the name of its function."""
    function = getattr(owner, name)

    def wrapper(first: Any, *args: Any) -> Any:
        started = time.perf_counter()
        result = function(first, *args)
        seconds[label or first.function.__name__] += time.perf_counter() - started
        return result

    setattr(owner, name, wrapper)


def main(warm_up: int = WARM_UP, steps: int = STEPS) -> None:
    start_late(script)
    timed(script.Graphed, "__call__")
    timed(script, "merge_memory", "merge")
    timed(script.VectorOfOne, "step", "emulator and preprocessing")
    timed(script.ReplayBuffer, "sample", "replay buffer")
    timed(script.ReplayBuffer, "add", "replay buffer")
    clock = {}

    def mark(run: script.Run) -> None:
        if run.global_step == warm_up:
            seconds.clear()
        clock[run.global_step] = time.perf_counter()

    script.Run.checkpoint_if_due = mark  # type: ignore[method-assign, assignment]
    with tempfile.TemporaryDirectory() as folder:
        args = script.Args(
            run_dir=folder, total_timesteps=warm_up + steps, learning_starts=warm_up // 2, exploration_fraction=0
        )
        script.train(args)
    total = clock[warm_up + steps] - clock[warm_up]
    seconds["everything else"] = total - sum(seconds.values())
    print(f"{machine()}\n\n| Part | Milliseconds per step | Share |\n|---|---|---|")
    for label, spent in sorted(seconds.items(), key=lambda item: -item[1]):
        print(f"| {label} | {1000 * spent / steps:.2f} | {spent / total:.0%} |")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
