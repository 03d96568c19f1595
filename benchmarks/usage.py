"""What the system says that a process has used. This imports no PyTorch, which would add to it."""

import resource
import sys


def cpu_seconds(usage: resource.struct_rusage) -> float:
    return usage.ru_utime + usage.ru_stime


def peak_bytes(usage: resource.struct_rusage) -> int:
    unit = 1 if sys.platform == "darwin" else 1024  # Linux counts in KiB
    return usage.ru_maxrss * unit
