"""What arrives in Weights & Biases, counted in its offline file."""

import json
import signal
import struct
import subprocess
from pathlib import Path

import imageio.v2 as imageio
import psutil
import pytest
from support import command, config, edited, games, slow, wait_for
from wandb.proto.wandb_internal_pb2 import Record

import dqn_atari

BLOCK, HEADER = 32768, 7


def records(path):
    """A .wandb file is a LevelDB log: blocks of fragments, each with a checksum, a length and a kind."""
    data, position, pending = path.read_bytes(), HEADER, b""
    while position + HEADER <= len(data):
        if BLOCK - position % BLOCK < HEADER:
            position += BLOCK - position % BLOCK
            continue
        _, length, kind = struct.unpack_from("<IHB", data, position)
        pending += data[position + HEADER : position + HEADER + length]
        position += HEADER + length
        if kind in (1, 4):  # whole, or the last fragment
            yield Record.FromString(pending)
            pending = b""


def history(run):
    for path in sorted(run.glob("wandb/offline-run-*/*.wandb")):
        for record in records(path):
            if record.HasField("history"):
                yield {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in record.history.item}


@pytest.mark.parametrize("pause", [0, slow(0.016)])
def test_every_game_arrives_once_and_in_order_over_two_starts(pause, monkeypatch):
    """With the pause, the first start lasts 16 seconds, well past the point at which a log that reads itself falls silent."""
    wait = (
        "            run.log_step(infos)\n",
        f"            run.log_step(infos)\n            time.sleep({pause} * (global_step < 2000))\n",
    )
    script = edited(dqn_atari, "waiting", wait)
    flags = dict(track=True, num_envs=2, total_timesteps=2800, learning_starts=1000, train_frequency=200, end_e=1.0)
    for start in (dict(stop_at=2000), dict(capture_video=True)):
        result = subprocess.run(command(script, "run", **flags, **start), capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        monkeypatch.setenv("WANDB_HOST", "another.name")  # for the second

    rows = list(history(Path("run")))
    played = games("run")
    assert played[0][0] < 2000 < played[-1][0]
    for column, tag in enumerate(["charts/episodic_return", "charts/episodic_length"], start=1):
        assert [(row["global_step"], row[tag]) for row in rows if tag in row] == [(game[0], game[column]) for game in played]
    assert [row["global_step"] for row in rows if "charts/SPS" in row] == list(range(100, 2801, 100))
    assert [row["global_step"] for row in rows if "losses/td_loss" in row] == list(range(1200, 2801, 100))

    (video,) = Path("run/videos").glob("*.mp4")
    (sent,) = Path("run/wandb").glob("offline-run-*/files/media/**/*.mp4")
    assert sent.read_bytes() == video.read_bytes()
    assert len(imageio.mimread(video)) == 400


@pytest.mark.slow
def test_a_signal_to_every_process_of_a_job_ends_a_tracked_run_as_any_other():
    words = command(dqn_atari, "run", track=True, capture_video=True, total_timesteps=10**6, learning_starts=10**5)
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: Path("run/episodes.csv").exists() and games("run"))
        for member in [*psutil.Process(process.pid).children(recursive=True), process]:
            member.send_signal(signal.SIGTERM)
        errors = process.communicate()[1]
    assert process.returncode == 128 + signal.SIGTERM, errors
    assert f"Stopped and saved at step {config('run')['global_step']}." in errors
    assert Path("run/checkpoint.pt").exists()
    assert "Traceback" not in errors
    assert "leaked" not in errors
