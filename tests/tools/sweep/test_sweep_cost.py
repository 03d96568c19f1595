"""--measure. Nothing is timed: the scripts keep a clock of their own, on which each part of the loop has a fixed price."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from support import ROOT, contents, edited, wait_for
from sweep_support import record, status_of

import dqn_atari
import mm_dqn_atari
import pqn_atari
from mmdqn_tools.sweep import command, dry_run
from mmdqn_tools.sweep.measure import Speeds

CLOCK = """
spent = [0.0]

def charge(seconds):
    spent[0] += seconds

def train_on_own_clock(args, train=train, start=time.time()):
    time.time = lambda: start + spent[0]
    train(args)

train = train_on_own_clock

def check_args("""
STEP, GREEDY, UPDATE, COPY = 0.01, 0.002, 0.08, 2.0
SMALL = "--no-cuda --buffer-size 500 --batch-size 2 --sensitivity-samples 1 --train-frequency 20"


def priced(script, *prices):
    """A copy that charges for the line which starts with each text."""
    text = Path(script.__file__).read_text()
    lines = [re.search(rf"^( +){re.escape(start)}.*\n", text, re.MULTILINE) for start, _ in prices]
    edits = [(line[0], f"{line[0]}{line[1]}charge({price})\n") for line, (_, price) in zip(lines, prices, strict=True)]
    return edited(script, f"priced_{script.__name__}", ("\ndef check_args(", CLOCK), *edits).__file__


def sweep(words):
    return status_of(f"--out out --dry-run --measure {words}")


def comments(capsys):
    return capsys.readouterr().out.partition("# Measuring")[2].splitlines()


def hours_in(line):
    return [float(number.replace(",", "")) for number in re.findall(r"([\d.,]+) hours", line)]


@pytest.fixture
def scratch(monkeypatch):
    folder = Path("scratch").resolve()
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.mark.slow
def test_the_hours_are_those_of_the_whole_schedule(scratch, capsys):
    script = priced(
        mm_dqn_atari,
        ("global_step += args.num_envs", STEP),
        ("greedy_actions = ", GREEDY),
        ("run.losses = update(", UPDATE),
        ("del memory[", f"{COPY} * len(memory)"),
    )
    schedule = (
        "--learning-starts 3000000 --exploration-fraction 0.25 --end-e 0.5 --target-network-frequency 200 --memory-size 4"
    )
    assert sweep(f"--algorithms {script} --games Pong --seeds 1 --measure-seconds 4 -- {SMALL} {schedule} --track") == 0
    greedy_steps = 2_500_000 * 0.5 / 2 + 7_500_000 * 0.5
    seconds = 10_000_000 * STEP + greedy_steps * GREEDY + 7_000_000 / 20 * UPDATE + 7_000_000 / 200 * 4 * COPY
    assert hours_in(" ".join(comments(capsys))) == pytest.approx([seconds / 3600] * 3, rel=0.03)
    assert not Path("out").exists()
    assert not list(scratch.glob("tmp*"))


@pytest.mark.slow
def test_rollouts_are_measured_side_by_side(capsys):
    script = priced(pqn_atari, ("global_step += args.num_envs", STEP), ("run.losses = update(", UPDATE))
    flags = "--no-cuda --num-envs 2 --num-steps 4 --num-minibatches 2 --update-epochs 1"
    assert sweep(f"--algorithms {script} --games Pong Qbert --seeds 1 2 --parallel 2 --measure-seconds 1 -- {flags}") == 0
    run = 10_000_000 * (STEP / 2 + 2 * UPDATE / 8) / 3600
    lines = comments(capsys)
    assert "on Pong, Qbert" in lines[1]
    assert hours_in(" ".join(lines)) == pytest.approx([run, 4 * run, 2 * run], rel=0.01)


@pytest.fixture
def measured(monkeypatch):
    """A step takes 3.6 ms before learning and 39.6 ms after, or 18 ms in PQN. Returns what each measurement was given."""
    calls = []

    def measure(jobs, at_once, gpus, cores, _seconds):
        calls.append((at_once, list(gpus), cores))
        return Speeds(0.0036, 0.018 if "num_steps" in jobs[0].settings else 0.0396, start=360)

    monkeypatch.setattr(dry_run, "measure", measure)
    monkeypatch.setattr(dry_run, "check_memory", lambda *_: None)
    monkeypatch.setattr(dry_run, "usable_cores", lambda: 12)
    monkeypatch.setattr(command, "visible_gpus", lambda: ["4", "5"])
    return calls


def test_only_the_steps_still_to_do_are_counted(measured, capsys):
    record(1, global_step=10_000_000, finished=True)
    record(2, global_step=1_500_000, checkpoint=True)
    record(3, global_step=2_000_000, checkpoint=True)
    before = contents("out")
    assert sweep("--algorithms dqn_atari --games Pong --stop-at 2000000 --parallel 1") == 0
    whole, rest = 0.08 + 19.2 + 1.92 + 0.1, 5 + 0.5 + 0.1
    assert hours_in(" ".join(comments(capsys))) == pytest.approx([whole, whole + rest, whole + rest])
    assert contents("out") == before


@pytest.mark.parametrize(
    "words, places, totals",
    [  # a run of DQN takes 109.3 hours, and one of PQN 50.1
        ("", (2, ["4", "5"], 12), [319]),
        ("--parallel 3", (3, ["4", "5"], 12), [219]),
        ("--slurm", (1, ["4"], 2), [638, 109]),
        ("--slurm --gpus 0 --cpus 3 --runs-per-job 2", (2, [], 6), [319, 109]),
        ("--slurm --runs-per-job 4 --parallel 4", (4, ["4"], 8), [159, 159]),
    ],
)
def test_the_runs_are_measured_and_scheduled_as_the_sweep_would(measured, words, places, totals, capsys):
    assert sweep(f"--algorithms dqn_atari pqn_atari --games Pong {words}") == 0
    assert len(measured) == 2
    assert measured[0] == places
    assert hours_in(" ".join(comments(capsys))) == [109, 437, 50.1, 200, *totals]


@pytest.mark.parametrize(
    "words, cause", [("--measure", "needs --dry-run"), ("--measure --dry-run --measure-seconds 0", "above 0")]
)
def test_bad_flags_are_refused(words, cause):
    with pytest.raises(SystemExit, match=cause):
        status_of(f"--out out --games Pong {words}".split())


@pytest.mark.slow
def test_a_script_that_fails_is_quoted_and_the_others_are_ended(scratch):
    edited(
        dqn_atari, "faulty", ("run.losses = update(*data)", "assert args.seed == 1, 'my fault'; run.losses = update(*data)")
    )
    with pytest.raises(SystemExit, match="faulty ended before it was measured: AssertionError: my fault"):
        sweep("--algorithms faulty.py --games Pong --parallel 2 -- --no-cuda --buffer-size 500")
    assert not list(scratch.glob("tmp*"))
    assert not any("faulty" in " ".join(p.cmdline()) for p in psutil.Process().children())


@pytest.mark.slow
def test_ctrl_c_leaves_nothing_behind(scratch):
    words = "--out out --dry-run --measure --measure-seconds 999 --algorithms pqn_atari --games Pong -- --num-envs 2"
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen([sys.executable, "-m", "mmdqn_tools.sweep", *words.split()], env=environment) as process:
        try:
            wait_for(lambda: list(scratch.glob("*/*/episodes.csv")))
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert len(children) >= 3
    assert not list(scratch.glob("tmp*"))
    assert not psutil.wait_procs(children, timeout=60)[1]
