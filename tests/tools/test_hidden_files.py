"""Other programs' hidden files change nothing that `evaluate` and `diagnose` do."""

import multiprocessing
import shutil
from pathlib import Path

import pytest
import torch
from support import edited, limit_frames, train, weights

import dqn_atari
from mmdqn_tools.diagnose import command as diagnose
from mmdqn_tools.evaluate import command as evaluate

APPLE_DOUBLE = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X        "
CLEANRL = "BreakoutNoFrameskip-v4__dqn_atari__1__1700000000"
RESULTS = ["variant/evaluation.csv", "variant/diagnostics.csv", "variant/diagnostics_origins.json"]


@pytest.fixture(autouse=True)
def short_games(monkeypatch):
    limit_frames(monkeypatch, "Breakout", 160)
    monkeypatch.setattr(multiprocessing, "Process", multiprocessing.get_context("fork").Process)  # so workers have the limit


def visit_with_a_mac(folder):
    for path in list(folder.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(APPLE_DOUBLE)
        path.with_name(".DS_Store").write_bytes(b"Bud1")


def measure(study):
    flags = dict(games=1, epsilon=0.5, trust_code=True)
    evaluate.evaluate(evaluate.Args(study, workers=1, **flags))
    diagnose.diagnose(diagnose.Args(study, cuda=False, **flags))
    return [(study / name).read_text() for name in RESULTS]


def test_a_variant_measures_as_in_a_clean_study(capsys):
    variant = edited(dqn_atari, "mine", ("mse_loss(", "huber_loss("))
    train(variant, "clean/variant", total_timesteps=8, save_every=8)
    study = shutil.copytree("clean", Path(".cache/study"))  # a study may itself lie in a hidden folder
    (copy,) = study.glob("variant/code/*")
    (copy / ".ipynb_checkpoints").mkdir()
    (copy / ".ipynb_checkpoints/mine-checkpoint.py").write_text("raise AssertionError('a hidden file ran')")
    shutil.copytree(study / "variant", study / ".Trash/deleted")
    visit_with_a_mac(study)
    capsys.readouterr()

    assert measure(study) == measure(Path("clean"))
    assert capsys.readouterr().err == ""
    assert not (study / ".Trash/deleted/evaluation.csv").exists()


def test_out_is_used_again_after_a_mac_has_seen_it_and_gets_no_hidden_log(capsys):
    run = train(dqn_atari, "run", total_timesteps=8)
    folder = Path("study", CLEANRL)
    folder.mkdir(parents=True)
    torch.save(dict(weights(run)), folder / "dqn_atari.cleanrl_model")
    (folder / "events.out.tfevents.1").write_bytes(b"log")
    visit_with_a_mac(Path("study"))
    args = evaluate.Args(Path("study"), games=1, script=Path("dqn_atari"), out=Path("out"))

    evaluate.evaluate(args)
    assert {path.name for path in Path("out", CLEANRL).iterdir()} == {"evaluation.csv", "events.out.tfevents.1"}
    visit_with_a_mac(Path("out"))
    evaluate.evaluate(args)
    assert "1 already scored" in capsys.readouterr().out


def test_what_a_mac_leaves_of_a_deleted_model_makes_no_run():
    Path("study/other").mkdir(parents=True)
    Path("study/other/config.json").write_text("another program's")
    Path("study/other/._dqn_atari.cleanrl_model").write_bytes(APPLE_DOUBLE)
    with pytest.raises(ValueError, match="no run with saved weights"):
        diagnose.diagnose(diagnose.Args(Path("study")))
