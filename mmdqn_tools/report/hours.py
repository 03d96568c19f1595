"""How long each algorithm's runs trained, on each device."""

from collections.abc import Sequence
from statistics import fmean

import pandas as pd

from mmdqn_tools import grouped
from mmdqn_tools.report.result import Result
from mmdqn_tools.versions import setups_of


def is_timed(run: Result) -> bool:
    """A run that --until cuts short is not, as its time is of more steps."""
    is_whole = run.config.get("global_step") == run.steps
    return is_whole and bool(run.config.get("seconds"))


def devices_of(run: Result) -> str:
    """A resumed run may have had several."""
    devices = {str(setup.get("device")) for setup in setups_of(run.config)}
    return " and ".join(sorted(devices))


def hours_table(results: Sequence[Result], names: Sequence[str]) -> pd.DataFrame:
    """A row for each algorithm and device, over the runs that record their time."""
    rows = []
    for name in names:
        timed = [run for run in results if run.algorithm == name and is_timed(run)]
        for device, runs in sorted(grouped(timed, devices_of).items()):
            seconds = fmean(run.config["seconds"] for run in runs)
            rows.append([name, device, len(runs), seconds / 3600])
    return pd.DataFrame(rows, columns=["algorithm", "device", "runs", "hours_per_run"])
