"""Flags under which a few hundred steps meet what a long run meets."""

import math
import sys
from typing import Any, NamedTuple

STEPS = 512
STEPS_PER_EMULATOR = 128
BEFORE_PAUSE = 0.6  # share of the run. With the defaults, the pause follows a prime number of steps, updates and copies.
MOST_STEPS = 50_000
LIMITS = dict(num_envs=2, batch_size=8, memory_size=3, sensitivity_samples=2, num_minibatches=2, update_epochs=2)
LENGTHENING = "total_timesteps buffer_size learning_starts train_frequency target_network_frequency num_steps num_envs".split()


class Schedule(NamedTuple):
    flags: dict[str, Any]  # to set in Args, on top of the user's
    steps: int
    pause: int


def shorten(values: dict[str, Any], given: set[str], stretch: int = 1, reseed: int = 0) -> Schedule:
    """`values` are the script's flags. Those that the user has `given` stay, and the rest are fitted around them.

    `stretch` multiplies the length, and `reseed` is added to the seed.
    """
    flags: dict[str, Any] = {}

    def put(name: str, value: Any) -> Any:
        if name in given:
            return values[name]
        if name in values:
            flags[name] = value
        return value

    def limit(name: str, most: int) -> int:
        """A flag that the script lacks counts as 1."""
        return put(name, min(values.get(name, 1), most))

    small = {name: limit(name, most) for name, most in LIMITS.items()}
    num_envs = small["num_envs"]
    rollout = num_envs * limit("num_steps", math.ceil(16 / small["num_minibatches"]) * small["num_minibatches"])
    learning_starts = limit("learning_starts", 96)
    buffer_size = limit("buffer_size", max(200, small["batch_size"], 16 * num_envs))

    # The least that must come before the pause.
    copies = small["memory_size"] + 2
    needs = [buffer_size + 2 * num_envs, 3 * rollout, learning_starts + 16 * copies]
    if "train_frequency" in given:
        needs.append(learning_starts + 8 * values["train_frequency"])
    if "target_network_frequency" in given:
        needs.append(learning_starts + copies * values["target_network_frequency"])
    least = math.ceil(max(needs) / BEFORE_PAUSE)

    steps = put("total_timesteps", stretch * max(STEPS, STEPS_PER_EMULATOR * num_envs, least))
    if steps < least:
        sys.exit(f"error: --total-timesteps {steps} is too few for the check, which needs {least} with these flags")
    if steps > stretch * MOST_STEPS:
        names = ", ".join("--" + name.replace("_", "-") for name in LENGTHENING if name in given) or "--memory-size"
        sys.exit(f"error: the check would train {steps:,} steps four times over. Lower or leave out {names}")

    pause = math.ceil(int(steps * BEFORE_PAUSE) / rollout) * rollout
    learning = pause - learning_starts
    every = max(1, put("train_frequency", max(1, learning // 13)))
    # A script compares its second and third update before it captures a graph. As in a long run, no new target parts them.
    second = (learning_starts // every + 2) * every
    periods = range(max(1, learning // copies), 0, -1)
    limit("target_network_frequency", next((period for period in periods if -second % period >= every), periods[0]))
    put("exploration_fraction", 1.0)  # so that both random and greedy actions come on either side of the pause
    put("end_e", min(values.get("start_e", 1.0), max(values.get("end_e", 0.0), 0.8)))  # an untrained policy earns nothing
    put("seed", values["seed"] + reseed)
    return Schedule(flags, steps, pause)
