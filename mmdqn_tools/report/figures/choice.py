"""Which results a study is large enough for.

The page and the files leave out the others, while summary.json keeps every number.
"""

import numpy as np

from mmdqn_tools.report.study import Study

FEWEST_GAMES = {
    "table1": 2,
    "table2": 2,
    "table3": 2,
    "margins": 2,
    "iqm_curve": 2,
    "figure3": 3,
    "profile": 3,
}
SIGN_TEST_GAMES = 6  # on fewer, not even a win on every game gives p < 0.05
# Of one game. By chance alone, three seeds all lie above or below three others one time in ten.
FEWEST_SEEDS = 4
AGGREGATES = {"median": "Median", "iqm": "IQM", "mean": "Mean", "optimality_gap": "Optimality gap"}


def says_something(study: Study, name: str) -> bool:
    """Whether the table or the figure of this name is worth showing."""
    games = len(study.means)
    if name in ("pairs", "probability"):
        return games > 1 or all(len(runs) >= FEWEST_SEEDS for runs in study.cells.values())
    if name == "table1" and len(study.algorithms) == 1:
        return False
    return games >= FEWEST_GAMES.get(name, 0)


def shown_aggregates(study: Study) -> dict[str, str]:
    """The title of each aggregate that tells more than the mean does, and of the mean."""
    if "iqm" not in study.tables:
        return {}
    table = study.tables["iqm"]
    shown = dict(AGGREGATES)
    if np.allclose(table["median"], table["mean"]):  # as on two games
        del shown["median"]
    if np.allclose(table["iqm"], table["mean"]):  # as with three runs
        del shown["iqm"]
    if np.allclose(table["optimality_gap"], 1 - table["mean"]):  # no run is above the human score
        del shown["optimality_gap"]
    return shown
