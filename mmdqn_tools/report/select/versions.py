"""Name the runs whose script changed: during a run, between seeds, or between algorithms that share it."""

import itertools
from collections.abc import Sequence

from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.result import Result, grouped

UNKNOWN = "not recorded"


def history(run: Result) -> list[tuple[str, int]]:
    """Each version that trained the run, with its first step. What came after the run's --until is no part of it."""
    versions = [version or UNKNOWN for version, _ in [*run.earlier_scripts, (run.script_hash, run.steps)]]
    starts = [0, *(last_step for _, last_step in run.earlier_scripts)]
    stretches = [(version, start) for version, start in zip(versions, starts, strict=True) if start < run.steps or not start]
    return [next(alike) for _, alike in itertools.groupby(stretches, lambda stretch: stretch[0])]


def last_version(run: Result) -> str:
    return history(run)[-1][0]


def note_changes_midway(runs: Sequence[Result], notes: list[str]) -> None:
    for run in runs:
        if len(stretches := history(run)) > 1:
            versions = ", ".join(f"{version} from step {start:,}" for version, start in stretches)
            text = f"{run.source} counts, but its script changed during the run (versions: {versions})."
            notes.append(Note(text, "runs whose script changed midway"))


def note_changes_between_seeds(runs: Sequence[Result], notes: list[str]) -> None:
    """The rarest version comes first, as the terminal cuts a long note."""
    for algorithm, own in grouped(runs, lambda run: run.algorithm).items():
        versions = sorted(grouped(own, last_version).items(), key=lambda item: len(item[1]))
        if len(versions) > 1:
            named = "; ".join(f"{version}: {', '.join(run.source for run in alike)}" for version, alike in versions)
            known = sum(version != UNKNOWN for version, _ in versions)
            origin = f"come from {known}" if known > 1 else "may come from different"
            text = f"The runs of {algorithm} {origin} versions of its script, and all count ({named})."
            notes.append(Note(text, "algorithms with an edited script"))


def note_changes_between_algorithms(runs: Sequence[Result], notes: list[str]) -> None:
    for script, own in grouped(runs, lambda run: run.settings["script"]).items():
        by_algorithm = grouped(own, lambda run: run.algorithm)
        versions = {name: " and ".join(sorted(set(map(last_version, alike)))) for name, alike in by_algorithm.items()}
        if len(set(versions.values())) > 1:
            named = "; ".join(f"{name}: {version}" for name, version in versions.items())
            text = f"The algorithms that share {script}.py were trained by different versions of it ({named})."
            notes.append(Note(text, "scripts that changed between algorithms"))


def note_changes(results: Sequence[Result], notes: list[str]) -> None:
    ours = [run for run in results if "script" in run.settings or run.script_hash]
    note_changes_midway(ours, notes)
    note_changes_between_seeds(ours, notes)
    note_changes_between_algorithms([run for run in ours if "script" in run.settings], notes)
