"""A researcher's script, opened by the tools."""

import inspect
import py_compile
import sys
from pathlib import Path

import pytest

import dqn_atari
from mmdqn_tools.scripts import code_of, import_script, one_of_the_five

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
    assert sys.path == search_path
    assert sys.modules.get(module) is loaded


def test_an_edit_shows_at_once_and_nothing_is_written_beside_the_script():
    for seed in (1, 2):
        Path("variant.py").write_text(SOURCE.format(seed))
        assert import_script(Path("variant.py")).Args().seed == seed
    assert list(Path().iterdir()) == [Path("variant.py")]


def test_a_late_import_gets_the_scripts_own_module(monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("mine/nets").mkdir(parents=True)
    Path("nets.py").write_text("OWNER = 'the current folder'")
    Path("mine/nets/__init__.py").write_text("")
    Path("mine/nets/constants.py").write_text("OWNER = 'the script'")
    Path("mine/nets/heads.py").write_text("from .constants import OWNER")
    Path("mine/variant.py").write_text("def owner():\n    import nets.heads\n    return nets.heads.OWNER")
    script = import_script(Path("mine/variant.py"))
    assert script.owner() == "the script"
    assert not list(Path().rglob("__pycache__"))


def test_a_folder_that_a_script_adds_to_the_path_is_its_own():
    search_path = list(sys.path)
    for folder in "ab":
        Path(folder, "lib").mkdir(parents=True)
        Path(folder, "lib/my_losses.py").write_text(f"OWNER = {folder!r}")
        Path(folder, "variant.py").write_text(f"import sys\nsys.path.append('{folder}/lib')\nfrom my_losses import OWNER")
    assert [import_script(Path(folder, "variant.py")).OWNER for folder in "ab"] == ["a", "b"]
    assert sys.path == search_path


def test_hidden_files_beside_a_script_are_neither_run_nor_kept():
    Path("variant.py").write_text("from my_losses import OWNER")
    Path("my_losses.py").write_text("OWNER = 'the user'")
    Path("._my_losses.py").write_bytes(b"\0\5\26\7")
    Path(".ipynb_checkpoints").mkdir()
    Path(".ipynb_checkpoints/my_losses.py").write_text("OWNER = 'Jupyter'")
    script = import_script(Path("variant.py"))
    assert script.OWNER == "the user"
    assert list(code_of(script).files) == ["variant.py", "my_losses.py"]


def test_a_hidden_file_does_not_make_a_scripts_folder_one_of_installed_packages():
    Path("variant.py").write_text("from my_losses import OWNER")
    Path("my_losses.py").write_text("OWNER = 'the user'")
    Path("._removed-1.0.dist-info").touch()
    assert import_script(Path("variant.py")).OWNER == "the user"


def test_bytecode_beside_a_script_is_not_run():
    Path("my_losses.py").write_text("OWNER = 'bytecode'")
    py_compile.compile("my_losses.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    Path("my_losses.py").write_text("OWNER = 'text'")
    Path("variant.py").write_text("from my_losses import OWNER")
    assert import_script(Path("variant.py")).OWNER == "text"


def test_one_of_the_five_never_comes_from_the_current_folder(monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("dqn_atari.py").write_text("import cleanrl_utils")
    assert one_of_the_five.__wrapped__("dqn_atari").__file__ == dqn_atari.__file__
