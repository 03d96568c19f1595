"""One run of a sweep: its code, its command, its sizes, and how far its folder says that it has come."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mmdqn_tools import runs
from mmdqn_tools.sweep.flags import ACCEPT, RESERVED, Flags, flag
from mmdqn_tools.sweep.process import Launch
from mmdqn_tools.versions import Code, version_of

FRAME_BYTES = 84 * 84
NETWORK_BYTES = 7_200_000  # the LayerNorm network, the larger of the two
PER_RUN = ("env_id", "seed", "load_model")  # the only flags in which the runs of a label may differ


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
        return config | {"args": dict(config["args"]), "global_step": int(config.get("global_step", 0))}
    except (OSError, ValueError, TypeError):
        return {}


@dataclass
class Job:
    """One run of one script."""

    code: Code  # as it was when the sweep started. Each run gets a copy, and no later edit reaches it.
    settings: dict[str, Any]  # every field of the script's Args
    flags: Flags  # those that the user set
    folder: Path  # below --out as it was typed, since config.json records it
    needs: Needs
    defining: dict[str, Any]  # the flags that may not change when the run is resumed, with their defaults
    is_kept: bool = False  # its code comes from a run's folder, and is not the script as it is now

    def __post_init__(self) -> None:
        self.label: str = self.settings["exp_name"]
        self.wants_gpu = bool(self.settings.get("cuda"))
        self.steps = int(self.settings["total_timesteps"])
        self.goal = int(min(self.settings.get("stop_at") or self.steps, self.steps))  # where this command leaves the run
        self.pauses = self.goal < self.steps
        self.checkpoint = self.folder / "checkpoint.pt"
        self.copy = self.folder / "code" / self.code.hash / self.code.file_name

    @property
    def words(self) -> list[str]:
        own = [word for name in RESERVED for word in (flag(name), str(self.settings[name]))]
        return own + [word for words in self.flags.values() for word in words]

    @property
    def launch(self) -> Launch:
        limits_threads = self.wants_gpu and ACCEPT in self.settings  # a script of format 1 has neither the flag nor the limit
        return Launch([sys.executable, str(self.copy), *self.words], self.folder, limits_threads)

    def prepare(self) -> None:
        """Give the folder the run's code, and planned.json."""
        planned = {"script": self.code.name, "args": self.settings, "script_hash": self.code.hash, "flags": list(self.flags)}
        files = {self.copy.parent / name: (data, self.code.modes[name]) for name, data in self.code.files.items()}
        files[self.folder / "planned.json"] = json.dumps(planned, indent=2, default=str).encode(), 0o666
        for path, (data, mode) in files.items():
            if not path.is_file() or path.read_bytes() != data:
                path.parent.mkdir(parents=True, exist_ok=True)
                runs.write_atomically(path, data, mode)

    def changes_from(self, flags: dict[str, Any], but: Sequence[str] = ()) -> str:
        """The flags that define the run and that differ from these, in words. Empty if none does."""
        names = [name for name in self.defining if name in flags and name not in but]
        old, new = runs.as_recorded([[values[name] for name in names] for values in (flags, self.settings)])
        changes = zip(map(flag, names), old, new, strict=True)
        return ", ".join(f"{name} {was} (now {now})" for name, was, now in changes if was != now)

    def is_taken(self) -> bool:
        """Whether another command has trained another experiment in its folder."""
        saved = saved_config(self.folder)
        is_other_code = ACCEPT not in self.flags and saved and not self.code.has_version(version_of(self.folder, saved))
        return bool(is_other_code or self.changes_from(saved.get("args", {})))

    def saved_step(self) -> int:
        """The step from which the run would resume."""
        return saved_config(self.folder).get("global_step", 0) if self.checkpoint.exists() else 0

    def finished(self) -> bool:
        return bool(saved_config(self.folder).get("finished"))

    def paused(self) -> bool:
        """At or past this command's --stop-at, however it came there."""
        return self.pauses and self.saved_step() >= self.goal and not self.finished()

    def done(self) -> bool:
        return self.finished() or self.paused()
