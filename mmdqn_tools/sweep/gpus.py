"""Ask each GPU whether PyTorch can use it, and how much memory it has free."""

import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dqn_atari

PROBE = "import torch, dqn_atari; dqn_atari.choose_device(dqn_atari.Args()); print(torch.cuda.mem_get_info()[0])"


def probe(gpu: str) -> int:
    """In a process that ends at once. CUDA in the sweep's own would hold memory, or all of an exclusive GPU, for days."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": gpu}
    scripts = Path(dqn_atari.__file__).parent
    result = subprocess.run([sys.executable, "-c", PROBE], cwd=scripts, env=environment, capture_output=True, text=True)
    if result.returncode:
        advice = "In a sweep, --no-cuda goes after --, and CUDA_VISIBLE_DEVICES can leave a GPU out."
        sys.exit(f"{result.stderr.strip()}\nerror: GPU {gpu} cannot be used, so no run was started. {advice}")
    return int(result.stdout.split()[-1])


def free_gpu_bytes(gpus: Sequence[str]) -> list[int]:
    """Exit if PyTorch cannot use one of them."""
    if not gpus:  # which is also what a build of PyTorch for the CPU says of a machine that has some
        dqn_atari.choose_device(dqn_atari.Args())
    with ThreadPoolExecutor() as pool:
        return list(pool.map(probe, gpus))
