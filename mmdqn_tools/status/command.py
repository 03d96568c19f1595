"""Show how each run of a study is going. This writes nothing, so it is safe while the runs train."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

import tyro

from mmdqn_tools import UserError, grouped, runs
from mmdqn_tools.status.evidence import ask_slurm, read_study
from mmdqn_tools.status.states import NEED_ATTENTION, STATES, Row, duration, row_of, time_left

MOST_ROWS = 40


@dataclass
class Args:
    folder: tyro.conf.Positional[Path]  # the folder of a study, or of one run
    all: bool = False  # list every run, even if there are more than 40
    json: bool = False  # print every run, the counts and the time left as JSON


def say(*lines: str) -> None:
    """Names and causes come from files, so none of their characters may steer the terminal."""
    for line in lines:
        print("".join(character if character.isprintable() else "?" for character in line).rstrip())


def aligned(table: list[list[str]], words: int) -> list[str]:
    """The first `words` columns stand to the left, and the numbers after them to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    sides = ["<" if index < words else ">" for index in range(len(widths))]
    return ["  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)) for row in table]


def cells(row: Row) -> list[str]:
    return [
        str(row.env_id or Path(row.folder).name).removesuffix("NoFrameskip-v4"),
        str(row.algorithm or ""),
        "" if row.seed is None else str(row.seed),
        row.state,
        f"{row.step:,}",
        f"{row.total_steps:,}" if row.total_steps else "",
        f"{row.steps_per_second:,.0f}" if row.steps_per_second else "",
        "" if row.mean_return is None else f"{row.mean_return:,.1f}",
        "" if row.seconds_left is None else duration(row.seconds_left),
    ]


def identity(row: Row) -> tuple[str, str, str]:
    return str(row.env_id), str(row.algorithm), f"{row.seed!s:>20}"


def print_runs(rows: list[Row], study: list[Row]) -> None:
    namesakes = Counter(map(identity, study))
    header = ["game", "algorithm", "seed", "state", "step", "of", "steps/s", "return", "left"]
    first, *lines = aligned([header, *map(cells, rows)], words=4)
    say(first)
    for row, line in zip(rows, lines, strict=True):
        say(f"{line}  in {row.folder}" if namesakes[identity(row)] > 1 else line)
        if row.note:
            say(f"    {row.note}")
        if row.note and row.state in NEED_ATTENTION:
            say(f"    see {row.log or row.folder}")
    print()


def count(rows: list[Row]) -> dict[str, int]:
    counts = Counter(row.state for row in rows)
    return {state: counts[state] for state in STATES if counts[state]}


def print_algorithms(rows: list[Row]) -> None:
    states = list(count(rows))
    table = [["algorithm", *states, "steps done"]]
    for algorithm, group in sorted(grouped(rows, lambda row: str(row.algorithm or "?")).items()):
        counts, total = count(group), sum(row.total_steps or 0 for row in group)
        done = f"{sum(row.step for row in group) / total:.1%}" if total else ""
        table.append([algorithm, *(str(counts.get(state, "")) for state in states), done])
    say(*aligned(table, words=1), "")


def main(words: list[str]) -> None:
    args = tyro.cli(Args, args=words, prog="mmdqn status", description=__doc__, config=[tyro.conf.FlagCreatePairsOff])
    if not args.folder.is_dir():
        raise UserError(f"{args.folder} is not a folder")
    study = read_study(args.folder)
    if not study:
        raise UserError(f"{args.folder} holds no run of these scripts")
    queue = ask_slurm({run.job for run in study if not run.config.get("finished")})
    if queue is None:
        runs.warn("squeue gives no answer here, so no run can show as queued.")
    rows = [row_of(run, queue) for run in study]
    seconds, left_out = time_left(study, rows)

    if args.json:
        totals = {"counts": count(rows), "seconds_left": seconds, "runs_without_estimate": left_out}
        print(json.dumps({"runs": list(map(asdict, rows)), **totals}, indent=2))
        return
    listed = sorted(rows, key=identity)
    if len(rows) > MOST_ROWS and not args.all:
        print_algorithms(rows)
        listed = [row for row in listed if row.state in NEED_ATTENTION]
    if listed:
        print_runs(listed, rows)
    counts = ", ".join(f"{number:,} {state}" for state, number in count(rows).items())
    estimate = "" if seconds is None else f"{'At least' if left_out else 'About'} {duration(seconds)} left."
    say(f"{len(rows):,} {'run' if len(rows) == 1 else 'runs'}: {counts}. {estimate}")
