"""The points of --vary, and their labels."""

import glob
import itertools
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from mmdqn_tools import runs
from mmdqn_tools.sweep.flags import Kind, Kinds, flag, refuse_repeats, settable_field

Grid = dict[str, list[str]]  # the values of each varied field
Point = tuple[tuple[str, str], ...]  # one value of each, as in (("memory_size", "5"),)


def values_of(entry: str) -> list[str]:
    """Those of FLAG=VALUE,VALUE."""
    listed = entry.partition("=")[2]
    return [value.strip() for value in listed.split(",")]


def read_grid(vary: Sequence[str], kinds: Kinds) -> Grid:
    names = [settable_field(entry, kinds) for entry in vary]
    refuse_repeats("--vary", map(flag, names))

    grid = {}
    for name, entry in zip(names, vary, strict=True):
        values = values_of(entry)
        if "" in values:
            sys.exit(f"error: --vary takes FLAG=VALUE,VALUE, as in memory-size=1,5,10, not {entry!r}")
        refuse_repeats(f"--vary {entry}", values)
        are_booleans = all(value.lower() in ("true", "false") for value in values)
        if kinds[name] is Kind.SWITCH and not are_booleans:
            sys.exit(f"error: --vary {entry}: {flag(name)} is true or false")
        grid[name] = values
    return grid


def points_of(grid: Grid) -> Iterator[Point]:
    """Every combination. An empty grid has one point, which sets nothing."""
    for values in itertools.product(*grid.values()):
        yield tuple(zip(grid, values, strict=True))


def words_of_point(point: Point, kinds: Kinds) -> list[str]:
    words = []
    for name, value in point:
        values = value.split() if kinds.get(name) is Kind.VALUES else [value]
        words += [flag(name), *values]
    return words


def value_in_label(name: str, value: str, out: Path) -> str:
    """A label goes into every table, and a path may hold a user's name. So it gives its file's name and a checksum."""
    flat = value.replace("/", "_")
    is_fraction = re.fullmatch(r"[\d.]+/[\d.]+", value)
    if "/" not in value or is_fraction:
        return flat
    if runs.find(out, f"*+{name}={glob.escape(flat)}[+_]*"):  # as version 0.1.0 named the folders
        return flat
    return f"{Path(value).name}-{zlib.crc32(value.encode()):08x}"


def label_of_point(variant: str, point: Point, out: Path) -> str:
    """As in mm_dqn_atari+memory_size=5."""
    settings = [f"{name}={value_in_label(name, value, out)}" for name, value in point]
    return "+".join([variant, *settings])
