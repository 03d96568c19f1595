"""The content of summary.json. A figure that could not be computed is null."""

from typing import Any

from mmdqn_tools.report.aggregates import columns_of
from mmdqn_tools.report.select.screening import PAPERS_WINDOW
from mmdqn_tools.report.study import Study

FIGURES = {  # of each algorithm, by the table that holds them
    "table1": ["first_places", "top_2", "mean_rank"],
    "table3": ["large_improvements", "of_those_first", "alone"],
    "iqm": [*columns_of("iqm"), *columns_of("median"), *columns_of("mean"), *columns_of("optimality_gap")],
}


def rows_of(study: Study, name: str, algorithm: str) -> list[dict[str, Any]]:
    """An algorithm's rows in a table, without its name, and with None for NaN, which JSON lacks."""
    if name not in study.tables:
        return []
    table = study.tables[name]
    rows = table[table["algorithm"] == algorithm].drop(columns="algorithm")
    return rows.astype(object).where(rows.notna(), None).to_dict("records")


def algorithm_entry(study: Study, algorithm: str) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    for name, figures in FIGURES.items():
        rows = rows_of(study, name, algorithm)
        for figure in figures:
            entry[figure] = rows[0][figure] if rows else None

    against = {}
    for pair in rows_of(study, "pairs", algorithm):
        opponent = pair.pop("opponent")
        against[opponent] = pair

    return entry | {
        "scores": study.all_means[algorithm].dropna().to_dict(),
        "against": against,
        "std": study.spreads[algorithm].dropna().to_dict(),
        "label": study.labels[algorithm],
    }


def origin_of_scores(study: Study) -> dict[str, Any]:
    if study.evaluation:
        return {"kind": "evaluation", "epsilon": study.evaluation.epsilon, "games": study.evaluation.games}
    has_run_folders = any(run.folder for run in study.results)
    return {"kind": "training" if has_run_folders else "given", "epsilon": None, "games": None}


def summary(study: Study) -> dict[str, Any]:
    return {
        "format_version": 1,
        "baseline": study.baseline,
        "final_window": max((run.window for run in study.results), default=PAPERS_WINDOW),
        "until": study.options.until,
        "scores": origin_of_scores(study),
        "runs": len(study.results),
        "games": study.games,
        "compared_games": list(study.means.index),
        "algorithms": {name: algorithm_entry(study, name) for name in study.algorithms},
        "notes": study.notes,
    }
