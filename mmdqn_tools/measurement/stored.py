"""What `evaluate` and `diagnose` store in a run folder, and whether it still belongs there. This imports no PyTorch.

Each reader raises UserError for a file that cannot be used. The reason speaks of the run: "its evaluation.csv is ...".
"""

import csv
import hashlib
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mmdqn_tools import UserError, runs
from mmdqn_tools.spreadsheet import find_header, numbers_of, read_text, rows_below
from mmdqn_tools.versions import RELEASED

EVALUATION = "evaluation.csv"
EVALUATION_COLUMNS = ["game", "score", "epsilon", "seed", "games", "weights_hash", "script_hash", "run_id", "version"]

DIAGNOSTICS, SETTINGS, ORIGINS = "diagnostics.csv", "diagnostics.json", "diagnostics_origins.json"
MEASURES = "predicted_q realised_return overestimation action_gap target_gap target_disagreement target_age".split()
COPY_MEASURES = ["copies_gap", "newest_gap"]  # a file may lack these
SHARE = "older_share_"  # and a layer's name


class Origin(NamedTuple):
    """What a measurement was taken from. An empty field is not known."""

    run: str = ""  # its id
    weights: str = ""  # a hash, as is the next
    script: str = ""  # of the code that played
    version: str = ""  # of that code


def run_id(config: runs.Config) -> str:
    """In a form that a spreadsheet cannot take for a formula."""
    return re.sub(r"\W", "_", str(config.get("id", ""))).casefold()


def weights_hash(path: Path) -> str:
    """Of a model's bytes, or of the checksums in a snapshot's index, as a study's snapshots can fill hundreds of gigabytes."""
    if path.suffix == ".cleanrl_model":
        return hashlib.sha256(path.read_bytes()).hexdigest()[:12]
    with zipfile.ZipFile(path) as archive:
        entries = [(entry.filename, entry.file_size, entry.CRC) for entry in archive.infolist()]
    return hashlib.sha256(repr(entries).encode()).hexdigest()[:12]


def difference(stored: Origin, present: Origin) -> str | None:
    """What a stored measurement is from, if not from `present`."""
    if stored.run and present.run and stored.run != present.run:
        return f"another run (id {stored.run})"
    if stored.weights and present.weights and stored.weights != present.weights:
        return f"other weights (hash {stored.weights})"
    version = stored.version or RELEASED.get(stored.script, stored.script)
    if stored.script and present.script and stored.script != present.script and version != present.version:
        return f"other code (version {version})"
    return None


@contextmanager
def reading(path: Path) -> Iterator[str]:
    try:
        yield read_text(path)
    except (OSError, ValueError, KeyError, TypeError, csv.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else str(error).strip()
        raise UserError(f"its {path.name} is damaged or cannot be read: {cause!s:.300}") from error


class Evaluation(NamedTuple):
    scores: list[float]  # in the order of play
    epsilon: float
    seed: int
    origin: Origin


def read_evaluation(folder: Path) -> Evaluation:
    """Whichever run it is from."""
    if not (folder / EVALUATION).exists():
        raise UserError(f"it has no {EVALUATION}")
    with reading(folder / EVALUATION) as text:
        table = numbers_of(text, EVALUATION_COLUMNS[:5], ()).sort_values("game")
        if table.empty or table.isna().any(axis=None):
            raise UserError("it lacks a score or a setting")
        rows = [row for _, row in rows_below(text, *find_header(text, ["weights_hash", "script_hash"]))]
        columns = ("run_id", "weights_hash", "script_hash", "version")
        origins = {Origin(*(row.get(name, "").casefold() for name in columns)) for row in rows}
        origins.discard(Origin())
        settings = table[["epsilon", "seed", "games"]].drop_duplicates()
        if len(origins) != 1 or len(settings) != 1:
            raise UserError("its rows are not of one evaluation")
        epsilon, seed, games = settings.iloc[0].tolist()
        if len(table) != games or table["game"].tolist() != list(range(1, len(table) + 1)):
            raise UserError(f"it does not hold each of its {games:g} episodes once")
    return Evaluation(table["score"].tolist(), epsilon, int(seed), origins.pop())


def own_evaluation(folder: Path, config: runs.Config) -> Evaluation:
    """Only if it is of this run, and of its model if that is at hand. CleanRL's runs have an empty `config`.

    Any code may have played, as --script names it.
    """
    evaluation = read_evaluation(folder)
    hashes = [weights_hash(model) for model in runs.models(folder)] or [""]
    differences = [difference(evaluation.origin, Origin(run_id(config), weights)) for weights in hashes]
    if all(differences):
        raise UserError(f"its {EVALUATION} is from {differences[0]}; evaluate it again, with --replace")
    return evaluation


def write_evaluation(folder: Path, evaluation: Evaluation) -> None:
    scores, epsilon, seed, origin = evaluation
    shared = [epsilon, seed, len(scores), origin.weights, origin.script, origin.run, origin.version]
    table = pd.DataFrame([[game, score, *shared] for game, score in enumerate(scores, start=1)], columns=EVALUATION_COLUMNS)
    runs.write_atomically(folder / EVALUATION, table.to_csv(index=False).encode())


class Diagnostics(NamedTuple):
    table: pd.DataFrame  # the score and the measures, by global_step
    settings: dict[str, Any]  # epsilon, seed, and the fewest games of any row. Empty if diagnostics.json is gone.
    records: dict[int, dict[str, Any]]  # by step: the fields of an Origin, and the row's games and rule, as far as recorded

    def origin(self, step: int) -> Origin:
        return Origin(*(str(self.records.get(step, {}).get(name, "")) for name in Origin._fields))


def read_diagnostics(folder: Path) -> Diagnostics:
    """Whichever run they are from."""
    settings, records = {}, {}
    with reading(folder / DIAGNOSTICS) as text:
        table = numbers_of(text, ["global_step", *MEASURES], ("score", SHARE, *COPY_MEASURES))
        steps = table.pop("global_step")
        if steps.isna().any():
            raise UserError("it has a row without a step")
        if steps.duplicated().any():
            raise UserError("it has two rows for one step")
        if (steps % 1).any():
            raise UserError("it has a step that is no whole number; save it without thousands separators")
    if (folder / SETTINGS).exists():
        with reading(folder / SETTINGS) as text:
            settings = dict(json.loads(text))
    if (folder / ORIGINS).exists():
        with reading(folder / ORIGINS) as text:
            records = {int(step): dict(record) for step, record in dict(json.loads(text)).items()}
    return Diagnostics(table.set_index(steps.astype(int)).sort_index(), settings, records)


def own_diagnostics(folder: Path, config: runs.Config) -> Diagnostics:
    """Only if each row is of this run, and of its snapshot if that is at hand. Any code may have played."""
    diagnostics = read_diagnostics(folder)
    for step in diagnostics.table.index:
        present = Origin(run_id(config))
        with suppress(OSError, zipfile.BadZipFile):  # a row outlives its snapshot
            present = present._replace(weights=weights_hash(folder / f"snapshots/step_{step:09d}.pt"))
        if other := difference(diagnostics.origin(step), present):
            raise UserError(f"step {step} of its {DIAGNOSTICS} is from {other}; diagnose it again, with --replace")
    return diagnostics
