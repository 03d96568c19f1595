"""Time `mmdqn status` on the generated folders of a study in full swing, with logs as long as those of 10M steps."""

import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import tyro

from benchmarks.harness import machine
from mmdqn_tools import ALGORITHMS

ROOT = Path(__file__).resolve().parents[1]
STEPS = 10_000_000


@dataclass
class Args:
    runs: int = 1000  # every one has started, which is the most to read
    repeats: int = 5


def write_run(root: Path, script: str, seed: int, finished: bool) -> Path:
    """All that a sweep's run has in its folder, but for its episodes. What `status` does not open is empty."""
    args = {"env_id": "PongNoFrameskip-v4", "exp_name": script, "seed": seed, "total_timesteps": STEPS}
    progress = {
        "running": not finished,
        "time": time.time(),
        "global_step": STEPS if finished else STEPS - 1000,
        "last_step": STEPS,
        "steps_per_second": 500.0,
        "error": None,
    }
    files = {
        "planned.json": json.dumps({"script": script, "args": args}),
        "config.json": json.dumps({"format_version": 2, "script": script, "args": args, "finished": finished}),
        "progress.json": json.dumps(progress),
        ".owner": f"{socket.gethostname()} 1 0",
        ".lock": "",
        "train.log": "",
        "events.out.tfevents.0": "",
        f"{script}.cleanrl_model": "",
        f"code/0/{script}.py": "",
    }
    folder = root / f"{args['env_id']}__{script}__{seed}"
    (folder / "code" / "0").mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def generate(root: Path, runs: int) -> None:
    """Half of the runs have finished, and the others were killed at their last episode."""
    episodes = root / "episodes"
    rows = "".join(f"{step},21.0,1000,1.2345678901234567\n" for step in range(1000, STEPS, 1000))
    episodes.write_text(f"global_step,episodic_return,episodic_length,q_value\n{rows}")
    for index in range(runs):
        script = ALGORITHMS[index % len(ALGORITHMS)]
        folder = write_run(root, script, seed=index, finished=index % 2 == 0)
        (folder / "episodes.csv").hardlink_to(episodes)


def main(args: Args) -> None:
    if min(args.runs, args.repeats) < 1:
        sys.exit("error: --runs and --repeats must be at least 1")
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), args.runs)
        command = [sys.executable, "-m", "mmdqn_tools.status", folder]
        for _ in range(args.repeats):
            started = time.perf_counter()
            output = subprocess.check_output(command, cwd=ROOT, text=True)
            seconds.append(time.perf_counter() - started)
    print(output.splitlines()[-1])
    timing = f"{statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"
    print(f"{timing}, with the start-up, on {machine()}")


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
