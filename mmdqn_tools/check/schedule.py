"""Flags under which a few hundred steps meet what a long run meets."""

import math
import sys
from typing import Any, NamedTuple

STEPS = 512
STEPS_PER_EMULATOR = 128
MOST_STEPS = 50_000
BEFORE_PAUSE = 0.6  # share of the run. With the defaults, the pause follows a prime number of steps, updates and copies.
UPDATES_BEFORE_PAUSE = 13
LEAST_EPSILON = 0.8  # an untrained policy earns nothing

LIMITS = dict(num_envs=2, batch_size=8, memory_size=3, sensitivity_samples=2, num_minibatches=2, update_epochs=2)
LENGTHENING = "total_timesteps buffer_size learning_starts train_frequency target_network_frequency num_steps num_envs".split()


class Schedule(NamedTuple):
    flags: dict[str, Any]  # to set in Args, on top of the user's
    steps: int
    pause: int


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class Flags:
    """A script's flags while the schedule is fitted. Those that the user has given stay as they are."""

    def __init__(self, values: dict[str, Any], given: set[str]) -> None:
        self.values = dict(values)
        self.given = given
        self.chosen: dict[str, Any] = {}  # by the schedule

    def __getitem__(self, name: str) -> Any:
        """A flag that the script lacks counts as 1, as DQN has one step in a rollout and one copy in its memory."""
        return self.values.get(name, 1)

    def choose(self, name: str, value: Any) -> None:
        if name in self.values and name not in self.given:
            self.values[name] = value
            self.chosen[name] = value

    def limit(self, name: str, most: int) -> None:
        self.choose(name, min(self[name], most))

    @property
    def rollout(self) -> int:
        return self["num_envs"] * self["num_steps"]

    @property
    def target_updates(self) -> int:
        """As many as fill the memory of copies, and then push two out of it."""
        return self["memory_size"] + 2


def round_up(number: int, multiple: int) -> int:
    return math.ceil(number / multiple) * multiple


def shrink(flags: Flags) -> None:
    """Make each step cheap, and whatever has to fill small."""
    for name, most in LIMITS.items():
        flags.limit(name, most)
    flags.limit("num_steps", round_up(16, flags["num_minibatches"]))
    flags.limit("learning_starts", 96)
    flags.limit("buffer_size", max(200, flags["batch_size"], 16 * flags["num_envs"]))


def least_steps(flags: Flags) -> int:
    """The length of the shortest run in which all of these come before the pause."""
    learning_starts = flags["learning_starts"]
    needs = [
        flags["buffer_size"] + 2 * flags["num_envs"],  # the buffer wraps around
        3 * flags.rollout,
        learning_starts + 16 * flags.target_updates,  # room for the target updates, if their period is ours to choose
    ]
    if "train_frequency" in flags.given:
        needs.append(learning_starts + 8 * flags["train_frequency"])
    if "target_network_frequency" in flags.given:
        needs.append(learning_starts + flags.target_updates * flags["target_network_frequency"])
    return math.ceil(max(needs) / BEFORE_PAUSE)


def choose_length(flags: Flags, stretch: int) -> None:
    """Exit if the user's flags make the run too short to prove anything, or too long to wait for."""
    least = least_steps(flags)
    usual = max(STEPS, STEPS_PER_EMULATOR * flags["num_envs"], least)
    flags.choose("total_timesteps", stretch * usual)

    steps = flags["total_timesteps"]
    if steps < least:
        sys.exit(f"error: --total-timesteps {steps} is too few for the check, which needs {least} with these flags")
    if steps > stretch * MOST_STEPS:
        culprits = [flag(name) for name in LENGTHENING if name in flags.given]
        names = ", ".join(culprits or ["--memory-size"])
        sys.exit(f"error: the check would train {steps:,} steps four times over. Lower or leave out {names}")


def target_period(flags: Flags, longest: int) -> int:
    """The longest period that puts no target update between the second update and the third.

    A script compares those two before it captures a graph. In a long run, too, no new target parts them.
    """
    train_frequency = max(1, flags["train_frequency"])  # the script refuses a lower one, but only later
    second_update = (flags["learning_starts"] // train_frequency + 2) * train_frequency
    for period in range(longest, 0, -1):
        steps_to_next_target = round_up(second_update, period) - second_update
        if steps_to_next_target >= train_frequency:
            return period
    return longest


def choose_frequencies(flags: Flags, pause: int) -> None:
    learning_steps = pause - flags["learning_starts"]
    flags.choose("train_frequency", max(1, learning_steps // UPDATES_BEFORE_PAUSE))
    longest_period = max(1, learning_steps // flags.target_updates)
    flags.limit("target_network_frequency", target_period(flags, longest_period))


def choose_exploration(flags: Flags) -> None:
    """Both random and greedy actions come on either side of the pause."""
    flags.choose("exploration_fraction", 1.0)
    end_e = max(flags["end_e"], LEAST_EPSILON)
    flags.choose("end_e", min(flags["start_e"], end_e))


def shorten(values: dict[str, Any], given: set[str], stretch: int = 1, reseed: int = 0) -> Schedule:
    """`values` are the script's flags. Those that the user has `given` stay, and the rest are fitted around them.

    `stretch` multiplies the length, and `reseed` is added to the seed.
    """
    flags = Flags(values, given)
    shrink(flags)
    choose_length(flags, stretch)
    steps = flags["total_timesteps"]
    pause = round_up(int(steps * BEFORE_PAUSE), flags.rollout)
    choose_frequencies(flags, pause)
    choose_exploration(flags)
    flags.choose("seed", flags["seed"] + reseed)
    return Schedule(flags.chosen, steps, pause)
