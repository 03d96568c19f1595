"""A file of saved weights: what it holds, and which run it is of."""

import zipfile
from pathlib import Path
from typing import Any

import torch

from mmdqn_tools import UserError, runs

Params = dict[str, torch.Tensor]  # one copy of a network's weights
Saved = dict[str, Any]  # "q_network", any other networks and copies, and the run's config as far as the file records it


def find_weights(path: Path) -> Path:
    """A file as it is. In a run folder: the final model, or else the checkpoint, or else the last snapshot."""
    if not path.exists():
        raise UserError(f"{path} does not exist")
    if path.is_file():
        return path

    models = runs.models(path)
    if len(models) > 1:
        names = ", ".join(model.name for model in models)
        raise UserError(f"{path} holds several models; name one of {names}")
    if models:
        return models[0]

    checkpoint = path / "checkpoint.pt"
    if checkpoint.exists():
        return checkpoint

    snapshots = runs.snapshots(path)
    if snapshots:
        return snapshots[-1]
    raise UserError(f"{path} holds no model, checkpoint or snapshot; a finished run keeps weights with --save-model")


def check_checksums(path: Path) -> None:
    """torch.load skips them."""
    with zipfile.ZipFile(path) as archive:
        if archive.testzip():
            raise UserError("wrong checksum")


def record_of_model(state_dict: Params) -> runs.Config:
    """A model keeps its run's config in PyTorch's private `_metadata`, so that it is still a plain state_dict."""
    metadata = getattr(state_dict, "_metadata", {})
    return metadata.get("__run__", {})


def load_saved(path: Path, verify: bool) -> Saved:
    is_archive = zipfile.is_zipfile(path)
    if verify and is_archive:
        check_checksums(path)
    contents = torch.load(path, "cpu", weights_only=True, mmap=is_archive)
    if "format_version" in contents:  # a snapshot or a checkpoint
        return contents
    return record_of_model(contents) | {"q_network": contents}


def not_finite(weights: Params) -> list[str]:
    return [name for name, value in weights.items() if not value.isfinite().all()]


def read_saved(path: Path, verify: bool = True) -> Saved:
    """Read a model, a snapshot or a checkpoint, under any name. Without `verify`, no tensor is read until it is used."""
    try:
        saved = load_saved(path, verify)
        is_newer = saved.get("format_version", 0) > runs.FORMAT_VERSION
        broken = not_finite(saved["q_network"]) if verify else []
    except Exception as error:  # a damaged file can fail in any way
        raise UserError(f"{path} is damaged or not from these scripts ({error!r:.100})") from error

    if is_newer:
        raise UserError(f"{path} has format {saved['format_version']}, newer than this tool's {runs.FORMAT_VERSION}")
    if broken:
        raise UserError(f"{path} is damaged: {broken[0]} holds NaN or infinite weights")
    return saved


def records_its_run(saved: Saved) -> bool:
    """Every file does, except CleanRL's models and those of format 1."""
    return "args" in saved


def run_folder(path: Path) -> Path:
    """The folder in which a file of weights lies, or the one above snapshots/."""
    folder = path.absolute().parent
    if folder.name == "snapshots":
        return folder.parent
    return path.parent


def config_in(folder: Path) -> runs.Config:
    """Empty for a folder without one, such as CleanRL's."""
    if not (folder / "config.json").exists():
        return {}
    try:
        return runs.read_config(folder)
    except ValueError as error:
        raise UserError(f"{folder}: {error}") from error


def own_config(path: Path, saved: Saved) -> runs.Config:
    """Empty unless the file lies in the folder of its own run."""
    try:
        config = config_in(run_folder(path))
    except UserError:  # the file may lie beside another program's config.json
        return {}
    return config if config.get("id") == saved.get("id") else {}


def check_belongs(path: Path, saved: Saved, config: runs.Config) -> None:
    """Refuse a file that is not of the run in `config`."""
    if not config:
        return

    if records_its_run(saved):
        if saved.get("id") != config.get("id"):
            other = "{exp_name} on {env_id} with seed {seed}".format_map(saved["args"])
            raise UserError(f"{path} is not of the run in that folder, but of another: {other}, id {saved.get('id')}")
        return

    # Only a run of format 1 wrote a model without a record, and that has only its name to show.
    if config["format_version"] > 1 or path.stem != config["args"]["exp_name"]:
        advice = "To play it with that run's flags, name the file, and its script with --script."
        raise UserError(f"{path} is not the model that the run in that folder wrote. {advice}")
