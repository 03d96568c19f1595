"""Watch a run from outside its script, and say where two runs part."""

import zlib
from collections.abc import Callable, Iterator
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
    """What one process of a run did."""

    checksums: dict[tuple[int, str], int] = field(default_factory=dict)  # by step and subject, in order of time
    weights: dict[str, np.ndarray] = field(default_factory=dict)  # of every module among the parts, at the end
    episode_ends: list[int] = field(default_factory=list)  # steps at which a life, or else an episode, ended
    rewards: list[int] = field(default_factory=list)  # steps that earned one
    first_update: int | None = None
    graphs: dict[str, bool] = field(default_factory=dict)  # for each graphed function, whether it was replayed on new inputs
    obstacles: dict[str, str] = field(default_factory=dict)  # why the script itself chose to call such a function directly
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


def follow(owner: Any, name: str, hook: Callable[[Any, tuple, dict], None]) -> None:
    """After each call of this method, give the hook its result and its arguments."""
    method = getattr(owner, name)

    def watched(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        hook(result, args, kwargs)
        return result

    setattr(owner, name, watched)


class Watcher:
    """Hooks into a script for the rest of the process's life."""

    def __init__(self, script: ModuleType) -> None:
        self.record = Record()
        self.run: Any = None
        self.graphed: list[Any] = []
        resume = script.Run.resume

        @contextmanager
        def watched(run: Any, envs: Any, *args: Any, **parts: Any) -> Iterator[Any]:
            with resume(run, envs, *args, **parts) as writer:
                self.run = run
                follow(envs, "step", self.note_step)
                if hasattr(script, "ReplayBuffer"):
                    follow(script.ReplayBuffer, "add", lambda _, args, kwargs: self.note(STORED, (args[1:], kwargs)))
                yield writer

        script.Run.resume = watched
        follow(script.Graphed, "__init__", lambda _, args, kwargs: self.graphed.append(args[0]))

    def note(self, subject: str, values: Any) -> None:
        self.record.checksums[self.run.global_step, subject] = checksum(values)

    def note_step(self, result: tuple, args: tuple, kwargs: dict) -> None:
        self.note(ACTIONS, (args, kwargs))
        self.note(LOSSES, self.run.losses)
        self.note(OUTCOMES, result[:4])
        _, rewards, terminations, _, _ = result
        if self.run.losses is not None and self.record.first_update is None:
            self.record.first_update = self.run.global_step
        if np.any(terminations):
            self.record.episode_ends.append(self.run.global_step)
        if np.any(rewards):
            self.record.rewards.append(self.run.global_step)

    def finish(self) -> Record:
        for name, part in self.run.parts.items():
            if isinstance(part, nn.Module):
                tensors = {key: value for key, value in part.state_dict().items() if isinstance(value, Tensor)}
                self.record.weights |= {f"{name}.{key}": as_array(value) for key, value in tensors.items()}
        for graphed in self.graphed:
            if graphed.enabled:
                name = getattr(graphed.function, "__name__", type(graphed.function).__name__)
                self.record.graphs[name] = graphed.calls > graphed.WARM_UP_CALLS + 1
                if obstacle := getattr(graphed, "obstacle", None):  # a variant may come from a script that has no guard
                    self.record.obstacles[name] = obstacle
        self.record.paused = self.run.config["paused"]
        return self.record


def first_difference(first: Record, second: Record) -> tuple[int, str] | None:
    return next((key for key, value in first.checksums.items() if second.checksums.get(key) != value), None)


def weights_gap(first: Record, second: Record) -> tuple[float, str]:
    """The largest difference in any weight, and its tensor."""
    gaps = [(0.0, "")]
    for name in first.weights.keys() | second.weights.keys():
        one, other = first.weights.get(name), second.weights.get(name)
        if one is None or other is None or one.shape != other.shape:
            gaps.append((np.inf, name))
        elif not np.array_equal(one, other, equal_nan=True):
            gaps.append((float(np.nan_to_num(np.abs(one.astype(float) - other), nan=np.inf).max()), name))
    return max(gaps)


def differences(first: Record, second: Record) -> str:
    """Empty if the runs agree."""
    sentences = []
    if earliest := first_difference(first, second):
        step, subject = earliest
        sentences.append(f"They first differ after {step} steps, in {subject}.")
    gap, name = weights_gap(first, second)
    if gap:
        sentences.append(f"The final weights differ by up to {gap:.1g}, in {name}.")
    return "\n".join(sentences)
