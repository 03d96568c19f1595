"""Import a training script from its file."""

import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import invalidate_caches
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from mmdqn_tools.runs import INSTALLED


def _take_modules(packages: set[str]) -> dict[str, ModuleType]:
    """Make Python forget these top-level modules, and all below them."""
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}


def _is_from(folder: Path, name: str) -> bool:
    module = sys.modules[name]
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", [])]
    return any(place and Path(place).parent.resolve() == folder for place in places)


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Put the folder's modules first, as `python SCRIPT` does. Then forget them, so that no other script gets them."""
    invalidate_caches()
    names = {path.name.partition(".")[0] for path in folder.iterdir()} - sys.stdlib_module_names - {"", "__main__"}
    loaded = names & sys.modules.keys()
    modules = {name for name in loaded if getattr(PathFinder.find_spec(name, [str(folder)]), "origin", None)}
    hidden = _take_modules({name for name in modules if not _is_from(folder, name)})
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        _take_modules({name for name in (names & sys.modules.keys()) - before if _is_from(folder, name)})
        sys.modules.update(hidden)
        sys.path.remove(str(folder))


def _run_definitions(path: Path) -> ModuleType:
    # dataclasses and tyro look a class's module up in sys.modules. A unique key there cannot hide another module.
    script = ModuleType(f"script_{uuid.uuid4().hex}")
    script.__file__ = str(path.absolute())
    sys.modules[script.__name__] = script
    code = compile(path.read_bytes(), script.__file__, "exec", dont_inherit=True)  # cached bytecode could be of another text
    exec(code, vars(script))
    script.__name__ = path.stem
    return script


def import_script(path: Path, neighbours: Path | None = None) -> ModuleType:
    """Run the file's definitions, but not its main guard. At its top, it may import modules from its folder.

    `neighbours` names another folder to take them from, for a copy of a script that has left them behind.
    """
    with _importing_from(neighbours.resolve() if neighbours else path.resolve().parent):
        return _run_definitions(path)


@cache
def one_of_the_five(name: str) -> ModuleType:
    """As it came with the tools. A plain import would take a file of that name from the current folder."""
    return _run_definitions(INSTALLED / f"{name}.py")
