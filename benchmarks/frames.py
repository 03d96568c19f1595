"""Real frames for a replay buffer: one unbroken stretch of random play in Seaquest, so that none is a copy of another."""

from pathlib import Path
from typing import Any

import torch
import zstandard
from tqdm import trange

ENV_ID = "SeaquestNoFrameskip-v4"


def record(path: Path, steps: int) -> None:
    """Keep the frame that a script would store at each step, with uniformly random actions and seed 1."""
    from dqn_atari import make_env  # only here, as a process that is measured may import another checkout's

    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".partial")
    build_env = make_env(ENV_ID, seed=1, idx=0, capture_video=False, run_name="")
    with build_env() as env, zstandard.open(unfinished, "wb") as file:
        obs, _ = env.reset(seed=1)
        for _ in trange(steps, desc=f"Recording {path}", unit="step", disable=None):
            file.write(obs[-1].tobytes())
            obs, _, terminated, truncated, _ = env.step(env.action_space.sample())
            if terminated or truncated:
                obs, _ = env.reset()
    unfinished.replace(path)


def fill(path: Path, rb: Any) -> None:
    """A few frames at a time, which adds nothing to the peak of memory. The actions and rewards stay 0."""
    with zstandard.open(path, "rb") as file:
        for chunk in rb.frames.split(100):
            data = bytearray(file.read(chunk.numel()))
            frames = torch.frombuffer(data, dtype=torch.uint8)
            chunk.copy_(frames.view(chunk.shape))
    rb.steps[:] = 0
    rb.count = rb.rows
