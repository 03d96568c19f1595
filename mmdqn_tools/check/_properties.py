"""Which runs are made and compared, and what a failure means."""

import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mmdqn_tools.check import _jobs
from mmdqn_tools.check._processes import Failure, in_a_process
from mmdqn_tools.check._record import OUTCOMES, Record

STRETCHES = (1, 4, 16)  # the schedule is lengthened until an episode ends on either side of the pause
GPU_TOLERANCE = 1e-5  # in a weight. A graph may round differently; one update moves a weight by about 1e-4.

UNSEEDED = """\
Usual cause: chance that the seed does not govern, such as default_rng() without a seed, the clock, or the order of a set.
Fix: draw from `rng`, or seed your generator with args.seed."""
UNSEEDED_ON_A_GPU = "\nOn a GPU, a kernel such as index_add or scatter_add may be the cause; `-- --no-cuda` tells."
FORGOTTEN = """\
Usual cause: a value that changes during the run is not in `parts`, so a continued run starts it anew.
Fix: put it in `parts`, and change it in place. A bare number goes in a list, a dict or a tensor."""
FORGOTTEN_IN_A_WRAPPER = """\
Usual cause: a wrapper keeps its state where no checkpoint reaches: in a closure, a bound method or a global.
Fix: write it as a gym.Wrapper class, with its state in attributes."""
FROZEN = """\
Usual cause: a graph replays kernels, not Python. In policy and update, a Python number such as a learning rate keeps the
value that it had at the capture, and a tensor that is replaced is still read at its old address.
Fix: hold the value in a tensor, and write it in place with fill_ or copy_."""
UNCAPTURABLE_ON_A_GPU = """
Usual cause: a call that waits for the GPU or copies from the host, such as .item(), a boolean mask or torch.tensor(...).
Fix: keep values in tensors of a fixed shape on the device, with clamp or torch.where."""


class Undecided(Exception):
    """A property cannot be judged, as one that it rests on has failed."""


def first_difference(first: Record, second: Record) -> tuple[int, str] | None:
    return next((key for key, value in first.checksums.items() if second.checksums.get(key) != value), None)


def weights_gap(first: Record, second: Record) -> tuple[float, str]:
    """The largest difference in any weight, and its tensor."""
    gaps = [(0.0, "")]
    for name in first.weights.keys() | second.weights.keys():
        one, other = first.weights.get(name), second.weights.get(name)
        if one is None or other is None or one.shape != other.shape:
            gaps.append((np.inf, name))
        elif not np.array_equal(one, other, equal_nan=True):
            gaps.append((float(np.nan_to_num(np.abs(one.astype(float) - other), nan=np.inf).max()), name))
    return max(gaps)


def differences(first: Record, second: Record) -> str:
    """Empty if the runs agree."""
    sentences = []
    if earliest := first_difference(first, second):
        step, subject = earliest
        sentences.append(f"They first differ after {step} steps, in {subject}.")
    gap, name = weights_gap(first, second)
    if gap:
        sentences.append(f"The final weights differ by up to {gap:.1g}, in {name}.")
    return " ".join(sentences)


def ends_on_both_sides(record: Record, pause: int) -> bool:
    return any(step < pause for step in record.episode_ends) and any(step >= pause for step in record.episode_ends)


def milestones(record: Record) -> dict[str, int | None]:
    """What must come before the pause, and the step at which it came."""
    steps = {"began to learn": record.first_update, "ended an episode": min(record.episode_ends, default=None)}
    if record.has_buffer:
        steps["wrapped the buffer"] = record.wrapped
    if record.has_copies:
        steps["filled the memory of copies"] = record.filled
    return steps


def say(verdict: str, name: str, text: str) -> None:
    headline, _, details = text.partition("\n")
    print(f"{verdict:<8}{name:<22}{headline}", flush=True)
    if details:
        print(textwrap.indent(details, " " * 8), flush=True)


class Check:
    """Each property is a method that returns what held, or raises a Failure."""

    def __init__(self, script: Path, words: list[str], folder: Path) -> None:
        self.name = script
        self.subject = _jobs.Subject(script.resolve(), words, Path.cwd())
        self.folder = folder
        self.plan = self.make_plan(stretch=1)
        self.first = Record()  # the unbroken run without graphs, with which all others are compared
        self.first_dir = ""
        self.is_repeatable = False

    def make_plan(self, stretch: int) -> _jobs.Plan:
        try:
            return in_a_process(self.folder, _jobs.plan, self.subject, stretch)
        except Failure as failure:
            sys.exit(str(failure) if str(failure).startswith("error:") else f"error: cannot start {self.name}\n{failure}")

    def train(self, run_dir: str, graphs: bool = False, stop_at: int | None = None, fresh: bool = False) -> Record:
        fresh = fresh or self.plan.gpu is not None
        return in_a_process(self.folder, _jobs.train, self.plan, run_dir, graphs, stop_at, fresh=fresh)

    def train_first(self) -> None:
        for stretch in STRETCHES:
            if stretch > 1:
                print("That was too short for an episode to end both before and after the pause.")
                self.plan = self.make_plan(stretch)
            flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in self.plan.schedule.flags.items())
            print(textwrap.fill(f"Schedule: {flags}", 120, subsequent_indent="  ", break_on_hyphens=False), flush=True)
            self.first_dir = f"first-{stretch}"
            self.first = self.train(self.first_dir)
            if ends_on_both_sides(self.first, self.plan.schedule.pause) or not self.plan.can_stretch:
                return

    def report_coverage(self) -> bool:
        """Whether the run met all that the schedule is for. If not, the properties would hold too easily."""
        pause = self.plan.schedule.pause
        steps = milestones(self.first)
        reached = {name: step for name, step in steps.items() if step is not None and step < pause}
        missed = [f"{name} before the pause" for name in steps if name not in reached]
        if not any(step >= pause for step in self.first.episode_ends):
            missed.append("ended an episode after the pause")
        events = [f"{name} ({reached[name]})" for name in sorted(reached, key=reached.__getitem__)]
        print(textwrap.fill(f"Before the pause at step {pause}, the run {', '.join(events) or 'met nothing'}.", 120))
        if self.first.first_reward is None or self.first.first_reward >= pause:
            print("It earned no reward by then, so state that only a reward changes is not put to the test.")
        print()
        if missed:
            advice = "Fix: pass a larger --total-timesteps, or the --env-id of a game with short lives, such as Breakout's."
            say("FAILED", "the schedule", f"the run never {', nor '.join(missed)}\n{advice}")
        return not missed

    def repeats(self) -> str:
        if found := differences(self.first, self.train("second", fresh=True)):
            advice = UNSEEDED + (UNSEEDED_ON_A_GPU if self.plan.gpu else "")
            raise Failure(f"two runs with one seed differ\n{found}\n{advice}")
        self.is_repeatable = True
        return "two runs with one seed end with the same weights"

    def resumes(self) -> str:
        if not self.is_repeatable:
            raise Undecided
        pause = self.plan.schedule.pause
        before = self.train("paused", stop_at=pause)
        if not before.paused:
            raise Failure(f"the run did not pause at step {pause}\nFix: end the loop at run.stop_step.")
        after = self.train("paused")
        after.checksums = before.checksums | after.checksums
        if found := differences(self.first, after):
            _, subject = first_difference(self.first, after) or (0, "")
            advice = FORGOTTEN_IN_A_WRAPPER if subject == OUTCOMES else FORGOTTEN
            raise Failure(
                f"a run that is paused at step {pause} and continued differs from an unbroken one\n{found}\n{advice}"
            )
        return "a run that is paused, and continued in a new process, ends as an unbroken one does"

    def survives_graphs(self) -> str:
        if not self.plan.uses_graphs:
            return "there are none, as long as you train with --no-cuda-graphs"
        kind = "real graphs" if self.plan.gpu else "a recorded model of graphs (no GPU is in use)"
        try:
            graphed = self.train("graphed", graphs=True)
        except Failure as failure:
            advice = UNCAPTURABLE_ON_A_GPU if self.plan.gpu else ""
            raise Failure(f"a run with {kind} ends in an error\n{failure}{advice}") from None
        if not self.is_repeatable:
            raise Undecided
        found = differences(self.first, graphed)
        is_rounding = self.plan.gpu and weights_gap(self.first, graphed)[0] <= GPU_TOLERANCE
        if found and not is_rounding:
            raise Failure(f"a run with {kind} differs from one without\n{found}\n{FROZEN}")
        lines = [f"a run with {kind} ends as one without does"]
        if found:
            lines.append(f"That is, up to rounding. {found}")
        if idle := [name for name, replayed in graphed.graphs.items() if not replayed]:
            lines.append(f"Not put to the test, as too seldom called: {', '.join(idle)}.")
        if not graphed.graphs:
            return "there are none in this script"
        return "\n".join(lines)

    def plays(self) -> str:
        try:
            in_a_process(self.folder, _jobs.play, self.subject, self.first_dir)
        except Failure as failure:
            advice = "The tools need `forward` to return one Q-value for each action, and QNetwork's arguments to be flags."
            raise Failure(f"load_agent cannot play the result\n{failure}\n{advice}") from None
        return "load_agent opens the result and takes a step"

    def judge(self, name: str, test: Callable[[], str]) -> bool:
        try:
            say("ok", name, test())
            return True
        except Failure as failure:
            say("FAILED", name, str(failure))
        except Undecided:
            say("unknown", name, "runs can be compared only once they repeat")
        return False

    def run(self) -> bool:
        print(f"Checking {self.name} on {self.plan.env_id}, on {self.plan.gpu or 'the CPU'}.")
        try:
            self.train_first()
        except Failure as failure:
            say("FAILED", "trains", f"the first run ends in an error, so no property can be judged\n{failure}")
            return False
        is_covered = self.report_coverage()
        tests = {"repeats": self.repeats, "resumes": self.resumes, "survives CUDA graphs": self.survives_graphs}
        verdicts = [self.judge(name, test) for name, test in (tests | {"plays": self.plays}).items()]
        return is_covered and all(verdicts)
