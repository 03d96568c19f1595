"""Disks that hiccup or fill, files that are not the run's, and the compressed frames of a checkpoint."""

import errno
import os
import zipfile
from pathlib import Path

import pytest
import zstandard
from support import config, contents, same_weights, train

import dqn_atari
from mmdqn_tools import runs

SHORT = dict(total_timesteps=48)


def failing(monkeypatch, name, times, number=errno.EIO):
    """The next so many writes of this file fail. Return the list of those that did."""
    replace, failures = Path.replace, []

    def replace_or_fail(path, target):
        if Path(target).name == name and len(failures) < times:
            failures.append(target)
            raise OSError(number, os.strerror(number))
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    monkeypatch.setattr(dqn_atari.time, "sleep", lambda _: None)
    return failures


@pytest.mark.parametrize("name, times", [("progress.json", 99), ("checkpoint.pt", 2), ("dqn_atari.cleanrl_model", 1)])
def test_a_passing_error_or_a_lost_progress_file_ends_no_run(name, times, monkeypatch):
    unbroken, failures = train(dqn_atari, "unbroken", **SHORT), failing(monkeypatch, name, times)
    train(dqn_atari, "run", stop_at=40, **SHORT)
    assert same_weights(train(dqn_atari, "run", **SHORT), unbroken) and failures and not list(Path("run").glob("*.partial"))


def test_an_error_that_stays_ends_the_run_in_one_line_and_keeps_the_checkpoint(monkeypatch):
    checkpoint = (train(dqn_atari, "run", stop_at=8) / "checkpoint.pt").read_bytes()
    failing(monkeypatch, "checkpoint.pt", 99, errno.ENOSPC)
    with pytest.raises(SystemExit, match="^error: cannot write run/checkpoint.pt: .*No space left.*$"):
        train(dqn_atari, "run", stop_at=16)
    assert Path("run/checkpoint.pt").read_bytes() == checkpoint and "No space left" in runs.failure(Path("run"))


@pytest.mark.parametrize("number", [errno.EINVAL, errno.ENOTSUP])
def test_a_file_system_without_fsync_trains(number, monkeypatch):
    def refuse(_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "fsync", refuse)
    assert config(train(dqn_atari, "run", total_timesteps=8))["finished"]


def test_a_users_files_are_neither_deleted_nor_written_over():
    Path("run").mkdir()
    Path("run/data.tar.partial").write_text("mine")
    Path("run/progress.json").write_text("mine too")
    before = contents("run")
    with pytest.raises(SystemExit, match="it holds run/progress.json"):
        train(dqn_atari, "run", total_timesteps=8)
    assert contents("run") == before
    Path("run/progress.json").unlink()
    assert (train(dqn_atari, "run", total_timesteps=8) / "data.tar.partial").read_text() == "mine"


def test_two_runs_of_one_second_get_a_folder_each():
    assert len({dqn_atari.Run(dqn_atari.Args(cuda=False)).dir for _ in range(3)}) == 3


def test_the_seconds_of_all_processes_add_up(monkeypatch):
    clock, log_step = [0.0], dqn_atari.Run.log_step

    def tick(run, infos):
        log_step(run, infos)
        clock[0] += 2

    monkeypatch.setattr(dqn_atari.time, "monotonic", lambda: clock.append(0) or clock[0] + len(clock) * 1e-9)
    monkeypatch.setattr(dqn_atari.Run, "log_step", tick)
    assert config(train(dqn_atari, "run", stop_at=8, total_timesteps=24))["seconds"] == 16
    clock[0] += 1000  # the pause
    assert config(train(dqn_atari, "run", total_timesteps=24))["seconds"] == 48


def test_frames_are_compressed_and_a_chunk_of_another_size_is_refused():
    path = train(dqn_atari, "run", stop_at=32) / "checkpoint.pt"
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    chunk = entries["archive/frames/0"]
    assert len(zstandard.decompress(chunk)) == 32 * 84 * 84 > 20 * len(chunk)
    for bad in (zstandard.compress(bytes(10**8)), zstandard.compress(bytes(10)), chunk[: len(chunk) // 2], b"junk"):
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in (entries | {"archive/frames/0": bad}).items():
                archive.writestr(name, data)
        with pytest.raises(SystemExit, match="^error: run/checkpoint.pt cannot restore the part 'rb': .*$"):
            train(dqn_atari, "run")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's device that is always full")
def test_a_disk_with_no_room_at_all_is_named(monkeypatch):
    run = dqn_atari.Run(dqn_atari.Args(run_dir="run", cuda=False))
    monkeypatch.setattr(dqn_atari.time, "sleep", lambda _: None)
    monkeypatch.setattr(dqn_atari, "open", lambda *_, **__: open("/dev/full", "w+b"), raising=False)
    with pytest.raises(SystemExit, match="cannot write run/checkpoint.pt: .*No space left on device"):
        run.write(run.checkpoint, lambda file: dqn_atari.write_checkpoint({"weights": bytes(10**5)}, [], file))
