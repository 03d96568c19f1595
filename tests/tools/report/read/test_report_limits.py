"""Input past a limit of size is refused by that limit, and memory grows in step with the runs."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from report_support import HEADER, noted, study_of, write_run, write_table

from mmdqn_tools.report import result, statistics


def peak_of(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def refused(path, cause):
    with pytest.raises(SystemExit, match=cause):
        study_of(path)


def test_a_file_of_gigabytes_is_not_read():
    for path in Path("scores.csv"), write_run("huge", []) / "episodes.csv":
        with open(path, "wb") as file:
            file.truncate(5 * 10**9)  # sparse
    assert peak_of(lambda: refused("scores.csv", "over 100 MB")) < 150e6
    write_run("good", [(950, 1)], seed=2)
    assert noted(study_of(), "huge is left out", "over 100 MB")


@pytest.mark.parametrize(
    "head, part, times, cause",
    [
        ("game", ";algorithm", 100_000, "over 1,000 columns"),
        (HEADER, ",,,\n", 3_000_000, "over 10,000,000 cells"),
        ("game,A\n", "Pong,1\n", 2000, "2,000 rows or more"),
    ],
    ids=["columns", "cells", "rows"],
)
def test_a_table_past_a_limit_is_refused_by_it(head, part, times, cause):
    refused(write_table(head + part * times), cause)


def test_too_many_algorithms_are_refused_unless_some_are_chosen():
    refused(write_table(HEADER + "".join(f"Pong,a{index},1,3\n" for index in range(101))), "over 100 algorithms.*--algorithms")
    assert study_of("scores.csv", algorithms=("a7",)).algorithms == ["a7"]


def test_too_many_games_or_runs_are_refused(monkeypatch):
    refused(write_table(HEADER + "".join(f"g{index},a,1,3\n" for index in range(501))), "over 500 games")
    monkeypatch.setitem(result.MOST, "runs", 2)
    refused("scores.csv", "over 2 runs")
    refused(write_table("game,A,B,C\nPong,1,2,3\n"), "over 2 runs")
    for seed in range(3):
        write_run(str(seed), [], seed=seed)
    refused("runs", "over 2 runs")


def test_the_probability_needs_no_memory_for_each_pair_of_seeds():
    few, many = ([np.arange(seeds, dtype=float)] for seeds in (25, 100))
    peaks = [peak_of(lambda seeds=seeds: statistics.probability_of_improvement(seeds, seeds)) for seeds in (few, many)]
    assert peaks[1] < 5 * peaks[0]
