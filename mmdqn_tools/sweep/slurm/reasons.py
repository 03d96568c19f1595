"""The states and reasons of a job that waiting will not start, in the words of Slurm 22.05 to 26.05.

Each is matched whole, since one name can lie inside another. Any other reason is taken to pass with time.
"""

import re

HELD_STATES = ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
HELD_BY_ADMINISTRATOR = "JobHeldAdmin"
HELD = (
    HELD_BY_ADMINISTRATOR,
    "JobHeldUser",
    "JobHoldMaxRequeue",
    "job requeued in held state",
    "job requeued in special exit state",
    "launch failed requeued held",
    "launch failure limit exceeded requeued held",
    "slurm_cred_create failure, holding job.",
    "user env retrieval failed requeued held",
)

# These two are regular expressions, as Slurm has a limit of each kind for each resource.
OUT_OF_BOUNDS = (
    "BadConstraints",
    "MaxMemPerLimit",
    "Partition(Config|NodeLimit|TimeLimit)",
    r"(Assoc|QOS)Max\w+Per(Job|Node)(Limit)?",
    r"QOSMin\w+",
)
BARRED = (
    "(Account|QOS)NotAllowed",
    "DependencyNeverSatisfied",
    "Invalid(Account|QOS)",
    "Partition(Down|Inactive)",
    "Reservation(Deleted|Invalid)",
    # A budget that is used up. RunMinutes count only the jobs that are running, and so come back.
    r"(Assoc|QOS)Grp\w+(?<!Run)Minutes(Limit)?",
    "(Assoc|QOS)GrpWallLimit",
    # squeue prints these sentences in place of AccountNotAllowed and QOSNotAllowed.
    "Job's (account|QOS) not (known, so it can't|permitted to) use this partition .*",
    r"uid \d+ not in group permitted to use this partition .*",
)


def is_held(state: str, reason: str) -> bool:
    """Whether the job waits for `scontrol release`."""
    return state in HELD_STATES or reason in HELD


def is_out_of_bounds(reason: str) -> bool:
    """Whether the job asks for more than any one job may have, or for less than it must."""
    return any(re.fullmatch(pattern, reason) for pattern in OUT_OF_BOUNDS)


def is_barred(reason: str) -> bool:
    """Whether the job may not run there, whatever its size."""
    return any(re.fullmatch(pattern, reason) for pattern in BARRED)
