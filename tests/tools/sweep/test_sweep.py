"""The sweep's plan, and real sweeps of tiny runs."""

import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch
from support import ROOT, wait_for

from mmdqn_tools.games import GAME_SETS
from mmdqn_tools.report.command import Args as ReportArgs
from mmdqn_tools.report.command import report
from mmdqn_tools.sweep import local, plan
from mmdqn_tools.sweep.__main__ import main

TINY = "--no-cuda --buffer-size 100 --batch-size 2 --learning-starts 50 --train-frequency 50 --start-e 1 --end-e 1"


def sweep(words):
    return main(shlex.split(f"--out out {words}"))


def dry_run(words, capsys):
    assert sweep(f"--dry-run {words}") == 0
    assert not Path("out").exists()
    lines = capsys.readouterr().out.splitlines()
    return [line for line in lines if not line.startswith("#")], "\n".join(line for line in lines if line.startswith("#"))


def test_the_whole_study_is_planned(capsys):
    commands, totals = dry_run("--games atari57 ElevatorAction 'beam rider'", capsys)
    assert len(set(commands)) == len(commands) == 58 * 5 * 4
    assert "11,600,000,000 steps" in totals and "7.19 GB" in totals


def test_game_sets():
    sizes = {name: len(plan.env_ids([name])) for name in GAME_SETS}
    assert sizes == dict(figure4=6, paper14=14, atari5=5, atari10=10, atari100k=26, atari57=57)
    five, ten, small, usual = (set(plan.env_ids([name])) for name in ("Atari-5", "Atari-10", "Atari-100k", "atari57"))
    assert five < ten < usual and small < usual
    assert plan.env_ids(["pong", "ALE/Pong-v5"]) == ["PongNoFrameskip-v4", "ALE/Pong-v5"]


def test_flags_and_ablations_go_to_the_scripts_that_take_them(capsys):
    vary = "--vary memory-size=2,3 recency_scale=relative anneal-lr=false"
    words = f"--algorithms dqn_atari mm_dqn_atari pqn_atari --games Pong --seeds 7 {vary} -- --tau=0.5 --no-cuda --q-lambda 0"
    commands = dict(line.split(" --exp-name ")[1].split(" ", 1) for line in dry_run(words, capsys)[0])
    assert commands == {
        "dqn_atari": "--tau=0.5 --no-cuda",
        "mm_dqn_atari+memory_size=2+recency_scale=relative": "--tau=0.5 --no-cuda --memory-size 2 --recency-scale relative",
        "mm_dqn_atari+memory_size=3+recency_scale=relative": "--tau=0.5 --no-cuda --memory-size 3 --recency-scale relative",
        "pqn_atari+anneal_lr=false": "--no-cuda --q-lambda 0 --no-anneal-lr",
    }


@pytest.mark.parametrize(
    "words, cause",
    [
        ("--games Pong Brekout", "Brekout.*nearest: Breakout"),
        ("--games CartPole-v1", "CartPole"),
        ("--games Pong --algorithms mmdqn", "nearest: mm_dqn_atari"),
        ("--games Pong --algorithms dqn_atari -- --memory-size 3", "none of these algorithms takes --memory-size"),
        ("--games Pong -- --gamma 1.5", "--gamma must be"),
        ("--games Pong -- --seed 3", "use its --seeds"),
        ("--games Pong -- 3", "expected a script's flag"),
        ("--games Pong --seeds 1 1", "1 more than once"),
        ("--games Pong --seeds 1 -2", "--seed must be"),
        ("--games Pong --vary memory-size=3,0", "--memory-size must be.*memory_size=0"),
        ("--games Pong --vary memory-size", "FLAG=VALUE"),
        ("--games Pong --vary tau=0.5 -- --tau 1", "both varied and given"),
        ("--games Pong --parallel 0", "--parallel"),
        ("--games atari57 --parallel 999 -- --no-cuda", "Lower --parallel"),
        ("--games Pong --partition main", "need --slurm"),
        ("--games Pong --slurm --time-minutes 2", "--time-minutes"),
        ("--games Pong --slurm --sbatch time=0:03:29", "--sbatch time must last"),
        ("--games Pong --slurm --sbatch time=3", "--sbatch time must last"),
        ("--games Pong --runs-per-job 2", "need --slurm"),
        ("--games Pong --slurm --runs-per-job 0", "--runs-per-job must be at least 1"),
        ("--games Pong --slurm --runs-per-job 4 --parallel 2", "--parallel counts runs"),
        ("--games Pong --slurm --sbatch ntasks=4", "use --runs-per-job"),
        ("--games Pong --slurm --sbatch array=1-4", "use --parallel"),
        ("--games Pong --slurm --sbatch signal=USR1@60", "use --warning-seconds"),
        ("--games Pong --slurm --sbatch cpus-per-t=4", "short for cpus-per-task"),
        ("--games Pong --slurm --sbatch c=4", "long options"),
        ("--games Pong --slurm --sbatch mem=lots", "a size such as"),
        ("--games Pong --slurm --sbatch mem=4G mem_per_cpu=1G", "exclude each other"),
    ],
)
def test_bad_input_starts_nothing(words, cause):
    with pytest.raises(SystemExit, match=cause):
        sweep(words)
    assert not Path("out").exists()


def test_slots_share_the_gpus_and_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    slots = [local.slot_environment(slot, 4, local.visible_gpus(), cores=9) for slot in range(4)]
    assert [(slot["CUDA_VISIBLE_DEVICES"], slot["OMP_NUM_THREADS"]) for slot in slots] == [("5", "2"), ("7", "2")] * 2


def test_from_a_sweep_with_a_failure_to_its_report(capsys):
    broken = Path("out/BreakoutNoFrameskip-v4__dqn_atari__1")
    broken.mkdir(parents=True)
    (broken / "checkpoint.pt").write_text("damaged")
    words = "--algorithms dqn_atari mm_dqn_atari --games Breakout --seeds 1 --vary memory-size=2 --parallel 1"
    words += f" -- {TINY} --total-timesteps 400"
    assert sweep(words) == 1
    errors = capsys.readouterr().err
    assert f"{broken}/train.log" in errors and "damaged" in errors and "mm_dqn" not in errors

    (broken / "checkpoint.pt").unlink()
    assert sweep(words) == 0
    printed = capsys.readouterr().out
    assert "1 already finished" in printed and printed.count("started") == 1
    with pytest.raises(SystemExit, match="started with --gamma 0.99"):
        sweep(f"{words} --gamma 0.5")

    study = report(ReportArgs((Path("out"),), Path("report")))
    assert study.algorithms == ["dqn_atari", "mm_dqn_atari+memory_size=2"]
    returns = [float(line.split(",")[1]) for line in (broken / "episodes.csv").read_text().splitlines()[1:]]
    assert study.means.loc["Breakout"].tolist() == pytest.approx([sum(returns) / len(returns)] * 2)  # the same random play


def test_ctrl_c_checkpoints_the_running_jobs_and_leaves_no_process():
    words = f"--out out --algorithms dqn_atari --games Pong --seeds 1 2 3 --parallel 2 -- {TINY} --num-envs 2"
    command = [sys.executable, "-m", "mmdqn_tools.sweep", *words.replace("out out", f"out {Path('out').resolve()}").split()]
    process = subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True)
    try:
        wait_for(lambda: len(list(Path("out").glob("*/episodes.csv"))) == 2)
        children = psutil.Process(process.pid).children(recursive=True)
    finally:
        process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 130 and errors.strip() == "Stopped. Repeat the command to continue."
    assert len(children) == 6 and not any(child.is_running() for child in children)
    seeds = [json.loads(path.with_name("config.json").read_text())["args"]["seed"] for path in Path("out").glob("*/*.pt")]
    assert sorted(seeds) == [1, 2]
