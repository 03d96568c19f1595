"""Real processes are killed at chosen steps, and must end where an unbroken run does."""

import importlib
import json
import os
import resource
import signal
import subprocess
import tarfile
import time
from pathlib import Path

import psutil
import pytest
import torch
from support import PROCESSES, ROOT, command, contents, games, same_weights, scalars, slow, train, wait_for, weights

import dqn_atari
import mm_dqn_atari
import pqn_atari
from mmdqn_tools.evaluate import command as evaluate


def train_until(name, folder, flags, step, number, save_at, mid_write):
    """In a process group of its own: checkpoint at `save_at`, and signal the whole group at `step`."""
    os.setpgrp()
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    torch.set_num_threads(1)
    script = importlib.import_module(name)
    due = script.Run.checkpoint_if_due

    def die_mid_write(state, file):
        file.write(b"half a checkpoint")
        file.flush()
        os.killpg(0, number)

    def watch(run):
        if run.global_step == save_at:
            run.since_checkpoint.time -= 3600
        if run.global_step == step and mid_write:
            torch.save = die_mid_write
            run.since_checkpoint.time -= 3600
        elif run.global_step == step:
            run.writer.flush()
            os.killpg(0, number)
        due(run)

    script.Run.checkpoint_if_due = watch
    train(script, folder, **flags)


def kill(script, step, number, save_at=None, mid_write=False, **flags):
    arguments = (script.__name__, Path("broken").resolve(), flags, step, number, save_at, mid_write)
    process = PROCESSES.Process(target=train_until, args=arguments)
    process.start()
    process.join(120)
    assert process.exitcode == (-number if number == signal.SIGKILL else 128 + number)
    # TensorBoard orders its files by the second of their start. A real process takes longer than that to start.
    latest = max(int(path.name.split(".")[3]) for path in Path("broken").glob("events.out.tfevents.*"))
    wait_for(lambda: time.time() >= latest + 1)
    return torch.load("broken/checkpoint.pt", weights_only=True)["global_step"] if Path("broken/checkpoint.pt").exists() else 0


def assert_ends_as_an_unbroken_run(script, **flags):
    resumed, unbroken = train(script, "broken", **flags), train(script, "unbroken", **flags)
    assert same_weights(resumed, unbroken)
    assert games(unbroken)
    assert (resumed / "episodes.csv").read_bytes() == (unbroken / "episodes.csv").read_bytes()
    for tag in ["charts/episodic_return", "losses/td_loss"] + ["merge/older_share"] * (script is mm_dqn_atari):
        assert scalars(resumed, tag) == scalars(unbroken, tag)
    assert not list(resumed.glob("checkpoint*"))
    assert not list(resumed.glob("*.partial"))


def test_killed_four_times(distinct_script):
    script = distinct_script
    flags = dict(total_timesteps=256)
    assert kill(script, 16, signal.SIGINT, **flags) == 16  # before learning starts
    assert kill(script, 104, signal.SIGTERM, **flags) == 104  # with two of three copies
    assert kill(script, 232, signal.SIGKILL, save_at=128, **flags) == 128  # logs run past the checkpoint; the buffer wrapped
    assert kill(script, 240, signal.SIGKILL, save_at=200, mid_write=True, **flags) == 200
    assert_ends_as_an_unbroken_run(script, **flags)


@pytest.mark.parametrize(
    "script, signals",
    [(mm_dqn_atari, [signal.SIGUSR1]), slow(pqn_atari, [signal.SIGHUP, signal.SIGUSR2])],
    ids=["mm_dqn", "pqn"],
)
def test_killed_with_several_sticky_environments(script, signals):
    flags = dict(env_id="ALE/Breakout-v5", num_envs=2, total_timesteps=480, train_frequency=16, num_steps=24)
    flags |= dict(target_network_frequency=64)
    for step, number in zip((96, 144), signals, strict=False):
        assert kill(script, step, number, **flags) == step
    assert kill(script, 384, signal.SIGKILL, save_at=240, **flags) == 240
    assert_ends_as_an_unbroken_run(script, **flags)


@pytest.mark.parametrize("script", [dqn_atari, slow(pqn_atari)], ids=["dqn", "pqn"])
def test_killed_under_the_other_protocol(script):
    flags = dict(env_id="ALE/Breakout-v5", episodic_life=False, full_action_space=True, total_timesteps=400)
    flags |= dict(train_frequency=32, num_steps=40)
    assert kill(script, 120, signal.SIGTERM, **flags) == 120
    assert_ends_as_an_unbroken_run(script, **flags)
    assert weights("broken")[list(weights("broken"))[-1]].shape == (18,)


def test_killed_before_any_checkpoint():
    assert kill(dqn_atari, 250, signal.SIGKILL, total_timesteps=256) == 0
    assert_ends_as_an_unbroken_run(dqn_atari, total_timesteps=256)


def test_ctrl_c_on_the_command_line_and_a_second_process():
    flags = dict(total_timesteps=10**6, num_envs=2, track=True)
    process = subprocess.Popen(command(dqn_atari, "run", **flags), stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        wait_for(Path("run/episodes.csv").exists)
        children = psutil.Process(process.pid).children()
        with pytest.raises(SystemExit, match="another process"):
            train(dqn_atari, "run", **flags)
    finally:
        os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert "repeat the command with --run-dir run" in errors
    assert "Traceback" not in errors
    assert not psutil.wait_procs(children, timeout=30)[1]

    os.rename("run", "broken")
    step = torch.load("broken/checkpoint.pt", weights_only=True)["global_step"]
    assert kill(dqn_atari, step + 10, signal.SIGTERM, **flags) == step + 10
    wandb_ids = [folder.name.split("-")[-1] for folder in Path("broken/wandb").glob("offline-run-*")]
    assert wandb_ids == [json.loads(Path("broken/config.json").read_text())["id"]] * 2


@pytest.fixture
def stopped():
    kill(dqn_atari, 48, signal.SIGTERM)
    return Path("broken")


def test_a_finished_run_is_left_alone(capsys):
    before = contents(train(dqn_atari, "run", total_timesteps=40))
    assert contents(train(dqn_atari, "run", total_timesteps=40)) == before
    assert "already finished" in capsys.readouterr().out


@pytest.mark.parametrize("paused", [False, True])
def test_a_run_that_has_lost_its_checkpoint_is_refused(paused):
    if paused:
        train(dqn_atari, "broken", stop_at=48)
    else:
        kill(dqn_atari, 48, signal.SIGTERM)
    os.remove("broken/checkpoint.pt")
    before = contents("broken")
    with pytest.raises(SystemExit, match="reached step 48, but its checkpoint.pt is gone.*to start over"):
        train(dqn_atari, "broken")
    assert contents("broken") == before


def test_only_flags_that_leave_training_alone_may_change(stopped):
    before = contents(stopped)
    with pytest.raises(SystemExit, match=r"--seed 1 \(now 2\), --gamma 0.99 \(now 0.9\)"):
        train(dqn_atari, stopped, gamma=0.9, seed=2)
    with pytest.raises(SystemExit, match="a run of dqn_atari, not of mm_dqn_atari"):
        train(mm_dqn_atari, stopped)
    assert contents(stopped) == before
    assert (train(dqn_atari, stopped, checkpoint_minutes=5.0, exp_name="renamed") / "renamed.cleanrl_model").exists()


class RunsCode:
    def __reduce__(self):
        return os.mkdir, ("code-ran",)


def test_a_bad_checkpoint_is_named_and_left_untouched(stopped):
    path = stopped / "checkpoint.pt"
    good, state = path.read_bytes(), torch.load(path, weights_only=True)
    middle = len(good) // 2
    cases = [
        ("damaged", lambda: path.write_bytes(b"")),
        ("damaged", lambda: path.write_bytes(good[:middle])),
        ("checksum", lambda: path.write_bytes(good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :])),
        ("damaged", lambda: torch.save(state | {"rng": RunsCode()}, path)),
        ("format 4, newer", lambda: torch.save(state | {"format_version": 4}, path)),
        ("needs ale-py==0.1", lambda: torch.save(state | {"versions": {"ale-py": "0.1"}}, path)),
        ("config.json is damaged", lambda: (stopped / "config.json").write_text("{")),
    ]
    for message, damage in cases:
        damage()
        before = contents(stopped)
        with pytest.raises(SystemExit, match=message):
            train(dqn_atari, stopped)
        assert contents(stopped) == before
    assert not Path("code-ran").exists()


def test_a_failed_write_keeps_the_previous_checkpoint(stopped):
    before = (stopped / "checkpoint.pt").read_bytes()
    result = subprocess.run(
        command(dqn_atari, stopped, checkpoint_minutes=1e-6),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)),  # fails as a full disk does
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "File too large" in result.stderr
    assert "Traceback" not in result.stderr
    assert (stopped / "checkpoint.pt").read_bytes() == before
    assert not list(stopped.glob("*.partial"))


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_run_folder_of_an_earlier_format_resumes(script, number, capsys):
    with tarfile.open(ROOT / f"tests/fixtures/format_{number}.tar.xz") as archive:
        archive.extractall(members=[m for m in archive if m.name.split("/")[0] == script.__name__], filter="data")
    folder = Path(script.__name__)
    flags, logged = json.loads((folder / "config.json").read_text())["args"], games(folder)
    assert len(evaluate.evaluate(evaluate.Args(folder, games=1, epsilon=1))) == 1
    script.train(script.Args(**flags | {"stop_at": None}))
    assert "from step 240" in capsys.readouterr().out
    assert logged
    assert games(folder)[: len(logged)] == logged
    assert json.loads((folder / "config.json").read_text())["finished"]
