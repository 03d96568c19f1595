"""The sign test, and human-normalised results against plain loops and simulated studies."""

import itertools
import math
from statistics import fmean, median

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report_support import HEADER, study_of, summary, write_run, write_table
from scipy import stats
from support import slow

from benchmarks import coverage
from mmdqn_tools.report import statistics

SCORES = st.integers(-20, 20)
FEW = settings(max_examples=40, derandomize=True, deadline=None)


@pytest.mark.parametrize("wins, losses", [(29, 25), (41, 13), (0, 5), (3, 3), (0, 0)])
def test_the_sign_test_counts_coin_tosses(wins, losses):
    games = wins + losses
    as_uneven = sum(math.comb(games, k) for k in range(games + 1) if abs(2 * k - games) >= abs(wins - losses))
    assert statistics.sign_test(wins, losses) == pytest.approx(as_uneven / 2**games)


def test_the_papers_29_to_25_is_printed_with_its_p():
    leads = [1] * 29 + [-1] * 25 + [0] * 3
    study_of(
        write_table(HEADER + "".join(f"g{i},dqn_atari,1,5\ng{i},mm_dqn_atari,1,{5 + lead}\n" for i, lead in enumerate(leads)))
    )
    assert summary()["algorithms"]["mm_dqn_atari"]["against"]["dqn_atari"]["p_value"] == pytest.approx(0.6835, abs=1e-4)
    with open("out/tables/table2.tex") as file:
        assert r"DQN & 29 & 25 & 3 & 0.68 \\" in file.read()


@FEW
@given(
    st.integers(1, 4).flatmap(lambda seeds: st.lists(st.lists(SCORES, min_size=seeds, max_size=seeds), min_size=1, max_size=5))
)
def test_with_equal_seeds_the_iqm_is_rliables(games):
    value = statistics.interquartile_mean(np.array(games, float))[0]
    assert value == pytest.approx(stats.trim_mean(games, 0.25, axis=None), abs=1e-9)


@FEW
@given(st.lists(st.lists(SCORES, min_size=1, max_size=4), min_size=2, max_size=4).filter(lambda x: len(set(map(len, x))) > 1))
def test_with_unequal_seeds_the_iqm_is_that_of_runs_repeated_to_equal_numbers(games):
    repeated = [score for game in games for score in game * (12 // len(game))]
    value = statistics.interquartile_mean([np.array(game, float) for game in games])[0]
    assert value == pytest.approx(stats.trim_mean(repeated, 0.25), abs=1e-9)


@pytest.mark.parametrize(
    "estimate, oracle",
    [
        (statistics.median_of_games, lambda games: median(map(fmean, games))),
        (statistics.mean_of_games, lambda games: fmean(map(fmean, games))),
        (statistics.optimality_gap, lambda games: 1 - fmean(fmean(min(score, 1) for score in game) for game in games)),
        (lambda games: statistics.share_above(games, 2), lambda games: fmean(fmean(x > 2 for x in game) for game in games)),
    ],
    ids=["median", "mean", "optimality gap", "profile"],
)
def test_a_value_matches_its_definition(estimate, oracle):
    games = [(0, 1, 5), (2, 3, 19), (-1, 40)]
    value, low, high = estimate([np.array(game, float) for game in games])
    assert value == pytest.approx(oracle(games))
    assert low < value < high


def test_the_interval_of_symmetric_scores_around_random_play_is_students():
    scores = np.array([-0.3, -0.1, 0.1, 0.3])
    assert statistics.mean_of_games([scores])[1:] == pytest.approx(stats.ttest_1samp(scores, 0).confidence_interval())


@pytest.mark.parametrize("games, seeds", [(1, 2), (1, 4), (5, 2), (5, 4), slow(26, 3), slow(54, 4)])
def test_intervals_hold_the_truth_and_are_not_needlessly_wide(games, seeds):
    table = coverage.simulate(games, seeds, coverage.Args(studies=400))
    assert len(table) == 6, table
    assert (table["held"] >= 0.9).all(), table
    assert seeds == 2 or (table["width"] < 2.5).all(), table  # Student's own t is over six times the normal's at two seeds


@FEW
@given(st.lists(st.tuples(*[st.lists(SCORES, min_size=2, max_size=4)] * 2), min_size=1, max_size=3))
def test_shares_and_probabilities_stay_between_0_and_1(games):
    ours, theirs = ([np.array(game[side], float) for game in games] for side in (0, 1))
    for value, low, high in statistics.probability_of_improvement(ours, theirs), statistics.share_above(ours, 0):
        assert 0 <= low <= value <= high <= 1


def test_the_summary_has_the_median_the_iqm_and_the_mean():
    normalised = {("Boxing", 0.1, 12.1): [0, 2], ("Freeway", 0, 29.6): [3, 5], ("Enduro", 0, 860.5): [9, 41]}
    lines = [
        f"{game},a,{seed},{random + share * (human - random)}\n"
        for (game, random, human), shares in normalised.items()
        for seed, share in enumerate(shares)
    ]
    study_of(write_table(HEADER + "".join(lines)))
    entry = summary()["algorithms"]["a"]
    assert [entry[name] for name in ("median", "iqm", "mean")] == pytest.approx([4, 4.75, 10])
    assert entry["median_low"] < 3 < 5 < entry["median_high"]
    assert entry["optimality_gap"] == pytest.approx(1 / 6)


def test_the_iqm_at_a_step_is_that_of_a_report_until_that_step():
    rng = np.random.default_rng(0)
    for game, seed in itertools.product(["Pong", "Boxing"], [1, 2]):
        games = [(step, rng.integers(step)) for step in range(90 + seed, 1000, 30)]
        write_run(f"{game}{seed}", games, game=game, seed=seed, count=len(games))
    curve = study_of().plotted["iqm_curve"].set_index("step")
    assert curve.index[0] == 120  # the first step at which every run has a game
    for step in (120, 520, 1000):
        study_of(until=step)
        assert curve.at[step, "iqm"] == pytest.approx(summary()["algorithms"]["dqn_atari"]["iqm"])
