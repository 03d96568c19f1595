"""Turn the flags that a run recorded into its settings, which a report may compare and print."""

import contextlib
import re
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from mmdqn_tools.games import is_game, sticky_actions
from mmdqn_tools.runs import FREE_FLAGS

# These say which run it is or where its output goes, not how it trains. The last two are CleanRL's.
NOT_SETTINGS = FREE_FLAGS | {"env_id", "seed", "upload_model", "hf_entity"}
IMPLIED = {"load_model": None, "episodic_life": True, "full_action_space": False}  # in a script without these flags
A_PATH = "a path"


def shown(text: str) -> str:
    """A path may hold a user's name."""
    is_fraction_or_id = re.fullmatch(r"[\d.]+/[\d.]+", text) or (text.startswith("ALE/") and is_game(text))
    return A_PATH if re.search(r"[/\\]|^~", text) and not is_fraction_or_id else text


def printable(flag: str, value: Any) -> Any:
    """CleanRL keeps each value as text."""
    if isinstance(value, list | dict):
        value = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    if not isinstance(value, str):
        return value
    if value in (constants := {"True": True, "False": False, "None": None}):
        return constants[value]
    if flag == "load_model" or shown(value) == A_PATH:
        return A_PATH
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(value)
    return value


def paths_of(flags: Mapping[str, Any]) -> dict[str, str]:
    """Each seed may start from a model of its own. Any other path tells two experiments apart."""
    hidden = (flag for flag in flags.keys() - NOT_SETTINGS - {"load_model"} if printable(flag, flags[flag]) == A_PATH)
    return {flag: str(flags[flag]) for flag in hidden}


def without_paths(name: str, paths: Iterable[str] = ()) -> str:
    """Version 0.1.0 put a varied path into labels and the names of folders, as in '+load_model=.._home_ada_1.pt'.

    A relative path looks like any other text there, so it is known by the `paths` among the runs' flags.
    """

    def hidden(match: re.Match) -> str:
        return f"{match[1]}path{zlib.crc32(match[2].encode()):08x}"

    forms = [*(re.escape(path.replace("/", "_")) for path in paths), r"(?:[_~]|\.\.?_)[^+/]*?"]
    return re.sub(rf"(\+\w+=)({'|'.join(forms)})(?=\+|(__\d+)?(/|$))", hidden, name)


def settings_of(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Of the id, only its sticky actions are a setting."""
    settings = {flag: printable(flag, value) for flag, value in flags.items() if flag not in NOT_SETTINGS}
    if not is_game(flags["env_id"]):  # only Atari has a protocol
        return settings
    protocol = {"sticky_actions": bool(sticky_actions(flags["env_id"]))}
    return settings | protocol | {flag: settings.get(flag, value) for flag, value in IMPLIED.items()}
