"""One run of a sweep: its command, its sizes, and how far its folder says that it has come."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mmdqn_tools.sweep.flags import RESERVED, flag

FRAME_BYTES = 84 * 84
NETWORK_BYTES = 7_200_000  # the LayerNorm network, the larger of the two
PROCESS_BYTES = 0.7e9  # a run without its replay buffer, if its script does not say


class Needs(NamedTuple):
    """A run's memory, in bytes."""

    process: float  # always in host memory
    tensors: float  # on the training device
    frames: float  # the whole replay buffer, which a GPU allocates at once
    filled: float  # the part of it that the run fills, which is what host memory pays


@dataclass(frozen=True)
class Job:
    """One run of one script."""

    script: Path
    settings: dict[str, Any]  # every field of the script's Args
    flags: list[str]  # those that the user set
    folder: Path
    declared_needs: Needs | None = None  # from the script's memory_needed, which a user's script may lack

    @property
    def command(self) -> list[str]:
        own = [word for name in RESERVED for word in (flag(name), str(self.settings[name]))]
        return [sys.executable, str(self.script), *own, *self.flags]

    @property
    def log(self) -> Path:
        return self.folder / "train.log"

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
    def buffer_bytes(self) -> int:
        return int(min(self.settings.get("buffer_size", 0), self.goal) * FRAME_BYTES)

    @property
    def checkpoint_bytes(self) -> int:
        """At most: the frames, the network, its target, the optimiser's two moments, and any stored copies."""
        return int(self.buffer_bytes * 1.004 + NETWORK_BYTES * (4 + self.settings.get("memory_size", 0)))

    @property
    def wants_gpu(self) -> bool:
        return bool(self.settings.get("cuda"))

    @property
    def needs(self) -> Needs:
        frames = self.settings.get("buffer_size", 0) * FRAME_BYTES
        return self.declared_needs or Needs(PROCESS_BYTES, 0, frames, self.buffer_bytes)

    def saved_config(self) -> dict[str, Any]:
        """Empty if there is none. A damaged one is for the script to report, as that run's failure."""
        try:
            config = json.loads((self.folder / "config.json").read_text())
            position = {"global_step": int(config.get("global_step", 0)), "paused": config.get("paused", False)}
            setups = [*config.get("earlier_setups", []), config]
            hashes = list(dict.fromkeys(str(setup["script_hash"]) for setup in setups if "script_hash" in setup))
            return {name: config[name] for name in ("script", "args", "finished")} | position | {"script_hashes": hashes}
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return {}

    def saved_step(self) -> int:
        """The step from which the run would continue."""
        return int(self.saved_config().get("global_step", 0)) if self.checkpoint.exists() else 0

    def finished(self) -> bool:
        return bool(self.saved_config().get("finished"))

    def paused(self) -> bool:
        """At or past this command's --stop-at, however it came there."""
        return self.pauses and self.saved_step() >= self.goal and not self.finished()

    def done(self) -> bool:
        return self.finished() or self.paused()
