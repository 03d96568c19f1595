"""The user's own options for sbatch, and the environment in which Slurm's commands run."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence

Options = dict[str, str | bool]  # True for a switch

MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")  # these exclude each other
GPUS = ("gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket")
REPLACEABLE = (*MEMORY, *GPUS, "cpus-per-task", "gres", "time", "partition", "output", "open-mode", "wckey", "requeue")
ONE_TASK = ("nodes", "ntasks", "ntasks-per-node")
REFUSED = {
    **dict.fromkeys([*ONE_TASK, "ntasks-per-gpu"], "use --runs-per-job to put several runs in a job"),
    "cpus-per-gpu": "use --cpus, or --sbatch cpus-per-task=N",
    "array": "use --parallel to limit the runs at a time",
    "signal": "use --warning-seconds",
    "wait": "use the sweep's own --wait or --no-wait",
    "job-name": "the sweep finds its jobs by a name that it makes from --out",
    "no-requeue": "a run that outlasts --time-minutes resumes by a requeue",
    "clusters": "the sweep could not follow its jobs there, so start it on that cluster",
    "chdir": "the jobs start in the current folder",
    **dict.fromkeys(["wrap", "parsable", "quiet", "test-only"], "the sweep needs sbatch's usual answer; see --dry-run"),
}

# A variable beats the option in a job's script. These are the ones that are not named after their options.
VARIABLES = {"time": "TIMELIMIT", "mem": "MEM_PER_NODE", "array": "ARRAY_INX"}
# Inside a job these describe that job, and a new job's srun would ask for its resources. The others say how to reach Slurm.
OF_THE_OUTER_JOB = re.compile(r"(?!SLURM_(CONF|CONF_SERVER|JWT)$)(SLURMD?|SRUN|SUBMITIT)_|CUDA_VISIBLE_DEVICES$")


def read_options(entries: Sequence[str]) -> Options:
    """Exit at an option that the sweep could not honour."""
    options: Options = {}
    for entry in entries:
        typed, has_value, value = entry.partition("=")
        name = typed.lstrip("-").replace("_", "-")
        if not re.fullmatch(r"[a-z][a-z-]+", name) or not value.isprintable():
            sys.exit(f"error: --sbatch takes long options as NAME=VALUE, or NAME for a switch, not {entry!r}")
        if name in REFUSED and not (name in ONE_TASK and value == "1"):
            sys.exit(f"error: --sbatch {name} cannot be passed on: {REFUSED[name]}")
        known = [*REPLACEABLE, *REFUSED]
        if name not in known and (longer := [full for full in known if full.startswith(name)]):
            sys.exit(f"error: --sbatch {name} is short for {' or '.join(longer)}; write it in full")
        if name == "cpus-per-task" and not (value.isdecimal() and int(value)):
            sys.exit(f"error: --sbatch cpus-per-task takes a number of cores, not {value!r}")
        if name in MEMORY and not re.fullmatch(r"\d+([KMGT]B?)?", value.upper()):
            sys.exit(f"error: --sbatch {name} takes a size such as 500M or 16G, not {value!r}")
        options[name] = value if has_value else True
    if len(kinds := [name for name in MEMORY if name in options]) > 1:
        sys.exit(f"error: --sbatch {' and '.join(kinds)} exclude each other")
    return options


def variable(option: str) -> str:
    return "SBATCH_" + VARIABLES.get(option, option.upper().replace("-", "_"))


def from_variables(names: Iterable[str]) -> Options:
    """Those of these options that the user's environment sets."""
    return {name: value for name in names if (value := os.environ.get(variable(name)))}


def time_seconds(options: Options) -> float | None:
    """A time limit that is written without days: minutes, minutes:seconds or hours:minutes:seconds. 0 is no limit."""
    if not re.fullmatch(r"\d+(:\d+){0,2}", limit := str(options.get("time"))):
        return None
    parts = [int(part) for part in limit.split(":")]
    units = (3600, 60, 1) if len(parts) == 3 else (60, 1)
    return sum(part * unit for part, unit in zip(parts, units, strict=False)) or float("inf")


def gpu_count(options: Options) -> int | None:
    """The GPUs of a job, or shares of one, if these options ask for them."""
    requests = [str(options[name]) for name in GPUS if name in options]
    requests += [item for item in str(options.get("gres", "")).split(",") if re.match(r"(gres[:/])?(gpu|shard|mps)\b", item)]
    if not requests:
        return None
    count = requests[0].rpartition(":")[2]
    return int(count) if count.isdecimal() else 1


def memory_bytes(options: Options) -> float:
    """The memory of a job with these options. To Slurm, 0 is all that a node has."""
    for name, count in zip(MEMORY, (1, int(options["cpus-per-task"]), gpu_count(options) or 0), strict=True):
        if size := re.match(r"(\d+)([KMGT]?)", str(options.get(name, "")).upper()):
            return int(size[1]) * count * 1024 ** (1 + "KMGT".index(size[2] or "M")) or float("inf")
    return float("inf")


@contextlib.contextmanager
def environment_to_submit(chosen: Iterable[str]) -> Iterator[None]:
    """Hide what an enclosing job has set, and the variables that would overrule the `chosen` options or the sweep's own."""
    hidden = set(map(variable, (*chosen, *REFUSED)))
    if "SLURM_JOB_ID" in os.environ:
        hidden |= set(filter(OF_THE_OUTER_JOB.match, os.environ))
    saved = {name: os.environ.pop(name) for name in hidden & os.environ.keys()}
    try:
        yield
    finally:
        os.environ.update(saved)
