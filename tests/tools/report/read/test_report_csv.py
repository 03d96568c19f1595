"""A table of scores reads the same however a spreadsheet saved it, or the error names the doubt."""

from pathlib import Path

import pytest

from mmdqn_tools.report.read.episodes import COLUMNS, read_episodes
from mmdqn_tools.report.read.table import read_csv

CLEAN = "game,algorithm,seed,score\nPong,dqn,1,-20.5\nQbert,mm,2,1234.25\n"
SAVED = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "title and blank rows": 'Scores, "final", May\n\n' + CLEAN.replace("\nQ", "\n,,,\n\nQ"),
    "other order, case and spaces": " Score , SEED,Note,Algorithm,Game\n−20.5, 01,x, dqn ,Pong\n1234.25,2.0,,mm,Qbert",
    "thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "German thousands": "sep=;\ngame;algorithm;seed;score\nPong;dqn;1;-20,5\nQbert;mm;2;1.234,25",
    "joined in another order": CLEAN.replace("Qbert,mm,2,1234.25", "seed,score,algorithm,game\n2,1234.25,mm,Qbert"),
    "Markdown": "".join(f"| {line.replace(',', ' | ')} |\n" for line in CLEAN.replace("\nP", "\n:--,-,-,--:\nP").split()),
    "two files joined": CLEAN.replace("\nQ", "\nGame,Algorithm,Seed,Score\nQ"),
}


def read(text, decimal=None, notes=None):
    Path("scores.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    results = read_csv(Path("scores.csv"), decimal, [] if notes is None else notes, scale="raw")
    return [(run.game, run.algorithm, run.seed, run.score) for run in results]


@pytest.mark.parametrize("form", SAVED)
def test_reads_as_a_clean_file(form):
    notes = []
    assert read(SAVED[form], notes=notes) == [("Pong", "dqn", "1", -20.5), ("Qbert", "mm", "2", 1234.25)]
    assert not notes


def test_an_open_decimal_mark_is_asked_for():
    text = "game;algorithm;seed;score\nQbert;mm;1;1.234"
    with pytest.raises(SystemExit, match="line 2.*1.234 or 1234.*--decimal"):
        read(text)
    assert [read(text, mark)[0][3] for mark in ".,"] == [1.234, 1234]
    assert read(text.replace(";", ","))[0][3] == 1.234


def test_a_missing_score_and_a_footer_are_named():
    notes = []
    assert len(read(CLEAN + "Pong,mm,1,\nPong,mm,2,NaN\nExported in May", notes=notes)) == 2
    assert [f"line {line}" in note for line, note in enumerate(notes, 4)] == [True] * 3


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "no header"),
        ("game,algorithm,seed\nPong,dqn,1", "missing: score"),
        ("game,algorithm,run,score\nPong,dqn,1,3\nPong,dqn,2,4", "lines 2 and 3.*column named seed"),
        ("game,algorithm,seed,score,Score\n", "more than one column named score"),
        (CLEAN + "Pong,mm,1,12,5", "line 4: more cells"),
        (CLEAN + "Pong,mm,1,inf", "line 4.*not a finite number"),
        (CLEAN + "Pong,mm,1,1e999", "line 4.*not a finite number"),
        (CLEAN + 'Pong,mm,1,"12,5"', "line 4.*decimal mark"),
        (CLEAN + ",mm,1,3", "line 4: no game"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_is_named(text, cause):
    with pytest.raises(SystemExit, match=cause):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "global_step,episodic_return,episodic_length,q_value\n900,3.0,900,\n1200,-21.0,300,0.25\n",
        "\ufeffMy run;;;\r\n\r\nGlobal_Step;Episodic_Return;Q_Value;note\r\n900;3;;fine\r\n;;;\r\n1200;-21;0,25;\r\n",
    ],
    ids=["as written", "saved again"],
)
def test_episodes_read_the_same_after_a_spreadsheet_saved_them(text):
    Path("episodes.csv").write_bytes(text.encode())
    assert read_episodes(Path("episodes.csv")).table[COLUMNS].fillna(9).to_numpy().tolist() == [[900, 3, 9], [1200, -21, 0.25]]


@pytest.mark.parametrize("row, cause", [("1.200;3;", "thousands"), ("7;1200;3;1", "more cells"), ("1200;many;", "many")])
def test_episodes_that_could_be_misread_are_refused(row, cause):
    Path("episodes.csv").write_text(f"global_step;episodic_return;q_value\n{row}\n")
    with pytest.raises(ValueError, match=cause):
        read_episodes(Path("episodes.csv"))
