"""The cores that this process may use."""

import math
import os
import re
from pathlib import Path
from typing import NamedTuple


class ControlGroup(NamedTuple):
    mount: str  # the folder of its hierarchy, named for its controllers. In version 2 there is one, with no name.
    path: Path  # within that hierarchy


def cores_in_affinity() -> int:
    if hasattr(os, "sched_getaffinity"):  # macOS lacks it
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def cpu_groups(listing: Path) -> list[ControlGroup]:
    """The control groups that may limit this process's CPU time: its own, and their parents."""
    if not listing.exists():
        return []
    groups = []
    for mount, name in re.findall(r"(?m)^\d+:(.*?):/(.*)", listing.read_text()):
        if mount == "" or "cpu" in mount.split(","):
            own = Path(name)
            groups += [ControlGroup(mount, path) for path in (own, *own.parents)]
    return groups


def cores_in_quota(group: ControlGroup, root: Path) -> float:
    """The cores' worth of time that the group may use, or infinity if it has no limit."""
    folder = root / group.mount / group.path
    try:
        if group.mount == "":
            quota, period = (folder / "cpu.max").read_text().split()
        else:
            quota = (folder / "cpu.cfs_quota_us").read_text()
            period = (folder / "cpu.cfs_period_us").read_text()
        cores = int(quota) / int(period)
    except (OSError, ValueError):  # not mounted here, or version 2's "max"
        return math.inf
    return cores if cores > 0 else math.inf  # version 1 writes -1 for no limit


def usable_cores(groups: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may run on, or the whole ones that its container pays for, if those are fewer."""
    quotas = [cores_in_quota(group, root) for group in cpu_groups(groups)]
    cores = min([cores_in_affinity(), *quotas])
    return max(1, math.floor(cores))
