"""The rule by which a run made its target: when it is known, and the age that follows from it."""

from typing import Any, Literal

from mmdqn_tools import UserError
from mmdqn_tools.diagnose.copies import is_averaged, merged_copies
from mmdqn_tools.versions import is_unedited
from mmdqn_tools.weights import Saved

Rule = Literal["copy", "average", "merge"]  # how the target is made, once a period
RULES: dict[str, Rule] = {
    "dqn_atari": "copy",
    "dqn_atari_layernorm": "copy",
    "averaged_dqn_atari": "average",
    "mm_dqn_atari": "merge",
}


def is_variant(versions: set[str]) -> bool:
    """`versions` are of all code that trained a run or plays it. A variant's rule is known only if the user names it."""
    if len(versions) != 1:
        return True
    (version,) = versions
    return not is_unedited(version)


def has_networks_of(rule: Rule, saved: Saved) -> bool:
    """Whether a file holds what this rule needs, and nothing that points to another."""
    if "target_network" not in saved:
        return False
    if is_averaged(saved):
        return rule == "average"
    memory = merged_copies(saved)
    if rule == "merge":
        return memory is not None
    return rule == "copy" and not memory


def check_rule(rule: Rule | None, saved: Saved) -> None:
    """A file without a target, such as PQN's, has no use for a rule."""
    if rule is None or "target_network" not in saved:
        return
    if not has_networks_of(rule, saved):
        raise UserError(f"its networks are not those of --rule {rule}")


def soft_age(fresh_age: float, tau: float, updates: int) -> float:
    """The age after `updates` steps of age ← (1 - τ) (age + 1) + τ fresh_age, from 0."""
    settled = fresh_age + (1 - tau) / tau
    return settled * (1 - (1 - tau) ** updates)


def target_age(args: Any, step: int, fresh_age: float = 0.0, averaged: int = 1) -> float:
    """In target periods, at `step`.

    Each update moves the target towards weights of `fresh_age`. Q is the mean over the last `averaged` targets.
    """
    period = args.target_network_frequency
    updates = step // period - args.learning_starts // period
    if updates <= 0:  # the target is still the initial network
        return max(0, step - args.learning_starts) / period

    ages = []
    for periods_back in range(min(averaged, updates)):
        age_when_made = soft_age(fresh_age, args.tau, updates - periods_back)
        ages.append(periods_back + age_when_made)
    since_update = (step % period) / period
    return sum(ages) / len(ages) + since_update
