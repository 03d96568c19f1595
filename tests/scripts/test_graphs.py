"""Graphed training equals direct training: on a GPU, and anywhere under a model of graph capture."""

import copy
import signal
import warnings
from types import SimpleNamespace

import pytest
import torch
from support import same_weights, train, weights

import dqn_atari
from mmdqn_tools.check import recorded_graph


def train_with_a_stop(script, monkeypatch, **flags):
    """The graphs of the second half are captured after a restore."""
    log_step = script.Run.log_step

    def stop_halfway(run, infos):
        log_step(run, infos)
        if run.global_step == 96:
            run.stop_signal = signal.SIGTERM

    monkeypatch.setattr(script.Run, "log_step", stop_halfway)
    with pytest.raises(SystemExit):
        train(script, "graphed", **flags)
    return train(script, "graphed", **flags)


def test_recorded_training_equals_direct_training(distinct_script, monkeypatch, capsys):
    script = distinct_script
    monkeypatch.setattr(script.Graphed, "VERIFY_EVERY", 7)
    recorded_graph.optimizers_as_on_a_gpu(monkeypatch.setattr)
    direct = train(script, "direct")
    replays = record_graphs(monkeypatch)
    assert same_weights(direct, train_with_a_stop(script, monkeypatch))
    assert len(replays) > 30
    assert "without a CUDA graph" not in capsys.readouterr().err


def test_graphs_can_be_turned_off_between_starts(monkeypatch):
    recorded_graph.optimizers_as_on_a_gpu(monkeypatch.setattr)
    direct = train(dqn_atari, "direct")
    replays = record_graphs(monkeypatch)
    train(dqn_atari, "run", stop_at=96)
    before = len(replays)
    assert same_weights(direct, train(dqn_atari, "run", cuda_graphs=False))
    assert len(replays) == before > 0


@pytest.mark.parametrize("enabled", [True, False])
def test_the_warm_up_gives_no_advice_against_capture(monkeypatch, recwarn, enabled):
    """PyTorch's own warning, from an optimiser that believes it is on a GPU."""
    parameter = torch.nn.Parameter(torch.ones(1))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", lambda: SimpleNamespace(is_capturing=lambda: False))
    record_graphs(monkeypatch)

    def step(tensor):
        copy.deepcopy(torch.optim.Adam([parameter], capturable=True)).step()  # only a copy has yet to warn
        return tensor

    dqn_atari.Graphed(step, enabled)(torch.ones(1))
    assert not recwarn.list
    warnings.resetwarnings()
    step(None)
    assert "capturable=False" in str(recwarn.pop().message)


def record_graphs(monkeypatch):
    """Turn the model on. The list gains an item at each replay."""
    recorded_graph.record_graphs(monkeypatch.setattr)
    replay, replays = recorded_graph.RecordedGraph.replay, []
    monkeypatch.setattr(recorded_graph.RecordedGraph, "replay", lambda graph: replays.append(replay(graph)))
    return replays


@pytest.mark.cuda
@pytest.mark.parametrize("num_envs", [1, 2])
def test_graphed_training_equals_direct_training(script, monkeypatch, capsys, num_envs):
    """The buffer grows and wraps, the target is updated five times, and the run is resumed once."""
    monkeypatch.setattr(script.Graphed, "VERIFY_EVERY", 7)
    direct = train(script, "direct", cuda=True, cuda_graphs=False, num_envs=num_envs)
    graphed = train_with_a_stop(script, monkeypatch, cuda=True, num_envs=num_envs)
    torch.testing.assert_close(weights(graphed), weights(direct))
    assert "without a CUDA graph" not in capsys.readouterr().err


@pytest.mark.cuda
def test_a_resumed_run_is_bit_identical_on_a_gpu(script, monkeypatch):
    unbroken = train(script, "unbroken", cuda=True)
    assert same_weights(unbroken, train_with_a_stop(script, monkeypatch, cuda=True))


@pytest.mark.cuda
def test_a_buffer_on_the_host_gives_the_same_run():
    on_device = train(dqn_atari, "device", cuda=True)
    assert same_weights(on_device, train(dqn_atari, "host", cuda=True, buffer_device="cpu"))
