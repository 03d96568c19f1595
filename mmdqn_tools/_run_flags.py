"""Give a script's Args the values that a run recorded."""

import dataclasses
import inspect
import sys
import typing
from pathlib import Path
from types import ModuleType, UnionType
from typing import Any

PROTOCOL = {"episodic_life": True, "full_action_space": False}  # as it is in a run that does not record these


def as_type(kind: Any, value: Any) -> Any:
    """config.json holds a tuple as a list, and a Path as text."""
    origin, inner = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin is typing.Annotated:
        return as_type(inner[0], value)
    if origin in (typing.Union, UnionType):
        for option in inner:
            value = as_type(option, value)
    elif origin is Path and isinstance(value, str):
        return Path(value)
    elif origin in (tuple, list) and isinstance(value, tuple | list):
        kinds = inner if len(inner) == len(value) and ... not in inner else (inner or (Any,))[:1] * len(value)
        return origin(map(as_type, kinds, value))
    return value


def restore_args(script: ModuleType, recorded: dict[str, Any]) -> Any:
    """Flags that the script lacks are dropped, unless they change the protocol."""
    recorded = PROTOCOL | recorded if recorded else {}
    kinds = inspect.get_annotations(script.Args, eval_str=True)
    flags = {field.name: kinds.get(field.name, field.type) for field in dataclasses.fields(script.Args)}
    args = script.Args(**{name: as_type(flags[name], value) for name, value in recorded.items() if name in flags})
    for name, default in PROTOCOL.items():
        if name not in flags and recorded.get(name, default) != default:
            setattr(args, name, recorded[name])
    return args


def env_options(script: ModuleType, args: Any) -> dict[str, Any]:
    """The arguments of make_env, beyond CleanRL's five, that are named after a flag or `args`."""
    known = vars(args) | {"args": args}
    options = {name: known[name] for name in list(inspect.signature(script.make_env).parameters)[5:] if name in known}
    for name, default in PROTOCOL.items():
        if known.get(name, default) != default and not options.keys() & {name, "args"}:
            sys.exit(f"error: this agent needs {name}={known[name]}, which make_env in {script.__file__} does not take")
    return options
