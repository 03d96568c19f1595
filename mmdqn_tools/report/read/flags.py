"""Turn the flags that a run recorded into its settings, which a report may compare and print."""

import contextlib
import re
import zlib
from collections.abc import Mapping
from typing import Any

from mmdqn_tools.games import is_game, sticky_actions

# These say which run it is or where its output goes, not how it trains. The last two are CleanRL's.
NOT_SETTINGS = {"env_id", "seed", "exp_name", "cuda", "track", "wandb_project_name", "wandb_entity", "capture_video"}
NOT_SETTINGS |= {"save_model", "run_dir", "checkpoint_minutes", "stop_at", "save_every", "buffer_device", "cuda_graphs"}
NOT_SETTINGS |= {"accept_code_change", "upload_model", "hf_entity"}
IMPLIED = {"load_model": None, "episodic_life": True, "full_action_space": False}  # in a script without these flags
A_PATH = "a path"


def printable(flag: str, value: Any) -> Any:
    """A path may hold a user's name, and each seed may have its own. CleanRL keeps each value as text."""
    if isinstance(value, list | dict):
        value = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    if not isinstance(value, str):
        return value
    if value in (constants := {"True": True, "False": False, "None": None}):
        return constants[value]
    is_fraction_or_id = re.fullmatch(r"[\d.]+/[\d.]+", value) or (value.startswith("ALE/") and is_game(value))
    if flag == "load_model" or (re.search(r"[/\\]|^~", value) and not is_fraction_or_id):
        return A_PATH
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(value)
    return value


def without_paths(name: str) -> str:
    """A sweep that varies a path puts it in the names of algorithms and folders, as in '+load_model=_home_ada_1.pt'."""
    return re.sub(r"(\+\w+=)([_~][^+/]*?)(?=\+|(__\d+)?(/|$))", lambda m: f"{m[1]}path{zlib.crc32(m[2].encode()):08x}", name)


def settings_of(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Of the id, only its sticky actions are a setting."""
    settings = {flag: printable(flag, value) for flag, value in flags.items() if flag not in NOT_SETTINGS}
    protocol = {"sticky_actions": bool(sticky_actions(flags["env_id"]))}
    return settings | protocol | {flag: settings.get(flag, value) for flag, value in IMPLIED.items()}
