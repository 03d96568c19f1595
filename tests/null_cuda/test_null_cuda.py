"""The scripts on PyTorch's CUDA build, whose kernels do nothing here. So no test compares a value."""

import json
import subprocess
from pathlib import Path

import pytest
from recipes import DIFFS, RECIPE_FLAGS, recipe
from support import ROOT, config, edited, small_flags

import dqn_atari
import mm_dqn_atari

pytestmark = pytest.mark.null_cuda
PYTHON, DRIVER = ROOT / "tests/null_cuda/python", ROOT / "tests/null_cuda/driver.py"
FLAGS = dict(cuda=True, total_timesteps=2000, batch_size=32, sensitivity_samples=32, target_network_frequency=100, end_e=0.1)
FLAGS |= dict(buffer_size=400, train_frequency=4, exploration_fraction=0.1, num_steps=20)


def on_the_null_runtime(*words):
    return subprocess.run([PYTHON, *words], capture_output=True, text=True)


def calls_of_train(script, *changes):
    flags = [small_flags(script, "run", **FLAGS) | change for change in changes]
    return on_the_null_runtime(DRIVER, script.__file__, *map(json.dumps, flags))


def assert_it_pauses_resumes_and_ends(script, **flags):
    result = calls_of_train(script, flags | dict(stop_at=1000), flags)
    assert result.returncode == 0, result.stderr
    assert "without a CUDA graph" not in result.stderr, result.stderr
    assert "from step 1000" in result.stdout
    assert config("run")["finished"]
    assert config("run")["device"] == "cuda (Null GPU)"
    for call in json.loads(result.stdout.splitlines()[-1]):
        assert call["replays"]["policy"] > 100
        assert call["replays"]["update"] > 10
        assert call["violations"] == 0
        assert call["graphs"] == 0
        middle, late = call["memory"][len(call["memory"]) // 2 :][:2], call["memory"][-2:]
        assert 0 < max(late) <= max(middle) + 2**20


@pytest.mark.parametrize("num_envs", [1, 2])
def test_each_of_the_five(script, num_envs):
    assert_it_pauses_resumes_and_ends(script, num_envs=num_envs)


def test_a_buffer_in_host_memory(replay_script):
    assert_it_pauses_resumes_and_ends(replay_script, buffer_device="cpu")


@pytest.mark.parametrize("heading", DIFFS)
def test_each_recipe(heading):
    assert_it_pauses_resumes_and_ends(recipe(heading), **RECIPE_FLAGS.get(heading, {}))


def test_a_value_that_changes_after_the_capture_is_named_with_its_line():
    line = "            td_target = rewards + args.gamma * (1 - dones) * next_values"
    store = "            rb.add("
    script = edited(dqn_atari, "variant", (store, f"            args.gamma = 0.99 if global_step < 200 else 0.9\n{store}"))
    number = Path(script.__file__).read_text().splitlines().index(line) + 1
    result = calls_of_train(script, dict(stop_at=300))
    assert result.returncode
    assert f"line {number} of variant.py has other=0.9 " in result.stderr


def test_the_runtime_notices_a_broken_rule():
    code = "import torch\nx = torch.ones(9, device='cuda')\nwith torch.cuda.graph(torch.cuda.CUDAGraph()): x.sum().item()"
    result = on_the_null_runtime("-c", code)
    assert result.returncode
    assert "NULL-CUDA VIOLATION" in result.stderr


def test_diagnose_merges_without_a_compiler():
    assert calls_of_train(mm_dqn_atari, dict(stop_at=400, save_every=400)).returncode == 0
    code = """
import os; os.environ["PATH"] = "/nowhere"
import torch
from mmdqn_tools.agents import load_agent
from mmdqn_tools.diagnose.merge import merge_age, merge_shares
torch.Tensor.isfinite = lambda tensor: torch.tensor(True)  # the weights are whatever the memory held
agent = load_agent("run/snapshots/step_000000400.pt")
network, states = agent.network.cuda(), torch.zeros(32, 4, 84, 84, dtype=torch.uint8, device="cuda")
memory = [{name: value.cuda() for name, value in params.items()} for params in agent.saved["memory"]]
shares = merge_shares(agent.script, network, memory, states, agent.args)
merge_age(network, memory, shares, states)
print(len(memory), len(shares))
"""
    result = on_the_null_runtime("-c", code)
    assert result.stdout == "3 18\n", result.stderr


def test_to_device_waits_for_a_copy_from_pinned_memory_and_for_no_other():
    code = """
import ctypes, json, torch
from dqn_atari import to_device
null_stats = ctypes.CDLL(None).null_stats
null_stats.restype = ctypes.c_char_p
ordinary, pinned = torch.ones(9), torch.ones(9).pin_memory()
for source in (ordinary, ordinary.numpy(), pinned, pinned.numpy()):
    before = json.loads(null_stats()).get("cudaStreamSynchronize", 0)
    to_device(source, torch.device("cuda"))
    print(json.loads(null_stats()).get("cudaStreamSynchronize", 0) - before)
"""
    result = on_the_null_runtime("-c", code)
    assert result.stdout.split() == ["0", "0", "1", "1"], result.stderr


def test_a_merge_leaves_triton_as_it_was():
    code = """
import torch
from mm_dqn_atari import q_sensitivity
network = torch.nn.Linear(8, 2).cuda()
observations, actions = torch.ones(32, 8, device="cuda"), torch.zeros(32, dtype=torch.long, device="cuda")
q_sensitivity(network, dict(network.named_parameters()), observations, actions)
print(not hasattr(torch.backends, "python_native") or torch.backends.python_native.triton.enabled)
"""
    result = on_the_null_runtime("-c", code)
    assert result.stdout == "True\n", result.stderr
