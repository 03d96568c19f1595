"""What each row of a run's diagnostics would be measured from now: which weights, and which script."""

import hashlib
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import torch

import dqn_atari
from mmdqn_tools._each_run import going_on_after
from mmdqn_tools._run_script import file_hash, versions_of
from mmdqn_tools.agents import _check_belongs, _script_hash, description

Origin = dict[str, str]  # run, weights and script


@dataclass
class Origins:
    run: str = ""  # its id
    by_step: dict[int, Origin] = field(default_factory=dict)  # of the files that can be measured
    foreign: set[int] = field(default_factory=set)  # steps whose file is of another run
    scripts: set[str] = field(default_factory=set)  # hashes of the scripts that rows may be from
    is_own_script: bool = True  # --script names no other

    def admits(self, origin: Origin | None) -> bool:
        """Whether a row whose weights are gone may stand beside new ones. One of no recorded origin is taken as the run's."""
        return origin["run"] == self.run and origin["script"] in self.scripts if origin else self.is_own_script


def archive_hash(path: Path) -> str:
    """From the checksums in the archive's index, as a study's snapshots can fill hundreds of gigabytes."""
    with zipfile.ZipFile(path) as archive:
        entries = [(entry.filename, entry.file_size, entry.CRC) for entry in archive.infolist()]
    return hashlib.sha256(repr(entries).encode()).hexdigest()[:12]


def origins_of(folder: Path, weights: dict[int, Path], script: Path | None, failures: list[Path]) -> Origins:
    """A file that is damaged, or of another run, is named and left out."""
    config = dqn_atari.read_saved(folder / "config.json")
    own = versions_of(config)
    origins = Origins(config["id"], is_own_script=script is None or file_hash(script) in own)
    for step, path in sorted(weights.items()):
        with going_on_after(path, failures):
            with dqn_atari.refusing_damage(path):
                is_model = path.suffix == ".cleanrl_model"
                weights_hash = file_hash(path) if is_model else archive_hash(path)
                saved = config if is_model else torch.load(path, "cpu", weights_only=True, mmap=True)  # reads no tensor
            if saved.get("id", origins.run) != origins.run:
                origins.foreign.add(step)
            _check_belongs(path, saved, config)
            script_hash = _script_hash(path, description(path, saved), script)
            origins.by_step[step] = {"run": origins.run, "weights": weights_hash, "script": script_hash}
    origins.scripts = {origin["script"] for origin in origins.by_step.values()} | (own if origins.is_own_script else set())
    return origins
