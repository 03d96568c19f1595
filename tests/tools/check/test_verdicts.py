"""The short schedule, and the verdicts on made-up records."""

import dataclasses
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SCRIPTS

from mmdqn_tools.check.first_run import FirstRun
from mmdqn_tools.check.jobs import Plan, Subject
from mmdqn_tools.check.processes import Failure
from mmdqn_tools.check.properties import Check, judge
from mmdqn_tools.check.record import Moment, Record
from mmdqn_tools.check.schedule import Schedule, shorten

OWN_FLAGS = dict(
    num_envs=st.integers(1, 16),
    batch_size=st.integers(1, 256),
    learning_starts=st.integers(0, 2000),
    train_frequency=st.integers(1, 64),
    target_network_frequency=st.integers(1, 1000),
    memory_size=st.integers(1, 10),
    num_minibatches=st.integers(1, 8),
    start_e=st.floats(0.01, 1),
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from(SCRIPTS), st.fixed_dictionaries({}, optional=OWN_FLAGS))
def test_the_schedule_keeps_the_users_flags_and_meets_everything_before_the_pause(script, own):
    own = {name: value for name, value in own.items() if hasattr(script.Args, name)}
    schedule = shorten(vars(script.Args(**own)), set(own))
    assert not schedule.flags.keys() & own.keys()
    args = script.Args(**own, **schedule.flags)
    script.check_args(args)
    if hasattr(args, "num_steps"):
        rollout = args.num_envs * args.num_steps
        assert schedule.pause % rollout == 0
        assert 2 <= schedule.pause // rollout < args.total_timesteps // rollout
        return
    before, after = range(args.learning_starts + 1, schedule.pause), range(schedule.pause + 1, args.total_timesteps)
    assert args.buffer_size < schedule.pause
    assert sum(step % args.target_network_frequency == 0 for step in before) > getattr(args, "memory_size", 1)
    assert any(step % args.target_network_frequency == 0 for step in after)
    assert all(sum(step % args.train_frequency == 0 for step in steps) >= 5 for steps in (before, after))


def test_no_new_target_comes_between_the_updates_that_a_script_compares(replay_script):
    """Or a target that is replaced, which stops a long run, would pass as merely slow."""
    args = replay_script.Args(**shorten(vars(replay_script.Args()), set()).flags)
    updates = [step for step in range(args.learning_starts + 1, args.total_timesteps) if step % args.train_frequency == 0]
    assert all(step % args.target_network_frequency for step in range(updates[1], updates[2]))


def first_run(record, gpu=None):
    plan = Plan(Subject(Path("variant.py"), [], Path()), None, Schedule({}, 100, 60), "Pong", gpu, uses_graphs=True)
    return FirstRun(plan, "first", record)


@pytest.mark.parametrize(
    "change, missed",
    [
        ({}, []),
        ({"first_update": 60}, ["began to learn before the pause"]),
        ({"first_update": None}, ["began to learn before the pause"]),
        ({"episode_ends": [70]}, ["lost a life before the pause"]),
        ({"episode_ends": [10, 59]}, ["lost a life after the pause"]),
    ],
)
def test_what_a_run_missed_is_named(change, missed):
    record = Record(episode_ends=[10, 70], first_update=20)
    assert first_run(dataclasses.replace(record, **change)).missed() == missed


@pytest.mark.parametrize(
    "gpu, gap, holds",
    [(None, 0, True), (None, 1e-7, False), ("H100", 1e-7, True), ("H100", 1e-4, False), ("H100", np.nan, False)],
)
def test_only_real_graphs_may_round_differently(gpu, gap, holds, monkeypatch, capsys):
    graphed = Record(weights={"bias": np.array([0, gap])}, graphs={"update": True})
    monkeypatch.setattr(Check, "train", lambda *_, **__: graphed)
    check = Check(first_run(Record(weights={"bias": np.zeros(2)}), gpu), Path())
    check.is_repeatable = True
    assert judge("graphs", check.survives_graphs) == holds
    assert ("real graphs" if gpu else "a recorded model") in capsys.readouterr().out


@pytest.mark.parametrize("bias, verdict", [(0, "slow"), (1, "FAILED")])
def test_a_function_that_runs_directly_is_slow_as_long_as_it_is_right(bias, verdict, monkeypatch, capsys):
    graphed = Record(weights={"bias": np.full(2, bias)}, graphs={"update": False}, obstacles={"update": "it reads a value"})
    monkeypatch.setattr(Check, "train", lambda *_, **__: graphed)
    check = Check(first_run(Record(weights={"bias": np.zeros(2)})), Path())
    check.is_repeatable = True
    assert judge("graphs", check.survives_graphs) == (verdict == "slow")
    output = capsys.readouterr().out
    assert output.startswith(verdict)
    assert ("it reads a value" in output) == (verdict == "slow")
    assert "seldom" not in output


def test_a_difference_that_has_not_reached_the_weights_counts(monkeypatch):
    def record(*checksums):
        return Record({Moment(step, "the actions"): checksum for step, checksum in enumerate(checksums, start=1)})

    monkeypatch.setattr(Check, "train", lambda *_, **__: record(5, 7))
    verdict = Check(first_run(record(5, 6)), Path()).repeats()
    assert verdict.word == "FAILED"
    assert "after 2 steps, in the actions" in verdict.reason


def test_a_real_capture_that_refuses_an_optimiser_gets_the_optimisers_cure(monkeypatch):
    """The error is PyTorch's own, from an optimiser that is told that a capture is under way."""
    optimizer = torch.optim.RMSprop([torch.zeros(1, requires_grad=True)])
    stream = SimpleNamespace(is_capturing=lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", lambda: stream)
    with pytest.raises(RuntimeError) as refusal:
        optimizer.step()

    monkeypatch.setattr(Check, "train", Mock(side_effect=Failure(str(refusal.value))))
    verdict = Check(first_run(Record(), "H100"), Path()).survives_graphs()
    assert verdict.reason.endswith('Fix: give the optimiser capturable=device.type == "cuda".')
    assert ".item()" not in verdict.reason
