"""Which runs are made and compared, and what a failure means."""

import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmdqn_tools.check import jobs
from mmdqn_tools.check.coverage import traced, unrun_lines
from mmdqn_tools.check.first_run import FirstRun, make_plan, train_first
from mmdqn_tools.check.processes import Failure, in_a_process
from mmdqn_tools.check.record import OUTCOMES, Record, differences, first_difference, weights_gap

GPU_TOLERANCE = 1e-5  # in a weight. A graph may round differently; one update moves a weight by about 1e-4.
MOST_LINES = 40  # listed for each file, as a module may be a whole library

TOO_SHORT = """\
Usual cause: long lives or a short run. The properties below then hold too easily.
Fix: pass a larger --total-timesteps, or the --env-id of a game with short lives, such as Breakout's."""
UNSEEDED = """\
Usual cause: chance that the seed does not govern, such as default_rng() without a seed, the clock, or the order of a set.
Fix: draw from `rng`, or seed your generator with args.seed."""
UNSEEDED_ON_A_GPU = "\nOn a GPU, a kernel such as index_add or scatter_add may be the cause; `-- --no-cuda` tells."
FORGOTTEN = """\
Usual cause: a value that changes during the run is not in `parts`, so a resumed run starts it anew.
Fix: put it in `parts`, and change it in place. A bare number goes in a list, a dict or a tensor."""
FORGOTTEN_IN_A_WRAPPER = """\
Usual cause: a wrapper keeps its state where no checkpoint reaches: in a closure, a global or its class.
Fix: keep it in plain attributes of the wrapper, and draw any noise from env.np_random."""
FROZEN = """\
Usual cause: a graph replays kernels, not Python. In policy and update, a Python number such as a learning rate
keeps the value that it had at the capture, and so does a tensor on the host. A tensor that is replaced is still
read at its old address.
Fix: hold the value in a tensor made with device=device, and write it in place with fill_ or copy_."""
UNCAPTURABLE_ON_A_GPU = """
Usual cause: a call that waits for the GPU or copies from the host, such as .item(), a boolean mask or torch.tensor(...).
Fix: keep values in tensors of a fixed shape on the device, with clamp or torch.where."""
UNRUN = "To check them, make their condition a flag, and pass a value after -- that runs them on each side of the pause."
UNDECIDED = ("unknown", "runs can be compared only once they repeat")


def say(verdict: str, name: str, text: str) -> None:
    headline, _, details = text.partition("\n")
    print(f"{verdict:<11}{name:<22}{headline}", flush=True)
    if details:
        print(textwrap.indent(details, " " * 11), flush=True)


class Check:
    """Each property is a method that returns a verdict with its reason, or raises a Failure."""

    def __init__(self, first: FirstRun, folder: Path) -> None:
        self.plan, self.first_dir, self.first = first
        self.folder = folder
        self.is_repeatable = False
        self.log = folder / "lines.log"
        self.log.touch()

    def run(self, job: Callable[..., Any], *args: Any, fresh: bool = False) -> Any:
        """Only what runs here is compared, and so counts as checked."""
        return in_a_process(self.folder, traced, list(self.plan.code.files.values()), self.log, job, *args, fresh=fresh)

    def train(self, run_dir: str, graphs: bool = False, stop_at: int | None = None, fresh: bool = False) -> Record:
        return self.run(jobs.train, self.plan, run_dir, graphs, stop_at, fresh=fresh or self.plan.gpu is not None)

    def repeats(self) -> tuple[str, str]:
        if found := differences(self.first, self.train("second", fresh=True)):
            advice = UNSEEDED + (UNSEEDED_ON_A_GPU if self.plan.gpu else "")
            raise Failure(f"two runs with one seed differ\n{found}\n{advice}")
        self.is_repeatable = True
        return "ok", "two runs with one seed end with the same weights"

    def resumes(self) -> tuple[str, str]:
        if not self.is_repeatable:
            return UNDECIDED
        pause = self.plan.schedule.pause
        before = self.train("paused", stop_at=pause)
        if not before.paused:
            raise Failure(f"the run did not pause at step {pause}\nFix: end the loop at run.stop_step.")
        after = self.train("paused")
        after.checksums = before.checksums | after.checksums
        if found := differences(self.first, after):
            _, subject = first_difference(self.first, after) or (0, "")
            advice = FORGOTTEN_IN_A_WRAPPER if subject == OUTCOMES else FORGOTTEN
            raise Failure(f"a run that resumes from step {pause} differs from an unbroken one\n{found}\n{advice}")
        return "ok", "a run that is paused, and resumed in a new process, ends as an unbroken one does"

    def survives_graphs(self) -> tuple[str, str]:
        if not self.plan.uses_graphs:
            return "ok", "there are none, as long as you train with --no-cuda-graphs"
        kind = "real graphs" if self.plan.gpu else "a recorded model of graphs"
        try:
            graphed = self.train("graphed", graphs=True)
        except Failure as failure:
            advice = UNCAPTURABLE_ON_A_GPU if self.plan.gpu else ""
            raise Failure(f"a run with {kind} ends in an error\n{failure}{advice}") from None
        if not self.is_repeatable:
            return UNDECIDED
        found = differences(self.first, graphed)
        is_rounding = self.plan.gpu and weights_gap(self.first, graphed)[0] <= GPU_TOLERANCE
        if found and not is_rounding:
            raise Failure(f"a run with {kind} differs from one without\n{found}\n{FROZEN}")
        if not graphed.graphs:
            return "ok", "there are none in this script"
        lines = [f"a run with {kind} ends as one without does"]
        if graphed.obstacles:
            lines = [f"the result is right, but a GPU runs {' and '.join(graphed.obstacles)} without a graph"]
            lines += [f"In {name}: {obstacle}." for name, obstacle in graphed.obstacles.items()]
        if found:
            lines.append(f"The runs agree only up to rounding.\n{found}")
        if idle := [name for name, replayed in graphed.graphs.items() if not replayed and name not in graphed.obstacles]:
            lines.append(f"Not put to the test, as too seldom called: {', '.join(idle)}.")
        return "slow" if graphed.obstacles else "ok", "\n".join(lines)

    def plays(self) -> tuple[str, str]:
        try:
            self.run(jobs.play, self.plan.subject, self.first_dir)
        except Failure as failure:
            raise Failure(f"load_agent cannot play the result\n{failure}") from None
        return "ok", "load_agent opens the result and takes a step"


def judge(name: str, test: Callable[[], tuple[str, str]]) -> bool:
    try:
        verdict, reason = test()
    except Failure as failure:
        verdict, reason = "FAILED", str(failure)
    say(verdict, name, reason)
    return verdict in ("ok", "slow")


def say_unchecked(code: dict[str, bytes], log: Path) -> None:
    count, listing = 0, []
    for name, source in code.items():
        lines = [f"{name}:{number}: {text}" for number, text in unrun_lines(source, log).items()]
        count += len(lines)
        listing += lines[:MOST_LINES]
        if len(lines) > MOST_LINES:
            listing.append(f"{name}: and {len(lines) - MOST_LINES} more")
    if count:
        headline = f"{count} of its lines did not run, so the verdicts above do not cover them"
        say("unchecked", "the edit", "\n".join([headline, *listing, UNRUN]))


def check(script: Path, words: list[str], folder: Path) -> bool:
    """Print the verdicts, and return whether all are good."""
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
    checked = Check(first, folder)
    holds = [
        judge("repeats", checked.repeats),
        judge("resumes", checked.resumes),
        judge("survives CUDA graphs", checked.survives_graphs),
        judge("plays", checked.plays),
    ]
    if not plan.code.is_current():
        sys.exit(f"error: {script} or a module of it was edited during the check, so these verdicts do not count")
    say_unchecked(plan.code.files, checked.log)
    return all(holds) and not missed
