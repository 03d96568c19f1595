"""Weights play only in the network that trained them."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from support import config, edited, train

import dqn_atari
from mmdqn_tools.agents import load_agent
from mmdqn_tools.evaluate.command import Args, evaluate

SCALED = ("frames / 255.0", "frames / 100.0")
SHORT = dict(total_timesteps=8)


def test_a_network_of_the_same_shapes_is_refused_for_a_model_and_its_snapshots():
    run = train(dqn_atari, "run", save_every=8, **SHORT)
    edited(dqn_atari, "mine", SCALED)
    for path in (run, next(run.glob("snapshots/*"))):
        with pytest.raises(ValueError, match="was trained in another network"):
            load_agent(path, script="mine.py")


def test_a_network_that_draws_noise_and_weights_that_a_user_has_edited_play():
    noisy = edited(dqn_atari, "noisy", ("self.network(frames / 255.0)", "self.network(frames / 255.0) + torch.randn(4)"))
    assert load_agent(train(noisy, "noisy", **SHORT), trust_code=True).script.__name__ == "noisy"
    model = train(dqn_atari, "run", **SHORT) / "dqn_atari.cleanrl_model"
    weights = torch.load(model)
    weights["network.9.bias"] += 5
    torch.save(weights, model)
    assert load_agent(model).network.network[9].bias.min() > 4


def test_an_enum_flag_comes_back_with_its_type():
    script = edited(
        dqn_atari,
        "mine",
        ("@dataclass\n", "import enum\nScale = enum.Enum('Scale', 'BYTES UNIT')\n@dataclass\n"),
        ("    seed: int = 1 ", "    scale: Scale = Scale.BYTES\n    seed: int = 1 "),
        (
            "envs: Any) -> None:\n        super().__init__()",
            "envs, scale):\n        super().__init__()\n        self.scale = scale",
        ),
        ("frames / 255.0", "frames / (255.0 if self.scale is Scale.UNIT else 1.0)"),
        ("QNetwork(envs)", "QNetwork(envs, args.scale)"),
    )
    agent = load_agent(train(script, "run", scale=script.Scale.UNIT, **SHORT), trust_code=True)
    assert agent.network.scale is agent.script.Scale.UNIT


def test_in_a_study_a_script_serves_only_its_own_runs_and_a_shared_cause_is_printed_once(capsys):
    train(dqn_atari, "study/parent", **SHORT)
    variant = train(edited(dqn_atari, "mine", SCALED), "study/variant", **SHORT)
    shutil.copytree(variant, "study/again")
    with pytest.raises(ValueError, match="study/again, study/variant"):
        evaluate(Args(Path("study"), games=1, epsilon=1))
    assert capsys.readouterr().err.count("needs the run's own code") == 1
    evaluate(Args(Path("study"), games=1, epsilon=1, script=Path("mine.py"), replace=True))
    for run in Path("study").iterdir():
        assert pd.read_csv(run / "evaluation.csv", dtype=str)["script_hash"][0] == config(run)["script_hash"]
