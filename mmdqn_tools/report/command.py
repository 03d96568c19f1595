"""Write the paper's tables and figures, and some that it lacks, from runs or from a table of scores.

Usage: mmdqn report RUNS_DIR_OR_CSV --out DIR
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import tyro

from mmdqn_tools.report.bins import Band
from mmdqn_tools.report.labels import choose_colours, choose_labels, find_name
from mmdqn_tools.report.notes import counted, summed_up
from mmdqn_tools.report.read.evaluation import Evaluation, evaluated
from mmdqn_tools.report.read.inputs import read_inputs
from mmdqn_tools.report.read.scale import Scale
from mmdqn_tools.report.result import Result, refuse_too_many
from mmdqn_tools.report.select.protocols import of_one_frame_skip
from mmdqn_tools.report.select.screening import diagnosed_runs, screen, unify_names
from mmdqn_tools.report.select.until import ended_at, finished_runs
from mmdqn_tools.report.select.versions import check_versions
from mmdqn_tools.report.study import Options, Study, algorithms_of
from mmdqn_tools.report.write.output import for_the_terminal, usual_files, write_report
from mmdqn_tools.report.write.ownership import earlier_report, refuse_others_files

MOST_BINS = 1000


@dataclass
class Args:
    inputs: tyro.conf.Positional[tuple[Path, ...]]  # folders of runs (ours or CleanRL's), or CSVs of scores or curves
    out: Path  # receives index.html, summary.json, tables/ and figures/
    baseline: str = "dqn_atari"  # Table 3 counts the gains over this algorithm
    focus: str = "mm_dqn_atari"  # Table 2 is about this algorithm or, without it, about the one with the best mean rank
    algorithms: tuple[str, ...] = ()  # report only these; a table's column that would be left out is ranked if named here
    final_window: int | None = None  # score the episodes in this many last steps; else 200,000, or a shorter run's last fifth
    decimal: Literal[".", ","] | None = None  # a CSV's decimal mark, needed only if its scores leave it open
    until: int | None = None  # score every run, finished or not, as if it had ended at this step
    labels: tuple[str, ...] = ()  # print algorithms under other names, each given as NAME=LABEL
    colours: tuple[str, ...] = ()  # draw algorithms in other colours, each given as NAME=COLOUR
    band: Band = "range"  # around a curve: the range of its seeds, their standard deviation, or the mean's standard error
    bins: int = 30  # points on a learning curve; fewer smooth it more
    zoo: bool = False  # draw the RL Zoo's DQN behind the learning curves; it enters no ranking
    scores: Literal["training", "evaluation"] = "training"  # evaluation: what mmdqn evaluate found for the final weights
    scalars: tuple[str, ...] = ()  # draw these TensorBoard tags, such as losses/td_loss, as the learning curves are drawn
    scale: tyro.conf.UseAppendAction[tuple[Scale, ...]] = ()  # of the scores in the CSVs: once for all, or once for each
    pool_versions: tuple[str, ...] | None = None  # average runs of different code: for these algorithms or, alone, for all


def check_flags(args: Args) -> None:
    if not 1 <= args.bins <= MOST_BINS:
        sys.exit(f"error: --bins must be between 1 and {MOST_BINS:,}, not {args.bins}")
    if args.final_window is not None and args.final_window < 1:
        sys.exit(f"error: --final-window must be at least 1, not {args.final_window}")
    if args.until is not None and args.until < 1:
        sys.exit(f"error: --until must be at least 1, not {args.until}")
    if args.until is not None and args.scores == "evaluation":
        reason = "--scores evaluation holds the scores of final weights"
        sys.exit(f"error: {reason}, so it cannot go with --until")


def check_paths(inputs: Sequence[Path], out: Path) -> None:
    """Refuse, before the slow part, an input that is missing and a report that would destroy a file."""
    if not inputs:
        sys.exit("error: name a folder of runs or a CSV of scores")
    replaced = [out.resolve() / name for name in (*usual_files(), *earlier_report(out))]
    for path in inputs:
        if not path.exists():
            sys.exit(f"error: {path} does not exist")
        if path.resolve() in replaced:
            sys.exit(f"error: the report would overwrite its input {path}; use another --out")
    refuse_others_files(out, usual_files())


def spelled_as_in(results: Sequence[Result], flag: str, name: str, default: str = "") -> str:
    """The algorithm that a flag means by its name or by its paper's label.

    A default may be absent from the input, but a name that the user typed may not.
    """
    known = algorithms_of(results)
    found = find_name(name, known)
    if found:
        return found
    if known and name != default:
        reason = f"no such algorithm has a run that counts; there are {', '.join(known)}"
        sys.exit(f"error: {flag} {name}: {reason}")
    return name


def wanted_runs(found: list[Result], algorithms: Sequence[str]) -> list[Result]:
    """The runs of --algorithms or, without that flag, all of them."""
    wanted = {spelled_as_in(found, "--algorithms", name) for name in algorithms}
    if wanted:
        found = [run for run in found if run.algorithm in wanted]
    refuse_too_many(len({run.algorithm for run in found}), "algorithms")
    refuse_too_many(len({run.game for run in found}), "games")
    return found


def pooled_algorithms(found: Sequence[Result], pool_versions: Sequence[str] | None) -> set[str]:
    """Those whose runs may come from different code. The flag alone means all."""
    if pool_versions is None:
        return set()
    if not pool_versions:
        return set(algorithms_of(found))
    return {spelled_as_in(found, "--pool-versions", name) for name in pool_versions}


class Selection(NamedTuple):
    scored: list[Result]
    diagnosed: list[Result]
    evaluation: Evaluation | None  # how the scores were played, if not in training


def runs_that_count(found: list[Result], args: Args, notes: list[str]) -> Selection:
    found = of_one_frame_skip(found, notes)
    if args.until is None:
        ended = finished_runs(found, notes)
    else:
        ended = ended_at(found, args.until, notes)

    evaluation = None
    if args.scores == "evaluation":
        ended, evaluation = evaluated(ended, notes)

    scored = screen(ended, args.final_window, notes)
    diagnosed = diagnosed_runs(found, scored)
    if not scored and not diagnosed:
        sys.exit("\n  ".join(["error: there is no score to report.", *summed_up(notes)]))
    return Selection(scored, diagnosed, evaluation)


def report(args: Args) -> Study:
    check_flags(args)
    check_paths(args.inputs, args.out)

    notes: list[str] = []
    found = read_inputs(args.inputs, args.decimal, args.scale, args.algorithms, notes)
    unify_names(found, notes)
    labels = choose_labels(algorithms_of(found), args.labels) if found else {}
    colours = choose_colours(algorithms_of(found), args.colours) if found else {}
    pooled = pooled_algorithms(found, args.pool_versions)

    wanted = wanted_runs(found, args.algorithms)
    scored, diagnosed, evaluation = runs_that_count(wanted, args, notes)
    every_run = list(dict.fromkeys([*scored, *diagnosed]))
    check_versions(every_run, pooled, notes)

    study = Study(
        results=scored,
        diagnosed=diagnosed,
        options=Options(args.bins, args.band, args.scalars, args.zoo, args.until),
        baseline=spelled_as_in(scored, "--baseline", args.baseline, Args.baseline),
        focus=spelled_as_in(scored, "--focus", args.focus, Args.focus),
        labels=labels,
        colours=colours,
        evaluation=evaluation,
        notes=notes,
    )
    write_report(study, args.out)
    return study


def print_notes(notes: Sequence[str]) -> None:
    lines = summed_up(notes)
    for line in lines:
        print(f"note: {line}")

    some_are_folded = len(lines) < len(notes)
    some_are_shortened = any(line.endswith("[...]") for line in lines)
    if some_are_folded or some_are_shortened:
        print("note: index.html and summary.json give every note in full.")


def main(words: list[str]) -> None:
    args = tyro.cli(Args, args=words, description=__doc__, prog="mmdqn report")
    study = report(args)

    print_notes(study.notes)
    if study.results:
        print(for_the_terminal(study))
    if study.diagnosed:
        runs = counted(len(study.diagnosed), "run")
        print(f"The diagnostics of {runs} are drawn in {args.out / 'figures'}")
    print(f"{counted(len(study.results), 'run')} reported in {args.out / 'index.html'}")
