"""Lay out a study's rows as lines of text."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from mmdqn_tools import grouped
from mmdqn_tools.status.rows import Row, TimeLeft, count_states
from mmdqn_tools.status.states import NEED_ATTENTION, duration

HEADER = ["game", "algorithm", "seed", "state", "step", "of", "steps/s", "return", "left"]


class Identity(NamedTuple):
    """What tells runs apart in the table, and orders them."""

    game: str
    algorithm: str
    seed: str  # padded, so that 10 comes after 9


def identity(row: Row) -> Identity:
    return Identity(str(row.env_id), str(row.algorithm), str(row.seed).rjust(20))


def aligned(table: list[list[str]], words: int) -> list[str]:
    """The first `words` columns stand to the left, and the numbers after them to the right."""
    columns = []
    for index, column in enumerate(zip(*table, strict=True)):
        width = max(len(cell) for cell in column)
        pad = str.ljust if index < words else str.rjust
        columns.append([pad(cell, width) for cell in column])
    return ["  ".join(line) for line in zip(*columns, strict=True)]


def cells(row: Row) -> list[str]:
    game = str(row.env_id or Path(row.folder).name)
    return [
        game.removesuffix("NoFrameskip-v4"),
        str(row.algorithm or ""),
        "" if row.seed is None else str(row.seed),
        row.state,
        f"{row.step:,}",
        f"{row.total_steps:,}" if row.total_steps else "",
        f"{row.steps_per_second:,.0f}" if row.steps_per_second else "",
        "" if row.mean_return is None else f"{row.mean_return:,.1f}",
        "" if row.seconds_left is None else duration(row.seconds_left),
    ]


def note_lines(row: Row) -> list[str]:
    if not row.note:
        return []
    lines = [f"    {row.note}"]
    if row.state in NEED_ATTENTION:
        lines.append(f"    see {row.log or row.folder}")
    return lines


def table_of_runs(rows: list[Row], study: list[Row]) -> list[str]:
    """A run that looks like another of the study also shows its folder."""
    namesakes = Counter(identity(row) for row in study)
    table = [HEADER] + [cells(row) for row in rows]
    header, *body = aligned(table, words=4)

    lines = [header]
    for row, line in zip(rows, body, strict=True):
        has_namesake = namesakes[identity(row)] > 1
        lines.append(f"{line}  in {row.folder}" if has_namesake else line)
        lines += note_lines(row)
    return lines


def algorithm_of(row: Row) -> str:
    return str(row.algorithm or "?")


def share_done(rows: list[Row]) -> str:
    done = sum(row.step for row in rows)
    total = sum(row.total_steps or 0 for row in rows)
    return f"{done / total:.1%}" if total else ""


def table_of_algorithms(rows: list[Row]) -> list[str]:
    states = list(count_states(rows))
    table = [["algorithm", *states, "steps done"]]
    for algorithm, its_rows in sorted(grouped(rows, algorithm_of).items()):
        counts = count_states(its_rows)
        numbers = [str(counts.get(state, "")) for state in states]
        table.append([algorithm, *numbers, share_done(its_rows)])
    return aligned(table, words=1)


def closing_line(rows: list[Row], left: TimeLeft) -> str:
    noun = "run" if len(rows) == 1 else "runs"
    counts = ", ".join(f"{number:,} {state}" for state, number in count_states(rows).items())
    line = f"{len(rows):,} {noun}: {counts}."
    if left.seconds is None:
        return line
    qualifier = "At least" if left.left_out else "About"
    return f"{line} {qualifier} {duration(left.seconds)} left."
