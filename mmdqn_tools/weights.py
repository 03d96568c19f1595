"""A file of saved weights: what it holds, which run it is of, and which code may play it."""

import zipfile
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from mmdqn_tools import ALGORITHMS, UserError, runs
from mmdqn_tools.scripts import code_of, import_script
from mmdqn_tools.versions import kept_code, version_of

Saved = dict[str, Any]  # "q_network", any other networks and copies, and the run's config as far as the file records it

imported: dict[Path, ModuleType] = {}


def find_weights(path: Path) -> Path:
    """A file as it is. In a run folder: the final model, or else the checkpoint, or else the last snapshot."""
    if not path.exists():
        raise UserError(f"{path} does not exist")
    if path.is_file():
        return path
    found = runs.models(path) or sorted(path.glob("checkpoint.pt")) or runs.snapshots(path)[-1:]
    if not found:
        raise UserError(f"{path} holds no model, checkpoint or snapshot; a finished run keeps weights with --save-model")
    if len(found) > 1:
        raise UserError(f"{path} holds several models; name one of {', '.join(file.name for file in found)}")
    return found[0]


def read_saved(path: Path, verify: bool = True) -> Saved:
    """Read a model, a snapshot or a checkpoint, under any name. Without `verify`, no tensor is read until it is used."""
    try:
        is_archive = zipfile.is_zipfile(path)
        if verify and is_archive:  # torch.load skips the checksums
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():
                    raise UserError("wrong checksum")
        saved = torch.load(path, "cpu", weights_only=True, mmap=is_archive)
        if "format_version" not in saved:  # a model is the weights alone
            saved = getattr(saved, "_metadata", {}).get("__run__", {}) | {"q_network": saved}
        is_newer = saved.get("format_version", 0) > runs.FORMAT_VERSION
        broken = [name for name, value in saved["q_network"].items() if not value.isfinite().all()] if verify else []
    except Exception as error:  # a damaged file can fail in any way
        raise UserError(f"{path} is damaged or not from these scripts ({error!r:.100})") from error
    if is_newer:
        raise UserError(f"{path} has format {saved['format_version']}, newer than this tool's {runs.FORMAT_VERSION}")
    if broken:
        raise UserError(f"{path} is damaged: {broken[0]} holds NaN or infinite weights")
    return saved


def run_folder(path: Path) -> Path:
    folder = path.absolute().parent
    return folder.parent if folder.name == "snapshots" else path.parent


def config_in(folder: Path) -> runs.Config:
    """Empty for a folder without one, such as CleanRL's."""
    try:
        return runs.read_config(folder) if (folder / "config.json").exists() else {}
    except ValueError as error:
        raise UserError(f"{folder}: {error}") from error


def own_config(path: Path, saved: Saved) -> runs.Config:
    """Empty unless the file lies in the folder of its own run."""
    with suppress(UserError):
        if (config := config_in(run_folder(path))).get("id") == saved.get("id"):
            return config
    return {}


def check_belongs(path: Path, saved: Saved, config: runs.Config) -> None:
    """Refuse a file that is not of the run in `config`. A model of format 1 has only its name to show."""
    if not config:
        return
    if "args" in saved:
        if saved.get("id") != config.get("id"):
            other = "{exp_name} on {env_id} with seed {seed}".format_map(saved["args"])
            raise UserError(f"{path} is not of the run in that folder, but of another: {other}, id {saved.get('id')}")
    elif config["format_version"] > 1 or path.stem != config["args"]["exp_name"]:
        advice = "To play it with that run's flags, name the file, and its script with --script."
        raise UserError(f"{path} is not the model that the run in that folder wrote. {advice}")


def named_script(script: Path) -> Path:
    """What --script names: a file, or one of the five."""
    if str(script) in ALGORITHMS:
        return runs.INSTALLED / f"{script}.py"
    if script.suffix != ".py" or not script.is_file():
        raise UserError(f"{script} is not a Python script, nor one of {', '.join(ALGORITHMS)}")
    return script


def open_script(path: Path) -> ModuleType:
    """Once, however many snapshots need it, and again after an edit."""
    path = path.absolute()
    if path not in imported or not code_of(imported[path]).is_current():
        try:
            imported[path] = import_script(path)
        except Exception as error:  # a variant may import what is not installed here
            advice = ". If that module lies beside the original script, name the original with --script"
            raise UserError(f"cannot import {path}: {error!r}{advice if isinstance(error, ImportError) else ''}") from error
    if missing := [name for name in ("Args", "QNetwork", "make_env") if not hasattr(imported[path], name)]:
        raise UserError(f"{path} lacks {', '.join(missing)}; start it from a copy of one of the five")
    return imported[path]


def installed_script(folder: Path, config: runs.Config) -> ModuleType | None:
    """One of the five, if it has the run's version."""
    script = open_script(named_script(Path(config["script"]))) if config["script"] in ALGORITHMS else None
    return script if script and code_of(script).has_version(version_of(folder, config)) else None


def find_script(path: Path, config: runs.Config, script: Path | None, trust_code: bool) -> ModuleType:
    """The script that was named, or else the one that trained the weights in `path`. No other ever stands in for it."""
    if script:
        return open_script(named_script(script))
    if not config:
        advice = "Name it with --script: a file, or one of the five, such as dqn_atari for CleanRL's own unedited DQN."
        raise UserError(f"{path} does not record its script, and weights can fit a wrong network. {advice}")
    folder, name = run_folder(path), f"{config['script']}.py"
    if installed := installed_script(folder, config):
        return installed
    kept = kept_code(folder, config)
    if not kept:
        missing = f"{name} (hash {config.get('script_hash') or 'not recorded'})"
        raise UserError(f"{path} was trained by {missing}, of which {folder} holds no copy; name it with --script")
    if not trust_code:
        advice = f"Pass --trust-code (trust_code=True) to run that file and its modules, or name your {name} with --script."
        raise UserError(f"{path} needs the run's own code, {kept.path}. {advice}")
    module = open_script(kept.path)
    if unkept := list(code_of(module).files)[1:] if kept.path.parent == folder else []:  # format 1 keeps no modules
        raise UserError(f"{kept.path} imports {unkept[0]}, which the run did not keep; name the original script with --script")
    return module
