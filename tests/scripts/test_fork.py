"""The guide's code and the script's helpers, pasted into a host with another network and another buffer."""

import re
import subprocess
import textwrap

import pytest
import torch
from support import ROOT, scalars

GUIDE = (ROOT / "docs/paste-into-a-fork.md").read_text()

# A corridor of three cells, seen one-hot. Action 1 moves on and pays 1 on leaving; action 0 gives up.
HOST = """
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.buffers import ReplayBuffer
from torch.utils.tensorboard import SummaryWriter
{imports}

@dataclass
class Args:
    target_network_frequency: int = 50
    tau: float = 1.0
{flags}

{helpers}

np.random.seed(0)
torch.manual_seed(0)
args, writer, cells, cell = Args(), SummaryWriter("logs"), np.eye(4, 3, dtype=np.float32), 0
q_network = torch.nn.Sequential(torch.nn.Linear(3, 32), torch.nn.Tanh(), torch.nn.Linear(32, 2))
q_network.register_buffer("steps", torch.tensor(0))
target_network = copy.deepcopy(q_network)
optimizer = torch.optim.Adam(q_network.parameters(), 3e-3)
rb = ReplayBuffer(1000, gym.spaces.Box(0, 1, (3,)), gym.spaces.Discrete(2), "cpu")
{memory}
for global_step in range(1, 1501):
    action = int(np.random.rand() < 0.7)
    done, reward = action == 0 or cell == 2, float(action == 1 and cell == 2)
    rb.add(cells[cell], cells[cell + 1], np.array([action]), np.array([reward]), np.array([done]), [dict()])
    cell = 0 if done else cell + 1
    batch = rb.sample(32)
    future = target_network(batch.next_observations).detach().amax(1, keepdim=True)
    error = q_network(batch.observations).gather(1, batch.actions) - batch.rewards - 0.5 * (1 - batch.dones) * future
    optimizer.zero_grad()
    error.square().mean().backward()
    optimizer.step()
    q_network.steps += 1
{update}
writer.close()
"""


def test_the_pasted_method_learns_the_true_q_values():
    imports, flags, memory, update = re.findall(r"(?s)```python\n(.*?)```", GUIDE)
    helpers = subprocess.check_output(re.search(r"```sh\n(.*)", GUIDE)[1], shell=True, cwd=ROOT, text=True)
    flags, update = textwrap.indent(flags, "    "), textwrap.indent(update, "    ")
    host = {"__name__": __name__}
    exec(HOST.format(imports=imports, flags=flags, helpers=helpers, memory=memory, update=update), host)

    for network in ("q_network", "target_network"):
        assert host[network](torch.eye(3)).flatten().tolist() == pytest.approx([0, 0.25, 0, 0.5, 0, 1], abs=0.02)
    shares = [share for _, share in scalars("logs", "merge/older_share")]
    assert host["target_network"].steps == 1500
    assert len(host["memory"]) == 10
    assert shares[0] == 0
    assert min(shares[1:]) > 0
    assert not torch.equal(host["target_network"][0].weight, host["q_network"][0].weight)


def test_the_readme_quotes_the_script():
    quoted = re.search(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text())[1]
    assert "def update_target" in quoted
    assert textwrap.indent(quoted, "    ") in (ROOT / "mm_dqn_atari.py").read_text()
