"""What the run folders of a study already hold.

A run is under way once it has a checkpoint, a process or a place in Slurm's queue, or has finished.
"""

import functools
import shutil
from collections.abc import Callable, Container
from pathlib import Path
from typing import NamedTuple

from mmdqn_tools import grouped, runs
from mmdqn_tools.sweep.job import saved_config
from mmdqn_tools.sweep.slurm.queue import queue, slurm_id
from mmdqn_tools.sweep.table import label_of, run_folders
from mmdqn_tools.versions import version_of


class Past(NamedTuple):
    """What a folder already has."""

    folder: Path
    record: runs.Config  # its config, or its plan until it has trained
    version: str
    is_under_way: bool


Pasts = dict[Path, Past]


def read_past(folder: Path, queued_tasks: Callable[[], Container[str]]) -> Past | None:
    config = saved_config(folder)
    has_checkpoint = (folder / "checkpoint.pt").exists()
    if config and (config["finished"] or has_checkpoint):
        return Past(folder, config, version_of(folder, config), is_under_way=True)

    record = runs.read_plan(folder) or config
    if not record:
        return None
    is_under_way = bool(runs.is_locked(folder))
    task = slurm_id(folder)
    if task and not is_under_way:
        is_under_way = task in queued_tasks()
    return Past(folder, record, version_of(folder, record), is_under_way)


def read_pasts(out: Path) -> Pasts:
    """Of every run folder, as those that a command does not name count too."""

    @functools.cache
    def queued_tasks() -> Container[str]:
        return queue(out) if shutil.which("squeue") else ()

    pasts = {}
    for folder in run_folders(out):
        past = read_past(folder, queued_tasks)
        if past:
            pasts[folder] = past
    return pasts


def under_way_by_label(pasts: Pasts) -> dict[str, list[Past]]:
    under_way = [past for past in pasts.values() if past.is_under_way]
    return grouped(under_way, lambda past: label_of(past.folder))
