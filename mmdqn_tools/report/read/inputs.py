"""Read all that the command line names. No name in a report leads above its input, as a path may hold a user's name."""

import os
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.folders import read_folders
from mmdqn_tools.report.read.scale import Scale
from mmdqn_tools.report.read.table import read_csv
from mmdqn_tools.report.result import Result, refuse_too_many


def read_inputs(
    paths: Sequence[Path], decimal: str | None, scales: Sequence[Scale], wanted: Sequence[str], notes: list[str]
) -> list[Result]:
    """Among several inputs, a study goes by its number, and so does a file or a run that shares its name."""
    tables = [path for path in paths if not path.is_dir()]
    if scales and (not tables or len(scales) not in (1, len(tables))):
        sys.exit(f"error: give --scale once for all CSV files, or once for each in their order; the input has {len(tables)}")
    scale_of = dict(zip(tables, list(scales) * len(tables), strict=False))
    uses, results = Counter(os.path.basename(os.path.abspath(path)) for path in paths), []
    for number, path in enumerate(paths, start=1):
        is_study = path.is_dir() and not (path / "config.json").exists()
        needs_number = len(paths) > 1 and (is_study or uses[os.path.basename(os.path.abspath(path))] > 1)
        prefix = f"input {number}/" if needs_number else ""
        if path.is_dir():
            found = read_folders(path, notes, prefix)
        else:
            found = read_csv(path, decimal, notes, wanted, scale_of.get(path), prefix)
        if not found:
            text = f"Input {number} holds no {'usable run' if path.is_dir() else 'score'}."
            notes.append(Note(text, "inputs without a run", str(path)))
        results += found
        refuse_too_many(len(results), "runs")
    return results
