"""No table is normalised twice."""

from pathlib import Path

import pytest
from report_support import noted, scores, study_of, summary, write_table

from mmdqn_tools.report.read.inputs import read_inputs
from mmdqn_tools.report.read.table import read_csv

NORMALISED = "game,A,B\nAlien,0.2,0.4\nBoxing,3.0,5.0\nPong,1.0,1.2\nQbert,0.6,0.8\n"
PERCENT = "game,A,B\nAlien,20,40\nBoxing,300,500\nPong,100,120\nQbert,60,80\n"
WITH_SIGNS = "game,A,B\nAlien,20%,40 %\nBoxing,300\\%,500%\nPong,100% ± 10%,120%\nQbert,60%,80%\n"


@pytest.mark.parametrize("text, scale", [(NORMALISED, "human-normalised"), (PERCENT, "percent"), (WITH_SIGNS, "percent")])
def test_a_normalised_table_is_refused_until_it_has_its_scale(text, scale):
    with pytest.raises(SystemExit, match=f"--scale {scale}"):
        study_of(write_table(text), scale=())
    study = study_of("scores.csv", scale=(scale,))
    assert [entry["iqm"] for entry in summary()["algorithms"].values()] == pytest.approx([0.8, 1.0])
    assert scores(study, "A")["Pong"] == pytest.approx(14.6)
    assert noted(study, f"--scale {scale}")


@pytest.mark.parametrize(
    "text",
    [
        "game,A\nQbert,1.5\nBreakout,12\n",
        "game,A\nSkiing,0.7\n",
        "game,A\nQbert,78\nSeaquest,25\nBeamRider,119\nSpaceInvaders,121\n",
        "game,raw,other,A\nQbert,9000,8000,0.7\nSeaquest,2000,3000,0.1\nAlien,1500,1400,0.2\n",
        "game,algorithm,seed,step,score\nAlien,A,1,100,0\nAlien,A,1,200,0.3\n",
    ],
)
def test_what_cannot_be_raw_is_refused(text):
    with pytest.raises(SystemExit, match="A has .*--scale raw"):
        read_csv(Path(write_table(text)), None, [])
    assert read_csv(Path("scores.csv"), None, [], scale="raw")


@pytest.mark.parametrize(
    "text",
    [
        "game,A,B\nPong,0.5,21\nBoxing,1.2,3\nTennis,-0.5,0\n",
        "game,stuck,untrained\nSeaquest,0,60\n",
        "game,A,stuck\nQbert,9000,0\nSeaquest,2000,20\nAlien,1500,140\nSkiing,-13000,-30000\nKrull,8000,1000\n",
    ],
)
def test_low_raw_scores_read(text):
    assert read_csv(Path(write_table(text)), None, [])[0].score == float(text.split(",")[3])


def test_each_file_may_have_its_scale_and_curves_and_spreads_follow_it():
    texts = [
        "game,A\nPong,50 ± 10\nElevatorAction,5\n",
        "game,algorithm,step,score\nPong,B,1,0\nPong,B,2,1\n",
        "game,C\nPong,3",
    ]
    paths, notes = [Path(f"{index}.csv") for index in range(3)], []
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, "utf-8")
    a, b, c = read_inputs(paths, None, ["percent", "human-normalised", "raw"], (), notes)
    assert [a.score, a.spread, *b.episodes["episodic_return"], c.score] == pytest.approx([-3.05, 3.53, -20.7, 14.6, 3])
    assert "Left out of 0.csv, for lack of human and random scores: ElevatorAction." in notes
    with pytest.raises(SystemExit, match="once for each"):
        read_inputs(paths, None, ["percent", "raw"], (), [])


def test_a_table_that_could_as_well_be_normalised_needs_its_scale():
    table = write_table("game,DQN,Rainbow\nPong,1.14,1.18\nBoxing,7.3,8.3\nBreakout,13.3,14.4\nFreeway,1.04,1.15\n")
    with pytest.raises(SystemExit, match="could be in the game's points or be human-normalised.*--scale"):
        study_of(table, scale=())
    assert study_of(table, scale=("human-normalised",)).tables["iqm"]["iqm"][0] == pytest.approx((1.14 + 7.3) / 2)
    assert read_csv(Path(write_table("game,DQN\nPong,19\nBoxing,7.3\n")), None, [])[0].score == 19
