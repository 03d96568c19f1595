"""Seeds that agree give no interval of no width, in any file, and the report says why."""

import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report_support import HEADER, noted, study_of, summary, write_run, write_table

from mmdqn_tools.report import statistics
from mmdqn_tools.report.figures import draw

REASON = "seeds agree in the runs that count"


def study_of_scores(game, **scores):
    lines = []
    for algorithm, seeds in scores.items():
        lines += [f"{game},{algorithm},{seed},{score}\n" for seed, score in enumerate(seeds)]
    return study_of(write_table(HEADER + "".join(lines)))


def text_of(name):
    return Path("out", name).read_text("utf-8")


def printed_intervals(name):
    return re.findall(r"\[(\S+), (\S+)\]", text_of(name))


@pytest.mark.parametrize(
    "estimate, games, value",
    [
        (statistics.mean_of_games, [[0.1] * 3, [0.7] * 3], 0.4),  # whose means are not exact in floating point
        (statistics.mean_of_games, [[0.1 + 0.2, 0.3]], 0.3),
        (statistics.interquartile_mean, [[3, 21, 21, 21, 21, 21, 21, 21]], 21),
        (statistics.interquartile_mean, [[0, 0], [1, 1], [5, 5]], 1.75),  # a quarter of the runs is no whole number
        (statistics.median_of_games, [[0, 0.01], [1.1, 1.1, 1.1], [9, 9.01]], 1.1),
        (statistics.optimality_gap, [[1.181, 1.181, 1.181, 1.178]], 0),
        (statistics.optimality_gap, [[0.3] * 3], 0.7),
    ],
)
def test_seeds_that_agree_in_the_runs_that_count_give_a_value_alone(estimate, games, value):
    found = estimate([np.array(game, float) for game in games])
    assert found == pytest.approx((value, np.nan, np.nan), nan_ok=True)


def test_runs_just_above_the_human_score_keep_the_interval_of_their_gap():
    value, low, high = statistics.optimality_gap([np.array([1.01, 1.1, 1.4])])
    assert value == low == 0
    assert high > 0.05


SEEDS_OF_FEW_SCORES = st.lists(st.sampled_from([0.1, 0.1, 0.7, 1.181, 1.181, 30.3]), min_size=2, max_size=5)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(SEEDS_OF_FEW_SCORES, min_size=1, max_size=4))
def test_no_statistic_has_an_interval_of_no_width(games):
    samples = [np.array(game) for game in games]
    estimates = [estimate(samples) for estimate in statistics.AGGREGATES.values()]
    estimates += [statistics.share_above(samples, 1), statistics.probability_of_improvement(samples, samples)]
    for _, low, high in estimates:
        assert np.isnan([low, high]).all() or high - low > 1e-6


def test_four_scores_of_21_have_no_interval_in_any_file_and_the_reason_is_given():
    study = study_of_scores("Pong", perfect=[21] * 4, other=[3, 10, 12, 19])
    stored = pd.read_csv("out/tables/iqm.csv", index_col="algorithm").filter(regex="_low|_high")
    assert stored.loc["perfect"].isna().all()
    assert stored.loc["other"].notna().all()
    assert [summary()["algorithms"]["perfect"][end] for end in stored] == [None] * 8
    assert r"perfect & 1.181 & 0.000 \\" in text_of("tables/iqm.tex")
    assert "[1.181" not in text_of("index.html")
    for ax in dict(draw.draw(study))["iqm"].axes:
        bars = [bar for lines in ax.collections for bar in lines.get_segments() if len(bar)]
        assert len(bars) == 1

    for name in "index.html", "preview.tex", "summary.json":
        assert REASON in text_of(name)
    assert noted(study, "IQM, the median, the mean or the optimality gap of perfect:", REASON)


def test_a_caption_names_no_interval_where_there_is_none():
    study_of_scores("Pong", a=[21, 21], b=[-21, -21])
    assert "95%" not in text_of("index.html")


def test_one_seed_is_not_said_to_agree():
    study_of_scores("Pong", a=[21], b=[3, 4])
    assert REASON not in text_of("index.html")


def test_a_narrow_interval_is_printed_with_enough_decimals():
    study_of_scores("MontezumaRevenge", a=[0, 0, 0, 0.1])
    for name in "index.html", "tables/iqm.tex":
        assert printed_intervals(name)
        assert all(low != high for low, high in printed_intervals(name))


def test_the_iqm_curve_has_no_interval_until_its_seeds_part():
    for game, seed in itertools.product(["Pong", "Boxing"], [1, 2]):
        write_run(f"{game}{seed}", [(10, -21), (500, seed), (950, 3 * seed)], game=game, seed=seed)
    study = study_of()
    curve = study.plotted["iqm_curve"]
    assert curve["low"].isna().tolist() == (curve["step"] < 500).tolist()

    (band,) = dict(draw.draw(study))["iqm_curve"].axes[0].collections
    assert band.get_paths()[0].vertices[:, 0].min() == 520
    assert noted(study, "IQM curve of dqn_atari", REASON)
