"""Topping up and requeueing, against a model of Slurm's queue. test_slurm.py has the real one."""

import itertools
import json
import signal
import sys
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import pytest
from submitit.core.utils import FailedJobError
from support import file_hash, wait_for
from sweep_support import STAND_IN, status_of

from mmdqn_tools.sweep import history
from mmdqn_tools.sweep.process import Launch
from mmdqn_tools.sweep.slurm import backlog, follow, submit
from mmdqn_tools.sweep.slurm.ending import ending
from mmdqn_tools.sweep.slurm.queue import Entry, NoAnswer
from mmdqn_tools.sweep.slurm.task import Member, Task, must_stay

FULL = "sbatch: error: QOSMaxSubmitJobPerUserLimit\nsbatch: error: Batch job submission failed"


class Site:
    """Takes arrays up to a limit. Whenever the sweep sleeps through a poll, a third of the running jobs end."""

    def __init__(self, limit):
        self.limit = limit
        self.refusal = FULL
        self.tasks = {}
        self.throttles = {}
        self.entries = {}  # of the jobs that do not just wait for their turn
        self.arrived = Counter()
        self.running_counts = []
        self.on_poll = self.end_some

    def submit(self, jobs, cluster, parallel, _out):
        size = cluster.runs_per_job
        packs = [jobs[first : first + size] for first in range(0, len(jobs), size)]
        if len(self.tasks) + len(packs) > self.limit:
            raise FailedJobError(self.refusal)
        array = str(len(self.throttles))
        self.throttles[array] = parallel // len(packs[0]) if parallel else len(packs)
        for index, job in enumerate(jobs):
            (job.folder / "slurm_job").write_text(f"{array}_{index // size}")
            self.tasks[f"{array}_{index // size}"] = packs[index // size]
            self.arrived[job.folder] += 1

    def running(self):
        arrays = itertools.groupby(self.tasks, lambda task: task.partition("_")[0])
        return [task for array, tasks in arrays for task in itertools.islice(tasks, self.throttles[array])]

    def end_some(self):
        self.running_counts.append(sum(len(self.tasks[task]) for task in self.running()))
        for job in [job for task in self.running()[::3] for job in self.tasks.pop(task)]:
            config = {"format_version": 2, "script": job.code.path.stem, "script_hash": job.code.hash}
            config |= {"args": job.settings, "global_step": job.goal}
            (job.folder / "config.json").write_text(json.dumps(config | {"finished": not job.pauses, "paused": job.pauses}))
            job.checkpoint.touch()


@pytest.fixture
def site(monkeypatch):
    site = Site(limit=300)
    monkeypatch.setattr(backlog, "submit", site.submit)
    monkeypatch.setattr(backlog, "throttle", lambda array, _: site.throttles[array])
    for module in (backlog, follow, history):
        monkeypatch.setattr(
            module, "queue", lambda _: {task: site.entries.get(task, Entry("PENDING", "Priority")) for task in site.tasks}
        )
    monkeypatch.setattr(follow.shutil, "which", lambda name: name)
    monkeypatch.setattr(follow, "POLL_SECONDS", 1)
    monkeypatch.setattr(follow.time, "sleep", lambda _: site.on_poll())
    return site


def sweep(count, *words):
    return status_of(
        ["--out", "out", "--slurm", "--algorithms", STAND_IN, "--games", "Pong", "--seeds", *map(str, range(count)), *words]
    )


def test_1080_runs_pass_through_a_queue_of_300_once_each(site, capsys):
    assert sweep(1080, "--no-wait") == 0
    printed = capsys.readouterr().out
    assert "Submitted 300 run(s)" in printed
    assert "780 run(s) are not submitted yet" in printed
    assert "MaxSubmitJob" in printed
    assert sweep(1080) == 0
    assert "Submitted 0 run(s)" in capsys.readouterr().out
    assert list(site.arrived.values()) == [1] * 1080
    assert site.running_counts[:7] == [300] * 7


@pytest.mark.parametrize("limit", [5, 20, 100])
def test_parallel_is_kept_and_used_across_arrays_and_commands(site, limit):
    site.limit = limit
    for _ in range(4):
        assert sweep(60, "--parallel", "7", "--no-wait") == 0
        site.end_some()
    assert sweep(60, "--parallel", "7") == 0
    assert list(site.arrived.values()) == [1] * 60
    assert set(site.running_counts[:15]) == {max(site.running_counts)} == {min(7, limit)}


@pytest.mark.parametrize("limit", [2, 100])
@pytest.mark.parametrize("sizes", [(3, 3), (4, 1), (1, 4), (2, 5, 3)])
def test_shared_jobs_of_any_sizes_keep_parallel_and_start_each_run_once(site, limit, sizes):
    site.limit = limit
    for size in sizes[:-1]:
        assert sweep(61, "--parallel", "12", "--runs-per-job", str(size), "--no-wait") == 0
        site.end_some()
    assert sweep(61, "--parallel", "12", "--runs-per-job", str(sizes[-1])) == 0
    assert list(site.arrived.values()) == [1] * 61
    assert site.running_counts[0] == min(12, limit * sizes[0])
    assert max(site.running_counts) <= 12


def test_the_runs_of_a_job_are_of_one_label_where_they_can_be(site):
    assert sweep(5, "--variants", f"other: {STAND_IN} --saving-seconds 1", "--runs-per-job", "2", "--no-wait") == 0
    packs = [[job.label[0] + str(job.settings["seed"]) for job in pack] for pack in site.tasks.values()]
    assert packs == [["s0", "s1"], ["o0", "o1"], ["s2", "s3"], ["o2", "o3"], ["s4", "o4"]]


@pytest.mark.parametrize("parallel, size", [(1, 1), (6, 1), (6, 2)])
def test_jobs_that_need_different_cores_share_parallel(site, parallel, size):
    words = f"--algorithms dqn_atari pqn_atari --games figure4 --parallel {parallel} --runs-per-job {size}"
    assert status_of(["--out", "out", "--slurm", *words.split()]) == 0
    assert list(site.arrived.values()) == [1] * 48
    assert set(site.running_counts[:6]) == {max(site.running_counts)} == {parallel}


def test_a_queue_that_is_full_of_other_jobs_is_waited_for(site):
    def make_room():
        site.limit = 2
        site.end_some()

    site.limit = 0
    site.on_poll = make_room
    assert sweep(3) == 0
    assert list(site.arrived.values()) == [1] * 3


def test_any_other_refusal_ends_the_sweep(site):
    site.limit = 0
    site.refusal = "sbatch: error: invalid partition"
    with pytest.raises(SystemExit, match="refused the request for 3 run.*invalid partition"):
        sweep(3)


def test_a_job_queued_with_an_earlier_stop_is_submitted_again(site, capsys):
    assert sweep(2, "--stop-at", "50", "--no-wait") == 0
    assert sweep(2) == 0
    assert list(site.arrived.values()) == [2, 2]
    assert capsys.readouterr().out.count("\nfinished") == 2


def test_a_lost_connection_leaves_the_jobs_in_the_queue(site, monkeypatch):
    monkeypatch.setattr(follow, "cancel", lambda tasks: pytest.fail(f"cancelled {tasks}"))
    site.limit = 2
    site.on_poll = lambda: signal.raise_signal(signal.SIGTERM)
    assert sweep(3) == 128 + signal.SIGTERM
    assert len(site.tasks) == len(site.arrived) == 2


@pytest.mark.parametrize("name", ["plain, with spaces", "50%train/%j", "back\\slash"])
def test_slurm_is_given_a_path_without_patterns(name):
    first, second = (submit.slurm_folder(Path(name)) for _ in range(2))
    assert first == second
    assert not set(str(first)) & set("%\\")
    assert first.resolve() == Path(name, "slurm").resolve()
    assert first.is_dir()


def test_a_slow_checkpoint_does_not_hold_up_the_requeue(monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    Path("run").mkdir()
    command = [sys.executable, STAND_IN, "--run-dir", "run", "--seed", "1", "--saving-seconds", "60"]
    members = [Member(Launch(command, Path("run"), False), 1)]
    task = Task(patience=0.1)
    task.start(members)
    with task.processes[0].child as script:
        wait_for(Path("events").exists)
        again = task.checkpoint(members)
        still_saving = script.poll() is None
        script.kill()
    assert still_saving
    assert "raise --warning-seconds" in Path("run/train.log").read_text()
    assert again.args == (members,)
    assert again.function.patience == 0.1


@pytest.mark.parametrize(
    "state, reason, advice",
    [
        ("PENDING", "launch failed requeued held", "To release them: scontrol release 0_1"),
        ("REQUEUE_HOLD", "job requeued in held state", "To release them: scontrol release 0_1"),
        ("SPECIAL_EXIT", "None", "To release them: scontrol release 0_1"),
        ("PENDING", "JobHeldAdmin", "An administrator can release them: scontrol release 0_1"),
        ("PENDING", "QOSMaxWallDurationPerJobLimit", "--runs-per-job. To cancel them: scancel 0_1"),
        ("PENDING", "DependencyNeverSatisfied", "To cancel them: scancel 0_1"),
        ("PENDING", "InvalidAccount", "To cancel them: scancel 0_1"),
        ("PENDING", "AssocGrpBillingMinutes", "To cancel them: scancel 0_1"),
        ("PENDING", "AssocGrpCPURunMinutesLimit", None),
        ("PENDING", "QOSMaxGRESPerUser", None),
        ("PENDING", "QOSUsageThreshold", None),
        ("PENDING", "ReqNodeNotAvail, UnavailableNodes:sheldon[1-4]", None),
        ("RUNNING", "JobHeldUser", None),
    ],
)
def test_a_job_that_waiting_will_not_start_is_named_once(site, capsys, state, reason, advice):
    def next_poll():
        if next(polls) < 3:
            site.entries["0_1"] = Entry(state, reason)
        else:
            site.end_some()

    polls = itertools.count()
    site.on_poll = next_poll
    assert sweep(2) == 0
    warnings = [line for line in capsys.readouterr().err.splitlines() if line.startswith("warning")]
    assert len(warnings) == (1 if advice else 0)
    for warning in warnings:
        assert f"job(s) 0_1, for the reason {reason!r}" in warning
        assert warning.endswith(advice)


# What Slurm's source can give as the reason of a pending job, by what that job needs.
NEEDS_A_RELEASE = [
    *"JobHeldUser JobHeldAdmin JobHoldMaxRequeue".split(),
    "launch failure limit exceeded requeued held",
    "user env retrieval failed requeued held",
    "slurm_cred_create failure, holding job.",
]
NEEDS_ANOTHER_REQUEST = [
    *"PartitionConfig PartitionNodeLimit PartitionTimeLimit PartitionDown PartitionInactive BadConstraints".split(),
    *"MaxMemPerLimit QOSMaxCpuPerJobLimit QOSMaxGRESPerNode AssocMaxMemMinutesPerJob QOSMinCpuNotSatisfied".split(),
    *"QOSMinGRES InvalidQOS QOSNotAllowed AccountNotAllowed QOSGrpCPUMinutesLimit AssocGrpWallLimit".split(),
    "Job's QOS not permitted to use this partition (gpu allows high,low not normal)",
    "Job's account not known, so it can't use this partition (gpu allows mylab)",
    "uid 1000 not in group permitted to use this partition (gpu). groups allowed: staff",
]
NEEDS_TIME = [
    *"None Priority Resources BeginTime Dependency Reservation Licenses JobArrayTaskLimit QOSUsageThreshold".split(),
    *"QOSGrpCpuLimit QOSGrpGRESRunMinutes AssocMaxJobsLimit QOSMaxJobsPerUserLimit QOSMaxNodePerUserLimit".split(),
    *"MaxNodePerAccount MaxCpuRunMinsPerUser MaxPoweredUpNodes".split(),
    "ReqNodeNotAvail, UnavailableNodes:holder[1-4]",
    "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions",
]


def test_each_of_slurm_s_reasons_is_of_its_own_kind():
    entries = [Entry("PENDING", reason) for reason in NEEDS_A_RELEASE + NEEDS_ANOTHER_REQUEST + NEEDS_TIME]
    assert [entry.reason for entry in entries if entry.is_held] == NEEDS_A_RELEASE
    assert [entry.reason for entry in entries if not entry.is_stuck] == NEEDS_TIME


def test_a_job_asks_about_its_pre_emption_until_slurm_answers(monkeypatch):
    ask = Mock(side_effect=[NoAnswer(), NoAnswer(), True])
    monkeypatch.setattr("mmdqn_tools.sweep.slurm.task.is_in_grace_time", ask)
    monkeypatch.setattr("mmdqn_tools.sweep.slurm.task.RETRY_SECONDS", 0)
    assert must_stay("7")
    assert ask.call_count == 3


STARTED = "submitit INFO - Starting with JobEnvironment(job_id=7, hostname=node3, local_rank=0(1), node=0(1))\n"
REQUEUED = "Requeued job 7 (9999 remaining timeouts)\nExiting gracefully after preemption/timeout.\n"
PRE_EMPTED = "slurmstepd: error: *** JOB 7 ON node3 CANCELLED AT 2026-01-01T00:00:00 DUE TO PREEMPTION ***\n"
CANCELLED = "slurmstepd: error: *** JOB 7 ON node3 CANCELLED AT 2026-01-01T01:00:00 ***\n"


@pytest.mark.parametrize(
    "log, cause",
    [
        (
            "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.\nsrun: error: node3: task 0: Out Of Memory",
            "of memory",
        ),
        ("slurmstepd: error: *** JOB 7 ON node3 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***", "its time limit"),
        (CANCELLED, "was cancelled;"),
        (STARTED + REQUEUED, "was cancelled;"),
        (STARTED + REQUEUED + STARTED + CANCELLED, "was cancelled;"),
        (STARTED + PRE_EMPTED + STARTED + CANCELLED, "was cancelled;"),
        (STARTED + PRE_EMPTED, "was cancelled after a pre-emption;"),
        (STARTED + PRE_EMPTED + STARTED + "Segmentation fault", "ended before the run did;"),
        (STARTED + "submitit INFO - Loading pickle: /runs/preemption/cancelled/7.pkl", "ended before the run did;"),
        ("python: No such file or directory", "ended before the run did; see slurm/7_0_log.out"),
    ],
)
def test_the_end_of_a_whole_job_is_told_without_its_node(log, cause):
    Path("slurm").mkdir()
    Path("slurm/7_0_log.out").write_text(log)
    assert cause in ending(Path(), "7")
    assert "node3" not in ending(Path(), "7")


def test_queued_jobs_hold_their_label_to_its_code_until_they_are_cancelled(site):
    def codes():
        return {job.code.hash for pack in site.tasks.values() for job in pack}

    words = "--out out --slurm --no-wait --algorithms mine.py --games Pong"
    Path("mine.py").write_text(Path(STAND_IN).read_text())
    site.limit = 1
    assert status_of(words) == 0
    first = codes()
    Path("mine.py").write_text(Path(STAND_IN).read_text() + "# an edit\n")
    site.limit = 4
    assert status_of(words) == 0
    assert len(site.tasks) == 4
    assert codes() == first
    site.tasks.clear()
    assert status_of(words) == 0
    assert len(site.tasks) == 4
    assert codes() == {file_hash(Path("mine.py"))}
