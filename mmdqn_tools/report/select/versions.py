"""Keep runs that different versions of a script trained out of one mean."""

import sys
from collections.abc import Collection, Sequence

from mmdqn_tools import grouped
from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.result import Result
from mmdqn_tools.versions import versions_of

MOST_NAMED = 10  # runs of each version


def named(runs: Sequence[Result]) -> str:
    others = f" and {len(runs) - MOST_NAMED:,} more" if len(runs) > MOST_NAMED else ""
    return ", ".join(run.source for run in runs[:MOST_NAMED]) + others


def check_versions(results: Sequence[Result], pooled: Collection[str], notes: list[str]) -> None:
    """Refuse an algorithm whose script changed between its runs or within one, unless the user pools them."""
    mixtures = {}
    ours = {run: versions_of(run.folder, run.config, run.steps) for run in results if run.folder and run.config and run.steps}
    for script, runs in grouped(ours, lambda run: run.config["script"]).items():
        versions = {}
        for algorithm, own in grouped(runs, lambda run: run.algorithm).items():
            versions[algorithm] = " and ".join(sorted({version for run in own for version in ours[run]}))
            if " and " in versions[algorithm]:
                kinds = grouped(own, lambda run: ", then ".join(ours[run]))
                rarest_first = sorted(kinds, key=lambda kind: len(kinds[kind]))  # the terminal cuts a long note
                sides = "; ".join(f"{kind}: {named(kinds[kind])}" for kind in rarest_first)
                mixtures[algorithm, script] = f"Different versions of {script}.py trained {algorithm} ({sides})."
        if len(set(versions.values())) > 1:
            sides = "; ".join(f"{algorithm}: {version}" for algorithm, version in versions.items())
            text = f"The algorithms that share {script}.py were trained by different versions of it ({sides})."
            notes.append(Note(text, "scripts that changed between algorithms"))
    if refused := [text for (algorithm, _), text in mixtures.items() if algorithm not in pooled]:
        advice = "Leave some of these runs out or, if the versions train alike, name the algorithm after --pool-versions."
        sys.exit("\n  ".join([f"error: an algorithm's runs must all be of one code. {advice}", *refused]))
    for text in mixtures.values():
        notes.append(Note(f"{text} --pool-versions counts them all.", "algorithms with pooled versions"))
