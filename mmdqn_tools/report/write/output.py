"""Write a report's folder, and its short form for the terminal."""

import json
import tempfile
from pathlib import Path

import pandas as pd

from mmdqn_tools.report.figures.draw import write_figures
from mmdqn_tools.report.study import Study
from mmdqn_tools.report.write import ownership
from mmdqn_tools.report.write.captions import score_sentence
from mmdqn_tools.report.write.page import page
from mmdqn_tools.report.write.preview import preview
from mmdqn_tools.report.write.printed import printed_table
from mmdqn_tools.report.write.sections import PARTS, sections
from mmdqn_tools.report.write.summary import summary
from mmdqn_tools.report.write.tables import write_tables

PLOTTED = ["per_game_std", "iqm_curve", "profile", "diagnostics", "learning_curves"]  # in CSV files alone


def usual_files() -> list[str]:
    """Those of a full study. Any other file of such a name would pass for a part of the report."""
    stems = ["tables/runs"]
    for titles in PARTS.values():
        stems += titles.keys()

    files = []
    for stem in stems:
        endings = (".csv", ".tex") if stem.startswith("tables/") else (".png", ".pdf")
        files += [stem + ending for ending in endings]
    files += [f"tables/{name}.csv" for name in PLOTTED]
    return [*files, "index.html", "summary.json", "preview.tex", ownership.MANIFEST]


def write_files(study: Study, folder: Path) -> None:
    """The page and the summary come last, as the tables and the figures add notes."""
    (folder / "tables").mkdir()
    (folder / "figures").mkdir()
    table_widths = write_tables(study, folder / "tables")
    figure_widths = write_figures(study, folder / "figures")

    contents = sections(study, table_widths, figure_widths)
    (folder / "preview.tex").write_text(preview(contents), "utf-8")
    (folder / "index.html").write_text(page(study, contents), "utf-8")
    (folder / "summary.json").write_text(json.dumps(summary(study), indent=2, allow_nan=False) + "\n")


def write_report(study: Study, out: Path) -> None:
    """An earlier report stays whole until this one is, and then nothing of it is left."""
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished_report_", dir=out) as scratch:
        write_files(study, Path(scratch))
        ownership.replace_report(Path(scratch), out, usual_files())


def for_the_terminal(study: Study) -> str:
    """The ranks or, where ranks say little, the scores themselves."""
    has_ranks = "table1" in study.tables and len(study.algorithms) > 1
    name = "table1" if has_ranks and len(study.games) > 2 else "per_game"
    printed = printed_table(study, name)
    table = pd.DataFrame(printed.rows, columns=printed.header)
    return score_sentence(study) + "\n" + table.to_string(index=False)
