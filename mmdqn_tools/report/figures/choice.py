"""Which results a study is large enough for. The page and the files leave out the others; summary.json keeps every number."""

import numpy as np

from mmdqn_tools.report.study import Study

FEWEST_GAMES = {"table1": 2, "table2": 2, "table3": 2, "margins": 2, "iqm_curve": 2, "figure3": 3, "profile": 3}
SIGN_TEST_GAMES = 6  # on fewer, not even a win on every game gives p < 0.05
FEWEST_SEEDS = 4  # of one game. By chance alone, three seeds all lie above or below three others one time in ten.
AGGREGATES = {"median": "Median", "iqm": "IQM", "mean": "Mean", "optimality_gap": "Optimality gap"}


def says_something(study: Study, name: str) -> bool:
    """`name` is a table's or a figure's."""
    if name in ("pairs", "probability"):
        return len(study.means) > 1 or min(map(len, study.cells.values())) >= FEWEST_SEEDS
    if name == "table1" and len(study.algorithms) == 1:
        return False
    return len(study.means) >= FEWEST_GAMES.get(name, 0)


def aggregates(study: Study) -> dict[str, str]:
    """Without those that only repeat the mean, as the median of two games and the IQM of three runs do."""
    table = study.tables["iqm"]
    repeats = {name for name in ("median", "iqm") if np.allclose(table[name], table["mean"])}
    if np.allclose(table["optimality_gap"], 1 - table["mean"]):  # no run is above human
        repeats.add("optimality_gap")
    return {name: title for name, title in AGGREGATES.items() if name not in repeats}
