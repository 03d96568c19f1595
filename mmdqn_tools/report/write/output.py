"""Write a report's folder: the page, the tables, the figures and summary.json."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from mmdqn_tools.report import aggregates
from mmdqn_tools.report.figures.choice import SIGN_TEST_GAMES, says_something
from mmdqn_tools.report.figures.draw import write_figures
from mmdqn_tools.report.notes import Columns, by_kind, counted
from mmdqn_tools.report.select.screening import PAPERS_WINDOW
from mmdqn_tools.report.study import Study
from mmdqn_tools.report.write import ownership
from mmdqn_tools.report.write.preview import preview
from mmdqn_tools.report.write.printed import printed_table
from mmdqn_tools.report.write.sections import MAIN, PARTS, Section, score_kind, score_sentence, sections
from mmdqn_tools.report.write.tables import write_tables


def usual_files() -> list[str]:
    """Those of a full study. Nothing else in a report's folder may bear such a name, or it would pass for a part of it."""
    endings = {"tables": ("csv", "tex"), "figures": ("png", "pdf")}
    stems = ["tables/runs", *(stem for titles in PARTS.values() for stem in titles)]
    names = [f"{stem}.{ending}" for stem in stems for ending in endings[stem.split("/")[0]]]
    names += [f"tables/{name}.csv" for name in ("per_game_std", "iqm_curve", "profile", "diagnostics", "learning_curves")]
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
        "iqm": aggregates.COLUMNS,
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
        "final_window": max((run.window for run in study.results), default=0) or PAPERS_WINDOW,
        "until": study.extras.until,
        "scores": {"kind": score_kind(study), "epsilon": epsilon, "games": games},
        "runs": len(study.results),
        "games": study.games,
        "compared_games": list(study.means.index),
        "algorithms": algorithms,
        "notes": study.notes,
    }


def without_repeats(contents: Sequence[Section], said: set[str]) -> Iterator[Section]:
    for section in contents:
        yield section._replace(caption=[piece for piece in section.caption if piece not in said])
        said = said | set(section.caption)


def page(study: Study, contents: Sequence[Section]) -> str:
    parts: dict[str, list[Section]] = {MAIN: []}
    for section in without_repeats(contents, {score_sentence(study)}):
        parts.setdefault(section.part, []).append(section)
    notes = [note for note in study.notes if not isinstance(note, Columns)]
    return jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True).render(
        study=study,
        parts=parts,
        scores=score_sentence(study),
        columns=[note for note in study.notes if isinstance(note, Columns)],
        notes=by_kind(notes),
        note_count=len(notes),
        more_numbers=[name for name in study.plotted if says_something(study, name)],
        printed_table=printed_table,
        sign_test_games=SIGN_TEST_GAMES,
        counted=counted,
    )


def write_files(study: Study, folder: Path) -> None:
    (folder / "tables").mkdir()
    (folder / "figures").mkdir()
    contents = sections(study, write_tables(study, folder / "tables"), write_figures(study, folder / "figures"))
    (folder / "preview.tex").write_text(preview(contents), "utf-8")
    (folder / "index.html").write_text(page(study, contents), "utf-8")
    (folder / "summary.json").write_text(json.dumps(summary(study), indent=2, allow_nan=False) + "\n")


def write_report(study: Study, out: Path) -> None:
    """An earlier report stays whole until this one is, and then nothing of it is left to pass for part of this one."""
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished_report_", dir=out) as scratch:
        write_files(study, Path(scratch))
        ownership.replace_report(Path(scratch), out, usual_files())


def for_the_terminal(study: Study) -> str:
    """The ranks or, where ranks say little, the scores themselves."""
    is_ranked = len(study.games) > 2 and len(study.algorithms) > 1 and "table1" in study.tables
    table = printed_table(study, "table1" if is_ranked else "per_game")
    return score_sentence(study) + "\n" + pd.DataFrame(table.rows, columns=table.header).to_string(index=False)
