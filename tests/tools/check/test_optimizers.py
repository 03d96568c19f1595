"""Each of PyTorch's optimisers either keeps its graph, or is told a cure with which it does."""

import re
from types import SimpleNamespace

import pytest
import torch
from check_support import released_script
from torch.optim import optimizer as optimizer_module

import dqn_atari
from mmdqn_tools.check import recorded_graph, watcher
from mmdqn_tools.check.refusals import NotCapturable
from mmdqn_tools.scripts import import_script

CAPTURABLE = 'capturable=device.type == "cuda"'
CURES = {
    "Adam()": f"fused=True, {CAPTURABLE}",
    "AdamW()": f"fused=True, {CAPTURABLE}",
    "AdamW(fused=True)": CAPTURABLE,
    "AdamW(foreach=True)": CAPTURABLE,
    "Adagrad()": "fused=True",
    **{f"{kind}()": CAPTURABLE for kind in ("Adadelta", "Adamax", "ASGD", "NAdam", "RAdam", "RMSprop", "Rprop")},
}


@pytest.fixture(scope="module")
def last_release(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("release"))
        return import_script(released_script("0c67956"))


@pytest.fixture(params=["today", "0c67956"])
def guarded(request, monkeypatch):
    """A script under the model of a graph. What a Watcher changes in it is put back."""
    script = dqn_atari if request.param == "today" else request.getfixturevalue("last_release")
    for owner, name in [(script.Run, "resume"), (script.Graphed, "__init__"), (script.Graphed, "__call__")]:
        monkeypatch.setattr(owner, name, getattr(owner, name))
    monkeypatch.setattr(script.Graphed, "graphs", {})  # or the next run in this process would verify them
    hooks = []
    register = optimizer_module.register_optimizer_step_pre_hook
    monkeypatch.setattr(watcher, "register_optimizer_step_pre_hook", lambda hook: hooks.append(register(hook)))
    recorded_graph.optimizers_as_on_a_gpu(monkeypatch.setattr)
    recorded_graph.record_graphs(monkeypatch.setattr)
    yield script
    for hook in hooks:
        hook.remove()


def build(call, weights, more=""):
    kind, options = re.fullmatch(r"(\w+)\((.*)\)", call).groups()
    arguments = ", ".join(filter(None, ["[weights]", "lr=0.01", options, more]))
    return eval(f"torch.optim.{kind}({arguments})", {"torch": torch, "weights": weights, "device": torch.device("cpu")})


def train(script, call, more="", graphs=True):
    """Return the weights after eight updates, and what the check would say of the graph, if anything."""
    observer = watcher.Watcher(script)
    weights = torch.ones(2, 2, requires_grad=True)
    optimizer = build(call, weights, more)

    def update(x):
        optimizer.zero_grad()
        loss = (weights @ x).square().sum()
        loss.backward()
        optimizer.step()
        return loss.detach()

    graphed = script.Graphed(update, graphs)
    try:
        for step in range(8):
            graphed(torch.tensor([1.0, step]))
    except NotCapturable as refusal:
        return weights, str(refusal)
    observer.run = SimpleNamespace(parts={}, config={"finished": True})
    record = observer.finish()
    assert record.obstacles or record.graphs.get("update", True)
    return weights, record.obstacles.get("update")


@pytest.mark.parametrize("call", CURES)
def test_the_advised_options_let_an_optimiser_keep_its_graph(call, guarded):
    _, message = train(guarded, call)
    assert "keeps its step count on the host" in message
    advised = ", ".join(re.findall(rf"fused=True|{CAPTURABLE}", message))
    assert advised == CURES[call]

    graphed, message = train(guarded, call, advised)
    assert message is None
    direct, _ = train(guarded, call, advised, graphs=False)
    assert torch.equal(graphed, direct)


@pytest.mark.parametrize("call", ["SGD()", "SGD(momentum=0.9)"])
def test_an_optimiser_that_counts_no_steps_needs_nothing(call, guarded):
    assert train(guarded, call)[1] is None


def test_an_optimiser_with_no_cure_is_offered_no_option(guarded):
    _, message = train(guarded, "Adafactor()")
    assert message.endswith("whatever its options. To keep the graph, choose another optimiser")
    assert re.match(r"the optimiser in line \d+ of test_optimizers.py ", message)


def test_an_optimiser_that_steps_outside_a_graph_is_not_blamed(guarded):
    observer = watcher.Watcher(guarded)
    optimizer = build("AdamW()", torch.ones(2, requires_grad=True))
    graphed = guarded.Graphed(lambda x: x * x.sum().item())
    for _ in range(4):
        graphed(torch.ones(2))
        optimizer.step()
    observer.note_graph(graphed)
    assert ".item()" in observer.record.obstacles["<lambda>"]
