"""The tools stay apart from the scripts, and their imports run one way."""

import ast
import graphlib
from importlib.util import resolve_name

import pytest
from support import ROOT

from mmdqn_tools import ALGORITHMS


def imported_names(path, package):
    """Every import counts, also inside a function or under TYPE_CHECKING. `from a import b` gives `a` and `a.b`."""
    names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names.add(module)
            names.update(f"{module}.{alias.name}" for alias in node.names)
    return names


def imports_by_module(folder):
    imports = {}
    for path in folder.rglob("[!.]*.py"):
        package = ".".join(path.parent.relative_to(folder.parent).parts)
        module = package if path.stem == "__init__" else f"{package}.{path.stem}"
        imports[module] = imported_names(path, package)
    return imports


def import_circle(folder):
    """The modules of one circle, or none."""
    try:
        graphlib.TopologicalSorter(imports_by_module(folder)).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return set()


def test_no_tool_imports_one_of_the_five_by_name():
    """That would execute a file of that name in the user's folder."""
    imports = imports_by_module(ROOT / "mmdqn_tools")
    assert "mmdqn_tools.cli" in imports
    assert [module for module, names in imports.items() if names & set(ALGORITHMS)] == []


def test_the_tools_have_no_import_circle():
    assert import_circle(ROOT / "mmdqn_tools") == set()


def stage_in_report(module):
    """Data flows from lower stages to higher ones. The study and its helpers are stage 2."""
    stages = {"result": 0, "notes": 0, "labels": 0, "read": 0, "select": 1, "figures": 3, "write": 4, "command": 5}
    return stages.get(module.split(".")[2], 2)


def test_no_stage_of_the_report_imports_a_later_one():
    imports = imports_by_module(ROOT / "mmdqn_tools")
    modules = {module for module in imports if module.startswith("mmdqn_tools.report.")}
    assert {stage_in_report(module) for module in modules} == set(range(6))
    for module in modules:
        later = [name for name in imports[module] & modules if stage_in_report(name) > stage_in_report(module)]
        assert later == [], module


@pytest.mark.parametrize(
    "way_back",
    [
        "import tools.command",
        "from tools import command",
        "from .command import Args",
        "if TYPE_CHECKING:\n    from tools.command import Args",
        "def late():\n    from . import command",
    ],
)
def test_a_circle_is_found_however_its_import_is_written(tmp_path, way_back):
    folder = tmp_path / "tools"
    folder.mkdir()
    (folder / "command.py").write_text("from tools.study import Study")
    (folder / "study.py").write_text(way_back)
    assert import_circle(folder) == {"tools.command", "tools.study"}
