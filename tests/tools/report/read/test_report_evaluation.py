"""--scores evaluation, and the captions that say which kind of score they hold."""

import hashlib
from pathlib import Path
from unittest import mock

import pytest
from report_support import noted, scores, study_of, summary, write_run, write_table

from mmdqn_tools.report.command import Args, report
from mmdqn_tools.report.write import output

WEIGHTS = hashlib.sha256(b"weights").hexdigest()[:12]


def write_evaluated(name, played, epsilon=0.05, trained=((950, 50),), **options):
    folder = write_run(name, trained, **options)
    (folder / "x.cleanrl_model").write_bytes(b"weights")
    rows = [f"{game},{score},{epsilon},1,{len(played)},{WEIGHTS},abc\n" for game, score in enumerate(played, start=1)]
    (folder / "evaluation.csv").write_text("game,score,epsilon,seed,games,weights_hash,script_hash\n" + "".join(rows))
    return folder / "evaluation.csv"


def table_captions():
    lines = Path("out/preview.tex").read_text("utf-8").splitlines()
    return [line for line in lines if line.startswith(r"\caption") and "{Settings" not in line]


def test_the_ranking_follows_the_kind_of_score_and_says_which():
    write_evaluated("a1", [1, 2, 9], seed=1)
    write_evaluated("a2", [6, 6, 6], seed=2, trained=[(100, 3)])  # no episode ended in its final window
    write_evaluated("b", [7, 8, 9], algorithm="b", trained=[(950, 10)])
    study = study_of(scores="evaluation")
    assert study.all_means.loc["Pong"].to_dict() == {"dqn_atari": 5, "b": 8}
    assert not noted(study, "final window")
    assert summary()["algorithms"]["b"]["first_places"] == 1
    assert summary()["scores"] == {"kind": "evaluation", "epsilon": 0.05, "games": 3}
    assert sum("from evaluation: the mean of 3 episodes at epsilon 0.05" in line for line in table_captions()) == 2

    assert study_of().all_means.loc["Pong"].to_dict() == {"dqn_atari": 50, "b": 10}
    assert summary()["scores"] == {"kind": "training", "epsilon": None, "games": None}
    assert sum("from training: the mean return in a run's last 200 steps" in line for line in table_captions()) == 2


@pytest.mark.parametrize(
    "spoil, reason",
    [
        (lambda path: path.unlink(), "has no evaluation.csv"),
        (lambda path: path.with_name("x.cleanrl_model").write_bytes(b"trained again"), "from other weights"),
        (lambda path: path.write_text(path.read_text().replace("0.05", "0.5")), "2 episodes at epsilon 0.5"),
        (lambda path: path.write_text(path.read_text().replace("0.05", "0.5", 1)), "not of one evaluation"),
        (lambda path: path.write_text(path.read_text().partition("\n2,")[0]), "each of its 2 episodes once"),
        (lambda path: path.write_text(path.read_text().replace("\n2,", "\n1,")), "each of its 2 episodes once"),
        (lambda path: path.write_text(path.read_text().replace(",99,", ",,")), "lacks a score"),
        (lambda path: path.write_text(""), "damaged"),
    ],
)
def test_a_run_without_a_fitting_evaluation_is_named_and_left_out(spoil, reason):
    spoil(write_evaluated("0", [99, 98], seed=0))
    write_evaluated("1", [1, 2], seed=1)
    write_evaluated("2", [3, 4], seed=2).with_name("x.cleanrl_model").unlink()  # only its logs were copied
    study = study_of(scores="evaluation")
    assert scores(study) == {"Pong": 2.5}
    assert noted(study, "0 is left out", reason)


def test_another_runs_evaluation_is_left_out_even_without_the_models():
    for seed in (1, 2):
        path = write_evaluated(str(seed), [seed], seed=seed, id=f"id{seed}")
        path.with_name("x.cleanrl_model").unlink()
        path.write_text(path.read_text().replace("script_hash", "script_hash,run_id").replace("abc", "abc,id1"))
    study = study_of(scores="evaluation")
    assert scores(study) == {"Pong": 1}
    assert noted(study, "2 is left out", "evaluation.csv is from another run")


def test_a_file_that_a_spreadsheet_saved_again_reads_the_same():
    path = write_evaluated("a", [1.5, 2.5])
    path.write_text("My scores\n\n" + path.read_text().replace(",", ";").replace(".", ",").replace("_", " ").upper())
    assert scores(study_of(scores="evaluation")) == {"Pong": 2}
    assert summary()["scores"]["epsilon"] == 0.05


def test_published_scores_stand_beside_evaluated_ones():
    write_evaluated("a", [1, 2])
    with mock.patch.object(output, "write_figures", return_value=[]):
        study = report(Args((Path("runs"), Path(write_table("game,Rainbow\nPong,20.9"))), Path("out"), scores="evaluation"))
    assert study.all_means.loc["Pong"].to_dict() == {"dqn_atari": 1.5, "Rainbow": 20.9}
    assert all("from evaluation" in line and "from a CSV file are raw" in line for line in table_captions())


def test_a_run_that_ended_no_episode_in_training_still_gets_its_report():
    write_evaluated("a", [1, 2], trained=[])
    assert scores(report(Args((Path("runs"),), Path("out"), scores="evaluation"))) == {"Pong": 1.5}


def test_what_cannot_give_evaluation_scores_is_refused():
    write_run("a", [(950, 1)])
    with pytest.raises(SystemExit, match="no run has a usable evaluation.csv. mmdqn evaluate"):
        study_of(scores="evaluation")
    with pytest.raises(SystemExit, match="cannot go with --until"):
        study_of(scores="evaluation", until=500)
