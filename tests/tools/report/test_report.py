"""From folders and tables to a report, in which nothing goes missing in silence."""

import csv
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from report_support import styles
from support import ROOT
from torch.utils.tensorboard import SummaryWriter

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.report.command import Args, report
from mmdqn_tools.report.figures import game_figures
from mmdqn_tools.report.write import output

DOPAMINE = ROOT.parent / "shared" / "data" / "dopamine_10m_scores.csv"


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(output, "write_figures", lambda study, folder: [])


def write_run(name, algorithm="dqn_atari", env_id="PongNoFrameskip-v4", seed=1, games=((950, 1),), steps=1000, **changes):
    folder = Path("runs", name)
    folder.mkdir(parents=True)
    args = dict(exp_name=algorithm, env_id=env_id, seed=seed, total_timesteps=steps, gamma=changes.pop("gamma", 0.99))
    config = dict(format_version=1, script=algorithm, args=args | {"run_dir": name}, finished=True, global_step=steps)
    (folder / "config.json").write_text(json.dumps(config | changes))
    rows = "".join(f"{step},{score},100,0.5\n" for step, score in games)
    (folder / "episodes.csv").write_text("global_step,episodic_return,episodic_length,q_value\n" + rows)
    return folder


def write_cleanrl_run(name, last_step, planned=1000):
    with SummaryWriter(f"runs/{name}") as writer:
        if planned:
            writer.add_text("hyperparameters", f"|param|value|\n|-|-|\n|total_timesteps|{planned}|\n|gamma|0.99|")
        for step in range(100, last_step + 1, 100):
            writer.add_scalar("charts/episodic_return", step / 10, step - 50)
            writer.add_scalar("losses/q_values", step / 100, step)
            writer.add_scalar("charts/SPS", 1, step)
    return next(Path("runs", name).iterdir())


def summary_of(path="runs", **flags):
    report(Args((Path(path),), Path("out"), **{"final_window": 200} | flags))
    return json.loads(Path("out/summary.json").read_text())


def noted(summary, *words):
    return any(all(word in note for word in words) for note in summary["notes"])


def write_scores(rows):
    with open("scores.csv", "w", newline="") as file:
        csv.writer(file).writerows([("game", "algorithm", "seed", "score"), *rows])
    return "scores.csv"


def test_a_score_is_the_mean_of_the_final_window_and_then_of_the_seeds(no_figures):
    write_run("a", seed=1, games=[(500, 99), (800, 99), (801, 1), (900, 2), (1000, 6)])
    write_run("b", seed=2, games=[(990, 11)])
    assert summary_of()["algorithms"]["dqn_atari"]["scores"] == {"Pong": 7}


def test_an_even_study_has_no_notes(no_figures):
    for seed in (1, 2):
        write_run(f"a{seed}", seed=seed, games=[(950, seed)])
        write_run(f"b{seed}", "mm_dqn_atari", seed=seed, games=[(950, 4 * seed)])
    summary = summary_of()
    assert summary["notes"] == []
    entry = summary["algorithms"]["mm_dqn_atari"]
    assert (entry["mean_rank"], entry["first_places"], entry["large_improvements"]) == (1, 1, 1)
    assert entry["iqm"] == pytest.approx((6 + 20.7) / (14.6 + 20.7))
    assert entry["against"]["dqn_atari"]["probability"] == 1

    summary = summary_of(write_scores([("Pong", "x", 1, 3)]))  # into the same folder
    assert noted(summary, "one seed")
    assert noted(summary, "one algorithm")


def test_every_unusable_run_is_named_and_changes_no_score(no_figures):
    write_run("good1", seed=1)
    write_run("good2", seed=2)
    bad = dict(games=[(950, 99)])
    write_run("again", seed=1, **bad)
    write_run("running", seed=3, finished=False, **bad)
    write_run("other", seed=4, gamma=0.5, **bad)
    write_run("sticky", seed=5, env_id="ALE/Pong-v5", **bad)
    write_run("shorter", seed=6, steps=960, **bad)
    write_run("quiet", seed=7, games=[(10, 99)])
    write_run("newer", seed=8, format_version=4, **bad)
    (write_run("broken", seed=9) / "config.json").write_text("{")
    write_run("holed", seed=10, games=[(950, "")])
    Path("runs/crashed").mkdir()
    Path("runs/crashed/train.log").touch()
    summary = summary_of(final_window=200)
    assert summary["runs"] == 2
    assert summary["algorithms"]["dqn_atari"]["scores"] == {"Pong": 1}
    reasons = dict(again="Duplicate", running="unfinished", other="gamma 0.5 against 0.99", sticky="sticky_actions")
    reasons |= dict(shorter="total_timesteps 960", quiet="no episode ended", newer="format 4", broken="damaged")
    for name, reason in (reasons | dict(holed="without a step or a return", crashed="not started")).items():
        assert noted(summary, name, reason), name


def test_uneven_comparisons_are_named(no_figures):
    write_run("a1", seed=1)
    write_run("a2", seed=2)
    write_run("b1", "mm_dqn_atari", "ALE/Pong-v5", steps=1100)
    write_run("c1", env_id="QbertNoFrameskip-v4", gamma=0.9)
    summary = summary_of()
    assert summary["games"] == ["Pong", "Qbert"]
    assert summary["compared_games"] == ["Pong"]
    assert noted(summary, "mm_dqn_atari is missing seed 2 on Pong")
    assert noted(summary, "unequal length", "1,100")
    assert noted(summary, "sticky actions", "Pong")
    assert noted(summary, "different settings on Qbert", "gamma")
    assert noted(summary, "mm_dqn_atari has no score on Qbert")
    assert summary_of(algorithms=("dqn_atari",))["compared_games"] == ["Pong", "Qbert"]


def test_cleanrl_folders(no_figures):
    log = write_cleanrl_run("Pong-v5__my__dqn__1__170", 900)
    log.write_bytes(log.read_bytes() + log.read_bytes()[:30])  # half a record at the end
    write_cleanrl_run("Pong-v5__my__dqn__2__170", 500)
    write_cleanrl_run("Qbert-v5__my__dqn__1__170", 700, planned=None)
    write_cleanrl_run("nameless", 900)
    study = report(Args((Path("runs"),), Path("out"), final_window=300))
    assert study.all_means["my__dqn"].to_dict() == {"Pong": 85, "Qbert": 60}
    assert study.results[0].late_episodes()["q_value"].tolist() == [7, 8]
    summary = {"notes": study.notes}
    assert noted(summary, "__2__", "unfinished")
    assert noted(summary, "nameless")
    assert noted(summary, "Qbert", "planned length")


def test_run_folders_of_format_1_are_known():
    with tarfile.open(ROOT / "tests/fixtures/format_1.tar.xz") as archive:
        archive.extractall("runs", [member for member in archive if not member.name.endswith(".pt")], filter="data")
    with pytest.raises(SystemExit) as refusal:
        summary_of()
    assert str(refusal.value).count("it is unfinished,") == len(ALGORITHMS)


def test_spellings_ties_and_a_zero_baseline(no_figures):
    rows = [("BeamRider", "DQN", 1, 0), ("Beam Rider", "x", 1, 5), ("ALE/BeamRider-v5", "y", 1, -1)]
    rows += [("my game", "dqn", 1, 2), ("My_Game", "x", 1, 2), ("MYGAME", "y", 1, 2)]
    summary = summary_of(write_scores(rows), baseline="dqn", scale=("raw",))
    assert summary["compared_games"] == ["BeamRider", "my game"]
    assert [entry["mean_rank"] for entry in summary["algorithms"].values()] == [2, 1.5, 2.5]
    assert summary["algorithms"]["x"]["large_improvements"] == 0
    assert noted(summary, "Table 3", "BeamRider")
    assert noted(summary, "Figure 3", "my game")
    assert noted(summary, "letter case")


def test_bad_requests(no_figures):
    path = write_scores([("Pong", "x", 1, 3), ("Pong", "y", 1, 4), ("Boxing", "x", 1, 3), ("Boxing", "y", 1, 4)])
    assert noted(summary_of(path), "Table 3 is left out")
    with pytest.raises(SystemExit, match="--baseline z.*x, y"):
        summary_of(path, baseline="z")
    with pytest.raises(SystemExit, match="overwrite"):
        summary_of("out/tables/runs.csv")
    with pytest.raises(SystemExit, match="does not exist"):
        summary_of("nowhere")


def test_the_report_imports_no_script_and_no_pytorch():
    """Not even beside CleanRL's script of the same name."""
    write_run("a")
    Path("dqn_atari.py").write_text("raise SystemExit('CleanRL was run')")
    code = f"""
import sys
from mmdqn_tools.report import command
command.write_report = lambda study, out: None
command.main(["runs", "--out", "out"])
sys.exit(" ".join(sys.modules.keys() & {{"torch", *{ALGORITHMS}}}) or 0)
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)


def test_names_stay_text():
    names = ["=1+1", "<b>x</b>", r"_$\bad{$ 5% & [a]"]
    summary = summary_of(write_scores([("@game", name, 1, -index) for index, name in enumerate(names)]))
    assert list(summary["algorithms"]) == names
    page = Path("out/index.html").read_text()
    assert "<b>" not in page
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    header, row = csv.reader(Path("out/tables/per_game.csv").read_text().splitlines())
    assert header[1] == "'=1+1"
    assert row == ["'@game", "0.0", "-1.0", "-2.0"]
    assert r"\_\$\textbackslash{}bad\{\$ 5\% \& {[}a{]}" in Path("out/tables/per_game.tex").read_text()


def test_a_curve_is_the_mean_over_seeds_and_ends_with_its_own_runs(no_figures):
    for seed, offset in (1, 0), (2, 4):  # a game in the middle of each of the 30 bins
        write_run(f"short{seed}", "short", seed=seed, steps=300, games=[(5 + 10 * i, i + offset) for i in range(30)])
    write_run("long", "long", steps=2700, games=[(45 + 90 * i, -i) for i in range(30)])
    study = report(Args((Path("runs"),), Path("out"), final_window=200))
    (ax,) = next(game_figures.draw(study, styles(["long", "short"])))[1].axes
    long, short = (line.get_xydata().tolist() for line in ax.lines)
    assert short == [[5 + 10 * i, i + 2] for i in range(30)]
    assert long == [[45 + 90 * i, -i] for i in range(30)]
    assert ax.get_xlim() == (0, 2700)


@pytest.mark.skipif(not DOPAMINE.exists(), reason="needs Dopamine's published scores")
def test_dopamines_published_scores(no_figures):
    expected = {  # Rainbow and IQN tie on Tennis: the scores of each sum to -1.5
        "DQN": (0, 0, 5.317, 0, 0, 0.4889),
        "C51": (3, 7, 4.200, 22, 3, 0.7164),
        "Rainbow": (20, 44, 2.108, 43, 18, 1.2325),
        "IQN": (30, 49, 1.825, 44, 25, 1.3978),
        "Quantile (JAX)": (6, 15, 3.433, 28, 4, 0.8734),
        "DQN (Adam + MSE in JAX)": (1, 4, 4.117, 22, 1, 0.7378),
    }
    columns = ["first_places", "top_2", "mean_rank", "large_improvements", "of_those_first", "iqm"]
    for name, entry in summary_of(DOPAMINE, baseline="DQN")["algorithms"].items():
        assert [entry[column] for column in columns] == pytest.approx(expected[name], abs=5e-4)
