"""Write a study's tables as CSV and as LaTeX. Text from the input stays text in both."""

import re
from pathlib import Path

import pandas as pd

from mmdqn_tools.report.study import Study
from mmdqn_tools.report.write import latex
from mmdqn_tools.report.write.printed import printed_table


def not_a_formula(value: object) -> object:
    """A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first."""
    return "'" + value if isinstance(value, str) and re.match(r"\s*[=+\-@]", value) else value


def write_csv(table: pd.DataFrame, path: Path) -> None:
    rows = [list(map(not_a_formula, row)) for row in table.itertuples(index=False)]
    cells = pd.DataFrame(rows, columns=list(map(not_a_formula, table.columns)), dtype=object)  # so that a 1 beside 0.5 stays 1
    cells.to_csv(path, index=False)


def write_tables(study: Study, folder: Path) -> list[str]:
    """Return the names of the LaTeX files. A table that needs more pages goes on in name_2 and so on."""
    for name, table in (study.tables | study.plotted).items():
        write_csv(table, folder / f"{name}.csv")
    names = []
    for name in study.tables:
        printed = printed_table(study, name)
        pages = (
            [latex.whole(printed)] if name == "runs" else latex.paged(printed, split_columns=name in ("per_game", "settings"))
        )
        if len(pages) > 1:
            study.notes.append(f"tables/{name}.tex needs {len(pages)} pages, and goes on in {name}_2.tex.")
        for number, text in enumerate(pages, start=1):
            names.append(name if number == 1 else f"{name}_{number}")
            (folder / f"{names[-1]}.tex").write_text(text, "utf-8")
    return names
