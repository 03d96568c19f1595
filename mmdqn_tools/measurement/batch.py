"""Going through a batch of runs: the flags, which code plays each, where its results go, and what failed."""

import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from mmdqn_tools import UserError, runs
from mmdqn_tools.measurement import stored
from mmdqn_tools.scripts import code_of
from mmdqn_tools.weights import check_belongs, config_in, find_script, installed_script, named_script, read_saved, run_folder

LOGS = ["config.json", "episodes.csv"]
RESULTS = [stored.EVALUATION, stored.DIAGNOSTICS, stored.SETTINGS, stored.ORIGINS]


@dataclass(kw_only=True)
class Flags:
    games: int = 10  # episodes for each agent, through all lives
    epsilon: float = 0.01  # chance of a random action
    seed: int = 1  # seed of the no-op starts and the random actions
    script: Path | None = None  # play with this file, or one of the five by name; in a study, only the runs of that script
    trust_code: bool = False  # run the Python in a run's folder, which a variant needs
    replace: bool = False  # replace a stored measurement that is longer, or from other settings, weights or code
    out: Path | None = None  # write here, beside copies of the runs' logs, and not into the runs' folders

    def check(self, study: Path) -> None:
        if not study.exists():
            raise UserError(f"{study} does not exist")
        if self.games < 1:
            raise UserError(f"--games must be at least 1, not {self.games}")
        if not 0 <= self.epsilon <= 1:
            raise UserError(f"--epsilon must be between 0 and 1, not {self.epsilon}")
        if self.seed < 0:
            raise UserError(f"--seed must be at least 0, not {self.seed}")
        if self.script:
            named_script(self.script)
        if self.out and self.out.resolve().is_relative_to(study.resolve()):
            raise UserError(f"--out must lie outside {study}, or a report would find each run twice")


def holds_a_run(folder: Path) -> bool:
    """Ours has a config.json, as other programs' folders may. CleanRL's is named GAME__..., and at its end holds a model."""
    if (folder / "config.json").exists():
        return any(any(folder.glob(name)) for name in ("episodes.csv", "snapshots", "checkpoint.pt", "*.cleanrl_model"))
    return "__" in folder.resolve().name and bool(runs.models(folder))


def runs_below(study: Path) -> list[Path]:
    return [folder for folder, _ in runs.walk_study(study) if holds_a_run(folder)]


def script_for(folder: Path, study: Path, flags: Flags) -> Path | None:
    """In a study, --script serves the runs of a script of that name that need it, and those that record none."""
    config = config_in(folder)
    if flags.script and config and folder != study:
        if config["script"] != flags.script.stem or installed_script(folder, config):
            return None
    return flags.script


def origin_of(path: Path, script: Path | None, trust_code: bool) -> stored.Origin:
    """What a measurement of this file would be taken from."""
    saved, config = read_saved(path, verify=False), config_in(run_folder(path))
    check_belongs(path, saved, config)
    own = saved if "args" in saved else config
    code = code_of(find_script(path, own, script, trust_code))
    return stored.Origin(stored.run_id(own), stored.weights_hash(path), code.hash, code.version)


def results_folder(folder: Path, study: Path, out: Path | None) -> Path:
    """The run's own, or its place below `out`. That gets the logs that a report needs."""
    if not out:
        return folder
    place, config = out / folder.relative_to(study), config_in(folder)
    logs = list(folder.glob(runs.EVENT_FILES)) if not config else [folder / name for name in LOGS]
    others = {path.name for path in place.glob("*") if path.suffix != ".tmp"} - {*RESULTS, *(log.name for log in logs)}
    if others or config_in(place).get("id", config.get("id")) != config.get("id"):
        raise UserError(f"{place} is in use for something else; choose another --out")
    place.mkdir(parents=True, exist_ok=True)
    for log in filter(Path.exists, logs):
        runs.write_atomically(place / log.name, log.read_bytes())
    return place


def check_writable(folders: list[Path], flag: str = "--out") -> None:
    """Before any episode is played."""
    for folder in folders:
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise UserError(f"cannot write in {folder} ({error.strerror}); name another place with {flag}") from error


def cause_of(error: BaseException) -> str:
    """A damaged file, or a variant's code, can fail in any way."""
    return str(error).removeprefix("error: ") if isinstance(error, UserError | OSError | SystemExit) else repr(error)


class Failures:
    """The runs and files that are left out. Each cause is printed once, however many share it."""

    def __init__(self) -> None:
        self.by_cause: dict[str, list[Path]] = defaultdict(list)

    def add(self, path: Path, cause: str) -> None:
        folder = run_folder(path) if path.is_file() else path
        without_paths = re.sub(rf"\S*{re.escape(folder.name)}(/\S+\.(pt|cleanrl_model))?", "", cause)
        self.by_cause[without_paths].append(path)
        if len(self.by_cause[without_paths]) == 1:
            tqdm.write(f"error: {cause}" if cause.startswith(str(path)) else f"error: {path}: {cause}", file=sys.stderr)

    @contextmanager
    def going_on_after(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (SystemExit, Exception) as error:
            self.add(path, cause_of(error))

    def raise_if_any(self) -> None:
        if groups := [", ".join(map(str, paths)) for paths in self.by_cause.values()]:
            raise UserError("left out, for the causes above: " + "; ".join(groups))
