"""`evaluate` on a folder of runs."""

import hashlib
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from support import config, contents, limit_frames, train

import dqn_atari
from mmdqn_tools.evaluate import Args, evaluate

CLEANRL = "QbertNoFrameskip-v4__dqn_atari__1__1700000000"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train(dqn_atari, tmp_path_factory.mktemp("trained") / "run", env_id="QbertNoFrameskip-v4", total_timesteps=8)


@pytest.fixture
def run(trained, monkeypatch):
    limit_frames(monkeypatch, "Qbert", 400)
    return shutil.copytree(trained, Path("study/run"))


def score(path="study", **flags):
    return evaluate(Args(Path(path), **dict(games=2, epsilon=0.8, workers=1) | flags))


def prefer_action(model, action):
    weights = torch.load(model)
    weights["network.9.bias"][action] += 100
    torch.save(weights, model)


def short_hash(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]


def test_every_finished_run_gets_the_scores_that_it_gets_alone(run, capsys):
    Path("elsewhere", CLEANRL).mkdir(parents=True)
    prefer_action(shutil.copy(run / "dqn_atari.cleanrl_model", Path("elsewhere", CLEANRL)), 5)
    Path("study/linked").symlink_to("../elsewhere")
    paused, bare, damaged = (shutil.copytree(run, run.with_name(name)) for name in ("paused", "bare", "damaged"))
    (paused / "config.json").write_text(json.dumps(config(run) | {"finished": False}))
    (bare / "dqn_atari.cleanrl_model").unlink()
    (damaged / "dqn_atari.cleanrl_model").write_text("junk")

    with pytest.raises(SystemExit, match=r"left out 1 run\(s\):\n  study/damaged$"):
        score(workers=3)
    printed = capsys.readouterr()
    assert "study/paused has not finished" in printed.out and "study/bare holds no final model" in printed.out
    assert "study/damaged/dqn_atari.cleanrl_model is damaged" in printed.err
    written = {path.parent: pd.read_csv(path, dtype=str) for path in Path().glob("**/evaluation.csv")}
    assert written.keys() == {run, Path("elsewhere", CLEANRL)}
    alone = {folder: score(folder) for folder in written}
    assert len(set(map(tuple, alone.values()))) == 2
    for folder, table in written.items():
        hashes = [short_hash(folder / "dqn_atari.cleanrl_model"), short_hash(dqn_atari.__file__)]
        assert list(table.columns) == "game score epsilon seed games weights_hash script_hash".split()
        assert table.values.tolist() == [[str(n + 1), str(alone[folder][n]), "0.8", "1", "2", *hashes] for n in range(2)]


def test_only_what_is_missing_or_stale_is_played(run, capsys):
    path = run / "evaluation.csv"

    def is_played(**flags):
        table = pd.read_csv(path, sep=None, engine="python", dtype=str).assign(score="77.5")
        path.write_text(table.to_csv(sep=";", index=False).replace(".", ","))  # as a spreadsheet may save it
        (mean,) = score(**flags)
        assert f"{int(mean == 77.5)} already scored" in capsys.readouterr().out
        return mean != 77.5

    score()
    assert not is_played()
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert is_played()
    pd.read_csv(path, dtype=str).assign(score="nan").to_csv(path, index=False)
    assert score()[0] >= 0
    flags = {}
    Path("other.py").write_text(Path(dqn_atari.__file__).read_text() + "# edited\n")
    for change in ({"games": 1}, {"epsilon": 0.5}, {"seed": 2}, {"script": Path("other.py")}):
        flags |= change
        assert is_played(**flags) and not is_played(**flags)
    prefer_action(run / "dqn_atari.cleanrl_model", 5)
    assert is_played(**flags)


def test_a_table_that_cannot_be_read_is_left_as_it_is(run, capsys):
    (run / "evaluation.csv").write_text("my own notes")
    before = contents(run)
    with pytest.raises(SystemExit, match="study/run"):
        score()
    assert "delete it to play the run again" in capsys.readouterr().err and contents(run) == before
