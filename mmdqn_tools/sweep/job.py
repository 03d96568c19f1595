"""One run of a sweep: its code, its command, its sizes, and how far its folder says that it has come."""

import json
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mmdqn_tools import runs
from mmdqn_tools.sweep.flags import ACCEPT, RESERVED, Flags, flag
from mmdqn_tools.sweep.process import Launch

FRAME_BYTES = 84 * 84
NETWORK_BYTES = 7_200_000  # the LayerNorm network, the larger of the two


class Needs(NamedTuple):
    """A run's memory, in bytes."""

    process: float  # always in host memory
    tensors: float  # on the training device
    frames: float  # the whole replay buffer, which a GPU allocates at once
    filled: float  # the part of it that the run fills, which is what host memory pays


@dataclass(frozen=True)
class Code:
    """A script and its modules, as they were when the sweep started. Each run gets a copy, and no later edit reaches it."""

    path: Path
    files: dict[str, bytes]
    is_kept: bool = False  # it comes from a run's folder, and is not the script as it is now

    @cached_property
    def hash(self) -> str:
        return runs.code_hash(self.files)


def saved_config(folder: Path) -> runs.Config:
    """Empty if there is none. A damaged one is for the script to report, as that run's failure."""
    try:
        config = runs.read_config(folder)
        return config | {"args": dict(config["args"]), "global_step": int(config.get("global_step", 0))}
    except (OSError, ValueError, TypeError):
        return {}


def saved_plan(folder: Path) -> dict[str, Any]:
    """What the latest sweep wrote in planned.json, if anything."""
    try:
        planned = json.loads((folder / "planned.json").read_bytes())
        return {key: planned[key] for key in ("script", "args", "script_hash", "flags")}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


@dataclass(frozen=True)
class Job:
    """One run of one script."""

    code: Code
    settings: dict[str, Any]  # every field of the script's Args
    flags: Flags  # those that the user set
    folder: Path  # below --out as it was typed, since config.json records it
    needs: Needs
    defining: dict[str, Any]  # the flags that may not change when the run is continued, with their defaults

    @property
    def label(self) -> str:
        return self.settings["exp_name"]

    @property
    def copy(self) -> Path:
        return self.folder / "code" / self.code.hash / self.code.path.name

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
        args = {name: self.settings[name] for name in ("env_id", "exp_name", "seed", "total_timesteps")}
        args["stop_at"] = self.settings.get("stop_at")
        planned = {"script": self.code.path.stem, "args": args, "script_hash": self.code.hash, "flags": list(self.flags)}
        files = {self.copy.parent / name: data for name, data in self.code.files.items()}
        files[self.folder / "planned.json"] = json.dumps(planned, indent=2).encode()
        for path, data in files.items():
            if not path.is_file() or path.read_bytes() != data:
                path.parent.mkdir(parents=True, exist_ok=True)
                runs.write_atomically(path, data)

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.pt"

    @property
    def steps(self) -> int:
        return int(self.settings["total_timesteps"])

    @property
    def goal(self) -> int:
        """The step at which this command leaves the run."""
        return int(min(self.settings.get("stop_at") or self.steps, self.steps))

    @property
    def pauses(self) -> bool:
        return self.goal < self.steps

    @property
    def wants_gpu(self) -> bool:
        return bool(self.settings.get("cuda"))

    def saved_step(self) -> int:
        """The step from which the run would continue."""
        return saved_config(self.folder).get("global_step", 0) if self.checkpoint.exists() else 0

    def finished(self) -> bool:
        return bool(saved_config(self.folder).get("finished"))

    def paused(self) -> bool:
        """At or past this command's --stop-at, however it came there."""
        return self.pauses and self.saved_step() >= self.goal and not self.finished()

    def done(self) -> bool:
        return self.finished() or self.paused()
