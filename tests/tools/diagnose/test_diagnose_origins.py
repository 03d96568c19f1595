"""A row of diagnostics is kept only while what it was measured from is the same."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from support import ROOT, config, contents, edited, limit_frames, train

import dqn_atari
from mmdqn_tools.diagnose import __main__ as command

MARK = 77.5


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train(dqn_atari, tmp_path_factory.mktemp("trained") / "run", total_timesteps=16, save_every=8)


@pytest.fixture
def run(trained, monkeypatch):
    """Rows are made up here, as only their keeping is tested."""
    monkeypatch.setattr(command, "measure", lambda *_: {"score": 1.0})
    run = shutil.copytree(trained, Path("run"))
    assert command.diagnose(command.Args(run, cuda=False)) == 0
    return run


def kept(run, status=0, **flags):
    """For each row after a repeat, whether it was left as it was."""
    path = run / "diagnostics.csv"
    pd.read_csv(path).assign(score=MARK).to_csv(path, index=False)
    assert command.diagnose(command.Args(run, cuda=False, **flags)) == status
    return (pd.read_csv(path, index_col="global_step")["score"] == MARK).to_dict()


def snapshot(run, step):
    return run / f"snapshots/step_{step:09d}.pt"


def change_a_weight(path):
    saved = torch.load(path)
    saved.get("q_network", saved)["network.9.bias"][0] += 1
    torch.save(saved, path)


def other_script():
    Path("other.py").write_text(Path(dqn_atari.__file__).read_text() + "# edited\n")
    return Path("other.py")


def test_other_weights_are_measured_again(run):
    assert kept(run) == {8: True, 16: True}
    change_a_weight(snapshot(run, 8))
    assert kept(run) == {8: False, 16: True}
    shutil.rmtree(run / "snapshots")
    assert kept(run) == {8: True, 16: False}  # now from the final model
    change_a_weight(run / "dqn_atari.cleanrl_model")
    assert kept(run) == {8: True, 16: False}
    assert kept(run) == {8: True, 16: True}


def test_another_script_measures_again_and_is_never_mixed_in(run, capsys):
    assert kept(run, script=Path(dqn_atari.__file__)) == {8: True, 16: True}
    assert kept(run, script=other_script()) == {8: False, 16: False}
    assert kept(run, script=other_script()) == {8: True, 16: True}
    assert kept(run) == {8: False, 16: False}
    snapshot(run, 8).unlink()
    assert kept(run, status=1, script=other_script()) == {8: True, 16: True}
    assert "another run or script, whose weights are gone" in capsys.readouterr().err


def test_a_snapshot_of_another_run_is_named_and_left_out(run, capsys):
    torch.save(torch.load(snapshot(run, 8)) | {"id": "other"}, snapshot(run, 8))
    assert kept(run, status=1) == {16: True}
    assert f"{snapshot(run, 8)} is not of the run in that folder" in capsys.readouterr().err


def test_rows_of_an_earlier_run_in_the_folder_are_not_adopted(run):
    shutil.rmtree(run / "snapshots")
    (run / "config.json").write_text(json.dumps(config(run) | {"id": "started over"}))
    assert kept(run, status=1) == {8: True, 16: True}


def test_rows_of_unknown_origin_stay_only_where_their_weights_are_gone(run):
    (run / "diagnostics_origins.json").unlink()
    old_columns = pd.read_csv(run / "diagnostics.csv").drop(columns=["copies_gap", "newest_gap"])
    old_columns.to_csv(run / "diagnostics.csv", index=False)
    snapshot(run, 8).unlink()
    assert kept(run) == {8: True, 16: False}


def test_a_failure_costs_no_row(run, monkeypatch):
    snapshot(run, 8).write_text("junk")
    assert kept(run, status=1) == {8: True, 16: True}
    monkeypatch.setattr(command, "measure", lambda *_: 1 / 0)
    change_a_weight(snapshot(run, 16))
    assert kept(run, status=1) == {8: True, 16: True}


def test_linked_runs_are_found_once_and_runs_without_weights_are_untouched(run, capsys):
    clone = Path("study/clone")
    clone.mkdir(parents=True)
    for name in ("config.json", "episodes.csv", "diagnostics.csv", "diagnostics.json"):
        shutil.copy(ROOT / "results/PongNoFrameskip-v4__mm_dqn_atari__1" / name, clone)
    before = contents(clone)
    for name in ("link", "same"):
        Path("study", name).symlink_to("../run")
    assert command.diagnose(command.Args(Path("study"), cuda=False, seed=2)) == 0
    assert "0 already computed, 2 to do" in capsys.readouterr().out and contents(clone) == before


def test_the_age_is_that_of_the_scripts_that_trained_the_run(monkeypatch):
    limit_frames(monkeypatch, "Breakout", 60)

    def has_age(**flags):
        assert command.diagnose(command.Args(Path("run"), games=1, cuda=False, **flags)) == 0
        return pd.read_csv("run/diagnostics.csv")["target_age"].notna().tolist()

    each_step = edited(dqn_atari, "dqn_atari", ("step % args.target_network_frequency == 0", "True"))
    train(each_step, "run", total_timesteps=16, save_every=8, stop_at=8)
    train(dqn_atari, "run", total_timesteps=16, save_every=8)
    assert has_age() == [False, False]
    assert has_age(script=Path(dqn_atari.__file__)) == [False, False]
