"""The arithmetic of the benchmarks, worked by hand from a made-up clock or made-up measurements."""

import json
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

import mm_dqn_atari
from benchmarks import harness, host, speed, step_profile, window
from benchmarks.harness import Contender, Measurement


class Clock:
    """Stands in for the module `time`, and moves only when it is told to."""

    def __init__(self):
        self.now = 100.0

    def perf_counter(self):
        return self.now

    def taking(self, seconds, function=lambda *_, **__: None):
        def slowed(*args, **kwargs):
            self.now += seconds
            return function(*args, **kwargs)

        return slowed


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in (step_profile, window):
        monkeypatch.setattr(module, "time", clock)
    for module in (speed, step_profile):
        monkeypatch.setattr(module, "machine", lambda: "a machine")
    return clock


def table_rows(capsys):
    return [line for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]


def test_a_window_times_whole_periods_after_the_warm_up_and_the_wait(clock, monkeypatch, capsys):
    """The warm-up is slow. After it, a step takes 1 ms and every thousandth 1 s more: 2,000 steps in 4 s."""
    monkeypatch.setenv("BENCHMARK_SECONDS", "2.5")
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(readline=clock.taking(60)))
    timer = window.Window(period=1000)
    for step in range(100, 5001, 100):
        clock.now += 7 if step <= 400 else 0.1 + (step % 1000 == 0)
        timer.reached(step)
    ready, result = (line.removeprefix(window.PREFIX) for line in capsys.readouterr().out.splitlines())
    assert ready == "ready"
    assert json.loads(result)["speed"] == pytest.approx(500)


def test_the_speeds_and_the_device_memory_of_copies_add_up(monkeypatch):
    python = Path("python").absolute()
    result = '{\\"speed\\": $BENCHMARK_SECONDS, \\"device\\": 1000}'
    python.write_text(f'#!/bin/sh\necho "{window.PREFIX}ready"\nread go\necho "{window.PREFIX}{result}"\nread never\n')
    python.chmod(0o755)
    monkeypatch.setattr(harness, "host_bytes", lambda processes: 7 * len(processes))
    assert harness.measure(Contender([], copies=3, python=str(python)), seconds=12.5) == Measurement(37.5, 21, 3000)


def test_a_ratio_of_speeds_is_the_median_of_each_rounds_own(clock, monkeypatch, capsys):
    """The rounds' ratios are 0.1, 0.8 and 0.5. Their mean is 0.47, and the ratio of the medians 0.4."""
    in_turn = [100, 1000, 400, 500, 1000, 2000]
    monkeypatch.setattr(harness, "measure", lambda *_: Measurement(in_turn.pop(0), 1e9, None))
    speed.main(speed.Args(repeats=3, only=("dqn_atari", "Stable-Baselines3 DQN")))
    assert "0.50 (0.10 to 0.80)" in capsys.readouterr().out


def test_the_hosts_cost_leaves_out_the_warm_up(capsys):
    """The warm-up takes 9 s and 700 kernels. Then a step of DQN takes 1 ms and 2 ms, and CleanRL's always 4 ms."""

    def totals(*seconds):
        return [Counter(step=1000 * n + 500, cpu_seconds=x, cudaLaunchKernel=3000 * n + 700) for n, x in enumerate(seconds)]

    host.print_results({"ours": totals(9, 10, 12), "theirs": totals(9, 13, 17)}, [("theirs", "ours")])
    _, ours, _, _, ratio = table_rows(capsys)
    assert "| 1500 (1000 to 2000) | 3.00 |" in ours
    assert "3.000 (2.000 to 4.000)" in ratio


def test_the_profile_divides_the_steps_after_the_warm_up_among_their_parts(clock, monkeypatch, capsys):
    """Eight steps, with two updates: 8 × (2 + 1 + 0.25 + 0.5) + 2 × (22 + 3) = 80 ms."""
    costs = {"policy": 2, "update": 22, "step": 1, "add": 0.25, "sample": 3, "merge_memory": 1000}
    timed = step_profile.timed

    def slowed_and_timed(owner, name, *label):
        function = getattr(owner, name)

        def slowed(first, *args):
            clock.now += costs[first.function.__name__ if name == "__call__" else name] / 1000
            return function(first, *args)

        monkeypatch.setattr(owner, name, slowed)  # which also takes the benchmark's timer off again
        timed(owner, name, *label)

    monkeypatch.setattr(step_profile, "timed", slowed_and_timed)
    monkeypatch.setattr(mm_dqn_atari.Run, "log_step", clock.taking(0.0005, mm_dqn_atari.Run.log_step))
    for name in ("resume", "checkpoint_if_due"):
        monkeypatch.setattr(mm_dqn_atari.Run, name, getattr(mm_dqn_atari.Run, name))
    step_profile.main(warm_up=8, steps=8)
    _, *rows = table_rows(capsys)
    assert rows[:2] == ["| update | 5.50 | 55% |", "| policy | 2.00 | 20% |"]
    assert sorted(rows[2:4]) == ["| emulator and preprocessing | 1.00 | 10% |", "| replay buffer | 1.00 | 10% |"]
    assert rows[4:] == ["| everything else | 0.50 | 5% |"]
