"""Tables as researchers have them give the right number, or a message."""

from pathlib import Path
from unittest import mock

import pytest
from report_support import HEADER, noted, scores, study_of, summary, write_run, write_table

from mmdqn_tools.games import game_name, sticky_actions
from mmdqn_tools.report.command import main
from mmdqn_tools.report.figures import zoo
from mmdqn_tools.report.read.table import read_csv
from mmdqn_tools.report.write import output

CURVES = "game,algorithm,seed,step,score\n"
WIDE = """,DQN,PQN,MM-DQN
Pong,19.50 ± 0.40,20.50 ± 0.10,20.00 ± 0.30
Breakout,300.00 ± 41.20,350.00 ± 12.00,460.00 ± 25.50
Skiing,-28000.00 ± 900.00,-20000.00 ± 3100.00,-13000.00 ± 1500.00
"""


def rows(*cells):
    return HEADER + "".join(",".join(map(str, row)) + "\n" for row in cells)


def test_every_game_weighs_the_same_however_many_seeds_it_has():
    human, random = (
        [("Pong", "dqn_atari", seed, 14.6) for seed in range(1, 7)],
        [("Breakout", "dqn_atari", s, 1.7) for s in (1, 2)],
    )
    study = study_of(write_table(rows(*human, *random)))
    entry = summary()["algorithms"]["dqn_atari"]
    assert [entry[name] for name in ("iqm", "median", "mean")] == pytest.approx([0.5] * 3)
    assert study.plotted["profile"]["share"].iloc[80] == 0.5
    assert noted(study, "missing seed 3, 4, 5, 6 on Breakout")


@pytest.mark.parametrize("as_folders", [False, True])
def test_sticky_and_plain_seeds_are_never_averaged(as_folders):
    runs = [("ALE/Pong-v5", 11), ("Pong-v0", 8), ("PongNoFrameskip-v4", 20), ("Pong-v5", 21)]
    for seed, (env_id, score) in enumerate(runs):
        write_run(str(seed), [(950, score)], game=env_id, seed=seed)
    table = write_table(rows(*((env_id, "dqn_atari", seed, score) for seed, (env_id, score) in enumerate(runs))))
    study = study_of("runs" if as_folders else table)
    assert scores(study) == {"Pong": 20.5}
    for source in ["0 is left out", "1 is left out"] if as_folders else ["line 2", "line 3"]:
        assert noted(study, source, "has sticky actions")


def test_the_usual_protocol_is_the_studys():
    plain = [("PongNoFrameskip-v4", name, seed, 5) for name, seed in [("a", 1), ("b", 1), ("b", 2)]]
    study = study_of(write_table(rows(*plain, ("Pong-v0", "a", 2, 99), ("Pong-v0", "a", 3, 99))))
    assert scores(study, "a") == {"Pong": 5}


def test_a_sticky_study_stays_whole_and_other_mixtures_are_named():
    sticky = [
        ("ALE/Pong-v5", "a", 1, 2),
        ("Pong-v0", "a", 2, 4),
        ("Pong-v0", "a", 5, 5),
        ("Pong", "a", 3, 9),
        ("PongNoFrameskip-v4", "a", 4, 99),
    ]
    study = study_of(write_table(rows(*sticky, ("QbertNoFrameskip-v4", "a", 1, 5))))
    assert scores(study, "a") == {"Pong": 5, "Qbert": 5}
    assert noted(study, "line 6", "no sticky")
    assert noted(study, "does not say")
    assert noted(study, "pooled", "Pong")


@pytest.mark.parametrize(
    "row",
    [
        *(f"Breakout,dqn_atari,{seed},14.1" for seed in ["mean", "Std. Dev.", "AVG", "95% CI", "75%", "max", "Mittelwert"]),
        "Breakout,dqn_atari,mean of 2,190 ± 14",
        "Median HNS,dqn_atari,1,0.5",
        "Total,,,380",
        "Breakout,Average,all,190",
    ],
)
def test_a_summary_row_is_no_run(row):
    notes = []
    runs = read_csv(Path(write_table(f"{HEADER}Breakout,dqn_atari,1,200\nBreakout,dqn_atari,2,180\n{row}")), None, notes)
    assert [run.score for run in runs] == [200, 180]
    assert len(notes) == 1
    assert "line 4" in notes[0]
    assert "sums up" in notes[0]


def test_summary_rows_do_not_decide_the_winner():
    seeds = [1, 2, "mean", "std"]
    values = {"dqn_atari": [200, 180, 190, 14.1], "mm_dqn_atari": [260, 80, 170, 127.3]}
    study = study_of(
        write_table(rows(*(("Breakout", name, *pair) for name in values for pair in zip(seeds, values[name], strict=True))))
    )
    assert study.all_means.loc["Breakout"].tolist() == [190, 170]


def test_named_seeds_and_a_published_mean_count():
    cells = [
        ("a", "red", 1),
        ("a", "blue", 3),
        ("Mean", "3se9k", 4),
        ("Mean", 7, 6),
        ("paper", "std", 1),
        ("paper", "mean", 8),
    ]
    study = study_of(write_table(rows(*(("Pong", *cell) for cell in cells))))
    assert study.all_means.loc["Pong"].to_dict() == {"a": 2, "Mean": 5, "paper": 8}


def test_a_seed_for_each_run_is_no_gap():
    cells = [(game, name) for game in ("Pong", "Alien") for name in ("dqn_atari", "b") for _ in range(3)]
    lines = [(*cell, 100 + 17 * index, index) for index, cell in enumerate(cells)]
    assert not noted(study_of(write_table(rows(*lines))), "missing")
    notes = [note for note in study_of(write_table(rows(*lines[:-1]))).notes if "missing" in note]
    assert notes == ["b is missing 1 of 3 runs on Alien; its mean is over the seeds that it has."]


def test_the_terminal_sums_up_notes_of_one_kind(capsys):
    table = write_table(rows(("Pong", "a", 0, 1), *(("Pong", "a", seed, "") for seed in range(1, 201))))
    with mock.patch.object(output, "write_figures", return_value=[]):
        main([table, "--out", "out", "--scale", "raw"])
    printed = capsys.readouterr().out
    assert printed.count("No score") == 3
    assert "197 more rows without a score" in printed
    assert "one algorithm" in printed
    assert (
        sum("No score" in note for note in summary()["notes"]) == Path("out/index.html").read_text().count("No score") == 200
    )


@pytest.mark.parametrize(
    "name, game, sticky",
    [
        ("atari_pong", "Pong", None),
        ("atari100k_beam_rider", "BeamRider", None),
        ("Atari-57/Ms. Pac-Man", "MsPacman", None),
        ("ale_py:ALE/Alien-v5", "Alien", True),
        ("ALE_Qbert-v5", "Qbert", True),
        ("BreakoutNoFrameskip-v0", "Breakout", True),
        ("BreakoutNoFrameskip", "Breakout", False),
        ("Breakout-v5", "Breakout", False),
        ("Atlantis", "Atlantis", None),
        ("minatar_breakout", "minatar_breakout", None),
    ],
)
def test_a_game_is_known_under_other_libraries_names(name, game, sticky):
    assert (game_name(name), sticky_actions(name)) == (game, sticky)


def test_prefixed_games_enter_the_iqm():
    human = {"atari_pong": 14.6, "atari_breakout": 30.5, "atari100k_beam_rider": 16926.5}
    study = study_of(write_table(rows(*((game, "dqn_atari", seed, human[game]) for game in human for seed in (1, 2)))))
    assert study.games == ["BeamRider", "Breakout", "Pong"]
    assert summary()["algorithms"]["dqn_atari"]["iqm"] == pytest.approx(1)


def test_a_table_of_games_by_algorithms():
    study_of(write_table(WIDE), baseline="DQN")
    algorithms = summary()["algorithms"]
    assert {name: entry["first_places"] for name, entry in algorithms.items()} == {"DQN": 0, "PQN": 1, "MM-DQN": 2}
    assert algorithms["MM-DQN"]["large_improvements"] == 2
    assert algorithms["DQN"]["std"] == {"Breakout": 41.2, "Pong": 0.4, "Skiing": 900}


@pytest.mark.parametrize(
    "text",
    [
        "Game,A,0.5\nPong,-1.5 ± 0.4,2\nBeam Rider,1200,3.25 ± 1",
        'Table 2: scores, final, May\n\nTitle,A,0.5\nPong,−1.5 (0.4),**2**\n\nBeam Rider,"1,200.0",$3.25 \\pm 1$',
        "Spiel;A;0.5\nPong;-1,5 +/- 0,4;2\nBeam Rider;1.200;3,25\nMean rank;1;2\nSource: our runs",
        "#,Env,A,A std,0.5,Notes\n1,Pong,-1.5,0.4,2,easy\n2,BeamRider,1200,9,3.25,",
        "A\tGame\t0.5\n-1.5\tPong\t2\n1200\tBeamRider\t3.25\n",
        "lr,A,0.5\nPong,-1.5,2\nBeamRider,1200,3.25\nQbert,n/a,–",
    ],
)
def test_a_printed_table_reads_however_it_is_dressed(text):
    runs = read_csv(Path(write_table(text)), None, [])
    expected = [("Pong", "A", -1.5), ("Pong", "0.5", 2), ("BeamRider", "A", 1200), ("BeamRider", "0.5", 3.25)]
    assert [(game_name(run.game), run.algorithm, run.score) for run in runs] == expected


@pytest.mark.parametrize(
    "text, cause",
    [
        ('#{"t_start": 1.5, "env_id": "PongNoFrameskip-v4"}\nr,l,t\n-21.0,3056,4.2\n', "no column names games"),
        ('"global_step","Pong__dqn__1 - charts/episodic_return"\n"800","-21"\n', "no column names games"),
        ("Name,State,env_id,Runtime\nrun-1,finished,PongNoFrameskip-v4,12\n", "the column Name holds 'run-1'"),
        ("env,run,return\nPong,1,20\nPong,2,21\n", "more than one row"),
        ("game,seed,DQN\nPong,1,20\n", "column named seed"),
        ("agent,Pong,Breakout\nDQN,19 ± 1,300 ± 4\n", "along a row"),
        ("Pong,1,2\nBreakout,3,4\n", "no row above"),
        ("game,A,a\nPong,1,2\n", "more than one column"),
        ("game,A,B\nPong,1,2,5\n", "without a name"),
    ],
)
def test_any_other_file_is_shown_the_three_shapes(text, cause):
    with pytest.raises(SystemExit, match=cause) as refusal:
        read_csv(Path(write_table(text)), None, [])
    assert all(shape in str(refusal.value) for shape in [HEADER.strip(), CURVES.strip(), "300.0 ± 41.2"])


def test_the_zoos_curves_are_ten_runs_scored_on_their_final_window():
    study = study_of(Path(zoo.__file__).with_name("zoo_dqn_curves.csv"), final_window=200_000)
    assert len(study.results) == 10
    assert not noted(study, "Duplicate")
    assert [scores(study, "RL Zoo DQN")[game] for game in ("Pong", "Breakout")] == pytest.approx([20.4, 324.3], abs=0.05)


def test_curves_in_any_order_and_a_seed_that_stopped_early():
    points = [(1, "1k", 8), (1, 100, 99), (1, "9e2", 6), (2, 900, 2), (2, 1000, 4), (2, 800, 99), (3, 100, -9), (3, 200, -9)]
    table = write_table(
        CURVES.replace("step", "Global Step") + "".join(f"Pong,a,{seed},{step},{y}\n" for seed, step, y in points)
    )
    study = study_of(table)
    assert scores(study, "a") == {"Pong": 5}
    assert noted(study, "lines 8 to 9", "ends at step 200")
    assert scores(study_of(table, until=900, final_window=50), "a") == {"Pong": 4}


@pytest.mark.parametrize(
    "text, cause",
    [
        ("game,algorithm,seed,frames,score\nPong,a,1,400,1\nPong,a,1,800,2\n", "another frames.*named step"),
        (CURVES + "Pong,a,1,0.5,1\nPong,a,1,1,2\n", "line 2: the step '0.5' is no whole number"),
        (CURVES + "Pong,a,1,,1\nPong,a,1,1,2\n", "line 2: the step ''"),
        (CURVES.replace(",", ";") + "Pong;a;1;100.000;1\nPong;a;1;200.000;2\n", "100 or 100000.*--decimal"),
    ],
)
def test_steps_that_could_be_misread_are_refused(text, cause):
    with pytest.raises(SystemExit, match=cause):
        read_csv(Path(write_table(text)), None, [])
