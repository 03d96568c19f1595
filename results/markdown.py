"""Print a table as docs/results.md has it."""

from collections.abc import Sequence


def print_header(names: Sequence[str]) -> None:
    print("|", " | ".join(names), "|")
    print("|---" * len(names) + "|")


def print_row(label: str, numbers: Sequence[str]) -> None:
    row = f"| {label} |"
    for number in numbers:
        with_a_minus_sign = number.replace("-", "−")
        row += f" {with_a_minus_sign} |" if number else " |"
    print(row)
