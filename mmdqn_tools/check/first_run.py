"""The unbroken run without graphs, with which all others are compared. It must meet enough for their agreement to count."""

import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from mmdqn_tools.check import jobs
from mmdqn_tools.check.processes import Failure, in_a_process
from mmdqn_tools.check.record import Record

STRETCHES = (4, 16)  # tried in turn until an episode ends on each side of the pause
RESEEDS = (1, 2, 3)  # and these until a reward comes on each side
WIDTH = 120


@dataclass
class FirstRun:
    plan: jobs.Plan
    run_dir: str
    record: Record

    def on_both_sides(self, steps: list[int]) -> bool:
        return bool(steps) and min(steps) < self.plan.schedule.pause <= max(steps)

    def milestones(self) -> dict[str, int | None]:
        """What must come before the pause, and the step at which it came, if it did."""
        record = self.record
        steps = {"began to learn": record.first_update, "ended an episode": min(record.episode_ends, default=None)}
        if record.has_buffer:
            steps["wrapped the buffer"] = record.wrapped
        if record.has_copies:
            steps["filled the memory of copies"] = record.filled
        return {name: step if step is not None and step < self.plan.schedule.pause else None for name, step in steps.items()}

    def missed(self) -> list[str]:
        missed = [f"{name} before the pause" for name, step in self.milestones().items() if step is None]
        if max(self.record.episode_ends, default=0) < self.plan.schedule.pause:
            missed.append("ended an episode after the pause")
        return missed

    def describe(self) -> str:
        flags = " ".join(f"--{name.replace('_', '-')}={value}" for name, value in self.plan.schedule.flags.items())
        reached = sorted((step, name) for name, step in self.milestones().items() if step is not None)
        events = ", ".join(f"{name} ({step})" for step, name in reached) or "met nothing"
        lines = [f"Schedule: {flags}", f"Before the pause at step {self.plan.schedule.pause}, the run {events}."]
        if not self.on_both_sides(self.record.rewards):
            lines.append("It did not earn a reward on each side of the pause, so code that needs a reward is not tested.")
        return "\n".join(textwrap.fill(line, WIDTH, subsequent_indent="  ", break_on_hyphens=False) for line in lines)


def make_plan(subject: jobs.Subject, folder: Path, stretch: int = 1, reseed: int = 0) -> jobs.Plan:
    try:
        return in_a_process(folder, jobs.plan, subject, stretch, reseed)
    except Failure as failure:
        is_a_refusal = str(failure).startswith("error:")
        sys.exit(str(failure) if is_a_refusal else f"error: cannot start {subject.script.name}\n{failure}")


def train_by(plan: jobs.Plan, folder: Path) -> FirstRun:
    run_dir = f"first-{plan.schedule.steps}-{plan.schedule.flags.get('seed')}"
    record = in_a_process(folder, jobs.train, plan, run_dir, False, None, fresh=plan.gpu is not None)
    return FirstRun(plan, run_dir, record)


def train_first(plan: jobs.Plan, folder: Path) -> FirstRun:
    """A length or a seed that the user has given is not among the schedule's flags, and stays."""
    first = train_by(plan, folder)
    for stretch in STRETCHES:
        if not first.on_both_sides(first.record.episode_ends) and "total_timesteps" in plan.schedule.flags:
            print(f"In {first.plan.schedule.steps:,} steps too few episodes ended, so the run is made longer.", flush=True)
            first = train_by(make_plan(plan.subject, folder, stretch=stretch), folder)
    for reseed in RESEEDS:
        if not first.on_both_sides(first.record.rewards) and "seed" in plan.schedule.flags and first.plan is plan:
            other = train_by(make_plan(plan.subject, folder, reseed=reseed), folder)
            if other.on_both_sides(other.record.rewards) and not other.missed():
                return other
    return first
