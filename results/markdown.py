"""Print a table as docs/results.md has it."""

from collections.abc import Sequence


def print_header(names: Sequence[str]) -> None:
    print("|", " | ".join(names), "|")
    print("|---" * len(names) + "|")


def print_row(label: str, numbers: Sequence[str]) -> None:
    cells = [f" {number.replace('-', '−')} |" if number else " |" for number in numbers]
    print(f"| {label} |" + "".join(cells))
