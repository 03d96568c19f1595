"""Write a study's tables as CSV and as LaTeX. Text from the input stays text in both."""

import csv
import math
import re
from pathlib import Path

import pandas as pd

from mmdqn_tools.report.figures.choice import says_something
from mmdqn_tools.report.figures.layout import page_name
from mmdqn_tools.report.study import Study
from mmdqn_tools.report.write.latex import Tabular
from mmdqn_tools.report.write.printed import printed_table


def csv_cell(value: object) -> object:
    """A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe comes first."""
    if isinstance(value, str) and re.match(r"\s*[=+\-@]", value):
        return "'" + value
    return None if isinstance(value, float) and math.isnan(value) else value


def write_csv(table: pd.DataFrame, path: Path) -> None:
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(csv_cell, table.columns))
        writer.writerows(map(csv_cell, row) for row in table.itertuples(index=False))


def write_tables(study: Study, folder: Path) -> dict[str, float]:
    """Return the width in inches of each LaTeX file, by its name. A long table goes on in name_2 and so on."""
    widths = {}
    for name, table in (study.tables | study.plotted).items():
        if not says_something(study, name):
            continue
        write_csv(table, folder / f"{name}.csv")
        if name in study.tables:
            tabular = Tabular(printed_table(study, name))
            pages = [tabular.whole()] if name == "runs" else tabular.pages(split_columns=name in ("per_game", "settings"))
            if len(pages) > 1:
                study.notes.append(f"tables/{name}.tex needs {len(pages)} pages, and goes on in {name}_2.tex.")
            for index, text in enumerate(pages):
                (folder / f"{page_name(name, index)}.tex").write_text(text, "utf-8")
                widths[page_name(name, index)] = tabular.inches(tabular.every_column)
    return widths
