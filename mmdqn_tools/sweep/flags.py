"""Read the scripts' flags from a sweep's command line."""

import difflib
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum, auto

# Script flags that the sweep sets, and the sweep's own flag for each.
RESERVED = {"env_id": "--games", "seed": "--seeds", "run_dir": "--out", "exp_name": "--variants"}
ACCEPT = "accept_code_change"  # the sweep has this flag too
NONE_TAKES = "none of these algorithms takes"


class Kind(Enum):
    """What follows a flag."""

    SWITCH = auto()  # nothing, as in --track and --no-track
    VALUE = auto()
    VALUES = auto()  # those of a tuple or a list


Kinds = Mapping[str, Kind]  # the flags that a script takes, by their names in Args
Flags = dict[str, list[str]]  # a flag's name in Args, and the words that set it


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def words_of(flags: Flags) -> list[str]:
    words = []
    for group in flags.values():
        words += group
    return words


def suggestion(word: str, choices: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word, list(choices), n=1, cutoff=0.4)
    return f" (nearest: {nearest[0]})" if nearest else ""


def refuse_repeats(what: str, values: Iterable[object]) -> None:
    repeated = [str(value) for value, count in Counter(values).items() if count > 1]
    if repeated:
        sys.exit(f"error: {what} names {', '.join(repeated)} more than once")


@contextmanager
def blamed_on(label: str) -> Iterator[None]:
    """Say which variant an error is about."""
    try:
        yield
    except SystemExit as refusal:
        sys.exit(f"{refusal.code} (for {label})")


def spelled_name(word: str) -> str:
    """The name in a flag, as no_track in --no-track and memory_size in --memory-size=3."""
    return word.removeprefix("--").partition("=")[0].replace("-", "_")


def field_name(word: str, kinds: Kinds) -> str:
    """The field of Args that a flag sets, if the script has it."""
    name = spelled_name(word)
    switch = name.removeprefix("no_")
    return switch if kinds.get(switch) is Kind.SWITCH else name


def settable_field(word: str, kinds: Kinds, unknown: str = NONE_TAKES) -> str:
    """Exit unless the user may set the flag. `unknown` begins the refusal of one that no script takes."""
    name = field_name(word, kinds)
    if name in RESERVED:
        sys.exit(f"error: the sweep sets {flag(name)} for each run; use its {RESERVED[name]}")
    if name == ACCEPT:
        sys.exit(f"error: {flag(name)} is a flag of the sweep itself, so it goes before --")
    if name not in kinds:
        hint = suggestion(flag(name), map(flag, kinds))
        sys.exit(f"error: {unknown} {flag(name)}{hint}")
    return name


def split_flags(words: Sequence[str]) -> list[list[str]]:
    """Each flag with its values."""
    groups: list[list[str]] = []
    for word in words:
        if word.startswith("--"):
            groups.append([word])
        elif groups:
            groups[-1].append(word)
        else:
            sys.exit(f"error: expected a script's flag after --, not {word!r}")
    return groups


def bare_switch(name: str, group: list[str]) -> str:
    """Turn --track=False or --track True into --no-track or --track, which every release's scripts take."""
    word, *values = group
    if "=" in word:
        values.insert(0, word.partition("=")[2])
    if not values:
        return word

    typed = " ".join(group)
    if spelled_name(word) != name:
        sys.exit(f"error: {typed}: {flag(f'no_{name}')} takes no value")
    value = " ".join(values).lower()
    if value == "true":
        return flag(name)
    if value == "false":
        return flag(f"no_{name}")
    sys.exit(f"error: {typed}: {flag(name)} is true or false")


def flags_taken(words: Sequence[str], kinds: Kinds) -> Flags:
    """Those of the flags that a script takes. The last of a repeated flag counts, as in the scripts."""
    flags = {}
    for group in split_flags(words):
        name = field_name(group[0], kinds)
        if kinds.get(name) is Kind.SWITCH:
            flags[name] = [bare_switch(name, group)]
        elif name in kinds:
            flags[name] = group
    return flags


def checked_flags(words: Sequence[str], kinds: Kinds, unknown: str = NONE_TAKES) -> Flags:
    """As `flags_taken`, but exit at a flag that would be left out or that is the sweep's to set."""
    for group in split_flags(words):
        settable_field(group[0], kinds, unknown)
    return flags_taken(words, kinds)
