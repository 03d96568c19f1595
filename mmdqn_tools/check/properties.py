"""Which runs are made and compared, and what a failure means."""

import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

from mmdqn_tools.check import jobs
from mmdqn_tools.check.comparison import differences, first_difference, weights_gap
from mmdqn_tools.check.first_run import FirstRun, make_plan, train_first
from mmdqn_tools.check.processes import Failure, in_a_process
from mmdqn_tools.check.record import OUTCOMES, Record

GPU_TOLERANCE = 1e-5  # in a weight. A graph may round differently; one update moves a weight by about 1e-4.

TOO_SHORT = """\
Usual cause: long lives or a short run. The properties below then hold too easily.
Fix: pass a larger --total-timesteps, or the --env-id of a game with short lives, such as Breakout's."""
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
Usual cause: a graph replays kernels, not Python. In policy and update, a Python number such as a learning rate
keeps the value that it had at the capture, and so does a tensor on the host. A tensor that is replaced is still
read at its old address.
Fix: hold the value in a tensor made with device=device, and write it in place with fill_ or copy_."""
UNCAPTURABLE_ON_A_GPU = """
Usual cause: a call that waits for the GPU or copies from the host, such as .item(), a boolean mask or torch.tensor(...).
Fix: keep values in tensors of a fixed shape on the device, with clamp or torch.where."""


class Undecided(Exception):
    """A property cannot be judged, as one that it rests on has failed."""


def say(verdict: str, name: str, text: str) -> None:
    headline, _, details = text.partition("\n")
    print(f"{verdict:<8}{name:<22}{headline}", flush=True)
    if details:
        print(textwrap.indent(details, " " * 8), flush=True)


class Check:
    """Each property is a method that returns what held, or raises a Failure."""

    def __init__(self, first: FirstRun, folder: Path) -> None:
        self.plan = first.plan
        self.first = first.record
        self.first_dir = first.run_dir
        self.folder = folder
        self.is_repeatable = False

    def train(self, run_dir: str, graphs: bool = False, stop_at: int | None = None, fresh: bool = False) -> Record:
        fresh = fresh or self.plan.gpu is not None
        return in_a_process(self.folder, jobs.train, self.plan, run_dir, graphs, stop_at, fresh=fresh)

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
        kind = "real graphs" if self.plan.gpu else "a recorded model of graphs"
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
        if not graphed.graphs:
            return "there are none in this script"
        lines = [f"a run with {kind} ends as one without does"]
        if found:
            lines.append(f"That is, up to rounding.\n{found}")
        if idle := [name for name, replayed in graphed.graphs.items() if not replayed]:
            lines.append(f"Not put to the test, as too seldom called: {', '.join(idle)}.")
        return "\n".join(lines)

    def plays(self) -> str:
        try:
            in_a_process(self.folder, jobs.play, self.plan.subject, self.first_dir)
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

    def judge_all(self) -> bool:
        tests = {
            "repeats": self.repeats,
            "resumes": self.resumes,
            "survives CUDA graphs": self.survives_graphs,
            "plays": self.plays,
        }
        verdicts = [self.judge(name, test) for name, test in tests.items()]
        return all(verdicts)


def check(script: Path, words: list[str], folder: Path) -> bool:
    """Print the verdicts, and return whether all are good."""
    source = script.read_bytes()
    plan = make_plan(jobs.Subject(script.resolve(), words, Path.cwd()), folder)
    print(f"Checking {script} on {plan.env_id}, on {plan.gpu or 'the CPU'}.", flush=True)
    try:
        first = train_first(plan, folder)
    except Failure as failure:
        say("FAILED", "trains", f"the first run ends in an error, so no property can be judged\n{failure}")
        return False
    print(first.describe(), end="\n\n", flush=True)
    if missed := first.missed():
        say("FAILED", "the schedule", f"the run never {', nor '.join(missed)}\n{TOO_SHORT}")
    all_hold = Check(first, folder).judge_all()
    if script.read_bytes() != source:
        sys.exit(f"error: {script} was edited during the check, so these verdicts do not count")
    return all_hold and not missed
