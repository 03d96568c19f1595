"""Each algorithm's hyper-parameters: their table, and a note on each that differs where the labels do not say so."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from mmdqn_tools.report.labels import default_label
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.result import Result, grouped
from mmdqn_tools.report.select import protocols
from mmdqn_tools.report.select.screening import NOT_SETTINGS, is_file

Values = dict[str, list[Any]]  # each flag's distinct values among an algorithm's runs


def parsed(value: Any) -> Any:
    """CleanRL keeps each value as text, and its 1 is our 1.0."""
    if isinstance(value, list):
        return " ".join(map(str, value))
    if isinstance(value, str):
        for number in (int, float):
            with contextlib.suppress(ValueError):
                return number(value)
        return {"True": True, "False": False, "None": None}.get(value, value)
    return value


def values_of(runs: Sequence[Result]) -> Values:
    values: Values = {}
    for run in runs:
        flags = {name: value for name, value in run.settings.items() if name not in {*NOT_SETTINGS, "env_id"}}
        for name, value in (flags | {part: protocols.has(run, part) for part in protocols.WORDS}).items():
            if parsed(value) not in values.setdefault(name, []):
                values[name].append(parsed(value))
    for name, distinct in values.items():
        if len(distinct) > 1 and all(is_file(name, value) for value in distinct):
            values[name] = ["several files"]
    return values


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


def label_says(flag: str, values: Sequence[Any], label: str) -> bool:
    """By the flag's name, as in 'mm_dqn_atari+memory_size=5', or by its value, as in 'hard_copy_2000'."""
    if re.search(rf"(?<![a-z]){flag.replace('_', '[-_ ]')}(?![a-z])", label, re.IGNORECASE):
        return True
    own_words = re.split(r"\+\w+=", label)[0].casefold()  # what follows are the values of other flags
    tokens = re.findall(r"\d[\d,]*(?:\.\d+)?(?:e-?\d+)?|[a-z]+", own_words)
    said = {in_words(parsed(token.replace(",", ""))) for token in tokens}
    return all(not isinstance(value, bool) and in_words(value).casefold() in said for value in values)


def learns_from_rollouts(values: Values) -> bool:
    """The two families, this one and the one that learns from a replay buffer, are tuned apart."""
    return "num_steps" in values or values.get("script") == ["pqn_atari"]


def note_differences(family: Mapping[str, Values], labels: Mapping[str, str], notes: list[str]) -> None:
    """Protocols have notes of their own."""
    flags = dict.fromkeys(flag for values in family.values() for flag in values)
    for flag in (flag for flag in flags if flag not in {"script", *protocols.WORDS}):
        unexplained: dict[str, list[str]] = {}
        for name, values in family.items():
            names = {name, labels[name]} - ({default_label(name)} - {name})
            if flag in values and not any(label_says(flag, values[flag], label) for label in names):
                unexplained.setdefault(in_words(cell(values[flag])), []).append(name)
        if len(unexplained) > 1:
            sides = "; ".join(f"{value} in {', '.join(names)}" for value, names in unexplained.items())
            notes.append(Note(f"{flag} differs between algorithms: {sides}.", "flags that differ between algorithms"))


def settings_table(results: Sequence[Result], labels: Mapping[str, str], notes: list[str]) -> pd.DataFrame:
    """Flags × algorithms, in the order of `labels`. It is empty if all runs come from CSV files."""
    runs = grouped((run for run in results if run.settings), lambda run: run.algorithm)
    algorithms = {name: values_of(runs[name]) for name in labels if name in runs}
    for rollouts in (False, True):
        family = {name: values for name, values in algorithms.items() if learns_from_rollouts(values) == rollouts}
        note_differences(family, labels, notes)
    used = dict.fromkeys(flag for values in algorithms.values() for flag in values if values[flag] != [None])
    flags = sorted(used, key=lambda flag: (flag != "script", flag in protocols.WORDS))
    rows = [[flag, *(cell(values.get(flag, [])) for values in algorithms.values())] for flag in flags]
    return pd.DataFrame(rows, columns=["setting", *algorithms], dtype=object)
