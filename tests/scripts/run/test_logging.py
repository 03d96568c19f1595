"""What a run logs, against a referee who watches the bare emulator."""

import json
import shutil
import subprocess
from pathlib import Path

import ale_py
import pytest
from support import SCRIPTS, command, games, limit_frames, scalars, slow, train, weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dqn_atari
import pqn_atari

NO_LEARNING = dict(learning_starts=10**6, end_e=1.0, num_steps=32, num_minibatches=1)


@pytest.fixture
def referee(monkeypatch):
    """The raw score of each game that ALE declares over."""
    scores, running = [], [0]

    class Watched(ale_py.ALEInterface):
        def act(self, *action):
            was_over, reward = self.game_over(), super().act(*action)
            running[0] += reward
            if self.game_over() and not was_over:
                scores.append(running[0])
                running[0] = 0
            return reward

    monkeypatch.setattr(ale_py, "ALEInterface", Watched)
    return scores


@pytest.mark.parametrize("script", [dqn_atari, pqn_atari], ids=["dqn", "pqn"])
def test_logs_the_raw_score_of_each_whole_game(script, referee):
    run = train(script, "run", env_id="QbertNoFrameskip-v4", total_timesteps=800, **NO_LEARNING)
    assert len(referee) >= 2
    assert max(referee) >= 50  # Qbert pays 25 at a time, over four lives
    assert [score for _, score, _ in games(run)] == referee
    assert scalars(run, "charts/episodic_return") == [(step, score) for step, score, _ in games(run)]


def test_games_cut_by_the_limit_are_logged_apart_and_in_steps(script, referee, monkeypatch):
    limit_frames(monkeypatch, "Pong", 300)
    run = train(script, "run", env_id="PongNoFrameskip-v4", total_timesteps=160, **NO_LEARNING)
    (end1, score1, length1), (end2, score2, length2) = games(run)
    assert [score1, score2] == referee == [-1, -1]
    assert (length1, length2) == (end1, end2 - end1)
    assert 65 <= length1 <= 75
    assert scalars(run, "charts/episodic_length") == [(end1, length1), (end2, length2)]


def test_a_game_that_ends_inside_a_reset_is_logged(referee, monkeypatch):
    env = dqn_atari.make_env("BreakoutNoFrameskip-v4", 0, 0, False, "")()
    ends_in_reset = []
    monkeypatch.setattr(dqn_atari, "make_env", lambda *_: lambda: env)
    reset = env.reset

    def lose_the_game_before_the_reset_is_over(**options):
        if env.playing:  # a life was lost: let the reset's own steps play on until the game is over
            play = env.play

            def play_to_the_end(action, frames=4):
                del env.play
                while not env.ale.game_over():
                    result = play(1)
                return result

            env.play = play_to_the_end
            ends_in_reset.append(True)
        return reset(**options)

    env.reset = lose_the_game_before_the_reset_is_over
    run = train(dqn_atari, "run", **NO_LEARNING)
    assert len(games(run)) == len(referee) == len(ends_in_reset) > 0


def test_parallel_environments_log_each_game_at_a_step_of_its_own(monkeypatch):
    limit_frames(monkeypatch, "Freeway", 100)
    rows = games(train(dqn_atari, "run", env_id="FreewayNoFrameskip-v4", num_envs=4, total_timesteps=400, **NO_LEARNING))
    for idx in range(4):
        own = [(step, length) for step, _, length in rows if (step - 1) % 4 == idx]
        assert len(own) >= 4
        assert sum(length for _, length in own) == (own[-1][0] - 1) // 4 + 1


@pytest.mark.parametrize("script", [*map(slow, SCRIPTS[:3]), *SCRIPTS[3:]], ids=lambda module: module.__name__)
def test_a_script_copied_alone_makes_the_documented_folder(script):
    words = [word for word in command(script, "", env_id="ALE/Breakout-v5") if not word.startswith("--run-dir")]
    words[1] = shutil.copy(script.__file__, ".")
    result = subprocess.run(words, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")  # no bar in a log file
    (run,) = Path("runs").glob(f"ALE_Breakout-v5__{script.__name__}__1__*")
    config = json.loads((run / "config.json").read_text())
    assert (config["format_version"], config["script"], config["finished"]) == (3, script.__name__, True)
    assert config["args"]["env_id"] == "ALE/Breakout-v5"
    assert "ale-py" in config["versions"]
    assert (run / "episodes.csv").read_text().startswith("global_step,episodic_return,episodic_length,q_value\n")
    assert all(scalars(run, tag) for tag in ("charts/SPS", "losses/td_loss", "losses/q_values"))
    assert weights(run)["network.0.weight"].shape == (32, 4, 8, 8)
    assert not (run / "checkpoint.pt").exists()


def test_tensorboards_text_tab_shows_the_flags_as_text():
    run = train(dqn_atari, "run", total_timesteps=8, exp_name="a|<b>")
    (event,) = EventAccumulator(str(run)).Reload().Tensors("hyperparameters/text_summary")
    rows = event.tensor_proto.string_val[0].decode().splitlines()
    assert len(rows) == 2 + len(vars(dqn_atari.Args()))
    assert {"|gamma|0.99|", "|exp_name|a&#124;&#60;b>|"} < set(rows)
