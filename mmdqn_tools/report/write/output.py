"""Write a report's folder: the page, the tables, the figures and summary.json."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from mmdqn_tools.report.figures.draw import write_figures
from mmdqn_tools.report.notes import Columns, by_kind
from mmdqn_tools.report.study import Study
from mmdqn_tools.report.write import ownership, tables
from mmdqn_tools.report.write.preview import write_preview
from mmdqn_tools.report.write.printed import printed_table
from mmdqn_tools.report.write.sections import PARTS, Section, score_kind, sections

TABLES = ("runs", "per_game", "table1", "table2", "table3", "margins", "iqm", "pairs", "settings")
FIGURES = ("figure3", "figure4", "learning_curves", "iqm", "probability", "iqm_curve", "profile")
PLOTTED = ("per_game_std", "iqm_curve", "profile")


def usual_files() -> list[str]:
    """Those of a full study without diagnostics. Nothing else in a report's folder may bear such a name."""
    names = [f"tables/{name}.{suffix}" for name in TABLES for suffix in ("csv", "tex")]
    names += [f"tables/{name}.csv" for name in PLOTTED]
    names += [f"figures/{name}.{suffix}" for name in FIGURES for suffix in ("png", "pdf")]
    return [*names, "index.html", "summary.json", "preview.tex", ownership.MANIFEST]


def output_files(out: Path) -> list[Path]:
    """Every file that a report in `out` would replace."""
    return [out / name for name in dict.fromkeys([*usual_files(), *sorted(ownership.earlier_report(out))])]


def plain(table: pd.DataFrame) -> pd.DataFrame:
    """With None for NaN, which JSON lacks."""
    return table.astype(object).where(table.notna(), None)


def summary(study: Study) -> dict[str, Any]:
    """A figure that could not be computed is null."""
    columns = {
        "table1": ["first_places", "top_2", "mean_rank"],
        "table3": ["large_improvements", "of_those_first", "alone"],
        "iqm": [name + end for name in ("iqm", "median", "mean") for end in ("", "_low", "_high")],
    }
    algorithms: dict[str, dict] = {name: {} for name in study.algorithms}
    for table, names in columns.items():
        rows = plain(study.tables[table]).set_index("algorithm").to_dict("index") if table in study.tables else {}
        for algorithm, entry in algorithms.items():
            entry |= {name: rows.get(algorithm, {}).get(name) for name in names}
    for algorithm, entry in algorithms.items():
        entry |= {"scores": study.all_means[algorithm].dropna().to_dict(), "against": {}}
        entry |= {"std": study.spreads[algorithm].dropna().to_dict(), "label": study.labels[algorithm]}
    for pair in plain(study.tables.get("pairs", pd.DataFrame())).to_dict("records"):
        algorithms[pair.pop("algorithm")]["against"][pair.pop("opponent")] = pair
    epsilon, games = study.extras.evaluation or (None, None)
    return {
        "format_version": 1,
        "baseline": study.baseline,
        "final_window": study.window,
        "until": study.extras.until,
        "scores": {"kind": score_kind(study), "epsilon": epsilon, "games": games},
        "runs": len(study.results),
        "games": study.games,
        "compared_games": list(study.means.index),
        "algorithms": algorithms,
        "notes": study.notes,
    }


def _page(study: Study, contents: Sequence[Section]) -> str:
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True)
    notes = [note for note in study.notes if not isinstance(note, Columns)]
    return template.render(
        study=study,
        parts={part: [section for section in contents if section.part == part] for part in PARTS},
        columns=[note for note in study.notes if isinstance(note, Columns)],
        notes=by_kind(notes),
        note_count=len(notes),
        printed_table=printed_table,
    )


def write_files(study: Study, folder: Path) -> None:
    (folder / "tables").mkdir()
    (folder / "figures").mkdir()
    contents = sections(study, tables.write_tables(study, folder / "tables"), write_figures(study, folder / "figures"))
    write_preview(study, contents, folder)
    (folder / "index.html").write_text(_page(study, contents), "utf-8")
    (folder / "summary.json").write_text(json.dumps(summary(study), indent=2, allow_nan=False) + "\n")


def write_report(study: Study, out: Path) -> None:
    """An earlier report stays whole until this one is, and then nothing of it is left to pass for part of this one."""
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished_report_", dir=out) as scratch:
        write_files(study, Path(scratch))
        ownership.replace_report(Path(scratch), out, usual_files())
