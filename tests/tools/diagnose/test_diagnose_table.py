"""Which rows of diagnostics stay, which are measured again, and which make a run be refused."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from support import ROOT, config, contents, train

import dqn_atari
from mmdqn_tools.diagnose import command, study

KEPT = 77.5


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train(dqn_atari, tmp_path_factory.mktemp("trained") / "run", total_timesteps=16, save_every=8)


@pytest.fixture
def run(trained, monkeypatch):
    """Rows are made up here, as only their keeping is tested."""
    monkeypatch.setattr(study, "measure", lambda task, *_: {"score": task.games})
    run = shutil.copytree(trained, Path("run"))
    command.diagnose(command.Args(run, cuda=False))
    return run


def scores(run, **flags):
    """By step, after a repeat: KEPT for a row that was left as it was, and else its number of episodes."""
    path = run / "diagnostics.csv"
    pd.read_csv(path).assign(score=KEPT).to_csv(path, index=False)
    command.diagnose(command.Args(run, cuda=False, **flags))
    return pd.read_csv(path, index_col="global_step")["score"].to_dict()


@pytest.fixture
def refusal(run, capsys):
    def refuse(**flags):
        """The message. Nothing may have been written."""
        before = contents(run)
        with pytest.raises(ValueError, match="left out"):
            command.diagnose(command.Args(run, cuda=False, **flags))
        assert contents(run) == before
        return capsys.readouterr().err

    return refuse


def snapshot(run, step):
    return run / f"snapshots/step_{step:09d}.pt"


def change_a_weight(path):
    saved = torch.load(path)
    saved.get("q_network", saved)["network.9.bias"][0] += 1
    torch.save(saved, path)


def other_script():
    Path("other.py").write_text(Path(dqn_atari.__file__).read_text() + "EDITED = True\n")
    return Path("other.py")


def games_of(run):
    return json.loads((run / "diagnostics.json").read_text())["games"]


def test_more_episodes_lengthen_the_rows_and_fewer_leave_them(run):
    assert scores(run) == scores(run, games=2) == scores(run, replace=True) == {8: KEPT, 16: KEPT}
    assert games_of(run) == 10
    assert scores(run, games=30) == {8: 30, 16: 30}
    assert games_of(run) == 30
    assert scores(run) == {8: KEPT, 16: KEPT}
    assert games_of(run) == 30
    assert scores(run, replace=True) == {8: 10, 16: 10}
    assert games_of(run) == 10


def test_an_interrupted_extension_loses_no_row_and_goes_on(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(study, "measure", lambda task, *_: {"score": 30 // (16 - task.step)})
        with pytest.raises(ValueError, match="step_000000016"):
            scores(run, games=30)
    assert games_of(run) == 10
    assert scores(run, games=30) == {8: KEPT, 16: 30}


def test_other_settings_weights_or_code_replace_rows_only_when_asked(run, refusal):
    assert "is from --epsilon 0.01 --seed 1. Pass --replace" in refusal(epsilon=0.5)
    assert "is from other code" in refusal(script=other_script())
    assert scores(run, script=Path("dqn_atari")) == {8: KEPT, 16: KEPT}
    change_a_weight(snapshot(run, 8))
    assert "step 8 of its diagnostics.csv is from other weights" in refusal()
    assert scores(run, replace=True) == {8: 10, 16: KEPT}
    assert scores(run, replace=True, seed=2) == {8: 10, 16: 10}
    assert scores(run, seed=2) == {8: KEPT, 16: KEPT}


def test_rows_outlive_their_snapshots_and_are_never_mixed_with_others(run, refusal):
    shutil.rmtree(run / "snapshots")
    assert scores(run) == scores(run, games=30) == {8: KEPT, 16: KEPT}  # the final model has no target to measure
    assert "its weights are gone" in refusal(seed=2, replace=True)
    assert "its weights are gone" in refusal(script=other_script(), replace=True)


def test_a_snapshot_that_is_damaged_or_of_another_run_is_named_and_costs_no_row(run, refusal):
    torch.save(torch.load(snapshot(run, 8)) | {"id": "other"}, snapshot(run, 8))
    snapshot(run, 16).write_text("junk")
    message = refusal()
    assert f"{snapshot(run, 8)} is not of the run in that folder" in message
    assert f"{snapshot(run, 16)} is damaged" in message


def test_another_runs_rows_are_refused_by_name(run, refusal):
    path = run / "diagnostics_origins.json"
    path.write_text(path.read_text().replace(config(run)["id"], "abc"))
    snapshot(run, 8).unlink()
    assert "diagnostics.csv is from another run (id abc)" in refusal()
    assert scores(run, replace=True) == {16: 10}


def test_rows_of_earlier_releases_are_kept(run):
    path = run / "diagnostics_origins.json"
    records = json.loads(path.read_text())
    earlier = {step: {"run": row["run"], "weights": row["weights"], "script": "f9afb8958bc1"} for step, row in records.items()}
    path.write_text(json.dumps(earlier))
    assert scores(run) == {8: KEPT, 16: KEPT}
    path.unlink()
    pd.read_csv(run / "diagnostics.csv").iloc[:, :-2].to_csv(run / "diagnostics.csv", index=False)
    assert scores(run) == {8: KEPT, 16: KEPT}
    assert scores(run, games=11) == {8: 11, 16: 11}


def test_a_table_that_a_spreadsheet_saved_is_continued_and_an_unreadable_one_is_left(run, refusal):
    path = run / "diagnostics.csv"
    pd.read_csv(path).assign(score=KEPT)[:1].to_csv(path, index=False, sep=";", decimal=",")
    command.diagnose(command.Args(run, cuda=False))
    assert pd.read_csv(path)["score"].tolist() == [KEPT, 10]
    path.write_text("my own notes")
    assert "diagnostics.csv is damaged" in refusal(replace=True)


def test_out_leaves_the_run_as_it_is(run):
    before = contents(run)
    command.diagnose(command.Args(run, cuda=False, games=3, seed=2, out=Path("out")))
    assert contents(run) == before
    assert pd.read_csv("out/diagnostics.csv")["score"].tolist() == [3, 3]


def test_linked_runs_are_found_once_and_runs_without_weights_are_untouched(run, capsys):
    clone = shutil.copytree(ROOT / "results/PongNoFrameskip-v4__mm_dqn_atari__1", Path("study/clone"))
    before = contents(clone)
    for name in ("link", "same"):
        Path("study", name).symlink_to("../run")
    command.diagnose(command.Args(Path("study"), cuda=False, games=11))
    assert "0 already computed, 2 to do" in capsys.readouterr().out
    assert contents(clone) == before


def test_the_rule_is_known_only_if_every_start_of_the_run_was_unedited(run):
    def rule():
        return study.plan(run, run, command.Args(run), None, study.Failures()).table.rule

    assert rule() == "copy"
    (run / "config.json").write_text(json.dumps(config(run) | {"earlier_setups": [{"script_hash": "abc", "until_step": 4}]}))
    assert rule() is None
