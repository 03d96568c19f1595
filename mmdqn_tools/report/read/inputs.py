"""Read all that the command line names.

No name in a report leads above its input, as a path may hold a user's name.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mmdqn_tools.report.notes import Note
from mmdqn_tools.report.read.folders import own_name, read_folders
from mmdqn_tools.report.read.scale import Scale
from mmdqn_tools.report.read.table import read_csv
from mmdqn_tools.report.result import Result, refuse_too_many


def scales_by_table(paths: Sequence[Path], scales: Sequence[Scale]) -> dict[Path, Scale]:
    tables = [path for path in paths if not path.is_dir()]
    if not scales:
        return {}
    if len(scales) == len(tables):
        return dict(zip(tables, scales, strict=True))
    if len(scales) == 1 and tables:
        return dict.fromkeys(tables, scales[0])

    advice = "give --scale once for all CSV files, or once for each in their order"
    sys.exit(f"error: {advice}; the input has {len(tables)}")


def prefixes(paths: Sequence[Path]) -> list[str]:
    """Among several inputs, a study goes by its number, and so does a file or a run that shares its name."""
    if len(paths) == 1:
        return [""]

    uses = Counter(own_name(path) for path in paths)
    found = []
    for number, path in enumerate(paths, start=1):
        is_study = path.is_dir() and not (path / "config.json").exists()
        shares_its_name = uses[own_name(path)] > 1
        found.append(f"input {number}/" if is_study or shares_its_name else "")
    return found


def read_inputs(
    paths: Sequence[Path],
    decimal: str | None,
    scales: Sequence[Scale],
    wanted: Sequence[str],
    notes: list[str],
) -> list[Result]:
    scale_of = scales_by_table(paths, scales)
    prefix_of = prefixes(paths)

    results = []
    for index, path in enumerate(paths):
        if path.is_dir():
            found = read_folders(path, notes, prefix_of[index])
        else:
            found = read_csv(path, decimal, notes, wanted, scale_of.get(path), prefix_of[index])

        if not found:
            what = "usable run" if path.is_dir() else "score"
            notes.append(Note(f"Input {index + 1} holds no {what}.", "inputs without a run", private=str(path)))
        results += found
        refuse_too_many(len(results), "runs")
    return results
