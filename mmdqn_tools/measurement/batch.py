"""Going through a batch of runs: the flags, which code plays each, and where its results go."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from mmdqn_tools import UserError, runs
from mmdqn_tools.measurement import stored
from mmdqn_tools.script_choice import find_script, installed_script, named_script
from mmdqn_tools.scripts import code_of
from mmdqn_tools.weights import check_belongs, config_in, read_saved, records_its_run, run_folder

SIGNS_OF_A_RUN = ["episodes.csv", "snapshots", "checkpoint.pt", "*.cleanrl_model"]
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
    if (folder / "config.json").exists():  # ours has one, but so may other programs' folders
        return any(runs.find(folder, pattern) for pattern in SIGNS_OF_A_RUN)
    has_cleanrls_name = "__" in folder.resolve().name  # GAME__SCRIPT__SEED__TIME
    return has_cleanrls_name and bool(runs.models(folder))


def runs_below(study: Path) -> list[Path]:
    return [folder for folder, _ in runs.walk_study(study) if holds_a_run(folder)]


def script_for(folder: Path, study: Path, flags: Flags) -> Path | None:
    """In a study, --script serves the runs of a script of that name that need it, and those that record none."""
    config = config_in(folder)
    if flags.script is None:
        return None
    if folder == study or not config:
        return flags.script
    if config["script"] != flags.script.stem:
        return None
    if installed_script(folder, config):
        return None
    return flags.script


def origin_of(path: Path, script: Path | None, trust_code: bool) -> stored.Origin:
    """What a measurement of this file would be taken from."""
    saved = read_saved(path, verify=False)
    folder_config = config_in(run_folder(path))
    check_belongs(path, saved, folder_config)

    config = saved if records_its_run(saved) else folder_config
    code = code_of(find_script(path, config, script, trust_code))
    return stored.Origin(
        run=stored.run_id(config),
        weights=stored.weights_hash(path),
        script=code.hash,
        version=code.version,
    )


def logs_of(folder: Path, config: runs.Config) -> list[Path]:
    """What a report needs of a run besides its measurements. CleanRL's runs have only their event files."""
    if config:
        return [folder / name for name in LOGS]
    return runs.find(folder, runs.EVENT_FILES)


def is_in_use(place: Path, config: runs.Config, logs: list[Path]) -> bool:
    """Whether a folder below --out holds anything but the logs and the results of this run."""
    expected = RESULTS + [log.name for log in logs]
    for path in runs.find(place, "*"):
        is_unfinished_write = path.suffix == ".tmp"
        if path.name not in expected and not is_unfinished_write:
            return True
    config_there = config_in(place)
    return "id" in config_there and config_there["id"] != config.get("id")


def results_folder(folder: Path, study: Path, out: Path | None) -> Path:
    """The run's own, or its place below `out`. That gets the logs that a report needs."""
    if not out:
        return folder

    place = out / folder.relative_to(study)
    config = config_in(folder)
    logs = logs_of(folder, config)
    if is_in_use(place, config, logs):
        raise UserError(f"{place} is in use for something else; choose another --out")

    place.mkdir(parents=True, exist_ok=True)
    for log in logs:
        if log.exists():
            runs.write_atomically(place / log.name, log.read_bytes())
    return place


def check_writable(folders: list[Path], flag: str = "--out") -> None:
    """Call it before any episode is played, so that none is played in vain."""
    for folder in folders:
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise UserError(f"cannot write in {folder} ({error.strerror}); name another place with {flag}") from error
