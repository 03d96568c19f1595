"""What the benchmarks measure is what their pages say: the threads of a plain start, real frames, a full memory."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, train

import dqn_atari
import mm_dqn_atari
from benchmarks import checkpoint, frames, harness, host, report_speed, steady_state


def test_a_contender_does_not_inherit_this_process_settings_of_threads(monkeypatch):
    """Importing one of our scripts sets OMP_WAIT_POLICY here, which a peer's users would not have."""
    monkeypatch.setenv("OMP_WAIT_POLICY", "PASSIVE")
    python = Path("python").absolute()
    python.write_text(f'#!/bin/sh\necho "{harness.PREFIX}$OMP_WAIT_POLICY,$OMP_NUM_THREADS"\nread never\n')
    python.chmod(0o755)
    with harness.started(harness.Contender([], python=str(python))) as process:
        assert harness.answer(process) == ",\n"


def test_our_script_is_the_first_to_import_pytorch():
    """Only then does its setting of the threads take effect, as it does for its users."""
    Path("script.py").write_text("import sys\nsys.exit(f'loaded: {\"torch\" in sys.modules}')\n")
    command = [sys.executable, "-m", "benchmarks.contender", "ours", Path("script.py").absolute()]
    assert subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stderr == "loaded: False\n"


def test_a_late_start_has_every_copy_and_a_buffer_full_of_the_games_frames(monkeypatch):
    frames.record(Path("frames.zst"), 250)
    monkeypatch.setattr(mm_dqn_atari.Run, "resume", mm_dqn_atari.Run.resume)  # so that it is put back
    buffers = []

    def fill(rb):
        frames.fill(Path("frames.zst"), rb)
        buffers.append((rb.count, rb.frames[:, 0].numpy().copy()))

    steady_state.start_late(mm_dqn_atari, fill)
    run = train(mm_dqn_atari, "run", buffer_size=250, stop_at=1)
    assert len(torch.load(run / "checkpoint.pt")["memory"]) == 3
    [(count, stored)] = buffers
    assert count == 250
    with dqn_atari.make_env("SeaquestNoFrameskip-v4", 1, 0, False, "")() as env:
        obs, _ = env.reset(seed=1)
        for frame in stored:
            np.testing.assert_array_equal(frame, obs[-1])
            obs, _, terminated, truncated, _ = env.step(env.action_space.sample())
            if terminated or truncated:
                obs, _ = env.reset()


@pytest.mark.slow
def test_two_copies_of_a_script_save_and_load_in_turns(capsys):
    other = Path(shutil.copy(mm_dqn_atari.__file__, "."))
    checkpoint.main(checkpoint.Args((other,), rounds=1, buffer_size=1000, memory_size=1, frames_dir=Path()))
    printed = capsys.readouterr()
    assert re.findall(r"round (\d): (.*):", printed.err) == [
        (number, str(path)) for number in "01" for path in (ROOT / "mm_dqn_atari.py", other.absolute())
    ]
    megabytes = [int(size) for size in re.findall(r"\.py \| (\d+) \|", printed.out)]
    assert megabytes == [pytest.approx(35, abs=2)] * 2  # the two networks, Adam's two moments and one copy, at 7 MB each


@pytest.mark.slow
def test_the_report_is_timed_on_a_generated_study(capsys):
    report_speed.main(report_speed.Args(game_length=500_000, games=2))
    assert float(re.search(r"([\d.]+) GB at the peak", capsys.readouterr().out)[1]) > 0


@pytest.mark.parametrize(
    "flags, cause",
    [(dict(only=("pong",)), "no script .*pong.py"), (dict(rounds=0), "--rounds"), (dict(cleanrl=Path()), "checkout")],
)
def test_the_hosts_benchmark_names_a_bad_flag_before_it_installs_anything(flags, cause):
    with pytest.raises(SystemExit, match=cause):
        host.main(host.Args(**flags))
