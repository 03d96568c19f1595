"""Every score goes to its own algorithm, and the report says which columns it took for algorithms."""

from pathlib import Path
from unittest import mock

import pytest
from report_support import noted, study_of, summary, write_table

from mmdqn_tools.report.command import main
from mmdqn_tools.report.read.table import read_csv
from mmdqn_tools.report.write import output

TOP = "game,DQN,MM-DQN\nPong,18,20\nBreakout,300,350\n"
SPREADS = """Game,DQN,DQN_err,MM-DQN,MM-DQN_err,Diff
Pong,18.0,1.5,19.5,0.5,1.5
Breakout,300,40,280,35,-20
Seaquest,2000,2500,3100,400,1100
"""
REFERENCES = """game,_Random,Human Ref,DQN,MM-DQN
Pong,-20.7,14.6,12,13
Breakout,1.7,30.5,300,350
Seaquest,68.4,42054.7,2000,3000
"""
MARKDOWN = """|                        | first.py     | second.py    |
|:-----------------------|:-------------|:-------------|
| PongNoFrameskip-v4     | 19.10 ± 0.40 | 20.30 ± 0.20 |
| BreakoutNoFrameskip-v4 | 350.2 ± 30.1 | 310.7 ± 12.0 |
| QbertNoFrameskip-v4    | 9000 ± 800   | 12000 ± 500  |
"""
FIRST_PLACES = {
    "second header": (TOP + "\ngame,MM-DQN,DQN\nSeaquest,4000,2000\nQbert,12000,9000\n", {"DQN": 0, "MM-DQN": 4}),
    "spreads": (SPREADS, {"DQN": 1, "MM-DQN": 2}),
    "references": (REFERENCES, {"DQN": 0, "MM-DQN": 3}),
    "Markdown": (MARKDOWN, {"first.py": 1, "second.py": 2}),
    "uneven rules": (MARKDOWN.replace(":-------------|\n", "--:|\n").replace("first.py", "`a`"), {"a": 1, "second.py": 2}),
    "no seeds": (
        "Algorithm,Game,Score\nDQN,Pong,18\nDQN,Breakout,300\nMM-DQN,Pong,20\nMM-DQN,Breakout,350\n",
        {"DQN": 0, "MM-DQN": 2},
    ),
}


def read(text):
    notes = []
    runs = read_csv(Path(write_table(text)), None, notes, scale="raw")
    return {(run.game, run.algorithm): run.score for run in runs}, " ".join(notes)


@pytest.mark.parametrize("table", FIRST_PLACES)
def test_first_places(table):
    text, expected = FIRST_PLACES[table]
    study_of(write_table(text))
    assert {name: entry["first_places"] for name, entry in summary()["algorithms"].items()} == expected


@pytest.mark.parametrize(
    "text, first, second",
    [
        (TOP + ",MM-DQN,DQN", "MM-DQN", "DQN"),
        (TOP + "Hard games\nHard,MM-DQN,DQN", "MM-DQN", "DQN"),
        (TOP + "Env,Rainbow,IQN", "Rainbow", "IQN"),
        (TOP.replace("game", "") + ",Rainbow,IQN", "Rainbow", "IQN"),
        ("lr,0.1,0.5\nPong,18,20\nlr,0.5,0.1", "0.5", "0.1"),
        (",0.1,0.5\nPong,18,20\n,0.5,0.1", "0.5", "0.1"),
        (TOP + "Hard games,,", "DQN", "MM-DQN"),
        ("game,DQN,MM-DQN\n,(ours),(ours)", "DQN", "MM-DQN"),
    ],
)
def test_a_score_belongs_to_the_nearest_header_above_it(text, first, second):
    found, _ = read(text + "\nQbert,7,9\n")
    assert {name: score for (game, name), score in found.items() if game == "Qbert"} == {first: 7, second: 9}


def test_a_table_may_go_on_with_other_algorithms_but_not_give_a_score_twice():
    assert read(TOP + "game,PQN\nPong,21\n")[0]["Pong", "PQN"] == 21
    with pytest.raises(SystemExit, match="lines 2 and 5"):
        read(TOP + "game,PQN,DQN\nPong,21,3\n")


def test_a_row_that_may_be_a_header_is_refused_by_its_line():
    with pytest.raises(SystemExit, match="line 4 may be another header"):
        read(TOP + "Hard,Rainbow,IQN\nQbert,7,9\n")


def with_column(name, cells):
    rows = zip(["Pong,16,20", "Breakout,300,450", "Seaquest,2000,1500"], cells.split(), strict=True)
    return f"game,DQN,Ours,{name}\n" + "".join(f"{row},{cell}\n" for row, cell in rows)


@pytest.mark.parametrize(
    "name, cells, reason",
    [
        *((name, "1 2 9", "a spread") for name in ["+/-", "±", "Ours std", "DQN (95% CI)"]),
        *((name, "1 2 9", "a statistic of DQN") for name in ["DQN_min", "DQN-hi", "max(DQN)", "DQN (% human)"]),
        *((name, "1 2 9", "a statistic") for name in ["Δ", "Best", "Average", "p-value"]),
        ("Gain (%)", "+25% +50% -25%", "a statistic"),
        *((name, "1 2 9", "a reference score") for name in ["Avg. Human", "Random (Mnih 2015)", "human_world_record"]),
    ],
)
def test_a_column_that_holds_no_algorithm_is_named_with_its_reason(name, cells, reason):
    found, notes = read(with_column(name, cells))
    assert {algorithm for _, algorithm in found} == {"DQN", "Ours"}
    assert f"algorithms: DQN, Ours. Columns left out: {name} ({reason})." in notes


@pytest.mark.parametrize("name", ["Random Ensemble Mixture", "Maxmin DQN", "Max Entropy DQN", "DQN (Adam)", "DQN+", "Delta-Q"])
def test_an_algorithm_with_a_suspicious_name_is_ranked(name):
    assert f"algorithms: DQN, Ours, {name}. Columns left out: none." in read(with_column(name, "1 2 9"))[1]


@pytest.mark.parametrize("cells", ["4 150 -500", "14.6 30.5 42054.7", "1.25 1.50 0.75", "25 50 -25"])
def test_no_column_is_left_out_for_its_numbers(cells):
    """They equal a difference, the human's scores, a ratio and a gain in percent."""
    found, notes = read(with_column("third", cells))
    assert found["Breakout", "third"] == float(cells.split()[1]) and "DQN, Ours, third. Columns left out: none." in notes


def test_a_column_that_counts_up_is_an_algorithm_unless_its_name_says_otherwise():
    assert read("A,game,B\n1,Pong,5\n2,Boxing,6\n")[0]["Boxing", "A"] == 2
    for name in ("", "#", "Index"):
        assert read(f"{name},game,B\n7,Pong,5\n3,Boxing,6\n")[0] == {("Pong", "B"): 5, ("Boxing", "B"): 6}


@pytest.mark.parametrize("cells", ["easy hard easy", "25% 50% -25%", "400 1 2"])
def test_algorithms_leaves_out_a_column_whatever_it_holds(cells):
    study = study_of(write_table(with_column("Other", cells)), algorithms=("DQN", "Ours"), scale=())
    assert study.algorithms == ["DQN", "Ours"] and noted(study, "Other (not among --algorithms)")


def test_the_terminal_and_the_page_list_the_columns_of_every_table_in_full(capsys):
    names = [f"algorithm number {index} of this rather wide table" for index in range(20)]
    paths = [Path(f"{game}.csv") for game in "Pong Qbert Alien Boxing Hero Krull".split()]
    for path in paths:
        path.write_text(f"game,{','.join(names)},Human\n{path.stem}{',1' * 21}\n")
    with mock.patch.object(output, "write_figures", return_value=[]):
        main([*map(str, paths), "--out", "out", "--scale", "raw", "--algorithms", *names[:2]])
    for text in capsys.readouterr().out, Path("out/index.html").read_text("utf-8"):
        assert text.count(f"ranked as algorithms: {names[0]}, {names[1]}. Columns left out: {names[2]} (not") == 6
        assert text.count(f"{names[-1]} (not among --algorithms), Human (a reference score)") == 6


def test_algorithms_brings_a_column_back():
    study = study_of(write_table(REFERENCES), algorithms=("human ref", "dqn_atari"))
    assert study.all_means.loc["Pong"].to_dict() == {"Human Ref": 14.6, "DQN": 12}
    assert noted(study, "algorithms: Human Ref, DQN.", "_Random (a reference score), MM-DQN (not among --algorithms)")


def test_a_reference_among_the_rows_of_runs_is_named():
    assert "names the others: Human Ref." in read("game,algorithm,score\nPong,DQN,3\nPong,Human Ref,14.6\n")[1]
