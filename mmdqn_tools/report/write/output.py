"""Write a report's folder: the page, the tables, the figures and summary.json."""

import json
import math
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from mmdqn_tools.report import aggregates
from mmdqn_tools.report.figures.choice import SIGN_TEST_GAMES, says_something
from mmdqn_tools.report.figures.draw import write_figures
from mmdqn_tools.report.figures.layout import page_name
from mmdqn_tools.report.notes import COLUMNS, by_kind, counted, kind_of
from mmdqn_tools.report.select.screening import PAPERS_WINDOW
from mmdqn_tools.report.study import Study
from mmdqn_tools.report.write import ownership
from mmdqn_tools.report.write.latex import PAGE_LINES, Tabular
from mmdqn_tools.report.write.preview import preview
from mmdqn_tools.report.write.printed import printed_table
from mmdqn_tools.report.write.sections import MAIN, PARTS, Section, score_sentence, sections

FIGURES = ["first_places", "top_2", "mean_rank", "large_improvements", "of_those_first", "alone", *aggregates.COLUMNS]


def usual_files() -> list[str]:
    """Those of a full study. Nothing else in a report's folder may bear such a name, or it would pass for a part of it."""
    endings = {"tables": ("csv", "tex"), "figures": ("png", "pdf")}
    stems = ["tables/runs", *(stem for titles in PARTS.values() for stem in titles)]
    names = [f"{stem}.{ending}" for stem in stems for ending in endings[stem.split("/")[0]]]
    names += [f"tables/{name}.csv" for name in ("per_game_std", "iqm_curve", "profile", "diagnostics", "learning_curves")]
    return [*names, "index.html", "summary.json", "preview.tex", ownership.MANIFEST]


def plain(table: pd.DataFrame) -> pd.DataFrame:
    """With None for NaN, which JSON lacks."""
    return table.astype(object).where(table.notna(), None)


def summary(study: Study) -> dict[str, Any]:
    """A figure that could not be computed is null."""
    algorithms: dict[str, dict] = {name: dict.fromkeys(FIGURES) for name in study.algorithms}
    for table in (study.tables[name] for name in ("table1", "table3", "iqm") if name in study.tables):
        for row in plain(table).to_dict("records"):
            algorithms[row["algorithm"]] |= {name: row[name] for name in FIGURES if name in row}
    for algorithm, entry in algorithms.items():
        entry |= {"scores": study.all_means[algorithm].dropna().to_dict(), "against": {}}
        entry |= {"std": study.spreads[algorithm].dropna().to_dict(), "label": study.labels[algorithm]}
    for pair in plain(study.tables.get("pairs", pd.DataFrame())).to_dict("records"):
        algorithms[pair.pop("algorithm")]["against"][pair.pop("opponent")] = pair
    origin = "training" if any(run.folder for run in study.results) else "given"
    epsilon, games = study.evaluation or (None, None)
    return {
        "format_version": 1,
        "baseline": study.baseline,
        "final_window": max((run.window for run in study.results), default=0) or PAPERS_WINDOW,
        "until": study.options.until,
        "scores": {"kind": "evaluation" if study.evaluation else origin, "epsilon": epsilon, "games": games},
        "runs": len(study.results),
        "games": study.games,
        "compared_games": list(study.means.index),
        "algorithms": algorithms,
        "notes": study.notes,
    }


def page(study: Study, contents: Sequence[Section]) -> str:
    parts: dict[str, list[Section]] = {MAIN: []}
    said = {score_sentence(study)}  # the page gives each piece of a caption once
    for section in contents:
        unsaid = [piece for piece in section.caption if piece not in said]
        parts.setdefault(section.part, []).append(section._replace(caption=unsaid))
        said.update(unsaid)
    notes = [note for note in study.notes if kind_of(note) != COLUMNS]
    return jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True).render(
        study=study,
        parts=parts,
        scores=score_sentence(study),
        columns=[note for note in study.notes if kind_of(note) == COLUMNS],
        notes=by_kind(notes),
        note_count=len(notes),
        more_numbers=[name for name in study.plotted if says_something(study, name)],
        printed_table=printed_table,
        sign_test_games=SIGN_TEST_GAMES,
        counted=counted,
    )


def csv_cell(value: object) -> object:
    """A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe comes first."""
    return "'" + value if isinstance(value, str) and re.match(r"\s*[=+\-@]", value) else value


def write_tables(study: Study, folder: Path) -> dict[str, float]:
    """Return the width in inches of each LaTeX file, by its name. A long table goes on in name_2 and so on."""
    widths = {}
    for name, table in (study.tables | study.plotted).items():
        if not says_something(study, name):
            continue
        table.map(csv_cell).rename(columns=csv_cell).to_csv(folder / f"{name}.csv", index=False)
        if name in study.tables:
            tabular = Tabular(printed_table(study, name))
            pages = tabular.pages(math.inf if name == "runs" else PAGE_LINES, split_columns=name in ("per_game", "settings"))
            if len(pages) > 1:
                study.notes.append(f"tables/{name}.tex needs {len(pages)} pages, and goes on in {name}_2.tex.")
            for index, text in enumerate(pages):
                (folder / f"{page_name(name, index)}.tex").write_text(text, "utf-8")
                widths[page_name(name, index)] = tabular.inches(tabular.every_column)
    return widths


def write_report(study: Study, out: Path) -> None:
    """An earlier report stays whole until this one is, and then nothing of it is left to pass for part of this one."""
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished_report_", dir=out) as scratch:
        folder = Path(scratch)
        (folder / "tables").mkdir()
        (folder / "figures").mkdir()
        contents = sections(study, write_tables(study, folder / "tables"), write_figures(study, folder / "figures"))
        (folder / "preview.tex").write_text(preview(contents), "utf-8")
        (folder / "index.html").write_text(page(study, contents), "utf-8")
        (folder / "summary.json").write_text(json.dumps(summary(study), indent=2, allow_nan=False) + "\n")
        ownership.replace_report(folder, out, usual_files())


def for_the_terminal(study: Study) -> str:
    """The ranks or, where ranks say little, the scores themselves."""
    is_ranked = len(study.games) > 2 and len(study.algorithms) > 1 and "table1" in study.tables
    table = printed_table(study, "table1" if is_ranked else "per_game")
    return score_sentence(study) + "\n" + pd.DataFrame(table.rows, columns=table.header).to_string(index=False)
