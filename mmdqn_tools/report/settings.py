"""Each algorithm's hyper-parameters: their table, and a note on each that differs unexplained."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from mmdqn_tools import grouped
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.flags import A_PATH, in_words
from mmdqn_tools.report.result import Result
from mmdqn_tools.report.select import protocols

Values = dict[str, list[Any]]  # each flag's distinct values among an algorithm's runs


def values_of(runs: Sequence[Result]) -> Values:
    values: Values = {}
    for run in runs:
        for flag, value in run.settings.items():
            known = values.setdefault(flag, [])
            if value not in known:
                known.append(value)
    return values


def cell(values: Sequence[Any]) -> Any:
    """What the table holds for a flag. Several values are those of different games."""
    if not values:
        return None
    if len(values) == 1 and values[0] is not None:
        return values[0]
    return " or ".join(sorted(in_words(value) for value in values))


def learns_from_rollouts(values: Values) -> bool:
    """The two families, this one and the one that learns from a replay buffer, are tuned apart."""
    return "num_steps" in values or values.get("script") == ["pqn_atari"]


def note_paths(flag: str, family: Mapping[str, Values], notes: list[str]) -> None:
    with_path = [name for name, values in family.items() if A_PATH in values.get(flag, [])]
    if with_path:
        notes.append(f"{flag} is a path in {', '.join(with_path)}. No path is shown.")


def note_difference(flag: str, family: Mapping[str, Values], notes: list[str]) -> None:
    """A sweep's name such as 'mm_dqn_atari+memory_size=5' explains its own difference."""
    names_by_value = defaultdict(list)
    for name, values in family.items():
        is_explained = f"+{flag}=" in name
        if flag in values and not is_explained:
            names_by_value[in_words(cell(values[flag]))].append(name)

    if len(names_by_value) > 1:
        sides = [f"{value} in {', '.join(names)}" for value, names in names_by_value.items()]
        text = f"{flag} differs between algorithms: {'; '.join(sides)}."
        notes.append(Note(text, "flags that differ between algorithms"))


def note_family(family: Mapping[str, Values], notes: list[str]) -> None:
    """The parts of a protocol have notes of their own."""
    flags: list[str] = []
    for values in family.values():
        flags += [flag for flag in values if flag not in flags]
    for flag in flags:
        if flag != "script" and flag not in protocols.WORDS:
            note_paths(flag, family, notes)
            note_difference(flag, family, notes)


def flags_of_table(algorithms: Mapping[str, Values]) -> list[str]:
    """Those that some algorithm sets, with the script first and the protocol last."""
    flags: list[str] = []
    for values in algorithms.values():
        flags += [flag for flag in values if values[flag] != [None] and flag not in flags]
    return sorted(flags, key=lambda flag: (flag != "script", flag in protocols.WORDS))


def settings_table(results: Sequence[Result], names: Sequence[str], notes: list[str]) -> pd.DataFrame:
    """Flags × algorithms, in the order of `names`. It is empty if all runs come from CSV files."""
    with_settings = [run for run in results if run.settings]
    runs = grouped(with_settings, lambda run: run.algorithm)
    algorithms = {name: values_of(runs[name]) for name in names if name in runs}

    rollout_family = {name: values for name, values in algorithms.items() if learns_from_rollouts(values)}
    replay_family = {name: values for name, values in algorithms.items() if name not in rollout_family}
    note_family(replay_family, notes)
    note_family(rollout_family, notes)

    rows = []
    for flag in flags_of_table(algorithms):
        cells = [cell(values.get(flag, [])) for values in algorithms.values()]
        rows.append([flag, *cells])
    return pd.DataFrame(rows, columns=["setting", *algorithms], dtype=object)
