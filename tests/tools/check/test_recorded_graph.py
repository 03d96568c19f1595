"""The model of a CUDA graph freezes and refuses what a real one does. Each case also runs on a GPU, if there is one."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from mmdqn_tools.check import refusals
from mmdqn_tools.check.recorded_graph import record_graphs

REFUSED = {
    "x * x.sum().item()": refusals.READ,
    "x * float(x[0])": refusals.READ,
    "x if x.sum() > 0 else -x": refusals.READ,
    "x * x.tolist()[0]": refusals.READ,
    "x.cpu()": refusals.READ,
    "x.to('cpu')": refusals.READ,
    "nn.functional.one_hot(x.long())": refusals.READ,
    "x[x > 0]": refusals.SHAPE,
    "x.nonzero()": refusals.SHAPE,
    "x.unique()": refusals.SHAPE,
    "x[[0, 1]]": refusals.COPY,
    "x * torch.tensor(2.0, device=x.device)": refusals.COPY,
    "x * torch.tensor([1.0, 2.0]).to(x.device)": refusals.COPY,
    "x * torch.from_numpy(np.ones(2)).to(x.device)": refusals.COPY,
    "x * torch.rand(2).to(x.device)": refusals.HOST,
    "x[torch.arange(2)]": refusals.HOST,
}
ALLOWED = [
    "nn.functional.one_hot(x.long(), 9)",
    "torch.where(x > 2, x, 0.0)",
    "x.masked_fill(x > 2, 0)",
    "x[torch.arange(2, device=x.device)] * torch.tensor(2.0)",
    "x.sort(descending=True).values.clamp(max=3)",
]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request, monkeypatch):
    if request.param == "cpu":
        record_graphs(monkeypatch.setattr)
    return torch.device(request.param)


def function_of(expression):
    return eval(f"lambda x: {expression}", {"torch": torch, "nn": nn, "np": np})


def six_calls(function, device, before_each=lambda call: None):
    """Call 3 is the capture. This is a bare graph, as a script's Graphed would notice most of these cases beforehand."""
    x, graph, outputs = torch.ones(2, device=device), torch.cuda.CUDAGraph(), []
    for call in range(6):
        before_each(call)
        x[1] = call
        if call < 3:
            output = function(x)
        if call == 3:
            with torch.cuda.graph(graph):
                output = function(x)
        if call >= 3:
            graph.replay()
        outputs.append(output.tolist())
    return outputs


@pytest.mark.parametrize("expression", REFUSED)
def test_a_call_that_a_graph_cannot_hold_is_refused_with_its_cause(expression, monkeypatch):
    record_graphs(monkeypatch.setattr)
    with pytest.raises(refusals.NotCapturable) as refusal:
        six_calls(function_of(expression), torch.device("cpu"))
    assert str(refusal.value) == REFUSED[expression]


@pytest.mark.cuda
@pytest.mark.slow
@pytest.mark.parametrize("expression", REFUSED)
def test_a_real_capture_refuses_it_too(expression):
    """In a process of its own, as a failed capture can leave CUDA unusable."""
    lines = [
        "import numpy as np, torch; from torch import nn",
        f"f = lambda x: {expression}",
        "x = torch.ones(2, device='cuda'); f(x); print('runs', flush=True)",
        "with torch.cuda.graph(torch.cuda.CUDAGraph()): f(x)",
    ]
    result = subprocess.run([sys.executable, "-c", "\n".join(lines)], capture_output=True, text=True)
    assert result.stdout == "runs\n"
    assert result.returncode


@pytest.mark.parametrize("expression", ALLOWED)
def test_other_calls_replay_on_new_inputs(expression, device):
    function = function_of(expression)
    assert six_calls(function, device) == [function(torch.tensor([1.0, call])).tolist() for call in range(6)]


@pytest.mark.parametrize(
    "make, change, seen",
    [
        (lambda device: 0.0, "replace", [0, 1, 2, 3, 3, 3]),
        (lambda device: torch.tensor(0.0, device=device), "replace", [0, 1, 2, 3, 3, 3]),
        (lambda device: torch.tensor(0.0), "fill", [0, 1, 2, 3, 3, 3]),
        (lambda device: torch.zeros(()), "fill", [0, 1, 2, 3, 3, 3]),
        (lambda device: torch.tensor(0.0, device=device), "fill", [0, 1, 2, 3, 4, 5]),
        (lambda device: torch.tensor(0.0).to(device), "fill", [0, 1, 2, 3, 4, 5]),
    ],
    ids=["number", "new tensor", "host tensor", "host zeros", "device tensor", "moved tensor"],
)
def test_a_change_is_seen_only_in_place_and_on_the_device(make, change, seen, device):
    factor = [make(device)]

    def set_to(call):
        if change == "fill":
            factor[0].fill_(call)
        else:
            factor[0] = make(device) + call

    assert [first for first, _ in six_calls(lambda x: x * factor[0], device, set_to)] == seen


def test_a_write_takes_effect_once_for_each_call(device):
    total = torch.zeros(2, device=device)
    assert six_calls(total.add_, device) == [[1, 0], [2, 1], [3, 3], [4, 6], [5, 10], [6, 15]]
