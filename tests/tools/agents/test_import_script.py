"""A researcher's script, opened by the tools."""

import inspect
import sys
from pathlib import Path

import dqn_atari
from mmdqn_tools.scripts import import_script

SOURCE = """from __future__ import annotations
from dataclasses import dataclass

@dataclass
class Args:
    seed: int = {}
"""


def test_scripts_of_one_name_keep_their_own_source_and_replace_no_module():
    """Postponed annotations and tyro's help both look a class's module up by its name."""
    scripts = []
    for seed in (1, 2):
        path = Path(str(seed), "dqn_atari.py").resolve()
        path.parent.mkdir()
        path.write_text(SOURCE.format(seed))
        scripts.append(import_script(path))
    for seed, script in enumerate(scripts, start=1):
        assert (script.__name__, script.Args().seed) == ("dqn_atari", seed)
        assert inspect.getsource(script.Args).endswith(f"seed: int = {seed}\n")
    assert sys.modules["dqn_atari"] is dqn_atari
