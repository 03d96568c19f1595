"""Which runs are made and compared, and what a failure means."""

import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mmdqn_tools.check import advice, jobs
from mmdqn_tools.check.coverage import traced, unrun_lines
from mmdqn_tools.check.first_run import FirstRun, make_plan, train_first
from mmdqn_tools.check.processes import Failure, in_a_process
from mmdqn_tools.check.record import OUTCOMES, Record, differences, first_difference, weights_gap

GPU_TOLERANCE = 1e-5  # in a weight. A graph may round differently; one update moves a weight by about 1e-4.
MOST_LINES = 40  # listed for each file, as a module may be a whole library


class Verdict(NamedTuple):
    word: Literal["ok", "slow", "unknown", "unchecked", "FAILED"]
    reason: str  # a headline, and then any lines of details


UNDECIDED = Verdict("unknown", "runs can be compared only once they repeat")


def failed(*lines: str) -> Verdict:
    return Verdict("FAILED", "\n".join(lines))


def say(name: str, verdict: Verdict) -> None:
    headline, _, details = verdict.reason.partition("\n")
    print(f"{verdict.word:<11}{name:<22}{headline}", flush=True)
    if details:
        print(textwrap.indent(details, " " * 11), flush=True)


def advice_for_a_real_capture(failure: Failure) -> str:
    """The model of a graph names each fault's fix, while a real capture only raises."""
    if "capturable is False" in str(failure):  # PyTorch's words
        return advice.OPTIMIZER_ON_A_GPU
    return advice.UNCAPTURABLE_ON_A_GPU


def verdict_on_agreeing_graphs(graphed: Record, kind: str, rounding: str) -> Verdict:
    """For a run with graphs of this `kind` that ends as one without does, apart from any `rounding`."""
    if not graphed.graphs:
        return Verdict("ok", "there are none in this script")

    if graphed.obstacles:
        names = " and ".join(graphed.obstacles)
        lines = [f"the result is right, but a GPU runs {names} without a graph"]
        lines += [f"In {name}: {obstacle}." for name, obstacle in graphed.obstacles.items()]
    else:
        lines = [f"a run with {kind} ends as one without does"]
    if rounding:
        lines.append(f"The runs agree only up to rounding.\n{rounding}")

    never_replayed = [name for name, was_replayed in graphed.graphs.items() if not was_replayed]
    seldom_called = [name for name in never_replayed if name not in graphed.obstacles]
    if seldom_called:
        lines.append(f"Not put to the test, as too seldom called: {', '.join(seldom_called)}.")
    return Verdict("slow" if graphed.obstacles else "ok", "\n".join(lines))


class Check:
    """Each property is a method that makes further runs, compares them with the first, and returns a Verdict."""

    def __init__(self, first: FirstRun, folder: Path) -> None:
        self.plan = first.plan
        self.first_dir = first.run_dir
        self.first = first.record
        self.folder = folder
        self.on_a_gpu = self.plan.gpu is not None
        self.is_repeatable = False
        self.log = folder / "lines.log"
        self.log.touch()

    def run(self, job: Callable[..., Any], *args: Any, fresh: bool = False) -> Any:
        """Only what runs here is compared, and so counts as checked."""
        sources = list(self.plan.code.files.values())
        return in_a_process(self.folder, traced, sources, self.log, job, *args, fresh=fresh)

    def train(self, run_dir: str, graphs: bool = False, stop_at: int | None = None, fresh: bool = False) -> Record:
        return self.run(jobs.train, self.plan, run_dir, graphs, stop_at, fresh=fresh or self.on_a_gpu)

    def repeats(self) -> Verdict:
        second = self.train("second", fresh=True)
        found = differences(self.first, second)
        if found:
            lines = ["two runs with one seed differ", found, advice.UNSEEDED]
            if self.on_a_gpu:
                lines.append(advice.UNSEEDED_ON_A_GPU)
            return failed(*lines)
        self.is_repeatable = True
        return Verdict("ok", "two runs with one seed end with the same weights")

    def advice_on_resuming(self, resumed: Record) -> str:
        earliest = first_difference(self.first, resumed)
        if earliest is not None and earliest.subject == OUTCOMES:
            return advice.FORGOTTEN_IN_A_WRAPPER
        return advice.FORGOTTEN

    def resumes(self) -> Verdict:
        if not self.is_repeatable:
            return UNDECIDED
        pause = self.plan.schedule.pause
        paused = self.train("paused", stop_at=pause)
        if not paused.paused:
            return failed(f"the run did not pause at step {pause}", "Fix: end the loop at run.stop_step.")

        resumed = self.train("paused")
        resumed.checksums = paused.checksums | resumed.checksums
        found = differences(self.first, resumed)
        if found:
            headline = f"a run that resumes from step {pause} differs from an unbroken one"
            return failed(headline, found, self.advice_on_resuming(resumed))
        return Verdict("ok", "a run that is paused, and resumed in a new process, ends as an unbroken one does")

    def survives_graphs(self) -> Verdict:
        if not self.plan.uses_graphs:
            return Verdict("ok", "there are none, as long as you train with --no-cuda-graphs")
        kind = "real graphs" if self.on_a_gpu else "a recorded model of graphs"
        try:
            graphed = self.train("graphed", graphs=True)
        except Failure as failure:
            lines = [f"a run with {kind} ends in an error", str(failure)]
            if self.on_a_gpu:
                lines.append(advice_for_a_real_capture(failure))
            return failed(*lines)
        if not self.is_repeatable:
            return UNDECIDED

        found = differences(self.first, graphed)
        is_rounding = self.on_a_gpu and weights_gap(self.first, graphed).size <= GPU_TOLERANCE
        if found and not is_rounding:
            return failed(f"a run with {kind} differs from one without", found, advice.FROZEN)
        return verdict_on_agreeing_graphs(graphed, kind, rounding=found)

    def plays(self) -> Verdict:
        try:
            self.run(jobs.play, self.plan.subject, self.first_dir)
        except Failure as failure:
            return failed("load_agent cannot play the result", str(failure))
        return Verdict("ok", "load_agent opens the result and takes a step")


def judge(name: str, test: Callable[[], Verdict]) -> bool:
    """Print the verdict on a property, and return whether it holds."""
    try:
        verdict = test()
    except Failure as failure:
        verdict = failed(str(failure))
    say(name, verdict)
    return verdict.word in ("ok", "slow")


def say_unchecked(code: dict[str, bytes], log: Path) -> None:
    count = 0
    listing = []
    for name, source in code.items():
        unrun = unrun_lines(source, log)
        count += len(unrun)
        lines = [f"{name}:{number}: {text}" for number, text in unrun.items()]
        listing += lines[:MOST_LINES]
        if len(lines) > MOST_LINES:
            listing.append(f"{name}: and {len(lines) - MOST_LINES} more")
    if count:
        headline = f"{count} of its lines did not run, so the verdicts above do not cover them"
        say("the edit", Verdict("unchecked", "\n".join([headline, *listing, advice.UNRUN])))


def check(script: Path, words: list[str], folder: Path) -> bool:
    """Print the verdicts, and return whether all are good."""
    subject = jobs.Subject(script.resolve(), words, home=Path.cwd())
    plan = make_plan(subject, folder)
    print(f"Checking {script} on {plan.env_id}, on {plan.gpu or 'the CPU'}.", flush=True)

    try:
        first = train_first(plan, folder)
    except Failure as failure:
        say("trains", failed("the first run ends in an error, so no property can be judged", str(failure)))
        return False
    print(first.describe(), end="\n\n", flush=True)
    missed = first.missed()
    if missed:
        say("the schedule", failed(f"the run never {', nor '.join(missed)}", advice.TOO_SHORT))

    checked = Check(first, folder)
    repeats = judge("repeats", checked.repeats)
    resumes = judge("resumes", checked.resumes)
    survives_graphs = judge("survives CUDA graphs", checked.survives_graphs)
    plays = judge("plays", checked.plays)

    if not plan.code.is_current():
        sys.exit(f"error: {script} or a module of it was edited during the check, so these verdicts do not count")
    say_unchecked(plan.code.files, checked.log)
    return all([repeats, resumes, survives_graphs, plays]) and not missed
