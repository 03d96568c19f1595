"""The names and colours under which algorithms are printed. The keys of summary.json and the CSV files never change."""

import re
import sys
from collections import Counter
from collections.abc import Sequence

from matplotlib.colors import is_color_like, to_hex

from mmdqn_tools import ALGORITHMS, grouped
from mmdqn_tools.report.read.flags import without_paths

PAPER_LABELS = dict(zip(ALGORITHMS, ["DQN", "LayerNorm DQN", "Averaged DQN", "MM-DQN", "PQN"], strict=True))


def default_label(name: str) -> str:
    """A sweep's 'mm_dqn_atari+memory_size=5' gives 'MM-DQN (memory size 5)'. A user's own name stays as it is."""
    script, *changes = re.split(r"\+(?=\w+=)", name)
    if script not in PAPER_LABELS:
        return name
    flags = [change.partition("=") for change in changes]
    details = ", ".join(f"{flag.replace('_', ' ')} {value}" for flag, _, value in flags)
    return PAPER_LABELS[script] + (f" ({details})" if details else "")


def find_name(wanted: str, names: Sequence[str]) -> str | None:
    """The algorithm with this name or, failing that, with its label, in any letter case."""
    wanted = without_paths(wanted)
    by_name = [name for name in names if without_paths(name).casefold() == wanted.casefold()]
    by_label = [name for name in names if default_label(name).casefold() == default_label(wanted).casefold()]
    return next(iter(by_name + by_label), None)


def split_request(request: str, names: Sequence[str], what: str = "label") -> tuple[str, str]:
    """Both halves of NAME=LABEL may hold an equals sign, so the longest known name decides."""
    for sign in reversed(list(re.finditer("=", request))):
        name = find_name(request[: sign.start()].strip(), names)
        label = " ".join(request[sign.end() :].split())
        if name and label:
            return name, label
    sys.exit(f"error: --{what}s {request!r} must be NAME={what.upper()}, where NAME is one of: {'; '.join(names)}")


def choose_labels(names: Sequence[str], requests: Sequence[str] = ()) -> dict[str, str]:
    """Where two would share a default label, as our dqn_atari and a published DQN, each keeps its name."""
    defaults = Counter(default_label(name).casefold() for name in names)
    labels = {name: default_label(name) if defaults[default_label(name).casefold()] == 1 else name for name in names}
    labels.update(split_request(request, names) for request in requests)
    for label, sharing in grouped(names, labels.__getitem__).items():
        if len(sharing) > 1:
            sys.exit(f"error: --labels would print {' and '.join(sharing)} alike, as {label!r}")
    return labels


def choose_colours(names: Sequence[str], requests: Sequence[str]) -> dict[str, str]:
    colours = dict(split_request(request, names, "colour") for request in requests)
    for colour in colours.values():
        if not is_color_like(colour):
            sys.exit(f"error: --colours: {colour!r} is no colour. Give a name such as teal, or a code such as '#0077CC'")
    return {name: to_hex(colour).upper() for name, colour in colours.items()}
