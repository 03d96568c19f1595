"""Watch a run from outside its script, and keep a Record of it."""

import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

from mmdqn_tools.check.record import ACTIONS, LOSSES, OUTCOMES, STORED, Moment, Record
from mmdqn_tools.check.refusals import fault_of_optimizer
from mmdqn_tools.check.torch_internals import leaves


def as_array(value: Any) -> np.ndarray:
    if not isinstance(value, Tensor):
        return np.ascontiguousarray(value)
    if value.dtype == torch.bfloat16:  # which NumPy lacks
        value = value.detach().float()
    return value.detach().cpu().contiguous().numpy()


def checksum(values: Any) -> int:
    total = 0
    for value in leaves(values):
        array = as_array(value)
        if array.dtype != object:  # whose bytes are addresses
            total = zlib.crc32(array.tobytes(), total)
    return total


def name_of(graphed: Any) -> str:
    """That of its function or, for a module or a partial, of its class."""
    return getattr(graphed.function, "__name__", type(graphed.function).__name__)


def calling_line() -> str:
    """The line that has called PyTorch, and through it one of the hooks here."""
    pytorch = Path(torch.__file__).parent
    calls = [call for call in traceback.extract_stack() if call.filename != __file__]
    outside = [call for call in calls if not Path(call.filename).is_relative_to(pytorch)]
    return f"line {outside[-1].lineno} of {Path(outside[-1].filename).name}"


def after_each_call(owner: Any, name: str, hook: Callable[..., None]) -> None:
    """After each call of this method, call the hook with its result and then its arguments."""
    method = getattr(owner, name)

    def watched(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        hook(result, *args, **kwargs)
        return result

    setattr(owner, name, watched)


class Watcher:
    """Hooks into a script for the rest of the process's life."""

    def __init__(self, script: ModuleType) -> None:
        self.script = script
        self.record = Record()
        self.run: Any = None  # the script's Run, once its loop has begun
        self.all_graphed: list[Any] = []
        self.under_way: list[Any] = []  # those of them that are being called
        self.optimizer_faults: dict[str, str] = {}  # by the name of the graphed function in which the optimiser steps

        self.watch_resume()
        self.watch_graphed_calls()
        after_each_call(script.Graphed, "__init__", self.note_graphed)
        register_optimizer_step_pre_hook(self.note_optimizer)

    def watch_resume(self) -> None:
        """`with run.resume(envs, ...)` is where every script hands over its run and its environments."""
        resume = self.script.Run.resume

        @contextmanager
        def watched(run: Any, envs: Any, *args: Any, **parts: Any) -> Iterator[Any]:
            with resume(run, envs, *args, **parts) as writer:
                self.run = run
                after_each_call(envs, "step", self.note_step)
                if hasattr(self.script, "ReplayBuffer"):
                    after_each_call(self.script.ReplayBuffer, "add", self.note_stored)
                yield writer

        self.script.Run.resume = watched

    def watch_graphed_calls(self) -> None:
        call = self.script.Graphed.__call__

        def watched(graphed: Any, *args: Any, **kwargs: Any) -> Any:
            self.under_way.append(graphed)
            try:
                return call(graphed, *args, **kwargs)
            finally:
                self.under_way.pop()

        self.script.Graphed.__call__ = watched

    def note(self, subject: str, values: Any) -> None:
        moment = Moment(self.run.global_step, subject)
        self.record.checksums[moment] = checksum(values)

    def note_graphed(self, _result: None, graphed: Any, /, *_args: Any, **_kwargs: Any) -> None:
        self.all_graphed.append(graphed)

    def note_stored(self, _result: Any, _buffer: Any, /, *values: Any, **named_values: Any) -> None:
        self.note(STORED, (values, named_values))

    def note_step(self, result: tuple, /, *actions: Any, **named_actions: Any) -> None:
        obs, rewards, terminations, truncations, _ = result
        self.note(ACTIONS, (actions, named_actions))
        self.note(LOSSES, self.run.losses)
        self.note(OUTCOMES, (obs, rewards, terminations, truncations))

        step = self.run.global_step
        if self.run.losses is not None and self.record.first_update is None:
            self.record.first_update = step
        if np.any(terminations):
            self.record.episode_ends.append(step)
        if np.any(rewards):
            self.record.rewards.append(step)

    def note_optimizer(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        """Before each step of any optimiser. Outside a graphed function, it may use the host as it likes."""
        fault = fault_of_optimizer(optimizer)
        if fault is not None and self.under_way:
            name = name_of(self.under_way[-1])
            cause = f"the optimiser in {calling_line()} {fault.cause}"
            self.optimizer_faults[name] = f"{cause}. To keep the graph, {fault.cure}"

    def note_weights(self, part_name: str, module: nn.Module) -> None:
        for name, value in module.state_dict().items():
            if isinstance(value, Tensor):
                self.record.weights[f"{part_name}.{name}"] = as_array(value)

    def note_graph(self, graphed: Any) -> None:
        name = name_of(graphed)
        capturing_call = graphed.WARM_UP_CALLS + 1
        self.record.graphs[name] = graphed.calls > capturing_call

        obstacle = getattr(graphed, "obstacle", None)  # a variant may come from a script that has no guard
        if obstacle:
            # The script's guard sees operators, while the cure for an optimiser depends on its kind.
            self.record.obstacles[name] = self.optimizer_faults.get(name, obstacle)

    def finish(self) -> Record:
        for name, part in self.run.parts.items():
            if isinstance(part, nn.Module):
                self.note_weights(name, part)
        for graphed in self.all_graphed:
            if graphed.enabled:
                self.note_graph(graphed)
        self.record.paused = not self.run.config["finished"]
        return self.record
