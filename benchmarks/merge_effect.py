"""The table that `mmdqn diagnose SNAPSHOT` prints, on states from a checkpoint's replay buffer."""

import dataclasses
import sys
from pathlib import Path

import numpy as np
import torch
import tyro

from mmdqn_tools.agents import load_agent
from mmdqn_tools.diagnose.readings import print_readings, require_copies


@dataclasses.dataclass
class Args:
    checkpoint: tyro.conf.Positional[Path]  # checkpoint.pt of an unfinished run
    draws: int = 5  # merges, each on a sample of its own, over which the figures are averaged
    states: int = 512  # other replayed states, on which Q-values are compared


def main(args: Args) -> None:
    try:
        agent = load_agent(args.checkpoint)
        require_copies(agent)
    except ValueError as error:
        sys.exit(f"error: {error}")
    if "rb" not in agent.saved:
        sys.exit(f"error: {args.checkpoint} holds no replay buffer; give a snapshot to mmdqn diagnose")
    rb = agent.script.ReplayBuffer(agent.args.buffer_size, agent.args.num_envs, torch.device("cpu"))
    rb.load_state_dict(agent.saved["rb"])
    rng = np.random.default_rng(0)
    states = rb.sample(args.states, rng).observations
    batches = [rb.sample(agent.args.sensitivity_samples, rng) for _ in range(args.draws)]
    print_readings(agent, states, [batch.next_observations[batch.dones == 0] for batch in batches])


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
