"""Import a training script from its file."""

import importlib.util
import sys
import uuid
from pathlib import Path
from types import ModuleType


def import_script(path: Path) -> ModuleType:
    """Run the file's definitions, but not its main guard."""
    # dataclasses and tyro look a class's module up in sys.modules. A unique key there cannot hide another module.
    spec = importlib.util.spec_from_file_location(f"script_{uuid.uuid4().hex}", path)
    assert spec and spec.loader
    script = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = script
    spec.loader.exec_module(script)
    script.__name__ = path.stem
    return script
