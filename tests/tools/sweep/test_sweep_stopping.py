"""Pausing a sweep at a step, and stopping it with a signal."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, wait_for
from sweep_support import STAND_IN, events, release, stand_in_job, status_of

from mmdqn_tools.sweep import local
from mmdqn_tools.sweep.progress import Progress

TINY = "--no-cuda --buffer-size 100 --batch-size 2 --learning-starts 50 --train-frequency 50 --total-timesteps 120"


@pytest.fixture
def sweep(capsys):
    def run(words):
        assert status_of(f"--out out --games Pong {words}") == 0
        return capsys.readouterr().out

    return run


def test_a_paused_run_is_left_alone(sweep):
    run = '--seeds 1 --variants "Ann\'s 50%, slow: dqn_atari --tau 0.5"'
    folder = Path("out/PongNoFrameskip-v4__Ann's 50%, slow__1")
    printed = sweep(f"{run} --stop-at 70 -- {TINY}")
    assert f"paused   {folder.name} (1 of 1)" in printed
    assert "without --stop-at" in printed
    for words in (f"--stop-at 70 -- {TINY}", f"-- {TINY} --stop-at=60"):
        assert sweep(f"{run} {words}") == "# 1 run(s): 0 already finished, 1 paused, 0 to do.\n"
    assert "100 steps in total, of which 30 remain" in sweep(f"{run} --stop-at 100 --dry-run -- {TINY}")
    assert "120 steps in total, of which 50 remain" in sweep(f"{run} --dry-run -- {TINY}")
    assert (folder / "train.log").read_text().count("Training") == 1


def test_a_later_stop_or_none_continues_a_paused_run(sweep):
    release()
    run = f"--seeds 1 --algorithms {shlex.quote(STAND_IN)}"
    for stop, outcome in (("--stop-at 50", "paused  "), ("--stop-at 50", "0 to do"), ("--stop-at 60", "paused  ")):
        assert outcome in sweep(f"{run} {stop}")
    assert "finished Pong" in sweep(run)
    assert sorted(events()) == ["end 1"] * 3 + ["start 1"] * 3


def test_only_a_checkpoint_at_or_past_an_early_stop_is_a_pause():
    def job(stop_at):
        return stand_in_job(stop_at)

    first = job(50)
    first.folder.mkdir(parents=True)
    config = {"format_version": 1, "script": "", "args": first.settings, "finished": False}
    first.checkpoint.touch()
    (first.folder / "config.json").write_text(json.dumps(config))  # as the first format wrote it
    assert not first.paused()
    (first.folder / "config.json").write_text(json.dumps(config | {"global_step": 60}))
    assert [job(stop_at).paused() for stop_at in (50, 60, 61)] == [True, True, False]
    assert [Progress([job(stop_at)]).steps[first.folder] for stop_at in (50, 80)] == [50, 60]
    (first.folder / "config.json").write_text(json.dumps(config | {"global_step": 100}))
    assert not job(100).paused()  # the last step: the run has yet to finish
    first.checkpoint.unlink()
    assert not first.paused()


def test_the_totals_of_a_dry_run(sweep):
    whole = sweep("--algorithms mm_dqn_atari pqn_atari --dry-run -- --save-every 3000000")
    assert "80,000,000 steps in total." in whole
    assert "up to 2.0 GB" in whole
    assert "paused" not in whole
    assert "final models: up to 0.06 GB" in whole  # 8 of 7.2 MB
    assert "snapshots: up to 1.50 GB" in whole  # 4 seeds, 4 files each, of 12 networks and of 1
    assert sweep("--algorithms mm_dqn_atari pqn_atari --dry-run --stop-at 20000000").count("80,000,000 steps in") == 1
    paused = sweep("--algorithms mm_dqn_atari --dry-run --stop-at 500000 -- --save-every 200000")
    assert paused.count("--stop-at 500000") == 4
    assert "2,000,000 steps in total." in paused
    assert "final" not in paused
    assert "4 paused run(s) keep up to 2.2 GB" in paused
    assert "up to 2.7 GB" in paused  # 0.54 GB each, and one replaced
    assert "snapshots: up to 0.69 GB" in paused


@pytest.mark.parametrize(
    "words, cause",
    [
        ("--stop-at 0", "--stop-at must be at least 1"),
        ("--stop-at 5 -- --stop_at=6", "both before and after"),
        ("--stop-at 5 --algorithms dqn_atari old.py", "old has no --stop-at"),
    ],
)
def test_a_bad_stop_starts_nothing(sweep, words, cause):
    Path("old.py").write_text(Path(STAND_IN).read_text().replace("    stop_at: int | None = None\n", ""))
    with pytest.raises(SystemExit, match=cause):
        sweep(f"--dry-run {words}")


@pytest.mark.parametrize("runs_hear_it_too", [False, True])
def test_sigusr1_stops_the_sweep_as_sigterm_does(monkeypatch, capsys, runs_hear_it_too):
    processes = []

    def start(*arguments, start=local.Process, **options):
        processes.append(start(*arguments, **options))
        wait_for(events)
        if runs_hear_it_too:
            processes[0].child.send_signal(signal.SIGUSR1)
            processes[0].child.wait()
        signal.raise_signal(signal.SIGUSR1)
        return processes[0]

    monkeypatch.setattr(local, "Process", start)
    assert status_of(["--out", "out", "--games", "Pong", "--algorithms", STAND_IN, "--parallel", "1"]) == 128 + signal.SIGUSR1
    assert sorted(events()) == ["saved 1", "start 1"]
    assert "stopped  Pong" in capsys.readouterr().out


def test_runs_checkpoint_when_the_terminal_goes_away():
    terminal, sweep_s_end = pty.openpty()
    words = ["--out", Path("out").resolve(), "--games", "Pong", "--algorithms", STAND_IN, "--parallel", "2"]
    process = subprocess.Popen(
        [sys.executable, "-m", "mmdqn_tools.sweep", *words, "--", "--saving-seconds", "1"],
        cwd=ROOT,
        preexec_fn=lambda: (os.login_tty(sweep_s_end), signal.signal(signal.SIGHUP, signal.SIG_DFL)),
    )
    os.close(sweep_s_end)
    try:
        wait_for(lambda: len(events()) == 2)
    finally:
        os.close(terminal)  # the kernel sends SIGHUP, and every later write fails
    assert process.wait(timeout=120) == 128 + signal.SIGHUP
    assert sorted(events()) == ["saved 1", "saved 2", "start 1", "start 2"]
