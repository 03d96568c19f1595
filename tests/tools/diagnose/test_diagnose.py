"""The diagnostics, on agents whose answers are known."""

import re
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from support import ROOT, edited, limit_frames, train
from torch import nn

import averaged_dqn_atari
import dqn_atari
import mm_dqn_atari
import pqn_atari
from mmdqn_tools.agents import load_agent
from mmdqn_tools.diagnose import command, merge, rules, study, targets, values
from mmdqn_tools.playing import Step
from mmdqn_tools.scripts import import_script
from mmdqn_tools.sweep.named import VARIANT_SETS

COLUMNS = "score predicted_q realised_return overestimation action_gap target_gap target_disagreement target_age".split()
TARGET = COLUMNS[-3:]
COLUMNS += ["copies_gap", "newest_gap"]


@pytest.fixture(autouse=True)
def short_games(monkeypatch):
    limit_frames(monkeypatch, "Breakout", 160)
    monkeypatch.setattr(targets, "AGE_STATES", 4)


def diagnose(path, **flags):
    command.diagnose(command.Args(Path(path), **dict(games=1, cuda=False) | flags))
    return table(path) if Path(path, "diagnostics.csv").exists() else None


def table(run):
    return pd.read_csv(Path(run, "diagnostics.csv"), index_col="global_step")


def steps(rewards, deaths=(), limits=(), scores=None, q_values=(1.0, 4.0, 3.0)):
    for t, reward in enumerate(rewards):
        yield Step(np.array(t), np.array(q_values), reward, t in deaths, t in limits, (scores or {}).get(t, []))


def test_a_worked_sequence_with_a_lost_life():
    seen = values.experience(steps([1, 0, 1, -1, 0, 1, 1], deaths={2, 5}, scores={5: [70.0]}), 1, 99, 0)
    assert values.realised_returns(seen, 0.5).tolist() == [1.25, 0.5, 1, -0.75, 0.5, 1]
    expected = dict(score=70, action_gap=1, predicted_q=4, realised_return=3.5 / 6, overestimation=4 - 3.5 / 6)
    assert values.value_measures(seen, 0.5) == pytest.approx(expected)


def test_states_near_a_time_limit_are_left_out():
    """With gamma 0.5, what comes 7 steps later weighs under 1%."""
    seen = values.experience(steps([1] * 11, deaths={1}, limits={10}, scores={10: [11.0]}), 1, 99, 0)
    returns = values.realised_returns(seen, 0.5)
    assert returns[:5].tolist() == [1.5, 1, 2 - 2**-8, 2 - 2**-7, 2 - 2**-6]
    assert np.isnan(returns[5:]).all()
    seen.best_q = [2] * 5 + [100] * 6
    assert values.value_measures(seen, 0.5)["predicted_q"] == 2
    seen.terminations[1] = False
    assert values.value_measures(seen, 1.0).keys() == {"score", "action_gap"}


def test_the_states_are_a_uniform_sample_of_all_games():
    seen = values.experience(steps([0] * 4000, deaths={999, 2999}, scores={999: [1.0], 2999: [2.0]}), 2, 300, 0)
    assert seen.scores == [1, 2]
    assert len(set(map(int, seen.states))) == 300
    assert np.histogram(seen.states, 3, (0, 3000))[0] == pytest.approx([100] * 3, abs=25)


def test_a_constant_q(monkeypatch):
    """The agent stands still in Freeway, which earns nothing."""
    limit_frames(monkeypatch, "Freeway", 2000)
    run = train(dqn_atari, "run", env_id="FreewayNoFrameskip-v4", total_timesteps=8, save_every=8)
    (path,) = run.glob("snapshots/*")
    saved = torch.load(path)
    for name, bias in {"q_network": [2.0, 1.5, 0], "target_network": [0, 2.25, 0]}.items():
        saved[name]["network.9.weight"].zero_()
        saved[name]["network.9.bias"][:] = torch.tensor(bias)
    torch.save(saved, path)
    result = diagnose(run, epsilon=0)
    assert list(result.columns) == COLUMNS
    assert result.loc[8].dropna().tolist() == [0, 2, 0, 2, 0.5, 0.25, 1, 0]


@pytest.mark.parametrize("script", [mm_dqn_atari, averaged_dqn_atari], ids=["merged", "averaged"])
def test_the_copies_gap_is_a_mean_of_maxima(script):
    """Two copies of three are stored. Their best Q is 5 and 2, for different actions; the online network's is 1."""
    run = train(script, "run", total_timesteps=8, learning_starts=2, target_network_frequency=4, save_every=8)
    (path,) = run.glob("snapshots/*")
    saved = torch.load(path)
    if script is mm_dqn_atari:
        copies = saved["memory"]
    else:
        ring = saved["averaged_network"]
        copies = [{name: ring[f"copies.{name}"][slot] for name in saved["q_network"]} for slot in range(2)]
    for params, bias in zip([saved["q_network"], *copies], ([1, 0, 0, 0], [0, 5, 0, 0], [0, 0, 2, 0]), strict=True):
        params["network.13.weight"].zero_()
        params["network.13.bias"][:] = torch.tensor(bias)
    torch.save(saved, path)
    assert diagnose(run).loc[8, ["copies_gap", "newest_gap"]].tolist() == [2.5, 1]


@pytest.mark.parametrize("script", [mm_dqn_atari, averaged_dqn_atari], ids=["merged", "averaged"])
def test_the_newest_copy_is_the_online_network_just_after_each_update(script):
    """Five updates take a memory of three past its end."""
    flags = dict(total_timesteps=20, learning_starts=2, target_network_frequency=4, train_frequency=2, save_every=4)
    result = diagnose(train(script, "run", **flags))
    assert result["newest_gap"].tolist() == pytest.approx([0] * 5, abs=1e-5)
    assert (result.loc[12:, "copies_gap"].abs() > 1e-3).all()


@pytest.mark.parametrize(
    "script, rule", [(mm_dqn_atari, "merge"), (averaged_dqn_atari, "average")], ids=["merged", "averaged"]
)
def test_a_stored_copy_keeps_its_batch_statistics_while_the_online_network_moves_on(script, rule):
    """The one copy is the target. It was stored at step 8, and the run ends at step 14."""
    variant = edited(script, "variant", ("nn.LayerNorm([32, 20, 20])", "nn.BatchNorm2d(32)"))
    flags = dict(total_timesteps=14, learning_starts=2, target_network_frequency=8, train_frequency=2, save_every=14)
    agent = load_agent(train(variant, "run", **flags) / "snapshots/step_000000014.pt", trust_code=True)
    target = variant.QNetwork(SimpleNamespace(single_action_space=SimpleNamespace(n=4))).eval()
    target.load_state_dict(agent.saved["target_network"])
    states = torch.randint(256, (4, 4, 84, 84), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    gap = (target(states).amax(1) - agent.network(states).amax(1)).mean().item()
    row = targets.target_measures(agent, states, rule)
    assert [row["target_gap"], row["newest_gap"]] == pytest.approx([gap, gap], abs=1e-5)
    assert abs(gap) > 1e-3
    assert row["target_age"] == 6 / 8


def test_the_newest_copys_sensitivity_stands_for_all():
    """Q is u w x with x = 1, so the sensitivity of u is w²: 1 in the older copy, and 9 in the newest."""
    network = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    memory = [{"0.weight": torch.ones(1, 1), "1.weight": torch.tensor([[w]])} for w in (1.0, 3.0)]
    for weighting, share in {"sensitivity": 1 / (1 + 9 + 1), "newest": 9 / (9 + 9 + 1)}.items():
        args = mm_dqn_atari.Args(merge_weighting=weighting)
        shares = merge.merge_shares(mm_dqn_atari, network, memory, torch.ones(1, 1), args)
        assert shares["0.weight"].item() == pytest.approx(share)


def test_a_hard_copy_is_fresh_at_its_update_and_ages_until_the_next():
    result = diagnose(train(dqn_atari, "run", total_timesteps=72, save_every=64))
    assert result.loc[64, TARGET].tolist() == [0, 0, 0]
    assert result.loc[72, "target_age"] == 0.25
    assert result.loc[72, "target_gap"] != 0


@pytest.mark.parametrize("script", [mm_dqn_atari, averaged_dqn_atari], ids=["merged", "averaged"])
def test_a_plain_mean_of_ten_is_four_and_a_half_periods_old(script):
    flags = dict(memory_size=10, merge_weighting="uniform", recency_prior=0.0, batch_size=1, train_frequency=4)
    run = train(script, "run", total_timesteps=48, learning_starts=4, target_network_frequency=4, save_every=48, **flags)
    row = diagnose(run).loc[48]
    assert row["target_age"] == pytest.approx(4.5, abs=1e-4)
    assert row["target_gap"] != 0
    layers = "conv1 norm1 conv2 norm2 conv3 norm3 hidden norm4 output".split() if script is mm_dqn_atari else []
    assert row.drop(COLUMNS).to_dict() == pytest.approx({f"older_share_{layer}": 0.9 for layer in layers})


def test_the_age_counts_a_parameter_by_its_effect_on_q():
    """Q is w · x with x = (3, 1, 0, ..., 0), and each weight grew by 1 in a period. A mean over weights would give 0.05."""
    network, states = nn.Linear(10, 1, bias=False), torch.tensor([[3.0, 1.0] + [0.0] * 8])
    memory = [{"weight": torch.full((1, 10), float(k))} for k in range(2)]
    weights = [mm_dqn_atari.q_sensitivity(network, params, states, torch.tensor([0])) for params in memory]
    shares = merge.merge_shares(mm_dqn_atari, network, memory, states, mm_dqn_atari.Args())
    target = mm_dqn_atari.merge_parameters(memory, weights, 1.0, False)["weight"]
    periods_behind = (4 - states @ target.T).item() / 4  # Q grows by 4 in a period
    assert merge.merge_age(network, memory, shares, states) == pytest.approx(periods_behind)
    assert periods_behind == pytest.approx((3 * 9 / 19 + 1 / 3) / 4)


@pytest.mark.parametrize("tau, averaged", [(0.5, 1), (0.1, 1), (0.5, 3), (1.0, 10)])
def test_the_age_of_a_soft_target(tau, averaged):
    """If Q is the time in periods, the target's Q tells its age."""
    args, target, versions = SimpleNamespace(target_network_frequency=100, learning_starts=200, tau=tau), 2.0, []
    for time in range(3, 10):
        target += tau * (time - target)
        versions.append(target)
        expected = time + 0.4 - np.mean(versions[-averaged:])
        assert rules.target_age(args, 100 * time + 40, averaged=averaged) == pytest.approx(expected)


def test_a_study_of_every_kind_of_run(capsys):
    own_rule = ("new_target = q_network.state_dict()", "new_target = target_network.state_dict()")
    own_network = ("nn.Linear(512, int(", "nn.Tanh(),\n            nn.Linear(512, int(")
    train(pqn_atari, "study/pqn", total_timesteps=16, save_every=8)
    train(mm_dqn_atari, "study/final", total_timesteps=8)
    train(dqn_atari, "study/deeper/paused", stop_at=64)
    train(dqn_atari, "study/bare", total_timesteps=8, save_model=False)
    train(edited(dqn_atari, "variant", own_rule, own_network), "study/variant", total_timesteps=64, save_every=64)
    Path("variant.py").unlink()
    Path("study/config.json").write_text("another program's")
    diagnose("study", trust_code=True)
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "--rule" in line)
    assert line.startswith("study/variant: target_age and the shares are empty")
    filled = {path.parent.name: table(path.parent)[TARGET].notna().sum().tolist() for path in Path().rglob("diagnostics.csv")}
    assert filled == {"pqn": [0, 0, 0], "final": [0, 0, 0], "paused": [1, 1, 1], "variant": [1, 1, 0]}
    assert table("study/pqn").index.tolist() == [8, 16]
    assert table("study/final").index.tolist() == [8]


def test_rows_are_seeded():
    run = train(dqn_atari, "run", total_timesteps=8)
    first = diagnose(run, epsilon=0.5)
    assert diagnose(run, epsilon=0.5, seed=2, replace=True).loc[8, "action_gap"] != first.loc[8, "action_gap"]
    pd.testing.assert_frame_equal(diagnose(run, epsilon=0.5, replace=True), first)


@pytest.mark.parametrize(
    "name, rule, wrong", [("averaged_dqn_atari", "average", "copy"), ("mm_dqn_atari", "merge", "average")]
)
@pytest.mark.slow
def test_a_variant_of_a_released_script_gets_its_age_once_its_rule_is_named(name, rule, wrong, capsys):
    """It ends with a plain mean of three copies, just after an update."""
    with tarfile.open(ROOT / "tests/fixtures/earlier_scripts.tar.xz") as archive:
        Path(f"{name}.py").write_bytes(archive.extractfile(f"second/{name}.py").read() + b"# edited\n")
    flags = dict(merge_weighting="uniform", recency_prior=0.0, learning_starts=4, target_network_frequency=4)
    run = train(import_script(Path(f"{name}.py")), "run", total_timesteps=24, save_every=24, train_frequency=4, **flags)
    for flags, cause in [({}, "Pass --trust-code"), (dict(trust_code=True, rule=wrong), f"not those of --rule {wrong}")]:
        with pytest.raises(ValueError, match="left out"):
            diagnose(run, **flags)
        assert cause in capsys.readouterr().err
    assert diagnose(run, trust_code=True)["target_age"].isna().all()
    assert diagnose(run, trust_code=True, rule=rule).loc[24, "target_age"] == pytest.approx(1, abs=1e-4)
    with pytest.raises(ValueError, match="left out"):  # longer rows would lack the age
        diagnose(run, trust_code=True, games=2)
    assert "--rule" in capsys.readouterr().err
    assert table(run)["target_age"].notna().all()


def test_the_return_runs_past_a_lost_life_only_under_that_protocol(monkeypatch):
    """The agent always presses FIRE in Breakout, and so loses its five balls one by one."""
    limit_frames(monkeypatch, "Breakout", 5000)
    seen = []
    monkeypatch.setattr(study, "value_measures", lambda played, gamma: seen.append(played) or {"score": 0})
    for name, flags in {"default": {}, "whole": dict(episodic_life=False, full_action_space=True)}.items():
        model = train(dqn_atari, name, total_timesteps=8, **flags) / "dqn_atari.cleanrl_model"
        weights = torch.load(model)
        weights["network.9.bias"][1] += 100
        torch.save(weights, model)
        diagnose(name, epsilon=0)
    assert [sum(played.terminations) for played in seen] == [5, 1]


def test_the_recipes_save_between_the_updates_of_every_target():
    periods = {1000, *map(int, re.findall(r"--target-network-frequency (\d+)", " ".join(VARIANT_SETS["ablation"])))}
    intervals = re.findall(r"--save-every (\d+)", (ROOT / "docs/diagnose.md").read_text())
    assert intervals
    assert len(periods) > 1
    assert all(count * int(interval) % period for interval in intervals for period in periods for count in range(1, 21))


@pytest.mark.slow
def test_nothing_of_the_report_is_imported():
    code = "import sys, mmdqn_tools.diagnose.command; sys.exit('mmdqn_tools.report' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


@pytest.mark.parametrize(
    "flags, cause", [({}, "no run with saved weights"), ({"games": 0}, "--games"), ({"epsilon": 2}, "--epsilon")]
)
def test_bad_input_is_named(flags, cause):
    with pytest.raises(ValueError, match=cause):
        diagnose(".", **flags)


@pytest.mark.cuda
@pytest.mark.parametrize("script", [mm_dqn_atari, averaged_dqn_atari], ids=["merged", "averaged"])
def test_a_gpu_gives_the_cpus_row(script, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    run = train(script, "run", save_every=192)
    on_cpu = diagnose(run, epsilon=1)
    (run / "diagnostics.csv").unlink()
    pd.testing.assert_frame_equal(diagnose(run, epsilon=1, cuda=True), on_cpu, rtol=1e-2, atol=1e-4)
