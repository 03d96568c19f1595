"""What a sweep checks before it starts anything: memory, GPUs and games. The GPUs are mocks."""

from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from sweep_support import STAND_IN, status_of

from mmdqn_tools.sweep import command, memory


@pytest.fixture
def machine(monkeypatch):
    """Set the machine's size, and return the list that receives the runs that pass the checks."""
    started = []
    for runner in ("run_locally", "run_on_slurm"):
        monkeypatch.setattr(command, runner, lambda jobs, *_: started.extend(jobs))

    def build(host_gb, gpu_gb=()):
        monkeypatch.setattr(memory.one_of_the_five("dqn_atari"), "memory_limit", lambda: host_gb * 1e9)
        monkeypatch.setattr(psutil.Process, "memory_full_info", lambda _: SimpleNamespace(uss=0.3e9))
        monkeypatch.setattr(command, "visible_gpus", lambda: [str(index) for index in range(len(gpu_gb))])
        monkeypatch.setattr(memory, "free_gpu_bytes", lambda names: [gpu_gb[int(name)] * 1e9 for name in names])
        return started

    return build


def sweep(words):
    return status_of(f"--out out --games Pong --algorithms dqn_atari {words}")


@pytest.mark.parametrize(
    "host_gb, gpu_gb, words, cause",
    [
        (20, [], "--parallel 3", r"3 run\(s\) at a time need 23\.7 GB.*job allows 20.0 GB"),
        (20, [], "--variants 'big: mm_dqn_atari --memory-size 9000'", r"need 39\d\.\d GB"),
        (20, [80], "--parallel 3 -- --buffer-device cpu", "job allows 20.0 GB"),
        (12, [24], "--parallel 4", "job allows 12.0 GB"),  # two of the buffers spill
        (99, [24], "--parallel 4 -- --buffer-device cuda", r"need 34\.2 GB of GPU 0, which has 24.0 GB free"),
        (99, [], "-- --buffer-device cuda", "needs a GPU"),
        (1, [], "--slurm --gpus 0 --memory-gb 4", r"dqn_atari needs 7\.8 GB.*gives a run 4.3 GB. Ask for --memory-gb 8"),
        (1, [], "--slurm --memory-gb 4 -- --buffer-device cpu", "Ask for --memory-gb 8"),
        (1, [], "--slurm --gpus 0 --runs-per-job 3 --sbatch mem=20G", r"3 run.*needs 23\.4 GB.*gives it 21.5 GB"),
        (1, [], "--slurm --gpus 0 --runs-per-job 2 --sbatch mem-per-cpu=3000", r"2 run.*needs 15\.6 GB.*gives it 12.6 GB"),
        (1, [], "--slurm --sbatch gpus-per-node=a100:2 mem-per-gpu=2G -- --buffer-device cpu", "gives it 4.3 GB"),
        (1, [], "--slurm --gpus 0 --memory-gb 4 --sbatch gres=tmp:10G", "Ask for --memory-gb 8"),
    ],
)
def test_runs_that_do_not_fit_are_refused(machine, host_gb, gpu_gb, words, cause):
    started = machine(host_gb, gpu_gb)
    with pytest.raises(SystemExit, match=cause):
        sweep(words)
    assert not started
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "host_gb, gpu_gb, words, warning",
    [
        (20, [], "--parallel 2", ""),
        (20, [], "--parallel 4 -- --total-timesteps 200000 --learning-starts 10000", ""),  # a short run never fills its buffer
        (8, [24, 24], "--parallel 4", ""),
        (30, [24], "--parallel 4", "need 34.2 GB of GPU 0, which has 24.0 GB free. Up to 2 buffer(s) will stay in host"),
        (30, [24, 12], "--parallel 4", "of GPU 1, which has 12.0 GB free. Up to 1 buffer(s)"),
        (40, [4], "--parallel 4 -- --buffer-device cpu", "may run out"),
        (1, [], "--slurm", ""),
        (1, [], "--slurm --gpus 0 --runs-per-job 4 --memory-gb 8", ""),
        (1, [], "--slurm --gpus 0 --runs-per-job 4 --sbatch mem=0", ""),
        (1, [], "--slurm --runs-per-job 4 --sbatch mem=16G", "no room for its buffer, a job of 4 run(s)"),
        (1, [], "--slurm --memory-gb 4", "if the GPU has no room for its buffer"),
        (1, [], "--slurm --memory-gb 4 -- --buffer-device cuda", ""),
    ],
)
def test_runs_that_fit_are_started(machine, host_gb, gpu_gb, words, warning, capsys):
    started = machine(host_gb, gpu_gb)
    assert sweep(words) == 0
    assert len(started) == 4
    errors = capsys.readouterr().err
    assert warning in errors
    assert errors.count("warning") == bool(warning)


def test_a_script_that_does_not_declare_its_memory_is_estimated(machine):
    machine(host_gb=2)
    with pytest.raises(SystemExit, match=r"4 run\(s\) at a time need"):
        status_of(["--out", "out", "--games", "Pong", "--algorithms", str(STAND_IN), "--parallel", "4"])


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine on which CUDA fails")
def test_a_gpu_that_pytorch_cannot_use_is_refused_once(monkeypatch):
    monkeypatch.setattr(command, "visible_gpus", lambda: ["3"])
    monkeypatch.setattr(memory, "PROBE", f"import torch; torch.cuda.device_count = lambda: 1; {memory.PROBE}")
    with pytest.raises(SystemExit, match="(?s)cu126.*GPU 3 cannot be used"):
        sweep("-- --buffer-size 1000")
    assert not Path("out").exists()


def test_each_gpu_is_asked_on_its_own(monkeypatch):
    monkeypatch.setattr(memory, "PROBE", "import os; print(os.environ['CUDA_VISIBLE_DEVICES'] + '000')")
    assert memory.free_gpu_bytes(["5", "7"]) == [5000, 7000]


def test_envpool_s_ids_are_accepted(capsys):
    assert sweep("--games Breakout-v5 --dry-run") == 0
    assert "--env-id Breakout-v5" in capsys.readouterr().out


@pytest.mark.parametrize(
    "game, hint",
    [
        ("Brekout-v5", r"nearest: BreakoutNoFrameskip-v4\)"),
        ("Breakout-v4", r"nearest: BreakoutNoFrameskip-v4\)"),
        ("ALE/Brekout-v5", "nearest: ALE/Breakout-v5.*for sticky actions, ALE"),
        ("CartPole-v1", "(?i)only Atari games"),
        ("CartPole", "Only Atari games"),
    ],
)
def test_no_hint_brings_sticky_actions_unannounced(game, hint):
    with pytest.raises(SystemExit, match=hint):
        sweep(f"--games {game}")
