"""The host's CPU time for a step of training on the CUDA path, with kernels that do nothing, and its CUDA calls.

Each contender trains on Pong in a process of its own, on the null CUDA runtime of tests/null_cuda, which says what it needs.
Only one runs at a time, in short turns, so that a noisy machine slows all alike. The GPU's own time is not measured,
and neither are the emulators' processes of a run with several environments.
"""

import json
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import tyro

from benchmarks.harness import (
    LEARNING,
    ROOT,
    Contender,
    answer,
    check_cleanrl,
    machine,
    our_words,
    print_ratios,
    spread,
    started,
)

NULL_PYTHON = str(ROOT / "tests/null_cuda/python")
WARM_UP_STEPS = 2000  # by then the graphs are captured, and the target has been updated
OURS = ("dqn_atari", "dqn_atari_layernorm", "mm_dqn_atari")
CLEANRL = "CleanRL DQN"
LIBRARY_KERNELS = ["cublasSgemm_v2", "cublasSgemmStridedBatched", "cublasSgemv_v2", "cublasLtMatmul", "cudnnBackendExecute"]
CALLS = {
    "Kernels": ["cudaLaunchKernel", *LIBRARY_KERNELS],
    "Graphs": ["cudaGraphLaunch"],
    "Copies": ["cudaMemcpyAsync"],
    "Waits": ["cudaStreamSynchronize", "cudaDeviceSynchronize", "cudaEventSynchronize"],
    "Allocations": ["cudaMalloc", "cudaFree", "cudaHostAlloc", "cudaFreeHost"],
}


@dataclass
class Args:
    scripts: tyro.conf.Positional[tuple[Path, ...]] = ()  # further scripts, each compared with ours of the same name
    cleanrl: Path | None = None  # a CleanRL checkout
    cleanrl_python: Path | None = None  # the Python of an environment in which that checkout runs
    only: tuple[str, ...] = OURS  # which of this checkout's scripts to measure
    rounds: int = 4  # each gives one figure for every contender
    round_steps: int = 10_000  # long enough to hold what is rare: merges, and the verifying of graphs
    turn_steps: int = 500  # after so many, the next contender has its turn
    flags: str = ""  # further flags for every contender, as in --flags="--no-torch-deterministic"


def packages_without_torch(python: Path, folder: Path) -> str:
    """Link an environment's packages into `folder`, so that they can be used with the null runtime's PyTorch."""
    code = "import sysconfig; print(sysconfig.get_path('platlib'))"
    site = Path(subprocess.check_output([python, "-c", code], text=True).strip())
    for package in site.iterdir():
        if not package.name.startswith(("torch", "functorch", "nvidia", "cuda", "triton")):
            (folder / package.name).symlink_to(package)
    return str(folder)


def contenders(args: Args, scratch: Path) -> dict[str, Contender]:
    environment = {"OMP_NUM_THREADS": "1", "BENCHMARK_IN_TURNS": "1"}  # a thread that spins would count as work
    flags = ["--env-id", "PongNoFrameskip-v4", *shlex.split(args.flags)]
    paths = {name: ROOT / f"{name}.py" for name in args.only}
    paths |= {str(path): path for path in args.scripts}

    found = {}
    for name, path in paths.items():
        if not path.is_file():
            sys.exit(f"error: there is no script {path}")
        found[name] = Contender(our_words(path, flags), python=NULL_PYTHON, environment=environment)
    if args.cleanrl:
        checkout, python = check_cleanrl(args.cleanrl, args.cleanrl_python)
        packages = {"PYTHONPATH": f"{packages_without_torch(python, scratch)}:{ROOT}"}
        words = ["cleanrl", str(checkout), "dqn_atari", *LEARNING, *flags]
        found[CLEANRL] = Contender(words, python=NULL_PYTHON, environment=environment | packages)
    return found


def train_until(process: subprocess.Popen, step: int) -> Counter:
    """Give a contender its turn. Return its totals so far: "step", "cpu_seconds", and the runtime's counts."""
    print(step, file=process.stdin, flush=True)
    totals = Counter(json.loads(answer(process)))
    if totals["violations"]:
        sys.exit(f"error: {process.args!r} broke a rule of CUDA's, so its time would mean nothing")
    return totals


def take_turns(processes: dict[str, subprocess.Popen], args: Args) -> dict[str, list[Counter]]:
    """Each contender's totals after the warm-up, and after each round."""
    step = WARM_UP_STEPS
    totals = {}
    for name, process in processes.items():
        totals[name] = [train_until(process, step)]

    for number in range(1, args.rounds + 1):
        latest = {}
        for _ in range(args.round_steps // args.turn_steps):
            step += args.turn_steps
            for name, process in processes.items():
                latest[name] = train_until(process, step)
        for name in processes:
            totals[name].append(latest[name])
        print(f"round {number} of {args.rounds} is done", file=sys.stderr, flush=True)
    return totals


def per_step(before: Counter, after: Counter, keys: list[str]) -> float:
    growth = sum(after[key] - before[key] for key in keys)
    return growth / (after["step"] - before["step"])


def print_results(totals: dict[str, list[Counter]], pairs: list[tuple[str, str]]) -> None:
    print(f"\n| For each step | CPU µs: median (range) | {' | '.join(CALLS)} |")
    print("|---|---|" + "---|" * len(CALLS))
    microseconds = {}
    for name, marks in totals.items():
        rounds = pairwise(marks)
        microseconds[name] = [1e6 * per_step(before, after, ["cpu_seconds"]) for before, after in rounds]
        calls = [f"{per_step(marks[0], marks[-1], functions):.2f}" for functions in CALLS.values()]
        print(f"| {name} | {spread(microseconds[name])} | {' | '.join(calls)} |")
    print_ratios("Time", microseconds, pairs, digits=3)


def main(args: Args) -> None:
    if args.rounds < 1 or not 100 <= args.turn_steps <= args.round_steps:
        sys.exit("error: --rounds must be at least 1, and --turn-steps between 100 and --round-steps")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        chosen = contenders(args, scratch)
        first_start = subprocess.run([NULL_PYTHON, "-c", ""])  # builds the runtime, or says what it lacks
        if first_start.returncode != 0:
            sys.exit(1)
        print(f"{machine(NULL_PYTHON)}; on the null CUDA runtime")

        processes = {}
        for name, contender in chosen.items():
            processes[name] = stack.enter_context(started(contender))
        totals = take_turns(processes, args)

    pairs = [(CLEANRL, "dqn_atari"), ("mm_dqn_atari", "dqn_atari_layernorm")]
    pairs += [(str(path), path.stem) for path in args.scripts]
    print_results(totals, pairs)


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
