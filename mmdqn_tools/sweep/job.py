"""One run of a sweep: its code, its command, its sizes, and how far its folder says that it has come."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mmdqn_tools import runs
from mmdqn_tools.sweep.flags import ACCEPT, RESERVED, Flags, flag, words_of
from mmdqn_tools.sweep.process import Launch
from mmdqn_tools.sweep.table import Run
from mmdqn_tools.versions import Code, version_of

FRAME_BYTES = 84 * 84
NETWORK_BYTES = 7_200_000  # the LayerNorm network, the larger of the two
PER_RUN = ("env_id", "seed", "load_model")  # the only flags in which the seeds of a label may differ


class Needs(NamedTuple):
    """A run's memory, in bytes."""

    process: float  # always in host memory
    tensors: float  # on the training device
    frames: float  # the whole replay buffer, which a GPU allocates at once
    filled: float  # the part of it that the run fills, which is what host memory pays


def saved_config(folder: Path) -> runs.Config:
    """Empty if there is none. A damaged one is for the script to report, as that run's failure."""
    try:
        config = runs.read_config(folder)
        config["args"] = dict(config["args"])
        config["global_step"] = int(config.get("global_step", 0))
    except (OSError, ValueError, TypeError):
        return {}
    return config


def write_if_changed(path: Path, data: bytes, mode: int = 0o666) -> None:
    if path.is_file() and path.read_bytes() == data:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    runs.write_atomically(path, data, mode)


@dataclass(frozen=True)
class Job:
    """One run of one script."""

    code: Code  # as it was when the sweep started. Each run gets a copy, and no later edit reaches it.
    format_version: int  # of the run folders that this code writes
    settings: dict[str, Any]  # every field of the script's Args
    flags: Flags  # those that the user set
    folder: Path  # below --out as it was typed, since config.json records it
    needs: Needs
    defining: dict[str, Any]  # the flags that may not change when the run is resumed, with their defaults
    warnings: tuple[str, ...] = ()  # from the script's check_args
    is_kept: bool = False  # its code comes from a run's folder, and is not the script as it is now

    @property
    def label(self) -> str:
        return self.settings["exp_name"]

    @property
    def run(self) -> Run:
        return Run(self.label, self.settings["env_id"], self.settings["seed"])

    @property
    def wants_gpu(self) -> bool:
        return bool(self.settings.get("cuda"))

    @property
    def steps(self) -> int:
        return int(self.settings["total_timesteps"])

    @property
    def goal(self) -> int:
        """The step at which this command leaves the run."""
        stop_at = self.settings.get("stop_at") or self.steps
        return int(min(stop_at, self.steps))

    @property
    def pauses(self) -> bool:
        return self.goal < self.steps

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.pt"

    @property
    def copy(self) -> Path:
        return self.folder / "code" / self.code.hash / self.code.file_name

    @property
    def words(self) -> list[str]:
        reserved = {name: [flag(name), str(self.settings[name])] for name in RESERVED}
        return words_of(reserved | self.flags)

    @property
    def launch(self) -> Launch:
        command = [sys.executable, str(self.copy), *self.words]
        limits_threads = self.wants_gpu and self.format_version >= 2
        return Launch(command, self.folder, limits_threads)

    def prepare(self) -> None:
        """Give the folder the run's code, and planned.json."""
        for name, source in self.code.files.items():
            write_if_changed(self.copy.parent / name, source, self.code.modes[name])

        planned = {
            "script": self.code.name,
            "args": self.settings,
            "script_hash": self.code.hash,
            "flags": list(self.flags),
        }
        text = json.dumps(planned, indent=2, default=str)
        write_if_changed(self.folder / "planned.json", text.encode())

    def changes_from(self, flags: dict[str, Any], but: Sequence[str] = ()) -> str:
        """The flags that define the run and that differ from these, in words. Empty if none does."""
        names = [name for name in self.defining if name in flags and name not in but]
        old = runs.as_recorded({name: flags[name] for name in names})
        new = runs.as_recorded({name: self.settings[name] for name in names})
        changed = [name for name in names if old[name] != new[name]]
        return ", ".join(f"{flag(name)} {old[name]} (now {new[name]})" for name in changed)

    def is_taken(self) -> bool:
        """Whether another command has trained another experiment in its folder."""
        saved = saved_config(self.folder)
        if not saved:
            return False
        if self.changes_from(saved["args"]):
            return True
        is_same_code = self.code.has_version(version_of(self.folder, saved))
        return not is_same_code and ACCEPT not in self.flags

    def saved_step(self) -> int:
        """The step from which the run would resume."""
        if not self.checkpoint.exists():
            return 0
        return saved_config(self.folder).get("global_step", 0)

    def finished(self) -> bool:
        return bool(saved_config(self.folder).get("finished"))

    def paused(self) -> bool:
        """At or past this command's --stop-at, however it came there."""
        if not self.pauses or self.finished():
            return False
        return self.saved_step() >= self.goal

    def done(self) -> bool:
        return self.finished() or self.paused()
