"""Graphed training equals direct training: on a GPU, and anywhere under a model of graph capture."""

import contextlib
import copy
import signal
from types import SimpleNamespace

import pytest
import torch
from support import same_weights, train, weights
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import dqn_atari


class RecordedGraph(TorchDispatchMode):
    """Like a CUDA graph, it repeats the captured operators on the captured memory, and capture has no effect."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.operations, self.overwritten = [], []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        assert operator not in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default), "host sync"
        for argument, value in zip(operator._schema.arguments, args, strict=False):
            if argument.alias_info and argument.alias_info.is_write:
                self.overwritten += [(tensor, tensor.clone()) for tensor in tree_leaves(value)]
        output = operator(*args, **kwargs)
        if operator.namespace == "aten" and not operator.is_view:
            self.operations.append((operator, args, kwargs, output))
        return output

    @contextlib.contextmanager
    def capture(self):
        with self:
            yield
        for tensor, before in reversed(self.overwritten):
            tensor.data.copy_(before)

    @torch.no_grad()
    def replay(self):
        RecordedGraph.replays += 1
        for operator, args, kwargs, output in self.operations:
            for captured, fresh in zip(tree_leaves(output), tree_leaves(operator(*args, **kwargs)), strict=True):
                if captured is not None and captured is not fresh:
                    captured.data.copy_(fresh)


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


def test_recorded_training_equals_direct_training(distinct_script, monkeypatch):
    script = distinct_script
    monkeypatch.setattr(torch.optim, "RAdam", capturable_radam(monkeypatch))
    direct = train(script, "direct")
    record_graphs(monkeypatch)
    assert same_weights(direct, train_with_a_stop(script, monkeypatch))
    assert RecordedGraph.replays > 30


def test_graphs_can_be_turned_off_between_starts(monkeypatch):
    direct = train(dqn_atari, "direct")
    record_graphs(monkeypatch)
    train(dqn_atari, "run", stop_at=96)
    replays = RecordedGraph.replays
    assert same_weights(direct, train(dqn_atari, "run", cuda_graphs=False))
    assert RecordedGraph.replays == replays > 0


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
    step(None)
    assert "capturable=False" in str(recwarn.pop().message)


def record_graphs(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", RecordedGraph.capture)
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "Stream", lambda: None)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(RecordedGraph, "replays", 0)


def capturable_radam(monkeypatch):
    """RAdam as it runs on a GPU."""
    radam = torch.optim.RAdam
    monkeypatch.setitem(radam.__init__.__globals__, "_get_capturable_supported_devices", lambda **_: ["cpu"])
    return lambda *args, **_: radam(*args, capturable=True, foreach=True)


@pytest.mark.cuda
@pytest.mark.parametrize("num_envs", [1, 2])
def test_graphed_training_equals_direct_training(script, monkeypatch, num_envs):
    """The buffer grows and wraps, the target is updated five times, and the run is resumed once."""
    direct = train(script, "direct", cuda=True, cuda_graphs=False, num_envs=num_envs)
    graphed = train_with_a_stop(script, monkeypatch, cuda=True, num_envs=num_envs)
    torch.testing.assert_close(weights(graphed), weights(direct))


@pytest.mark.cuda
def test_a_resumed_run_is_bit_identical_on_a_gpu(script, monkeypatch):
    unbroken = train(script, "unbroken", cuda=True)
    assert same_weights(unbroken, train_with_a_stop(script, monkeypatch, cuda=True))


@pytest.mark.cuda
def test_a_buffer_on_the_host_gives_the_same_run():
    on_device = train(dqn_atari, "device", cuda=True)
    assert same_weights(on_device, train(dqn_atari, "host", cuda=True, buffer_device="cpu"))
