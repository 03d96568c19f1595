"""Each benchmark starts and ends at a tiny size. No test looks at how long anything took: see test_benchmark_figures.py."""

import re
from pathlib import Path

import pytest
import torch
from support import ROOT

from benchmarks import dqn_agreement, pqn_agreement, sharing, speed, status_speed
from mmdqn_tools import ALGORITHMS

LIGHT = "--buffer-size 2000 --batch-size 1 --train-frequency 500 --end-e 1"
PEER = ROOT / "tests/fixtures/peer"


def rows(text):
    return [line.split("|")[1].strip() for line in text.splitlines() if line.startswith("| ")]


@pytest.mark.slow
def test_speed(capsys):
    names = ("dqn_atari", "Stable-Baselines3 DQN")
    speed.main(speed.Args(repeats=1, seconds=0, only=names, flags=LIGHT))
    assert rows(capsys.readouterr().out) == ["Contender", *names, "Speed of", "dqn_atari", "Cost of", "dqn_atari"]


def test_the_cost_of_a_run_and_of_the_study(capsys):
    speed.print_costs({"CleanRL DQN": 1.0} | dict(zip(ALGORITHMS, [1000, 500, 250, 500, 2000], strict=True)))
    printed = capsys.readouterr().out
    assert rows(printed) == ["Cost of", *ALGORITHMS, "all five"]
    assert "| dqn_atari | 2.8 | 600 |" in printed
    assert "| all five | 26.4 | 5,700 |" in printed


def test_status_speed(capsys):
    status_speed.main(status_speed.Args(runs=4, repeats=1))
    assert re.search(r"(?s)2 finished.*\d s \(", capsys.readouterr().out)


@pytest.mark.slow
def test_sharing(capsys):
    sharing.main(sharing.Args(runs=(1,), repeats=1, seconds=0, flags=f"{LIGHT} --memory-size 2 --sensitivity-samples 2"))
    assert rows(capsys.readouterr().out) == ["Contender", "1 at a time"]


@pytest.mark.parametrize(
    "benchmark, size", [(dqn_agreement, dict(steps=24)), (pqn_agreement, dict(steps=16, num_steps=2))], ids=["dqn", "pqn"]
)
def test_agreement_with_a_plain_loop(benchmark, size, capsys):
    try:
        benchmark.main(PEER, **size)
    finally:
        torch.set_default_dtype(torch.float32)
    moved, apart = map(float, re.findall(r"(?:by|end) ([\d.e+-]+) ", capsys.readouterr().out))
    assert moved > 0.01
    assert apart < moved / 1000
    with pytest.raises(SystemExit, match="not a checkout of CleanRL"):
        benchmark.main(Path())
