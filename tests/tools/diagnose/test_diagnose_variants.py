"""What `diagnose` says of one snapshot, and that it never describes a variant by a rule that is not its own."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from support import config, contents, edited, limit_frames, train

import averaged_dqn_atari
import dqn_atari
import mm_dqn_atari
from mmdqn_tools.diagnose import command, snapshot, study

# Three target updates, at steps 8, 16 and 24. The online network has moved on by step 28.
FLAGS = dict(total_timesteps=28, learning_starts=2, target_network_frequency=8, train_frequency=4, save_every=28)
SNAPSHOT = "snapshots/step_000000028.pt"
OLDEST_COPY = ("parameter.lerp_(new_target[name], args.tau)", "parameter.copy_(memory[0][name])")
HUBER = ("mse_loss(", "huber_loss(")
LAYERS = dict(conv1=0, norm1=1, conv2=3, norm2=4, conv3=6, norm3=7, hidden=10, norm4=11, output=13)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Runs of MM-DQN, and of a variant whose target is its oldest copy."""
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        train(mm_dqn_atari, "ours", **FLAGS)
        train(edited(mm_dqn_atari, "oldest", OLDEST_COPY), "oldest", **FLAGS)
    return folder


@pytest.fixture(autouse=True)
def little_work(monkeypatch):
    limit_frames(monkeypatch, "Breakout", 80)
    monkeypatch.setattr(snapshot, "DRAWS", 1)


def diagnose(path, **flags):
    command.diagnose(command.Args(Path(path), **dict(games=1, epsilon=0, cuda=False, trust_code=True) | flags))


def printed_table(text, first_column):
    """The numbers in each row, by layer."""
    lines = text[text.index(f"| {first_column} |") :].splitlines()
    rows = {}
    for line in lines[2:]:
        if not line.startswith("|"):
            break
        layer, *cells = line.strip("| ").split(" | ")
        rows[layer] = [float(cell) for cell in cells]
    return rows


def network_with(weights):
    network = mm_dqn_atari.QNetwork(SimpleNamespace(single_action_space=SimpleNamespace(n=4))).double()
    network.load_state_dict(weights)
    return network.requires_grad_(False)


def states_of_a_greedy_episode(weights):
    network = network_with(weights)
    states = []
    with mm_dqn_atari.make_env("BreakoutNoFrameskip-v4", 1, 0, False, "")() as env:
        state, _ = env.reset(seed=1)
        is_over = False
        while not is_over:
            states.append(state)
            action = network(torch.tensor(state[None]).double()).argmax().item()
            state, _, _, is_over, _ = env.step(action)
    return torch.tensor(np.stack(states)).double()


def expected_row(newest, target, names, states):
    """From the manual's definitions, with plain forward passes in double precision and a finite difference."""

    def q_values(way):
        moved = {name: torch.lerp(newest[name].double(), target[name].double(), way) for name in names}
        return network_with(newest | moved)(states).numpy()

    squared_change = sum(((target[name] - newest[name]).double() ** 2).sum().item() for name in names)
    squared_size = sum((newest[name].double() ** 2).sum().item() for name in names)
    before, nudged, after = q_values(0.0), q_values(1e-6), q_values(1.0)
    return SimpleNamespace(
        weight_distance=100 * (squared_change / squared_size) ** 0.5,
        distance=100 * np.abs(after - before).sum() / np.abs(before).sum(),
        shift=(nudged.max(1).mean() - before.max(1).mean()) / 1e-6,
        moved=after.max(1).mean() - before.max(1).mean(),
        changed=100 * np.mean(after.argmax(1) != before.argmax(1)),
    )


def test_a_variants_table_is_of_its_stored_target(trained, capsys):
    path = trained / "oldest" / SNAPSHOT
    before = contents(trained / "oldest")
    diagnose(path)
    printed = capsys.readouterr().out
    assert "absolute" not in printed
    assert "--rule merge" in printed
    assert contents(trained / "oldest") == before

    saved = torch.load(path)
    oldest, _, newest = saved["memory"]
    states = states_of_a_greedy_episode(saved["q_network"])
    names = {layer: [f"network.{index}.weight", f"network.{index}.bias"] for layer, index in LAYERS.items()}
    rows = printed_table(printed, "Target's layer")
    assert list(rows) == [*LAYERS, "all"]
    for layer, (weight_distance, distance, shift) in rows.items():
        expected = expected_row(newest, oldest, names.get(layer, list(newest)), states)
        assert weight_distance == pytest.approx(expected.weight_distance, abs=1e-4), layer
        assert distance == pytest.approx(expected.distance, abs=1e-2), layer
        assert shift == pytest.approx(expected.shift, abs=1e-4), layer

    total = re.search(r"stored target: max Q moves by (\S+), and the greedy action changes in (\d+)%", printed)
    assert abs(expected.moved) > 0.01
    assert float(total[1]) == pytest.approx(expected.moved, abs=1e-4)
    assert float(total[2]) == pytest.approx(expected.changed, abs=0.5)


def test_our_own_merge_gets_its_three_readings_wherever_the_snapshot_lies(trained, capsys):
    diagnose(shutil.copy(trained / "ours" / SNAPSHOT, "kept.pt"), trust_code=False)
    printed = capsys.readouterr().out
    assert list(printed_table(printed, "Target's layer")) == [*LAYERS, "all"]

    rows = printed_table(printed, "Merged layer")
    total = rows.pop("all")
    absolute_share, relative_share, uniform_share = total[::3]
    assert 0 < absolute_share < relative_share
    assert uniform_share == 50  # two older copies, against the newest and the prior

    shift = total[2]
    moved = float(re.search(r"absolute: max Q moves by (\S+),", printed)[1])
    assert abs(shift) > 1e-3
    assert sum(row[2] for row in rows.values()) == pytest.approx(shift, abs=1e-3)
    assert shift == pytest.approx(moved, rel=0.2)


@pytest.fixture
def has_readings(monkeypatch):
    """Whether a command would print the readings. No table is computed."""
    calls = []
    monkeypatch.setattr(snapshot.NewestCopy, "effects_of", lambda *_: {})
    monkeypatch.setattr(snapshot, "print_stored_target", lambda _: None)
    monkeypatch.setattr(snapshot, "readings_of_merge", lambda *_: {})
    monkeypatch.setattr(snapshot, "print_readings", lambda *_: calls.append(True))

    def ask(path, **flags):
        calls.clear()
        diagnose(path, **flags)
        return bool(calls)

    return ask


def test_a_variant_gets_the_readings_only_by_rule_merge(trained, has_readings):
    path = trained / "oldest" / SNAPSHOT
    assert has_readings(path, rule="merge")
    assert not has_readings(path, script=Path("mm_dqn_atari"))
    with pytest.raises(ValueError, match="not those of --rule copy"):
        diagnose(path, rule="copy")


def test_a_run_that_an_edited_script_began_is_a_variant(trained, has_readings):
    run = shutil.copytree(trained / "ours", Path("run"))
    edit = {"earlier_setups": [{"script_hash": "abc", "until_step": 4}]}
    torch.save(torch.load(run / SNAPSHOT) | edit, "moved.pt")
    assert not has_readings("moved.pt")

    (run / "config.json").write_text(json.dumps(config(run) | edit))
    assert not has_readings(run / SNAPSHOT)


def test_rule_merge_names_a_step_of_the_merge_that_the_script_lacks(trained):
    Path("lean.py").write_text(Path(mm_dqn_atari.__file__).read_text() + "del older_shares\n")
    with pytest.raises(ValueError, match="--rule merge needs older_shares"):
        diagnose(trained / "ours" / SNAPSHOT, script=Path("lean.py"), rule="merge")


def test_only_the_layers_that_a_variant_copies_are_listed(trained, capsys):
    """Its one copy holds the output layer alone, and its target's Q is 0.25 lower for every action."""
    run = shutil.copytree(trained / "oldest", Path("run"))
    saved = torch.load(run / SNAPSHOT)
    output = {name: saved["target_network"][name].clone() for name in ("network.13.weight", "network.13.bias")}
    output["network.13.bias"] += 0.25
    torch.save(saved | {"memory": [output]}, run / "edited.pt")

    diagnose(run / "edited.pt")
    rows = printed_table(capsys.readouterr().out, "Target's layer")
    assert {layer: row[2] for layer, row in rows.items()} == {"output": -0.25, "all": -0.25}


@pytest.mark.parametrize("script", [dqn_atari, averaged_dqn_atari], ids=["copy", "average"])
def test_a_snapshot_without_a_memory_is_sent_to_its_folder(script):
    run = train(script, "run", total_timesteps=8, save_every=8)
    with pytest.raises(ValueError, match="no target network with a memory of copies.*name its folder"):
        diagnose(run / "snapshots/step_000000008.pt")


def test_a_variants_row_has_no_age_and_no_shares_and_cannot_pass_for_a_hard_copy(trained, capsys):
    run = shutil.copytree(trained / "oldest", Path("run"))
    with pytest.raises(ValueError, match="left out"):
        diagnose(run, rule="copy")
    assert "not those of --rule copy" in capsys.readouterr().err

    diagnose(run)
    (row,) = pd.read_csv(run / "diagnostics.csv").to_dict("records")
    assert np.isnan(row["target_age"])
    assert not [column for column in row if column.startswith("older_share")]

    saved = torch.load(run / SNAPSHOT)
    states = states_of_a_greedy_episode(saved["q_network"])
    oldest_q = network_with(saved["memory"][0])(states).amax(1)
    online_q = network_with(saved["q_network"])(states).amax(1)
    assert row["target_gap"] == pytest.approx((oldest_q - online_q).mean().item(), abs=1e-5)


def test_one_rule_is_not_taken_for_two_variants(trained, monkeypatch):
    def rule_recorded(name):
        return json.loads(Path("study", name, "diagnostics_origins.json").read_text())["28"]["rule"]

    monkeypatch.setattr(study, "measure", lambda *_: {"score": 0})
    shutil.copytree(trained / "ours", "study/ours")
    shutil.copytree(trained / "oldest", "study/oldest")
    train(edited(mm_dqn_atari, "huber", HUBER), "study/huber", **FLAGS)
    with pytest.raises(ValueError, match=r"--rule describes one variant.*huber.py.*oldest.py.*--script"):
        diagnose("study", rule="merge")
    assert not list(Path("study").rglob("diagnostics.csv"))

    diagnose("study", rule="merge", script=Path("huber.py"))
    assert [rule_recorded(name) for name in ("ours", "huber", "oldest")] == ["merge", "merge", None]

    # Once the rule has been named for each, their tables can grow together.
    diagnose("study/oldest", rule="merge", games=2)
    diagnose("study", rule="merge", games=3)
    assert rule_recorded("oldest") == "merge"
