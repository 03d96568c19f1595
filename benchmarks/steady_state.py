"""Put one of our scripts at once in the state that it has late in a run."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import torch


def fill_with_noise(rb: Any) -> None:
    noise = torch.randint(256, rb.frames[:1000].shape, dtype=torch.uint8)
    for chunk in rb.frames.split(1000):
        chunk.copy_(noise[: len(chunk)])
    rb.steps[:] = 0
    rb.count = rb.rows


def start_late(script: ModuleType, fill: Callable[[Any], None] | None = None) -> None:
    """Have `script.train` start with all of MM-DQN's copies and, if given, with the replay buffer as `fill` leaves it."""
    resume = script.Run.resume

    @contextmanager
    def resume_late(run: Any, *environment: Any, **parts: Any) -> Iterator[Any]:
        with resume(run, *environment, **parts) as writer:
            is_new = run.global_step == 0
            if is_new and "memory" in parts:
                weights = parts["q_network"].state_dict()
                parts["memory"] += [copy.deepcopy(weights) for _ in range(run.args.memory_size)]
            if is_new and fill is not None:
                fill(parts["rb"])
            yield writer

    script.Run.resume = resume_late
