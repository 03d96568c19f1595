"""Worked cases, in which the mean, the median and the IQM differ."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmdqn_tools.report import statistics

MEANS = pd.DataFrame.from_dict(
    {
        "clear": [10, 15, 40],
        "negative": [-100, -49, -51],
        "tied first": [4, 9, 9],
        "zero": [0, -2, 5],
        "all tie": [3, 3, 3],
        "just short": [100, 149, 1],
    },
    "index",
    columns=["base", "a", "b"],
    dtype=float,
)


def test_ranks_share_ties():
    table = statistics.rank_summary(MEANS)
    assert table["first_places"].tolist() == [0, 2, 2]
    assert table["top_2"].tolist() == [3, 5, 5]
    assert table["mean_rank"].tolist() == pytest.approx([15 / 6, 10.5 / 6, 10.5 / 6])


def test_wins_losses_and_ties():
    assert statistics.wins_losses_ties(MEANS, "a", "base") == (4, 1, 1)
    assert statistics.wins_losses_ties(MEANS, "a", "b") == (2, 2, 2)


def test_large_improvements_use_the_absolute_baseline_and_skip_a_zero():
    table = statistics.large_improvements(MEANS, "base")
    assert table.loc["a"].tolist() == [3, 1, 1, "negative"]
    assert table.loc["b"].tolist() == [2, 1, 0, ""]
    assert table.loc["base"].tolist() == [0, 0, 0, ""]


def test_rounding_errors_decide_nothing():
    assert statistics.mean_score([-3.3, -1.8, 11.8, -0.9, -7.3]) == statistics.mean_score([-0.9, 0, -0.3, -0.1, -0.2])
    assert statistics.mean_score([0.1, 0.2, -0.3]) == 0
    means = pd.DataFrame({"base": [0.1], "a": [0.15]}, ["game"])
    assert statistics.large_improvements(means, "base").loc["a", "large_improvements"] == 1


def test_margins():
    table = statistics.margins(MEANS).set_index("game")
    assert table["winner"].to_dict() == {"clear": "b", "just short": "a", "negative": "a", "zero": "b"}
    assert table["margin_percent"].tolist() == pytest.approx([2500 / 15, 49, 200 / 51, np.nan], nan_ok=True)


def test_min_max_scores_leave_out_a_full_tie():
    table = statistics.min_max_scores(MEANS)
    assert "all tie" not in table.index
    assert table.loc["negative"].tolist() == pytest.approx([0, 1, 49 / 51])


def test_iqm_pools_the_runs_of_all_games():
    value, low, high = statistics.interquartile_mean([np.array([0.0, 1, 2, 100]), np.array([3.0, 7, 12, 50])])
    assert value == 6  # of 2, 3, 7 and 12; the median is 5 and the mean 21.875
    assert low < value < high


def test_only_the_seeds_within_a_game_widen_an_interval():
    seeds = np.array([-0.01, 0, 0, 0.01])
    _, low, high = statistics.interquartile_mean([seeds, seeds + 10])
    assert 4.9 < low < 5 < high < 5.1


def test_one_seed_gives_a_value_and_no_interval():
    assert statistics.interquartile_mean([np.array([1.0]), np.array([2.0, 6])]) == pytest.approx(
        (1.5, np.nan, np.nan), nan_ok=True
    )


SEEDS = st.lists(st.integers(-3, 3), min_size=1, max_size=4)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(SEEDS, SEEDS), min_size=1, max_size=3))
def test_probability_of_improvement_counts_pairs_of_runs(games):
    per_game = [sum((x > y) + (x == y) / 2 for x in xs for y in ys) / (len(xs) * len(ys)) for xs, ys in games]
    ours, theirs = ([np.array(game[side], float) for game in games] for side in (0, 1))
    assert statistics.probability_of_improvement(ours, theirs)[0] == pytest.approx(sum(per_game) / len(games))


def test_the_probability_among_many_seeds_counts_every_pair_with_a_tie_as_half():
    ours, theirs = np.arange(30) % 7, np.arange(20) % 5
    expected = np.mean([1 if x > y else 0.5 if x == y else 0 for x in ours for y in theirs])
    value, low, high = statistics.probability_of_improvement([ours], [theirs])
    assert value == pytest.approx(expected)
    assert low < value < high
