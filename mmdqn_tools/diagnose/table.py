"""A run's diagnostics.csv, the settings with which its rows were measured, and what each was measured from."""

import csv
import json
from pathlib import Path
from typing import Any

import pandas as pd

import dqn_atari
from mmdqn_tools._diagnostic_columns import LATER_MEASURES, MEASURES, SHARE
from mmdqn_tools._each_run import read_rows
from mmdqn_tools.diagnose._origins import Origin, Origins

COLUMNS = ["global_step", "score", *MEASURES]


def _read_measures(path: Path) -> dict[int, dict[str, float]]:
    rows = {}
    for cells in read_rows(path, COLUMNS):
        step = cells.pop("global_step")
        if not step.isdigit() or int(step) in rows:
            raise ValueError(f"the step {step!r} is not plain digits, or has two rows")
        names = [name for name in cells if name in (*COLUMNS, *LATER_MEASURES) or name.startswith(SHARE)]
        rows[int(step)] = {name: float(cells[name] or "nan") for name in names}
    return rows


def _write_text(path: Path, text: str) -> None:
    dqn_atari.write_atomically(path, lambda file: file.write(text.encode()))


class Table:
    """Rows by step. Those from other weights, another script or other settings are dropped, so that a file never mixes two."""

    def __init__(
        self, folder: Path, settings: dict[str, Any], steps_at_hand: set[int], origins: Origins | None = None
    ) -> None:
        self.path = folder / "diagnostics.csv"
        self.settings_path = folder / "diagnostics.json"
        self.origins_path = folder / "diagnostics_origins.json"
        self.settings = settings
        self.origins = origins or Origins()
        self.rows: dict[int, dict[str, float]] = {}
        self.in_file: dict[int, dict[str, float]] = {}  # stale rows stay there until a new one has been measured
        self.recorded: dict[str, Origin] = {}  # by step
        if not self.path.exists():
            return
        try:
            self.in_file = _read_measures(self.path)
            earlier = json.loads(self.settings_path.read_text()) if self.settings_path.exists() else settings
            self.recorded = json.loads(self.origins_path.read_text()) if self.origins_path.exists() else {}
        except (ValueError, csv.Error) as error:
            raise ValueError(f"cannot read {self.path} or its settings, so it is left as it is: {error}") from error

        gone = self.in_file.keys() - steps_at_hand - self.origins.foreign
        if gone and earlier != settings:
            raise ValueError(f"{self.path} has rows from {earlier} whose weights are gone; use those settings, or move it")
        if origins and not all(origins.admits(self.recorded.get(str(step))) for step in gone):
            raise ValueError(f"{self.path} has rows from another run or script, whose weights are gone; move it to start anew")
        if earlier == settings:
            current = {step for step in steps_at_hand if not origins or self.recorded.get(str(step)) == origins.by_step[step]}
            self.rows = {step: row for step, row in self.in_file.items() if step in gone | current}

    def _write_rows(self, rows: dict[int, dict[str, float]]) -> None:
        if rows:
            table = pd.DataFrame([{"global_step": step} | rows[step] for step in sorted(rows)])
            columns = list(dict.fromkeys([*COLUMNS, *LATER_MEASURES, *table.columns]))
            _write_text(self.path, table.reindex(columns=columns).to_csv(index=False))
        else:
            self.path.unlink(missing_ok=True)
        self.in_file = dict(rows)

    def drop_foreign_rows(self) -> None:
        """No new row will take their place."""
        if self.in_file.keys() & self.origins.foreign:
            self._write_rows({step: row for step, row in self.in_file.items() if step not in self.origins.foreign})

    def add(self, step: int, row: dict[str, float]) -> None:
        if self.in_file.keys() != self.rows.keys():  # a kill between two writes must not leave old rows under a new label
            self._write_rows(self.rows)
        self.recorded = {key: origin for key, origin in self.recorded.items() if int(key) in self.rows}
        if step in self.origins.by_step:
            self.recorded[str(step)] = self.origins.by_step[step]
        self.rows[step] = row
        _write_text(self.settings_path, json.dumps(self.settings))
        _write_text(self.origins_path, json.dumps(self.recorded, indent=2))
        self._write_rows(self.rows)
