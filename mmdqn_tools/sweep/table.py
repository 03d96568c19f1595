"""A study is a table of runs. A row names a run, and holds the script and the flags that train it."""

from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from mmdqn_tools import grouped, runs
from mmdqn_tools.sweep.grid import Point
from mmdqn_tools.sweep.named import Variant


class Run(NamedTuple):
    label: str
    env_id: str
    seed: int

    def folder(self, out: Path) -> Path:
        return out / f"{self.env_id.replace('/', '_')}__{self.label}__{self.seed}"


class Recipe(NamedTuple):
    """How a run is trained. The label stands for the variant and the point."""

    variant: Variant  # its script is the name of one of the five, or a file's path from the study's folder
    point: Point = ()  # of --vary
    flags: tuple[str, ...] = ()  # all that came after --, of which the script takes those that it knows


Table = dict[Run, Recipe]


def script_name(variant: Variant) -> str:
    return Path(variant.script).name.removesuffix(".py")


def is_algorithm(variant: Variant) -> bool:
    """An algorithm is a variant that has its script's name and no flags."""
    return variant.label == script_name(variant) and not variant.words


def label_of(folder: Path) -> str:
    label_and_seed = folder.name.partition("__")[2]
    return label_and_seed.rpartition("__")[0]


def run_folders(out: Path) -> list[Path]:
    return [path for path in runs.find(out, "*__*__*") if path.is_dir()]


def deleted_labels(table: Table, out: Path) -> set[str]:
    """Those without any folder. A study that has no folder at all starts over, and so keeps its labels."""
    labels = {run.label for run in table}
    deleted = labels - {label_of(folder) for folder in run_folders(out)}
    return set() if deleted == labels else deleted


def without(labels: Container[str], table: Table) -> Table:
    return {run: recipe for run, recipe in table.items() if run.label not in labels}


def has_begun(folder: Path) -> bool:
    """Whether a script or Slurm has been given the run, and so its flags."""
    return (folder / "config.json").exists() or (folder / "slurm_job").exists()


def enter(table: Table, rows: Table, out: Path) -> None:
    """Put rows into the table.

    A command that gives a run another recipe corrects a mistake. The correction also reaches the label's other runs
    with that mistake, unless one of them has begun.
    """
    corrections = {}
    for run, recipe in rows.items():
        if run in table and table[run] != recipe:
            corrections[run.label, table[run]] = recipe

    left_out = [run for run in table if run not in rows]
    alike = grouped(left_out, lambda run: (run.label, table[run]))
    for mistake, recipe in corrections.items():
        if not any(has_begun(run.folder(out)) for run in alike[mistake]):
            table.update(dict.fromkeys(alike[mistake], recipe))
    table.update(rows)
