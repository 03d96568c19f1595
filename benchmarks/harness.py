"""Start contenders, collect their speed and memory, and describe the machine."""

import contextlib
import json
import os
import platform
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import torch

from benchmarks.window import PREFIX
from mmdqn_tools.machine import usable_cores

ROOT = Path(__file__).resolve().parents[1]
AT_FLOOR = ["--exploration-fraction", "0.00001"]
LEARNING = [*AT_FLOOR, "--learning-starts", "200", "--buffer-size", "100000"]  # a million stacks would take the peers 28 GB
THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OMP_WAIT_POLICY")


@dataclass
class Contender:
    words: Sequence[str]  # for benchmarks.contender
    copies: int = 1  # processes at once, whose speeds add up
    python: str = sys.executable
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Measurement:
    speed: float  # steps per second
    host: int  # peak bytes of all its processes, with shared pages counted once
    device: int | None  # peak bytes that PyTorch reserved


def answer(process: subprocess.Popen) -> str:
    assert process.stdout
    output = []
    for line in process.stdout:
        if line.startswith(PREFIX):
            return line.removeprefix(PREFIX)
        output.append(line)
    sys.exit(f"error: {process.args!r} ended early:\n{''.join(output[-20:])}")


def host_bytes(processes: Sequence[subprocess.Popen]) -> int:
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for parent in (psutil.Process(process.pid) for process in processes):
            for member in [parent, *parent.children(recursive=True)]:
                memory = member.memory_full_info()
                total += getattr(memory, "pss", memory.rss)
    return total


@contextlib.contextmanager
def started(contender: Contender, seconds: float = 0) -> Iterator[subprocess.Popen]:
    """One process of a contender, in an empty folder. It has its own default threads, whatever is set in this process."""
    command = [contender.python, "-m", "benchmarks.contender", *contender.words]
    environment = {name: value for name, value in os.environ.items() if name not in THREAD_SETTINGS}
    environment |= {"PYTHONPATH": str(ROOT), "BENCHMARK_SECONDS": str(seconds)} | contender.environment
    pipes: dict = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **pipes) as process,
    ):
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def measure(contender: Contender, seconds: float) -> Measurement:
    processes: list[subprocess.Popen] = []
    samples, done = [], threading.Event()

    def sample_memory() -> None:
        while not done.wait(2):
            samples.append(host_bytes(processes))

    with contextlib.ExitStack() as stack:
        stack.callback(done.set)
        processes += [stack.enter_context(started(contender, seconds)) for _ in range(contender.copies)]
        threading.Thread(target=sample_memory, daemon=True).start()
        for process in processes:
            answer(process)
        for process in processes:
            print(file=process.stdin, flush=True)
        results = [json.loads(answer(process)) for process in processes]
        samples.append(host_bytes(processes))
    device = sum(result["device"] or 0 for result in results)
    return Measurement(sum(result["speed"] for result in results), max(samples), device or None)


def interleaved(contenders: dict[str, Contender], repeats: int, seconds: float) -> dict[str, list[Measurement]]:
    """Every contender once in each round, so that a drifting machine affects all alike."""
    results: dict[str, list[Measurement]] = {name: [] for name in contenders}
    for repeat in range(repeats):
        for name, contender in contenders.items():
            results[name].append(measure(contender, seconds))
            print(f"round {repeat + 1}: {name}: {results[name][-1].speed:.1f} steps/s", file=sys.stderr, flush=True)
    return results


def spread(values: Sequence[float], digits: int = 0) -> str:
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def print_table(results: dict[str, list[Measurement]]) -> None:
    print("\n| Contender | Steps per second: median (range) | Peak host GB | Peak device GB |\n|---|---|---|---|")
    for name, runs in results.items():
        host, device = max(run.host for run in runs), max(run.device or 0 for run in runs)
        memory = " | ".join(f"{size / 1e9:.2f}" if size else "" for size in (host, device))
        print(f"| {name} | {spread([run.speed for run in runs])} | {memory} |")


def check_cleanrl(checkout: Path, python: Path | None) -> tuple[Path, Path]:
    """Return both as absolute paths."""
    if not (checkout / "cleanrl/dqn_atari.py").exists() or not (python and python.exists()):
        sys.exit("error: --cleanrl must be a checkout of CleanRL, and --cleanrl-python the Python that runs it")
    print(f"CleanRL's environment: {versions(str(python))}")
    return checkout.absolute(), python.absolute()


def versions(python: str = sys.executable) -> str:
    packages = {"torch", "gymnasium", "ale-py", "stable-baselines3", "envpool"}
    code = "import importlib.metadata as m; print(*(f'{d.name} {d.version}' for d in m.distributions()), sep='\\n')"
    lines = subprocess.check_output([python, "-c", code], text=True).replace("_", "-").splitlines()
    return ", ".join(sorted(line for line in set(lines) if line.split()[0] in packages))


def machine(python: str = sys.executable) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    host = f"{named[1] if named else platform.machine()}, {usable_cores()} cores, {psutil.virtual_memory().total / 1e9:.0f} GB"
    return f"{host}, {gpu}; Python {platform.python_version()}, {versions(python)}"
