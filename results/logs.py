"""Read the runs that an analysis compares."""

import sys
from pathlib import Path

from mmdqn_tools.games import game_name
from mmdqn_tools.report.read.folders import read_folders
from mmdqn_tools.report.result import Result


def read_runs_on(game: str, folder: Path) -> list[Result]:
    """Those in or below the folder, finished or not. Any that cannot be read is named on stderr."""
    wanted = game_name(game)
    notes: list[str] = []
    runs = read_folders(folder, notes)
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
    return [run for run in runs if game_name(run.game) == wanted]
