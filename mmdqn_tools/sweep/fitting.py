"""Fit the plan to what --out already holds: a label keeps one version of its code and one set of flags.

A label that has no run under way takes the script as it is now, so a script that crashed at its start can simply be mended.
"""

import dataclasses
import shlex
import sys
from collections.abc import Container, Sequence

from mmdqn_tools import runs
from mmdqn_tools.sweep.flags import ACCEPT, RESERVED, flag
from mmdqn_tools.sweep.history import Past, Pasts, under_way_by_label
from mmdqn_tools.sweep.job import PER_RUN, Job, saved_config
from mmdqn_tools.sweep.table import Run
from mmdqn_tools.versions import Code, diff_command, kept_code, setups_of, version_of

WAYS_ON = f"To train the script as it is now, use another label or --out, delete the label's runs, or pass {flag(ACCEPT)}."
FORMAT_WITH_VERSIONS = 3  # a script of an earlier format takes any change of its bytes for other code


# ---- One version of the code ----
def with_own_defaults(job: Job, past: Past) -> Job:
    """For a run of other code, whose defaults and flags may differ from those of the script as it is now."""
    recorded = past.record["args"]
    unknown = job.flags.keys() - recorded.keys()
    is_unfinished = past.record.get("finished") is False  # a plan does not say
    if unknown and is_unfinished:
        sys.exit(f"error: the code that began the run in {job.folder} does not take {flag(min(unknown))}. {WAYS_ON}")

    flags_of_its_start = runs.read_plan(job.folder).get("flags", ())
    typed = {*job.flags, *flags_of_its_start, *RESERVED}
    left_to_defaults = job.defining.keys() - typed
    own = {name: value for name, value in recorded.items() if name in left_to_defaults}
    return dataclasses.replace(job, settings=job.settings | own)


def accepting(job: Job) -> Job:
    """With --accept-code-change, if the script has that flag."""
    if ACCEPT not in job.settings:
        return job
    return dataclasses.replace(job, flags=job.flags | {ACCEPT: [flag(ACCEPT)]})


def setup_of_checkpoint(past: Past) -> runs.Config | None:
    """The setup that wrote the run's checkpoint, if a later one has started and has written none yet."""
    earlier = setups_of(past.record)[:-1]
    if earlier and earlier[-1].get("until_step") == past.record["global_step"]:
        return earlier[-1]
    return None


def whole_copy(job: Job, past: Past) -> Code | None:
    kept = kept_code(job.folder, past.record)
    if kept is None:
        return None
    is_script_alone = kept.path.parent == job.folder  # as format 1 keeps it
    needs_modules = len(job.code.files) > 1
    return None if is_script_alone and needs_modules else kept


def with_its_code(job: Job, past: Past, accept_change: bool) -> Job:
    """For a run of a version that is under way."""
    is_same = job.code.has_version(past.version)
    if past.record.get("finished"):
        return job if is_same else with_own_defaults(job, past)
    if accept_change:
        return accepting(job)

    earlier = setup_of_checkpoint(past)
    if earlier:  # the run may go on with the code from before or after an accepted change
        job = accepting(job)
        is_same = is_same or job.code.has_version(version_of(job.folder, earlier))
    if is_same and job.format_version >= FORMAT_WITH_VERSIONS:
        return job

    kept = whole_copy(job, past)
    if kept is None and not is_same:
        sys.exit(f"error: {job.code.file_name} has changed, and the run in {job.folder} lacks a whole copy. {WAYS_ON}")
    if kept is None or kept.hash == job.code.hash:
        return job
    format_version = past.record.get("format_version", job.format_version)  # a plan does not say
    return dataclasses.replace(with_own_defaults(job, past), code=kept, format_version=format_version, is_kept=True)


def refuse_to_mix(job: Job, other: Past) -> None:
    lines = [f"error: {job.folder.name} would mix two versions under the label {job.label!r}: see {other.folder.name}."]
    kept = kept_code(other.folder, other.record)
    if kept:
        lines.append(f"This shows the change: {diff_command(kept, job.code)}")
    lines.append(WAYS_ON)
    if kept and kept.path.name == kept.file_name:
        lines.append(f"To add runs of the earlier code, name its copy as the script: {shlex.quote(str(kept.path))}")
    sys.exit("\n".join(lines))


def with_code_of_label(job: Job, past: Past | None, under_way: Sequence[Past], accept_change: bool) -> Job:
    """`under_way` has the runs of its label."""
    versions = {other.version for other in under_way}
    if past is not None:
        is_same_script = past.record["script"] == job.code.name
        if is_same_script and past.version in versions:
            return with_its_code(job, past, accept_change)

    is_new_version = bool(versions) and not any(map(job.code.has_version, versions))
    if is_new_version and not accept_change:
        refuse_changed_run(job)
        refuse_to_mix(job, under_way[0])
    return job


def labels_with_other_code(jobs: Sequence[Job], pasts: Pasts) -> list[str]:
    """Those with a run under way whose code is not that of the jobs, as they were planned."""
    under_way = under_way_by_label(pasts)
    codes = {job.label: job.code for job in jobs}
    labels = []
    for label, code in codes.items():
        if not all(code.has_version(past.version) for past in under_way[label]):
            labels.append(label)
    return labels


# ---- One set of flags ----
def refuse_changed_run(job: Job) -> None:
    """A run that has started answers to its own script and flags."""
    saved = saved_config(job.folder)
    if not saved:
        return
    if saved["script"] != job.code.name:
        sys.exit(f"error: {job.folder} holds a run of {saved['script']}, not of {job.code.name}. Use another label.")
    changes = job.changes_from(job.defining | saved["args"])
    if changes:
        sys.exit(f"error: the run in {job.folder} was started with {changes}. Restore that, or use another --out.")


def difference(job: Job, others: Sequence[Past]) -> str:
    """In words, how the job's flags differ from those of the first of these runs. Empty if it agrees with any."""
    differs_from_all = all(job.changes_from(other.record["args"], but=PER_RUN) for other in others)
    if not others or not differs_from_all:
        return ""
    first = others[0]
    return f"{first.folder.name} has {job.changes_from(first.record['args'], but=PER_RUN)}"


def with_flags_checked(job: Job, under_way: Sequence[Past], games_may_differ: bool) -> Job:
    """A new run answers to its label's runs on its game. Those on other games bring a warning, if games may differ."""
    if saved_config(job.folder):
        refuse_changed_run(job)
        return job

    on_its_game = [past for past in under_way if past.record["args"].get("env_id") == job.run.env_id]
    differs = difference(job, on_its_game or under_way)
    if not differs:
        return job
    if on_its_game or not games_may_differ:
        mixing = f"{job.folder.name} would mix two sets of flags under the label {job.label!r}"
        sys.exit(f"error: {mixing}: {differs}. Restore that, or use another label or --out.")
    warning = f"a label gets other flags than it has on another game: {differs}"
    return dataclasses.replace(job, warnings=(*job.warnings, warning))


# ---- The whole plan ----
def has_lost_checkpoint(job: Job) -> bool:
    saved = saved_config(job.folder)
    if not saved.get("global_step") or saved["finished"]:
        return False
    if job.checkpoint.exists():
        return False
    return not job.finished()  # it may have finished, and removed its checkpoint, just now


def refuse_lost_checkpoints(jobs: Sequence[Job]) -> None:
    lost = [job.folder for job in jobs if has_lost_checkpoint(job)]
    if not lost:
        return
    lines = [f"error: the checkpoint.pt of {len(lost)} unfinished run(s) is gone:"]
    lines += [f"  {folder} (step {saved_config(folder)['global_step']:,})" for folder in lost]
    lines.append("Nothing was started. Put each checkpoint back or, to start a run over, delete its folder.")
    sys.exit("\n".join(lines))


def fitted(jobs: Sequence[Job], pasts: Pasts, accept_change: bool, deliberate: Container[Run]) -> list[Job]:
    """The jobs, each with the code that it is to run. `deliberate` has those whose flags may differ from other games'."""
    refuse_lost_checkpoints(jobs)
    under_way = under_way_by_label(pasts)

    results = []
    for planned in jobs:
        others = under_way[planned.label]
        job = with_code_of_label(planned, pasts.get(planned.folder), others, accept_change)
        results.append(with_flags_checked(job, others, games_may_differ=job.run in deliberate))
    return results
