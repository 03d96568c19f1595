"""Import a training script from its file."""

import builtins
import importlib
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import FrozenImporter, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from mmdqn_tools import runs
from mmdqn_tools.versions import Code


def holds_installed_packages(folder: str) -> bool:
    return bool(runs.find(Path(folder), "*.dist-info"))


def is_never_the_users(name: str) -> bool:
    """Whether this top-level module is taken from Python itself or from the tools, whatever lies beside a script."""
    if name == "mmdqn_tools" or name in sys.builtin_module_names:
        return True
    return FrozenImporter.find_spec(name) is not None


class OwnModules(MetaPathFinder, Loader):
    """The user's modules of one script, as a package with a unique name to which only their own import statements lead.

    So two scripts can each have a layers.py, also if they import it late. Their text runs, and never cached bytecode.
    """

    def __init__(self, folder: Path) -> None:
        self.folders: list[str] = []  # the script's, and those that it adds to sys.path
        self.usual_path = list(sys.path)
        self.is_loading = False
        self.add_folder(str(folder))

        self.package = ModuleType(f"modules_{uuid.uuid4().hex}")
        self.package.__path__ = self.folders
        sys.modules[self.package.__name__] = self.package

    def add_folder(self, folder: str) -> None:
        if folder not in self.folders and not holds_installed_packages(folder):
            self.folders.append(folder)

    def added_to_path(self) -> list[str]:
        return [folder for folder in sys.path if folder not in self.usual_path]

    @contextmanager
    def loading(self) -> Iterator[None]:
        """While the script loads, its folder leads sys.path. Afterwards no folder of the user's is left there."""
        self.is_loading = True
        sys.path[:0] = self.folders
        try:
            yield
        finally:
            libraries = [folder for folder in self.added_to_path() if folder not in self.folders]
            sys.path[:] = self.usual_path + libraries
            self.is_loading = False

    def holds(self, name: str) -> bool:
        """Whether Python would take this top-level module from one of the folders."""
        if is_never_the_users(name):
            return False
        own = PathFinder.find_spec(name, self.folders)
        if own is None:
            return False
        if own.origin:
            return True
        # A mere folder, such as W&B's, gives way to any module of its name.
        elsewhere = PathFinder.find_spec(name)
        return elsewhere is None or not elsewhere.origin

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        """Python asks this for every new module. Those of this package are then loaded by exec_module."""
        if not name.startswith(self.package.__name__):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is not None and str(spec.origin).endswith(".py"):
            spec.loader = self
        return spec

    def exec_module(self, module: ModuleType) -> None:
        """Run the module's text, with import_name behind each of its import statements."""
        namespace = vars(module)
        namespace["__builtins__"] = vars(builtins) | {"__import__": self.import_name}
        file = str(module.__file__)
        code = compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)
        exec(code, namespace)

    def import_name(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """As __import__, except that a module of the user's comes from this package."""
        if level > 0:  # a relative import stays within its package
            return builtins.__import__(name, globals, locals, fromlist, level)
        if self.is_loading:
            for folder in self.added_to_path():
                self.add_folder(folder)
        top_level = name.partition(".")[0]
        if not self.holds(top_level):
            return builtins.__import__(name, globals, locals, fromlist, level)

        imported = builtins.__import__(f"{self.package.__name__}.{name}", fromlist=fromlist)
        if fromlist:  # `from a.b import c` takes c from a.b
            return imported
        return getattr(self.package, top_level)  # `import a.b` binds a


def find_code(script: ModuleType, path: Path) -> Code:
    """The script's file and those of the user's modules. The script's folder must be on sys.path."""
    if hasattr(script, "CODE_PATHS"):
        return Code(script.CODE_PATHS, script.CODE)
    # A copy of an early release cannot say what its code is.
    paths = one_of_the_five("dqn_atari").find_code(path.name, {path.name: path.absolute()})
    return Code(paths)


def import_script(path: Path) -> ModuleType:
    """Run the file's definitions, but not its main guard. It finds its modules as under `python SCRIPT`."""
    importlib.invalidate_caches()
    modules = OwnModules(path.resolve().parent)
    sys.meta_path.insert(0, modules)

    # dataclasses and tyro look a class's module up in sys.modules. A unique key there cannot hide another module.
    script = ModuleType(f"script_{uuid.uuid4().hex}")
    script.__file__ = str(path.absolute())
    sys.modules[script.__name__] = script

    with modules.loading():
        modules.exec_module(script)
        vars(script)["__kept__"] = find_code(script, path)
    script.__name__ = path.stem
    return script


def code_of(script: ModuleType) -> Code:
    """The files that a run of an imported script would keep."""
    return vars(script)["__kept__"]


@cache
def one_of_the_five(name: str) -> ModuleType:
    """As it came with the tools. A plain import would take a file of that name from the current folder."""
    return import_script(runs.INSTALLED / f"{name}.py")
