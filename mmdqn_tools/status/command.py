"""Show how each run of a study is going. This writes nothing, so it is safe while the runs train."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import tyro

from mmdqn_tools import UserError, runs
from mmdqn_tools.status.evidence import ask_slurm, read_study
from mmdqn_tools.status.rows import Row, TimeLeft, count_states, row_of, time_left
from mmdqn_tools.status.states import NEED_ATTENTION
from mmdqn_tools.status.tables import closing_line, identity, table_of_algorithms, table_of_runs

MOST_ROWS = 40


@dataclass
class Args:
    folder: tyro.conf.Positional[Path]  # the folder of a study, or of one run
    all: bool = False  # list every run, even if there are more than 40
    json: bool = False  # print every run, the counts and the time left as JSON


def say(line: str) -> None:
    """Names and causes come from files, so none of their characters may steer the terminal."""
    harmless = "".join(character if character.isprintable() else "?" for character in line)
    print(harmless.rstrip())


def print_table(lines: list[str]) -> None:
    for line in lines:
        say(line)
    print()


def print_text(rows: list[Row], left: TimeLeft, list_all: bool) -> None:
    listed = sorted(rows, key=identity)
    if len(rows) > MOST_ROWS and not list_all:
        print_table(table_of_algorithms(rows))
        listed = [row for row in listed if row.state in NEED_ATTENTION]
    if listed:
        print_table(table_of_runs(listed, rows))
    say(closing_line(rows, left))


def print_json(rows: list[Row], left: TimeLeft) -> None:
    summary = {
        "runs": [asdict(row) for row in rows],
        "counts": count_states(rows),
        "seconds_left": left.seconds,
        "runs_without_estimate": left.left_out,
    }
    print(json.dumps(summary, indent=2))


def main(words: list[str]) -> None:
    config = [tyro.conf.FlagCreatePairsOff]
    args = tyro.cli(Args, args=words, prog="mmdqn status", description=__doc__, config=config)
    if not args.folder.is_dir():
        raise UserError(f"{args.folder} is not a folder")
    study = read_study(args.folder)
    if not study:
        raise UserError(f"{args.folder} holds no run of these scripts")

    queue = ask_slurm({run.job for run in study if not run.is_finished})
    if queue is None:
        runs.warn("squeue gives no answer here, so no run can show as queued.")
    rows = [row_of(run, queue) for run in study]
    left = time_left(study, rows)

    if args.json:
        print_json(rows, left)
    else:
        print_text(rows, left, args.all)
