"""Sweeps of a user's own scripts."""

from pathlib import Path

import pytest
from support import config, contents, edited
from sweep_support import record, status_of

import dqn_atari

TINY = "--no-cuda --buffer-size 100 --batch-size 2 --learning-starts 20 --train-frequency 20 --total-timesteps 60"
OWN_FLAGS = "class Args:\n    betas: tuple[float, float] = (0.9, 0.999)\n    notes: Path = Path('notes.txt')\n"


def sweep(words):
    return status_of(f"--out out --games Pong {words}")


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


def test_a_variant_with_a_neighbour_a_tuple_and_a_path_is_swept_and_continued(capsys):
    Path("ideas").mkdir()
    Path("ideas/losses_of_a_sweep.py").write_text("from torch.nn.functional import huber_loss as huber\n")
    changes = [("class Args:\n", OWN_FLAGS), ("nn.functional.mse_loss(", "huber(")]
    script = edited(dqn_atari, "ideas/mine", *changes, ("\nSCRIPT = ", "\nfrom losses_of_a_sweep import huber\nSCRIPT = "))
    folder = Path("out/PongNoFrameskip-v4__mine+betas=0.5 0.9+notes=a_b.txt__1")  # as version 0.1.0 named it
    flags = dict(buffer_size=100, batch_size=2, learning_starts=20, train_frequency=20, total_timesteps=60)
    own = dict(betas=(0.5, 0.9), notes=Path("a/b.txt"), exp_name=folder.name.split("__")[1], run_dir=str(folder))
    script.train(script.Args(env_id="PongNoFrameskip-v4", cuda=False, stop_at=30, **flags, **own))

    words = f"--algorithms ideas/mine.py --seeds 1 --vary 'betas=0.5 0.9' notes=a/b.txt -- {TINY}"
    assert sweep(words) == 0
    assert config(folder)["finished"]
    assert "from step 30" in (folder / "train.log").read_text()
    assert "has changed" not in capsys.readouterr().err
    with pytest.raises(SystemExit, match=r"--betas \[0.5, 0.9\] \(now \[0.5, 0.8\]\). Restore"):
        sweep(f"--seeds 1 --variants '{own['exp_name']}: ideas/mine.py --betas 0.5 0.8 --notes a/b.txt' -- {TINY}")
