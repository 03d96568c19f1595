"""Stand in for a CUDA graph on a CPU: refuse what a capture refuses, and replay operators in place of Python."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from mmdqn_tools.check import refusals
from mmdqn_tools.check.torch_internals import SetAttribute, TorchDispatchMode, allow_capturable_on_the_cpu, leaves, map_tensors

# Tensors of no dimension that were made without a device, or with "cpu". A graph takes each for a Python number.
host_scalars = WeakIdKeyDictionary()


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A CPU's one_hot reads the values to check them, while a GPU's does so only to count the classes."""
    if num_classes == -1:
        num_classes = int(tensor.max()) + 1
    return (tensor[..., None] == torch.arange(num_classes)).long()


class HostTraffic(TorchFunctionMode):
    """Refuses each of PyTorch's functions that would move data between the host and a GPU."""

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is torch.nn.functional.one_hot:
            return one_hot(*args, **kwargs)
        result = function(*args, **kwargs)
        refusal = refusals.refusal_of_function(function, args, kwargs, result)
        if refusal:
            raise refusals.NotCapturable(refusal)
        return result


def as_captured(tensor: Tensor) -> Tensor:
    if tensor in host_scalars:  # its present value is frozen
        return tensor.detach().clone()
    return tensor.detach()  # an alias keeps to this memory even if the tensor is later pointed elsewhere, as by `.data =`


def launches_a_kernel(operator: Any) -> bool:
    is_a_view = operator.is_view or torch.Tag.inplace_view in operator.tags
    return operator.namespace != "profiler" and not is_a_view


class Operation(NamedTuple):
    operator: Any
    args: tuple
    kwargs: dict[str, Any]
    output: Any

    def repeat(self) -> None:
        """Run it again, and leave its results in the memory from which the later operations read."""
        new_output = self.operator(*self.args, **self.kwargs)
        for captured, new in zip(leaves(self.output), leaves(new_output), strict=True):
            if isinstance(captured, Tensor) and captured is not new:
                captured.data.copy_(new)


class RecordedGraph(TorchDispatchMode):
    """Like a CUDA graph, it repeats the captured operators, with the captured numbers, on the captured memory.

    A real capture runs nothing, and a replay follows it at once. Here the capture runs, and counts as that first replay.
    """

    def __init__(self) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self.replays = 0

    def __torch_dispatch__(self, operator: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        refusal = refusals.refusal_of_operator(operator, args, kwargs)
        if refusal:
            raise refusals.NotCapturable(refusal)
        output = operator(*args, **kwargs)
        if launches_a_kernel(operator):
            captured = map_tensors(as_captured, (args, kwargs, output))
            self.operations.append(Operation(operator, *captured))
        return output

    @contextlib.contextmanager
    def capture(self, stream: None = None) -> Iterator[None]:
        with register_optimizer_step_pre_hook(refusals.refuse_uncapturable), HostTraffic(), self:
            yield

    @torch.no_grad()
    def replay(self) -> None:
        self.replays += 1
        if self.replays == 1:  # the capture has done its work
            return
        for operation in self.operations:
            operation.repeat()


def note_host_scalars(set_attribute: SetAttribute) -> None:
    """Have every tensor say that it is on a GPU, except for the scalars that would be on the host there too."""
    move = Tensor.to
    makers_on_host: list[bool] = []  # the calls under way. A script's guard sees their tensors before they return.

    def is_cuda(tensor: Tensor) -> bool:
        is_a_new_host_scalar = any(makers_on_host) and tensor.dim() == 0
        return tensor not in host_scalars and not is_a_new_host_scalar

    def noting(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @functools.wraps(make)
        def make_and_note(*args: Any, **kwargs: Any) -> Tensor:
            is_on_host = kwargs.get("device") in (None, "cpu")
            makers_on_host.append(is_on_host)
            try:
                tensor = make(*args, **kwargs)
            finally:
                makers_on_host.pop()
            if is_on_host and tensor.dim() == 0:
                host_scalars[tensor] = True
            return tensor

        return make_and_note

    def to(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        host_scalars.pop(tensor, None)  # on a CPU, the moved tensor is this very one
        return move(tensor, *args, **kwargs)

    for name in ("tensor", "zeros", "ones", "full"):
        set_attribute(torch, name, noting(getattr(torch, name)))
    set_attribute(Tensor, "to", to)
    set_attribute(Tensor, "is_cuda", property(is_cuda))


def record_graphs(set_attribute: SetAttribute = setattr) -> None:
    """Have a script's Graphed take its GPU path, with RecordedGraph for the graph."""
    note_host_scalars(set_attribute)
    set_attribute(torch.cuda, "CUDAGraph", RecordedGraph)
    set_attribute(torch.cuda, "graph", RecordedGraph.capture)
    set_attribute(torch.cuda, "stream", contextlib.nullcontext)
    set_attribute(torch.cuda, "Stream", lambda: None)
    set_attribute(torch.cuda, "synchronize", lambda: None)


def capturable_if_passed(initialize: Callable[..., None]) -> Callable[..., None]:
    """An optimiser's __init__, in which any `capturable` from the user's code counts as True."""

    @functools.wraps(initialize)
    def initialize_as_on_a_gpu(optimizer: torch.optim.Optimizer, *args: Any, **kwargs: Any) -> None:
        calling_module = sys._getframe(1).f_globals.get("__name__", "")
        is_from_pytorch = calling_module.startswith("torch.")  # as when AdamW hands its default to Adam
        if "capturable" in kwargs and not is_from_pytorch:
            kwargs["capturable"] = True
        initialize(optimizer, *args, **kwargs)

    return initialize_as_on_a_gpu


def optimizers_as_on_a_gpu(set_attribute: SetAttribute = setattr) -> None:
    """An optimiser that is passed `capturable` gets True, which `device.type == "cuda"` is on a GPU."""
    for _, kind in inspect.getmembers(torch.optim, inspect.isclass):
        if "capturable" in inspect.signature(kind).parameters:
            allow_capturable_on_the_cpu(kind, set_attribute)
            set_attribute(kind, "__init__", capturable_if_passed(kind.__init__))
