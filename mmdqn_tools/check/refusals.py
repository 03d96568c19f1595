"""The calls at which the capture of a CUDA graph raises, as far as a CPU can tell, each with its cause and its fix."""

from typing import Any, NamedTuple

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

CAPTURABLE = 'capturable=device.type == "cuda"'
COUNTS_ON_THE_HOST = "keeps its step count on the host"


class NotCapturable(RuntimeError):
    """A call at which a real capture raises."""


# ---- PyTorch's functions: traffic between host and GPU, of which a CPU's operators show nothing -----------------------------
def moves_to_the_host(function: Any, args: tuple, device: Any) -> bool:
    """Only the text "cpu" tells: on a CPU, the script's own `device` is a torch.device that stands for the GPU."""
    texts = [value for value in (*args, device) if isinstance(value, str)]
    return function is Tensor.to and "cpu" in texts


def sends_python_data(function: Any, args: tuple, device: Any) -> bool:
    if function is Tensor.new_tensor:
        return True
    if function in FROM_DATA and isinstance(device, torch.device):
        return not any(isinstance(value, Tensor) for value in args)
    return False


def indexes_by_python_data(function: Any, args: tuple) -> bool:
    if function not in (Tensor.__getitem__, Tensor.__setitem__):
        return False
    key = args[1]
    indices = key if isinstance(key, tuple) else [key]
    return any(isinstance(index, list | range | np.ndarray) for index in indices)


def makes_a_host_tensor(function: Any, device: Any, result: Any) -> bool:
    if device is not None:
        return False
    if function in FILLED:
        return result.numel() > 1  # a graph takes a single constant for a Python number
    return function in RANDOM


def refusal_of_function(function: Any, args: tuple, kwargs: dict[str, Any], result: Any) -> str | None:
    device = kwargs.get("device")
    if function in READS or moves_to_the_host(function, args, device):
        return READ
    if sends_python_data(function, args, device) or indexes_by_python_data(function, args):
        return COPY
    if makes_a_host_tensor(function, device, result):
        return HOST
    return None


# ---- Operators --------------------------------------------------------------------------------------------------------------
def selects_by_a_mask(operator: Any, args: tuple) -> bool:
    """For aten.index(tensor, indices) and aten.index_put(tensor, indices, values)."""
    indices = [index for index in args[1] if index is not None]
    is_a_write = operator.overloadpacket is not aten.index
    if is_a_write and len(indices) == 1:
        values = args[2]
        if values.dim() == 0:  # x[mask] = 0 runs as masked_fill, whose shapes are fixed
            return False
    return any(index.dtype == torch.bool for index in indices)


def refusal_of_operator(operator: Any, args: tuple, kwargs: dict[str, Any]) -> str | None:
    if operator.overloadpacket in (aten.index, aten.index_put, aten.index_put_):  # their tags do not tell of a mask
        return SHAPE if selects_by_a_mask(operator, args) else None
    if operator.overloadpacket is aten.lift_fresh and args[0].dim() > 0:  # made from a list or an array
        return COPY
    if torch.Tag.data_dependent_output in operator.tags:
        return READ
    is_told_its_size = kwargs.get("output_size") is not None  # as repeat_interleave can be
    if torch.Tag.dynamic_output_shape in operator.tags and not is_told_its_size:
        return SHAPE
    return None


# ---- Optimisers -------------------------------------------------------------------------------------------------------------
class OptimizerFault(NamedTuple):
    cause: str  # what the optimiser does
    cure: str  # what the user should do


def can_be_fused(group: dict[str, Any]) -> bool:
    """Of those with `capturable`, only Adam and AdamW have `fused`. It excludes `foreach`, and the user may have chosen."""
    return "fused" in group and group["fused"] is None and not group.get("foreach")


def fault_of_optimizer(optimizer: torch.optim.Optimizer) -> OptimizerFault | None:
    """Why a graph cannot hold this optimiser's step. One that counts no steps, such as SGD, has no `capturable`."""
    if isinstance(optimizer, torch.optim.Adafactor | torch.optim.LBFGS):
        return OptimizerFault("reads tensors on the host, whatever its options", "choose another optimiser")

    for group in optimizer.param_groups:
        if isinstance(optimizer, torch.optim.Adagrad) and not group["fused"]:  # it has no `capturable`
            return OptimizerFault(COUNTS_ON_THE_HOST, "give it fused=True, which on a GPU needs a recent PyTorch")
        if "capturable" in group and not group["capturable"]:
            options = f"fused=True and {CAPTURABLE}" if can_be_fused(group) else CAPTURABLE
            return OptimizerFault(COUNTS_ON_THE_HOST, f"give it {options}")
    return None


def refuse_uncapturable(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    fault = fault_of_optimizer(optimizer)
    if fault is not None:
        raise NotCapturable(f"its optimiser {fault.cause}.\nFix: {fault.cure}.")
