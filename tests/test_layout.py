"""The tools stay apart from the scripts."""

import ast

from support import ROOT

from mmdqn_tools import ALGORITHMS


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_no_tool_imports_one_of_the_five_by_name():
    """That would execute a file of that name in the user's folder."""
    imports = [(path, module) for path in ROOT.glob("mmdqn_tools/**/*.py") for module in imported_modules(path)]
    assert imports and not [(path, module) for path, module in imports if module in ALGORITHMS]
