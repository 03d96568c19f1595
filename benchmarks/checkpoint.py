"""Size of MM-DQN's checkpoint with a full buffer of real Seaquest frames, and the time and memory to save and to load it.

The frames come from random play, with none repeated. The first call records them, which takes about as long as a million
steps of the emulator. The checkpoints are written below the current folder. Saving includes the sync to the disk, and
loading reads a file that was just written, so it may come from the system's cache.
"""

import multiprocessing
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from io import StringIO
from pathlib import Path
from types import ModuleType
from typing import Any

import tyro

from benchmarks import frames
from benchmarks.harness import ROOT, machine, spread
from benchmarks.steady_state import start_late
from benchmarks.usage import peak_bytes

STEPS = 100  # between loading and saving


@dataclass
class Args:
    scripts: tyro.conf.Positional[tuple[Path, ...]] = ()  # further copies of mm_dqn_atari.py, such as another checkout's
    rounds: int = 3  # in each, every script loads and saves once, in a fresh process
    buffer_size: int = 1_000_000
    memory_size: int = 10
    frames_dir: Path = ROOT / "build"  # where the recorded frames are kept for the next call


@dataclass
class Cost:
    load_seconds: float = 0
    save_seconds: float = 0
    file_bytes: int = 0
    peak_bytes: int = 0  # of the whole process


def time_loading(script: ModuleType, cost: Cost) -> None:
    resume = script.Run.resume

    @contextmanager
    def timed_resume(run: Any, *environment: Any, **parts: Any) -> Iterator[Any]:
        started = time.perf_counter()
        with resume(run, *environment, **parts) as writer:
            cost.load_seconds = time.perf_counter() - started
            yield writer

    script.Run.resume = timed_resume


def stop_and_time_saving(script: ModuleType, cost: Cost) -> None:
    """Have the run save and exit after STEPS more steps, as it does after a SIGTERM."""
    checkpoint_if_due = script.Run.checkpoint_if_due

    def timed_checkpoint(run: Any) -> None:
        if run.global_step % STEPS != 0:
            return
        signal.raise_signal(signal.SIGTERM)
        started = time.perf_counter()
        try:
            checkpoint_if_due(run)
        finally:
            cost.save_seconds = time.perf_counter() - started

    script.Run.checkpoint_if_due = timed_checkpoint


def load_and_save(path: Path, run_dir: Path, recording: Path, args: Args) -> Cost:
    """Load the checkpoint or else fill the buffer, train for a few steps with one merge, and save."""
    sys.path.insert(0, str(path.parent))
    script = import_module(path.stem)
    cost = Cost()
    time_loading(script, cost)
    stop_and_time_saving(script, cost)
    start_late(script, partial(frames.fill, recording))

    script_args = script.Args(
        run_dir=str(run_dir),
        env_id=frames.ENV_ID,
        buffer_size=args.buffer_size,
        memory_size=args.memory_size,
        batch_size=1,
        learning_starts=0,
        target_network_frequency=STEPS,
    )
    try:
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            script.train(script_args)
    except SystemExit as stop:
        if stop.code != 128 + signal.SIGTERM:
            raise

    cost.file_bytes = (run_dir / "checkpoint.pt").stat().st_size
    cost.peak_bytes = peak_bytes(resource.getrusage(resource.RUSAGE_SELF))
    return cost


def take_turns(paths: list[Path], recording: Path, args: Args) -> dict[Path, list[Cost]]:
    costs: dict[Path, list[Cost]] = {path: [] for path in paths}
    with tempfile.TemporaryDirectory(dir=".") as folder:
        for number in range(args.rounds + 1):
            for index, path in enumerate(costs):
                run_dir = Path(folder, str(index))
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    cost = process.submit(load_and_save, path, run_dir, recording, args).result()
                print(f"round {number}: {path}: {cost}", file=sys.stderr, flush=True)
                if number > 0:  # round 0 has nothing to load
                    costs[path].append(cost)
    return costs


def print_results(costs: dict[Path, list[Cost]]) -> None:
    print("\n| Script | MB on disk | Seconds to save | Seconds to load | Peak GB |\n|---|---|---|---|---|")
    for path, rounds in costs.items():
        size = max(cost.file_bytes for cost in rounds) / 1e6
        saving = spread([cost.save_seconds for cost in rounds], 1)
        loading = spread([cost.load_seconds for cost in rounds], 1)
        peak = spread([cost.peak_bytes / 1e9 for cost in rounds], 2)
        print(f"| {path} | {size:,.0f} | {saving} | {loading} | {peak} |")


def main(args: Args) -> None:
    if args.rounds < 1 or args.buffer_size < 100:
        sys.exit("error: --rounds must be at least 1, and --buffer-size at least 100")
    paths = [ROOT / "mm_dqn_atari.py", *(path.absolute() for path in args.scripts)]
    for path in paths:
        if not path.is_file():
            sys.exit(f"error: there is no script {path}")
    print(machine(), flush=True)

    recording = args.frames_dir / f"seaquest_{args.buffer_size}.zst"
    if not recording.exists():
        frames.record(recording, args.buffer_size)
    print_results(take_turns(paths, recording, args))


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
