"""The analyses behind docs/results.md, on logs whose tables are worked by hand."""

from pathlib import Path

import pytest
from report_support import write_run

from mmdqn_tools.report.read.folders import read_folders
from results import controls, curves, snapshots


def test_curves_compare_runs_at_equal_steps_with_a_blank_where_one_had_ended(capsys):
    episodes = [(100, -21), (200, -20), (300, 4), (400, 11)]
    write_run("a", episodes, algorithm="mm_dqn_atari", finished=False, global_step=450, count=4)
    write_run("b", episodes[:3], 300, count=3)
    write_run("c", episodes[:2], algorithm="averaged_dqn_atari", finished=False, global_step=200, count=2)
    write_run("other game", episodes, 400, game="Breakout", count=4)
    curves.main(curves.Args(Path("runs"), steps=(50, 299, 300, 450, 451), last=2, figure=Path("curves.png")))
    assert capsys.readouterr().out.splitlines() == [
        "| Algorithm | Seed | 50 | 299 | 300 | 450 | 451 |",
        "|---|---|---|---|---|---|---|",
        "| DQN | 1 | | −20.5 | −8.0 | | |",
        "| Averaged DQN | 1 | | | | | |",
        "| MM-DQN | 1 | | −20.5 | −8.0 | 7.5 | |",
    ]
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")
    (line,) = curves.draw(read_folders(Path("runs/a"), []), "Pong", 2, until=300).axes[0].lines
    assert line.get_xydata().tolist() == [[100, -21], [200, -20.5], [300, -8]]
    assert curves.last_shared_step(read_folders(Path("runs"), []), (100, 150, 250, 400)) == 150
    with pytest.raises(SystemExit, match="has logged an episode of Qbert"):
        curves.main(curves.Args(Path("runs"), game="qbert"))


def test_controls_give_each_seeds_late_means_and_its_shift_once_the_memory_is_full(capsys):
    flags = {"learning_starts": 100, "target_network_frequency": 100, "memory_size": 3}
    header = "global_step,predicted_q,realised_return,overestimation,action_gap,target_gap,target_disagreement,target_age"
    for seed in (2, 1):
        folder = write_run(str(seed), [(500, 99), (800, seed), (1000, 3)], algorithm="mm_dqn_atari", seed=seed, args=flags)
        rows = ["300,,,9,,9,,9,0", "400,,,9,,1,,9,0.5", f"800,,,{seed},,-2,,1,0", "900,,,2,,1,,2,2", "1000,,,9,,-1,,9,0"]
        (folder / "diagnostics.csv").write_text("\n".join([f"{header},newest_gap", *rows]))
    write_run("plain", [(1000, -7)])
    controls.main(controls.Args(Path("runs"), ("dqn_atari", "mm_dqn_atari"), "Pong", final_window=300))
    assert capsys.readouterr().out.splitlines()[2:] == [
        "| DQN | −7.0 | 0.12 | | | |",
        "| MM-DQN | 2.0, 2.5 | 0.12, 0.12 | 200, 200 | 1.50, 2.00 | −0.875, −0.875 |",
        "The shift of MM-DQN is negative in 6 of 8 snapshots.",
    ]
    with pytest.raises(SystemExit, match="no finished run of dqn_atari on Breakout"):
        controls.main(controls.Args(Path("runs"), ("dqn_atari",)))


def test_snapshots_give_a_column_to_each_step_and_no_row_to_what_was_not_measured(capsys):
    flags = {"learning_starts": 100, "target_network_frequency": 100}
    folder = write_run("a", [(450, 1)], algorithm="mm_dqn_atari", args=flags, finished=False, global_step=450, count=1)
    lines = [
        "global_step,score,predicted_q,realised_return,overestimation,action_gap,target_gap,target_disagreement,"
        "target_age,newest_gap,older_share_output",
        "50,10,0.5,,,,0,,0,,",
        "430,2076.4,3.25,,,,-0.5,,0.8,-0.125,0.076",
    ]
    (folder / "diagnostics.csv").write_text("\n".join(lines))
    write_run("not diagnosed", [(1000, 1)])
    snapshots.main(snapshots.Args(Path("runs"), "Pong"))
    assert capsys.readouterr().out.splitlines() == [
        "| MM-DQN, seed 1 | 50 | 430 |",
        "|---|---|---|",
        "| Score | 10 | 2,076 |",
        "| Predicted Q | 0.50 | 3.25 |",
        "| Target's age in steps | | 100 |",
        "| Shift | | −0.375 |",
        "| Older share of output | | 7.60% |",
        "",
    ]
    with pytest.raises(SystemExit, match="no diagnosed run on Qbert"):
        snapshots.main(snapshots.Args(Path("runs"), "Qbert"))
