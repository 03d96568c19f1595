"""A researcher's script, opened by the tools."""

import inspect
import sys
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("file", ["my_losses.py", "my_losses/__init__.py", "helpers/my_losses.py", "pqn_atari.py"])
def test_each_script_gets_its_own_neighbour(file):
    """Also one that imports a neighbour in turn, or has the name of a module that is already loaded."""
    module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    search_path, loaded = list(sys.path), sys.modules.get(module)
    for folder in ("a", "b"):
        Path(folder, file).parent.mkdir(parents=True)
        Path(folder, file).write_text("from my_constants import OWNER")
        Path(folder, "my_constants.py").write_text(f"OWNER = {folder!r}")
        Path(folder, "variant.py").write_text(f"from {module} import OWNER")
    assert [import_script(Path(folder, "variant.py")).OWNER for folder in "aba"] == ["a", "b", "a"]
    assert sys.path == search_path and sys.modules.get(module) is loaded


def test_an_edit_shows_at_once_and_nothing_is_written_beside_the_script():
    for seed in (1, 2):
        Path("variant.py").write_text(SOURCE.format(seed))
        assert import_script(Path("variant.py")).Args().seed == seed
    assert list(Path().iterdir()) == [Path("variant.py")]
