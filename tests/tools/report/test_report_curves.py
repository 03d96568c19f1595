"""The final window, the points of a curve, the colours and the hours."""

from pathlib import Path

import pandas as pd
import pytest
from report_support import scores, study_of, styles, write_run

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.report.command import Args, report


@pytest.mark.parametrize(
    "steps, episodes, score",
    [
        (100_000, [(10_000, 0), (80_000, 0), (80_001, 4), (99_000, 6)], 5),
        (150_000, [(10_000, 0), (90_000, 7)], 7),
        (2_000_000, [(1_700_000, 0), (1_900_000, 3)], 3),
    ],
)
def test_the_default_window_is_the_papers_or_the_last_fifth_or_the_last_episode(steps, episodes, score):
    write_run("run", episodes, steps, count=len(episodes))
    assert scores(study_of(final_window=None)) == {"Pong": score}


@pytest.mark.parametrize(
    "band, low, high, words",
    [
        ("range", 0, 6, "lowest to the highest"),
        ("std", 2 - 12**0.5, 2 + 12**0.5, "one standard deviation"),
        ("sem", 0, 4, "one standard error"),
    ],
)
def test_a_curve_is_of_all_its_seeds_and_its_table_holds_what_is_drawn(band, low, high, words):
    for seed, (score, last) in enumerate([(0, 950), (0, 950), (6, 550)]):
        write_run(str(seed), [(step, score) for step in range(50, last + 1, 100)], seed=seed, count=last // 100 + 1)
    report(Args((Path("runs"),), Path("out"), band=band, bins=10))
    table = pd.read_csv("out/tables/learning_curves.csv")
    assert list(table) == ["game", "algorithm", "step", "mean", "low", "high", "seeds"]
    assert table["step"].tolist() == list(range(50, 551, 100))
    assert table.iloc[:, 3:].drop_duplicates().to_numpy().tolist() == [pytest.approx([2, low, high, 3])]
    assert words in Path("out/preview.tex").read_text("utf-8")


def test_an_algorithm_has_its_colour_in_any_company():
    together = styles([*"abcdefg", *ALGORITHMS])
    assert all(styles([name])[name]["color"] == line["color"] for name, line in together.items())
    assert len({line["color"] for line in together.values()}) == 12


def test_a_user_chooses_a_colour():
    write_run("run", [(950, 1)])
    assert study_of(colours=("DQN=teal",)).colours == {"dqn_atari": "#008080"}
    with pytest.raises(SystemExit, match="'tael' is no colour"):
        study_of(colours=("DQN=tael",))


def test_hours_are_given_by_device_for_the_runs_that_record_them():
    for seed, (seconds, device) in enumerate([(3600, "cpu"), (10800, "cpu"), (900, "cuda (A100)"), (None, "cpu")]):
        write_run(str(seed), [(950, 1)], seed=seed, seconds=seconds, device=device)
    assert study_of().tables["hours"].to_numpy().tolist() == [
        ["dqn_atari", "cpu", 2, 2],
        ["dqn_atari", "cuda (A100)", 1, 0.25],
    ]


def test_a_report_whose_line_ends_git_has_converted_is_replaced():
    write_run("run", [(950, 1)])
    study_of()
    for path in Path("out").rglob("*.*"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    study_of()
    assert b"\r" not in Path("out/tables/runs.csv").read_bytes()
