"""The report says what produced each number: which script, which flags, which protocol and which folder."""

import csv
import os
from pathlib import Path

import pytest
from report_support import noted, scores, study_of, summary, write_run
from torch.utils.tensorboard import SummaryWriter

from mmdqn_tools._folders import walk_study

REPLAY = {"learning_rate": 1e-4, "buffer_size": 1_000_000, "target_network_frequency": 1000, "tau": 1.0, "load_model": None}


def run(name, score=1, **options):
    return write_run(name, [(450, score), (950, score)], **options)


def earlier(*versions):
    return [{"device": "cpu", "script_hash": version, "until_step": step} for version, step in versions]


def test_a_script_that_changed_midway_is_named_and_a_change_of_machine_is_not():
    run("moved", seed=1, script_hash="new", earlier_setups=earlier(("new", 300)))
    run("edited", seed=2, script_hash="new", earlier_setups=earlier(("old", 200), ("old", 600)))
    run("put back", seed=3, script_hash="new", earlier_setups=earlier(("new", 700), ("old", 800)))
    assert [note for note in study_of().notes if "script" in note] == [
        "runs/edited counts, but its script changed during the run (versions: old from step 0, new from step 600).",
        "runs/put back counts, but its script changed during the run (versions: new from step 0, old from step 700, new "
        "from step 800).",
    ]
    study = study_of(until=600)
    assert not noted(study, "during the run") and noted(study, "2 versions", "old: runs/edited; new: runs/moved, runs/put")


@pytest.mark.parametrize("version, shown", [("other", "other"), (None, "not recorded")])
def test_seeds_of_another_version_are_named(version, shown):
    for seed, script_hash in enumerate(["usual", "usual", "usual", version, version]):
        run(str(seed), seed=seed, script_hash=script_hash)
    assert noted(study_of(), "versions of its script", f"{shown}: runs/3, runs/4; usual: runs/0, runs/1, runs/2")


def test_algorithms_of_one_script_are_named_if_it_changed_between_them():
    run("a", algorithm="a", script="mine", script_hash="old")
    run("c", algorithm="c", script="theirs", script_hash="other")
    assert not noted(study_of(), "version")
    run("b", algorithm="b", script="mine", script_hash="new")
    assert noted(study_of(), "share mine.py", "(a: old; b: new)")


@pytest.mark.parametrize("flag, file", [("load_model", "{}.pt"), ("teacher", "teachers/{}.pt")])
def test_four_seeds_with_a_file_each_stay_four(flag, file):
    for seed in range(1, 5):
        run(str(seed), seed, seed=seed, args={flag: file.format(seed)})
    run("from scratch", 99, seed=5)
    study = study_of()
    assert scores(study) == {"Pong": 2.5} and noted(study, f"different files as {flag}") and noted(study, "runs/from scratch")
    assert settings()[flag] == ["several files"]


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
    assert table["setting"] == ["dqn_atari", "mm_dqn_atari", "pqn_atari"] and table["episodic_life"] == ["True"] * 3
    assert table["learning_rate"] == ["0.0001", "0.0003", "0.00025"] and table["buffer_size"] == ["1000000", "1000000", ""]
    assert (table["clip"][0], table["layers"][1], table["note"][2]) == ("-1", "64 32", "'=1 & 5%")
    assert not {"seed", "run_dir", "env_id", "load_model"} & table.keys()
    tex = Path("out/tables/settings.tex").read_text("utf-8").splitlines()
    assert {r"buffer size & 1,000,000 & 1,000,000 & – \\", r"note & – & – & =1 \& 5\% \\"} <= set(tex)


@pytest.mark.parametrize(
    "name, flags, labels, unexplained",
    [
        ("dqn_atari+learning_rate=0.001", {"learning_rate": 0.001}, (), []),
        ("hard_copy_2000", {"target_network_frequency": 2000}, (), []),
        ("polyak_0.5", {"tau": 0.5, "buffer_size": 5}, (), ["buffer_size"]),
        (
            "dqn_atari+buffer_size=2000",
            {"buffer_size": 2000, "target_network_frequency": 2000},
            (),
            ["target_network_frequency"],
        ),
        ("plateau", {"tau": 0.5}, (), ["tau"]),
        ("fast", {"learning_rate": 3e-4}, ("fast=DQN at 3e-4",), []),
        ("tuned", {"load_model": "a.pt"}, (), ["load_model"]),
    ],
)
def test_a_difference_that_the_label_gives_needs_no_note(name, flags, labels, unexplained):
    run("a", args=REPLAY)
    run("b", algorithm=name, args=REPLAY | flags)
    assert [note.split()[0] for note in differences(study_of(labels=labels))] == unexplained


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
    assert scores(study) == {"Pong": 3} and noted(study, "runs/other is left out", words) and not noted(study, "compared")

    run("rival", algorithm="rival", args=other)
    assert noted(study_of(), f"with and without {words} are compared on Pong", ": rival.")

    run("elsewhere", 99_999, game="Qbert", args=other)
    study = study_of(algorithms=("dqn_atari",))
    assert scores(study) == {"Pong": 3, "Qbert": 99_999} and noted(study, "human-normalised", "another protocol", "Qbert")
    assert summary()["algorithms"]["dqn_atari"]["mean"] == pytest.approx((3 + 20.7) / (14.6 + 20.7))


def test_linked_runs_count_once_and_a_broken_link_is_named(capsys):
    for seed in (1, 2, 6):
        run(f"batch{seed % 2}/{seed}", seed, seed=seed)
    Path("study").mkdir()
    links = {"a": "../runs/batch1/1", "again": "a", "b": "../runs/batch0", "loop": ".", "lost": "../runs/unmounted"}
    for name, target in links.items():
        os.symlink(target, f"study/{name}")
    study = study_of("study")
    assert [run.source for run in study.results] == ["study/a", "study/b/2", "study/b/6"] and not noted(study, "Duplicate")
    assert noted(study, "study/lost", "link to ../runs/unmounted")
    walked = [str(folder) for folder, files in walk_study(Path("study")) if "config.json" in files]
    assert walked == ["study/a", "study/b/2", "study/b/6"] and "study/lost" in capsys.readouterr().err
