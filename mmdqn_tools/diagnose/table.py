"""A run's diagnostics.csv: which of its rows stay, which are to be measured, and how one is added."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from mmdqn_tools import UserError, runs
from mmdqn_tools.diagnose.targets import Rule
from mmdqn_tools.measurement import stored as files
from mmdqn_tools.measurement.batch import Flags
from mmdqn_tools.measurement.stored import DIAGNOSTICS, ORIGINS, SETTINGS, Diagnostics, Origin, difference, read_diagnostics
from mmdqn_tools.versions import setups_of, version_of


class Table:
    """All rows are of one run, one epsilon and one seed. None is shortened, emptied or dropped without --replace."""

    def __init__(self, folder: Path, flags: Flags, rule: Rule | None, origins: dict[int, Origin]) -> None:
        self.folder = folder
        self.flags = flags
        self.rule = rule
        self.origins = origins  # of the weights at hand, by step
        self.rows: dict[int, dict[str, float]] = {}
        self.records: dict[int, dict[str, Any]] = {}  # what each row is from

    def read(self, run: Path, config: runs.Config) -> None:
        """Keep the stored rows that fit. Raise UserError if another would be lost."""
        if not (self.folder / DIAGNOSTICS).exists():
            return
        try:
            stored = read_diagnostics(self.folder)
        except ValueError as error:  # it may hold rows whose weights are gone
            raise UserError(f"{error}. Mend it, or move it away.") from error
        has_snapshots = bool(runs.snapshots(run))
        codes = [origin._replace(run="", weights="") for origin in self.origins.values()]
        for setup in [] if self.flags.script else setups_of(config):
            codes.append(Origin(script=setup.get("script_hash") or "", version=version_of(run, setup)))
        for step, row in stored.table.to_dict("index").items():
            origin = stored.origin(step)
            is_foreign = difference(origin, Origin(files.run_id(config)))
            if not has_snapshots and not is_foreign and step in self.origins:
                if difference(origin, Origin(weights=self.origins[step].weights)):
                    del self.origins[step]  # the row is of a deleted snapshot, which held more than the final model does
            record = {"games": stored.settings.get("games", 0)} | stored.records.get(step, {})
            other = is_foreign or self.misfit(stored, step, codes)
            if not other and step in self.origins and record["games"] < self.flags.games and self.rule is None:
                other = "a rule that --rule must now name" if pd.notna(row["target_age"]) else None
            if not other:
                self.rows[step], self.records[step] = row, record
            elif step not in self.origins and not is_foreign:
                advice = f"Write elsewhere with --out, or move {DIAGNOSTICS} away."
                raise UserError(f"step {step} of its {DIAGNOSTICS} is from {other}, and its weights are gone. {advice}")
            elif not self.flags.replace:
                advice = "Pass --replace to measure it again, or --out to write elsewhere."
                raise UserError(f"step {step} of its {DIAGNOSTICS} is from {other}. {advice}")

    def misfit(self, stored: Diagnostics, step: int, codes: list[Origin]) -> str | None:
        """What a stored row of this run is from, if not from what a new one would be."""
        epsilon, seed = stored.settings.get("epsilon"), stored.settings.get("seed")
        if (epsilon, seed) != (self.flags.epsilon, self.flags.seed):
            return f"--epsilon {epsilon} --seed {seed}" if stored.settings else f"unknown settings, as {SETTINGS} is gone"
        rule = stored.records.get(step, {}).get("rule")
        if rule and self.rule and rule != self.rule:
            return f"--rule {rule}"
        if step in self.origins:
            return difference(stored.origin(step), self.origins[step])
        differences = [difference(stored.origin(step), code) for code in codes]
        return differences[0] if all(differences) else None

    def games_to_play(self, step: int) -> int:
        """0 if the row is done."""
        if step not in self.rows:
            return self.flags.games
        games = self.records[step]["games"]
        if self.flags.replace and (games != self.flags.games or "weights" not in self.records[step]):
            return self.flags.games
        if games < self.flags.games or (self.rule and self.lacks_age(step)):
            return max(games, self.flags.games)
        return 0

    def lacks_age(self, step: int) -> bool:
        return pd.notna(self.rows[step].get("target_gap")) and pd.isna(self.rows[step].get("target_age"))

    def add(self, step: int, row: dict[str, float], games: int) -> None:
        self.write()  # first without the rows that go, so that a kill leaves none of them under new settings
        self.rows[step] = row
        self.records[step] = self.origins[step]._asdict() | {"games": games, "rule": self.rule}
        self.write()

    def write(self) -> None:
        table = pd.DataFrame([{"global_step": step} | row for step, row in sorted(self.rows.items())])
        columns = dict.fromkeys(["global_step", "score", *files.MEASURES, *files.COPY_MEASURES, *table.columns])
        games = min((record["games"] for record in self.records.values()), default=self.flags.games)
        texts = {
            DIAGNOSTICS: table.reindex(columns=list(columns)).to_csv(index=False),
            SETTINGS: json.dumps({"games": games, "epsilon": self.flags.epsilon, "seed": self.flags.seed}),
            ORIGINS: json.dumps(self.records, indent=2),
        }
        for name, text in texts.items():
            runs.write_atomically(self.folder / name, text.encode())
