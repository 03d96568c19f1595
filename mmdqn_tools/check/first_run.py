"""The unbroken run without graphs, with which all others are compared. It must meet enough for their agreement to count."""

import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

from mmdqn_tools.check import jobs
from mmdqn_tools.check.processes import Failure, in_a_process
from mmdqn_tools.check.record import Record

STRETCHES = (4, 16)  # tried in turn until a life ends on each side of the pause
RESEEDS = (1, 2, 3)  # and these until a reward comes on each side
WIDTH = 120


class FirstRun(NamedTuple):
    plan: jobs.Plan
    run_dir: str
    record: Record

    def on_both_sides(self, steps: list[int]) -> bool:
        return bool(steps) and min(steps) < self.plan.schedule.pause <= max(steps)

    def missed(self) -> list[str]:
        """What depends on the script or the game. The schedule alone sees to it that the buffer wraps and the copies fill."""
        pause, record = self.plan.schedule.pause, self.record
        missed = [] if record.first_update is not None and record.first_update < pause else ["began to learn before the pause"]
        sides = {"before" if step < pause else "after" for step in record.episode_ends}
        return missed + [f"lost a life {side} the pause" for side in ("before", "after") if side not in sides]

    def describe(self) -> str:
        flags = " ".join(f"--{name.replace('_', '-')}={value}" for name, value in self.plan.schedule.flags.items())
        lines = [f"Schedule, with a pause at step {self.plan.schedule.pause}: {flags}"]
        if not self.on_both_sides(self.record.rewards):
            lines.append("The run did not earn a reward on each side of the pause, so code that needs a reward is not tested.")
        return "\n".join(textwrap.fill(line, WIDTH, subsequent_indent="  ", break_on_hyphens=False) for line in lines)


def make_plan(subject: jobs.Subject, folder: Path, stretch: int = 1, reseed: int = 0) -> jobs.Plan:
    try:
        return in_a_process(folder, jobs.plan, subject, stretch, reseed)
    except Failure as failure:
        is_a_refusal = str(failure).startswith("error:")
        sys.exit(str(failure) if is_a_refusal else f"error: cannot start {subject.script.name}\n{failure}")


def train_by(plan: jobs.Plan, folder: Path) -> FirstRun:
    run_dir = f"first-{plan.schedule.steps}-{plan.schedule.flags.get('seed')}"
    return FirstRun(plan, run_dir, in_a_process(folder, jobs.train, plan, run_dir, fresh=plan.gpu is not None))


def train_first(plan: jobs.Plan, folder: Path) -> FirstRun:
    """A length or a seed that the user has given is not among the schedule's flags, and stays."""
    first = train_by(plan, folder)
    for stretch in STRETCHES:
        if not first.on_both_sides(first.record.episode_ends) and "total_timesteps" in plan.schedule.flags:
            print(f"In {first.plan.schedule.steps:,} steps too few lives were lost, so the run is made longer.", flush=True)
            first = train_by(make_plan(plan.subject, folder, stretch=stretch), folder)
    for reseed in RESEEDS:
        if not first.on_both_sides(first.record.rewards) and "seed" in plan.schedule.flags and first.plan is plan:
            other = train_by(make_plan(plan.subject, folder, reseed=reseed), folder)
            if other.on_both_sides(other.record.rewards) and not other.missed():
                return other
    return first
