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
from support import ROOT, config, wait_for
from sweep_support import STAND_IN, release, status_of

from mmdqn_tools import runs
from mmdqn_tools.games import GAME_SETS
from mmdqn_tools.report.command import Args as ReportArgs
from mmdqn_tools.report.command import report
from mmdqn_tools.sweep import command, local
from mmdqn_tools.sweep.request import env_ids

NUMBERS = ",".join(map(str, range(1, 1000)))
TINY = "--no-cuda --buffer-size 100 --batch-size 2 --learning-starts 50 --train-frequency 50 --start-e 1 --end-e 1"


def sweep(words):
    return status_of(f"--out out {words}")


def dry_run(words, capsys):
    assert sweep(f"--dry-run {words}") == 0
    assert not Path("out").exists()
    lines = capsys.readouterr().out.splitlines()
    return [line for line in lines if not line.startswith("#")], "\n".join(line for line in lines if line.startswith("#"))


def test_the_whole_study_is_planned(capsys):
    commands, totals = dry_run("--games atari57 ElevatorAction 'beam rider'", capsys)
    assert len(set(commands)) == len(commands) == 58 * 5 * 4
    assert "11,600,000,000 steps" in totals
    assert "0.99 GB" in totals


def test_game_sets():
    sizes = {name: len(env_ids([name])) for name in GAME_SETS}
    assert sizes == dict(figure4=6, paper14=14, atari5=5, atari10=10, atari100k=26, atari57=57)
    five, ten, small, usual = (set(env_ids([name])) for name in ("Atari-5", "Atari-10", "Atari-100k", "atari57"))
    assert five < ten < usual
    assert small < usual
    assert env_ids(["pong", "ALE/Pong-v5"]) == ["PongNoFrameskip-v4", "ALE/Pong-v5"]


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
        ("--games Pong -- --accept-code-change", "goes before --"),
        (f"--games atari57 --seeds {NUMBERS.replace(',', ' ')}", "at most 50,000 runs, not 284,715"),
        (
            f"--games Pong --algorithms dqn_atari --vary tau={NUMBERS} gamma={NUMBERS}",
            "1,000 algorithms and variants, not 998,001",
        ),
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
    ids=lambda text: text[:60],
)
def test_bad_input_starts_nothing(words, cause):
    with pytest.raises(SystemExit, match=cause):
        sweep(words)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "flags, format_1, threads", [("", False, "2"), ("--cuda", False, None), ("--cuda", True, "2")], ids=["CPU", "GPU", "old"]
)
def test_runs_share_the_gpus_and_only_those_that_would_take_every_core_are_given_threads(
    monkeypatch, flags, format_1, threads
):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(local, "usable_cores", lambda: 9)
    monkeypatch.setattr(command, "check_memory", lambda *_: None)
    Path("mine.py").write_text(
        Path(STAND_IN).read_text().replace("FORMAT_VERSION = 2", "FORMAT_VERSION = 1" if format_1 else "FORMAT_VERSION = 2")
    )
    release()
    assert sweep(f"--algorithms mine.py --games Pong --parallel 4 -- {flags}") == 0
    seen = [json.loads(path.read_text()) for path in sorted(Path("out").glob("*/environment.json"))]
    assert [(run["CUDA_VISIBLE_DEVICES"], run["OMP_NUM_THREADS"]) for run in seen] == [("5", threads), ("7", threads)] * 2


@pytest.mark.parametrize(
    "code, cause",
    [
        ("sys.exit('error: no room\\nTry this.')", "no room"),
        ("raise RuntimeError('CUDA error: illegal access\\nCompile with a flag')", "RuntimeError: CUDA error: illegal access"),
        ("try: {}['a']\nexcept KeyError: 1 / 0", "ZeroDivisionError: division by zero"),
        ("import atexit; atexit.register(lambda: [][0]); 1 / 0", "ZeroDivisionError: division by zero"),
        ("import atexit; atexit.register(print, 'a leak'); 1 / 0", "ZeroDivisionError: division by zero"),
        ("os.kill(os.getpid(), 9)", "killed by SIGKILL, most often for want of memory"),
        ("sys.exit(128 + 15)", f"ended by a signal: {signal.strsignal(15)}"),
        ("print('giving up'); sys.exit(3)", "exit status 3 before the run's end. giving up"),
    ],
)
def test_a_crash_is_reported_with_its_cause(code, cause, capsys):
    folder = Path("out/PongNoFrameskip-v4__stand_in__1")
    folder.mkdir(parents=True)
    (folder / "fail").write_text(code)
    (folder / "train.log").write_text("error: of an earlier start\n")
    assert sweep(f"--algorithms {STAND_IN} --games Pong --seeds 1") == 1
    assert f"FAILED   {folder.name}: {cause}\n" in capsys.readouterr().out
    assert (folder / "failure.txt").read_text() == f"{cause}\n"
    assert runs.failure(folder) == cause


def test_a_bare_name_is_never_a_file_of_the_current_folder(capsys):
    Path("dqn_atari.py").write_text("raise ImportError('cleanrl_utils')")
    (line,), _ = dry_run("--algorithms dqn_atari --variants 'dqn_atari: dqn_atari' --games Pong --seeds 1", capsys)
    assert shlex.split(line)[1] == str(ROOT / "dqn_atari.py")
    with pytest.raises(ImportError, match="cleanrl_utils"):
        sweep("--algorithms dqn_atari.py --games Pong")


def test_from_a_sweep_with_a_failure_to_its_report(capsys):
    broken = Path("out/BreakoutNoFrameskip-v4__dqn_atari__1")
    broken.mkdir(parents=True)
    (broken / "checkpoint.pt").write_text("damaged")
    words = "--algorithms dqn_atari mm_dqn_atari --games Breakout --seeds 1 --vary memory-size=2 --parallel 1"
    words += f" -- {TINY} --total-timesteps 400"
    assert sweep(words) == 1
    errors = capsys.readouterr().err
    assert f"{broken}/train.log" in errors
    assert "damaged" in errors
    assert "mm_dqn" not in errors

    assert "checkpoint.pt is damaged" in runs.failure(broken)
    (broken / "checkpoint.pt").unlink()
    assert sweep(words) == 0
    printed = capsys.readouterr().out
    assert "1 already finished" in printed
    assert printed.count("started") == 1
    assert not (broken / "failure.txt").exists()
    for path in (broken / "config.json", broken / "planned.json"):
        assert str(Path.cwd()) not in path.read_text()
        assert str(ROOT) not in path.read_text()
    assert config(broken)["args"]["run_dir"] == str(broken)
    with pytest.raises(SystemExit, match="started with --gamma 0.99"):
        sweep(f"{words} --gamma 0.5")

    study = report(ReportArgs((Path("out"),), Path("report")))
    assert study.algorithms == ["dqn_atari", "mm_dqn_atari+memory_size=2"]
    returns = [float(line.split(",")[1]) for line in (broken / "episodes.csv").read_text().splitlines()[1:]]
    assert study.means.loc["Breakout"].tolist() == pytest.approx([sum(returns) / len(returns)] * 2)  # the same random play


@pytest.mark.slow
def test_ctrl_c_checkpoints_the_running_jobs_and_leaves_no_process():
    words = f"--out out --algorithms dqn_atari --games Pong --seeds 1 2 3 --parallel 2 -- {TINY} --num-envs 2"
    started = [sys.executable, "-m", "mmdqn_tools.sweep", *words.replace("out out", f"out {Path('out').resolve()}").split()]
    process = subprocess.Popen(started, cwd=ROOT, stderr=subprocess.PIPE, text=True)
    try:
        wait_for(lambda: len(list(Path("out").glob("*/episodes.csv"))) == 2)
        children = psutil.Process(process.pid).children(recursive=True)
        children = [child for child in children if "resource_tracker" not in str(child.cmdline())]  # Python 3.14's own
    finally:
        process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert errors.strip() == "Stopped. Repeat the command to resume."
    assert len(children) == 6
    assert not any(child.is_running() for child in children)
    seeds = [json.loads(path.with_name("config.json").read_text())["args"]["seed"] for path in Path("out").glob("*/*.pt")]
    assert sorted(seeds) == [1, 2]
    assert not list(Path("out").glob("*/failure.txt"))
    planned = json.loads(Path("out/PongNoFrameskip-v4__dqn_atari__3/planned.json").read_text())
    assert planned["script"] == "dqn_atari"
    flags = dict(env_id="PongNoFrameskip-v4", exp_name="dqn_atari", seed=3, total_timesteps=10**7, stop_at=None)
    assert planned["args"].items() > (flags | dict(batch_size=2, num_envs=2)).items()
