"""`evaluate` on a folder of runs."""

import errno
import hashlib
import json
import multiprocessing
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pandas as pd
import pytest
import torch
from support import config, contents, limit_frames, train

import dqn_atari
from mmdqn_tools.evaluate import study
from mmdqn_tools.evaluate.command import Args, evaluate

CLEANRL = "QbertNoFrameskip-v4__dqn_atari__1__1700000000"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train(dqn_atari, tmp_path_factory.mktemp("trained") / "run", env_id="QbertNoFrameskip-v4", total_timesteps=8)


@pytest.fixture
def run(trained, monkeypatch):
    limit_frames(monkeypatch, "Qbert", 400)
    monkeypatch.setattr(multiprocessing, "Process", multiprocessing.get_context("fork").Process)  # so workers have the patches
    return shutil.copytree(trained, Path("study/run"))


def score(path="study", **flags):
    return evaluate(Args(Path(path), **dict(games=2, epsilon=0.8, workers=1) | flags))


def prefer_action(model, action, has_record=True):
    weights = torch.load(model)
    weights["network.9.bias"][action] += 100
    torch.save(weights if has_record else dict(weights), model)


def short_hash(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]


def test_every_finished_run_gets_the_scores_that_it_gets_alone(run, capsys):
    Path("elsewhere", CLEANRL).mkdir(parents=True)
    prefer_action(shutil.copy(run / "dqn_atari.cleanrl_model", Path("elsewhere", CLEANRL)), 5, has_record=False)
    Path("study/linked").symlink_to("../elsewhere")
    paused, bare, damaged = (shutil.copytree(run, run.with_name(name)) for name in ("paused", "bare", "damaged"))
    (paused / "config.json").write_text(json.dumps(config(run) | {"finished": False}))
    (bare / "dqn_atari.cleanrl_model").unlink()
    (damaged / "dqn_atari.cleanrl_model").write_text("junk")

    with pytest.raises(ValueError, match="left out, for the causes above: study/damaged$"):
        score(workers=3, script=Path("dqn_atari"))
    printed = capsys.readouterr()
    assert "study/paused has not finished" in printed.out
    assert "study/bare holds no final model" in printed.out
    assert "study/damaged/dqn_atari.cleanrl_model is damaged" in printed.err
    written = {path.parent: pd.read_csv(path, dtype=str, keep_default_na=False) for path in Path().glob("**/evaluation.csv")}
    assert written.keys() == {run, Path("elsewhere", CLEANRL)}
    alone = {folder: score(folder, script=Path("dqn_atari")) for folder in written}
    assert len(set(map(tuple, alone.values()))) == 2
    for folder, table in written.items():
        hashes = [short_hash(folder / "dqn_atari.cleanrl_model"), short_hash(dqn_atari.__file__)]
        hashes += [config(run)["id"] if folder == run else "", "dqn_atari_v1"]
        assert list(table.columns) == "game score epsilon seed games weights_hash script_hash run_id version".split()
        assert table.values.tolist() == [[str(n + 1), str(alone[folder][n]), "0.8", "1", "2", *hashes] for n in range(2)]


def stored(folder):
    return pd.read_csv(Path(folder, "evaluation.csv"))["score"].tolist()


@pytest.mark.parametrize("method", ["forkserver", "spawn"], ids=["Python 3.14", "macOS"])
def test_a_worker_that_inherits_nothing_gets_the_same_scores(trained, monkeypatch, method):
    run = shutil.copytree(trained, Path("study/run"))
    monkeypatch.setattr(multiprocessing, "Process", multiprocessing.get_context(method).Process)
    score()
    assert stored(run) == score(run)
    assert any(stored(run))


def mark(run, **columns):
    """Scores that no episode gives, in a file that a spreadsheet has saved again."""
    table = pd.read_csv(run / "evaluation.csv", dtype=str).assign(score="77.5", **columns).dropna(axis=1)
    (run / "evaluation.csv").write_text(table.to_csv(sep=";", index=False).replace(".", ","))


def test_more_episodes_extend_a_measurement_and_fewer_leave_it(run):
    alone = score(run, games=4)
    score()
    mark(run)
    before = contents(run)
    for flags in ({}, {"games": 1}, {"replace": True}):
        score(**flags)
        assert contents(run) == before
    score(games=4)
    assert stored(run) == [77.5, 77.5, *alone[2:]]
    score(games=1, replace=True)
    assert stored(run) == alone[:1]


def test_a_file_of_an_earlier_release_is_kept(run):
    score()
    mark(run, run_id=None, script_hash="f9afb8958bc1")
    score(games=3)
    assert stored(run)[:2] == [77.5, 77.5]
    assert len(stored(run)) == 3


@pytest.mark.parametrize(
    "columns, cause",
    [
        ({"epsilon": "0.5"}, "is from --epsilon 0.5 --seed 1"),
        ({"seed": "2"}, "is from --epsilon 0.8 --seed 2"),
        ({"run_id": "abc"}, "is from another run (id abc)"),
        ({"run_id": None, "weights_hash": "abc"}, "is from other weights"),
        ({"script_hash": "abc", "version": "abc"}, "is from other code"),
        ({"games": "3"}, "is damaged"),
    ],
)
def test_a_different_measurement_is_replaced_only_when_asked(run, columns, cause, capsys):
    score(games=1)
    played = stored(run)
    mark(run, **columns)
    before = contents(run)
    with pytest.raises(ValueError, match="study/run"):
        score(games=1)
    assert f"study/run: its evaluation.csv {cause}" in capsys.readouterr().err
    assert contents(run) == before
    score(games=1, replace=True)
    assert stored(run) == played


def test_a_read_only_study_is_refused_before_any_play_and_can_be_written_elsewhere(run, monkeypatch):
    def refuse(dir):
        raise OSError(errno.EROFS, "Read-only file system")  # file modes would not stop root

    before = contents(run)
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "TemporaryFile", refuse)
        patch.delattr(study, "play_runs")
        with pytest.raises(ValueError, match=r"cannot write in study/run \(Read-only file system\).*--out"):
            score()
    score(out=Path("out"))
    assert contents(run) == before
    assert stored("out/run") == score(run)
    assert all(Path("out/run", name).read_bytes() == before[run / name] for name in ("config.json", "episodes.csv"))


def test_out_never_writes_over_another_run(run):
    other = shutil.copytree(run, Path("out/run"))
    before = contents(other)
    with pytest.raises(ValueError, match="study/run"):
        score(out=Path("out"))
    assert contents(other) == before


def test_a_killed_worker_costs_only_its_run(run, monkeypatch, capsys):
    first, last = (shutil.copytree(run, run.with_name(name)) for name in ("first", "the_last"))
    load_agent = study.load_agent

    def load_or_die(model, **options):
        if model.parent == first:
            os.kill(os.getpid(), signal.SIGKILL)
        return load_agent(model, **options)

    monkeypatch.setattr(study, "load_agent", load_or_die)
    with pytest.raises(ValueError, match="above: study/first$"):
        score(workers=2)
    assert "study/first: its worker was killed" in capsys.readouterr().err
    assert len(stored(run)) == len(stored(last)) == 2
