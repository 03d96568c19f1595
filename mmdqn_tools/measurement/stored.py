"""What `evaluate` and `diagnose` store in a run folder, and whether it still belongs there. This imports no PyTorch.

Each reader raises UserError for a file that cannot be used. The reason speaks of the run: "its evaluation.csv is ...".
"""

import csv
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mmdqn_tools import UserError, runs
from mmdqn_tools.spreadsheet import find_header, numbers_of, read_text, rows_below
from mmdqn_tools.versions import RELEASED, short_hash

EVALUATION = "evaluation.csv"
DIAGNOSTICS = "diagnostics.csv"
SETTINGS = "diagnostics.json"
ORIGINS = "diagnostics_origins.json"

# The columns of diagnostics.csv, after the step and the score.
MEASURES = [
    "predicted_q",
    "realised_return",
    "overestimation",
    "action_gap",
    "target_gap",
    "target_disagreement",
    "target_age",
]
COPY_MEASURES = ["copies_gap", "newest_gap"]  # a file may lack these
SHARE = "older_share_"  # and a layer's name


@contextmanager
def reading(path: Path) -> Iterator[str]:
    """Give the file's text, and blame the file for an error that its reader raises."""
    try:
        yield read_text(path)
    except (OSError, ValueError, KeyError, TypeError, csv.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else str(error).strip()
        raise UserError(f"its {path.name} is damaged or cannot be read: {cause!s:.300}") from error


# ---- What a measurement is from ---------------------------------------------------------------------------------------------
class Origin(NamedTuple):
    """What a measurement was taken from. An empty field is not known."""

    run: str = ""  # the run's id
    weights: str = ""  # the hash of the weights
    script: str = ""  # the hash of the code that played
    version: str = ""  # the version of that code


def run_id(config: runs.Config) -> str:
    """In a form that a spreadsheet cannot take for a formula."""
    recorded = str(config.get("id", ""))
    return re.sub(r"\W", "_", recorded).casefold()


def weights_hash(path: Path) -> str:
    """Of a model's bytes, or of the checksums in a snapshot's index, as a study's snapshots can fill hundreds of gigabytes."""
    if path.suffix == ".cleanrl_model":
        return short_hash(path.read_bytes())
    with zipfile.ZipFile(path) as archive:
        entries = [(entry.filename, entry.file_size, entry.CRC) for entry in archive.infolist()]
    return short_hash(repr(entries).encode())


def known_to_differ(stored: str, present: str) -> bool:
    if not stored or not present:
        return False
    return stored != present


def difference(stored: Origin, present: Origin) -> str | None:
    """What a stored measurement is from, if not from `present`."""
    if known_to_differ(stored.run, present.run):
        return f"another run (id {stored.run})"
    if known_to_differ(stored.weights, present.weights):
        return f"other weights (hash {stored.weights})"

    version = stored.version or RELEASED.get(stored.script, stored.script)  # earlier releases stored only the hash
    if known_to_differ(stored.script, present.script) and version != present.version:
        return f"other code (version {version})"
    return None


# ---- Evaluation -------------------------------------------------------------------------------------------------------------
class Evaluation(NamedTuple):
    scores: list[float]  # in the order of play
    epsilon: float
    seed: int
    origin: Origin


def origins_in_evaluation(text: str) -> set[Origin]:
    """What its rows are from. The files of earlier releases lack the run's id and the version."""
    separator, header, header_line = find_header(text, ["weights_hash", "script_hash"])
    origins = set()
    for _, row in rows_below(text, separator, header, header_line):
        origin = Origin(
            run=row.get("run_id", "").casefold(),
            weights=row.get("weights_hash", "").casefold(),
            script=row.get("script_hash", "").casefold(),
            version=row.get("version", "").casefold(),
        )
        if any(origin):  # a row of the user's own notes has none
            origins.add(origin)
    return origins


def parse_evaluation(text: str) -> Evaluation:
    table = numbers_of(text, ["game", "score", "epsilon", "seed", "games"], ())
    table = table.sort_values("game")
    if table.empty or table.isna().any(axis=None):
        raise UserError("it lacks a score or a setting")

    origins = origins_in_evaluation(text)
    settings = table[["epsilon", "seed", "games"]].drop_duplicates()
    if len(origins) != 1 or len(settings) != 1:
        raise UserError("its rows are not of one evaluation")

    epsilon, seed, games = settings.iloc[0].tolist()
    is_numbered_in_order = table["game"].tolist() == list(range(1, len(table) + 1))
    if len(table) != games or not is_numbered_in_order:
        raise UserError(f"it does not hold each of its {games:g} episodes once")
    return Evaluation(table["score"].tolist(), epsilon, int(seed), origins.pop())


def read_evaluation(folder: Path) -> Evaluation:
    """Whichever run it is from."""
    if not (folder / EVALUATION).exists():
        raise UserError(f"it has no {EVALUATION}")
    with reading(folder / EVALUATION) as text:
        return parse_evaluation(text)


def own_evaluation(folder: Path, config: runs.Config) -> Evaluation:
    """Only if it is of this run, and of its model if that is at hand. CleanRL's runs have an empty `config`.

    Any code may have played, as --script names it.
    """
    evaluation = read_evaluation(folder)
    run = run_id(config)
    candidates = [Origin(run, weights_hash(model)) for model in runs.models(folder)]
    if not candidates:
        candidates = [Origin(run)]

    differences = [difference(evaluation.origin, candidate) for candidate in candidates]
    if all(differences):
        raise UserError(f"its {EVALUATION} is from {differences[0]}; evaluate it again, with --replace")
    return evaluation


def write_evaluation(folder: Path, evaluation: Evaluation) -> None:
    games = len(evaluation.scores)
    columns = {
        "game": range(1, games + 1),
        "score": evaluation.scores,
        "epsilon": evaluation.epsilon,
        "seed": evaluation.seed,
        "games": games,
        "weights_hash": evaluation.origin.weights,
        "script_hash": evaluation.origin.script,
        "run_id": evaluation.origin.run,
        "version": evaluation.origin.version,
    }
    text = pd.DataFrame(columns).to_csv(index=False)
    runs.write_atomically(folder / EVALUATION, text.encode())


# ---- Diagnostics ------------------------------------------------------------------------------------------------------------
Record = dict[str, Any]  # of a row: the fields of its Origin, and its "games" and "rule", as far as they were recorded


class Diagnostics(NamedTuple):
    table: pd.DataFrame  # the score and the measures, by global_step
    settings: dict[str, Any]  # epsilon, seed, and the fewest games of any row. Empty if diagnostics.json is gone.
    records: dict[int, Record]  # by step

    def origin(self, step: int) -> Origin:
        record = self.records.get(step, {})
        fields = [str(record.get(name, "")) for name in Origin._fields]
        return Origin(*fields)


def read_measures(path: Path) -> pd.DataFrame:
    with reading(path) as text:
        table = numbers_of(text, ["global_step", *MEASURES], ("score", SHARE, *COPY_MEASURES))
        steps = table.pop("global_step")
        if steps.isna().any():
            raise UserError("it has a row without a step")
        if steps.duplicated().any():
            raise UserError("it has two rows for one step")
        if (steps % 1 != 0).any():
            raise UserError("it has a step that is no whole number; save it without thousands separators")
    return table.set_index(steps.astype(int)).sort_index()


def read_settings(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    with reading(path) as text:
        return dict(json.loads(text))


def read_records(path: Path) -> dict[int, Record]:
    if not path.exists():
        return {}
    with reading(path) as text:
        records = dict(json.loads(text))
        return {int(step): dict(record) for step, record in records.items()}


def read_diagnostics(folder: Path) -> Diagnostics:
    """Whichever run they are from."""
    return Diagnostics(
        table=read_measures(folder / DIAGNOSTICS),
        settings=read_settings(folder / SETTINGS),
        records=read_records(folder / ORIGINS),
    )


def snapshot_hash(folder: Path, step: int) -> str:
    """Empty if the snapshot is gone or damaged, as a row outlives its snapshot."""
    try:
        return weights_hash(folder / f"snapshots/step_{step:09d}.pt")
    except (OSError, zipfile.BadZipFile):
        return ""


def own_diagnostics(folder: Path, config: runs.Config) -> Diagnostics:
    """Only if each row is of this run, and of its snapshot if that is at hand. Any code may have played."""
    diagnostics = read_diagnostics(folder)
    for step in diagnostics.table.index:
        present = Origin(run_id(config), snapshot_hash(folder, step))
        other = difference(diagnostics.origin(step), present)
        if other:
            raise UserError(f"step {step} of its {DIAGNOSTICS} is from {other}; diagnose it again, with --replace")
    return diagnostics
