"""The recipes in docs/add-a-variant.md, applied as they are printed."""

import shutil
import subprocess
import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from check_support import run_check
from recipes import DIFFS, RECIPE_FLAGS, block, parent_of, recipe, replacements
from scipy.stats import chisquare
from support import ROOT, assert_a_pause_changes_nothing, same_weights, scalars, train, weights
from test_learning import TwoRooms
from test_replay_buffer import CPU, fill

import dqn_atari_layernorm
import mm_dqn_atari
from mmdqn_tools.agents import load_agent

SHORT = dict(total_timesteps=80)


@pytest.mark.parametrize("heading", ["Double DQN", "Add a wrapper", "n-step returns", "Prioritised replay"])
def test_a_recipe_changes_the_training_and_continues_exactly(heading):
    unbroken = assert_a_pause_changes_nothing(recipe(heading), stop_at=48, **SHORT)
    assert not same_weights(unbroken, train(dqn_atari_layernorm, "plain", **SHORT))


@pytest.mark.slow
@pytest.mark.parametrize("heading", DIFFS)
def test_a_recipe_passes_the_check(heading):
    flags = [f"--{name}={value}" for name, value in RECIPE_FLAGS.get(heading, {}).items()]
    assert not run_check(recipe(heading).__file__, *flags)[1]


def test_the_annealed_rate_falls_in_a_line_across_a_pause(monkeypatch):
    step, rates = torch.optim.Adam.step, []

    def noting_the_rate(optimizer):
        rates.append(float(optimizer.param_groups[0]["lr"]))
        step(optimizer)

    monkeypatch.setattr(torch.optim.Adam, "step", noting_the_rate)
    script = recipe("A value that changes")
    for stop_at in (50, None):
        train(script, "run", total_timesteps=64, learning_rate=0.008, stop_at=stop_at)  # updates at 40, 48, 56 and 64
    assert rates == pytest.approx([0.003, 0.002, 0.001, 0])


def test_the_logged_lag_is_that_of_the_soft_target():
    """A target that is replaced at every step has none."""
    script = recipe("Log a value of your own")
    assert (script.Args.target_network_frequency, script.Args.tau) == (1, 0.001)
    flags = dict(total_timesteps=100, learning_starts=80, target_network_frequency=1)
    [(step, lag)] = scalars(train(script, "soft", **flags), "losses/target_lag")
    assert step == 100
    assert abs(lag) > 1e-3
    assert scalars(train(script, "hard", tau=1.0, **flags), "losses/target_lag") == [(100, 0)]


def test_n_step_returns_equal_a_worked_case():
    """The reward of step t is -t / 2. Step 1 loses a life, step 6 meets a time limit, and step 9 is the newest."""
    script = recipe("n-step returns")
    buffer = script.ReplayBuffer(16, 1, CPU)
    naive = fill(buffer, [[end] for end in (0, 1, 0, 0, 0, 0, 2, 0, 0, 0)])
    batch = script.sample_n_steps(buffer, script.Args(batch_size=100, gamma=0.5), np.random.default_rng(0))
    expected = {0: (-0.25, 1, 0), 1: (-0.5, 1, 0), 2: (-2.25, 4, 1 / 8), 3: (-3.125, 5, 1 / 8), 4: (-3.25, 5, 1 / 4)}
    expected |= {5: (-2.5, 5, 1 / 2), 7: (-5.5, 8, 1 / 4), 8: (-4, 8, 1 / 2)}  # the return, its last step, the discount
    assert set(batch[1].tolist()) == set(expected)
    for obs, first, total, next_obs, discount in zip(*batch, strict=True):
        worked_total, last, worked_discount = expected[first.item()]
        assert (total, discount) == (worked_total, worked_discount)
        assert obs[:, 0, 0].tolist() == naive[first.item()][1]
        assert not discount or next_obs[:, 0, 0].tolist() == naive[last][2]


def test_prioritised_replay_draws_each_step_in_proportion_to_its_priority():
    """The ring of 12 rows holds times 4 to 15. Those from 7 to 14 have a whole window, but for 9 of the second column."""
    script = recipe("Prioritised replay")
    buffer = script.ReplayBuffer(24, 2, CPU)
    fill(buffer, [[time == 11, 2 * (time == 9)] for time in range(16)])
    priorities = np.random.default_rng(1).uniform(0.1, 3, (12, 2))
    drawable = [(time, column) for time in range(7, 15) for column in (0, 1) if (time, column) != (9, 1)]
    expected = np.array([priorities[time % 12, column] for time, column in drawable])
    counts = Counter(map(tuple, script.draw_by_priority(buffer, priorities, 4.0, 30_000, np.random.default_rng(0)).T.tolist()))
    assert sorted(counts) == drawable
    assert chisquare([counts[step] for step in drawable], 30_000 * expected / expected.sum()).pvalue > 0.01


def test_a_priority_is_the_latest_td_error_or_else_the_largest_so_far():
    train(recipe("Prioritised replay"), "run", stop_at=40, learning_starts=39, alpha=0.5)  # one update, of four steps
    saved = torch.load("run/checkpoint.pt")
    priorities = dqn_atari_layernorm.unpack(saved["priorities"])[:39, 0]
    errors = saved["losses"][2:].numpy()
    assert sorted(priorities[priorities != 1]) == pytest.approx(np.unique(errors) ** 0.5, abs=1e-4)
    assert saved["losses"][0] == pytest.approx(np.mean(errors**2))  # equal priorities have equal weights


def test_c51_learns_the_true_q_values_and_the_tools_open_it(monkeypatch):
    script = recipe("A head of another shape")
    run = train(script, "breakout", total_timesteps=40, n_atoms=11)
    monkeypatch.setattr(script, "make_env", lambda *_: TwoRooms)
    flags = dict(total_timesteps=400, gamma=0.5, buffer_size=400, batch_size=8, train_frequency=2, learning_rate=1e-3)
    rooms = train(script, "rooms", n_atoms=21, **flags)
    Path("variant.py").unlink()
    assert load_agent(run, trust_code=True).network.log_probabilities(torch.zeros(1, 4, 84, 84)).shape == (1, 4, 11)
    q_values = load_agent(rooms, env=TwoRooms(), trust_code=True).network(torch.tensor(TwoRooms.STACKS))
    assert q_values.numpy() == pytest.approx(TwoRooms.Q, abs=0.1)


def test_the_smoothed_merge_continues_exactly_and_is_ours_without_decay():
    script = recipe("Change the merge")
    flags = dict(total_timesteps=96, target_network_frequency=8, recency_prior=0.0)
    unbroken = assert_a_pause_changes_nothing(script, stop_at=60, **flags)
    ours = train(mm_dqn_atari, "ours", **flags)
    assert not same_weights(unbroken, ours)
    assert same_weights(train(script, "no decay", sensitivity_decay=0.0, **flags), ours)


def test_the_smoothed_merge_equals_a_worked_case():
    """Q = w x, so a sensitivity is x². The older copy has measured 1 before, and both now measure 9."""
    script = recipe("Change the merge")
    memory = [{"weight": torch.tensor([[value]])} for value in (2.0, 6.0)]
    averages = [{"weight": torch.tensor([[1.0]])}, {}]
    args = script.Args(sensitivity_decay=0.75, recency_prior=0.0)
    merged, older_share = script.merge_memory(torch.nn.Linear(1, 1, bias=False), memory, torch.tensor([[3.0]]), args, averages)
    assert [average["weight"].item() for average in averages] == [3, 9]
    assert (merged["weight"].item(), older_share) == (5, 0.25)


def test_a_model_loads_in_ones_own_code():
    run = train(dqn_atari_layernorm, "runs/breakout", total_timesteps=40)
    names = {}
    exec(block("Load a trained model"), names)
    assert names["q_values"].shape == (1, 4)
    assert names["obs"].shape == (4, 84, 84)
    torch.testing.assert_close(dict(names["agent"].network.state_dict()), weights(run))


def test_a_reset_gives_new_weights_and_a_new_optimiser_and_survives_a_pause():
    script = recipe("Reset the network periodically")
    assert_a_pause_changes_nothing(script, stop_at=48, reset_frequency=40, total_timesteps=96)
    before = torch.load(train(script, "run", stop_at=63, reset_frequency=64) / "checkpoint.pt")
    after = torch.load(train(script, "run", stop_at=64, reset_frequency=64) / "checkpoint.pt")
    old, new = (saved["q_network"]["network.0.weight"].flatten() for saved in (before, after))
    assert abs(np.corrcoef(old, new)[0, 1]) < 0.1
    assert after["target_network"]["network.0.weight"].flatten().allclose(new)
    assert before["optimizer"]["state"][0]["step"] == 3
    assert not any(value.any() for moments in after["optimizer"]["state"].values() for value in moments.values())


def test_a_later_fix_is_merged_into_a_users_copy():
    parent, fix = Path("dqn_atari_layernorm.py"), ("WARM_UP_CALLS = 3", "WARM_UP_CALLS = 4")
    commit = "git -c user.name=test -c user.email=test@example.org commit -qam change"
    shutil.copy(dqn_atari_layernorm.__file__, parent)
    subprocess.run(f"git init -q && git add . && {commit} && git tag COMMIT", shell=True, check=True)
    variant = Path(recipe("Double DQN").__file__).rename("double_dqn_atari.py")
    expected = variant.read_text().replace(*fix)
    parent.write_text(parent.read_text().replace(*fix))
    subprocess.run(f"{commit}\n{block('Carry later fixes into your copy')}", shell=True, check=True)
    assert variant.read_text() == expected
    assert fix[1] in expected


@pytest.mark.parametrize("heading", DIFFS)
def test_a_recipe_that_was_applied_to_the_previous_release_takes_todays_changes_without_a_conflict(heading):
    parent = Path(parent_of(heading).__file__)
    with tarfile.open(ROOT / "tests/fixtures/format_3.tar.xz") as archive:
        member = next(member for member in archive if member.name.endswith(f"/{parent.name}"))
        text = archive.extractfile(member).read().decode()
    Path("parent.old").write_text(text)
    for old, new in replacements(heading):
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    Path("mine.py").write_text(text)
    subprocess.run(["git", "merge-file", "mine.py", "parent.old", parent], check=True)
    assert Path("mine.py").read_text() == Path(recipe(heading).__file__).read_text()
