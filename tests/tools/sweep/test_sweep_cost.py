"""--measure. Nothing is timed: the scripts keep a clock of their own, on which each part of the loop has a fixed price."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from support import ROOT, contents, edited, wait_for

import dqn_atari
import mm_dqn_atari
import pqn_atari
from mmdqn_tools.sweep import __main__ as command
from mmdqn_tools.sweep import _cost
from mmdqn_tools.sweep._probe import Speeds

CLOCK = """
spent = [0.0]

def charge(seconds):
    spent[0] += seconds

def train_on_own_clock(args, train=train):
    time.perf_counter = lambda: spent[0]
    train(args)

train = train_on_own_clock

def check_args("""
STEP, GREEDY, UPDATE, COPY = 0.01, 0.02, 0.08, 2.0
SMALL = "--no-cuda --buffer-size 500 --batch-size 2 --sensitivity-samples 1"


def priced(script, *prices):
    """A copy that charges for the line which starts with each text."""
    text = Path(script.__file__).read_text()
    lines = [re.search(rf"^( +){re.escape(start)}.*\n", text, re.MULTILINE) for start, _ in prices]
    edits = [(line[0], f"{line[0]}{line[1]}charge({price})\n") for line, (_, price) in zip(lines, prices, strict=True)]
    return edited(script, f"priced_{script.__name__}", ("\ndef check_args(", CLOCK), *edits).__file__


def sweep(words):
    return command.main(shlex.split(f"--out out --dry-run --measure {words}"))


def comments(capsys):
    return capsys.readouterr().out.partition("# Measuring")[2].splitlines()


def hours_in(line):
    return [float(number.replace(",", "")) for number in re.findall(r"([\d.,]+) hours", line)]


def record(label, seed, step, finished=False):
    folder = Path(f"out/PongNoFrameskip-v4__{label}__{seed}")
    folder.mkdir(parents=True)
    args = {"env_id": "PongNoFrameskip-v4", "seed": seed}
    (folder / "config.json").write_text(json.dumps({"script": label, "args": args, "finished": finished, "global_step": step}))
    (folder / "checkpoint.pt").touch()


@pytest.fixture
def scratch(monkeypatch):
    folder = Path("scratch").resolve()
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def test_the_hours_are_those_of_the_whole_schedule(scratch, capsys):
    script = priced(
        mm_dqn_atari,
        ("global_step += args.num_envs", STEP),
        ("greedy_actions = ", GREEDY),
        ("run.losses = update(", UPDATE),
        ("del memory[", f"{COPY} * len(memory)"),
    )
    schedule = "--learning-starts 3000000 --exploration-fraction 0.25 --target-network-frequency 500 --memory-size 4"
    assert sweep(f"--algorithms {script} --games Pong --seeds 1 --measure-seconds 4 -- {SMALL} {schedule} --track") == 0
    greedy_steps = 2_500_000 * 0.99 / 2 + 7_500_000 * 0.99
    seconds = 10_000_000 * STEP + greedy_steps * GREEDY + 7_000_000 / 4 * UPDATE + 7_000_000 / 500 * 4 * COPY
    assert hours_in(" ".join(comments(capsys))) == pytest.approx([seconds / 3600] * 3, rel=0.03)
    assert not Path("out").exists() and not list(scratch.glob("tmp*"))


@pytest.mark.slow
def test_rollouts_are_measured_side_by_side(capsys):
    script = priced(pqn_atari, ("global_step += args.num_envs", STEP), ("run.losses = update(", UPDATE))
    flags = "--no-cuda --num-envs 2 --num-steps 4 --num-minibatches 2 --update-epochs 1"
    assert sweep(f"--algorithms {script} --games Pong Qbert --seeds 1 2 --parallel 2 --measure-seconds 1 -- {flags}") == 0
    run = 10_000_000 * (STEP / 2 + 2 * UPDATE / 8) / 3600
    lines = comments(capsys)
    assert "on Pong, Qbert" in lines[1] and hours_in(" ".join(lines)) == pytest.approx([run, 4 * run, 2 * run], rel=0.01)


@pytest.fixture
def measured(monkeypatch):
    """A step takes 3.6 ms before learning and 36 ms after, or 18 ms in PQN. Returns the environments of each measurement."""
    calls = []

    def measure(jobs, environments, _seconds):
        calls.append(environments)
        return Speeds(0.0036, 0.018 if "num_steps" in jobs[0].settings else 0.036, target_update=3.6, overhead=360)

    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(_cost, "measure", measure)
    monkeypatch.setattr(_cost, "check_memory", lambda *_: None)
    monkeypatch.setattr(_cost, "free_gpu_bytes", lambda _: [])
    monkeypatch.setattr(_cost, "usable_cores", lambda: 12)
    monkeypatch.setattr(command, "visible_gpus", lambda: ["4", "5"])
    return calls


def test_only_the_steps_still_to_do_are_counted(measured, capsys):
    record("dqn_atari", 1, 10_000_000, finished=True)
    record("dqn_atari", 2, 1_500_000)
    record("dqn_atari", 3, 2_000_000)
    before = contents("out")
    assert sweep("--algorithms dqn_atari --games Pong --stop-at 2000000 --parallel 1") == 0
    whole, rest = 0.08 + 19.2 + 1.92 + 0.1, 5 + 0.5 + 0.1
    assert hours_in(" ".join(comments(capsys))) == pytest.approx([whole, whole + rest, whole + rest])
    assert contents("out") == before


@pytest.mark.parametrize(
    "words, places, totals",
    [  # a run of DQN takes 109.3 hours, and one of PQN 50.1
        ("", [("6", "4"), ("6", "5")], [319]),
        ("--parallel 3", [("4", "4"), ("4", "5"), ("4", "4")], [219]),
        ("--slurm", [("2", "4")], [638, 109]),
        ("--slurm --gpus 0 --cpus 3 --runs-per-job 2", [("3", "")] * 2, [319, 109]),
        ("--slurm --runs-per-job 4 --parallel 4", [("2", "4")] * 4, [159, 159]),
    ],
)
def test_the_runs_are_measured_and_scheduled_as_the_sweep_would(measured, words, places, totals, capsys):
    assert sweep(f"--algorithms dqn_atari pqn_atari --games Pong {words}") == 0
    assert len(measured) == 2 and [(each["OMP_NUM_THREADS"], each["CUDA_VISIBLE_DEVICES"]) for each in measured[0]] == places
    assert hours_in(" ".join(comments(capsys))) == [109, 437, 50.1, 200, *totals]


@pytest.mark.parametrize(
    "words, cause", [("--measure", "needs --dry-run"), ("--measure --dry-run --measure-seconds 0", "above 0")]
)
def test_bad_flags_are_refused(words, cause):
    with pytest.raises(SystemExit, match=cause):
        command.main(f"--out out --games Pong {words}".split())


@pytest.mark.slow
def test_a_script_that_fails_is_quoted_and_the_others_are_ended(scratch):
    edited(
        dqn_atari, "faulty", ("run.losses = update(*data)", "assert args.seed == 1, 'my fault'; run.losses = update(*data)")
    )
    with pytest.raises(SystemExit, match="(?s)faulty ended before it was measured.*AssertionError: my fault"):
        sweep("--algorithms faulty.py --games Pong --parallel 2 -- --no-cuda --buffer-size 500")
    assert not list(scratch.glob("tmp*")) and not any("_probe" in " ".join(p.cmdline()) for p in psutil.Process().children())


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
    assert process.returncode == 130 and len(children) >= 3 and not list(scratch.glob("tmp*"))
    assert not psutil.wait_procs(children, timeout=60)[1]
