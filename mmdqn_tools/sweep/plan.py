"""Turn rows of the table into jobs, with the scripts as they are now. Each script checks its own flags."""

import contextlib
import dataclasses
import io
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tyro

from mmdqn_tools import grouped, runs
from mmdqn_tools.sweep.flags import Flags, blamed_on, checked_flags, flags_taken, words_of
from mmdqn_tools.sweep.grid import words_of_point
from mmdqn_tools.sweep.job import FRAME_BYTES, Job, Needs
from mmdqn_tools.sweep.loading import Script, Scripts
from mmdqn_tools.sweep.table import Recipe, Run, Table

LONGEST_FOLDER_NAME = 255  # bytes
PROCESS_BYTES = 0.7e9  # a run without its emulators, its buffer and any stored copies
EMULATOR_BYTES = 0.05e9


def own_flags(label: str, recipe: Recipe, script: Script) -> Flags:
    """Those that the label stands for: its variant's, and those of its point of --vary."""
    words = [*recipe.variant.words, *words_of_point(recipe.point, script.kinds)]
    with blamed_on(label):
        return checked_flags(words, script.kinds, f"{script.code.name} does not take")


def all_flags(label: str, recipe: Recipe, script: Script) -> Flags:
    """A label's own flags overrule those that it inherits from the study."""
    return flags_taken(recipe.flags, script.kinds) | own_flags(label, recipe, script)


def parse_flags(label: str, flags: Flags, script: Script) -> Any:
    """Return the script's Args."""
    words = [*words_of(flags), "--exp-name", label]
    return tyro.cli(script.module.Args, args=words, prog=label)


def defining_flags(script: Script) -> dict[str, Any]:
    """Those that may not change when a run is resumed, with their defaults."""
    free = runs.FREE_FLAGS.union(getattr(script.module, "FREE_FLAGS", ()))
    return {name: value for name, value in script.defaults.items() if name not in free}


def memory_needs(script: Script, args: Any) -> Needs:
    """Whatever a script's own estimate has beyond its process and its buffer lies on the training device."""
    buffer_size = getattr(args, "buffer_size", 0)
    process = PROCESS_BYTES + getattr(args, "num_envs", 1) * EMULATOR_BYTES
    filled = min(buffer_size, args.total_timesteps) * FRAME_BYTES

    tensors = 0.0
    if hasattr(script.module, "memory_needed"):
        peak = script.module.memory_needed(args)
        if isinstance(peak, float):  # before version 0.1.0 it was a tuple
            tensors = max(peak - process - filled, 0)
    return Needs(process, tensors, buffer_size * FRAME_BYTES, filled)


def check_with_script(script: Script, args: Any, alike: Sequence[Run]) -> tuple[str, ...]:
    """Have the script check the flags, each game, and the lowest and highest seed. Return its distinct warnings."""
    env_ids = dict.fromkeys(run.env_id for run in alike)
    seeds = sorted(run.seed for run in alike)

    printed = io.StringIO()
    with blamed_on(args.exp_name), contextlib.redirect_stderr(printed):
        for env_id, seed in itertools.product(env_ids, {seeds[0], seeds[-1]}):
            script.module.check_args(dataclasses.replace(args, env_id=env_id, seed=seed))

    lines = [line.removeprefix("warning: ") for line in printed.getvalue().splitlines() if line]
    return tuple(dict.fromkeys(lines))


def folder_of(run: Run, out: Path) -> Path:
    folder = run.folder(out)
    if len(folder.name.encode()) > LONGEST_FOLDER_NAME:
        sys.exit(f"error: the label {run.label!r} is too long for a folder's name")
    return folder


def jobs_of(alike: Sequence[Run], recipe: Recipe, scripts: Scripts, stop_at: int | None) -> list[Job]:
    """For runs with one label and one recipe."""
    label = alike[0].label
    script = scripts.load(label, recipe.variant)
    flags = all_flags(label, recipe, script)
    if stop_at is not None:
        if "stop_at" not in script.kinds:  # it alone would train to the end
            sys.exit(f"error: {script.code.name} has no --stop-at; sweep it on its own, or copy a newer script")
        flags["stop_at"] = ["--stop-at", str(stop_at)]

    args = parse_flags(label, flags, script)
    warnings = check_with_script(script, args, alike)
    template = Job(
        code=script.code,
        format_version=getattr(script.module, "FORMAT_VERSION", 1),
        settings=dataclasses.asdict(args),
        flags=flags,
        folder=scripts.out,
        needs=memory_needs(script, args),
        defining=defining_flags(script),
        warnings=warnings,
    )

    jobs = []
    for run in alike:
        folder = folder_of(run, scripts.out)
        settings = template.settings | {"env_id": run.env_id, "seed": run.seed, "run_dir": str(folder)}
        jobs.append(dataclasses.replace(template, settings=settings, folder=folder))
    return jobs


def places(values: Sequence[object]) -> dict[object, int]:
    """The order in which the values first appear."""
    return {value: place for place, value in enumerate(dict.fromkeys(values))}


def plan(rows: Table, scripts: Scripts, stop_at: int | None = None) -> list[Job]:
    """A job for each row, seed by seed and game by game, so that a partial study is already comparable."""
    jobs = []
    for alike in grouped(rows, lambda run: (run.label, rows[run])).values():
        jobs += jobs_of(alike, rows[alike[0]], scripts, stop_at)

    seeds = places([run.seed for run in rows])
    games = places([run.env_id for run in rows])
    return sorted(jobs, key=lambda job: (seeds[job.run.seed], games[job.run.env_id]))
