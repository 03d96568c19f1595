"""The report says what produced each number: which script, which flags, which protocol and which folder."""

import csv
import os
import re
from pathlib import Path

import pytest
from report_support import noted, scores, study_of, summary, write_run, write_table
from torch.utils.tensorboard import SummaryWriter

from mmdqn_tools.report.notes import summed_up
from mmdqn_tools.report.read.inputs import read_inputs

REPLAY = {"learning_rate": 1e-4, "buffer_size": 1_000_000, "target_network_frequency": 1000, "tau": 1.0, "load_model": None}


def run(name, score=1, **options):
    return write_run(name, [(450, score), (950, score)], **options)


def earlier(*versions):
    return [{"device": "cpu", "script_hash": version, "until_step": step} for version, step in versions]


def test_a_script_that_changed_midway_is_refused_and_a_change_of_machine_is_not():
    run("moved", seed=1, script_hash="old", earlier_setups=earlier(("never trained", 0), ("old", 300)))
    assert not noted(study_of(), "version")
    run("edited", 3, seed=2, script_hash="new", earlier_setups=earlier(("old", 200), ("old", 600)))
    with pytest.raises(SystemExit, match="old, then new: edited; old: moved"):
        study_of()
    assert scores(study_of(until=600)) == {"Pong": 2}
    with pytest.raises(SystemExit, match="old, then new: edited"):
        study_of("runs/edited")


@pytest.mark.parametrize("version, shown, game", [("other", "other", "Pong"), (None, "not recorded", "Qbert")])
def test_runs_of_another_version_are_refused_or_pooled(version, shown, game):
    for seed in range(3):
        run(str(seed), seed=seed, script_hash="usual")
    run("unfinished", seed=3, script_hash=version, finished=False)
    assert len(study_of().results) == 3
    run("odd", seed=4, script_hash=version, game=game)
    with pytest.raises(SystemExit, match=f"(?s)--pool-versions.*{shown}: odd; usual: 0, 1, 2"):
        study_of()
    study = study_of(pool_versions=())
    assert len(study.results) == 4
    assert noted(study, "Different versions of x.py", f"{shown}: odd")


def test_the_unedited_releases_are_one_version():
    later = dict(script_hash="of a later release", code_version="unknown here", training_version=1)
    for seed, code in enumerate([{}, dict(script_hash="c0c64ac4b8d3"), dict(script_hash="4e21ea48208a"), later]):
        run(str(seed), seed=seed, script="dqn_atari", earlier_setups=earlier((None, 100)), **code)
    study = study_of()
    assert len(study.results) == 4
    assert not noted(study, "version")
    run("edited", seed=9, script="dqn_atari", script_hash="edit")
    with pytest.raises(SystemExit, match="edit: edited; dqn_atari_v1: 0, 1, 2, 3"):
        study_of()


def test_a_flag_that_a_run_does_not_record_is_no_difference():
    run("1", 1, seed=1, script_hash="old")
    run("2", 2, seed=2, script_hash="old")
    run("3", 6, seed=3, script_hash="new", args={"noise": 0})
    with pytest.raises(SystemExit, match="new: 3; old: 1, 2"):
        study_of()
    study = study_of(pool_versions=())
    assert scores(study) == {"Pong": 3}
    assert not noted(study, "settings")
    run("4", 7, seed=4, script_hash="new", args={"noise": 0})
    run("0", 99, seed=0, script_hash="new", args={"noise": 1})
    study = study_of(pool_versions=())
    assert scores(study) == {"Pong": 4}
    assert noted(study, "0 is left out", "noise 1 against 0")


def test_algorithms_of_one_script_are_named_if_it_changed_between_them():
    run("a", algorithm="a", script="mine", script_hash="old")
    run("c", algorithm="c", script="theirs", script_hash="other")
    assert not noted(study_of(), "version")
    run("b", algorithm="b", script="mine", script_hash="new")
    assert noted(study_of(), "share mine.py", "(a: old; b: new)")


@pytest.mark.parametrize("file", ["{}.pt", "/home/ada/{}.pt"])
def test_four_seeds_that_start_from_a_model_each_stay_four(file):
    flag = "load_model"
    for seed in range(1, 5):
        run(str(seed), seed, seed=seed, args={flag: file.format(seed), "many": ["/home/ada"], "share": "1/2"})
    run("from scratch", 99, seed=5, args={flag: None})
    study = study_of()
    assert scores(study) == {"Pong": 2.5}
    assert noted(study, f"{flag} is a path")
    assert noted(study, "from scratch is left out")
    assert [settings()[name] for name in (flag, "many", "share")] == [["a path"], ["a path"], ["1/2"]]
    assert not noted(study, "ada")


def test_a_path_that_a_sweep_varied_stays_out_of_the_names():
    names = [f"dqn_atari+load_model=_home_ada_{folder}_x.pt+tau=1" for folder in "ab"] + ["dqn_atari+load_model=_home_ada"]
    for name in names:
        run(f"Pong__{name}__1", algorithm=name)
    study = study_of()
    assert len(study.algorithms) == 3
    assert "ada" not in Path("out/tables/runs.csv").read_text()
    assert all(run.source == f"Pong__{run.algorithm}__1" for run in study.results)
    assert study_of(algorithms=(names[0],)).algorithms[0].endswith("+tau=1")


def settings():
    return {flag: values for flag, *values in csv.reader(Path("out/tables/settings.csv").read_text("utf-8").splitlines())}


def differences(study):
    return [note for note in study.notes if "differs between algorithms" in note]


def test_the_settings_table_and_its_note():
    run("a", script="dqn_atari", args=REPLAY | {"run_dir": "a", "clip": -1})
    run("b", algorithm="mm_dqn_atari", script="mm_dqn_atari", args=REPLAY | {"learning_rate": 3e-4, "layers": [64, 32]})
    run("c", algorithm="pqn_atari", script="pqn_atari", args={"learning_rate": 2.5e-4, "num_steps": 128, "note": "=1 & 5%"})
    assert differences(study_of()) == [
        "learning_rate differs between algorithms: 0.0001 in dqn_atari; 0.0003 in mm_dqn_atari."
    ]
    table = settings()
    assert table["setting"] == ["dqn_atari", "mm_dqn_atari", "pqn_atari"]
    assert table["episodic_life"] == ["True"] * 3
    assert table["learning_rate"] == ["0.0001", "0.0003", "0.00025"]
    assert table["buffer_size"] == ["1000000", "1000000", ""]
    assert (table["clip"][0], table["layers"][1], table["note"][2]) == ("-1", "64 32", "'=1 & 5%")
    assert not {"seed", "run_dir", "env_id", "load_model"} & table.keys()
    tex = Path("out/tables/settings.tex").read_text("utf-8").splitlines()
    assert {r"buffer size & 1,000,000 & 1,000,000 & – \\", r"note & – & – & =1 \& 5\% \\"} <= set(tex)


def test_a_difference_that_a_sweeps_name_gives_needs_no_note():
    run("a", args=REPLAY)
    run("b", algorithm="dqn_atari+buffer_size=2000", args=REPLAY | {"buffer_size": 2000, "tau": 0.5})
    assert [note.split()[0] for note in differences(study_of())] == ["tau"]


def test_cleanrls_text_compares_with_our_numbers_and_games_may_differ():
    run("a", args=REPLAY)
    run("b", game="Qbert", args=REPLAY | {"learning_rate": 0.5})
    with SummaryWriter("runs/PongNoFrameskip-v4__theirs__1__170") as writer:
        writer.add_text("hyperparameters", "|param|value|\n|-|-|\n|tau|1|\n|buffer_size|500|")
        writer.add_scalar("charts/episodic_return", 1, 1000)
    assert differences(study_of()) == ["buffer_size differs between algorithms: 1,000,000 in dqn_atari; 500 in theirs."]
    assert settings()["learning_rate"] == ["0.0001 or 0.5", ""]


@pytest.mark.parametrize("flag, default", [("episodic_life", True), ("full_action_space", False)])
def test_protocols_are_never_averaged(flag, default):
    other, words = {flag: not default}, flag.replace("_", " ")
    run("old", 2, seed=1)
    run("new", 4, seed=2, args={flag: default})
    run("other", 99, seed=3, args=other)
    study = study_of()
    assert scores(study) == {"Pong": 3}
    assert noted(study, "other is left out", words)
    assert not noted(study, "compared")

    run("rival", algorithm="rival", args=other)
    assert noted(study_of(), f"with and without {words} are compared on Pong", ": rival.")

    run("elsewhere", 99_999, game="Qbert", args=other)
    study = study_of(algorithms=("dqn_atari",))
    assert scores(study) == {"Pong": 3, "Qbert": 99_999}
    assert noted(study, "human-normalised", "another protocol", "Qbert")
    assert summary()["algorithms"]["dqn_atari"]["mean"] == pytest.approx((3 + 20.7) / (14.6 + 20.7))


def test_linked_runs_count_once_and_a_broken_link_is_named():
    for seed in (1, 2, 6):
        run(f"batch{seed % 2}/{seed}", seed, seed=seed)
    Path("study").mkdir()
    links = {"a": "../runs/batch1/1", "again": "a", "b": "../runs/batch0", "loop": ".", "lost": "../runs/unmounted"}
    for name, target in links.items():
        os.symlink(target, f"study/{name}")
    study = study_of("study")
    assert [run.source for run in study.results] == ["a", "b/2", "b/6"]
    assert not noted(study, "Duplicate")
    assert noted(study, "lost is left out")
    assert not noted(study, "unmounted")
    assert "link to ../runs/unmounted" in " ".join(summed_up(study.notes))


def test_no_source_and_no_note_leads_above_its_input():
    run("batch/same", seed=1)
    run("other/same", seed=2)
    alone = run("alone", seed=3)
    (run("batch/broken", seed=4) / "episodes.csv").unlink()
    os.symlink("/home/ada/gone", "runs/batch/same/events.out.tfevents.1.adas-laptop")
    Path("runs/empty").mkdir()
    Path("runs/scores.csv").write_text("game,A\nPong,3\nSaved in /home/ada\n")
    paths = [path.resolve() for path in (Path("runs/batch"), Path("runs/other"), alone, *Path("runs").glob("[es]*"))]
    notes = []
    results = read_inputs(paths, None, (), (), notes)
    assert [run.source for run in results] == ["input 1/same", "input 2/same", "alone", "scores.csv, line 2"]
    assert len(notes) == 5
    assert not re.search("ada|runs/|batch|empty", " ".join(notes))


@pytest.mark.parametrize("values", [("facebook/dino", "openai/clip"), ("/home/ada/1", "/home/ada/2"), (r"C:\ada", "~ada")])
def test_runs_with_other_paths_in_a_flag_are_not_seeds_of_one_algorithm(values):
    for seed, value in enumerate([values[0], values[0], values[1]]):
        run(str(seed), 2**seed, seed=seed, args={"encoder": value})
    study = study_of()
    assert scores(study) == {"Pong": 1.5}
    assert noted(study, "2 is left out", "encoder")
    assert not noted(study, "ada")


def test_versions_are_pooled_only_for_the_algorithms_that_are_named():
    for algorithm in "ab":
        for seed in (1, 2):
            run(f"{algorithm}{seed}", algorithm=algorithm, seed=seed, script_hash=f"hash{seed}")
    with pytest.raises(SystemExit, match="trained b") as refusal:
        study_of(pool_versions=("a",))
    assert "trained a" not in refusal.value.code
    assert len(study_of(pool_versions=("a", "b")).results) == 4


@pytest.mark.parametrize("path", ["../home/ada/m.pt", "models/ada/m.pt", "/home/ada/m.pt"])
def test_a_label_in_which_an_earlier_sweep_put_a_path_names_no_folder(path):
    label = f"dqn_atari+load_model={path.replace('/', '_')}"
    for seed in (1, 2):
        run(f"Pong__{label}__{seed}", algorithm=label, seed=seed, args={"load_model": path}, finished=seed == 1)
    assert len(study_of().results) == 1
    assert not [file for file in Path("out").rglob("*.*") if re.search(r"[\W_]ada[\W_]", file.read_text("utf-8"))]


def test_only_an_atari_id_has_a_protocol():
    study = study_of(write_table("game,a\nMountainCar-v0,-110\nPongNoFrameskip-v4,19\n"))
    assert not noted(study, "sticky")
