"""A container's limits count, as well as the machine's cores."""

import os
from pathlib import Path

import pytest

from mmdqn_tools.machine import usable_cores

V1 = "5:memory:/box\n4:cpuset:/box\n3:cpu,cpuacct:/box\n0::/box"


def version_1(folder, quota):
    return {f"cpu,cpuacct/{folder}/cpu.cfs_quota_us": quota, f"cpu,cpuacct/{folder}/cpu.cfs_period_us": "50000"}


@pytest.mark.parametrize(
    "groups, files, cores",
    [
        ("0::/", {"cpu.max": "400000 100000"}, 4),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "20000 100000"}, 1),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/pod/box", {"pod/cpu.max": "300000 100000", "pod/box/cpu.max": "800000 100000"}, 3),
        ("0::/pod/box", {"pod/other/cpu.max": "100000 100000"}, 64),
        (V1, version_1("box", "300000"), 6),
        (V1, version_1("", "300000"), 6),  # Docker mounts the container's own group as the root
        (V1, version_1("box", "-1"), 64),
        (None, {}, 64),
    ],
)
def test_the_tightest_limit_counts(monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    if groups:
        Path("groups").write_text(groups + "\n")
    for name, text in files.items():
        Path("root", name).parent.mkdir(parents=True, exist_ok=True)
        Path("root", name).write_text(text + "\n")
    assert usable_cores(Path("groups"), Path("root")) == cores
