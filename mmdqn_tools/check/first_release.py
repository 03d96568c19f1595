"""A copy from the first release has no --stop-at and no --no-cuda-graphs. The check gets both effects from outside."""

import signal
from types import ModuleType
from typing import Any


def is_from_the_first_release(script: ModuleType) -> bool:
    return not hasattr(script, "choose_device") and not hasattr(script.Args, "stop_at")


def call_directly(graphed: Any, *inputs: Any) -> Any:
    return graphed.function(*inputs)


def switch_graphs(script: ModuleType, enabled: bool) -> None:
    """Also give its Graphed the two attributes that a Watcher reads."""
    script.Graphed.enabled = enabled
    script.Graphed.WARM_UP_CALLS = 3
    if not enabled:
        script.Graphed.__call__ = call_directly


def train(script: ModuleType, args: Any, stop_at: int | None) -> None:
    """At that step, have the run save and exit as it does after a SIGTERM."""
    checkpoint_if_due = script.Run.checkpoint_if_due

    def stop_if_due(run: Any) -> None:
        if stop_at is not None and run.global_step >= stop_at:
            run.stop_signal = signal.SIGTERM
        checkpoint_if_due(run)

    script.Run.checkpoint_if_due = stop_if_due
    try:
        script.train(args)
    except SystemExit as stop:
        if stop.code != 128 + signal.SIGTERM:
            raise
