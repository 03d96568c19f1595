"""Run folders that are damaged, paused or still running, and the flags that do not define a run."""

import json
import shutil
from pathlib import Path

import pytest
from report_support import HEADER, noted, scores, study_of, summary, write_run, write_table
from support import ROOT
from torch.utils.tensorboard import SummaryWriter

from mmdqn_tools.measurement.stored import MEASURES
from mmdqn_tools.report.notes import summed_up
from mmdqn_tools.report.read.folders import read_folders

GAMES = [(500 * index, 25) for index in range(1, 201)]  # 100,000 steps


def keep_lines(folder, count, extra=""):
    path = folder / "episodes.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[: 1 + count]) + extra)


def log_games(folder, games):
    with SummaryWriter(folder) as writer:
        for step, score in games:
            writer.add_scalar("charts/episodic_return", score, step)
            writer.add_scalar("charts/SPS", 1, step + 1)


def read(root="runs"):
    notes = []
    return read_folders(Path(root), notes), " ".join(notes)


@pytest.mark.parametrize(
    "lines, rest, config, evidence",
    [
        (199, "", {"count": 200}, "199 episodes, where config.json records 200"),
        (200, "100000,25,500,0.1\n", {"count": 200}, "201 episodes"),
        (199, "100000,2", {"count": 200}, "middle of a row"),
        (199, "100000,25,50", {}, "middle of a row"),
        (199, "1000", {}, "without a step or a return"),
        (140, "", {}, "no episode lasts over 27,000"),
        (0, "", {}, "no episode lasts over 27,000"),
        (189, "95000,25,500,0.12", {}, "none of its episodes took over 500"),
        (140, "", {"args": {"num_envs": 8}}, "none of its episodes took over 500"),
        (140, "\0" * 4096, {}, "no episode lasts over 27,000"),
    ],
)
def test_a_log_that_was_cut_short_is_damaged(lines, rest, config, evidence):
    keep_lines(write_run("cut", GAMES, 100_000, **config), lines, rest)
    runs, notes = read()
    assert not runs
    assert "cut is left out" in notes
    assert "damaged" in notes
    assert evidence in notes


def test_tensorboard_shows_a_single_lost_game():
    folder = write_run("cut", GAMES, 100_000)
    log_games(folder, GAMES)
    assert read()[1] == ""
    keep_lines(folder, 199)
    runs, notes = read()
    assert not runs
    assert "TensorBoard log has one at step 100,000" in notes


def test_a_long_last_game_counts_and_is_named_unless_something_vouches_for_it():
    folder = write_run("stuck", GAMES[:160], 100_000)
    runs, notes = read()
    assert len(runs) == 1
    assert "may be damaged" in notes
    log_games(folder, GAMES[:160])
    write_run("counted", GAMES[:160], 100_000, count=160)
    write_run("no limit", [(60_000, 1)], 100_000)
    runs, notes = read()
    assert len(runs) == 3
    assert notes == ""


@pytest.mark.parametrize("saved_again", [False, True])
def test_the_kept_runs_raise_no_alarm(saved_again):
    shutil.copytree(ROOT / "results", "runs", ignore=shutil.ignore_patterns("*.gif", "*.png", "*.pt", "*.cleanrl_model"))
    logs = list(Path("runs").rglob("episodes.csv"))
    for path in logs if saved_again else []:
        header, *lines = path.read_text().replace(",", ";").replace(".", ",").splitlines()
        path.write_bytes("\r\n".join(["\ufeff" + header, *lines]).encode())
    notes = []
    runs = read_folders(Path("runs"), notes)
    assert len(runs) == len(logs) >= 10
    assert notes == []


def test_until_scores_all_runs_at_one_step_and_names_those_short_of_it():
    games = [(300, 99), (301, 1), (500, 3), (501, 99), (990, 99)]
    write_run("finished", games, seed=1)
    write_run("paused", [(450, 4)], seed=2, finished=False, paused=True, global_step=500, count=1)
    running = write_run("running", [(400, 6), (600, 99)], seed=3, finished=False, global_step=100, count=0)
    keep_lines(running, 2, "61")  # caught in the middle of a row
    write_run("old format", [(400, 8), (500, 8)], seed=4, finished=False, global_step=None)
    write_run("behind", [(450, 99)], seed=5, finished=False, global_step=499, count=1)
    write_run("cut", [(450, 99)], seed=6, finished=False, global_step=700, count=2)
    study = study_of(until=500)
    assert sorted(run.score for run in study.results) == [2, 4, 6, 8]
    assert summary()["until"] == 500
    assert noted(study, "behind", "not reached step 500, only 499")
    assert noted(study, "cut", "damaged")
    assert study.plotted["iqm_curve"]["step"].max() == 500

    study = study_of()
    assert scores(study) == {"Pong": 99}
    assert noted(study, "paused", "unfinished")
    assert noted(study, "--until 499")


def test_until_takes_pqns_last_rollout_for_its_planned_length():
    write_run("pqn", [(900, 5)], global_step=960)
    assert scores(study_of(until=1000)) == {"Pong": 5}
    with pytest.raises(SystemExit, match="not reached step 1,001"):
        study_of(until=1001)


def test_until_cannot_move_a_final_score():
    with pytest.raises(SystemExit, match="line 2.*final score alone"):
        study_of(write_table(HEADER + "Pong,a,1,3"), until=500)
    with pytest.raises(SystemExit, match="--until must be at least 1"):
        study_of(until=0)


def test_until_scores_an_unfinished_run_of_cleanrl():
    with SummaryWriter("runs/ALE/Pong-v5__dqn__1__170") as writer:
        writer.add_text("hyperparameters", "|param|value|\n|-|-|\n|total_timesteps|10000|")
    log_games("runs/ALE/Pong-v5__dqn__1__170", [(step, step) for step in range(100, 900, 100)])
    (run,) = study_of(until=500).results
    assert (run.score, run.sticky) == (450, True)


def test_only_flags_that_define_a_run_set_seeds_apart():
    free = {"stop_at": 5, "save_every": 7, "buffer_device": "cpu", "cuda_graphs": False, "load_model": None}
    write_run("old", [(950, 1)], seed=1, args={"accept_code_change": False, "stop_at": None})
    write_run("new", [(950, 2)], seed=2, args=free | {"accept_code_change": True}, game="Pong-v5")
    write_run("loaded", [(950, 99)], seed=4, args={"load_model": "x.pt"})
    study = study_of()
    assert scores(study) == {"Pong": 1.5}
    assert noted(study, "loaded is left out", "load_model a path against none")


def test_a_failed_run_is_called_so_and_gets_no_advice():
    write_run("good", [(450, 1), (950, 1)], seed=1)
    crashed = write_run("crashed", [(450, 5)], seed=2, finished=False, global_step=500, count=1)
    (crashed / "progress.json").write_text('{"time": 1, "error": "OSError: /home/ada is full"}')
    for name, file in [("planned", "planned.json"), ("refused", "failure.txt")]:
        Path("runs", name).mkdir()
        Path("runs", name, file).write_text("{}")
    study = study_of()
    assert noted(study, "crashed is left out: it failed, after step 500")
    assert not noted(study, "--until")
    assert noted(study, "planned is left out: it has not started")
    assert noted(study, "refused is left out: it failed")
    assert not noted(study, "ada")
    assert "OSError: /home/ada is full" in " ".join(summed_up(study.notes))

    write_run("going", [(450, 3)], seed=3, finished=False, global_step=700, count=1)
    assert noted(study_of(), "--until 700 would score 1 unfinished run,")
    study = study_of(until=600)
    assert scores(study) == {"Pong": 2}
    assert noted(study, "crashed is left out: it failed")
    study = study_of(until=500)
    assert scores(study) == {"Pong": 3}
    assert noted(study, "crashed", "counts, but it failed later")


def test_a_run_that_never_learned_is_left_out():
    write_run("learned", [(400, 9), (950, 3)], args={"learning_starts": 500})
    write_run("random", [(950, 99)], algorithm="b", args={"learning_starts": 1000})
    write_run("barely", [(900, 99)], algorithm="c", args={"learning_starts": 990})
    study = study_of()
    assert study.algorithms == ["dqn_atari"]
    assert noted(study, "random is left out: it ends before learning starts")
    assert noted(study, "barely is left out: its last episode ends before")
    with pytest.raises(SystemExit, match="learned is left out: it ends before learning starts, at --learning-starts 500"):
        study_of(until=450)


@pytest.mark.parametrize(
    "env_id, skips_twice",
    [
        ("ALE/Pong-v5", True),
        ("Pong-v4", True),
        ("PongDeterministic-v4", True),
        ("Pong-v5", False),
        ("PongNoFrameskip-v4", False),
    ],
)
def test_cleanrls_runs_at_16_frames_a_step_compare_only_with_each_other(env_id, skips_twice):
    log_games(f"runs/{env_id}__theirs__1__170", [(900, 5), (1000, 7)])
    study = study_of()
    assert scores(study, "theirs") == {"Pong": 6}
    assert noted(study, "16 frames") == skips_twice
    write_run("ours", [(950, 1)], game="ALE/Pong-v5")
    study = study_of()
    assert ("theirs" not in study.algorithms) == noted(study, f"{env_id}__theirs__1__170 is left out", "16") == skips_twice


def test_our_run_without_its_episodes_does_not_pass_for_cleanrls():
    folder = write_run("PongNoFrameskip-v4__dqn__1__170", GAMES, 100_000)
    log_games(folder, GAMES)
    (folder / "episodes.csv").unlink()
    runs, notes = read()
    assert not runs
    assert "episodes.csv cannot be read" in notes
    (folder / "config.json").write_text('{"of": "another program"}')
    assert len(read()[0]) == 1


def test_a_crashed_runs_diagnostics_count_unless_they_are_of_another_run_or_other_flags():
    def diagnosed(name, q, gamma=0.99, of=None, **config):
        folder = write_run(name, [(950, 1)], seed=q, args={"gamma": gamma}, id=name, **config)
        (folder / "diagnostics.csv").write_text(f"global_step,{','.join(MEASURES)}\n500,{q}\n")
        (folder / "diagnostics_origins.json").write_text(json.dumps({500: {"run": of or name}}))

    diagnosed("crashed", 1, finished=False)
    assert study_of().plotted["diagnostics"]["mean"].tolist() == [1]
    diagnosed("finished", 5)
    diagnosed("copied", 70, of="finished")
    for q in (80, 81, 82, 83):
        diagnosed(f"other{q}", q, 0.5, finished=False)
    study = study_of()
    assert study.plotted["diagnostics"][["mean", "seeds"]].to_numpy().tolist() == [[3, 2]]
    assert len(study.results) == 2
    assert noted(study, "copied is left out of the diagnostics", "another run")


def test_other_programs_hidden_files_change_nothing():
    """The study itself lies in a hidden folder."""
    ours = write_run("ours", GAMES, 100_000)
    theirs = Path("runs/PongNoFrameskip-v4__theirs__1__170")
    log_games(ours, GAMES)
    log_games(theirs, GAMES)
    Path(".cache").mkdir()
    study = Path("runs").rename(".cache/runs")
    before = study_of(study, scalars=("charts/SPS",))

    for path in list(study.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\x00\x05\x16\x07Mac OS X")
    shutil.copytree(study / "ours", study / ".ipynb_checkpoints")
    (study / "._events.out.tfevents.1").touch()
    (study / "ours" / f"._events.out.tfevents.1.{'b' * 32}").touch()
    after = study_of(study, scalars=("charts/SPS",))

    assert [run.source for run in after.results] == [theirs.name, "ours"]
    assert after.notes == before.notes
    assert after.plotted["scalars"].equals(before.plotted["scalars"])
