"""Each figure that a benchmark prints, worked by hand from a made-up clock or made-up measurements."""

import contextlib
import json
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pandas as pd
import pytest
import torch
from support import ROOT
from torch.utils.tensorboard import SummaryWriter

import dqn_atari
import mm_dqn_atari
import pqn_atari
from benchmarks import (
    checkpoint,
    contender,
    dqn_agreement,
    harness,
    merge_effect,
    pqn_agreement,
    report_speed,
    sharing,
    speed,
    steady_state,
    step_profile,
    window,
)
from benchmarks.harness import Contender, Measurement

PEER = ROOT / "tests/fixtures/peer"
PEAK_UNIT = 1 if sys.platform == "darwin" else 1024  # bytes in one of ru_maxrss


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
    for module in (checkpoint, report_speed, step_profile, window):
        monkeypatch.setattr(module, "time", clock)
    for module in (harness, sharing, speed, step_profile):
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
    assert ready == "ready" and json.loads(result)["speed"] == pytest.approx(500)


def test_a_step_of_the_bare_emulator_is_four_frames():
    with mock.patch("ale_py.ALEInterface") as interface, mock.patch.object(contender, "Window") as timer:
        interface().getMinimalActionSet.return_value = [0, 1]
        timer().reached.side_effect = [None, KeyboardInterrupt]
        with pytest.raises(KeyboardInterrupt):
            contender.emulator("breakout")
    assert timer().reached.call_args_list == [mock.call(100), mock.call(200)] and interface().act.call_count == 800


@pytest.mark.parametrize("name, period", [("mm_dqn_atari", 1000), ("pqn_atari", 1)])
def test_a_script_is_timed_by_its_steps_over_whole_target_updates(name, period):
    with mock.patch.object(SummaryWriter, "add_scalar"), mock.patch.object(contender, "Window") as timer:
        contender.watch_logs(name)
        SummaryWriter.add_scalar(None, "losses/td_loss", 0.5, 100)
        SummaryWriter.add_scalar(None, "charts/SPS", 77, 200)
    assert timer.mock_calls == [mock.call(period=period), mock.call().reached(200)]


def test_the_speeds_and_the_device_memory_of_copies_add_up(monkeypatch):
    python = Path("python").absolute()
    result = '{\\"speed\\": $BENCHMARK_SECONDS, \\"device\\": 1000}'
    python.write_text(f'#!/bin/sh\necho "{window.PREFIX}ready"\nread go\necho "{window.PREFIX}{result}"\nread never\n')
    python.chmod(0o755)
    monkeypatch.setattr(harness, "host_bytes", lambda processes: 7 * len(processes))
    assert harness.measure(Contender([], copies=3, python=str(python)), seconds=12.5) == Measurement(37.5, 21, 3000)


def test_host_memory_covers_the_children_and_counts_a_shared_page_once(monkeypatch):
    def process(own, children=()):
        memory = SimpleNamespace(pss=own, rss=1000)
        return SimpleNamespace(memory_full_info=lambda: memory, children=lambda recursive: children if recursive else [])

    monkeypatch.setattr(harness.psutil, "Process", {1: process(1, [process(2), process(4)]), 2: process(8)}.get)
    assert harness.host_bytes([SimpleNamespace(pid=1), SimpleNamespace(pid=2)]) == 15


def test_a_ratio_is_the_median_of_each_rounds_own(clock, monkeypatch, capsys):
    """The rounds' ratios are 0.1, 0.8 and 0.5. Their mean is 0.47, and the ratio of the medians 0.4."""
    emulator = [Measurement(value, 50_000_000, None) for value in (1000, 500, 2000)]
    dqn = [Measurement(100, 1e9, 4e9), Measurement(400, 3e9, 5e9), Measurement(1000, 2e9, 6e9)]
    in_turn = [each for pair in zip(emulator, dqn, strict=True) for each in pair]
    monkeypatch.setattr(harness, "measure", lambda *_: in_turn.pop(0))
    speed.main(speed.Args(repeats=3, only=("bare emulator", "dqn_atari")))
    _, first, second, _, ratio, _, cost = table_rows(capsys)
    assert first == "| bare emulator | 1000 (500 to 2000) | 0.05 |  |"
    assert second == "| dqn_atari | 400 (100 to 1000) | 3.00 | 6.00 |"
    assert ratio == "| dqn_atari | bare emulator | 0.50 (0.10 to 0.80) |"
    assert cost == "| dqn_atari | 6.9 | 1,500 |"


def test_each_row_of_sharing_is_of_that_many_runs_with_their_share_of_the_cores(clock, monkeypatch, capsys):
    def measure(runs, seconds):
        return Measurement(100 * runs.copies + int(runs.environment["OMP_NUM_THREADS"]), 1e9, None)

    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(sharing, "usable_cores", lambda: 8)
    monkeypatch.setattr(sharing, "visible_gpus", lambda: [])
    monkeypatch.setattr(harness, "measure", measure)
    sharing.main(sharing.Args(runs=(2, 4), repeats=1))
    assert table_rows(capsys)[1:] == [
        "| 2 at a time | 204 (204 to 204) | 1.00 |  |",
        "| 4 at a time | 402 (402 to 402) | 1.00 |  |",
    ]


def test_a_late_start_has_every_copy_and_a_full_buffer():
    class Run:
        global_step = 0
        args = SimpleNamespace(memory_size=3)
        resume = lambda *_, **__: contextlib.nullcontext()  # noqa: E731

    rb, memory = dqn_atari.ReplayBuffer(1200, 1, torch.device("cpu")), []
    rb.frames.zero_()
    steady_state.start_late(SimpleNamespace(Run=Run), full_buffer=True)
    with Run().resume(q_network=torch.nn.Linear(1, 1), memory=memory, rb=rb):
        assert len({copy["weight"].data_ptr() for copy in memory}) == 3
        assert sum(map(len, rb.state_dict()["frames"])) == 1200 and rb.frames.flatten(1).any(dim=1).all()


def test_a_checkpoints_seconds_size_and_peak(clock, monkeypatch, capsys):
    monkeypatch.setattr(mm_dqn_atari.Run, "save", clock.taking(2.5))
    monkeypatch.setattr(checkpoint.resource, "getrusage", lambda _: SimpleNamespace(ru_maxrss=8e9 / PEAK_UNIT))
    checkpoint.timed("save")
    mm_dqn_atari.Run.save(SimpleNamespace(checkpoint=SimpleNamespace(stat=lambda: SimpleNamespace(st_size=7.06e9))))
    assert capsys.readouterr().out == "save: 2.5 s, 7.06 GB on disk, peak memory of the process 8.00 GB\n"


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


def test_the_merge_is_measured_on_next_states_that_are_not_terminal(monkeypatch):
    def sample(size, rng):
        numbers = torch.arange(size)
        return dqn_atari.Batch(numbers, None, None, numbers + 10, dones=numbers % 2)

    rb = SimpleNamespace(sample=sample, load_state_dict=lambda _: None)
    args = mm_dqn_atari.Args(sensitivity_samples=5)
    agent = SimpleNamespace(script=SimpleNamespace(ReplayBuffer=lambda *_: rb), args=args, saved={"rb": 0, "memory": [0, 0]})
    monkeypatch.setattr(merge_effect, "load_agent", lambda _: agent)
    with mock.patch.object(merge_effect, "print_readings") as print_readings:
        merge_effect.main(merge_effect.Args(Path(), draws=2, states=3))
    _, states, samples = print_readings.call_args.args
    assert states.tolist() == [0, 1, 2] and [each.tolist() for each in samples] == [[10, 12, 14]] * 2


def test_the_distances_between_two_pqns(monkeypatch, capsys):
    monkeypatch.setattr(pqn_atari, "train", lambda _: torch.save({"w": torch.tensor([4.0, 5])}, "pqn_atari.cleanrl_model"))
    monkeypatch.setattr(pqn_agreement, "train_cleanrl", lambda *_: (torch.tensor([6.0, 13]), torch.ones(2)))
    pqn_agreement.main(PEER)
    assert capsys.readouterr().out == "Training moves CleanRL's weights by 13 (Euclidean).\nOurs end 5 from them.\n"


def test_the_distances_between_two_dqns(monkeypatch, capsys):
    """Two steps make no update, so our model holds the initial weights. Then each side's last two are moved."""
    train_ours, initial = dqn_atari.train, []

    def moved(first, second):
        return torch.cat([initial[0][:-2], initial[0][-2:] + torch.tensor([first, second])])

    def train_and_move(args):
        train_ours(args)
        initial.append(torch.cat([value.flatten() for value in torch.load("dqn_atari.cleanrl_model").values()]))
        torch.save({"all": moved(2, 8)}, "dqn_atari.cleanrl_model")

    monkeypatch.setattr(dqn_atari, "train", train_and_move)
    monkeypatch.setattr(dqn_agreement, "train_cleanrl", lambda *_: moved(5, 12))
    try:
        dqn_agreement.main(PEER, steps=2)
    finally:
        torch.set_default_dtype(torch.float32)
    assert capsys.readouterr().out.endswith("weights by 13 (Euclidean).\nOurs end 5 from them.\n")


def test_the_reports_cost_is_of_its_process_alone_on_a_study_of_the_stated_size(clock, monkeypatch, capsys):
    usage, sizes = SimpleNamespace(ru_utime=10, ru_stime=1, ru_maxrss=0), []

    def report(command, **_):
        runs = Path(command[command.index("mmdqn_tools.report") + 1])
        sizes.extend(len(pd.read_csv(path)) for path in runs.glob("*/episodes.csv"))
        vars(usage).update(ru_utime=13, ru_stime=1.5, ru_maxrss=0.75e9 / PEAK_UNIT)

    monkeypatch.setattr(report_speed, "generate", clock.taking(60, report_speed.generate))
    monkeypatch.setattr(report_speed.subprocess, "run", clock.taking(4.2, report))
    monkeypatch.setattr(report_speed.resource, "getrusage", lambda _: SimpleNamespace(**vars(usage)))
    report_speed.main(report_speed.Args(game_length=500_000, games=2))
    assert capsys.readouterr().out == "4.2 s, 3.5 CPU-seconds and 0.75 GB at the peak on a machine\n"
    assert sizes == [20] * 40  # of 2 games, 5 algorithms and 4 seeds
