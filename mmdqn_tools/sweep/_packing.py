"""Which runs share a Slurm job."""

from collections import defaultdict
from collections.abc import Sequence

from mmdqn_tools.sweep.job import Job

Pack = list[Job]  # the runs of one Slurm job


def in_packs(jobs: Sequence[Job], size: int) -> list[Pack]:
    return [list(jobs[first : first + size]) for first in range(0, len(jobs), size)]


def pack_alike(jobs: Sequence[Job], size: int) -> list[Pack]:
    """Runs of one label go together, as they end together and so leave no GPU half used. Those left over come last."""
    filling: defaultdict[str, Pack] = defaultdict(list)
    packs = []
    for job in jobs:
        label = job.settings["exp_name"]
        filling[label].append(job)
        if len(filling[label]) == size:
            packs.append(filling.pop(label))
    return packs + in_packs([job for pack in filling.values() for job in pack], size)
