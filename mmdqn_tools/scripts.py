"""Import a training script from its file."""

import builtins
import sys
import uuid
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from mmdqn_tools.runs import INSTALLED, read_code


class OwnModules(MetaPathFinder, Loader):
    """The modules beside one script, as a package with a unique name to which only their own import statements lead.

    So two scripts can each have a layers.py, also if they import it late. What runs is the text that a run's hash
    covers, and never cached bytecode or another file of the folder.
    """

    def __init__(self, folder: Path, code: dict[str, bytes]) -> None:
        self.folder = folder
        self.code = code
        self.package = f"modules_{uuid.uuid4().hex}"
        self.files = {f"{self.package}/{file}"[:-3].removesuffix("/__init__").replace("/", "."): file for file in code}

    def holds(self, name: str) -> bool:
        return any(f"{known}.".startswith(f"{name}.") for known in self.files)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        is_package = self.files.get(name, "__init__.py").endswith("__init__.py")
        return ModuleSpec(name, self, is_package=is_package) if self.holds(name) else None

    def exec_module(self, module: ModuleType) -> None:
        if file := self.files.get(module.__name__):
            self.run(module, self.folder / file, self.code[file])

    def run(self, module: ModuleType, path: Path, source: bytes) -> None:
        vars(module).update(__file__=str(path), __builtins__=vars(builtins) | {"__import__": self.import_name})
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))

    def import_name(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top = f"{self.package}.{name.partition('.')[0]}"
        if level or not self.holds(top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[top]


def import_script(path: Path) -> ModuleType:
    """Run the file's definitions, but not its main guard. It gets the modules beside it, as under `python SCRIPT`."""
    code = read_code(path)
    modules = OwnModules(path.resolve().parent, code)
    sys.meta_path.insert(0, modules)
    # dataclasses and tyro look a class's module up in sys.modules. A unique key there cannot hide another module.
    script = ModuleType(f"script_{uuid.uuid4().hex}")
    sys.modules[script.__name__] = script
    modules.run(script, path.absolute(), code[path.resolve().name])
    script.__name__ = path.stem
    return script


@cache
def one_of_the_five(name: str) -> ModuleType:
    """As it came with the tools. A plain import would take a file of that name from the current folder."""
    return import_script(INSTALLED / f"{name}.py")
