"""Options for sbatch: which of the user's the sweep can honour, and what they ask for."""

import math
import re
import sys
from collections.abc import Sequence

Options = dict[str, str | bool]  # True for a switch

MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")  # these exclude each other
GPUS = ("gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket")
REPLACEABLE = (*MEMORY, *GPUS, "cpus-per-task", "gres", "time", "partition", "output", "open-mode", "wckey", "requeue")

USE_RUNS_PER_JOB = "use --runs-per-job to put several runs in a job"
NEEDS_AN_ANSWER = "the sweep needs sbatch's usual answer; see --dry-run"
REFUSED = {
    "nodes": USE_RUNS_PER_JOB,
    "ntasks": USE_RUNS_PER_JOB,
    "ntasks-per-node": USE_RUNS_PER_JOB,
    "ntasks-per-gpu": USE_RUNS_PER_JOB,
    "cpus-per-gpu": "use --cpus, or --sbatch cpus-per-task=N",
    "array": "use --parallel to limit the runs at a time",
    "signal": "use --warning-seconds",
    "wait": "use the sweep's own --wait or --no-wait",
    "job-name": "the sweep finds its jobs by a name that it makes from --out",
    "no-requeue": "a run that outlasts --time-minutes resumes by a requeue",
    "clusters": "the sweep could not follow its jobs there, so start it on that cluster",
    "chdir": "the jobs start in the current folder",
    "wrap": NEEDS_AN_ANSWER,
    "parsable": NEEDS_AN_ANSWER,
    "quiet": NEEDS_AN_ANSWER,
    "test-only": NEEDS_AN_ANSWER,
}
HARMLESS_AT_ONE = ("nodes", "ntasks", "ntasks-per-node")  # as that is what the sweep asks for

GPU_RESOURCE = re.compile(r"(gres[:/])?(gpu|shard|mps)\b")  # an item of --gres
UNIT_BYTES = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


def check_name(name: str, value: str) -> None:
    is_harmless = name in HARMLESS_AT_ONE and value == "1"
    if name in REFUSED and not is_harmless:
        sys.exit(f"error: --sbatch {name} cannot be passed on: {REFUSED[name]}")

    # sbatch takes the beginning of a name for the whole, which the sweep would not recognise.
    known = [*REPLACEABLE, *REFUSED]
    longer = [full for full in known if full.startswith(name)]
    if longer and name not in known:
        sys.exit(f"error: --sbatch {name} is short for {' or '.join(longer)}; write it in full")


def check_value(name: str, value: str) -> None:
    """Only the values that the sweep reads itself. sbatch checks the rest."""
    is_count = value.isdecimal() and int(value) > 0
    if name == "cpus-per-task" and not is_count:
        sys.exit(f"error: --sbatch cpus-per-task takes a number of cores, not {value!r}")

    is_size = re.fullmatch(r"\d+([KMGT]B?)?", value.upper())
    if name in MEMORY and not is_size:
        sys.exit(f"error: --sbatch {name} takes a size such as 500M or 16G, not {value!r}")


def read_options(entries: Sequence[str]) -> Options:
    """Exit at an option that the sweep could not honour."""
    options: Options = {}
    for entry in entries:
        typed, equals_sign, value = entry.partition("=")
        name = typed.lstrip("-").replace("_", "-")
        is_long_option = re.fullmatch(r"[a-z][a-z-]+", name)
        if not is_long_option or not value.isprintable():
            sys.exit(f"error: --sbatch takes long options as NAME=VALUE, or NAME for a switch, not {entry!r}")
        check_name(name, value)
        check_value(name, value)
        options[name] = value if equals_sign else True

    kinds_of_memory = [name for name in MEMORY if name in options]
    if len(kinds_of_memory) > 1:
        sys.exit(f"error: --sbatch {' and '.join(kinds_of_memory)} exclude each other")
    return options


def sets_memory(options: Options) -> bool:
    return any(name in options for name in MEMORY)


def sets_gpus(options: Options) -> bool:
    return gpu_count(options) is not None


def time_seconds(options: Options) -> float | None:
    """A time limit that is written without days: minutes, minutes:seconds or hours:minutes:seconds."""
    limit = str(options.get("time", ""))
    if not re.fullmatch(r"\d+(:\d+){0,2}", limit):
        return None
    parts = [int(part) for part in limit.split(":")]
    units = (3600, 60, 1) if len(parts) == 3 else (60, 1)
    seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
    return seconds if seconds > 0 else math.inf  # to Slurm, 0 is no limit


def gpu_count(options: Options) -> int | None:
    """The GPUs of a job, or shares of one, if these options ask for them."""
    requests = [str(options[name]) for name in GPUS if name in options]
    resources = str(options.get("gres", "")).split(",")
    requests += [resource for resource in resources if GPU_RESOURCE.match(resource)]
    if not requests:
        return None
    count = requests[0].rpartition(":")[2]  # as in 2, a100:2 or gpu:a100:2
    return int(count) if count.isdecimal() else 1


def memory_bytes(options: Options) -> float:
    """The memory of a job with these options."""
    times_granted = {
        "mem": 1,
        "mem-per-cpu": int(options["cpus-per-task"]),
        "mem-per-gpu": gpu_count(options) or 0,
    }
    for name, times in times_granted.items():
        size = re.match(r"(?P<number>\d+)(?P<unit>[KMGT]?)", str(options.get(name, "")).upper())
        if size:
            unit = size["unit"] or "M"
            total = times * int(size["number"]) * UNIT_BYTES[unit]
            return total if total > 0 else math.inf  # to Slurm, 0 is all that a node has
    return math.inf
