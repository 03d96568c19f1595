"""Keep runs that different versions of a script trained out of one mean."""

import itertools
import sys
from collections.abc import Sequence

from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.result import Result, grouped
from mmdqn_tools.runs import version_of

MOST_NAMED = 10  # runs of each version


def versions_of(run: Result) -> list[str]:
    """Those that trained the run, in their order. What came after --until is no part of it."""
    starts = [(setup.get("script_hash"), setup["until_step"]) for setup in run.config.get("earlier_setups", [])]
    versions, reached = [], 0
    for script_hash, end in [*starts, (run.config.get("script_hash"), run.steps)]:
        if min(end, run.steps) > reached:
            versions.append(version_of(run.config["script"], script_hash))
            reached = end
    return [version for version, _ in itertools.groupby(versions)]


def named(runs: Sequence[Result]) -> str:
    others = f" and {len(runs) - MOST_NAMED:,} more" if len(runs) > MOST_NAMED else ""
    return ", ".join(run.source for run in runs[:MOST_NAMED]) + others


def check_versions(results: Sequence[Result], pool: bool, notes: list[str]) -> None:
    """Refuse an algorithm whose script changed between its runs or within one, unless the user pools them."""
    mixtures = []
    ours = (run for run in results if run.config and run.steps)
    for script, runs in grouped(ours, lambda run: run.config["script"]).items():
        versions = {}
        for algorithm, own in grouped(runs, lambda run: run.algorithm).items():
            versions[algorithm] = " and ".join(sorted({version for run in own for version in versions_of(run)}))
            if " and " in versions[algorithm]:
                kinds = grouped(own, lambda run: ", then ".join(versions_of(run)))
                rarest_first = sorted(kinds, key=lambda kind: len(kinds[kind]))  # the terminal cuts a long note
                sides = "; ".join(f"{kind}: {named(kinds[kind])}" for kind in rarest_first)
                mixtures.append(f"Different versions of {script}.py trained {algorithm} ({sides}).")
        if len(set(versions.values())) > 1:
            sides = "; ".join(f"{algorithm}: {version}" for algorithm, version in versions.items())
            text = f"The algorithms that share {script}.py were trained by different versions of it ({sides})."
            notes.append(Note(text, "scripts that changed between algorithms"))
    if mixtures and not pool:
        advice = "Leave some of these runs out, or pass --pool-versions if the versions train alike."
        sys.exit("\n  ".join([f"error: an algorithm's runs must all be of one code. {advice}", *mixtures]))
    notes += [Note(f"{text} --pool-versions counts them all.", "algorithms with pooled versions") for text in mixtures]
