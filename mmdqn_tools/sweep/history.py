"""Fit the plan to what --out already holds: a label keeps one version of its code and one set of flags.

A run is under way once it has a checkpoint, a process or a place in Slurm's queue, or has finished. A label that has no such
run takes the script as it is now, so a script that crashed at its start can simply be mended.
"""

import dataclasses
import functools
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmdqn_tools import grouped, runs
from mmdqn_tools.sweep.flags import ACCEPT, RESERVED, flag
from mmdqn_tools.sweep.job import PER_RUN, Job, saved_config
from mmdqn_tools.sweep.slurm.queue import queue, slurm_id
from mmdqn_tools.versions import Code, diff_command, kept_code, setups_of, version_of

WAYS_ON = f"To train the script as it is now, use another label or --out, delete the label's runs, or pass {flag(ACCEPT)}."


class Past(NamedTuple):
    """What a folder already has."""

    folder: Path
    record: runs.Config  # its config, or its plan until it has trained
    version: str
    is_under_way: bool


def label_of(folder: Path) -> str:
    return folder.name.partition("__")[2].rpartition("__")[0]


def read_pasts(labels: set[str], out: Path) -> dict[Path, Past]:
    """Runs that this command does not name count too."""
    queued = functools.cache(lambda: queue(out) if shutil.which("squeue") else {})
    pasts = {}
    for folder in sorted(path for path in out.glob("*__*__*") if label_of(path) in labels):
        config = saved_config(folder)
        has_trained = config and (config["finished"] or (folder / "checkpoint.pt").exists())
        if record := config if has_trained else runs.read_plan(folder) or config:
            is_under_way = has_trained or runs.is_locked(folder) or (slurm_id(folder) and slurm_id(folder) in queued())
            pasts[folder] = Past(folder, record, version_of(folder, record), bool(is_under_way))
    return pasts


def with_own_defaults(job: Job, past: Past) -> Job:
    """For a run of other code, whose defaults and flags may differ from those of the script as it is now."""
    recorded = past.record["args"]
    if past.record.get("finished") is False and (unknown := job.flags.keys() - recorded.keys()):
        sys.exit(f"error: the code that began the run in {job.folder} does not take {flag(min(unknown))}. {WAYS_ON}")
    given = {*job.flags, *runs.read_plan(job.folder).get("flags", ()), *RESERVED}
    own = {name: value for name, value in recorded.items() if name in job.defining and name not in given}
    return dataclasses.replace(job, settings=job.settings | own)


def accepting(job: Job) -> Job:
    return dataclasses.replace(job, flags=job.flags | {ACCEPT: [flag(ACCEPT)]}) if ACCEPT in job.settings else job


def with_its_code(job: Job, past: Past, accept_change: bool) -> Job:
    """For a run of a version that is under way."""
    is_same = job.code.has_version(past.version)
    if past.record.get("finished"):
        return job if is_same else with_own_defaults(job, past)
    if accept_change:
        return accepting(job)
    *earlier, _ = setups_of(past.record)
    if earlier and earlier[-1].get("until_step") == past.record["global_step"]:
        # No checkpoint has been written since a change was accepted, so the run may go on with the code before or after it.
        job = accepting(job)
        is_same = is_same or job.code.has_version(version_of(job.folder, earlier[-1]))
    if is_same and b"CODE_VERSION" in job.code.files[job.code.file_name]:  # a copy of an earlier release judges by its bytes
        return job
    kept = kept_code(job.folder, past.record)
    if kept and (kept.path.parent != job.folder or len(job.code.files) == 1):  # format 1 keeps no modules
        if kept.hash != job.code.hash:
            return dataclasses.replace(with_own_defaults(job, past), code=kept, is_kept=True)
    elif not is_same:
        sys.exit(f"error: {job.code.file_name} has changed, and the run in {job.folder} lacks a whole copy. {WAYS_ON}")
    return job


def refuse_to_mix(job: Job, other: Past) -> None:
    lines = [f"error: {job.folder.name} would mix two versions under the label {job.label!r}: see {other.folder.name}."]
    if kept := kept_code(other.folder, other.record):
        lines.append(f"This shows the change: {diff_command(kept, job.code)}")
    lines.append(WAYS_ON)
    if kept and kept.path.name == kept.file_name:
        lines.append(f"To add runs of the earlier code, name its copy as the script: {shlex.quote(str(kept.path))}")
    sys.exit("\n".join(lines))


def refuse_other_flags(job: Job, others: Sequence[Past]) -> None:
    """A run that has started answers to its own flags, and any other to its label's."""
    if saved := saved_config(job.folder):
        if saved["script"] != job.code.name:
            sys.exit(f"error: {job.folder} holds a run of {saved['script']}, not of {job.code.name}. Use another label.")
        if changes := job.changes_from(job.defining | saved["args"]):
            sys.exit(f"error: the run in {job.folder} was started with {changes}. Restore that, or use another --out.")
    elif others and all(job.changes_from(other.record["args"], but=PER_RUN) for other in others):
        first = f"{others[0].folder.name} has {job.changes_from(others[0].record['args'], but=PER_RUN)}"
        advice = "Restore that, or use another label or --out."
        sys.exit(f"error: {job.folder.name} would mix two sets of flags under the label {job.label!r}: {first}. {advice}")


def refuse_lost_checkpoints(jobs: Sequence[Job]) -> None:
    lost = []
    for job in jobs:
        saved = {} if job.checkpoint.exists() else saved_config(job.folder)
        if saved.get("global_step") and not saved["finished"] and not job.checkpoint.exists():  # it may be training just now
            lost.append(f"  {job.folder} (step {saved['global_step']:,})")
    if lost:
        advice = "Nothing was started. Put each checkpoint back or, to start a run over, delete its folder."
        sys.exit("\n".join([f"error: the checkpoint.pt of {len(lost)} unfinished run(s) is gone:", *lost, advice]))


def fitted(job: Job, past: Past | None, under_way: Sequence[Past], accept_change: bool) -> Job:
    """`under_way` has those of its label."""
    versions = {other.version for other in under_way}
    if past and past.record["script"] == job.code.name and past.version in versions:
        job = with_its_code(job, past, accept_change)
    elif versions and not (accept_change or any(map(job.code.has_version, versions))):
        refuse_other_flags(job, [])
        refuse_to_mix(job, under_way[0])
    refuse_other_flags(job, under_way)
    return job


def resumed(jobs: Sequence[Job], out: Path, accept_change: bool) -> list[Job]:
    """The jobs, each with the code that it is to run."""
    refuse_lost_checkpoints(jobs)
    codes: dict[str, Code] = {job.label: job.code for job in jobs}
    pasts = read_pasts(set(codes), out)
    under_way = grouped((past for past in pasts.values() if past.is_under_way), lambda past: label_of(past.folder))
    jobs = [fitted(job, pasts.get(job.folder), under_way[job.label], accept_change) for job in jobs]
    changed = [label for label, code in codes.items() if not all(code.has_version(past.version) for past in under_way[label])]
    if changed and not accept_change:
        labels = ", ".join(changed)
        print(f"note: the runs of {labels} keep their own code, as the script has changed. {WAYS_ON}", file=sys.stderr)
    return jobs
