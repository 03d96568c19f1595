"""A variant that was copied from the scripts of 0.2.0 works in `evaluate` and `diagnose`."""

import multiprocessing
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT, config, limit_frames, train

from mmdqn_tools.diagnose import command as diagnose
from mmdqn_tools.evaluate import command as evaluate
from mmdqn_tools.scripts import import_script

pytestmark = pytest.mark.slow

# The run ends just after its fifth target update. A merge is then a plain mean of three copies.
FLAGS = dict(total_timesteps=24, save_every=24, learning_starts=4, target_network_frequency=4, train_frequency=4)
PLAIN_MEAN = dict(merge_weighting="uniform", recency_prior=0.0)


@pytest.fixture(autouse=True)
def short_games(monkeypatch):
    limit_frames(monkeypatch, "Breakout", 400)
    monkeypatch.setattr(multiprocessing, "Process", multiprocessing.get_context("fork").Process)  # so workers have the limit


def run_of_a_variant(name):
    """Its network has the shapes of ours, so only its own code, with its module, gives the Q-values that it recorded."""
    with tarfile.open(ROOT / "tests/fixtures/format_3.tar.xz") as archive:
        (member,) = [member for member in archive.getnames() if member.endswith(f"/{name}.py")]
        text = archive.extractfile(member).read().decode()
    assert text.count("frames / 255.0") == 1
    text = text.replace("frames / 255.0", "frames / SCALE")
    Path("mine.py").write_text(text.replace("import tyro\n", "import tyro\nfrom scales import SCALE\n"))
    Path("scales.py").write_text("SCALE = 100.0\n")

    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(".")
        run = train(import_script(Path("mine.py")), "study/run", **FLAGS, **PLAIN_MEAN)
    Path("mine.py").unlink()
    Path("scales.py").unlink()
    return run


@pytest.mark.parametrize(
    "name, rule, age",
    [
        ("dqn_atari", "copy", 0),
        ("dqn_atari_layernorm", "copy", 0),
        ("averaged_dqn_atari", "average", 1),
        ("mm_dqn_atari", "merge", 1),
        ("pqn_atari", None, float("nan")),
    ],
)
def test_its_study_is_evaluated_and_diagnosed(name, rule, age):
    run = run_of_a_variant(name)
    flags = dict(games=2, epsilon=0.5, trust_code=True)

    evaluate.evaluate(evaluate.Args(Path("study"), workers=1, **flags))
    evaluation = pd.read_csv(run / "evaluation.csv", dtype={"version": str})
    assert evaluation["score"].tolist() == evaluate.evaluate(evaluate.Args(run, **flags))
    assert set(evaluation["version"]) == {config(run)["code_version"]}

    diagnose.diagnose(diagnose.Args(Path("study"), cuda=False, rule=rule, **flags))
    (row,) = pd.read_csv(run / "diagnostics.csv").to_dict("records")
    assert row["score"] == evaluation["score"].mean()
    assert row["target_age"] == pytest.approx(age, abs=1e-4, nan_ok=True)


def test_its_snapshot_gets_both_tables(capsys):
    """The stored target is a uniform merge, so that reading must repeat it."""
    run = run_of_a_variant("mm_dqn_atari")
    diagnose.diagnose(diagnose.Args(run / "snapshots/step_000000024.pt", games=1, trust_code=True, rule="merge"))
    totals = dict(line.split(": ") for line in capsys.readouterr().out.splitlines() if "max Q moves by" in line)
    assert list(totals) == ["stored target", "absolute", "relative", "uniform"]
    assert totals["stored target"] == totals["uniform"]
    assert totals["stored target"] != totals["absolute"]
