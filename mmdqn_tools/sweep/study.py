"""A study's study.json: its table of runs, and where they train."""

import json
import sys
from collections.abc import Container
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from mmdqn_tools import UserError, grouped, runs
from mmdqn_tools.sweep.named import Variant
from mmdqn_tools.sweep.old_study import table_of_commands
from mmdqn_tools.sweep.slurm.cluster import Cluster
from mmdqn_tools.sweep.table import Recipe, Run, Table, enter

FORMAT = 2  # format 1 lists commands, and has no number


@dataclass
class Options:
    """The flags of the sweep itself that hold until a command changes them."""

    parallel: int | None = None
    cluster: Cluster = field(default_factory=Cluster)


@dataclass
class Study:
    table: Table = field(default_factory=dict)
    options: Options = field(default_factory=Options)


def entries_of(table: Table) -> list[dict[str, Any]]:
    """As the file holds the table: one entry for the runs that have one label and one recipe."""
    entries = []
    for (label, recipe), alike in grouped(table, lambda run: (run.label, table[run])).items():
        seeds: dict[str, list[int]] = {}
        for run in alike:
            seeds.setdefault(run.env_id, []).append(run.seed)
        entry = {
            "label": label,
            "script": recipe.variant.script,
            "variant": recipe.variant.label,
            "variant_flags": recipe.variant.words,
            "varied": dict(recipe.point),
            "flags": recipe.flags,
            "seeds": seeds,
        }
        entries.append(entry)
    return entries


def recipe_of(entry: dict[str, Any]) -> Recipe:
    texts = [entry["label"], entry["script"], entry["variant"]]
    texts += [*entry["variant_flags"], *entry["varied"].values(), *entry["flags"]]
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(f"{text!r} is not a text")

    variant = Variant(entry["variant"], entry["script"], tuple(entry["variant_flags"]))
    return Recipe(variant, tuple(entry["varied"].items()), tuple(entry["flags"]))


def table_of_entries(entries: list[dict[str, Any]]) -> Table:
    table = {}
    for entry in entries:
        recipe = recipe_of(entry)
        for env_id, seeds in entry["seeds"].items():
            for seed in seeds:
                table[Run(entry["label"], env_id, int(seed))] = recipe
    return table


def options_of(saved: dict[str, Any]) -> Options:
    cluster = Cluster(**saved["cluster"])
    return Options(saved["parallel"], replace(cluster, sbatch=tuple(cluster.sbatch)))


def read_study(out: Path) -> Study:
    """Empty if the folder has no study.json."""
    path = out / "study.json"
    if not path.exists():
        return Study()

    try:
        saved = json.loads(path.read_bytes())
        number = saved.get("format", 1)
        if number > FORMAT:
            sys.exit(f"error: {path} has format {number}, which is newer than this tool's {FORMAT}")
        if number == 1:
            table = table_of_commands(saved["commands"], out)
        else:
            table = table_of_entries(saved["runs"])
        return Study(table, options_of(saved["options"]))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged ({error!r:.100}). Delete it, and type the whole command.") from error


def update_study(out: Path, rows: Table, dropped: Container[Run], options: Options) -> None:
    """Enter a command's rows. The file is read again, as another sweep may have added its own meanwhile."""
    saved = read_study(out)
    table = {run: recipe for run, recipe in saved.table.items() if run not in dropped}
    enter(table, rows, out)
    if Study(table, options) == saved:
        return

    content = {"format": FORMAT, "options": asdict(options), "runs": entries_of(table)}
    out.mkdir(parents=True, exist_ok=True)
    runs.write_atomically(out / "study.json", json.dumps(content, indent=2).encode())
