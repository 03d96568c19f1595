"""Write the paper's tables and figures, and some that it lacks, from runs or from a table of scores.

Usage: mmdqn report RUNS_DIR_OR_CSV --out DIR
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from mmdqn_tools.report.labels import choose_labels, find_name
from mmdqn_tools.report.notes import Note, summed_up
from mmdqn_tools.report.read.evaluation import evaluated
from mmdqn_tools.report.read.folders import read_folders
from mmdqn_tools.report.read.table import read_csv
from mmdqn_tools.report.result import Result
from mmdqn_tools.report.select.screening import diagnosed_runs, screen, unify_names
from mmdqn_tools.report.select.until import ended_at, finished_runs
from mmdqn_tools.report.study import Extras, Study, algorithms_of
from mmdqn_tools.report.write.output import output_files, usual_files, write_report
from mmdqn_tools.report.write.ownership import refuse_others_files
from mmdqn_tools.report.write.printed import shown
from mmdqn_tools.report.write.sections import score_sentence


@dataclass
class Args:
    inputs: tyro.conf.Positional[tuple[Path, ...]]  # folders of runs (ours or CleanRL's), or CSVs of scores or curves
    out: Path  # receives index.html, summary.json, tables/ and figures/
    baseline: str = "dqn_atari"  # Table 3 counts the gains over this algorithm
    focus: str = "mm_dqn_atari"  # Table 2 is about this algorithm or, without it, about the one with the best mean rank
    algorithms: tuple[str, ...] = ()  # report only these; a table's column that would be left out is ranked if named here
    final_window: int = 200_000  # a run's score is the mean return of the playthroughs that end in this many last steps
    decimal: Literal[".", ","] | None = None  # a CSV's decimal mark, needed only if its scores leave it open
    until: int | None = None  # score every run, finished or not, as if it had ended at this step
    labels: tuple[str, ...] = ()  # print algorithms under other names, each given as NAME=LABEL
    zoo: bool = False  # draw the RL Zoo's DQN behind the learning curves; it enters no ranking
    scores: Literal["training", "evaluation"] = "training"  # evaluation: what mmdqn_tools.evaluate found for the final weights
    scalars: tuple[str, ...] = ()  # draw these TensorBoard tags, such as losses/td_loss, as the learning curves are drawn


def read_inputs(args: Args, notes: list[str]) -> list[Result]:
    if not args.inputs:
        sys.exit("error: name a folder of runs or a CSV of scores")
    results = []
    for path in args.inputs:
        if not path.exists():
            sys.exit(f"error: {path} does not exist")
        if path.resolve() in output_files(args.out.resolve()):
            sys.exit(f"error: the report would overwrite its input {path}; use another --out")
    refuse_others_files(args.out, usual_files())  # before the slow part
    for path in args.inputs:
        if path.is_dir():
            found = read_folders(path, notes, keep_unfinished=True)
        else:
            found = read_csv(path, args.decimal, notes, args.algorithms)
        if not found:
            notes.append(Note(f"{path} holds no {'usable run' if path.is_dir() else 'score'}.", "inputs without a run"))
        results += found
    return finished_runs(results, notes) if args.until is None else ended_at(results, args.until, notes)


def spelled_as_in(results: Sequence[Result], flag: str, name: str, default: str = "") -> str:
    """By its name or its paper's label. A default may be absent from the input, but a name that the user typed may not."""
    known = algorithms_of(results)
    found = find_name(name, known)
    if known and not found and name != default:
        sys.exit(f"error: {flag} {name}: no such algorithm has a run that counts; there are {', '.join(known)}")
    return found or name


def report(args: Args) -> Study:
    if args.final_window < 1:
        sys.exit(f"error: --final-window must be at least 1, not {args.final_window}")
    if args.until is not None and args.until < 1:
        sys.exit(f"error: --until must be at least 1, not {args.until}")
    if args.until is not None and args.scores == "evaluation":
        sys.exit("error: --scores evaluation holds the scores of final weights, so it cannot go with --until")
    notes: list[str] = []
    results = read_inputs(args, notes)
    unify_names(results, notes)
    labels = choose_labels(algorithms_of(results), args.labels) if results else {}
    if wanted := {spelled_as_in(results, "--algorithms", name) for name in args.algorithms}:
        results = [run for run in results if run.algorithm in wanted]
    evaluation = None
    if args.scores == "evaluation":
        results, evaluation = evaluated(results, notes)
    baseline = spelled_as_in(results, "--baseline", args.baseline, Args.baseline)
    focus = spelled_as_in(results, "--focus", args.focus, Args.focus)
    scored = screen(results, args.final_window, notes)
    diagnosed = diagnosed_runs(results)
    if not scored and not diagnosed:
        sys.exit("\n  ".join(["error: there is no score to report.", *summed_up(notes)]))
    extras = Extras(labels, diagnosed, args.until, args.zoo, evaluation, args.scalars)
    study = Study(scored, baseline, focus, args.final_window, notes, extras)
    write_report(study, args.out)
    return study


def main(words: list[str]) -> None:
    args = tyro.cli(Args, args=words, description=__doc__, prog="mmdqn report")
    study = report(args)
    lines = summed_up(study.notes)
    for line in lines:
        print(f"note: {line}")
    if sorted(lines) != sorted(study.notes):
        print("note: index.html and summary.json give every note in full.")
    if "table1" in study.tables:
        print(score_sentence(study))
        print(study.tables["table1"].to_string(index=False, float_format=lambda value: shown(value, "mean_rank")))
    if study.extras.diagnosed:
        print(f"{len(study.extras.diagnosed)} run(s) have diagnostics, drawn in {args.out / 'figures'}")
    print(f"{len(study.results)} run(s) reported in {args.out / 'index.html'}")
