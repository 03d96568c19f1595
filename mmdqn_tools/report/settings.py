"""How each algorithm was trained: its hyper-parameters, with a note on each that differs unexplained, and its hours."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import pandas as pd

from mmdqn_tools import grouped
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.flags import A_PATH
from mmdqn_tools.report.result import Result
from mmdqn_tools.report.select import protocols
from mmdqn_tools.versions import setups_of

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


def note_differences(family: Mapping[str, Values], notes: list[str]) -> None:
    """Protocols have notes of their own, and a sweep's name such as 'mm_dqn_atari+memory_size=5' needs none."""
    flags = dict.fromkeys(flag for values in family.values() for flag in values)
    for flag in (flag for flag in flags if flag not in {"script", *protocols.WORDS}):
        if with_path := [name for name, values in family.items() if A_PATH in values.get(flag, [])]:
            notes.append(f"{flag} is a path in {', '.join(with_path)}. No path is shown.")
        words = {name: in_words(cell(own[flag])) for name, own in family.items() if flag in own and f"+{flag}=" not in name}
        unexplained = grouped(words, words.__getitem__)
        if len(unexplained) > 1:
            sides = "; ".join(f"{value} in {', '.join(names)}" for value, names in unexplained.items())
            notes.append(Note(f"{flag} differs between algorithms: {sides}.", "flags that differ between algorithms"))


def settings_table(results: Sequence[Result], names: Sequence[str], notes: list[str]) -> pd.DataFrame:
    """Flags × algorithms, in the order of `names`. It is empty if all runs come from CSV files."""
    runs = grouped((run for run in results if run.settings), lambda run: run.algorithm)
    algorithms = {name: values_of(runs[name]) for name in names if name in runs}
    # Those that learn from rollouts and those that learn from a replay buffer are tuned apart.
    rollouts = {name for name, values in algorithms.items() if "num_steps" in values or values.get("script") == ["pqn_atari"]}
    for family in (algorithms.keys() - rollouts, rollouts):
        note_differences({name: values for name, values in algorithms.items() if name in family}, notes)
    used = dict.fromkeys(flag for values in algorithms.values() for flag in values if values[flag] != [None])
    flags = sorted(used, key=lambda flag: (flag != "script", flag in protocols.WORDS))
    rows = [[flag, *(cell(values.get(flag, [])) for values in algorithms.values())] for flag in flags]
    return pd.DataFrame(rows, columns=["setting", *algorithms], dtype=object)


def hours_table(results: Sequence[Result], names: Sequence[str]) -> pd.DataFrame:
    """Of the runs that record their time. A run that --until cuts short is left out, as its time is of more steps."""
    timed = [run for run in results if run.config.get("seconds") and run.config.get("global_step") == run.steps]
    devices = {run: " and ".join(sorted({str(setup.get("device")) for setup in setups_of(run.config)})) for run in timed}
    rows = []
    for (place, device), runs in sorted(grouped(timed, lambda run: (names.index(run.algorithm), devices[run])).items()):
        rows.append((names[place], device, len(runs), fmean(run.config["seconds"] for run in runs) / 3600))
    return pd.DataFrame(rows, columns=["algorithm", "device", "runs", "hours_per_run"])
