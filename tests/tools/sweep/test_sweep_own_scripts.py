"""Sweeps of scripts that are being edited, and what the sweep says before it starts."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from support import ROOT, config, contents, edited

import dqn_atari
from mmdqn_tools.sweep.__main__ import main

STAND_IN = ROOT / "tests/tools/sweep/test_sweep_stand_in.py"
TINY = "--no-cuda --buffer-size 100 --batch-size 2 --learning-starts 20 --train-frequency 20 --total-timesteps 60"
OWN_FLAGS = "class Args:\n    betas: tuple[float, float] = (0.9, 0.999)\n    notes: Path = Path('notes.txt')\n"


def sweep(words):
    return main(shlex.split(f"--out out --games Pong {words}"))


def record(seed, label="dqn_atari", **state):
    folder = Path(f"out/PongNoFrameskip-v4__{label}__{seed}")
    folder.mkdir(parents=True)
    args = {"env_id": "PongNoFrameskip-v4", "seed": seed}
    (folder / "config.json").write_text(json.dumps({"script": label, "args": args, "finished": False} | state))
    return folder


@pytest.mark.parametrize("mode", ["", "--dry-run"])
def test_runs_whose_checkpoints_are_gone_are_named_and_nothing_starts(mode):
    record(1, global_step=0)  # it never reached a checkpoint
    record(2, global_step=500, paused=True)
    record(3, global_step=700)
    record(4, global_step=10**7, finished=True)
    (record(5, global_step=500) / "checkpoint.pt").touch()
    before = contents("out")
    with pytest.raises(SystemExit, match=r"(?s)of 2 unfinished.*__2 \(step 500\).*__3 \(step 700\).*delete its folder"):
        sweep(f"--algorithms dqn_atari --seeds 1 2 3 4 5 {mode}")
    assert contents("out") == before
    assert sweep("--algorithms dqn_atari --seeds 1 4 5 --dry-run") == 0


def test_the_runs_of_another_version_are_named(capsys):
    now = dqn_atari.SCRIPT_HASH
    record(1, finished=True, script_hash=now, earlier_setups=[{"script_hash": now, "threads": 7}])
    record(2, finished=True, script_hash="older")
    record(3, finished=True, script_hash=now, earlier_setups=[{"script_hash": "oldest"}])
    (record(4, global_step=500, script_hash="older") / "checkpoint.pt").touch()
    record(5, global_step=0, script_hash="older")  # it starts again
    record(6, finished=True)  # from before scripts recorded their hashes
    assert sweep("--algorithms dqn_atari --seeds 1 2 3 4 5 6 --dry-run") == 0
    assert capsys.readouterr().err.splitlines()[1:-1] == [
        f"  PongNoFrameskip-v4__dqn_atari__2: finished, by dqn_atari.py older (now {now})",
        f"  PongNoFrameskip-v4__dqn_atari__3: finished, by dqn_atari.py oldest (now {now})",
        f"  PongNoFrameskip-v4__dqn_atari__4: at step 500, by dqn_atari.py older (now {now})",
    ]


@pytest.mark.parametrize(
    "flags, warnings",
    [
        ("--total-timesteps 100000", ["over half of 16 run(s), as with 80,000 of 100,000 steps"]),
        ("--total-timesteps 50000", ["will learn nothing"]),
        ("--total-timesteps 160000", []),
        ("--stop-at 100000", []),
    ],
)
def test_a_late_start_of_learning_brings_one_warning(flags, warnings, capsys):
    assert sweep(f"--dry-run -- {flags}") == 0
    lines = capsys.readouterr().err.splitlines()
    assert all(words in line for words, line in zip(warnings, lines, strict=True))


def test_the_check_is_suggested_once_for_each_script_that_is_not_one_of_the_five(capsys):
    shutil.copy(STAND_IN, "my idea.py")
    Path("fork").mkdir()
    shutil.copy(STAND_IN, "fork/pqn_atari.py")
    variants = f"""'a: "my idea.py"' 'b: "my idea.py" --saving-seconds 1' 'c: fork/pqn_atari.py' 'd: {dqn_atari.__file__}'"""
    assert sweep(f"--dry-run --algorithms mm_dqn_atari --variants {variants}") == 0
    commands = [line.rpartition(": ")[2] for line in capsys.readouterr().err.splitlines()]
    assert commands == ["python -m mmdqn_tools.check 'my idea.py'", "python -m mmdqn_tools.check fork/pqn_atari.py"]


def test_a_variant_with_a_neighbour_a_tuple_and_a_path_is_swept_and_continued(capsys):
    Path("ideas").mkdir()
    Path("ideas/losses_of_a_sweep.py").write_text("from torch.nn.functional import huber_loss as huber\n")
    changes = [("class Args:\n", OWN_FLAGS), ("nn.functional.mse_loss(", "huber(")]
    script = edited(dqn_atari, "ideas/mine", *changes, ("\nSCRIPT = ", "\nfrom losses_of_a_sweep import huber\nSCRIPT = "))
    folder = Path("out/PongNoFrameskip-v4__mine+betas=0.5 0.9+notes=a_b.txt__1")
    flags = dict(buffer_size=100, batch_size=2, learning_starts=20, train_frequency=20, total_timesteps=60)
    own = dict(betas=(0.5, 0.9), notes=Path("a/b.txt"), exp_name=folder.name.split("__")[1], run_dir=str(folder))
    script.train(script.Args(env_id="PongNoFrameskip-v4", cuda=False, stop_at=30, **flags, **own))

    words = f"--algorithms ideas/mine.py --seeds 1 --vary 'betas=0.5 0.9' notes=a/b.txt -- {TINY}"
    assert sweep(words) == 0
    assert config(folder)["finished"] and "from step 30" in (folder / "train.log").read_text()
    assert "another version" not in capsys.readouterr().err

    with open("ideas/mine.py", "a") as file:
        file.write("# an edit\n")
    assert sweep(words) == 0
    assert f"{folder.name}: finished, by mine.py {script.SCRIPT_HASH}" in capsys.readouterr().err
    with pytest.raises(SystemExit, match=r"--betas \[0.5, 0.9\] \(now \[0.5, 0.8\]\). Restore"):
        sweep(f"--seeds 1 --variants '{own['exp_name']}: ideas/mine.py --betas 0.5 0.8 --notes a/b.txt' -- {TINY}")
