"""Write a study's tables as CSV and LaTeX files."""

import math
from pathlib import Path

import pandas as pd

from mmdqn_tools.report.figures.choice import says_something
from mmdqn_tools.report.figures.layout import page_name
from mmdqn_tools.report.study import Study
from mmdqn_tools.report.write.escaping import csv_cell
from mmdqn_tools.report.write.latex import PAGE_LINES, LatexTable
from mmdqn_tools.report.write.printed import printed_table

WIDE = ("per_game", "settings")  # these have a column for each algorithm, and may be split between two


def write_csv(table: pd.DataFrame, path: Path) -> None:
    harmless = table.map(csv_cell).rename(columns=csv_cell)
    harmless.to_csv(path, index=False)


def write_latex(study: Study, name: str, folder: Path) -> dict[str, float]:
    """A long table goes on in name_2 and so on. Return the width in inches of each file."""
    table = LatexTable(printed_table(study, name))
    most_lines = math.inf if name == "runs" else PAGE_LINES  # the list of runs goes into no paper
    pages = table.pages(most_lines, split_columns=name in WIDE)
    if len(pages) > 1:
        study.notes.append(f"tables/{name}.tex needs {len(pages)} pages, and goes on in {name}_2.tex.")

    widths = {}
    for index, text in enumerate(pages):
        file = page_name(name, index)
        (folder / f"{file}.tex").write_text(text, "utf-8")
        widths[file] = table.inches
    return widths


def write_tables(study: Study, folder: Path) -> dict[str, float]:
    """Return the width in inches of each LaTeX file, by its name."""
    widths: dict[str, float] = {}
    for name, table in study.tables.items():
        if says_something(study, name):
            write_csv(table, folder / f"{name}.csv")
            widths |= write_latex(study, name, folder)
    for name, table in study.plotted.items():
        if says_something(study, name):
            write_csv(table, folder / f"{name}.csv")
    return widths
