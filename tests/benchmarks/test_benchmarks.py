"""Each benchmark starts and ends at a tiny size. No test looks at how long anything took: see test_benchmark_figures.py."""

import re
from pathlib import Path

import pytest
import torch
from report_support import write_run
from support import ROOT, train

import mm_dqn_atari
from benchmarks import checkpoint, controls, curves, dqn_agreement, merge_effect, pqn_agreement, sharing, speed, status_speed
from mmdqn_tools import ALGORITHMS
from mmdqn_tools.report.read.folders import read_folders

LIGHT = "--buffer-size 2000 --batch-size 1 --train-frequency 500 --end-e 1"
PEER = ROOT / "tests/fixtures/peer"


def rows(text):
    return [line.split("|")[1].strip() for line in text.splitlines() if line.startswith("| ")]


def test_every_benchmark_has_a_test():
    commands = {path.stem for path in ROOT.glob("benchmarks/*.py") if "tyro.cli(" in path.read_text()}
    tested = {"checkpoint", "curves", "dqn_agreement", "merge_effect", "pqn_agreement", "sharing", "speed", "step_profile"}
    tested |= {"controls", "status_speed", "host", "report_speed"}  # the last two in other files
    assert commands - {"contender"} == tested


@pytest.mark.slow
def test_speed(capsys):
    names = ("bare emulator", "dqn_atari", "Stable-Baselines3 DQN")
    speed.main(speed.Args(repeats=1, seconds=0, only=names, flags=LIGHT))
    assert rows(capsys.readouterr().out) == ["Contender", *names, "Speed of", *["dqn_atari"] * 2, "Cost of", "dqn_atari"]


def test_the_cost_of_a_run_and_of_the_study(capsys):
    speed.print_costs({"bare emulator": 1.0} | dict(zip(ALGORITHMS, [1000, 500, 250, 500, 2000], strict=True)))
    printed = capsys.readouterr().out
    assert rows(printed) == ["Cost of", *ALGORITHMS, "all five"]
    assert "| dqn_atari | 2.8 | 600 |" in printed and "| all five | 26.4 | 5,700 |" in printed


def test_curves_cover_each_run_as_far_as_it_has_come(capsys):
    games = [(100, -21), (200, -20), (300, 4), (400, 11)]
    write_run("a", games, algorithm="mm_dqn_atari", finished=False, global_step=450, count=4)
    write_run("b", games[:3], 300, count=3)
    write_run("other game", games, 400, game="Breakout", count=4)
    curves.main(curves.Args(Path("runs"), last=2, figure=Path("curves.png")))
    printed = capsys.readouterr().out.splitlines()[2:]
    assert printed == ["| DQN | 1 | 300 | -8.0 | 0.12 |", "| MM-DQN | 1 | 450 of 1,000 | 7.5 | 0.12 |"]
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")
    (line,) = curves.draw(read_folders(Path("runs/a"), []), "Pong", 2).axes[0].lines
    assert line.get_xydata().tolist() == [[100, -21], [200, -20.5], [300, -8], [400, 7.5]]
    with pytest.raises(SystemExit, match="has logged a game of Qbert"):
        curves.main(curves.Args(Path("runs"), game="qbert"))


def test_controls_give_each_seeds_late_means_and_its_shift_once_the_memory_is_full(capsys):
    flags = {"learning_starts": 100, "target_network_frequency": 100, "memory_size": 3}
    header = "global_step,predicted_q,realised_return,overestimation,action_gap,target_gap,target_disagreement,target_age"
    for seed in (2, 1):
        folder = write_run(str(seed), [(500, 99), (800, seed), (1000, 3)], algorithm="mm_dqn_atari", seed=seed, args=flags)
        rows = ["300,,,9,,9,,9,0", "400,,,9,,1,,9,0.5", f"800,,,{seed},,-2,,1,0", "900,,,2,,1,,2,2", "1000,,,9,,-1,,9,0"]
        (folder / "diagnostics.csv").write_text("\n".join([f"{header},newest_gap", *rows]))
    write_run("plain", [(1000, -7)])
    controls.main(controls.Args(Path("runs"), ("dqn_atari", "mm_dqn_atari"), "Pong", final_window=300))
    assert capsys.readouterr().out.splitlines()[2:] == [
        "| DQN | −7.0 | 0.12 | | | |",
        "| MM-DQN | 2.0, 2.5 | 0.12, 0.12 | 200, 200 | 1.50, 2.00 | −0.875, −0.875 |",
        "The shift of MM-DQN is negative in 6 of 8 snapshots.",
    ]
    with pytest.raises(SystemExit, match="no finished run of dqn_atari on Breakout"):
        controls.main(controls.Args(Path("runs"), ("dqn_atari",)))


def test_status_speed(capsys):
    status_speed.main(status_speed.Args(runs=4, repeats=1))
    assert re.search(r"(?s)2 finished.*\d s \(", capsys.readouterr().out)


@pytest.mark.slow
def test_sharing(capsys):
    sharing.main(sharing.Args(runs=(1,), repeats=1, seconds=0, flags=f"{LIGHT} --memory-size 2 --sensitivity-samples 2"))
    assert rows(capsys.readouterr().out) == ["Contender", "1 at a time"]


@pytest.mark.slow
def test_checkpoint(capfd):
    checkpoint.main(buffer_size=1000, memory_size=1, starts=2, batch_size=1)
    assert re.findall(r"(?m)^(\w+): .* GB on disk", capfd.readouterr().out) == ["save", "load", "save"]


def test_merge_effect(capsys):
    run = train(mm_dqn_atari, "run", stop_at=96)
    merge_effect.main(merge_effect.Args(run / "checkpoint.pt", draws=1, states=4))
    printed = capsys.readouterr().out
    assert len(rows(printed)) == 11 and printed.count("| 33.33 |") == 10  # uniform weights on two copies and the prior


def test_merge_effect_names_what_is_wrong_with_a_checkpoint():
    with pytest.raises(SystemExit, match="error: .*missing.pt"):
        merge_effect.main(merge_effect.Args(Path("missing.pt")))
    with pytest.raises(SystemExit, match="error: .*fewer than two of MM-DQN's copies"):
        merge_effect.main(merge_effect.Args(train(mm_dqn_atari, "run", stop_at=8) / "checkpoint.pt"))


@pytest.mark.parametrize(
    "benchmark, size", [(dqn_agreement, dict(steps=24)), (pqn_agreement, dict(steps=16, num_steps=2))], ids=["dqn", "pqn"]
)
def test_agreement_with_a_plain_loop(benchmark, size, capsys):
    try:
        benchmark.main(PEER, **size)
    finally:
        torch.set_default_dtype(torch.float32)
    moved, apart = map(float, re.findall(r"(?:by|end) ([\d.e+-]+) ", capsys.readouterr().out))
    assert moved > 0.01 and apart < moved / 1000
    with pytest.raises(SystemExit, match="not a checkout of CleanRL"):
        benchmark.main(Path())
