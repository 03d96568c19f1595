"""GPUs that do not work, too little memory, dying emulators, file systems without locks, and lost terminals."""

import errno
import fcntl
import multiprocessing
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import command, config, same_weights, train, wait_for

import averaged_dqn_atari
import dqn_atari
import mm_dqn_atari
import pqn_atari

CPU, GPU = torch.device("cpu"), torch.device("cuda")


@pytest.fixture
def failing_kernels(monkeypatch):
    def ones(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice")

    monkeypatch.setattr(torch, "ones", ones)


@pytest.mark.parametrize("available", [False, True], ids=["old driver", "old card"])
def test_a_gpu_that_pytorch_cannot_use_is_refused(script, available, failing_kernels, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
    with pytest.raises(SystemExit, match=r"(?s)no kernel image.*cu126 build.*--no-cuda"):
        train(script, "run", cuda=True)
    assert not Path("run").exists()
    assert script.choose_device(script.Args(cuda=False)) == CPU


def test_a_cpu_build_beside_a_gpu_is_refused(failing_kernels, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert dqn_atari.choose_device(dqn_atari.Args()) == CPU
    Path("nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Tesla V100'\n")
    Path("nvidia-smi").chmod(0o755)
    with pytest.raises(SystemExit, match="cannot use this machine's GPU"):
        dqn_atari.choose_device(dqn_atari.Args())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert dqn_atari.choose_device(dqn_atari.Args()) == CPU


@pytest.mark.parametrize("variable, threads", [(None, [1]), ("4", [])])
def test_on_a_gpu_pytorch_gets_one_thread_unless_told_otherwise(variable, threads, monkeypatch):
    calls = []
    monkeypatch.setattr(torch, "set_num_threads", calls.append)
    monkeypatch.setenv("OMP_NUM_THREADS", variable) if variable else monkeypatch.delenv("OMP_NUM_THREADS")
    assert dqn_atari.choose_device(dqn_atari.Args(cuda=False)) == CPU
    assert not calls
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", lambda size, device: torch.zeros(size))
    assert dqn_atari.choose_device(dqn_atari.Args()) == GPU
    assert calls == threads


@pytest.mark.parametrize(
    "script, flags, needed",
    [
        (dqn_atari, {}, r"7\.8.*Lower --buffer-size or --num-envs"),
        (mm_dqn_atari, dict(buffer_size=1000, memory_size=100), r"5\.1.*Lower --buffer-size or --memory-size or --num-envs"),
        (averaged_dqn_atari, dict(buffer_size=1000, memory_size=200), r"3\.6.*--memory-size or --num-envs"),
        (pqn_atari, dict(num_steps=10**4), r"19\.9.*Lower --num-steps or --num-envs"),
        (pqn_atari, dict(num_envs=500, num_steps=4), r"26\.2.*num-envs"),
    ],
)
def test_a_run_that_would_outgrow_its_job_is_refused(script, flags, needed, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2048")
    with pytest.raises(SystemExit, match=f"needs {needed}$") as refusal:
        script.train(script.Args(cuda=False, **flags))
    assert "job allows 2.1 GB" in refusal.value.code
    assert not list(Path().iterdir())


def test_a_short_run_pays_only_for_what_it_fills(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "512")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert mm_dqn_atari.memory_limit() == 2 * 2**30
    mm_dqn_atari.check_memory(mm_dqn_atari.Args(total_timesteps=20_000, memory_size=90_000))
    with pytest.raises(SystemExit, match="Lower --buffer-size"):
        mm_dqn_atari.check_memory(mm_dqn_atari.Args())


@pytest.mark.parametrize(
    "groups, files",
    [
        ("0::/job/step\n", {"job/step/memory.max": "max", "job/memory.max": "1000000000"}),
        ("0::/\n", {"memory.max": "1000000000"}),
        ("5:cpu:/other\n4:memory:/docker/unseen\n", {"memory/memory.limit_in_bytes": "1000000000"}),
    ],
)
def test_a_containers_limit_counts(groups, files, monkeypatch):
    for name, text in (files | {"groups": groups}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(dqn_atari.memory_limit, "__defaults__", (Path("groups"), Path()))
    with pytest.raises(SystemExit, match="container or job allows 1.0 GB"):
        dqn_atari.train(dqn_atari.Args(cuda=False))


def test_where_the_buffer_goes(monkeypatch):
    def place(free, device=GPU, **flags):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (free, 80e9))
        monkeypatch.setattr(torch, "empty", lambda *_, device, **__: torch.device(device))
        return mm_dqn_atari.ReplayBuffer(300_000, 1, device, flags.get("buffer_device", "auto")).frames

    assert [place(5e9), place(4e9), place(5e9, buffer_device="cpu"), place(4e9, buffer_device="cuda")] == [GPU, CPU, CPU, GPU]
    with pytest.raises(SystemExit, match="--buffer-device cuda needs a GPU"):
        place(5e9, CPU, buffer_device="cuda")


@pytest.mark.parametrize("script", [dqn_atari, pqn_atari], ids=["dqn", "pqn"])
def test_a_dead_emulator_is_named_and_the_run_continues(script, monkeypatch):
    flags = dict(num_envs=2, total_timesteps=96)
    train(script, "run", stop_at=48, **flags)
    others, log_step = set(multiprocessing.active_children()), script.Run.log_step

    def kill_a_worker(run, infos):
        log_step(run, infos)
        run.envs.processes[1].kill()

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=r"emulator's process died.*--run-dir run"):
        patch.setattr(script.Run, "log_step", kill_a_worker)
        train(script, "run", **flags)
    wait_for(lambda: set(multiprocessing.active_children()) <= others, 10)
    assert same_weights(train(script, "run", **flags), train(script, "unbroken", **flags))


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_locks_the_run_goes_on(number, monkeypatch, capsys):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "lockf", refuse)
    assert config(train(dqn_atari, "run", total_timesteps=48))["finished"]
    assert not capsys.readouterr().err


def test_under_nohup_a_hang_up_is_ignored(monkeypatch):
    monkeypatch.setattr(dqn_atari.Run, "log_losses", lambda _: signal.raise_signal(signal.SIGHUP))
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert config(train(dqn_atari, "run", total_timesteps=104))["finished"]
    finally:
        signal.signal(signal.SIGHUP, previous)


def test_a_lost_terminal_leaves_a_checkpoint():
    ours, theirs = pty.openpty()
    words = command(dqn_atari, "run", total_timesteps=10**6)
    streams = dict(stdin=theirs, stdout=theirs, stderr=theirs)
    process = subprocess.Popen(words, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL), **streams)
    try:
        wait_for(Path("run/episodes.csv").exists)
    finally:
        os.close(ours)
        os.close(theirs)
        process.send_signal(signal.SIGHUP)
    assert process.wait(60) == 128 + signal.SIGHUP
    assert torch.load("run/checkpoint.pt")["global_step"] == config("run")["global_step"] > 0


@pytest.mark.parametrize("own, seen", [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")])
def test_idle_threads_sleep_unless_the_user_says_otherwise(own, seen):
    Path("torch.py").write_text("import os; raise SystemExit(os.environ['OMP_WAIT_POLICY'])")
    environment = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"} | own
    result = subprocess.run([sys.executable, shutil.copy(dqn_atari.__file__, ".")], env=environment, capture_output=True)
    assert result.stderr.decode().strip() == seen
