"""requirements.txt, pyproject.toml and the PEP 723 headers agree, and cover what the scripts import. The wheel is whole."""

import ast
import dataclasses
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
import tyro
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT

from mmdqn_tools import ALGORITHMS

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]


def header(script):
    block = re.search(r"(?ms)^# /// script\n(.*?)^# ///$", Path(script.__file__).read_text())[1]
    return tomllib.loads(re.sub(r"(?m)^# ?", "", block))


def test_requirements_pin_what_pyproject_declares():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = {pin.name: pin for pin in (Requirement(line) for line in lines if line and not line.startswith("#"))}
    declared = [Requirement(line) for line in PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"]]
    assert set(pins) == {requirement.name for requirement in declared}
    for requirement in declared:
        (pin,) = pins[requirement.name].specifier
        assert pin.operator == "=="
        assert pin.version in requirement.specifier
        assert pins[requirement.name].extras == requirement.extras


def test_a_header_agrees_with_pyproject(script):
    assert header(script)["requires-python"] == PROJECT["requires-python"]
    assert set(header(script)["dependencies"]) <= set(PROJECT["dependencies"])
    assert script.__name__ in PYPROJECT["tool"]["setuptools"]["py-modules"]


def test_a_header_covers_every_import(script):
    nodes = list(ast.walk(ast.parse(Path(script.__file__).read_text())))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    declared, providers = {Requirement(line).name for line in header(script)["dependencies"]}, packages_distributions()
    for module in {name.split(".")[0] for name in names} - sys.stdlib_module_names:
        assert declared & set(map(canonicalize_name, providers[module])), module


def test_help_explains_every_flag(script, capsys):
    with pytest.raises(SystemExit):
        tyro.cli(script.Args, args=["--help"])
    text = re.sub(r"\W", "", capsys.readouterr().out)
    source = Path(script.__file__).read_text()
    for field in dataclasses.fields(script.Args):
        assert re.sub(r"\W", "", re.search(rf"(?m)^    {field.name}: .*?  # (.*)", source)[1]) in text


def test_the_wheel_holds_the_command_the_scripts_and_the_tools_and_nothing_else():
    for name in ("mmdqn_tools", "benchmarks", "dev", "tests"):
        shutil.copytree(ROOT / name, Path("source", name), ignore=shutil.ignore_patterns(".*", "__pycache__"))
    for path in (*ROOT.glob("*.py"), ROOT / "pyproject.toml", ROOT / "README.md"):
        shutil.copy(path, "source")
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd="source", check=True, capture_output=True)
    (path,) = Path().glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        (entry_points,) = (name for name in wheel.namelist() if name.endswith("entry_points.txt"))
        assert "mmdqn = mmdqn_tools.cli:main" in wheel.read(entry_points).decode()
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    tools = {str(path.relative_to("source")) for path in Path("source/mmdqn_tools").rglob("*") if path.is_file()}
    assert packed == tools | {f"{name}.py" for name in ALGORITHMS}
