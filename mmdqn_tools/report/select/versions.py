"""Keep runs that different versions of a script trained out of one mean."""

import sys
from collections.abc import Collection, Sequence
from typing import NamedTuple

from mmdqn_tools import grouped
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.result import Result
from mmdqn_tools.versions import versions_of

MOST_NAMED = 10  # runs of each version

Histories = dict[Result, list[str]]  # the versions that trained each run, in their order


class Mixture(NamedTuple):
    """An algorithm that more than one version trained."""

    algorithm: str
    text: str


def histories_of(results: Sequence[Result]) -> Histories:
    """Only the runs of these scripts record their code."""
    histories = {}
    for run in results:
        if not run.config or not run.steps:
            continue
        assert run.folder
        histories[run] = versions_of(run.folder, run.config, run.steps)
    return histories


def all_versions(runs: Sequence[Result], histories: Histories) -> list[str]:
    versions: set[str] = set()
    for run in runs:
        versions.update(histories[run])
    return sorted(versions)


def named(runs: Sequence[Result]) -> str:
    names = ", ".join(run.source for run in runs[:MOST_NAMED])
    if len(runs) > MOST_NAMED:
        return f"{names} and {len(runs) - MOST_NAMED:,} more"
    return names


def runs_by_version(runs: Sequence[Result], histories: Histories) -> str:
    """The rarest come first, as the terminal cuts a long note."""
    groups = grouped(runs, lambda run: ", then ".join(histories[run]))
    rarest_first = sorted(groups, key=lambda history: len(groups[history]))
    return "; ".join(f"{history}: {named(groups[history])}" for history in rarest_first)


def mixtures_of(script: str, runs: Sequence[Result], histories: Histories) -> list[Mixture]:
    mixtures = []
    for algorithm, own in grouped(runs, lambda run: run.algorithm).items():
        if len(all_versions(own, histories)) > 1:
            text = f"Different versions of {script}.py trained {algorithm} ({runs_by_version(own, histories)})."
            mixtures.append(Mixture(algorithm, text))
    return mixtures


def note_change_between_algorithms(script: str, runs: Sequence[Result], histories: Histories, notes: list[str]) -> None:
    versions = {}
    for algorithm, own in grouped(runs, lambda run: run.algorithm).items():
        versions[algorithm] = " and ".join(all_versions(own, histories))

    if len(set(versions.values())) > 1:
        sides = "; ".join(f"{algorithm}: {version}" for algorithm, version in versions.items())
        text = f"The algorithms that share {script}.py were trained by different versions of it ({sides})."
        notes.append(Note(text, "scripts that changed between algorithms"))


def check_versions(results: Sequence[Result], pooled: Collection[str], notes: list[str]) -> None:
    """Refuse an algorithm whose script changed between its runs or within one, unless the user pools them."""
    histories = histories_of(results)
    mixtures = []
    for script, runs in grouped(histories, lambda run: run.config["script"]).items():
        mixtures += mixtures_of(script, runs, histories)
        note_change_between_algorithms(script, runs, histories, notes)

    refused = [mixture.text for mixture in mixtures if mixture.algorithm not in pooled]
    if refused:
        problem = "error: an algorithm's runs must all be of one code."
        advice = "Leave some of these runs out or, if the versions train alike, name the algorithm after --pool-versions."
        sys.exit("\n  ".join([f"{problem} {advice}", *refused]))

    for mixture in mixtures:
        notes.append(Note(f"{mixture.text} --pool-versions counts them all.", "algorithms with pooled versions"))
