"""Stand in for a CUDA graph on a CPU: refuse what a capture refuses, and replay operators in place of Python."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

aten = torch.ops.aten

READS = {Tensor.cpu, Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.__repr__, Tensor.__format__}
FROM_DATA = {torch.tensor, torch.as_tensor, torch.asarray}
RANDOM = {torch.rand, torch.randn, torch.randint, torch.randperm}
FILLED = {torch.arange, torch.empty, torch.eye, torch.full, torch.linspace, torch.ones, torch.zeros}

READ = (
    "it reads a tensor's value into Python, as .item(), float(), print and `if tensor:` do.\n"
    "Fix: keep the value a tensor, with clamp or torch.where. To log it, return it from update."
)
SHAPE = (
    "the shape of its result depends on the data, as with a boolean mask, nonzero or unique.\n"
    "Fix: keep the shape fixed: multiply by the mask, or use torch.where."
)
COPY = (
    "it copies data from the host, as torch.tensor(...) and a list used as an index do.\n"
    "Fix: make the tensor once, before the function, or pass it in as an argument."
)
HOST = "it makes a tensor on the host, from where it must be copied.\nFix: pass device=device."
OPTIMIZER = 'its optimiser counts steps on the host.\nFix: create the optimiser with capturable=device.type == "cuda".'

SetAttribute = Callable[[Any, str, Any], None]

# Tensors of no dimension that were made without a device, or with "cpu". A graph takes each for a Python number.
host_scalars = WeakIdKeyDictionary()


class NotCapturable(RuntimeError):
    """A call at which a real capture raises."""


def refusal_of_function(function: Any, args: tuple, kwargs: dict[str, Any], result: Any) -> str | None:
    """Traffic between host and GPU, of which a CPU's operators show nothing."""
    device = kwargs.get("device")
    if function in READS:
        return READ
    if function is Tensor.to and any(isinstance(x, str) and x == "cpu" for x in (*args, device)):
        return READ
    if function in FROM_DATA and isinstance(device, torch.device) and not any(isinstance(x, Tensor) for x in args):
        return COPY
    if function in (Tensor.__getitem__, Tensor.__setitem__):
        indices = args[1] if isinstance(args[1], tuple) else [args[1]]
        return COPY if any(isinstance(index, list | range | np.ndarray) for index in indices) else None
    if device is None and (function in RANDOM or function in FILLED and result.numel() > 1):
        return HOST
    return COPY if function is Tensor.new_tensor else None


def refusal_of_operator(operator: Any, args: tuple, kwargs: dict[str, Any]) -> str | None:
    if operator.overloadpacket in (aten.index, aten.index_put, aten.index_put_):
        indices = [index for index in args[1] if index is not None]
        is_a_fill = operator.overloadpacket is not aten.index and len(indices) == 1 and args[2].dim() == 0  # x[mask] = 0
        return SHAPE if any(index.dtype == torch.bool for index in indices) and not is_a_fill else None
    if operator.overloadpacket is aten.lift_fresh and args[0].dim() > 0:  # made from a list or an array
        return COPY
    if torch.Tag.data_dependent_output in operator.tags:
        return READ
    if torch.Tag.dynamic_output_shape in operator.tags and kwargs.get("output_size") is None:
        return SHAPE
    return None


def refuse_uncapturable(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    if not all(group.get("capturable", True) for group in optimizer.param_groups):
        raise NotCapturable(OPTIMIZER)


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A CPU's one_hot reads the values to check them, while a GPU's does so only to count the classes."""
    count = num_classes if num_classes != -1 else int(tensor.max()) + 1
    return (tensor[..., None] == torch.arange(count)).long()


class HostTraffic(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is torch.nn.functional.one_hot:
            return one_hot(*args, **kwargs)
        result = function(*args, **kwargs)
        if refusal := refusal_of_function(function, args, kwargs, result):
            raise NotCapturable(refusal)
        return result


def as_captured(tensor: Tensor) -> Tensor:
    """An alias keeps to this memory even if the tensor is later pointed elsewhere, as by `.data =`."""
    return tensor.detach().clone() if tensor in host_scalars else tensor.detach()


class RecordedGraph(TorchDispatchMode):
    """Like a CUDA graph, it repeats the captured operators, with the captured numbers, on the captured memory.

    A real capture runs nothing, and a replay follows it at once. Here the capture runs, and counts as that first replay.
    """

    def __init__(self) -> None:
        super().__init__()
        self.operations: list[tuple] = []
        self.replays = 0

    def __torch_dispatch__(self, operator: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if refusal := refusal_of_operator(operator, args, kwargs):
            raise NotCapturable(refusal)
        output = operator(*args, **kwargs)
        is_a_view = operator.is_view or torch.Tag.inplace_view in operator.tags
        if operator.namespace != "profiler" and not is_a_view:
            self.operations.append((operator, *tree_map_only(Tensor, as_captured, (args, kwargs, output))))
        return output

    @contextlib.contextmanager
    def capture(self, stream: None = None) -> Iterator[None]:
        with register_optimizer_step_pre_hook(refuse_uncapturable), HostTraffic(), self:
            yield

    @torch.no_grad()
    def replay(self) -> None:
        self.replays += 1
        for operator, args, kwargs, output in self.operations if self.replays > 1 else ():
            for captured, fresh in zip(tree_leaves(output), tree_leaves(operator(*args, **kwargs)), strict=True):
                if isinstance(captured, Tensor) and captured is not fresh:
                    captured.data.copy_(fresh)


def record_graphs(set_attribute: SetAttribute = setattr) -> None:
    """Have a script's Graphed take its GPU path, with RecordedGraph for the graph."""
    move = Tensor.to
    makers_on_host: list[bool] = []  # the calls under way. A script's guard sees their tensors before they return.

    def is_cuda(tensor: Tensor) -> bool:
        return tensor not in host_scalars and not (any(makers_on_host) and tensor.dim() == 0)

    def noting(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @functools.wraps(make)
        def wrapper(*args: Any, **kwargs: Any) -> Tensor:
            makers_on_host.append(kwargs.get("device") in (None, "cpu"))
            try:
                tensor = make(*args, **kwargs)
            finally:
                is_on_host = makers_on_host.pop()
            if tensor.dim() == 0 and is_on_host:
                host_scalars[tensor] = True
            return tensor

        return wrapper

    def to(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        host_scalars.pop(tensor, None)  # on a CPU, the moved tensor is this very one
        return move(tensor, *args, **kwargs)

    for name in ("tensor", "zeros", "ones", "full"):
        set_attribute(torch, name, noting(getattr(torch, name)))
    set_attribute(Tensor, "to", to)
    set_attribute(Tensor, "is_cuda", property(is_cuda))
    set_attribute(torch.cuda, "CUDAGraph", RecordedGraph)
    set_attribute(torch.cuda, "graph", RecordedGraph.capture)
    set_attribute(torch.cuda, "stream", contextlib.nullcontext)
    set_attribute(torch.cuda, "Stream", lambda: None)
    set_attribute(torch.cuda, "synchronize", lambda: None)


def optimizers_as_on_a_gpu(set_attribute: SetAttribute = setattr) -> None:
    """An optimiser that is passed `capturable` gets True, which `device.type == "cuda"` is on a GPU."""

    def as_on_a_gpu(initialize: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(initialize)
        def wrapper(optimizer: torch.optim.Optimizer, *args: Any, **kwargs: Any) -> None:
            is_from_pytorch = sys._getframe(1).f_globals["__name__"].startswith("torch.")  # as when AdamW calls Adam
            if "capturable" in kwargs and not is_from_pytorch:
                kwargs["capturable"] = True
            initialize(optimizer, *args, **kwargs)

        return wrapper

    for kind in vars(torch.optim).values():
        if inspect.isclass(kind) and "capturable" in inspect.signature(kind).parameters:
            module = sys.modules[kind.__module__]
            if hasattr(module, "_get_capturable_supported_devices"):
                set_attribute(module, "_get_capturable_supported_devices", lambda **_: ["cpu"])
            set_attribute(kind, "__init__", as_on_a_gpu(kind.__init__))
