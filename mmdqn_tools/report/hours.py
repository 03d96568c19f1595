"""What each algorithm costs: the hours that its runs trained, on each device."""

from collections.abc import Sequence
from statistics import fmean

import pandas as pd

from mmdqn_tools.report.result import Result, grouped
from mmdqn_tools.versions import setups_of


def devices_of(run: Result) -> str:
    return " and ".join(sorted({str(setup.get("device")) for setup in setups_of(run.config)}))


def hours_table(results: Sequence[Result], names: Sequence[str]) -> pd.DataFrame:
    """Of the runs that record their time. A run that --until cuts short is left out, as its time is of more steps."""
    timed = [run for run in results if run.config.get("seconds") and run.config.get("global_step") == run.steps]
    groups = grouped(timed, lambda run: (names.index(run.algorithm), devices_of(run)))
    rows = [
        (names[index], device, len(runs), fmean(run.config["seconds"] for run in runs) / 3600)
        for (index, device), runs in sorted(groups.items())
    ]
    return pd.DataFrame(rows, columns=["algorithm", "device", "runs", "hours_per_run"])
