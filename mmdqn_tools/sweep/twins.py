"""Keep a study from training one run under two labels, as a --vary that includes the default would.

Two labels are twins if they have the same version of the code and the same flags. The runs go to the earlier one.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mmdqn_tools import runs
from mmdqn_tools.sweep.flags import ACCEPT, spelled_name, split_flags, words_of
from mmdqn_tools.sweep.history import Past, Pasts
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.table import Recipe, Run, Table, has_begun, label_of
from mmdqn_tools.versions import versions_of


class Experiment(NamedTuple):
    """All that decides a run's result, besides its game and its seed."""

    version: str
    flags: str  # those that define a run, as JSON


class Known(NamedTuple):
    """A run that the study has, or that this command gives it."""

    run: Run
    settings: dict[str, Any]  # as config.json holds them
    recipe: Recipe | None  # None for a folder that study.json does not list


class Twin(NamedTuple):
    """The run that stands for another label's."""

    run: Run
    recipe: Recipe | None


def experiment_of(version: str, settings: dict[str, Any], defining: dict[str, Any]) -> Experiment:
    """A flag that an earlier release did not record has its default."""
    names = defining.keys() - {"env_id", "seed"}
    text = json.dumps({name: settings.get(name, defining[name]) for name in names}, default=str)
    values = json.loads(text, parse_int=float)  # so that 1 and 1.0 are one value
    return Experiment(version, json.dumps(values, sort_keys=True))


def own_names(recipe: Recipe | None) -> set[str]:
    """The fields that the label stands for."""
    if recipe is None:
        return set()
    names = {name for name, _ in recipe.point}
    for group in split_flags(recipe.variant.words):
        name = spelled_name(group[0])
        names |= {name, name.removeprefix("no_")}
    return names


def agree_in_own_flags(first: Known, second: Known) -> bool:
    """A label may stand for a flag that defines no run, as in --vary cuda-graphs=true,false. That sets it apart too."""
    names = own_names(first.recipe) | own_names(second.recipe)
    return all(first.settings.get(name) == second.settings.get(name) for name in names)


class Register:
    """The known runs, by their experiments, in the order in which the study got them."""

    def __init__(self) -> None:
        self.runs: dict[Experiment, dict[Run, Known]] = defaultdict(dict)
        self.first_of_label: dict[Experiment, dict[str, Known]] = defaultdict(dict)
        self.on_game: dict[tuple[str, str], set[Experiment]] = defaultdict(set)  # by label and env_id

    def add(self, known: Known, experiment: Experiment) -> None:
        run = known.run
        self.runs[experiment][run] = known
        self.first_of_label[experiment].setdefault(run.label, known)
        self.on_game[run.label, run.env_id].add(experiment)

    def twin_of(self, new: Known, experiment: Experiment, is_new_label: bool) -> Twin | None:
        """Another label's run that is this one.

        A new label also hands over the runs that its twin lacks, or a report would show each with a part of them.
        """
        others = [known for label, known in self.first_of_label[experiment].items() if label != new.run.label]
        twins = [known for known in others if agree_in_own_flags(known, new)]

        for twin in twins:
            run = new.run._replace(label=twin.run.label)
            if run in self.runs[experiment]:
                return Twin(run, self.runs[experiment][run].recipe)
        if not is_new_label:
            return None

        for twin in twins:
            run = new.run._replace(label=twin.run.label)
            has_other_experiments = self.on_game[run.label, run.env_id] - {experiment}
            if twin.recipe is not None and not has_other_experiments:
                return Twin(run, twin.recipe)
        return None


def enter_past(register: Register, past: Past, table: Table, defining_of: dict[str, dict[str, Any]]) -> None:
    settings = past.record["args"]
    run = Run(label_of(past.folder), str(settings.get("env_id")), settings.get("seed"))
    is_from_a_sweep = run.folder(past.folder.parent) == past.folder  # a script's own folders end in a time
    is_wanted = past.is_under_way or run in table
    if not (is_from_a_sweep and is_wanted):
        return

    version = " then ".join(versions_of(past.folder, past.record))  # a run of changed code equals no other
    experiment = experiment_of(version, settings, defining_of.get(version, {}))
    register.add(Known(run, settings, table.get(run)), experiment)


def with_free_flags_of(job: Job, recipe: Recipe) -> Recipe:
    """The twin's recipe, with those of the job's flags that define no run, such as --save-every."""
    left_out = {*job.defining, ACCEPT, "stop_at"}
    free = {name: words for name, words in job.flags.items() if name not in left_out}
    kept = {}
    for group in split_flags(recipe.flags):
        name = spelled_name(group[0])
        if name not in free and name.removeprefix("no_") not in free:
            kept[name] = group
    return recipe._replace(flags=tuple(words_of(kept | free)))


def find_twins(jobs: Sequence[Job], rows: Table, table: Table, pasts: Pasts) -> dict[Run, Twin]:
    """The runs that are not to be trained, each with the run that stands for it. One that has begun goes on."""
    fresh: dict[Path, Job] = {job.folder: job for job in jobs if not has_begun(job.folder)}
    if not fresh:
        return {}
    defining_of = {job.code.version: job.defining for job in fresh.values()}
    old_labels = {run.label for run in table} | {label_of(folder) for folder in pasts}

    register = Register()
    all_rows = table | rows
    for past in pasts.values():
        if past.folder not in fresh:
            enter_past(register, past, all_rows, defining_of)

    of_old_labels = [job for job in fresh.values() if job.label in old_labels]
    of_new_labels = [job for job in fresh.values() if job.label not in old_labels]
    twins = {}
    for job in of_old_labels + of_new_labels:
        known = Known(job.run, runs.as_recorded(job.settings), rows[job.run])
        experiment = experiment_of(job.code.version, job.settings, job.defining)
        twin = register.twin_of(known, experiment, is_new_label=job.label not in old_labels)
        if twin is None:
            register.add(known, experiment)
        elif twin.recipe is None:
            twins[job.run] = twin
        else:
            twins[job.run] = Twin(twin.run, with_free_flags_of(job, twin.recipe))
    return twins


def with_twins(rows: Table, twins: dict[Run, Twin]) -> Table:
    """The rows, with each twin in the place of the run that it stands for."""
    result: Table = {}
    for run, recipe in rows.items():
        twin = twins.get(run)
        if twin is None:
            result[run] = recipe
        elif twin.recipe is not None:
            result.setdefault(twin.run, twin.recipe)
    return result
