"""The cores and the memory that this process may use."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

GROUPS, ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def group_limits(controller: str, version_2: str, version_1: list[str], groups: Path, root: Path) -> Iterator[list[int]]:
    """The numbers in these files, for this process's control groups and their parents."""
    for line in groups.read_text().splitlines() if groups.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers:
            mount, files = root, [version_2]
        elif controller in controllers.split(","):
            mount, files = root / controllers, version_1
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # not mounted here, or "max"
                yield [int(word) for file in files for word in (mount / folder / file).read_text().split()]


def usable_cores(groups: Path = GROUPS, root: Path = ROOT) -> int:
    """The cores that this process may run on, or the whole ones that its container pays for, if those are fewer."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = group_limits("cpu", "cpu.max", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], groups, root)
    quotas = [quota / period for quota, period in limits if quota > 0]  # version 1 writes -1 for no limit
    return max(1, math.floor(min([allowed, *quotas])))


def usable_memory(groups: Path = GROUPS, root: Path = ROOT) -> tuple[int, str]:
    """The bytes of host memory that this process may use, and what sets that limit."""
    limits = [(psutil.virtual_memory().total, "this machine's memory")]
    for (limit,) in group_limits("memory", "memory.max", ["memory.limit_in_bytes"], groups, root):
        limits.append((limit, "the limit of this container or job"))
    per_node, per_core, cores = (
        int(os.getenv(f"SLURM_{name}", 0)) for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if mebibytes := per_node or per_core * cores:  # 0 is no limit
        limits.append((mebibytes * 2**20, "the limit of this Slurm job"))
    return min(limits)
