"""Named variants: a label of the user's own for a script and its flags."""

import re
import shlex
import sys
from collections.abc import Sequence
from typing import NamedTuple

from mmdqn_tools.sweep.flags import suggestion

VARIANT_SETS = {
    # Does the merge do more than delay the target? Three controls delay it without merging; five change the merge.
    "ablation": (
        "dqn_atari_layernorm: dqn_atari_layernorm",
        "mm_dqn_atari: mm_dqn_atari",
        "hard_copy_2000: dqn_atari_layernorm --target-network-frequency 2000",
        "hard_copy_5000: dqn_atari_layernorm --target-network-frequency 5000",
        "polyak_0.5: dqn_atari_layernorm --tau 0.5",  # (1 - tau) / tau = 1 period old, about as old as the merge
        "merge_uniform: mm_dqn_atari --merge-weighting uniform",
        "merge_newest: mm_dqn_atari --merge-weighting newest",
        "merge_relative: mm_dqn_atari --recency-scale relative",
        "merge_memory_2: mm_dqn_atari --memory-size 2",
        "merge_memory_5: mm_dqn_atari --memory-size 5",
    ),
}

# The label is plain text. It ends at the first colon that is followed by one word and then only flags.
ENTRY = re.compile(r"""(?P<label>.*?):\s*(?P<command>('[^']+'|"[^"]+"|[^\s:]+)(\s+--.*)?)""", re.DOTALL)
EXAMPLE = "short memory: mm_dqn_atari --memory-size 3"


class Variant(NamedTuple):
    label: str
    script: str  # as --algorithms takes it
    words: tuple[str, ...] = ()


def read_variant(entry: str) -> Variant:
    match = ENTRY.fullmatch(entry.strip())
    if not match:
        sys.exit(
            f"error: --variants takes a set ({', '.join(VARIANT_SETS)}) or, in quotes, 'LABEL: SCRIPT FLAGS', "
            f"as in '{EXAMPLE}'; not {entry!r}{suggestion(entry, VARIANT_SETS)}"
        )

    label = match["label"].strip()
    if not is_label(label):
        rule = "a label is one line of text, with no slash and no leading dash"
        sys.exit(f"error: --variants: {rule}; not {label!r}")

    try:
        script, *words = shlex.split(match["command"])
    except ValueError as error:
        sys.exit(f"error: --variants: cannot read the flags of {label!r}: {error}")
    return Variant(label, script, tuple(words))


def is_label(text: str) -> bool:
    """Whether it can be part of a folder's name, and the value of --exp-name."""
    if "/" in text or text.startswith("-"):
        return False
    return bool(text) and text.isprintable()


def read_variants(entries: Sequence[str]) -> list[Variant]:
    """Expand the sets."""
    variants: list[Variant] = []
    for entry in entries:
        members = VARIANT_SETS.get(entry.lower(), [entry])
        variants += map(read_variant, members)
    return variants
