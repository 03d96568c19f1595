"""Small runs of the real scripts, and readers for what they leave behind."""

import csv
import dataclasses
import hashlib
import json
import multiprocessing
import sys
import time
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import averaged_dqn_atari
import dqn_atari
import dqn_atari_layernorm
import mm_dqn_atari
import pqn_atari
from mmdqn_tools.scripts import import_script

ROOT = Path(__file__).resolve().parents[1]
REPLAY_SCRIPTS = [dqn_atari, dqn_atari_layernorm, averaged_dqn_atari, mm_dqn_atari]
SCRIPTS = [*REPLAY_SCRIPTS, pqn_atari]
PROCESSES = multiprocessing.get_context("forkserver")  # a fresh process without the seconds of importing torch
PROCESSES.set_forkserver_preload(  # only installed packages: the server does not get our sys.path
    "torch._dynamo torch.utils.tensorboard tensorboard.backend.event_processing.event_accumulator "
    "ale_py cv2 gymnasium imageio.v2 psutil pytest scipy.stats tyro".split()
)
SMALL = dict(
    cuda=False,
    save_model=True,
    total_timesteps=192,
    exploration_fraction=0.8,
    end_e=0.5,
    num_envs=1,
    buffer_size=96,
    batch_size=4,
    learning_starts=32,
    train_frequency=8,
    target_network_frequency=32,
    memory_size=3,
    sensitivity_samples=2,
    num_steps=8,
    num_minibatches=2,
    update_epochs=1,
)


def slow(*values):
    """A case of a parametrised test that only `make test-slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow)


def small_flags(script, run_dir, **overrides):
    """Flags for a run of a second or two. Those that the script does not have are dropped."""
    flags = SMALL | overrides | {"run_dir": str(run_dir)}
    known = {field.name for field in dataclasses.fields(script.Args)}
    unknown = set(flags) - known - {field.name for module in SCRIPTS for field in dataclasses.fields(module.Args)}
    assert not unknown
    return {name: value for name, value in flags.items() if name in known}


def train(script, run_dir, **overrides):
    script.train(script.Args(**small_flags(script, run_dir, **overrides)))
    return Path(run_dir)


def command(script, run_dir, **overrides):
    words = [sys.executable, script.__file__]
    for name, value in small_flags(script, run_dir, **overrides).items():
        flag = name.replace("_", "-")
        words += [f"--{'' if value else 'no-'}{flag}"] if isinstance(value, bool) else [f"--{flag}={value}"]
    return words


def weights(run_dir):
    (path,) = Path(run_dir).glob("*.cleanrl_model")
    return torch.load(path, weights_only=True)


def same_weights(first, second):
    first, second = weights(first), weights(second)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def games(run_dir):
    with open(Path(run_dir) / "episodes.csv") as file:
        rows = list(csv.DictReader(file))
    return [(int(row["global_step"]), float(row["episodic_return"]), int(row["episodic_length"])) for row in rows]


def scalars(run_dir, tag):
    events = EventAccumulator(str(run_dir), size_guidance={"scalars": 0}).Reload()
    return [(event.step, event.value) for event in events.Scalars(tag)]


def limit_frames(monkeypatch, game, frames):
    monkeypatch.setitem(gym.registry[f"ALE/{game}-v5"].kwargs, "max_num_frames_per_episode", frames)


def edited(script, name, *replacements):
    """A copy of the script in the current folder, with each (old, new) replaced as a researcher would."""
    text = Path(script.__file__).read_text()
    for old, new in replacements:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    Path(f"{name}.py").write_text(text)
    return import_script(Path(f"{name}.py").resolve())


def config(run_dir):
    return json.loads((Path(run_dir) / "config.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_a_pause_changes_nothing(script, stop_at=96, **flags):
    """Return the unbroken run."""
    unbroken = train(script, "unbroken", **flags)
    assert config(train(script, "paused", stop_at=stop_at, **flags))["paused"]
    continued = train(script, "paused", **flags)
    assert same_weights(unbroken, continued)
    assert (unbroken / "episodes.csv").read_bytes() == (continued / "episodes.csv").read_bytes()
    return unbroken


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def file_hash(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]
