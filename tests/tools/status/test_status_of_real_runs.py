"""`mmdqn status`, and the manual's TensorBoard command, on what the scripts and a sweep really write."""

import json
import os
import re
import shlex
import signal
import socket
import statistics
import subprocess
import sys
import tarfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
from support import ROOT, command, edited, games, scalars, train, wait_for

import dqn_atari
from mmdqn_tools.status import evidence
from mmdqn_tools.status.command import main


def status(capsys, folder):
    capsys.readouterr()
    main([str(folder), "--json"])
    return json.loads(capsys.readouterr().out)["runs"]


def test_format_1_shows_what_it_records(capsys, monkeypatch):
    with tarfile.open(ROOT / "tests/fixtures/format_1.tar.xz") as archive:
        archive.extractall("study", filter="data")
    folder = Path("study/dqn_atari")
    (folder / "train.log").write_text("Traceback (most recent call last):\nZeroDivisionError: division by zero\n\n")
    assert [row["state"] for row in status(capsys, "study")] == ["silent"] * 5  # they trained on another machine

    monkeypatch.setattr(evidence.socket, "gethostname", lambda: "host")
    (row,) = status(capsys, folder)
    assert (row["state"], row["note"]) == ("stopped", "its log ends with: ZeroDivisionError: division by zero")
    assert (row["step"], row["total_steps"]) == (games(folder)[-1][0], 272)
    assert row["mean_return"] == statistics.mean(score for _, score, _ in games(folder))
    assert evidence.read_study(folder)[0].speed == scalars(folder, "charts/SPS")[-1][1]


def test_a_run_that_pauses_fails_and_finishes(capsys, monkeypatch):
    def summary():
        (row,) = status(capsys, "run")
        return row["state"], row["step"], row["note"]

    train(dqn_atari, "run", stop_at=16, total_timesteps=24)
    assert summary() == ("paused", 16, "")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(dqn_atari, "linear_schedule", lambda *_: 1 / 0)
        train(dqn_atari, "run", total_timesteps=24)
    assert summary() == ("failed", 16, "ZeroDivisionError('division by zero')")
    train(dqn_atari, "run", total_timesteps=24)
    assert summary() == ("finished", 24, "")


@pytest.mark.slow
def test_a_sweep_with_a_crash_and_a_kill(capsys):
    line = "            run.checkpoint_if_due()\n"
    faults = "            if run.episodes.rows:\n                time.sleep(600 * (args.seed != 3) / (args.seed - 1))\n"
    edited(dqn_atari, "faulty", (line, line + faults))  # seed 1 crashes, seed 3 finishes, and the others hang
    words = "--algorithms faulty.py --games Breakout --seeds 1 2 3 4 5 --parallel 1 --out study".split()
    flags = "--total-timesteps 400 --learning-starts 390 --buffer-size 400 --no-cuda".split()

    def states():
        return [row["state"] for row in status(capsys, "study")]

    def wait_for_a_game(seed):
        """Return the run's pid."""
        folder = Path(f"study/BreakoutNoFrameskip-v4__faulty__{seed}")
        wait_for(lambda: (folder / "episodes.csv").exists() and games(folder))
        return int((folder / ".owner").read_text().split()[1])

    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen([sys.executable, "-m", "mmdqn_tools.sweep", *words, "--", *flags], env=environment) as sweep:
        pid = None
        try:
            pid = wait_for_a_game(2)
            assert states() == ["failed", "running", "not started", "not started", "not started"]
            os.kill(pid, signal.SIGKILL)
            pid = wait_for_a_game(4)
        finally:
            sweep.kill()  # so that nobody is left to say why the next run ends
            if pid:
                os.kill(pid, signal.SIGKILL)
    wait_for(lambda: "running" not in states(), 5)
    crashed, killed, finished, *_ = status(capsys, "study")
    assert states() == ["failed", "failed", "finished", "killed", "not started"]
    assert "ZeroDivisionError" in crashed["note"]
    assert "ZeroDivisionError" in Path(crashed["log"]).read_text()
    assert "SIGKILL" in killed["note"]
    assert finished["step"] == 400
    assert finished["mean_return"] == statistics.mean(score for _, score, _ in games(finished["folder"]))


@pytest.mark.slow
def test_the_manuals_tensorboard_shows_each_step_once():
    folder = Path("runs/study/run")
    flags = dict(total_timesteps=100_000, learning_starts=99_000)
    train(dqn_atari, folder, stop_at=500, **flags)
    with subprocess.Popen(command(dqn_atari, folder, **flags)) as process:
        try:
            wait_for(lambda: scalars(folder, "charts/episodic_return")[-1][0] > 2000)
        finally:
            process.kill()
    train(dqn_atari, folder, stop_at=510, **flags)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = shlex.split(re.search(r"(?m)^tensorboard (.*)", (ROOT / "docs/status.md").read_text())[1])
    address = f"http://127.0.0.1:{port}/data/plugin/scalars/scalars?run=run&tag=charts/episodic_return"

    def shown_steps():
        with suppress(OSError), urllib.request.urlopen(address) as answer:
            return [step for _, step, _ in json.load(answer)]

    with subprocess.Popen([sys.executable, "-m", "tensorboard.main", *words, "--host=127.0.0.1", f"--port={port}"]) as board:
        try:
            wait_for(shown_steps)
            time.sleep(3)  # for it to read all three event files
            assert shown_steps() == [step for step, _, _ in games(folder)]
        finally:
            board.terminate()
