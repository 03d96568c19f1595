"""The unbroken run without graphs, with which all others are compared. It must meet enough for their agreement to count."""

import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

from mmdqn_tools.check import jobs
from mmdqn_tools.check.processes import Failure, in_a_process
from mmdqn_tools.check.record import Record
from mmdqn_tools.check.schedule import flag

STRETCHES = (4, 16)  # tried in turn until a life ends on each side of the pause
RESEEDS = (1, 2, 3)  # and these until a reward comes on each side
NO_REWARDS = "The run did not earn a reward on each side of the pause, so code that needs a reward is not tested."


def wrapped(paragraph: str) -> str:
    return textwrap.fill(paragraph, width=120, subsequent_indent="  ", break_on_hyphens=False)


class FirstRun(NamedTuple):
    plan: jobs.Plan
    run_dir: str
    record: Record

    def any_before_the_pause(self, steps: list[int]) -> bool:
        return any(step < self.plan.schedule.pause for step in steps)

    def any_after_the_pause(self, steps: list[int]) -> bool:
        return any(step >= self.plan.schedule.pause for step in steps)

    def on_both_sides(self, steps: list[int]) -> bool:
        return self.any_before_the_pause(steps) and self.any_after_the_pause(steps)

    def learned_before_the_pause(self) -> bool:
        first_update = self.record.first_update
        return first_update is not None and first_update < self.plan.schedule.pause

    def missed(self) -> list[str]:
        """What depends on the script or the game. The schedule alone sees to it that the buffer wraps and the copies fill."""
        has_happened = {
            "began to learn before the pause": self.learned_before_the_pause(),
            "lost a life before the pause": self.any_before_the_pause(self.record.episode_ends),
            "lost a life after the pause": self.any_after_the_pause(self.record.episode_ends),
        }
        return [event for event in has_happened if not has_happened[event]]

    def describe(self) -> str:
        schedule = self.plan.schedule
        flags = " ".join(f"{flag(name)}={value}" for name, value in schedule.flags.items())
        paragraphs = [f"Schedule, with a pause at step {schedule.pause}: {flags}"]
        if not self.on_both_sides(self.record.rewards):
            paragraphs.append(NO_REWARDS)
        return "\n".join(wrapped(paragraph) for paragraph in paragraphs)


def make_plan(subject: jobs.Subject, folder: Path, stretch: int = 1, reseed: int = 0) -> jobs.Plan:
    try:
        return in_a_process(folder, jobs.plan, subject, stretch, reseed)
    except Failure as failure:
        if str(failure).startswith("error:"):  # a refusal, which names its cause
            sys.exit(str(failure))
        sys.exit(f"error: cannot start {subject.script.name}\n{failure}")


def train_by(plan: jobs.Plan, folder: Path) -> FirstRun:
    run_dir = f"first-{plan.schedule.steps}-{plan.schedule.flags.get('seed')}"
    record = in_a_process(folder, jobs.train, plan, run_dir, fresh=plan.gpu is not None)
    return FirstRun(plan, run_dir, record)


def made_longer(first: FirstRun, folder: Path) -> FirstRun:
    """The shortest of the longer runs that loses a life on each side of the pause, or else the longest."""
    for stretch in STRETCHES:
        steps = first.plan.schedule.steps
        print(f"In {steps:,} steps too few lives were lost, so the run is made longer.", flush=True)
        plan = make_plan(first.plan.subject, folder, stretch=stretch)
        first = train_by(plan, folder)
        if first.on_both_sides(first.record.episode_ends):
            break
    return first


def with_a_better_seed(first: FirstRun, folder: Path) -> FirstRun:
    """A run that earns a reward on each side of the pause and misses nothing, or else the same run."""
    for reseed in RESEEDS:
        plan = make_plan(first.plan.subject, folder, reseed=reseed)
        other = train_by(plan, folder)
        if other.on_both_sides(other.record.rewards) and not other.missed():
            return other
    return first


def train_first(plan: jobs.Plan, folder: Path) -> FirstRun:
    first = train_by(plan, folder)

    # A length or a seed that the user has given is not among the schedule's flags, and stays.
    may_lengthen = "total_timesteps" in plan.schedule.flags
    may_reseed = "seed" in plan.schedule.flags
    if may_lengthen and not first.on_both_sides(first.record.episode_ends):
        return made_longer(first, folder)
    if may_reseed and not first.on_both_sides(first.record.rewards):
        return with_a_better_seed(first, folder)
    return first
