"""The cores that this process may use."""

import contextlib
import math
import os
import re
from pathlib import Path

QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}  # in control groups of version 2 and 1


def usable_cores(groups: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may run on, or the whole ones that its container pays for, if those are fewer."""
    limits: list[float] = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for mount, name in re.findall(r"(?m)^\d+:(|.*\bcpu\b.*):/(.*)", groups.read_text() if groups.exists() else ""):
        for group in (Path(name), *Path(name).parents):
            with contextlib.suppress(OSError, ValueError):  # not mounted here, or "max"
                text = " ".join((root / mount / group / file).read_text() for file in QUOTA_FILES[mount and "cpu"])
                quota, period = map(int, text.split())
                limits.append(quota / period if quota > 0 else math.inf)  # version 1 writes -1 for no limit
    return max(1, math.floor(min(limits)))
