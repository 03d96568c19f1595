"""Fit the plan to what --out already holds: each run keeps its flags and its code, and each label its version.

A run is under way once it has a checkpoint, a process or a place in Slurm's queue, or has finished. A label that has no such
run takes the script as it is now, so a script that crashed at its start can simply be mended.
"""

import dataclasses
import functools
import json
import shlex
import shutil
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmdqn_tools import ALGORITHMS, runs
from mmdqn_tools.sweep.flags import ACCEPT, RESERVED, flag
from mmdqn_tools.sweep.job import Code, Job, saved_config, saved_plan
from mmdqn_tools.sweep.slurm.queue import queue, slurm_id

WAYS_ON = f"To train the script as it is now, use another label or --out, delete the label's runs, or pass {flag(ACCEPT)}."

Version = tuple[str, str]  # a script's name, and a name that hashes share if they train alike


class Past(NamedTuple):
    """The code that a folder's run goes on with."""

    script: str
    hash: str | None  # None if it was not recorded

    @property
    def version(self) -> Version:
        return self.script, runs.version_of(self.script, self.hash)


def has_trained(folder: Path) -> bool:
    return (folder / "checkpoint.pt").exists() or bool(saved_config(folder).get("finished"))


def past_of(folder: Path, now: Code) -> Past | None:
    config, planned = saved_config(folder), saved_plan(folder)
    if planned and not (config and has_trained(folder)):
        return Past(planned["script"], planned["script_hash"])
    if not config:
        return None
    script, recorded = config["script"], config.get("script_hash")
    if config["format_version"] == 1:  # its hash, if it has one, leaves out the modules
        copy = folder / "code" / str(planned.get("script_hash")) / f"{script}.py"
        if copy.is_file() and recorded in (None, runs.file_hash(copy)):
            recorded = planned["script_hash"]
        elif recorded == runs.file_hash(now.path) or (recorded is None and script not in ALGORITHMS):
            recorded = now.hash
    return Past(script, recorded)


def kept_code(folder: Path, past: Past, now: Code) -> Code:
    copy = runs.kept_script(folder, {"script": past.script, "script_hash": past.hash})
    if copy and copy.parent != folder:
        return Code(copy, runs.read_code(copy), is_kept=True)
    if copy and len(now.files) == 1:  # format 1 keeps no modules, and the script under a name that cannot continue the run
        path = folder / "code" / str(past.hash) / f"{past.script}.py"
        return Code(path, {path.name: copy.read_bytes()}, is_kept=True)
    sys.exit(f"error: {now.path.name} has changed since the run in {folder} began, and it lacks a whole copy. {WAYS_ON}")


def with_own_defaults(job: Job) -> Job:
    """For a run of other code, whose defaults and flags may differ from those of the script as it is now."""
    config, planned = saved_config(job.folder), saved_plan(job.folder)
    if config and not config["finished"] and (unknown := job.flags.keys() - config["args"].keys()):
        sys.exit(f"error: the code that began the run in {job.folder} does not take {flag(min(unknown))}. {WAYS_ON}")
    given = {*job.flags, *planned.get("flags", ()), *RESERVED}
    own = {name: value for name, value in (config or planned)["args"].items() if name in job.defining and name not in given}
    return dataclasses.replace(job, settings=job.settings | own)


def refuse_other_experiment(job: Job) -> None:
    if not (saved := saved_config(job.folder)):
        return
    if saved["script"] != (name := job.code.path.stem):
        sys.exit(f"error: {job.folder} holds a run of {saved['script']}, not of {name}. Use another label or --out.")
    # Compared as config.json holds them: a tuple as a list, and a Path as text.
    old, new = json.loads(json.dumps([job.defining | saved["args"], job.settings], default=str))
    if changed := [name for name in job.defining if new[name] != old[name]]:
        flags = ", ".join(f"{flag(name)} {old[name]} (now {new[name]})" for name in changed)
        sys.exit(f"error: the run in {job.folder} was started with {flags}. Restore that, or use another --out.")


def refuse_lost_checkpoints(jobs: Sequence[Job]) -> None:
    lost = []
    for job in jobs:
        saved = {} if job.checkpoint.exists() else saved_config(job.folder)
        if saved.get("global_step") and not saved["finished"] and not job.checkpoint.exists():  # it may be training just now
            lost.append(f"  {job.folder} (step {saved['global_step']:,})")
    if lost:
        advice = "Nothing was started. Put each checkpoint back or, to start a run over, delete its folder."
        sys.exit("\n".join([f"error: the checkpoint.pt of {len(lost)} unfinished run(s) is gone:", *lost, advice]))


def versions_under_way(codes: dict[str, Code], out: Path) -> dict[str, dict[Version, Path]]:
    """For each label, a run of each version. Runs that this command does not name count too."""
    queued = functools.cache(lambda: queue(out) if shutil.which("squeue") else {})
    found: dict[str, dict[Version, Path]] = defaultdict(dict)
    for folder in sorted(out.glob("*__*__*")):
        label = folder.name.partition("__")[2].rpartition("__")[0]
        if label in codes and (past := past_of(folder, codes[label])) and past.version not in found[label]:
            if has_trained(folder) or runs.is_locked(folder) or (slurm_id(folder) and slurm_id(folder) in queued()):
                found[label][past.version] = folder
    return found


def refuse_to_mix(job: Job, folder: Path) -> None:
    past = past_of(folder, job.code)
    assert past
    copy = folder / "code" / str(past.hash) / f"{past.script}.py"
    with_copy = f" To add runs of the earlier code, name its copy as the script: {shlex.quote(str(copy))}" * copy.is_file()
    sys.exit(
        f"error: {job.folder.name} would mix two versions under the label {job.label!r}: {folder.name} has {past.script} "
        f"{past.version[1]}, and {job.code.path.name} is now {job.code.hash}. {WAYS_ON}{with_copy}"
    )


def with_its_code(job: Job, versions: dict[Version, Path], kept: dict[Past, Code], accept_change: bool) -> Job:
    """`versions` are those of its label, and `kept` has the copies that have been read so far."""
    past = past_of(job.folder, job.code)
    now = Past(job.code.path.stem, job.code.hash)
    is_of_other_code = past and past.script == now.script and past.version != now.version and past.version in versions
    if past and is_of_other_code and job.finished():
        job = with_own_defaults(job)
    elif accept_change:
        job = dataclasses.replace(job, flags=job.flags | ({ACCEPT: [flag(ACCEPT)]} if ACCEPT in job.settings else {}))
    elif past and is_of_other_code:
        kept[past] = kept.get(past) or kept_code(job.folder, past, job.code)
        job = dataclasses.replace(with_own_defaults(job), code=kept[past])
    refuse_other_experiment(job)
    if versions and now.version not in versions and not (accept_change or is_of_other_code):
        refuse_to_mix(job, next(iter(versions.values())))
    return job


def continued(jobs: Sequence[Job], out: Path, accept_change: bool) -> list[Job]:
    """The jobs, each with the code that it is to run."""
    refuse_lost_checkpoints(jobs)
    codes = {job.label: job.code for job in jobs}
    under_way = versions_under_way(codes, out)
    kept: dict[Past, Code] = {}
    fitted = [with_its_code(job, under_way[job.label], kept, accept_change) for job in jobs]
    changed = [label for label, now in codes.items() if under_way[label].keys() - {Past(now.path.stem, now.hash).version}]
    if changed and not accept_change:
        print(
            f"note: the runs of {', '.join(changed)} keep their own code, as the script has changed. {WAYS_ON}",
            file=sys.stderr,
        )
    return fitted
