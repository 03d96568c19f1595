"""A file of saved weights: what it holds, which run it is of, and which code may play it. None of that code is run here."""

import zipfile
from pathlib import Path
from typing import Any

import torch

from mmdqn_tools import ALGORITHMS, runs
from mmdqn_tools.measurements import Origin, run_id, weights_hash

Saved = dict[str, Any]  # "q_network", any other networks and copies, and the run's config as far as the file records it


def find_weights(path: Path) -> Path:
    """A file as it is. In a run folder: the final model, or else the checkpoint, or else the last snapshot."""
    if not path.exists():
        raise ValueError(f"{path} does not exist")
    if path.is_file():
        return path
    found = runs.models(path) or sorted(path.glob("checkpoint.pt")) or runs.snapshots(path)[-1:]
    if not found:
        raise ValueError(f"{path} holds no model, checkpoint or snapshot; a finished run keeps weights with --save-model")
    if len(found) > 1:
        raise ValueError(f"{path} holds several models; name one of {', '.join(file.name for file in found)}")
    return found[0]


def read_saved(path: Path, verify: bool = True) -> Saved:
    """Read a model, a snapshot or a checkpoint, under any name. Without `verify`, no tensor is read until it is used."""
    try:
        is_archive = zipfile.is_zipfile(path)
        if verify and is_archive:  # torch.load skips the checksums
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():
                    raise ValueError("wrong checksum")
        saved = torch.load(path, "cpu", weights_only=True, mmap=is_archive)
        if "format_version" not in saved:  # a model is the weights alone
            saved = getattr(saved, "_metadata", {}).get("__run__", {}) | {"q_network": saved}
        is_newer = saved.get("format_version", 0) > runs.FORMAT_VERSION
        broken = [name for name, value in saved["q_network"].items() if not value.isfinite().all()] if verify else []
    except Exception as error:  # a damaged file can fail in any way
        raise ValueError(f"{path} is damaged or not from these scripts ({error!r:.100})") from error
    if is_newer:
        raise ValueError(f"{path} has format {saved['format_version']}, newer than this tool's {runs.FORMAT_VERSION}")
    if broken:
        raise ValueError(f"{path} is damaged: {broken[0]} holds NaN or infinite weights")
    return saved


def run_folder(path: Path) -> Path:
    folder = path.absolute().parent
    return folder.parent if folder.name == "snapshots" else path.parent


def config_in(folder: Path) -> runs.Config:
    """Empty for a folder without one, such as CleanRL's."""
    try:
        return runs.read_config(folder) if (folder / "config.json").exists() else {}
    except ValueError as error:
        raise ValueError(f"{folder}: {error}") from error


def check_belongs(path: Path, saved: Saved, config: runs.Config) -> None:
    """Refuse a file that is not of the run in `config`. A model of format 1 has only its name to show."""
    if not config:
        return
    if "args" in saved:
        if saved.get("id") != config.get("id"):
            other = "{exp_name} on {env_id} with seed {seed}".format_map(saved["args"])
            raise ValueError(f"{path} is not of the run in that folder, but of another: {other}, id {saved.get('id')}")
    elif config["format_version"] > 1 or path.stem != config["args"]["exp_name"]:
        advice = "To play it with that run's flags, name the file, and its script with --script."
        raise ValueError(f"{path} is not the model that the run in that folder wrote. {advice}")


def named_script(script: Path) -> Path:
    """What --script names: a file, or one of the five."""
    if str(script) in ALGORITHMS:
        return runs.INSTALLED / f"{script}.py"
    if script.suffix != ".py" or not script.is_file():
        raise ValueError(f"{script} is not a Python script, nor one of {', '.join(ALGORITHMS)}")
    return script


def hash_of_code(script: Path) -> str:
    return runs.code_hash(runs.read_code(script))


def find_code(path: Path, config: runs.Config, script: Path | None, trust_code: bool) -> Path:
    """The script that was named, or else the one that trained the weights in `path`. No other ever stands in for it."""
    if script:
        return named_script(script)
    if not config:
        advice = "Name it with --script: a file, or one of the five, such as dqn_atari for CleanRL's own unedited DQN."
        raise ValueError(f"{path} does not record its script, and weights can fit a wrong network. {advice}")
    name, recorded = config["script"], config.get("script_hash")
    if name in ALGORITHMS:
        installed = named_script(Path(name))
        if runs.version_of(name, recorded) == runs.version_of(name, hash_of_code(installed)):
            return installed
    folder = run_folder(path)
    kept = runs.kept_script(folder, config)
    if not kept:
        missing = f"{name}.py (hash {recorded or 'not recorded'})"
        raise ValueError(f"{path} was trained by {missing}, of which {folder} holds no copy; name it with --script")
    if not trust_code:
        advice = "Pass --trust-code (trust_code=True) to run that file and its modules, or name your own with --script."
        raise ValueError(f"{path} needs the run's own code, {kept}. {advice}")
    if kept.parent == folder:  # format 1 keeps no modules, and Python might take edited ones from the current folder
        code = runs.read_code(kept)
        for file in (file for importer in code for file in runs.imported_files(importer, code[importer])):
            if file not in code and Path(file).is_file() and not file.startswith("mmdqn_tools/"):
                raise ValueError(f"{kept} imports {file}, which the run did not keep; name the original script with --script")
    return kept


def origin_of(path: Path, config: runs.Config, script: Path | None, trust_code: bool) -> Origin:
    """What a measurement of this file, of the run in `config`, would be taken from."""
    saved = read_saved(path, verify=False)
    check_belongs(path, saved, config)
    own = saved if "args" in saved else config
    return Origin(run_id(own), weights_hash(path), hash_of_code(find_code(path, own, script, trust_code)))
