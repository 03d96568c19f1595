import shutil
from pathlib import Path

import imageio.v2 as imageio
import pytest
import torch
from PIL import Image, ImageSequence
from support import ROOT, edited, limit_frames, train
from torch import nn

import dqn_atari
import dqn_atari_layernorm
from mmdqn_tools.agents import load_agent
from mmdqn_tools.evaluate.command import Args, evaluate, summarise

DQN = Path("dqn_atari")


@pytest.fixture
def cleanrl_model():
    """A folder as CleanRL leaves it, with an agent that always takes action 1: UP in Freeway."""
    layers = [nn.Conv2d(4, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU(), nn.Conv2d(64, 64, 3), nn.ReLU()]
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(), nn.Linear(512, 3))
    network[-1].bias.data[1] = 100
    path = Path("FreewayNoFrameskip-v4__dqn_atari__1__1700000000/dqn_atari.cleanrl_model")
    path.parent.mkdir()
    torch.save(network.state_dict(prefix="network."), path)
    return path


def test_plays_an_agent_of_each_kind(script, monkeypatch, capsys):
    run = train(script, "run", env_id="QbertNoFrameskip-v4", total_timesteps=40)
    limit_frames(monkeypatch, "Qbert", 500)
    scores = evaluate(Args(run, games=2, epsilon=0.8))
    assert len(scores) == 2
    assert max(scores) >= 25
    assert all(score % 25 == 0 for score in scores)  # unclipped
    assert f"episode 2: {scores[1]:.0f}\n" in capsys.readouterr().out


def test_follows_a_cleanrl_model_unless_epsilon_says_otherwise(cleanrl_model, monkeypatch):
    limit_frames(monkeypatch, "Freeway", 900)
    assert evaluate(Args(cleanrl_model, script=DQN, games=1, epsilon=0))[0] >= 1
    assert evaluate(Args(cleanrl_model.parent, script=DQN, games=1, epsilon=1)) == [0]


def test_the_kept_agent_outplays_the_computer(monkeypatch):
    limit_frames(monkeypatch, "Pong", 3000)
    agent, script = ROOT / "results/pong.cleanrl_model", ROOT / "mm_dqn_atari.py"
    (lead,) = evaluate(Args(agent, games=1, env_id="PongNoFrameskip-v4", script=script))
    assert lead >= 2


def test_the_kept_agent_on_beamrider_outscores_random_play(monkeypatch):
    limit_frames(monkeypatch, "BeamRider", 8000)
    agent, script = ROOT / "results/beamrider.cleanrl_model", ROOT / "mm_dqn_atari.py"
    (score,) = evaluate(Args(agent, games=1, env_id="BeamRiderNoFrameskip-v4", script=script))
    random_play = 364  # DQN Zoo's mean over whole episodes
    assert score > random_play


def test_a_sound_model_brings_no_warning(cleanrl_model, monkeypatch, capsys):
    limit_frames(monkeypatch, "Freeway", 100)
    evaluate(Args(cleanrl_model, games=1, script=ROOT / "dqn_atari.py"))
    printed = capsys.readouterr()
    assert "episode 1: " in printed.out
    assert printed.err == ""


def test_is_seeded(monkeypatch):
    limit_frames(monkeypatch, "Breakout", 400)
    run = train(dqn_atari, "run", total_timesteps=40)
    first, again, other = (evaluate(Args(run, games=4, epsilon=1, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("name", ["agent.gif", "agent.mp4"])
def test_writes_a_video(cleanrl_model, monkeypatch, name):
    limit_frames(monkeypatch, "Freeway", 200)
    evaluate(Args(cleanrl_model, script=DQN, games=1, video=Path(name), video_seconds=2))
    frames = imageio.mimread(name)
    assert len(frames) == 30
    assert frames[0].shape[:2] == (210, 160)


def test_a_gif_lasts_as_long_as_the_game_that_it_shows(cleanrl_model, monkeypatch):
    limit_frames(monkeypatch, "Freeway", 200)
    evaluate(Args(cleanrl_model, script=DQN, games=1, video=Path("agent.gif"), video_seconds=2))
    with Image.open("agent.gif") as gif:
        assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) == 2000


def test_the_interval_is_students():
    assert summarise([1.0, 2.0, 6.0]) == "mean 3.00 over 3 episodes, 95% t-interval -3.57 to 9.57"  # 4.303 * sqrt(7 / 3)


def test_plays_a_snapshot_and_a_checkpoint_under_any_name():
    run = train(dqn_atari_layernorm, "run", stop_at=64, save_every=64)
    expected = evaluate(Args(run, games=1, epsilon=0.5))
    for path in (run / "checkpoint.pt", *run.glob("snapshots/*")):
        assert evaluate(Args(Path(shutil.copy(path, "kept.bak")), games=1, epsilon=0.5)) == expected


def test_damaged_bytes_and_nan_weights_are_refused(cleanrl_model):
    good, weights = cleanrl_model.read_bytes(), torch.load(cleanrl_model)
    middle = len(good) // 2
    cleanrl_model.write_bytes(good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :])
    with pytest.raises(ValueError, match="damaged.*checksum"):
        evaluate(Args(cleanrl_model))
    weights["network.2.bias"][3] = torch.nan
    torch.save(weights, cleanrl_model)
    with pytest.raises(ValueError, match="network.2.bias holds NaN"):
        evaluate(Args(cleanrl_model))


def test_a_variant_is_played_with_the_network_that_trained_it():
    """Its weights have the keys and the shapes of DQN's, it even keeps the file's name, and its module is edited later."""
    Path("layers.py").write_text("from torch.nn import Tanh as Activation")
    activation = ("stride=4),\n            nn.ReLU()", "stride=4),\n            Activation()")
    variant = edited(dqn_atari, "dqn_atari", activation, ("import tyro\n", "import tyro\nfrom layers import Activation\n"))
    run = train(variant, "run", total_timesteps=8)
    Path("layers.py").write_text("from torch.nn import ELU as Activation")
    assert isinstance(load_agent(run, trust_code=True).network.network[1], nn.Tanh)


@pytest.mark.parametrize("flags", [{}, {"env_id": "ALE/Freeway-v5"}])
def test_cleanrls_run_of_an_ale_id_is_refused_with_the_cause(cleanrl_model, flags):
    run = shutil.copytree(cleanrl_model.parent, Path("runs/ALE/Freeway-v5__dqn_atari__1__1700000000"))
    with pytest.raises(ValueError, match="ALE/Freeway-v5: CleanRL trains that with sticky actions at 16 frames a step"):
        evaluate(Args(run, script=DQN, **flags))


def test_a_network_that_returns_no_q_values_is_refused(cleanrl_model):
    edited(dqn_atari, "heads", ("return self.network(frames / 255.0)", "return self.network(frames / 255.0)[:, None]"))
    with pytest.raises(ValueError, match="one Q-value for each action"):
        evaluate(Args(cleanrl_model, script=Path("heads.py")))


def test_bad_input_is_named(cleanrl_model):
    Path("empty").mkdir()
    Path("junk.cleanrl_model").write_text("junk")
    cases = {
        "does not exist": Args(Path("nowhere")),
        "--save-model": Args(Path("empty")),
        "pass --env-id": Args(Path(shutil.copy(cleanrl_model, "."))),
        "damaged": Args(Path("junk.cleanrl_model"), env_id="PongNoFrameskip-v4"),
        "has 6 actions": Args(cleanrl_model, env_id="PongNoFrameskip-v4", script=DQN),
        "cannot make the game 'Pong'": Args(cleanrl_model, env_id="Pong", script=DQN),
        "--out is for a folder of runs": Args(cleanrl_model, out=Path("out")),
        "--out must lie outside": Args(Path(), out=Path("out")),
        "--games": Args(cleanrl_model, games=0),
        "--epsilon": Args(cleanrl_model, epsilon=2),
        "--workers": Args(cleanrl_model, workers=0),
        "is for one agent": Args(Path(), video=Path("agent.gif")),
        "not a Python script": Args(Path(), script=Path("nowhere.py")),
        "--video must": Args(cleanrl_model, video=Path("agent.avi")),
    }
    for message, args in cases.items():
        with pytest.raises(ValueError, match=message):
            evaluate(args)
