"""Turn the flags that a run recorded as JSON back into its script's Args."""

import dataclasses
import enum
import inspect
import typing
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType, UnionType
from typing import Any

from mmdqn_tools import runs

DEFAULT_PROTOCOL = {"episodic_life": True, "full_action_space": False}  # as it is in a run that does not record these


def as_choice(choices: Iterable[Any], value: Any) -> Any:
    """The member of a Literal or an Enum that is recorded as `value`."""
    for choice in choices:
        if runs.as_recorded(choice) == value:
            return choice
    return value


def as_dataclass(kind: type, fields: dict[str, Any]) -> Any:
    hints = typing.get_type_hints(kind)
    restored = {name: as_type(hints[name], value) for name, value in fields.items()}
    return kind(**restored)


def item_types(parameters: tuple, length: int) -> tuple:
    """The type of each item, from what stands between the brackets of tuple[...] or list[...]."""
    if not parameters:
        return (Any,) * length
    if len(parameters) == length and ... not in parameters:  # as in tuple[Path, str]
        return parameters
    return (parameters[0],) * length  # as in tuple[int, ...] and list[int]


def as_type(annotation: Any, value: Any) -> Any:
    """The reverse of runs.as_recorded. A value that does not fit the annotation stays as it is."""
    kind = typing.get_origin(annotation) or annotation
    parameters = typing.get_args(annotation)

    if kind is typing.Annotated:
        return as_type(parameters[0], value)
    if kind in (typing.Union, UnionType):
        for option in parameters:
            value = as_type(option, value)
        return value
    if kind is typing.Literal:
        return as_choice(parameters, value)
    if isinstance(kind, enum.EnumType):
        return as_choice(kind, value)
    if kind is Path and isinstance(value, str):
        return Path(value)
    if kind in (tuple, list) and isinstance(value, tuple | list):
        annotations = item_types(parameters, len(value))
        return kind(map(as_type, annotations, value))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return as_dataclass(kind, value) if isinstance(value, dict) else value
    return value


def restore_args(script: ModuleType, recorded: dict[str, Any]) -> Any:
    """Flags that the script lacks are dropped, unless they change the protocol."""
    if not recorded:
        return script.Args()
    recorded = DEFAULT_PROTOCOL | recorded

    annotations = inspect.get_annotations(script.Args, eval_str=True)  # without those that Args inherits
    flags = {}
    for field in dataclasses.fields(script.Args):
        if field.name in recorded:
            annotation = annotations.get(field.name, field.type)
            flags[field.name] = as_type(annotation, recorded[field.name])
    args = script.Args(**flags)

    for name, default in DEFAULT_PROTOCOL.items():
        if name not in flags and recorded[name] != default:
            setattr(args, name, recorded[name])
    return args
