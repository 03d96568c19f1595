"""Watch a run from outside its script, so that two runs can be compared step by step."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

ACTIONS = "the actions"
OUTCOMES = "what the environment returned"
STORED = "what went into the replay buffer"
LOSSES = "what update returned"


@dataclass
class Record:
    """What one start of a run did."""

    checksums: dict[tuple[int, str], int] = field(default_factory=dict)  # by step and subject, in order of time
    weights: dict[str, np.ndarray] = field(default_factory=dict)  # of every module among the parts, at the end
    episode_ends: list[int] = field(default_factory=list)  # steps at which a life, or else a playthrough, ended
    rewards: list[int] = field(default_factory=list)  # steps that earned one
    first_update: int | None = None  # steps at which these first came about
    wrapped: int | None = None
    filled: int | None = None
    has_buffer: bool = False
    has_copies: bool = False
    graphs: dict[str, bool] = field(default_factory=dict)  # for each graphed function, whether it was replayed on new inputs
    paused: bool = False


def as_array(value: Any) -> np.ndarray:
    if not isinstance(value, Tensor):
        return np.ascontiguousarray(value)
    value = value.detach().cpu().contiguous()
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy()  # NumPy has no bfloat16


def checksum(values: Any) -> int:
    total = 0
    for array in map(as_array, tree_leaves(values)):
        if array.dtype != object:  # whose bytes are addresses
            total = zlib.crc32(array.tobytes(), total)
    return total


def stored_copies(parts: dict[str, Any]) -> int | None:
    if "averaged_network" in parts and hasattr(parts["averaged_network"], "stored"):
        return int(parts["averaged_network"].stored)
    return len(parts["memory"]) if hasattr(parts.get("memory"), "__len__") else None


class Watcher:
    """Hooks into a script for the rest of the process's life."""

    def __init__(self, script: ModuleType) -> None:
        self.record = Record()
        self.run: Any = None
        self.graphed: list[Any] = []
        self.watch_run(script.Run)
        self.watch_graphs(script.Graphed)
        if hasattr(script, "ReplayBuffer"):
            self.watch_buffer(script.ReplayBuffer)

    def note(self, subject: str, values: Any) -> None:
        self.record.checksums[self.run.global_step, subject] = checksum(values)

    def watch_run(self, run_class: Any) -> None:
        resume = run_class.resume

        @contextmanager
        def watched(run: Any, envs: Any, *args: Any, **parts: Any) -> Iterator[Any]:
            with resume(run, envs, *args, **parts) as writer:
                self.run = run
                self.watch_steps(envs)
                yield writer

        run_class.resume = watched

    def watch_steps(self, envs: Any) -> None:
        step = envs.step

        def watched(actions: Any) -> tuple:
            self.note(ACTIONS, actions)
            self.note(LOSSES, self.run.losses)
            self.note_progress()
            result = step(actions)
            _, rewards, terminations, _, _ = result
            self.note(OUTCOMES, result[:4])
            if np.any(terminations):
                self.record.episode_ends.append(self.run.global_step)
            if np.any(rewards):
                self.record.rewards.append(self.run.global_step)
            return result

        envs.step = watched

    def watch_buffer(self, buffer_class: Any) -> None:
        add = buffer_class.add

        def watched(rb: Any, *args: Any, **kwargs: Any) -> Any:
            result = add(rb, *args, **kwargs)
            if self.run is not None:
                self.note(STORED, (args, kwargs))
                self.record.has_buffer = hasattr(self.run.args, "buffer_size")
                is_full = self.record.has_buffer and self.run.global_step >= self.run.args.buffer_size
                if is_full and self.record.wrapped is None:
                    self.record.wrapped = self.run.global_step
            return result

        buffer_class.add = watched

    def watch_graphs(self, graphed_class: Any) -> None:
        initialize = graphed_class.__init__

        def watched(graphed: Any, *args: Any, **kwargs: Any) -> None:
            initialize(graphed, *args, **kwargs)
            self.graphed.append(graphed)

        graphed_class.__init__ = watched

    def note_progress(self) -> None:
        if self.run.losses is not None and self.record.first_update is None:
            self.record.first_update = self.run.global_step
        copies = stored_copies(self.run.parts)
        if copies is not None and hasattr(self.run.args, "memory_size"):
            self.record.has_copies = True
            if copies >= self.run.args.memory_size and self.record.filled is None:
                self.record.filled = self.run.global_step

    def finish(self) -> Record:
        for name, part in self.run.parts.items():
            if isinstance(part, nn.Module):
                tensors = {key: value for key, value in part.state_dict().items() if isinstance(value, Tensor)}
                self.record.weights |= {f"{name}.{key}": as_array(value) for key, value in tensors.items()}
        for graphed in self.graphed:
            if graphed.enabled:
                name = getattr(graphed.function, "__name__", type(graphed.function).__name__)
                self.record.graphs[name] = graphed.graph is not None and graphed.calls > graphed.WARM_UP_CALLS + 1
        self.record.paused = self.run.config["paused"]
        return self.record
