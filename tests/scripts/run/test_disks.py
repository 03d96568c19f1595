"""Disks that hiccup or fill, files that are not the run's, and the compressed frames of a checkpoint."""

import errno
import os
import resource
import signal
import zipfile
from pathlib import Path

import pytest
import torch
import zstandard
from support import config, contents, games, limit_frames, same_weights, scalars, train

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
    assert same_weights(train(dqn_atari, "run", **SHORT), unbroken)
    assert failures
    assert not list(Path("run").glob("*.partial"))


def test_an_error_that_stays_ends_the_run_in_one_line_and_keeps_the_checkpoint(monkeypatch):
    checkpoint = (train(dqn_atari, "run", stop_at=8) / "checkpoint.pt").read_bytes()
    failing(monkeypatch, "checkpoint.pt", 99, errno.ENOSPC)
    with pytest.raises(SystemExit, match="^error: cannot write run/checkpoint.pt: .*No space left.*$"):
        train(dqn_atari, "run", stop_at=16)
    assert Path("run/checkpoint.pt").read_bytes() == checkpoint
    assert "No space left" in runs.failure(Path("run"))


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
        run.folder.write(run.checkpoint, lambda file: dqn_atari.write_checkpoint({"weights": bytes(10**5)}, [], file))


@pytest.fixture
def largest_file():
    """A function that limits the size of every file. The kernel then cuts a write short, as on a full disk."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    usual_handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size or usual[0], usual[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    signal.signal(signal.SIGXFSZ, usual_handler)


@pytest.mark.parametrize("pattern, room", [("events.*", 5), ("events.*", 30), ("episodes.csv", 3)])
def test_a_disk_that_is_full_for_a_while_tears_no_log(pattern, room, largest_file, monkeypatch):
    """From step 100 to 300, the log has room for only a part of one more record."""
    limit_frames(monkeypatch, "Freeway", 200)
    log_step = dqn_atari.Run.log_step
    seen = {}

    def fill_the_disk(run, infos):
        log_step(run, infos)
        run.writer.flush()
        (path,) = run.dir.glob(pattern)
        if run.global_step == 100:
            seen["limit"] = path.stat().st_size + room
            largest_file(seen["limit"])
        if run.global_step == 300:
            largest_file(None)
            seen["size when full"] = path.stat().st_size
        if run.global_step == 400:
            seen["episodes"] = games(run.dir)  # before the end of the run writes the file anew

    monkeypatch.setattr(dqn_atari.Run, "log_step", fill_the_disk)
    run = train(dqn_atari, "run", env_id="FreewayNoFrameskip-v4", total_timesteps=400, learning_starts=400)
    assert seen["size when full"] == seen["limit"]
    assert len(games(run)) >= 8
    assert seen["episodes"] == games(run)
    assert scalars(run, "charts/episodic_return") == [(step, score) for step, score, _ in games(run)]
    assert [step for step, _ in scalars(run, "charts/epsilon")] == [100, 200, 300, 400]


def test_a_run_whose_first_checkpoint_fails_after_its_first_snapshot_starts_over(monkeypatch):
    flags = dict(total_timesteps=48, save_every=16)
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="cannot write run/checkpoint.pt"):
        failing(patch, "checkpoint.pt", 99, errno.ENOSPC)
        train(dqn_atari, "run", **flags)
    assert len(list(Path("run").glob("snapshots/*"))) == 1

    run = train(dqn_atari, "run", **flags | dict(save_every=24))
    snapshots = [torch.load(path) for path in sorted(run.glob("snapshots/*"))]
    assert [(each["global_step"], each["id"]) for each in snapshots] == [(24, config(run)["id"]), (48, config(run)["id"])]
    assert same_weights(run, train(dqn_atari, "unbroken", **flags))


def test_hidden_files_of_other_programs_stop_no_run():
    hidden = [Path("run/snapshots/.DS_Store"), Path("run/snapshots/._step_000000008.pt"), Path("run/._events.out.tfevents.1")]
    Path("run/snapshots").mkdir(parents=True)
    for path in hidden:
        path.write_text("a Mac's")
    assert config(train(dqn_atari, "run", total_timesteps=8))["finished"]
    assert all(path.read_text() == "a Mac's" for path in hidden)
