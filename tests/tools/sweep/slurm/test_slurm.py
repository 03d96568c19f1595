"""A sweep on a real one-node Slurm on loopback. `make test-slurm` runs this; it takes about half an hour."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from one_node import LARGE_NODE, queue_is_empty, running_cluster, slurm
from support import ROOT, edited, same_weights, wait_for
from sweep_support import STAND_IN, events, release, status_of

import mm_dqn_atari
import pqn_atari
from mmdqn_tools import runs

pytestmark = pytest.mark.slurm


@pytest.fixture
def cluster(monkeypatch):
    with running_cluster(monkeypatch, accounting=False):
        yield


@pytest.fixture
def large_cluster(monkeypatch):
    with running_cluster(monkeypatch, accounting=False, resources=LARGE_NODE):
        yield


@pytest.fixture
def limit_submitted_jobs(monkeypatch):
    def set_limit(jobs):
        slurm("sacctmgr", "-i", "modify", "qos", "normal", "set", f"MaxSubmitJobsPerUser={jobs}")
        wait_for(lambda: f"MaxSubmitJobsPU={jobs}(" in slurm("scontrol", "show", "assoc_mgr", "flags=qos"), 30)

    with running_cluster(monkeypatch, accounting=True, settings="AccountingStorageEnforce=limits\n"):
        assert slurm("sbatch", "--hold", "--wrap=true")  # another job of this user's, which counts against the limit
        yield set_limit


def start_sweep(*flags, steps=10**7):
    words = "--algorithms dqn_atari --games Breakout --seeds 1 2 --slurm --partition main --gpus 0 --cpus 1 --memory-gb 1"
    script_flags = f"--total-timesteps {steps} --buffer-size 1000 --batch-size 2 --learning-starts 100 --train-frequency 50"
    command = [sys.executable, "-m", "mmdqn_tools.sweep", "--out", Path("out").resolve(), *words.split(), *flags]
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return subprocess.Popen([*command, "--", *script_flags.split()], cwd=ROOT, **pipes)


def steps_logged(pattern):
    logs = sorted(Path("out").glob("*/train.log"))
    return [[int(step) for step in re.findall(pattern + r" step (\d+)", log.read_text())] for log in logs]


def wait_for_starts(count):
    wait_for(lambda: [len(steps) for steps in steps_logged("from")] == [count] * 2, 600)


def pre_empt():
    assert slurm("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")


def test_runs_continue_after_a_time_limit_and_a_pre_emption(cluster):
    limit = ["--time-minutes", "5", "--warning-seconds", "200"]
    first = start_sweep("--no-wait", *limit)
    assert "Submitted 2 run(s)" in first.communicate(timeout=120)[0]
    second = start_sweep(*limit)
    wait_for_starts(2)  # the time limit
    pre_empt()
    wait_for_starts(3)
    second.send_signal(signal.SIGINT)
    assert "Submitted 0 run(s)" in second.communicate(timeout=120)[0]
    assert second.returncode == 130
    assert slurm("squeue", "-h") == ""
    assert len(list(Path("out").glob("*/checkpoint.pt"))) == 2
    for starts, stops in zip(steps_logged("from"), steps_logged("saved at"), strict=True):
        assert len(stops) == 3
        assert stops[0] > 0
        assert starts == [0, *stops[:2]]


def test_a_failed_job_is_named_and_the_other_finishes(cluster):
    broken = Path("out/BreakoutNoFrameskip-v4__dqn_atari__1")
    broken.mkdir(parents=True)
    (broken / "checkpoint.pt").write_text("damaged")
    process = start_sweep(steps=300)
    printed = process.communicate(timeout=300)[0]
    assert process.returncode == 1
    assert f"{broken}/train.log" in printed
    assert re.search(f"FAILED   {broken.name}: .*is damaged", printed)
    assert "is damaged" in runs.failure(broken)
    assert "finished BreakoutNoFrameskip-v4__dqn_atari__2" in printed


def start_stand_ins(out, *words):
    flags = "--slurm --partition main --gpus 0 --cpus 1 --memory-gb 1".split()
    command = [sys.executable, "-m", "mmdqn_tools.sweep", "--out", Path(out).resolve(), *flags, *words]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def queued_runs():
    rows = [line.split() for line in slurm("squeue", "-h", "--array", "-o", "%i %j").splitlines()]
    return {task for task, name in rows if name.startswith("mmdqn-")}


def test_1080_runs_pass_through_a_queue_of_300_once_each(limit_submitted_jobs):
    """The partition is down and the test empties the queue, so that no job costs any time."""
    limit_submitted_jobs(300)
    slurm("scontrol", "update", "PartitionName=main", "State=DOWN")
    words = ["--algorithms", STAND_IN, "--games", "figure4", "--seeds", *map(str, range(180))]
    printed = start_stand_ins("out", *words, "--no-wait").communicate(timeout=300)[0]
    assert "Submitted 299 run(s)" in printed
    assert "781 run(s) are not submitted yet" in printed
    assert "MaxSubmitJob" in printed
    process = start_stand_ins("out", *words)
    try:
        assert any(line.startswith("Submitted 0 run(s)") for line in process.stdout)
        with open("printed", "w") as file:
            reader = subprocess.Popen(["cat"], stdin=process.stdout, stdout=file)
        seen = set()
        for wave in (299, 299, 299, 183):
            wait_for(lambda wave=wave, seen=seen: len(queued_runs() - seen) == wave, 300)
            tasks = queued_runs()
            seen |= tasks
            slurm("scancel", *tasks)
        assert process.wait(timeout=300) == 1
        assert reader.wait() == 0
    finally:
        process.kill()
    assert "1080 run(s) failed" in Path("printed").read_text()
    assert not queued_runs()
    assert sum("before it started" in path.read_text() for path in Path("out").glob("*/failure.txt")) == 1080
    assert len(seen) == 1080
    assert {path.read_text() for path in Path("out").glob("*/slurm_job")} == seen
    assert len(list(Path("out/slurm").glob("*.pkl"))) == 1080  # and none from the refusals


def test_parallel_holds_while_two_commands_top_up_a_folder_with_patterns_in_its_name(limit_submitted_jobs):
    limit_submitted_jobs(3)
    out = Path("100%j %A_%a", "Ann's #1 \\ 5%")
    out.mkdir(parents=True)
    words = ["--variants", f"50%t, \"it's\": '{STAND_IN}'", "--games", "Pong", "--seeds", *"1234", "--parallel", "1"]
    processes = [start_stand_ins(out, *words) for _ in range(2)]
    try:
        for process in processes:
            assert any(line.startswith("Submitted") for line in process.stdout)
        wait_for(lambda: "JobArrayTaskLimit" in slurm("squeue", "-h", "-o", "%r"))
        (out / "release").touch()
        assert [process.wait(timeout=300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    assert events(out) == [f"{event} {seed}" for seed in "1234" for event in ("start", "end")]
    assert len(list(out.glob("slurm/*_log.out"))) == len(list(out.glob('*50%t, "it\'s"*/config.json'))) == 4
    assert [path.name for path in Path().iterdir() if not path.is_symlink()] == [out.parts[0]]


def test_a_request_that_slurm_will_never_take_ends_the_sweep(cluster):
    process = start_stand_ins("out", "--algorithms", STAND_IN, "--games", "Pong", "--sbatch", "partition=absent")
    printed = process.communicate(timeout=120)[0]
    assert process.returncode == 1
    assert printed.count("invalid partition") == 1
    assert "refused the request for 4" in printed


def test_a_checkpoint_that_outlasts_the_warning_is_requeued(cluster):
    """Seed 1's checkpoint ends within Slurm's KillWait after the requeue. Seed 2's would outlast the time limit."""
    for seed, seconds in (("1", "25"), ("2", "600")):
        words = [
            "--algorithms",
            STAND_IN,
            "--games",
            "Pong",
            "--seeds",
            seed,
            "--time-minutes",
            "2",
            "--warning-seconds",
            "30",
        ]
        assert start_stand_ins("out", *words, "--no-wait", "--", "--saving-seconds", seconds).wait(timeout=120) == 0
    wait_for(lambda: sum("requeued" in log.read_text() for log in Path("out").glob("*/train.log")) == 2, 240)
    Path("out/release").touch()  # before either starts again, or one could meet its limit while the other still waits
    wait_for(lambda: {"end 1", "end 2"} <= set(events("out")), 480)
    assert sorted(events("out")) == ["end 1", "end 2", "saved 1", "start 1", "start 1", "start 2", "start 2"]
    assert [log.read_text().count("raise --warning-seconds") for log in Path("out").glob("*/train.log")] == [1, 1]


def test_ctrl_c_waits_for_a_slow_checkpoint_and_the_run_can_then_pause(cluster):
    words = ["--algorithms", STAND_IN, "--games", "Pong", "--seeds", "1"]
    process = start_stand_ins("out", *words, "--", "--saving-seconds", "10")
    try:
        wait_for(lambda: events("out"))
    finally:
        process.send_signal(signal.SIGINT)
    assert process.wait(timeout=120) == 130
    assert events("out") == ["start 1", "saved 1"]
    Path("out/release").touch()
    process = start_stand_ins("out", *words, "--stop-at", "50")
    assert "1 run(s) paused" in process.communicate(timeout=120)[0]
    assert process.returncode == 0


def submit(words, out="out"):
    """From this process, which is quicker than a new one. The jobs find the tools through PYTHONPATH."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT))
        assert status_of(["--out", out, "--games", "Pong", "--slurm", "--no-wait", *shlex.split(words)]) == 0


def job_of(folder):
    return dict(re.findall(r"(\S+?)=(\S*)", slurm("scontrol", "show", "job", Path(folder, "slurm_job").read_text())))


def stand_in(seed, out="out"):
    return Path(out, f"PongNoFrameskip-v4__stand_in__{seed}")


def environment_of(folder):
    return json.loads((folder / "environment.json").read_text())


def slurm_log():
    (log,) = Path("out/slurm").glob("*_log.out")
    return log.read_text()


@contextlib.contextmanager
def following_one_run(*words):
    """A sweep that follows one run of the stand-in, from when that has started."""
    with start_stand_ins("out", "--algorithms", STAND_IN, "--games", "Pong", "--seeds", "1", *words) as process:
        try:
            wait_for(lambda: events("out"))
            yield process
        finally:
            process.kill()


def test_a_pre_emption_with_a_grace_time_requeues_the_run(cluster):
    slurm("scontrol", "update", "PartitionName=main", "GraceTime=20")
    with following_one_run() as process:
        pre_empt()
        wait_for(lambda: "saved 1" in events("out"))
        release()
        printed = process.communicate(timeout=400)[0]
    assert process.returncode == 0, printed
    assert events("out") == ["start 1", "saved 1", "start 1", "end 1"]


@pytest.mark.parametrize("moment", ["training", "saving for a pre-emption", "waiting for a pre-emption"])
def test_scancel_ends_a_job_without_waiting_for_slurm_to_kill_it(monkeypatch, moment):
    """The grace time and KillWait are both longer than this test waits."""
    with running_cluster(monkeypatch, accounting=False, settings="KillWait=600\n"):
        slurm("scontrol", "update", "PartitionName=main", "GraceTime=600")
        with following_one_run("--", "--saving-seconds", "10") as process:
            if moment != "training":
                pre_empt()
                wait_for(lambda: job_of(stand_in(1))["PreemptTime"] != "None")
            if moment == "waiting for a pre-emption":
                wait_for(lambda: "waits for Slurm" in slurm_log() or not queued_runs())
            assert job_of(stand_in(1))["JobState"] in ("RUNNING", "SIGNALING")
            slurm("scancel", *queued_runs())
            printed = process.communicate(timeout=120)[0]
    assert "was cancelled" in printed
    assert events("out") == ["start 1", "saved 1"]


def test_a_sigterm_that_is_no_pre_emption_ends_the_job(cluster):
    slurm("scontrol", "update", "PartitionName=main", "GraceTime=600")
    with following_one_run() as process:
        slurm("scancel", "--signal=TERM", *queued_runs())
        assert process.wait(timeout=120) == 1
    assert events("out") == ["start 1", "saved 1"]


@pytest.mark.parametrize("starts", [1, 2], ids=["while it waits", "once it runs again"])
def test_scancel_after_a_requeue_at_the_time_limit_is_called_a_cancellation(cluster, starts):
    with following_one_run() as process:
        slurm("scancel", "--signal=USR2", *queued_runs())  # the warning of the time limit, without the wait for it
        wait_for(lambda: job_of(stand_in(1))["JobState"] == "PENDING")
        wait_for(lambda: events("out").count("start 1") == starts, 400)
        slurm("scancel", *queued_runs())
        printed = process.communicate(timeout=120)[0]
    assert re.search(r"FAILED .*: its Slurm job \d+ was cancelled; see", printed), printed


def test_a_cluster_that_cancels_what_it_pre_empts_is_obeyed(cluster):
    slurm("scontrol", "update", "PartitionName=main", "GraceTime=20", "PreemptMode=CANCEL")
    with following_one_run() as process:
        pre_empt()
        printed = process.communicate(timeout=400)[0]
    assert "was cancelled after a pre-emption" in printed
    assert events("out") == ["start 1", "saved 1"]


def test_a_sweep_inside_a_job_submits_jobs_that_run(large_cluster, monkeypatch):
    monkeypatch.setenv("SBATCH_ACCOUNT", "mylab")
    words = f"--out {Path('out').resolve()} --algorithms {STAND_IN} --games Pong --seeds 1 --slurm --gpus 0 --cpus 1"
    outer = f"--chdir={ROOT} --output={Path('outer.log').resolve()} --ntasks=2 --cpus-per-task=3 --mem-per-cpu=2G --gpus=1"
    assert slurm("sbatch", *outer.split(), f"--wrap={sys.executable} -m mmdqn_tools.sweep {words} --memory-gb 1")
    wait_for(lambda: events("out") or queue_is_empty())
    assert events("out") == ["start 1"]
    assert job_of(stand_in(1))["Account"] == "mylab"
    assert environment_of(stand_in(1))["CUDA_VISIBLE_DEVICES"] is None
    Path("out/release").touch()
    wait_for(queue_is_empty)
    assert f"finished {stand_in(1).name}" in Path("outer.log").read_text()


def test_jobs_are_found_and_cancelled_whatever_hides_them(cluster, monkeypatch):
    """Root sees every partition, so squeue runs as another user."""
    slurm("scontrol", "update", "PartitionName=main", "Hidden=YES")
    Path("squeue").write_text(f'#!/bin/sh\nexec setpriv --reuid nobody {shutil.which("squeue")} "$@"\n')
    Path("squeue").chmod(0o755)
    words = ["--algorithms", STAND_IN, "--games", "Pong", "--seeds", "1"]
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
        patch.setenv("SBATCH_JOB_NAME", "mine")
        patch.setenv("SBATCH_PARTITION", "urgent")
        submit(f"--algorithms {STAND_IN} --seeds 1 --partition main --gpus 0 --memory-gb 1")
        wait_for(lambda: events("out"))
        assert slurm("squeue", "-h") == ""
        assert job_of(stand_in(1))["Partition"] == "main"
        for name in ("SQUEUE_PARTITION", "SCANCEL_PARTITION"):
            patch.setenv(name, "urgent")
        process = start_stand_ins("out", *words)
    try:
        submitted = next(line for line in process.stdout if line.startswith("Submitted"))
    finally:
        process.send_signal(signal.SIGINT)
    assert "Submitted 0 run(s)" in submitted
    assert process.wait(timeout=120) == 130
    assert "FAILED" not in process.stdout.read()
    assert events("out") == ["start 1", "saved 1"]


def test_the_user_s_options_win(large_cluster, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    Path("mmdqn_tools").symlink_to(ROOT / "mmdqn_tools")  # as in a checkout, since export=NONE drops PYTHONPATH
    cases = {  # the options, then what Slurm grants, and what the run sees
        "mem-per-cpu=5G cpus-per-task=3": ({"MinMemoryCPU": "5G", "NumCPUs": "3"}, {"OMP_NUM_THREADS": "3"}),
        "gpus-per-node=small:1 mem-per-gpu=3G": ({"MemPerTres": "gres:gpu:3072"}, {"CUDA_VISIBLE_DEVICES": "2"}),
        "gres=gpu:small:2 -- --cuda": ({}, {"CUDA_VISIBLE_DEVICES": "2,3", "OMP_NUM_THREADS": None}),
        "gpus-per-task=big:2": ({}, {"CUDA_VISIBLE_DEVICES": "0,1"}),
        "export=NONE": ({}, {"CUDA_VISIBLE_DEVICES": "0"}),
        "exclusive time=1-00:00:00": ({"NumCPUs": "32", "TimeLimit": "1-00:00:00"}, {"OMP_NUM_THREADS": "2"}),
    }
    for index, (options, (granted, seen)) in enumerate(cases.items()):
        out = f"out{index}"
        submit(f"--algorithms {STAND_IN} --seeds 1 --sbatch {options}", out)
        wait_for(lambda out=out: events(out) or not queued_runs())
        job = job_of(stand_in(1, out))
        assert {name: job[name] for name in granted} == granted
        assert seen.items() <= environment_of(stand_in(1, out)).items()
        Path(out, "release").touch()
        wait_for(lambda: not queued_runs())
        assert events(out) == ["start 1", "end 1"]


def test_the_user_s_variables_beat_the_defaults_but_not_the_command_line(large_cluster, monkeypatch):
    monkeypatch.setenv("SBATCH_MEM_PER_CPU", "3G")
    monkeypatch.setenv("SBATCH_GRES", "gpu:small:1")
    cases = {
        "--sbatch hold": ["3G", None, "gres:gpu:small:1"],
        "--memory-gb 5 --gpus 2 --sbatch hold": [None, "5G", "gres:gpu:2"],
        "--gpus 0 --sbatch hold mem=7G": [None, "7G", None],
    }
    for index, (words, granted) in enumerate(cases.items()):
        submit(f"--algorithms {STAND_IN} --seeds 1 {words}", f"out{index}")
        job = job_of(stand_in(1, f"out{index}"))
        assert [job.get(name) for name in ("MinMemoryCPU", "MinMemoryNode", "TresPerNode")] == granted


def test_cores_and_memory_follow_the_runs_of_a_job(large_cluster, capsys):
    submit("--algorithms dqn_atari pqn_atari --seeds 1 2 3 4 --runs-per-job 2 --memory-gb 9 --sbatch hold")
    jobs = {folder.name.split("__", 1)[1]: job_of(folder) for folder in Path("out").glob("Pong*")}
    assert {name: (job["NumCPUs"], job["MinMemoryNode"], job["TresPerNode"]) for name, job in jobs.items()} == {
        f"{script}__{seed}": (cores, "18G", "gres:gpu:1")
        for script, cores in (("dqn_atari", "4"), ("pqn_atari", "16"))
        for seed in "1234"
    }
    assert len(queued_runs()) == 4
    (warning,) = capsys.readouterr().err.splitlines()  # and none about the request's size
    assert "JobHeldUser" in warning


def test_a_job_that_no_node_can_hold_is_refused_or_warned_of(large_cluster, capsys):
    """Slurm refuses too much memory, but keeps a job with too many cores in the queue for ever."""
    words = "--algorithms pqn_atari --seeds 1 2 3 4 5 --runs-per-job 5"
    with pytest.raises(SystemExit, match="mem=80G.*See --cpus"):
        submit(f"{words} --cpus 1")
    submit(f"{words} --cpus None --memory-gb 9")
    assert re.search("warning: .*PartitionConfig.*cpus-per-task=40", capsys.readouterr().err)


def advised(printed):
    return shlex.split(re.search(r"them: (.*)", printed)[1])


def test_a_job_that_is_held_after_a_failed_launch_is_named_and_its_release_works(monkeypatch):
    """It then trains the code that it was submitted with."""
    Path("prolog").write_text(f"#!/bin/sh\ntest -e {Path('mended').resolve()}\n")
    Path("prolog").chmod(0o755)
    shutil.copy(STAND_IN, "stand_in.py")
    release()
    with running_cluster(monkeypatch, accounting=False, settings=f"Prolog={Path('prolog').resolve()}\n"):
        process = start_stand_ins("out", "--algorithms", Path("stand_in.py").resolve(), "--games", "Pong", "--seeds", "1")
        try:
            wait_for(lambda: "held" in slurm("squeue", "-h", "-o", "%r"), 120)
            warning = next(line for line in process.stdout if "launch failed requeued held" in line)
            task = (stand_in(1) / "slurm_job").read_text()
            assert f"job(s) {task}," in warning
            assert advised(warning) == ["scontrol", "release", task]
            Path("stand_in.py").write_text("an edit")
            Path("mended").touch()
            slurm("scontrol", "update", f"NodeName={slurm('sinfo', '-h', '-N', '-p', 'main', '-o', '%N')}", "State=RESUME")
            subprocess.run(advised(warning), check=True)
            assert process.wait(timeout=400) == 0
            assert "warning" not in process.stdout.read()
        finally:
            process.kill()
    assert (stand_in(1) / "versions").read_text() == "first\n"


def test_the_advice_for_many_stuck_jobs_reaches_them_all(cluster, capsys):
    words = f"--algorithms {STAND_IN} --seeds {' '.join(map(str, range(12)))} --gpus 0 --memory-gb 1"
    slurm("scontrol", "update", "PartitionName=main", "State=DOWN")
    submit(f"{words} --sbatch hold")
    assert slurm("squeue", "-h", "--array", "-o", "%r").split() == ["JobHeldUser"] * 12
    subprocess.run(advised(capsys.readouterr().err), check=True)
    wait_for(lambda: slurm("squeue", "-h", "--array", "-o", "%r").split() == ["PartitionDown"] * 12)
    submit(f"{words} --sbatch")
    subprocess.run(advised(capsys.readouterr().err), check=True)
    assert not queued_runs()


def test_no_wckey_is_sent_but_the_user_s(monkeypatch):
    with running_cluster(monkeypatch, accounting=True, settings="AccountingStorageEnforce=wckeys\nTrackWCKey=yes\n"):
        for key in ("ours", "other"):
            slurm("sacctmgr", "-i", "add", "user", "root", f"WCKey={key}")
        slurm("sacctmgr", "-i", "modify", "user", "root", "set", "DefaultWCKey=ours")
        wait_for(lambda: slurm("sbatch", "--hold", "--wckey=other", "--wrap=true"), 30)
        assert not slurm("sbatch", "--hold", "--wckey=submitit", "--wrap=true")  # so this site does refuse
        for seed, option, key in ((1, "", "*ours"), (2, "wckey=other", "other")):
            submit(f"--algorithms {STAND_IN} --seeds {seed} --gpus 0 --memory-gb 1 --sbatch hold {option}")
            assert job_of(stand_in(seed))["WCKey"] == key


def test_runs_leave_a_shared_job_one_by_one_and_none_starts_twice(large_cluster, capsys):
    stand_in(1).mkdir(parents=True)
    (stand_in(1) / "fail").touch()
    words = f"--algorithms {STAND_IN} --games Pong --seeds 1 2 3 4"
    process = start_stand_ins("out", *words.split(), "--runs-per-job", "4", "--sbatch", "gpus-per-node=big:2")
    try:
        assert any(line.startswith(f"FAILED   {stand_in(1).name}: told to fail") for line in process.stdout)
        (stand_in(2) / "release").touch()
        assert any(line.startswith(f"finished {stand_in(2).name}") for line in process.stdout)
    finally:
        process.terminate()  # which leaves the job alone
    assert [environment_of(stand_in(seed))["CUDA_VISIBLE_DEVICES"] for seed in "1234"] == ["0", "1", "0", "1"]
    (shared,) = queued_runs()

    shutil.rmtree(stand_in(1))
    submit(f"{words} 5 --runs-per-job 3 --partition None --gpus 1 --cpus None --memory-gb 16 --sbatch")
    assert re.search(r"Submitted 2 run.*2 already in the queue", capsys.readouterr().out)
    wait_for(lambda: len(events("out")) == 7)
    slurm("scontrol", "requeue", shared)  # as a pre-emption does
    wait_for(lambda: len(events("out")) == 11, 480)
    Path("out/release").touch()
    wait_for(lambda: not queued_runs())
    assert {seed: [line.split()[0] for line in events("out") if line.endswith(seed)] for seed in "12345"} == {
        "1": ["start", "start", "end"],  # it failed, and then ran in the second job alone
        "2": ["start", "end"],
        "3": ["start", "saved", "start", "end"],
        "4": ["start", "saved", "start", "end"],
        "5": ["start", "end"],
    }


DAWDLE = """\
import os, time

def dawdle(step):
    if step > 100 and os.path.exists({!r}):
        time.sleep(2)
"""


def test_runs_that_share_a_job_end_as_unbroken_ones_after_the_time_limit(large_cluster):
    """The scripts import a module beside them that holds them up, so that the limit finds them halfway on any machine."""
    Path("ideas").mkdir()
    Path("ideas/brake.py").write_text(DAWDLE.format(str(Path("slow").resolve())))
    brake = [("\nSCRIPT = ", "\nfrom brake import dawdle\nSCRIPT = ")]
    brake += [("run.checkpoint_if_due()\n", "run.checkpoint_if_due(); dawdle(run.global_step)\n")]
    scripts = [edited(script, f"ideas/slow_{script.__name__}", *brake).__file__ for script in (mm_dqn_atari, pqn_atari)]
    words = [
        "--variants",
        f"merge: {scripts[0]}",
        f"pqn: {scripts[1]} --num-envs 2",
        "--games",
        "Breakout",
        "--seeds",
        "1",
        "2",
    ]
    flags = """-- --total-timesteps 800 --buffer-size 300 --batch-size 2 --learning-starts 40 --train-frequency 10
        --target-network-frequency 50 --memory-size 3 --sensitivity-samples 2 --num-steps 2 --num-minibatches 1
        --update-epochs 1""".split()
    broken = Path("out/BreakoutNoFrameskip-v4__pqn__2")
    broken.mkdir(parents=True)
    (broken / "checkpoint.pt").write_text("damaged")
    Path("slow").touch()
    limit = "--time-minutes 5 --warning-seconds 60".split()
    process = start_stand_ins("out", *words, "--runs-per-job", "4", *limit, *flags)
    try:
        wait_for(lambda: sum(map(len, steps_logged("saved at"))) == 3, 400)
        Path("slow").unlink()
        printed = process.communicate(timeout=600)[0]
    finally:
        process.kill()
    assert process.returncode == 1
    assert printed.count("\nfinished ") == 3
    assert "1 run(s) failed" in printed
    assert len({path.read_text() for path in Path("out").glob("*/slurm_job")}) == 1
    assert (broken / "train.log").read_text().count("is damaged") == 1  # the requeue did not start it again
    for starts, stops in zip(steps_logged("from")[:3], steps_logged("saved at")[:3], strict=True):
        assert starts == [0, *stops]
        assert 100 < stops[0] < 800

    assert status_of(["--out", "unbroken", "--parallel", "2", *words, *flags]) == 0
    for folder in set(Path("out").glob("Breakout*")) - {broken}:
        assert same_weights(folder, "unbroken" / Path(folder.name))
        assert (folder / "episodes.csv").read_text() == Path("unbroken", folder.name, "episodes.csv").read_text()
