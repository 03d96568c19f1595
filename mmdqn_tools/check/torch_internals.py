"""The private names of PyTorch that the check needs. A new release of PyTorch is likeliest to break it here."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.utils import _python_dispatch, _pytree

SetAttribute = Callable[[Any, str, Any], None]  # setattr, or a test's own that it can undo

# The only way to see each operator that a call runs, with those of its backward pass.
TorchDispatchMode = _python_dispatch.TorchDispatchMode


def leaves(values: Any) -> list[Any]:
    """All that nested lists, tuples and dicts hold. An operator's arguments and results come in such nests."""
    return _pytree.tree_leaves(values)


def map_tensors(function: Callable[[Tensor], Tensor], values: Any) -> Any:
    """The same nest, with the function applied to each tensor in it."""
    return _pytree.tree_map_only(Tensor, function, values)


def import_what_optimizers_need() -> None:
    """The first optimiser of a process takes seconds to import this, unless the process has inherited it."""
    importlib.import_module("torch._dynamo")


def allow_capturable_on_the_cpu(optimizer_class: type, set_attribute: SetAttribute) -> None:
    """The arithmetic of capturable=True runs on any device, but each optimiser's module asserts that it has a GPU."""
    module = sys.modules[optimizer_class.__module__]
    if hasattr(module, "_get_capturable_supported_devices"):  # AdamW's leaves that to Adam's
        set_attribute(module, "_get_capturable_supported_devices", lambda **_: ["cpu"])
