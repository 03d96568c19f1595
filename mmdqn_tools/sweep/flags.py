"""Read the scripts' flags from a sweep's command line."""

import difflib
import glob
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Script flags that the sweep sets, and the sweep's own flag for each.
RESERVED = {"env_id": "--games", "seed": "--seeds", "run_dir": "--out", "exp_name": "--variants"}
ACCEPT = "accept_code_change"  # the sweep has this flag too
NONE_TAKES = "none of these algorithms takes"

Flags = dict[str, list[str]]  # a flag's name in Args, and the words that set it
Ablations = dict[str, dict[str, list[str]]]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def suggestion(word: str, choices: Iterable[str]) -> str:
    return "".join(f" (nearest: {match})" for match in difflib.get_close_matches(word, list(choices), n=1, cutoff=0.4))


def refuse_repeats(what: str, values: Iterable[object]) -> None:
    if repeated := [str(value) for value, count in Counter(values).items() if count > 1]:
        sys.exit(f"error: {what} names {', '.join(repeated)} more than once")


@contextmanager
def blamed_on(label: str) -> Iterator[None]:
    """Say which variant an error is about."""
    try:
        yield
    except SystemExit as refusal:
        sys.exit(f"{refusal.code} (for {label})")


def field_of(word: str) -> str:
    return word.removeprefix("--").partition("=")[0].replace("-", "_")


def field_name(word: str, defaults: dict[str, Any], unknown: str = NONE_TAKES) -> str:
    """The field that a flag sets, however it is spelled."""
    name = field_of(word)
    if isinstance(defaults.get(name.removeprefix("no_")), bool):
        name = name.removeprefix("no_")
    if name in RESERVED:
        sys.exit(f"error: the sweep sets {flag(name)} for each run; use its {RESERVED[name]}")
    if name == ACCEPT:
        sys.exit(f"error: {flag(name)} is a flag of the sweep itself, so it goes before --")
    if name not in defaults:
        sys.exit(f"error: {unknown} {flag(name)}{suggestion(flag(name), map(flag, defaults))}")
    return name


def group_flags(words: Sequence[str], defaults: dict[str, Any], unknown: str = NONE_TAKES, inherited: bool = False) -> Flags:
    """`unknown` begins the refusal of a flag that is not among the defaults. One inherited from a study is dropped."""
    groups: list[list[str]] = []
    for word in words:
        if word.startswith("--"):
            groups.append([word])
        elif groups:
            groups[-1].append(word)
        else:
            sys.exit(f"error: expected a script's flag after --, not {word!r}")
    if inherited:
        groups = [group for group in groups if {field_of(group[0]), field_of(group[0]).removeprefix("no_")} & defaults.keys()]
    return {field_name(group[0], defaults, unknown): group for group in groups}  # the last one counts, as in the scripts


def in_label(name: str, value: str, out: Path) -> str:
    """A label goes into every table, and a folder's name may be a user's. So a path gives its file's name and a checksum."""
    flat = value.replace("/", "_")  # which the folders of a study from version 0.1.0 go on using
    if "/" not in value or re.fullmatch(r"[\d.]+/[\d.]+", value) or any(out.glob(f"*+{name}={glob.escape(flat)}[+_]*")):
        return flat
    return f"{Path(value).name}-{zlib.crc32(value.encode()):08x}"


def group_ablations(vary: Sequence[str], defaults: dict[str, Any], out: Path) -> Ablations:
    """For each varied field, its values as a label has them, and the words that set each."""
    refuse_repeats("--vary", [flag(field_name(entry, defaults)) for entry in vary])
    ablations: Ablations = {}
    for entry in vary:
        name, values = field_name(entry, defaults), [value.strip() for value in entry.partition("=")[2].split(",")]
        if "" in values:
            sys.exit(f"error: --vary takes FLAG=VALUE,VALUE, as in memory-size=1,5,10, not {entry!r}")
        refuse_repeats(f"--vary {entry}", values)
        if isinstance(defaults[name], tuple | list):
            ablations[name] = {value: [flag(name), *value.split()] for value in values}
        elif not isinstance(defaults[name], bool):
            ablations[name] = {value: [flag(name), value] for value in values}
        elif {value.lower() for value in values} <= {"true", "false"}:
            ablations[name] = {value: [flag(name if value.lower() == "true" else f"no_{name}")] for value in values}
        else:
            sys.exit(f"error: --vary {entry}: {flag(name)} is true or false")
        ablations[name] = {in_label(name, value, out): words for value, words in ablations[name].items()}
    return ablations
