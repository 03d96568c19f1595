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
CONSTANTS = {"True": True, "False": False, "None": None}

LIKE_A_PATH = re.compile(r"[/\\]|^~")
FRACTION = re.compile(r"[\d.]+/[\d.]+")

# The parts of a name such as 'Pong__dqn_atari+load_model=_home_ada_1.pt__1', where each slash of a path became '_'.
VARIED_FLAG = r"\+\w+="
ROOTED_PATH = r"(?:[_~]|\.\.?_)[^+/]*?"  # it began with /, ~, ./ or ../
END_OF_VALUE = r"(?=\+|(__\d+)?(/|$))"  # the next flag, or the end of the name after any seed


def is_path(text: str) -> bool:
    if FRACTION.fullmatch(text):
        return False
    if text.startswith("ALE/") and is_game(text):
        return False
    return bool(LIKE_A_PATH.search(text))


def shown(text: str) -> str:
    """A path may hold a user's name."""
    return A_PATH if is_path(text) else text


def in_words(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    if isinstance(value, int | float):
        return f"{value:,.12g}"
    return str(value)


def number_or_text(text: str) -> int | float | str:
    with contextlib.suppress(ValueError):
        return int(text)
    with contextlib.suppress(ValueError):
        return float(text)
    return text


def printable(flag: str, value: Any) -> Any:
    """A number, a truth value, None or a text without a path. CleanRL keeps all of those as text."""
    if isinstance(value, list):
        value = " ".join(str(item) for item in value)
    elif isinstance(value, dict):
        value = str(value)
    if not isinstance(value, str):
        return value

    if value in CONSTANTS:
        return CONSTANTS[value]
    if flag == "load_model" or is_path(value):
        return A_PATH
    return number_or_text(value)


def paths_of(flags: Mapping[str, Any]) -> dict[str, str]:
    """Each seed may start from a model of its own. Any other path tells two experiments apart."""
    paths = {}
    for flag, value in flags.items():
        if flag in NOT_SETTINGS or flag == "load_model":
            continue
        if printable(flag, value) == A_PATH:
            paths[flag] = str(value)
    return paths


def without_paths(name: str, paths: Iterable[str] = ()) -> str:
    """Version 0.1.0 put a varied path into labels and the names of folders, as in '+load_model=.._home_ada_1.pt'.

    A relative path looks like any other text there, so it is known by the `paths` among the runs' flags.
    """

    def with_a_checksum_instead(match: re.Match) -> str:
        checksum = zlib.crc32(match["path"].encode())
        return f"{match['flag']}path{checksum:08x}"

    known_paths = [re.escape(path.replace("/", "_")) for path in paths]
    any_path = "|".join([*known_paths, ROOTED_PATH])
    pattern = f"(?P<flag>{VARIED_FLAG})(?P<path>{any_path}){END_OF_VALUE}"
    return re.sub(pattern, with_a_checksum_instead, name)


def settings_of(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Of the id, only its sticky actions are a setting."""
    settings = {flag: printable(flag, value) for flag, value in flags.items() if flag not in NOT_SETTINGS}
    if is_game(flags["env_id"]):  # only Atari has a protocol
        settings["sticky_actions"] = bool(sticky_actions(flags["env_id"]))
        for flag, value in IMPLIED.items():
            settings.setdefault(flag, value)
    return settings
