"""A run's diagnostics.csv: which of its rows stay, which are to be measured, and how one is added."""

import json
from pathlib import Path

import pandas as pd

from mmdqn_tools import UserError, runs
from mmdqn_tools.diagnose.rules import Rule
from mmdqn_tools.measurement.batch import Flags
from mmdqn_tools.measurement.stored import (
    COPY_MEASURES,
    DIAGNOSTICS,
    MEASURES,
    ORIGINS,
    SETTINGS,
    Diagnostics,
    Origin,
    Record,
    difference,
    read_diagnostics,
    run_id,
)
from mmdqn_tools.versions import setups_of, version_of

Row = dict[str, float]  # the measures of one snapshot, by column


def record_of(stored: Diagnostics, step: int) -> Record:
    """Earlier releases recorded the number of episodes only for the whole table."""
    return {"games": stored.settings.get("games", 0)} | stored.records.get(step, {})


class Table:
    """All rows are of one run, one epsilon and one seed. None is shortened, emptied or dropped without --replace."""

    def __init__(self, folder: Path, flags: Flags, rule: Rule | None, origins: dict[int, Origin]) -> None:
        self.folder = folder
        self.flags = flags
        self.rule = rule
        self.origins = origins  # of the weights at hand, by step
        self.rows: dict[int, Row] = {}
        self.records: dict[int, Record] = {}  # what each row is from

    def read(self, run: Path, config: runs.Config) -> None:
        """Keep the stored rows that fit. Raise UserError if another would be lost."""
        if not (self.folder / DIAGNOSTICS).exists():
            return
        try:
            stored = read_diagnostics(self.folder)
        except ValueError as error:  # it may hold rows whose weights are gone
            raise UserError(f"{error}. Mend it, or move it away.") from error

        has_snapshots = bool(runs.snapshots(run))
        codes = self.acceptable_codes(run, config)
        for step, row in stored.table.to_dict("index").items():
            other_run = difference(stored.origin(step), Origin(run=run_id(config)))
            if other_run:
                self.check_may_replace(step, other_run)
                continue

            if not has_snapshots and self.is_of_other_weights(stored, step):
                del self.origins[step]  # the row is of a deleted snapshot, which held more than the final model does
            misfit = self.misfit(stored, step, codes)
            if misfit:
                self.check_can_measure_again(step, misfit)
                self.check_may_replace(step, misfit)
            else:
                self.rows[step] = row
                self.records[step] = record_of(stored, step)

    def acceptable_codes(self, run: Path, config: runs.Config) -> list[Origin]:
        """The code that may have played a row whose weights are gone. Without --script, any that trained the run may."""
        codes = [Origin(script=origin.script, version=origin.version) for origin in self.origins.values()]
        if not self.flags.script:
            for setup in setups_of(config):
                script_hash = setup.get("script_hash") or ""
                codes.append(Origin(script=script_hash, version=version_of(run, setup)))
        return codes

    def is_of_other_weights(self, stored: Diagnostics, step: int) -> bool:
        if step not in self.origins:
            return False
        at_hand = Origin(weights=self.origins[step].weights)
        return difference(stored.origin(step), at_hand) is not None

    def misfit(self, stored: Diagnostics, step: int, codes: list[Origin]) -> str | None:
        """What a stored row of this run is from, if not from what a new one would be."""
        if not stored.settings:
            return f"unknown settings, as {SETTINGS} is gone"
        epsilon = stored.settings.get("epsilon")
        seed = stored.settings.get("seed")
        if epsilon != self.flags.epsilon or seed != self.flags.seed:
            return f"--epsilon {epsilon} --seed {seed}"

        stored_rule = record_of(stored, step).get("rule")
        if stored_rule and self.rule not in (None, stored_rule):
            return f"--rule {stored_rule}"

        if step not in self.origins:
            differences = [difference(stored.origin(step), code) for code in codes]
            return differences[0] if all(differences) else None
        other_origin = difference(stored.origin(step), self.origins[step])
        if other_origin:
            return other_origin
        if self.would_lose_age(stored, step):
            return "a rule that --rule must now name"
        return None

    def would_lose_age(self, stored: Diagnostics, step: int) -> bool:
        """Whether the row has an age, and is to be played for more episodes without the rule that gave it."""
        has_age = pd.notna(stored.table.loc[step, "target_age"])
        is_too_short = record_of(stored, step)["games"] < self.flags.games
        if has_age and is_too_short:
            return self.rule is None
        return False

    def check_can_measure_again(self, step: int, misfit: str) -> None:
        if step not in self.origins:
            advice = f"Write elsewhere with --out, or move {DIAGNOSTICS} away."
            raise UserError(f"step {step} of its {DIAGNOSTICS} is from {misfit}, and its weights are gone. {advice}")

    def check_may_replace(self, step: int, misfit: str) -> None:
        if not self.flags.replace:
            advice = "Pass --replace to measure it again, or --out to write elsewhere."
            raise UserError(f"step {step} of its {DIAGNOSTICS} is from {misfit}. {advice}")

    def games_to_play(self, step: int) -> int:
        """0 if the row is done."""
        if step not in self.rows:
            return self.flags.games

        played = self.records[step]["games"]
        is_as_asked = played == self.flags.games and "weights" in self.records[step]
        if self.flags.replace and not is_as_asked:
            return self.flags.games
        if played < self.flags.games:
            return self.flags.games
        if self.rule and self.lacks_age(step):
            return played
        return 0

    def lacks_age(self, step: int) -> bool:
        """Whether the row has a target, but was measured without a rule."""
        row = self.rows[step]
        return pd.notna(row.get("target_gap")) and pd.isna(row.get("target_age"))

    def records_a_rule(self) -> bool:
        return any(record.get("rule") for record in self.records.values())

    def add(self, step: int, row: Row, games: int) -> None:
        self.write()  # first without the rows that go, so that a kill leaves none of them under new settings
        self.rows[step] = row
        self.records[step] = self.origins[step]._asdict() | {"games": games, "rule": self.rule}
        self.write()

    def as_csv(self) -> str:
        rows = [{"global_step": step} | self.rows[step] for step in sorted(self.rows)]
        table = pd.DataFrame(rows)
        fixed_columns = ["global_step", "score", *MEASURES, *COPY_MEASURES]
        share_columns = [name for name in table.columns if name not in fixed_columns]
        return table.reindex(columns=fixed_columns + share_columns).to_csv(index=False)

    def write(self) -> None:
        lengths = [record["games"] for record in self.records.values()]
        settings = {
            "games": min(lengths, default=self.flags.games),
            "epsilon": self.flags.epsilon,
            "seed": self.flags.seed,
        }
        texts = {
            DIAGNOSTICS: self.as_csv(),
            SETTINGS: json.dumps(settings),
            ORIGINS: json.dumps(self.records, indent=2),
        }
        for name, text in texts.items():
            runs.write_atomically(self.folder / name, text.encode())
