"""One run of a sweep: its command, its sizes, and how far its folder says that it has come."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmdqn_tools.sweep.flags import RESERVED, flag

FRAME_BYTES = 84 * 84
NETWORK_BYTES = 7_200_000  # the LayerNorm network, the larger of the two


@dataclass(frozen=True)
class Job:
    """One run of one script."""

    script: Path
    settings: dict[str, Any]  # every field of the script's Args
    flags: list[str]  # those that the user set
    folder: Path

    @property
    def command(self) -> list[str]:
        own = [word for name in RESERVED for word in (flag(name), str(self.settings[name]))]
        return [sys.executable, str(self.script), *own, *self.flags]

    @property
    def log(self) -> Path:
        return self.folder / "train.log"

    @property
    def steps(self) -> int:
        return int(self.settings["total_timesteps"])

    @property
    def buffer_bytes(self) -> int:
        return int(min(self.settings.get("buffer_size", 0), self.steps) * FRAME_BYTES)

    @property
    def checkpoint_bytes(self) -> int:
        """At most: the frames, the network, its target, the optimiser's two moments, and any stored copies."""
        return int(self.buffer_bytes * 1.004 + NETWORK_BYTES * (4 + self.settings.get("memory_size", 0)))

    def saved_config(self) -> dict[str, Any]:
        """Empty if there is none. A damaged one is for the script to report, as that run's failure."""
        try:
            config = json.loads((self.folder / "config.json").read_text())
            return {name: config[name] for name in ("script", "args", "finished")}
        except (OSError, ValueError, KeyError, TypeError):
            return {}

    def finished(self) -> bool:
        return bool(self.saved_config().get("finished"))
