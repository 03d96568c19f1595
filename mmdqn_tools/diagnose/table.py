"""A run's diagnostics.csv, and the settings with which its rows were measured."""

import csv
import json
from pathlib import Path
from typing import Any

import pandas as pd

import dqn_atari
from mmdqn_tools._diagnostic_columns import LATER_MEASURES, MEASURES, SHARE
from mmdqn_tools.report.read_logs import numbers_of

COLUMNS = ["global_step", "score", *MEASURES]


class Table:
    """Rows by step. Those that were measured with other settings are dropped, so that a file never mixes two."""

    def __init__(self, folder: Path, settings: dict[str, Any], steps_at_hand: set[int]) -> None:
        self.path = folder / "diagnostics.csv"
        self.settings_path = folder / "diagnostics.json"
        self.settings = settings
        self.rows: dict[int, dict[str, float]] = {}
        if not self.path.exists():
            return
        try:
            table = numbers_of(self.path.read_text(encoding="utf-8-sig"), COLUMNS, (SHARE, *LATER_MEASURES))
            rows = {int(row.pop("global_step")): row for row in table.to_dict("records")}
            earlier = json.loads(self.settings_path.read_text()) if self.settings_path.exists() else settings
        except (ValueError, csv.Error) as error:
            raise ValueError(f"cannot read {self.path} or its settings, so it is left as it is: {error}") from error
        if earlier == settings:
            self.rows = rows
        elif rows.keys() - steps_at_hand:
            raise ValueError(f"{self.path} has rows from {earlier} whose weights are gone; use those settings, or move it")

    def add(self, step: int, row: dict[str, float]) -> None:
        is_first = not self.rows
        self.rows[step] = row
        table = pd.DataFrame([{"global_step": step} | self.rows[step] for step in sorted(self.rows)])
        columns = list(dict.fromkeys([*COLUMNS, *LATER_MEASURES, *table.columns]))
        text = table.reindex(columns=columns).to_csv(index=False)
        if is_first:  # a kill between the two writes must not leave old rows under new settings
            self.path.unlink(missing_ok=True)
        dqn_atari.write_atomically(self.settings_path, lambda file: file.write(json.dumps(self.settings).encode()))
        dqn_atari.write_atomically(self.path, lambda file: file.write(text.encode()))
