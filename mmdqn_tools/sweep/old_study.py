"""Read the study.json of version 0.2.0, which lists the study's commands in place of its runs."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdqn_tools.sweep.flags import spelled_name
from mmdqn_tools.sweep.grid import Point, label_of_point, values_of
from mmdqn_tools.sweep.loading import as_stored, file_named
from mmdqn_tools.sweep.named import Variant, read_variants
from mmdqn_tools.sweep.request import env_ids
from mmdqn_tools.sweep.table import Recipe, Run, Table, enter


def variants_of(command: dict[str, Any], out: Path) -> list[Variant]:
    """A script's path is as it was typed, so it is taken from the current folder."""
    typed = [Variant(file_named(name).stem, name) for name in command["algorithms"]]
    typed += read_variants(command["variants"])
    return [variant._replace(script=as_stored(variant.script, out)) for variant in typed]


def possible_points(variant: Variant, vary: Sequence[str], labels: Sequence[str], out: Path) -> list[Point]:
    """The points whose labels begin one of the command's. Those tell which flags the script took, without importing it."""
    points: list[Point] = [()]
    for entry in vary:
        for shorter, value in itertools.product(list(points), values_of(entry)):
            point = (*shorter, (spelled_name(entry), value))
            beginning = label_of_point(variant.label, point, out)
            if any(label.startswith(beginning) for label in labels):
                points.append(point)
    return points


def rows_of(command: dict[str, Any], out: Path) -> Table:
    labels = command["labels"]
    recipes = {}
    for variant in variants_of(command, out):
        for point in possible_points(variant, command["vary"], labels, out):
            label = label_of_point(variant.label, point, out)
            if label in labels:
                recipes[label] = Recipe(variant, point, tuple(command["flags"]))

    unexplained = set(labels) - recipes.keys()
    if unexplained:
        raise ValueError(f"no script is known for the label {min(unexplained)}")

    runs = itertools.product(recipes, env_ids(command["games"]), command["seeds"])
    return {Run(label, env_id, seed): recipes[label] for label, env_id, seed in runs}


def table_of_commands(commands: Sequence[dict[str, Any]], out: Path) -> Table:
    """The oldest command comes first."""
    table: Table = {}
    for command in commands:
        enter(table, rows_of(command, out), out)
    return table
