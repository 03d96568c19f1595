"""Import a training script from its file."""

import builtins
import importlib
import sys
import uuid
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import FrozenImporter, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from mmdqn_tools.runs import INSTALLED
from mmdqn_tools.versions import Code


class OwnModules(MetaPathFinder, Loader):
    """The user's modules of one script, as a package with a unique name to which only their own import statements lead.

    So two scripts can each have a layers.py, also if they import it late. Their text runs, and never cached bytecode.
    """

    def __init__(self, folder: Path) -> None:
        self.package = ModuleType(f"modules_{uuid.uuid4().hex}")
        self.folders: list[str] = []  # the script's, and those that it adds to sys.path
        self.package.__path__ = self.folders
        self.add_folders([str(folder)])
        self.usual_path: list[str] | None = list(sys.path)  # None once the script has loaded
        sys.modules[self.package.__name__] = self.package

    def add_folders(self, folders: list[str]) -> None:
        new = [folder for folder in folders if folder not in self.folders]
        self.folders += [folder for folder in new if not any(Path(folder).glob("*.dist-info"))]

    def holds(self, name: str) -> bool:
        """Whether Python would take this top-level module from one of the folders."""
        if self.usual_path is not None:
            self.add_folders([folder for folder in sys.path if folder not in self.usual_path])
        if name in (*sys.builtin_module_names, "mmdqn_tools") or FrozenImporter.find_spec(name):
            return False
        own = PathFinder.find_spec(name, self.folders)
        if own and not own.origin:  # a mere folder, such as W&B's, gives way to any module
            return not getattr(PathFinder.find_spec(name), "origin", None)
        return bool(own)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(self.package.__name__) else None
        if spec and str(spec.origin).endswith(".py"):
            spec.loader = self
        return spec

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self.import_name}
        file = str(module.__file__)
        exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(module))

    def import_name(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        if level or not self.holds(top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        package = builtins.__import__(f"{self.package.__name__}.{name}", fromlist=fromlist)
        return package if fromlist else getattr(package, top)


def import_script(path: Path) -> ModuleType:
    """Run the file's definitions, but not its main guard. It finds its modules as under `python SCRIPT`."""
    folder = path.resolve().parent
    importlib.invalidate_caches()
    modules = OwnModules(folder)
    sys.meta_path.insert(0, modules)
    # dataclasses and tyro look a class's module up in sys.modules. A unique key there cannot hide another module.
    script = ModuleType(f"script_{uuid.uuid4().hex}")
    script.__file__ = str(path.absolute())
    sys.modules[script.__name__] = script
    usual_path = list(sys.path)
    sys.path[:0] = modules.folders
    try:
        modules.exec_module(script)
        if hasattr(script, "CODE_PATHS"):
            vars(script)["__kept__"] = Code(script.CODE_PATHS, script.CODE)
        else:  # a copy of an earlier release cannot say what its code is
            vars(script)["__kept__"] = Code(one_of_the_five("dqn_atari").find_code(path.name, {path.name: path.absolute()}))
    finally:
        sys.path[:] = usual_path + [entry for entry in sys.path if entry not in (*usual_path, *modules.folders)]
        modules.usual_path = None
    script.__name__ = path.stem
    return script


def code_of(script: ModuleType) -> Code:
    """The files that a run of an imported script would keep."""
    return vars(script)["__kept__"]


@cache
def one_of_the_five(name: str) -> ModuleType:
    """As it came with the tools. A plain import would take a file of that name from the current folder."""
    return import_script(INSTALLED / f"{name}.py")
