"""Seconds, size and peak memory of MM-DQN's checkpoint with a full buffer. It is written below the current folder."""

import multiprocessing
import resource
import signal
import sys
import tempfile
import time
from typing import Any

import tyro

import mm_dqn_atari
from benchmarks.harness import machine
from benchmarks.steady_state import start_late


def timed(name: str) -> None:
    method = getattr(mm_dqn_atari.Run, name)

    def wrapper(run: mm_dqn_atari.Run, *args: Any) -> None:
        started = time.perf_counter()
        method(run, *args)
        seconds, size = time.perf_counter() - started, run.checkpoint.stat().st_size
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(f"{name}: {seconds:.1f} s, {size / 1e9:.2f} GB on disk, peak memory of the process {peak / 1e9:.2f} GB")

    setattr(mm_dqn_atari.Run, name, wrapper)


def train_and_stop(folder: str, **flags: Any) -> None:
    """Load any checkpoint, train for 100 steps with one merge, and save."""
    start_late(mm_dqn_atari, full_buffer=True)
    timed("save")
    timed("load")
    mm_dqn_atari.Run.log_losses = lambda run: signal.raise_signal(signal.SIGTERM)  # type: ignore[method-assign, assignment]
    mm_dqn_atari.train(mm_dqn_atari.Args(run_dir=folder, learning_starts=0, target_network_frequency=100, **flags))


def main(buffer_size: int = 1_000_000, memory_size: int = 10, batch_size: int = 32, starts: int = 3) -> None:
    flags = {"buffer_size": buffer_size, "memory_size": memory_size, "batch_size": batch_size}
    print(machine(), flush=True)
    with tempfile.TemporaryDirectory(dir=".") as run_dir:
        for _ in range(starts):
            process = multiprocessing.get_context("spawn").Process(target=train_and_stop, args=[run_dir], kwargs=flags)
            process.start()
            process.join()
            if process.exitcode != 128 + signal.SIGTERM:
                sys.exit(f"error: the run ended with status {process.exitcode}, not by its checkpoint")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
