"""Every score goes to its own algorithm, and the report says which columns it took for algorithms."""

from pathlib import Path
from unittest import mock

import pytest
from report_support import noted, study_of, summary, write_table

from mmdqn_tools.games import GAME_SETS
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
        *((name, "1 2 9", "a spread") for name in ["+/-", "±", "Ours std", "DQN (95% CI)", "Std. dev."]),
        *((name, "1 20 90", "a spread") for name in ["SD", "σ", "DQN_se", "std_DQN", "Ours 95 CI"]),
        ("DQN var", "1 2500 90000", "a spread"),
        ("CI", "19–21 440–460 1400–1600", "a spread"),
        *((name, "1 2 9", "a statistic of DQN") for name in ["DQN_err", "DQN (% human)", "Gain over DQN"]),
        ("DQN norm", "1.04 10.36 0.05", "a statistic of DQN"),
        ("Normalized DQN", "104 1036 4.6", "a statistic of DQN"),
        ("Δ DQN", "4 150 -500", "a statistic of DQN"),
        *((name, "1 2 9", "a statistic") for name in ["Diff", "p-value", "Seeds"]),
        *((name, "4 150 -500", "a statistic") for name in ["Δ", "Delta", "Gain"]),
        ("Delta", "-4 -150 500", "a statistic"),
        ("Delta", "3.6 150.4 n/a", "a statistic"),
        ("Margin", "4 150 500", "a statistic"),
        ("Ratio", "1.25 1.50 0.75", "a statistic"),
        ("Gain", "25 50 -25", "a statistic"),
        *((name, "+25% +50% -25%", "a statistic") for name in ["Gain (%)", "Gain"]),
        *(("Best", cells, "a statistic") for cells in ["20 450 2000", "Ours Ours DQN"]),
        ("Min", "16 300 1500", "a statistic"),
        ("Average", "18 375 1750", "a statistic"),
        ("Rank", "1 1 2", "a statistic"),
        ("n", "5 5 4", "a statistic"),
        ("p", "0.01 0.2 0.6", "a statistic"),
        ("ID", "1 2 3", "row numbers"),
        ("Source", "ours ours Mnih", "remarks"),
        *(("Random", cells, "a reference score") for cells in ["-20.4 1.2 110", "0 0 0"]),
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


def test_an_algorithm_called_delta_wins_its_games():
    study_of(write_table("game,Alpha,Gamma,Delta\nAsterix,4100,5200,9800\nBoxing,71,88,95\nSeaquest,1900,2600,1200\n"))
    first_places = {name: entry["first_places"] for name, entry in summary()["algorithms"].items()}
    assert first_places == {"Alpha": 0, "Gamma": 1, "Delta": 2}


COULD_BE_ALGORITHMS = [
    *"Delta δ Gain Margin Ratio Max Min Mean Average Median Best Total Range Rank N P Value Norm High Low".split(),
    *"SD SE VAR CI Random Source ID NR Q(σ) SE-DQN DQN-SE VaR-DQN P-DQN N-DQN DQN-Max DQN+Norm Diff-DQN PM-DQN".split(),
    *["Max DQN", "Min DQN", "Median DQN", "Delta DQN", "Std DQN", "Low-rank DQN", "Variance-reduced DQN"],
]


@pytest.mark.parametrize("name", COULD_BE_ALGORITHMS)
def test_a_name_that_an_algorithm_could_have_drops_no_column(name):
    """It wins some games, all of them, or none."""
    for cells in ["19 280 2600", "21 500 2600", "12 250 1300"]:
        found, notes = read(with_column(name, cells))
        assert [found[game, name] for game in ("Pong", "Breakout", "Seaquest")] == [float(cell) for cell in cells.split()]
        assert f"unless --algorithms names the others: {name}." in notes


@pytest.mark.parametrize(
    "text, ranked",
    [
        ("game,DQN,DQN_min,DQN_max\nPong,16,15,18\nQbert,900,700,950", "DQN"),
        ("game,DQN,max(DQN),PQN,max(PQN)\nPong,16,18,19,19\nQbert,900,950,500,600", "DQN, PQN"),
        ("game,DQN mean,DQN median,PQN mean,PQN median\nPong,16,17,19,18", "DQN mean, PQN mean"),
        ("game,DQN,CI low,CI high\nPong,16,15,18\nQbert,900,700,950", "DQN"),
        ("game,mean,median,min,max,sd\nPong,16,17,12,18,2", "mean"),
        ("game,DQN,SD,PQN,SD\nPong,1,3,2,4", "DQN, PQN"),
        ("game,DQN,Min DQN,Max DQN\nPong,16,19,18\nQbert,900,700,850", "DQN, Min DQN, Max DQN"),
        ("game,Mean,Median,Max\nPong,16,17,18\nQbert,900,700,950", "Mean, Median, Max"),
        ("game,Gamma,Delta,Delta sd,Margin\nPong,16,19,1,3\nQbert,900,700,30,-200", "Gamma, Delta"),
        ("game,A,B,Ours,Δ\nPong,16,12,19,3\nQbert,900,990,700,-290", "A, B, Ours"),
        ("game;A;B;Delta\nPong;16,5;12,25;4,25\nQbert;1.900;990;910", "A, B"),
        ("game,A,B,Delta\nPong,,19,3\nQbert,900,700,-200\nAlien,500,900,400", "A, B"),
        ("game,A,B,Delta\nPong,,19,3\nQbert,,700,800\nAlien,500,900,400", "A, B, Delta"),
        ("game,A,B,Ratio\nPong,16,8,0.5\nVenture,0,0,-", "A, B"),
        ("ID,game,A\n7,Pong,16\n3,Qbert,900", "A"),
    ],
)
def test_doubtful_columns_are_judged_together(text, ranked):
    assert f"ranked as algorithms: {ranked}. Columns left out" in read(text)[1]


@pytest.mark.parametrize("games, ranked", [(9, "DQN, DQN max"), (10, "DQN")])
def test_a_lone_bound_must_hold_on_ten_games(games, ranked):
    rows = [f"{game},100,120\n" for game in GAME_SETS["atari10"][:games]]
    assert f"ranked as algorithms: {ranked}. Columns left out" in read("game,DQN,DQN max\n" + "".join(rows))[1]


@pytest.mark.parametrize("name, summaries", [("Max", (20, 900)), ("Average", (18, 700)), ("All", (18, 700))])
def test_a_published_mean_is_a_summary_row_only_if_its_numbers_say_so(name, summaries):
    others = "game,algorithm,seed,score\nPong,A,mean,16\nPong,B,mean,20\nQbert,A,mean,900\nQbert,B,mean,500\n"
    pong, qbert = summaries
    found, _ = read(f"{others}Pong,{name},mean,{pong}\nQbert,{name},mean,{qbert}\n")
    assert {algorithm for _, algorithm in found} == {"A", "B"}
    found, _ = read(f"{others}Pong,{name},mean,{pong}\nQbert,{name},mean,1200\n")
    assert (found["Pong", name], found["Qbert", name]) == (pong, 1200)


@pytest.mark.parametrize("cells", ["4 150 -500", "14.6 30.5 42054.7", "1.25 1.50 0.75", "25 50 -25"])
def test_no_column_is_left_out_for_its_numbers(cells):
    """They equal a difference, the human's scores, a ratio and a gain in percent."""
    found, notes = read(with_column("third", cells))
    assert found["Breakout", "third"] == float(cells.split()[1])
    assert "DQN, Ours, third. Columns left out: none." in notes


def test_a_column_that_counts_up_is_an_algorithm_unless_its_name_says_otherwise():
    assert read("A,game,B\n1,Pong,5\n2,Boxing,6\n")[0]["Boxing", "A"] == 2
    for name in ("", "#", "Index"):
        assert read(f"{name},game,B\n7,Pong,5\n3,Boxing,6\n")[0] == {("Pong", "B"): 5, ("Boxing", "B"): 6}


@pytest.mark.parametrize("cells", ["easy hard easy", "25% 50% -25%", "400 1 2"])
def test_algorithms_leaves_out_a_column_whatever_it_holds(cells):
    study = study_of(write_table(with_column("Other", cells)), algorithms=("DQN", "Ours"), scale=())
    assert study.algorithms == ["DQN", "Ours"]
    assert noted(study, "Other (not among --algorithms)")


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
