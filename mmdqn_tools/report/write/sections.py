"""The order and the titles of a report's tables and figures, for the page and for the LaTeX preview."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from mmdqn_tools.report.figures.choice import SIGN_TEST_GAMES
from mmdqn_tools.report.figures.game_figures import scalar_files
from mmdqn_tools.report.figures.layout import COLUMN_WIDTH
from mmdqn_tools.report.study import Study
from mmdqn_tools.report.write.captions import captions

MAIN = "Main result"
PARTS = {  # the title of each file, under the headings of the page
    MAIN: {
        "figures/iqm": "Human-normalised scores",
        "tables/iqm": "Human-normalised scores in numbers",
        "figures/learning_curves": "Learning curves",
        "figures/evaluation_curves": "Evaluation curves",
        "figures/iqm_curve": "IQM over training",
    },
    "The paper's tables and figures": {
        "tables/table1": "Table 1: ranks",
        "tables/table2": "Table 2: wins and losses",
        "tables/table3": "Table 3: large improvements",
        "figures/figure3": "Figure 3: normalised scores",
        "figures/figure4": "Figure 4: predicted value against return",
    },
    "In detail": {
        "figures/profile": "Performance profiles",
        "figures/probability": "Probability of improvement",
        "tables/pairs": "Every pair",
        "tables/per_game": "Scores per game",
        "tables/margins": "Margins",
        "tables/settings": "Settings",
        "tables/hours": "Training time",
    },
    "Diagnostics": {
        "figures/diagnostics_values": "Predicted Q and realised return",
        "figures/diagnostics_action_gap": "Action gap",
        "figures/diagnostics_target": "The target's gap and age",
        "figures/diagnostics_merge": "The merge by layer",
    },
}
FIRST_FOR_FEW_GAMES = ["tables/per_game", "figures/learning_curves"]
KINDS = {"tables": "table", "figures": "figure"}  # by folder


class Heading(NamedTuple):
    part: str
    title: str


class Section(NamedTuple):
    part: str
    kind: str  # table or figure
    name: str
    title: str
    caption: list[str]  # in pieces, so that the page can say each only once
    files: list[str]  # without their endings: name, and name_2 and so on where it takes more pages
    is_narrow: bool  # whether it fits a column


def headings(study: Study) -> dict[str, Heading]:
    """Of every file that the report could have, in the order of the page."""
    found = {}
    for part, titles in PARTS.items():
        for file, title in titles.items():
            found[file] = Heading(part, title)
    for tag, name in scalar_files(study.options.scalars).items():
        found[f"figures/{name}"] = Heading("Logged scalars", f"Scalar {tag}")
    if len(study.games) >= SIGN_TEST_GAMES:
        return found

    first = {file: Heading(MAIN, found[file].title) for file in FIRST_FOR_FEW_GAMES}
    others = {file: heading for file, heading in found.items() if file not in first}
    return first | others


def sections(study: Study, tables: Mapping[str, float], figures: Mapping[str, float]) -> list[Section]:
    """Those that have a file among `tables` and `figures`, which give each file's width in inches."""
    caption_of = captions(study)
    found = []
    for file, (part, title) in headings(study).items():
        folder, name = file.split("/")
        widths = tables if folder == "tables" else figures
        files = [page for page in widths if re.fullmatch(rf"{name}(_\d+)?", page)]
        if files:
            is_narrow = widths[name] <= COLUMN_WIDTH
            found.append(Section(part, KINDS[folder], name, title, caption_of[name], files, is_narrow))
    return found
