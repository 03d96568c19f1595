"""`mmdqn status` on folders written as docs/runs.md gives them, with real processes and a stand-in for squeue."""

import contextlib
import errno
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import ROOT, contents

from mmdqn_tools import UserError
from mmdqn_tools.status.command import main

HERE, ELSEWHERE = socket.gethostname(), "node7"
HOUR = 3600
APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0Mac OS X        "  # how a ._NAME file begins
HOLD_LOCK = "import fcntl, sys; file = open(sys.argv[1], 'ab'); fcntl.lockf(file, fcntl.LOCK_EX); print(flush=True); input()"


def write(path, text, age=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (time.time() - age,) * 2)


def plan(algorithm="dqn", seed=1, **flags):
    args = dict(env_id="PongNoFrameskip-v4", exp_name=algorithm, seed=seed, total_timesteps=10_000, **flags)
    folder = Path("study", f"{algorithm}{seed}")
    write(folder / "planned.json", json.dumps({"script": "dqn_atari", "args": args}))
    return folder


def start(folder, host=HERE, pid=1, age=30, finished=False, paused=False, **progress):
    config = json.loads((folder / "planned.json").read_text()) | dict(format_version=2, finished=finished, paused=paused)
    write(folder / "config.json", json.dumps(config | {"global_step": 1000}), age)
    write(folder / ".lock", "", age)
    write(folder / ".owner", f"{host} {pid} 5f3a", age)
    usual = dict(running=not (finished or paused), global_step=4000, last_step=10_000, steps_per_second=100.0, error=None)
    write(folder / "progress.json", json.dumps(usual | {"time": time.time() - age} | progress), age)
    return folder


@contextlib.contextmanager
def holding_lock(folder):
    command = [sys.executable, "-S", "-c", HOLD_LOCK, folder / ".lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def status(capsys):
    def run(*flags, folder="study"):
        capsys.readouterr()
        main([str(folder), *flags])
        text = capsys.readouterr().out
        return json.loads(text) if "--json" in flags else text

    return run


@pytest.fixture
def only_run(status):
    def read():
        (row,) = status("--json")["runs"]
        return row

    return read


@pytest.fixture
def squeue(monkeypatch):
    """Sets its answer. Each call adds a line to the file `calls`."""

    def answer(lines="", error=""):
        write(Path("bin/answer"), lines)
        body = f"echo '{error}' >&2; exit 1" if error else "cat bin/answer"
        write(Path("bin/squeue"), f'#!/bin/sh\necho "$SQUEUE_STATES$@" >> calls\n{body}\n')
        Path("bin/squeue").chmod(0o755)

    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")
    return answer


def test_a_run_is_running_just_as_long_as_its_process_lives(status, only_run):
    folder = start(plan())
    rows = [f"{200 * game},{game}.0,200,\n" for game in range(1, 23)]
    write(folder / "episodes.csv", "global_step,episodic_return,episodic_length,q_value\n" + "".join(rows) + "4600,9")
    with holding_lock(folder):
        before = contents(folder)
        *_, row, _, closing = status().splitlines()
        assert row.split() == ["Pong", "dqn", "1", "running", "4,400", "10,000", "100", "12.5", "56", "s"]
        assert closing == "1 run: 1 running. About 56 s left."
        assert contents(folder) == before
    row = only_run()
    assert (row["state"], row["steps_per_second"], row["seconds_left"]) == ("killed", None, None)


@pytest.mark.parametrize(
    "facts, locked, state",
    [
        (dict(finished=True), False, "finished"),
        (dict(paused=True), False, "paused"),
        (dict(running=False), False, "stopped"),
        (dict(running=False, error="ValueError: no"), False, "failed"),
        (dict(running=False, error="ValueError: no"), True, "running"),  # started again, and loading its checkpoint
        (dict(age=HOUR), True, "silent"),
        (dict(host=ELSEWHERE), True, "running"),
        (dict(host=ELSEWHERE), False, "unknown"),
        (dict(host=ELSEWHERE, age=HOUR), False, "silent"),
        (dict(host=ELSEWHERE, age=HOUR, running=False), False, "stopped"),
    ],
)
def test_states(only_run, facts, locked, state):
    folder = start(plan(), **facts)
    with holding_lock(folder) if locked else contextlib.nullcontext():
        assert only_run()["state"] == state


def test_a_run_that_is_continued_after_a_long_pause_is_not_silent(only_run):
    folder = start(plan(), paused=True, age=HOUR)
    with holding_lock(folder):
        open(folder / ".lock", "wb").close()  # as a script opens it
        assert only_run()["state"] == "running"


def test_without_locks_the_process_itself_is_asked(only_run, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(os, "lockf", no_locks)
    folder = plan()
    with holding_lock(folder) as process:
        start(folder, pid=process.pid, age=300)  # so this process has only inherited the number
        assert only_run()["state"] == "killed"
        start(folder, pid=process.pid, age=0)
        assert only_run()["state"] == "running"
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # a zombie
        assert only_run()["state"] == "killed"


FAILED = dict(running=False, error="ValueError: no")


@pytest.mark.parametrize(
    "facts, submitted, job, state",
    [
        (None, 0, "PENDING|Priority", "queued"),
        (None, 0, "RUNNING|None", "queued"),
        (None, 0, "PENDING|launch failed requeued held", "held"),
        (None, 0, "PENDING|PartitionTimeLimit", "held"),
        (None, 0, "PENDING|QOSUsageThreshold", "queued"),
        (None, 0, None, "not started"),
        ({}, HOUR, "RUNNING|None", "running"),
        ({}, 0, "RUNNING|None", "queued"),  # killed, and its new job has yet to take it up
        ({}, HOUR, "PENDING|BeginTime", "queued"),
        ({}, HOUR, "COMPLETING|None", "unknown"),
        ({}, HOUR, None, "unknown"),
        (dict(age=HOUR), 2 * HOUR, "RUNNING|None", "silent"),
        (dict(age=HOUR), 2 * HOUR, None, "killed"),
        (dict(running=False), HOUR, "PENDING|BeginTime", "queued"),
        (FAILED, HOUR, "RUNNING|None", "failed"),  # the other runs of its job go on
        (FAILED, 0, "PENDING|Priority", "queued"),
        (dict(paused=True), HOUR, "RUNNING|None", "paused"),
        (dict(paused=True), 0, "PENDING|Priority", "queued"),
    ],
)
def test_states_from_a_login_node_that_shares_no_locks(only_run, squeue, facts, submitted, job, state):
    folder = plan()
    if facts is not None:
        start(folder, host=ELSEWHERE, **facts)
    write(folder / "slurm_job", "12_3", submitted)
    squeue("12_4|RUNNING|None|mmdqn-0a\n" + (f"12_3|{job}|mmdqn-0a\n" if job else "12_3|RUNNING|None|somebody-else\n"))
    assert only_run()["state"] == state


def test_a_run_that_dies_in_a_shared_job_is_failed(only_run, squeue):
    folder = start(plan(), host=ELSEWHERE)
    write(folder / "slurm_job", "12", HOUR)
    write(folder / "failure.txt", "killed by SIGKILL\n")
    squeue("12|RUNNING|None|mmdqn-0a\n")
    assert only_run()["state"] == "failed"


@pytest.mark.parametrize(
    "error, state", [("slurm_load_jobs error: Invalid job id specified", "not started"), ("Socket timed out", "unknown")]
)
def test_an_error_of_squeue(only_run, squeue, error, state):
    write(plan() / "slurm_job", "12")
    squeue(error=error)
    assert only_run()["state"] == state


def test_slurm_is_asked_once_and_only_about_unfinished_runs(status, squeue, monkeypatch):
    monkeypatch.setenv("SQUEUE_STATES", "running")
    squeue()
    write(start(plan(), finished=True) / "slurm_job", "11")
    status()
    assert not Path("calls").exists()
    for seed, job in enumerate(["12_0", "12_1", "13", "--help"], start=2):
        write(plan(seed=seed) / "slurm_job", job)
    status()
    (call,) = Path("calls").read_text().splitlines()
    assert call.startswith("--")
    assert "--jobs=12,13 " in call


def test_the_time_left_covers_the_runs_that_wait(status):
    first = start(plan("slow", 1), steps_per_second=10.0)  # 600 s
    second = start(plan("fast", 1, stop_at=5000))  # 10 s
    plan("slow", 2), plan("slow", 3), plan("fast", 2)  # 1,000, 1,000 and 100 s
    start(plan("fast", 3), **FAILED)
    with holding_lock(first), holding_lock(second):
        assert status("--json")["seconds_left"] == (600 + 10 + 2100) / 2
        assert status().endswith("6 runs: 2 running, 3 not started, 1 failed. About 23 min left.\n")
        plan("untimed")
        assert status().endswith(" At least 23 min left.\n")
    assert status("--json")["seconds_left"] is None


def test_a_large_study_lists_only_what_needs_attention(status):
    for seed in range(20):
        start(plan("a", seed), finished=True, global_step=10_000)
        plan("b", seed)
    failed = start(plan("b", 20), running=False, error="RuntimeError: \x1b[2J out of memory", global_step=2100)
    write(failed / "train.log", "")
    assert [line.split() for line in status().splitlines() if line] == [
        "algorithm finished not started failed steps done".split(),
        ["a", "20", "100.0%"],
        ["b", "20", "1", "1.0%"],
        "game algorithm seed state step of steps/s return left".split(),
        ["Pong", "b", "20", "failed", "2,100", "10,000"],
        "RuntimeError: ?[2J out of memory".split(),
        ["see", "study/b20/train.log"],
        "41 runs: 20 finished, 20 not started, 1 failed.".split(),
    ]
    seeds = [int(line.split()[2]) for line in status("--all").splitlines() if line.startswith("Pong")]
    assert seeds == [*range(20), *range(21)]
    assert len(status("--json")["runs"]) == 41


@pytest.mark.parametrize(
    "name, text",
    [
        ("config.json", '{"format_'),
        ("config.json", '{"format_version": 99}'),
        ("planned.json", "[]"),
    ],
)
def test_a_damaged_folder_hides_no_other(status, name, text):
    write(start(plan(seed=1), paused=True) / name, text)
    start(plan(seed=2), finished=True)
    write(Path("study/other_program/config.json"), "{}")
    report = status("--json")
    assert report["counts"] == {"finished": 1, "damaged": 1}
    assert report["runs"][0]["note"]


@pytest.mark.parametrize(
    "text, mean",
    [
        ("\ufeffglobal_step,episodic_return,episodic_length\r\n1,2,3\r\n,,\r\n4,5,6", 3.5),
        ("global_step;episodic_return;episodic_length\n1;2,5;3\n", None),
        ("episodic_length,global_step,episodic_return\n1,2,3\n", None),
        ("global_step,episodic_return,episodic_length\n4,5,6\n1,2,3\n", None),
        ("global_step,episodic_return,episodic_length\n1,nan,3\n", None),
    ],
)
def test_a_log_that_was_saved_again_gives_the_right_return_or_a_note(only_run, text, mean):
    write(start(plan(), finished=True) / "episodes.csv", text)
    row = only_run()
    assert (row["state"], row["mean_return"], "episodes.csv" in row["note"]) == ("finished", mean, mean is None)


def test_other_programs_hidden_files_change_nothing(status, capsys):
    folder = start(plan(), paused=True)
    before = status()
    for hidden in (".ipynb_checkpoints", ".Trash-1000/files/old"):
        shutil.copytree(folder, Path("study", hidden))
    for path in [*folder.iterdir(), folder]:
        path.with_name(f"._{path.name}").write_bytes(APPLE_DOUBLE)
    Path("study/.DS_Store").write_bytes(b"\0\0\0\1Bud1")
    Path("study/.#notes.txt").symlink_to("ann@laptop.1234")  # the lock of an editor, which leads nowhere
    main(["study"])
    assert capsys.readouterr() == (before, "")


def test_a_study_that_is_itself_hidden_is_read(status):
    start(plan(), paused=True)
    Path(".scratch").mkdir()
    Path("study").rename(".scratch/.study")
    assert status("--json", folder=".scratch/.study")["counts"] == {"paused": 1}


def test_runs_that_look_alike_show_their_folders(status):
    shutil.copytree(start(plan(), finished=True), "study/again")
    plan(seed=2)
    assert [line.partition("  in ")[2] for line in status().splitlines()[1:4]] == ["study/again", "study/dqn1", ""]


def test_a_full_disk_is_named(only_run, monkeypatch):
    log = start(plan()) / "train.log"
    write(log, "Training dqn\nOSError: [Errno 122] Disk quota exceeded\n")
    assert only_run()["note"].startswith("its disk was full (Disk quota exceeded)")
    write(log, log.read_text() + "Training dqn\n")  # a later process ended for another reason
    assert "disk" not in only_run()["note"]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    assert only_run()["note"].startswith("its disk is full")


def test_no_runs_is_an_error(status):
    with pytest.raises(UserError, match="study is not a folder"):
        status()
    Path("study").mkdir()
    with pytest.raises(UserError, match="study holds no run"):
        status()


def test_it_imports_nothing_slow():
    code = "import sys; from mmdqn_tools.cli import main; main(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, "status", "results"], cwd=ROOT, text=True).split()
    assert "mmdqn_tools.status.states" in modules
    assert not {"torch", "pandas", "numpy"} & set(modules)
