"""The tools' files keep a plan, and the tools stay apart from the scripts."""

import ast
from collections import Counter

from support import ROOT

from mmdqn_tools import ALGORITHMS


def files_in(folder):
    paths = [path.relative_to(ROOT) for path in (ROOT / folder).rglob("*") if path.is_file()]
    assert paths
    return [path for path in paths if not any(part == "__pycache__" or part.startswith(".") for part in path.parts)]


def imports():
    """Each file of the tools with each dotted name that it imports, split at the dots."""
    for path in (path for path in files_in("mmdqn_tools") if path.suffix == ".py"):
        for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path, f"{package}{alias.name}".split(".")) for alias in node.names)


def test_no_name_of_a_file_starts_with_an_underscore():
    names = {part for path in files_in("mmdqn_tools") for part in path.parts}
    assert {name for name in names if name.startswith("_")} == {"__init__.py", "__main__.py"}


def test_no_folder_of_the_tools_or_their_tests_has_over_15_files():
    sizes = Counter(path.parent for path in files_in("mmdqn_tools") + files_in("tests/tools"))
    assert not {folder: size for folder, size in sizes.items() if size > 15}


def test_no_tool_imports_one_of_the_five_by_name():
    """That would execute a file of that name in the user's folder."""
    assert not [(path, name) for path, name in imports() if name[0] in ALGORITHMS]


def test_no_tool_imports_a_private_name_of_another():
    assert not [(path, name) for path, name in imports() if name[0] == "mmdqn_tools" and name[-1].startswith("_")]
