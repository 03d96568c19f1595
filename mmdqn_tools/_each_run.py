"""What `evaluate` and `diagnose` share as they go through a study: knowing a run, going on after one fails, reading rows."""

import csv
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm


def is_a_run(folder: Path) -> bool:
    """Other programs write a config.json too."""
    return any(any(folder.glob(name)) for name in ("episodes.csv", "snapshots", "checkpoint.pt", "*.cleanrl_model"))


@contextmanager
def going_on_after(path: Path, failures: list[Path]) -> Iterator[None]:
    """Name what fails, and leave the rest to go on."""
    try:
        yield
    except (SystemExit, Exception) as error:  # a damaged file, or a variant's code, can fail in any way
        failures.append(path)
        tqdm.write(str(error) if isinstance(error, SystemExit) else f"error: {path}: {error}", file=sys.stderr)


def read_rows(path: Path, columns: list[str]) -> list[dict[str, str]]:
    """The cells of a table that these tools wrote and a spreadsheet may have saved again, with a point for decimals."""
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    for separator in ",;\t|":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = ([cell.strip() for cell in cells] for cells in reader)
        for cells in rows:
            header = [re.sub("[ -]", "_", cell.casefold()) for cell in cells]
            if set(columns) <= set(header):
                body = [cells for cells in rows if any(cells)]
                return with_decimal_points([named_cells(header, cells) for cells in body])
    raise ValueError(f"it has no header with the columns {', '.join(columns)}")


def named_cells(header: list[str], cells: list[str]) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise ValueError(f"the row that starts with {cells[0]!r} has more cells than the header")
    return {name: cell for name, cell in zip(header, cells + [""] * len(header), strict=False) if name}


def with_decimal_points(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    cells = [cell for row in rows for cell in row.values()]
    with_commas = [cell for cell in cells if re.search(r"^\W?\d+,\d", cell)]
    if with_commas and any(re.search(r"^\W?\d+\.\d", cell) for cell in cells):
        raise ValueError(
            f"it has both points and commas in numbers, as in {with_commas[0]!r}; save it without thousands marks"
        )
    return [{name: cell.replace(",", ".") for name, cell in row.items()} for row in rows]
