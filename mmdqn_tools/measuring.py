"""What `evaluate` and `diagnose` share: their flags, a study's runs, where results go, and going on after a failure."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from mmdqn_tools import measurements, runs
from mmdqn_tools.weights import config_in, named_script

LOGS = ["config.json", "episodes.csv"]
RESULTS = [measurements.EVALUATION, measurements.DIAGNOSTICS, measurements.SETTINGS, measurements.ORIGINS]


@dataclass(kw_only=True)
class Flags:
    games: int = 10  # playthroughs for each agent, through all lives
    epsilon: float = 0.01  # chance of a random action
    seed: int = 1  # seed of the no-op starts and the random actions
    script: Path | None = None  # play with this file, or with one of the five by name, and not with the run's own code
    trust_code: bool = False  # run the Python in a run's folder, which a variant needs
    replace: bool = False  # replace a stored measurement that is longer, or from other settings, weights or code
    out: Path | None = None  # write here, beside copies of the runs' logs, and not into the runs' folders

    def check(self, study: Path) -> None:
        if not study.exists():
            raise ValueError(f"{study} does not exist")
        if self.games < 1:
            raise ValueError(f"--games must be at least 1, not {self.games}")
        if not 0 <= self.epsilon <= 1:
            raise ValueError(f"--epsilon must be between 0 and 1, not {self.epsilon}")
        if self.seed < 0:
            raise ValueError(f"--seed must be at least 0, not {self.seed}")
        if self.script:
            named_script(self.script)
        if self.out and self.out.resolve().is_relative_to(study.resolve()):
            raise ValueError(f"--out must lie outside {study}, or a report would find each run twice")


def holds_a_run(folder: Path) -> bool:
    """Ours has a config.json, as other programs' folders may. CleanRL's is named GAME__..., and at its end holds a model."""
    if (folder / "config.json").exists():
        return any(any(folder.glob(name)) for name in ("episodes.csv", "snapshots", "checkpoint.pt", "*.cleanrl_model"))
    return "__" in folder.resolve().name and bool(runs.models(folder))


def runs_below(study: Path) -> list[Path]:
    return [folder for folder, _ in runs.walk_study(study) if holds_a_run(folder)]


def results_folder(folder: Path, study: Path, out: Path | None) -> Path:
    """The run's own, or its place below `out`. That gets the logs that a report needs."""
    if not out:
        return folder
    place, config = out / folder.relative_to(study), config_in(folder)
    logs = list(folder.glob(runs.EVENT_FILES)) if not config else [folder / name for name in LOGS]
    others = {path.name for path in place.glob("*") if path.suffix != ".tmp"} - {*RESULTS, *(log.name for log in logs)}
    if others or config_in(place).get("id", config.get("id")) != config.get("id"):
        raise ValueError(f"{place} is in use for something else; choose another --out")
    place.mkdir(parents=True, exist_ok=True)
    for log in filter(Path.exists, logs):
        runs.write_atomically(place / log.name, log.read_bytes())
    return place


def check_writable(folders: list[Path], flag: str = "--out") -> None:
    """Before any game is played."""
    for folder in folders:
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise ValueError(f"cannot write in {folder} ({error.strerror}); name another place with {flag}") from error


@contextmanager
def going_on_after(path: Path, failures: list[Path]) -> Iterator[None]:
    """Name what fails, and leave the rest to go on."""
    try:
        yield
    except (SystemExit, Exception) as error:  # a damaged file, or a variant's code, can fail in any way
        failures.append(path)
        cause = str(error).removeprefix("error: ") if isinstance(error, ValueError | OSError | SystemExit) else repr(error)
        tqdm.write(f"error: {cause}" if cause.startswith(str(path)) else f"error: {path}: {cause}", file=sys.stderr)


def raise_if_any(failures: list[Path]) -> None:
    if failures:
        raise ValueError(f"left out, for the causes above: {', '.join(map(str, failures))}")
