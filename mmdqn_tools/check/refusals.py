"""The calls at which the capture of a CUDA graph raises, as far as a CPU can tell, each with its cause and its fix."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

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
