"""From each run's diagnostics.csv to the lines that are drawn."""

from pathlib import Path

import matplotlib.style
import pytest
from report_support import noted, scores, study_of, styles, summary, write_run

from mmdqn_tools.report.command import Args, report
from mmdqn_tools.report.figures import diagnostic_figures, layout

COLUMNS = "global_step,score,predicted_q,realised_return,overestimation,action_gap,target_gap,target_disagreement,target_age"
LAYERS = ",older_share_stem,older_share_output"


def write_diagnosed(name, lines, algorithm="mm_dqn_atari", layers="", period=100, games=((950, 1),), **options):
    args = {"target_network_frequency": period, "gamma": 0.99} | options.pop("args", {})
    folder = write_run(name, games, algorithm=algorithm, args=args, **options)
    (folder / "diagnostics.csv").write_text("\n".join([COLUMNS + layers, *lines]) + "\n")
    return folder


def drawn(study):
    """Each figure's lines, by the title of their panel and their label."""
    with matplotlib.style.context(layout.STYLE):
        figures = dict(diagnostic_figures.draw(study.plotted["diagnostics"], styles(study.labels)))
    return {
        name: {
            (" ".join(ax.get_title().split()), line.get_label()): line.get_xydata().tolist()
            for ax in figure.axes
            for line in ax.lines
            if not line.get_label().startswith("_")
        }
        for name, figure in figures.items()
    }


def test_each_measure_is_the_mean_over_seeds():
    write_diagnosed("a", ["500,0,1,2,-1,0.25,-1,0.5,1,0,0.5", "1000,0,3,1,2,0.5,-2,0.5,2,0.001,0.25"], layers=LAYERS, seed=1)
    write_diagnosed("b", ["500,0,3,4,-1,0.75,-3,0,2,0,0", "1000,0,5,3,2,1.5,-4,1,3,0.003,0.75"], layers=LAYERS, seed=2)
    write_diagnosed("other settings", ["500,0,99,,,,,,"], seed=3, args={"gamma": 0.5})
    write_diagnosed("pqn", ["480,0,7,6,1,2,,,", "960,0,8,7,1,3,,,"], "pqn_atari", period=None)
    lines = drawn(study_of())
    assert lines["diagnostics_values"]["Predicted Q", "MM-DQN"] == [[500, 2], [1000, 4]]
    assert lines["diagnostics_values"]["Realised return", "MM-DQN"] == [[500, 3], [1000, 2]]
    assert lines["diagnostics_action_gap"] == {
        ("Pong", "MM-DQN"): [[500, 0.5], [1000, 1]],
        ("Pong", "PQN"): [[480, 2], [960, 3]],
    }
    assert lines["diagnostics_target"] == {
        ("Target gap", "MM-DQN"): [[500, -2], [1000, -3]],
        ("Disagreement", "MM-DQN"): [[500, 0.25], [1000, 0.75]],
        ("Age in steps", "MM-DQN"): [[500, 200], [1000, 300]],
    }
    assert lines["diagnostics_merge"] == {
        ("stem", "MM-DQN"): [[1000, 0.002]],
        ("output", "MM-DQN"): [[500, 0.25], [1000, 0.5]],
    }


def test_a_hard_copy_is_half_a_period_old_wherever_the_snapshot_falls():
    lines = ["300,,,,,,,,0", "400,,,,,,,,0", "500,,,,,,,,0.25", "1000,,,,,,,,0.5"]  # the first is before any update
    write_diagnosed("a", lines, "Hard copy every 400", period=400, args={"learning_starts": 250})
    table = study_of().plotted["diagnostics"]
    assert table[["measure", "mean"]].to_numpy().tolist() == [["mean_target_age_steps", 200]] * 3
    assert study_of(until=999).plotted["diagnostics"]["step"].tolist() == [400, 500]


def test_seeds_with_other_snapshots_are_interpolated_and_named():
    write_diagnosed("a", ["200,,2,,,,,,", "600,,6,,,,,,"], seed=1)
    write_diagnosed("b", ["300,,13,,,,,,", "600,,16,,,,,,"], seed=2)
    study = study_of()
    rows = study.plotted["diagnostics"][["step", "mean", "lowest", "highest", "seeds"]].to_numpy().tolist()
    assert rows == [[300, 8, 3, 13, 2], [600, 11, 6, 16, 2]]
    assert noted(study, "A line ends where one of its seeds does")


def test_diagnostics_measured_with_different_settings_are_named():
    for seed, epsilon in enumerate([0.01, 0.01, 0.5]):
        (write_diagnosed(str(seed), ["500,,1,,,,,,"], seed=seed) / "diagnostics.json").write_text(f'{{"epsilon": {epsilon}}}')
    assert noted(study_of(), "2 runs with epsilon 0.01", "epsilon 0.5, such as 2")


def test_final_models_without_a_game_are_drawn_side_by_side():
    write_diagnosed("a", ["1000,0,1,,,,,,"], "Hard copy every 2,000", games=[])
    write_diagnosed("b", ["1000,0,2,,,,,,"], games=[])
    study = report(Args((Path("runs"),), Path("out")))
    assert {path.name for path in Path("out/figures").iterdir()} == {"diagnostics_values.png", "diagnostics_values.pdf"}
    assert list(drawn(study)["diagnostics_values"].values()) == [[[1, 1]], [[0, 2]]]
    assert summary()["runs"] == 0
    assert "figures/diagnostics_values.png" in Path("out/index.html").read_text("utf-8")


@pytest.mark.parametrize("lines, cause", [(["500,0,many,,,,,,"], "line 2"), (["500,0,1,,,,,,"] * 2, "two rows for one step")])
def test_a_bad_file_costs_its_run_only_the_diagnostics(lines, cause):
    write_diagnosed("a", lines)
    study = study_of()
    assert scores(study, "mm_dqn_atari") == {"Pong": 1}
    assert "diagnostics" not in study.plotted
    assert noted(study, "a is left out of the diagnostics", cause)


def test_a_file_that_a_spreadsheet_saved_again_reads_the_same():
    path = write_diagnosed("a", ["500,0,1.5,2,-0.5,0.25,,,,1.5E-05,0.25"], layers=LAYERS) / "diagnostics.csv"
    clean = study_of().plotted["diagnostics"]
    path.write_text("My run\n\n" + path.read_text().replace(",", ";").replace(".", ",").replace("_", " ").title())
    assert len(clean) == 7
    assert study_of().plotted["diagnostics"].equals(clean)


def test_the_copies_gap_is_drawn_beside_the_targets_for_the_files_that_have_it():
    write_diagnosed("old", ["500,,,,,,-1,,", "1000,,,,,,-2,,"], "old")
    write_diagnosed("new", ["500,,,,,,-3,0.5,,7", "1000,,,,,,-4,0.5,,8"], layers=",copies_gap")
    study = study_of()
    lines = drawn(study)["diagnostics_target"]
    assert lines["Stored copies' gap", "MM-DQN"] == [[500, 7], [1000, 8]]
    assert ("Stored copies' gap", "old") not in lines
    assert lines["Target gap", "old"] == [[500, -1], [1000, -2]]
    _, figure = next(diagnostic_figures.draw(study.plotted["diagnostics"], styles(list(study.labels))))
    (low, high), beside = (ax.get_ylim() for ax in figure.axes[:2])
    assert (low, high) == beside
    assert low < -4
    assert high > 8


def test_the_newest_copys_gap_reaches_the_table():
    write_diagnosed("new", ["500,,,,,,-3,0.5,,7,2", "1000,,,,,,-4,0.5,,8,1"], layers=",copies_gap,newest_gap")
    table = study_of().plotted["diagnostics"]
    assert table.loc[table["measure"] == "newest_gap", "mean"].tolist() == [2, 1]


def test_the_shift_is_taken_in_each_seed_before_its_band():
    write_diagnosed("a", ["500,,,,,,-3,,,-1", "1000,,,,,,4,,,5"], layers=",newest_gap", seed=1)
    write_diagnosed("b", ["500,,,,,,7,,,11", "1000,,,,,,0,,,3"], layers=",newest_gap", seed=2)
    write_diagnosed("no copies", ["500,,,,,,-1,,", "1000,,,,,,-2,,"], "hard")
    study = study_of()
    lines = drawn(study)["diagnostics_target"]
    assert lines["Shift", "MM-DQN"] == [[500, -3], [1000, -2]]
    assert ("Shift", "hard") not in lines
    table = study.plotted["diagnostics"]
    assert table.loc[table["measure"] == "shift", ["lowest", "highest"]].to_numpy().tolist() == [[-4, -2], [-3, -1]]


def test_a_panel_without_a_line_says_so():
    write_diagnosed("a", ["500,,,,,,-3,,,-1", "1000,,,,,,4,,,5"], layers=",newest_gap")
    write_diagnosed("b", ["500,,,,,,-1,,", "1000,,,,,,-2,,"], game="Qbert")
    _, figure = next(diagnostic_figures.draw(study_of().plotted["diagnostics"], styles(["mm_dqn_atari"])))
    assert [[text.get_text() for text in ax.texts] for ax in figure.axes] == [[], [], [], ["not measured"]]


def test_the_scores_of_snapshots_are_drawn_over_training():
    write_diagnosed("a", ["500,1,,,,,,,", "1000,10,,,,,,,"], seed=1)
    write_diagnosed("b", ["500,3,,,,,,,", "1000,20,,,,,,,"], seed=2)
    assert drawn(study_of())["evaluation_curves"] == {("Pong", "MM-DQN"): [[500, 2], [1000, 15]]}


def test_seeds_that_were_measured_at_no_common_step_get_a_note():
    write_diagnosed("a", ["200,,2,,,,,,"], seed=1)
    write_diagnosed("b", ["600,,6,,,,,,"], seed=2)
    study = report(Args((Path("runs"),), Path("out")))
    assert noted(study, "mm_dqn_atari has no line of predicted_q on Pong", "no common span")
