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


def our_words(script: Path, flags: Sequence[str] = ()) -> list[str]:
    """The words that start one of our scripts so that it learns, with epsilon at its floor, almost at once."""
    schedule = AT_FLOOR if "pqn" in script.stem else LEARNING
    return ["ours", str(script.absolute()), *schedule, *flags]


def answer(process: subprocess.Popen) -> str:
    """The contender's next line for the harness. All else that it prints is shown only if it ends without one."""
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
        for process in processes:
            parent = psutil.Process(process.pid)
            for member in [parent, *parent.children(recursive=True)]:
                memory = member.memory_full_info()
                total += getattr(memory, "pss", memory.rss)  # macOS has no PSS
    return total


@contextlib.contextmanager
def started(contender: Contender, seconds: float = 0) -> Iterator[subprocess.Popen]:
    """One process of a contender, in an empty folder. It has its own default threads, whatever is set in this process."""
    command = [contender.python, "-m", "benchmarks.contender", *contender.words]
    environment = {name: value for name, value in os.environ.items() if name not in THREAD_SETTINGS}
    environment |= {"PYTHONPATH": str(ROOT), "BENCHMARK_SECONDS": str(seconds)}
    environment |= contender.environment
    pipes: dict = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **pipes) as process,
    ):
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def sampling_memory(processes: Sequence[subprocess.Popen]) -> Iterator[list[int]]:
    """A list that gains the processes' bytes every two seconds, and once more at the end."""
    samples = []
    done = threading.Event()

    def sample() -> None:
        while not done.wait(2):
            samples.append(host_bytes(processes))

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
        samples.append(host_bytes(processes))
    finally:
        done.set()


def measure(contender: Contender, seconds: float) -> Measurement:
    with contextlib.ExitStack() as stack:
        processes = []
        for _ in range(contender.copies):
            processes.append(stack.enter_context(started(contender, seconds)))

        with sampling_memory(processes) as samples:
            for process in processes:
                answer(process)  # it has warmed up
            for process in processes:
                print(file=process.stdin, flush=True)  # and may start its clock
            results = [json.loads(answer(process)) for process in processes]

    speed = sum(result["speed"] for result in results)
    device = sum(result["device"] or 0 for result in results)
    return Measurement(speed, max(samples), device or None)


def interleaved(contenders: dict[str, Contender], repeats: int, seconds: float) -> dict[str, list[Measurement]]:
    """Every contender once in each round, so that a drifting machine affects all alike."""
    results: dict[str, list[Measurement]] = {name: [] for name in contenders}
    for number in range(1, repeats + 1):
        for name, contender in contenders.items():
            measurement = measure(contender, seconds)
            results[name].append(measurement)
            print(f"round {number}: {name}: {measurement.speed:.1f} steps/s", file=sys.stderr, flush=True)
    return results


def spread(values: Sequence[float], digits: int = 0) -> str:
    form = f".{digits}f"
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def gigabytes(size: int) -> str:
    return f"{size / 1e9:.2f}" if size else ""


def print_table(results: dict[str, list[Measurement]]) -> None:
    print("\n| Contender | Steps per second: median (range) | Peak host GB | Peak device GB |\n|---|---|---|---|")
    for name, runs in results.items():
        speeds = [run.speed for run in runs]
        host = max(run.host for run in runs)
        device = max(run.device or 0 for run in runs)
        print(f"| {name} | {spread(speeds)} | {gigabytes(host)} | {gigabytes(device)} |")


def print_ratios(quantity: str, figures: dict[str, list[float]], pairs: list[tuple[str, str]], digits: int) -> None:
    """Each pair that was measured is compared within each round, as the machine may drift between rounds."""
    print(f"\n| {quantity} of | over that of | Ratio: median (range) |\n|---|---|---|")
    for first, second in pairs:
        if first in figures and second in figures:
            ratios = [one / other for one, other in zip(figures[first], figures[second], strict=True)]
            print(f"| {first} | {second} | {spread(ratios, digits)} |")


def check_cleanrl(checkout: Path, python: Path | None) -> tuple[Path, Path]:
    """Return both as absolute paths."""
    is_a_checkout = (checkout / "cleanrl/dqn_atari.py").exists()
    has_a_python = python is not None and python.exists()
    if not (is_a_checkout and has_a_python):
        sys.exit("error: --cleanrl must be a checkout of CleanRL, and --cleanrl-python the Python that runs it")
    assert python is not None
    print(f"CleanRL's environment: {versions(str(python))}")
    return checkout.absolute(), python.absolute()


def versions(python: str = sys.executable) -> str:
    packages = {"torch", "gymnasium", "ale-py", "stable-baselines3", "envpool"}
    code = "import importlib.metadata\nfor each in importlib.metadata.distributions(): print(each.name, each.version)"
    listing = subprocess.check_output([python, "-c", code], text=True)
    lines = set(listing.replace("_", "-").splitlines())
    return ", ".join(sorted(line for line in lines if line.split()[0] in packages))


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    named = re.search(r"model name\s*: (.*)", text)
    return named[1] if named else platform.machine()


def machine(python: str = sys.executable) -> str:
    memory = psutil.virtual_memory().total / 1e9
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    hardware = f"{processor()}, {usable_cores()} cores, {memory:.0f} GB, {gpu}"
    return f"{hardware}; Python {platform.python_version()}, {versions(python)}"
