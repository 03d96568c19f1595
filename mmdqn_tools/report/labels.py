"""The names and colours under which algorithms are printed. The keys of summary.json and the CSV files never change."""

import re
import sys
from collections import Counter
from collections.abc import Sequence

from matplotlib.colors import is_color_like, to_hex

from mmdqn_tools import ALGORITHMS, grouped
from mmdqn_tools.report.read.flags import without_paths

PAPER_LABELS = dict(zip(ALGORITHMS, ["DQN", "LayerNorm DQN", "Averaged DQN", "MM-DQN", "PQN"], strict=True))
BEFORE_A_FLAG = re.compile(r"\+(?=\w+=)")  # in a name that a sweep's --vary made


def default_label(name: str) -> str:
    """A sweep's 'mm_dqn_atari+memory_size=5' gives 'MM-DQN (memory size 5)'. A user's own name stays as it is."""
    script, *changes = BEFORE_A_FLAG.split(name)
    if script not in PAPER_LABELS:
        return name
    if not changes:
        return PAPER_LABELS[script]

    details = []
    for change in changes:
        flag, _, value = change.partition("=")
        details.append(f"{flag.replace('_', ' ')} {value}")
    return f"{PAPER_LABELS[script]} ({', '.join(details)})"


def default_labels(names: Sequence[str]) -> dict[str, str]:
    """Where two would share a label, as our dqn_atari and a published DQN, each keeps its name."""
    uses = Counter(default_label(name).casefold() for name in names)
    labels = {}
    for name in names:
        label = default_label(name)
        labels[name] = label if uses[label.casefold()] == 1 else name
    return labels


def find_name(wanted: str, names: Sequence[str]) -> str | None:
    """The algorithm with this name or, failing that, with its label, in any letter case."""
    wanted = without_paths(wanted)
    for name in names:
        if without_paths(name).casefold() == wanted.casefold():
            return name

    wanted_label = default_label(wanted)
    for name in names:
        if default_label(name).casefold() == wanted_label.casefold():
            return name
    return None


def split_request(request: str, names: Sequence[str], what: str) -> tuple[str, str]:
    """The algorithm and the value of NAME=VALUE. Both may hold an equals sign, so the longest known name decides."""
    signs = [index for index, character in enumerate(request) if character == "="]
    for sign in reversed(signs):
        name = find_name(request[:sign].strip(), names)
        value = " ".join(request[sign + 1 :].split())
        if name and value:
            return name, value

    form = f"NAME={what.upper()}, where NAME is one of: {'; '.join(names)}"
    sys.exit(f"error: --{what}s {request!r} must be {form}")


def choose_labels(names: Sequence[str], requests: Sequence[str] = ()) -> dict[str, str]:
    labels = default_labels(names)
    for request in requests:
        name, label = split_request(request, names, "label")
        labels[name] = label

    for label, sharing in grouped(names, lambda name: labels[name]).items():
        if len(sharing) > 1:
            sys.exit(f"error: --labels would print {' and '.join(sharing)} alike, as {label!r}")
    return labels


def choose_colours(names: Sequence[str], requests: Sequence[str]) -> dict[str, str]:
    colours = dict(split_request(request, names, "colour") for request in requests)
    for colour in colours.values():
        if not is_color_like(colour):
            advice = "Give a name such as teal, or a code such as '#0077CC'"
            sys.exit(f"error: --colours: {colour!r} is no colour. {advice}")
    return {name: to_hex(colour).upper() for name, colour in colours.items()}
