"""The environment variables that sbatch reads. Each beats the option of the same meaning in a job's script."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from mmdqn_tools.sweep.slurm.sbatch import REFUSED, Options

# The others are named after their options.
IRREGULAR = {"time": "SBATCH_TIMELIMIT", "mem": "SBATCH_MEM_PER_NODE", "array": "SBATCH_ARRAY_INX"}
HOW_TO_REACH_SLURM = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
PREFIXES_OF_A_JOB = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_")


def variable(option: str) -> str:
    if option in IRREGULAR:
        return IRREGULAR[option]
    return "SBATCH_" + option.upper().replace("-", "_")


def from_variables(names: Iterable[str]) -> Options:
    """Those of these options that the user's environment sets."""
    options: Options = {}
    for name in names:
        value = os.environ.get(variable(name))
        if value:
            options[name] = value
    return options


def describes_a_job(name: str) -> bool:
    if name in HOW_TO_REACH_SLURM:
        return False
    return name.startswith(PREFIXES_OF_A_JOB) or name == "CUDA_VISIBLE_DEVICES"


@contextlib.contextmanager
def environment_to_submit(chosen: Iterable[str]) -> Iterator[None]:
    """Hide the variables that would overrule the `chosen` options or the sweep's own.

    Inside a job, also hide what describes that job, or the new job's srun would ask for its resources.
    """
    hidden = {variable(option) for option in (*chosen, *REFUSED)}
    if "SLURM_JOB_ID" in os.environ:
        hidden |= {name for name in os.environ if describes_a_job(name)}

    saved = {name: value for name, value in os.environ.items() if name in hidden}
    for name in saved:
        del os.environ[name]
    try:
        yield
    finally:
        os.environ.update(saved)
