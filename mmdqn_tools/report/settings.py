"""Each algorithm's hyper-parameters: their table, and a note on each that differs where their names do not say so."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.flags import A_PATH
from mmdqn_tools.report.result import Result, grouped
from mmdqn_tools.report.select import protocols

Values = dict[str, list[Any]]  # each flag's distinct values among an algorithm's runs


def values_of(runs: Sequence[Result]) -> Values:
    flags = dict.fromkeys(flag for run in runs for flag in run.settings)
    return {flag: list(dict.fromkeys(run.settings[flag] for run in runs if flag in run.settings)) for flag in flags}


def in_words(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    if isinstance(value, int | float):
        return f"{value:,.12g}"
    return str(value)


def cell(values: Sequence[Any]) -> Any:
    """Several values are those of different games."""
    if len(values) == 1 and values[0] is not None:
        return values[0]
    return " or ".join(sorted(map(in_words, values))) or None


def learns_from_rollouts(values: Values) -> bool:
    """The two families, this one and the one that learns from a replay buffer, are tuned apart."""
    return "num_steps" in values or values.get("script") == ["pqn_atari"]


def note_differences(family: Mapping[str, Values], notes: list[str]) -> None:
    """Protocols have notes of their own, and a sweep's name such as 'mm_dqn_atari+memory_size=5' needs none."""
    flags = dict.fromkeys(flag for values in family.values() for flag in values)
    for flag in (flag for flag in flags if flag not in {"script", *protocols.WORDS}):
        if with_path := [name for name, values in family.items() if A_PATH in values.get(flag, [])]:
            notes.append(f"{flag} is a path in {', '.join(with_path)}. No path is shown.")
        unexplained: dict[str, list[str]] = {}
        for name, values in family.items():
            if flag in values and f"+{flag}=" not in name:
                unexplained.setdefault(in_words(cell(values[flag])), []).append(name)
        if len(unexplained) > 1:
            sides = "; ".join(f"{value} in {', '.join(names)}" for value, names in unexplained.items())
            notes.append(Note(f"{flag} differs between algorithms: {sides}.", "flags that differ between algorithms"))


def settings_table(results: Sequence[Result], names: Sequence[str], notes: list[str]) -> pd.DataFrame:
    """Flags × algorithms, in the order of `names`. It is empty if all runs come from CSV files."""
    runs = grouped((run for run in results if run.settings), lambda run: run.algorithm)
    algorithms = {name: values_of(runs[name]) for name in names if name in runs}
    for rollouts in (False, True):
        family = {name: values for name, values in algorithms.items() if learns_from_rollouts(values) == rollouts}
        note_differences(family, notes)
    used = dict.fromkeys(flag for values in algorithms.values() for flag in values if values[flag] != [None])
    flags = sorted(used, key=lambda flag: (flag != "script", flag in protocols.WORDS))
    rows = [[flag, *(cell(values.get(flag, [])) for values in algorithms.values())] for flag in flags]
    return pd.DataFrame(rows, columns=["setting", *algorithms], dtype=object)
