"""Graphed notices what a graph would get wrong: on a GPU, and anywhere under the check's model of a graph."""

from pathlib import Path

import pytest
import torch
from support import config, edited, same_weights, train

import dqn_atari
from mmdqn_tools.check import recorded_graph

SET_UP = "    # A checkpoint holds these."
BEFORE_UPDATE = "                        data = rb.sample("
TARGET = "            td_target = rewards + args.gamma * (1 - dones) * next_values\n"
FLAGS = dict(total_timesteps=64, train_frequency=2, target_network_frequency=16)  # updates at 34, 36 and so on


@pytest.fixture(params=[False, pytest.param(True, marks=pytest.mark.cuda)], ids=["model", "cuda"])
def flags(request, monkeypatch):
    if not request.param:
        recorded_graph.optimizers_as_on_a_gpu(monkeypatch.setattr)
        recorded_graph.record_graphs(monkeypatch.setattr)
    return FLAGS | dict(cuda=request.param)


def variant(set_up="pass", in_loop="pass", in_update="pass"):
    return edited(
        dqn_atari,
        "variant",
        (SET_UP, f"    {set_up}\n{SET_UP}"),
        (BEFORE_UPDATE, f"                        {in_loop}\n{BEFORE_UPDATE}"),
        (TARGET, f"{TARGET}            {in_update}\n"),
    )


def changing_from(first):
    """Edits that a graph would freeze, each with the words that name it."""
    later = f"max(step - {first}, 0)"
    return {
        "rate": (dict(in_loop=f'optimizer.param_groups[0]["lr"] = 1e-4 / (1 + {later})'), "lr="),
        "discount": (dict(in_loop=f"args.gamma = 0.99 / (1 + {later})"), "had other=0."),
        "rebound tensor": (
            dict(
                set_up="scale = torch.ones(1, device=device)",
                in_loop=f"scale = scale * 0.9 if {later} else scale",
                in_update="td_target *= scale",
            ),
            "the tensor of shape [1] at",
        ),
        "scalar on the host": (
            dict(set_up="scale = torch.ones(())", in_loop=f"scale.fill_(1 + {later})", in_update="td_target *= scale"),
            "other=",
        ),
        "branch": (dict(in_update=f"td_target = -td_target if {later} and step % 4 == 0 else td_target"), "aten.neg"),
    }


UNCAPTURABLE = {
    "item": (dict(in_update="td_target /= 1 + td_target.abs().max().item()"), ".item()"),
    "mask": (dict(in_update="td_target += next_values[dones == 0].sum()"), "aten.index"),
    "write through a mask": (dict(in_update="td_target[rewards > -9] = next_values"), "aten.index_put"),
}
AT_ONCE = changing_from(0) | UNCAPTURABLE


@pytest.mark.parametrize("case", AT_ONCE)
def test_calls_that_a_graph_cannot_repeat_run_directly(case, flags, capsys):
    edit, cause = AT_ONCE[case]
    script = variant(**edit)
    graphed = train(script, "graphed", **flags)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("update runs without a CUDA graph")
    assert cause in line
    assert same_weights(graphed, train(script, "direct", cuda_graphs=False, **flags))


@pytest.mark.parametrize("case", changing_from(50))
def test_a_later_change_stops_the_run_before_it_writes_a_model(case, flags):
    edit, cause = changing_from(50)[case]
    with pytest.raises(SystemExit, match="update has changed since its CUDA graph was captured") as refusal:
        train(variant(**edit), "run", **flags)
    assert cause in str(refusal.value)
    assert not list(Path("run").glob("*.cleanrl_model"))
    assert not config("run")["finished"]


@pytest.mark.parametrize("saving", [dict(stop_at=56), dict(save_every=56), dict(checkpoint_minutes=1e-9)], ids=str)
def test_nothing_is_saved_from_stale_calls(saving, flags):
    script = variant(**changing_from(50)["rate"][0])
    train(script, "run", stop_at=32, **flags)
    with pytest.raises(SystemExit, match="update has changed"):
        train(script, "run", **flags, **saving)
    assert torch.load("run/checkpoint.pt")["global_step"] == (51 if "checkpoint_minutes" in saving else 32)
    assert not Path("run/snapshots").exists()


def test_a_change_is_found_within_10000_calls(flags, monkeypatch):
    monkeypatch.setattr(dqn_atari.Graphed, "graphs", {})
    factor = 1
    graphed = dqn_atari.Graphed(lambda x: x * factor)
    one = torch.ones(1, device="cuda" if flags["cuda"] else "cpu")
    assert [graphed(one).item() for _ in range(10)] == [1] * 10
    factor = 2
    with pytest.raises(SystemExit, match="has other=2 in aten.mul.Tensor, where it had other=1"):
        for _ in range(9990):
            graphed(one)


def test_a_change_is_named_with_the_line_of_the_script(flags):
    script = variant(**changing_from(50)["discount"][0])
    number = Path(script.__file__).read_text().splitlines(keepends=True).index(TARGET) + 1
    with pytest.raises(SystemExit, match=f"line {number} of variant.py has"):
        train(script, "run", **flags)
    assert not script.Graphed.graphs


def test_an_optimiser_with_foreach_keeps_its_graph(flags, capsys):
    train(edited(dqn_atari, "variant", ("fused=True,", "foreach=True,")), "run", **flags)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("kind", ["AdamW", "RMSprop"])  # the first reads its count of steps, and the second only adds to it
def test_an_optimiser_that_is_not_capturable_is_told_the_cure(kind, flags, capsys):
    ours = 'Adam(q_network.parameters(), args.learning_rate, fused=True, capturable=device.type == "cuda")'
    plain = f"{kind}(q_network.parameters(), args.learning_rate)"
    train(edited(dqn_atari, "variant", (ours, plain)), "plain", **flags)
    (line,) = capsys.readouterr().err.splitlines()
    assert 'Give it capturable=device.type == "cuda" and, if it is Adam or AdamW, fused=True' in line
    cured = plain.replace("_rate)", '_rate, capturable=device.type == "cuda")')
    train(edited(dqn_atari, "variant", (ours, cured)), "cured", **flags)
    assert not capsys.readouterr().err


def test_verifying_changes_no_result(flags, monkeypatch, capsys):
    """Here with running statistics, dropout, a tensor that is written in place, and gradients read from outside."""
    script = edited(
        dqn_atari,
        "variant",
        (
            "            nn.Flatten(),\n",
            "            nn.BatchNorm2d(64),\n            nn.Dropout(),\n            nn.Flatten(),\n",
        ),
        (SET_UP, f"    mean = torch.zeros((), device=device)\n{SET_UP}"),
        (TARGET, f"{TARGET}            td_target -= mean.lerp_(td_target.mean(), 0.5)\n"),
        ("update(*data)\n", "update(*data)\n                        mean += q_network.network[-1].bias.grad.sum()\n"),
    )
    monkeypatch.setattr(script.Graphed, "VERIFY_EVERY", 3)
    assert same_weights(train(script, "graphed", **flags), train(script, "direct", cuda_graphs=False, **flags))
    assert not capsys.readouterr().err
