"""Find and import the scripts of a study. Where a script's file is gone, its runs' copy stands in."""

import dataclasses
import os
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from mmdqn_tools import ALGORITHMS, runs
from mmdqn_tools.scripts import code_of, import_script, one_of_the_five
from mmdqn_tools.sweep.flags import Kind, Kinds, suggestion
from mmdqn_tools.sweep.job import saved_config
from mmdqn_tools.sweep.named import Variant
from mmdqn_tools.sweep.table import Table, script_name
from mmdqn_tools.versions import Code, kept_code


class Script(NamedTuple):
    module: ModuleType
    code: Code
    defaults: dict[str, Any]  # of every field of its Args
    kinds: Kinds


def kind_of(field: dataclasses.Field, default: Any) -> Kind:
    if field.type in (bool, "bool"):  # a bool | None takes a value
        return Kind.SWITCH
    if isinstance(default, tuple | list):
        return Kind.VALUES
    return Kind.VALUE


def refuse_outside_modules(code: Code) -> None:
    """A run trains a copy of the code, so the copy must import the copies of the modules."""
    if all(path == code.path.parent / name for name, path in code.paths.items()):
        return

    with tempfile.TemporaryDirectory() as name_of_folder:
        folder = Path(name_of_folder).resolve()
        for name, source in code.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(source)

        copy = import_script(folder / code.file_name)
        for path in code_of(copy).paths.values():
            if not path.resolve().is_relative_to(folder):
                advice = "Use sys.path.append in place of insert, or move the module beside the script."
                sys.exit(f"error: a run's copy of {code.file_name} would still import {path}. {advice}")


def as_script(module: ModuleType) -> Script:
    code = code_of(module)
    missing = [name for name in ("Args", "check_args") if not hasattr(module, name)]
    if missing:
        sys.exit(f"error: {code.path} lacks {', '.join(missing)}; start it from a copy of one of the five")
    refuse_outside_modules(code)

    defaults = dataclasses.asdict(module.Args())
    kinds = {field.name: kind_of(field, defaults[field.name]) for field in dataclasses.fields(module.Args)}
    return Script(module, code, defaults, kinds)


def file_named(name: str) -> Path:
    """The .py may be left out."""
    return Path(name if name.endswith(".py") else f"{name}.py").resolve()


def as_stored(name: str, out: Path) -> str:
    """A typed script as the table holds it. A path from the study's folder means the same file from any other folder."""
    if name in ALGORITHMS:
        return name
    return os.path.relpath(file_named(name), out.resolve())


class Scripts:
    """Imports each script once, so that all of a command's runs get the same text."""

    def __init__(self, out: Path, table: Table) -> None:
        self.out = out
        self.table = table
        self.files: dict[str, Script] = {}  # by their names in the table
        self.copies: dict[str, Script] = {}  # by their hashes
        self.copy_of_label: dict[str, Script] = {}

    def locate(self, typed: Variant, source: str) -> Variant:
        """The variant as the table holds it. `source` is the flag that named it.

        The bare name of one of the five is always the installed script, whatever the current folder holds.
        """
        if typed.script in ALGORITHMS or file_named(typed.script).is_file():
            return typed._replace(script=as_stored(typed.script, self.out))

        for recipe in reversed(self.table.values()):
            known = recipe.variant
            if known.label == typed.label and script_name(known) == script_name(typed):
                return typed._replace(script=known.script)

        bare_name = typed.script.removesuffix(".py")
        if bare_name in ALGORITHMS:
            return typed._replace(script=bare_name)
        hint = suggestion(typed.script, ALGORITHMS)
        sys.exit(f"error: {source}: {typed.script!r} is neither one of the five nor a file{hint}")

    def path_of(self, variant: Variant) -> Path:
        return Path(os.path.normpath(self.out.resolve() / variant.script))  # --out may not exist yet

    def load(self, label: str, variant: Variant) -> Script:
        name = variant.script
        if name in self.files:
            return self.files[name]

        if name in ALGORITHMS:
            module = one_of_the_five(name)
        elif self.path_of(variant).is_file():
            module = import_script(self.path_of(variant))
        else:
            return self.load_copy(label, variant)
        self.files[name] = as_script(module)
        return self.files[name]

    def load_copy(self, label: str, variant: Variant) -> Script:
        if label in self.copy_of_label:
            return self.copy_of_label[label]

        code = self.find_copy(label, variant)
        if code.hash not in self.copies:
            gone = self.path_of(variant)
            print(f"note: {gone} is not there, so the runs' own copy stands in for it.", file=sys.stderr)
            module = import_script(code.path.resolve())
            self.copies[code.hash] = as_script(module)._replace(code=code)
        self.copy_of_label[label] = self.copies[code.hash]
        return self.copy_of_label[label]

    def find_copy(self, label: str, variant: Variant) -> Code:
        """That of one of the label's runs or, for a new point of --vary, of one of its variant's."""
        candidates = [run for run in self.table if run.label == label]
        if not candidates:
            candidates = [run for run, recipe in self.table.items() if recipe.variant.label == variant.label]
        folders = [run.folder(self.out) for run in candidates]

        for read_record in (saved_config, runs.read_plan):  # code that has trained comes first
            for folder in folders:
                record = read_record(folder)
                code = kept_code(folder, record) if record else None
                if code and code.path.name == f"{script_name(variant)}.py":
                    return code
        advice = "Name the script where it is now, or name only the other labels."
        sys.exit(f"error: {self.path_of(variant)} is not there, and no run of {label} has a copy. {advice}")
