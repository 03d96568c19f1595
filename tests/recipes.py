"""The recipes in docs/add-a-variant.md, applied as they are printed."""

import re

from support import ROOT, edited

import dqn_atari_layernorm
import mm_dqn_atari

GUIDE = (ROOT / "docs/add-a-variant.md").read_text()
DIFFS = [section.partition("\n")[0] for section in GUIDE.split("\n### ")[1:] if "```diff" in section]
RECIPE_FLAGS = {"Reset the network periodically": dict(reset_frequency=200)}  # so that a short run meets all of its lines


def block(heading):
    return re.search(rf"(?s)### {heading}.*?```\w+\n(.*?)```", GUIDE)[1]


def parent_of(heading):
    return mm_dqn_atari if heading == "Change the merge" else dqn_atari_layernorm


def replacements(heading):
    """The old and the new text of each hunk."""

    def side(hunk, marks):
        return "".join(line[1:] for line in hunk.splitlines(keepends=True) if line[0] in marks)

    return [(side(hunk, " -"), side(hunk, " +")) for hunk in block(heading).split("@@\n")]


def recipe(heading):
    return edited(parent_of(heading), "variant", *replacements(heading))
