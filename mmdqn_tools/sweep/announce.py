"""What a sweep says before it starts. All that goes to stdout is a comment, so a dry run prints a shell script."""

import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from mmdqn_tools import runs
from mmdqn_tools.sweep.fitting import WAYS_ON
from mmdqn_tools.sweep.flags import flag
from mmdqn_tools.sweep.job import Job
from mmdqn_tools.sweep.request import Request
from mmdqn_tools.sweep.slurm.cluster import Cluster
from mmdqn_tools.sweep.study import Options
from mmdqn_tools.sweep.table import Run, Table
from mmdqn_tools.sweep.twins import Twin

MOST_LISTED = 12


def comment(text: str) -> None:
    for line in text.splitlines():
        print(f"# {line}", flush=True)


def listed(values: Iterable[object]) -> str:
    """Each once, and a long list cut short."""
    names = list(dict.fromkeys(map(str, values)))
    text = ", ".join(names[:MOST_LISTED])
    if len(names) > MOST_LISTED:
        text += f" and {len(names) - MOST_LISTED:,} more"
    return text


def say_deleted_labels(deleted: set[str]) -> None:
    if deleted:
        comment(f"Left out, as all of their folders are gone: {listed(sorted(deleted))}. Name a label to train it again.")


def say_what_is_taken(request: Request, rows: Table) -> None:
    """The parts that the command leaves out."""
    if not request.names_labels:
        comment(f"Labels from the study: {listed(run.label for run in rows)}")
    elif not request.names_scripts:
        comment(f"Algorithms from the study: {listed(recipe.variant.label for recipe in rows.values())}")
    if request.games is None:
        comment(f"Games from the study: {listed(run.env_id for run in rows)}")
    if request.seeds is None:
        comment(f"Seeds from the study: {listed(run.seed for run in rows)}")
    if request.flags is None:
        for flags in dict.fromkeys(recipe.flags for recipe in rows.values()):
            if flags:
                comment(f"Flags from the study: {shlex.join(flags)}")


def words_of_options(options: Options) -> dict[str, list[str]]:
    """The words that set each option that does not have its default."""
    defaults = {"parallel": None} | asdict(Cluster())
    values = {"parallel": options.parallel} | asdict(options.cluster)

    words = {}
    for name, value in values.items():
        if value == defaults[name]:
            continue
        if value is True:
            words[name] = [flag(name)]
        elif isinstance(value, tuple):
            words[name] = [flag(name), *value]
        else:
            words[name] = [flag(name), str(value)]
    return words


def say_options_that_hold(remembered: Options, typed: Options, used: Options) -> None:
    held = []
    typed_words = words_of_options(typed)
    used_words = words_of_options(used)
    for name, words in words_of_options(remembered).items():
        if name not in typed_words and name in used_words:
            held += words
    if held:
        way_out = " (--no-slurm drops them)" if "--slurm" in held else ""
        comment(f"Options from the study: {shlex.join(held)}{way_out}")


def say_twins(twins: dict[Run, Twin]) -> None:
    counts = Counter((run.label, twin.run.label) for run, twin in twins.items())
    for (label, twin_label), count in counts.items():
        comment(f"{label} has the same code and flags as {twin_label}, so that label has its {count} run(s).")


def say_counts(planned: Sequence[Job], to_do: Sequence[Job]) -> None:
    paused = sum(1 for job in planned if job.paused())
    counts = [f"{len(planned) - len(to_do) - paused} already finished"]
    if paused:
        counts.append(f"{paused} paused")
    counts.append(f"{len(to_do)} to do")
    comment(f"{len(planned)} run(s): {', '.join(counts)}.")


def place_in_words(jobs: Sequence[Job], gpus: Sequence[str], cluster: Cluster) -> str:
    if cluster.slurm:
        return f"Slurm's partition {cluster.partition}" if cluster.partition else "Slurm"
    if gpus and any(job.wants_gpu for job in jobs):
        return f"{len(gpus)} GPU(s) of this machine"
    return "this machine's CPU"


def say_work(jobs: Sequence[Job], slots: int, gpus: Sequence[str], cluster: Cluster, out: Path) -> None:
    steps = sum(job.goal - job.saved_step() for job in jobs)
    place = place_in_words(jobs, gpus[:slots], cluster)
    comment(f"To train: {len(jobs):,} run(s) and {steps:,} steps, on {place}, {slots} at a time, in {out}.")


def early_floor_warning(job: Job) -> str | None:
    """For a script whose check_args does not give this warning, as a copy of an earlier release does not."""
    settings = job.settings
    if not settings.keys() >= {"start_e", "end_e", "exploration_fraction", "learning_starts"}:
        return None
    if any("--exploration-fraction" in warning for warning in job.warnings):
        return None

    falls = settings["start_e"] > settings["end_e"]
    floor_step = settings["exploration_fraction"] * job.steps
    starts = settings["learning_starts"]
    learns_only_at_the_floor = floor_step <= starts < job.steps
    if not (falls and learns_only_at_the_floor):
        return None
    return (
        f"epsilon reaches its floor at step {floor_step:,.0f}, and learning starts at {starts:,}, so the agent never "
        "explores while it learns. Raise --exploration-fraction or --total-timesteps, or lower --learning-starts"
    )


def warn_of_flags(jobs: Sequence[Job]) -> None:
    """Each distinct warning once, with the labels that it is about."""
    labels: dict[str, list[str]] = {}
    for job in jobs:
        for warning in (*job.warnings, early_floor_warning(job)):
            if warning:
                labels.setdefault(warning, []).append(job.label)
    for warning, affected in labels.items():
        runs.warn(f"{warning} (for {listed(affected)})")


def warn_of_late_learning(jobs: Sequence[Job]) -> None:
    """A run that never starts to learn gets its script's own warning."""
    late = [job for job in jobs if job.steps / 2 < job.settings.get("learning_starts", 0) < job.steps]
    if not late:
        return
    first = late[0]
    share = f"{first.settings['learning_starts']:,} of {first.steps:,} steps in {first.label}"
    advice = "Nothing is learned until then, so lower it or raise --total-timesteps."
    runs.warn(f"--learning-starts takes over half of {len(late)} run(s), as with {share}. {advice}")


def note_kept_code(labels: Sequence[str]) -> None:
    if labels:
        note = f"the runs of {', '.join(labels)} keep their own code, as the script has changed."
        print(f"note: {note} {WAYS_ON}", file=sys.stderr)
