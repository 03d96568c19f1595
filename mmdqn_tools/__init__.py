"""Tools around the five scripts: sweep, status, report, evaluate, diagnose and check."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

ALGORITHMS = ("dqn_atari", "dqn_atari_layernorm", "averaged_dqn_atari", "mm_dqn_atari", "pqn_atari")

Item = TypeVar("Item")
Key = TypeVar("Key")


class UserError(ValueError):
    """Input that a tool refuses. The command prints its message alone, while any other exception shows its traceback."""


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> defaultdict[Key, list[Item]]:
    """The items of each key, in their order. A key that none has gives an empty list."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
