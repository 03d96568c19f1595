"""The Atari protocol, against Stable-Baselines3's wrappers."""

import ale_py
import cv2
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3.common.atari_wrappers import AtariWrapper
from support import limit_frames

import dqn_atari


def make(env_id):
    return dqn_atari.make_env(env_id, 0, 0, False, "unused")()


@pytest.mark.parametrize(
    "env_id, steps, least_ends",
    [
        ("BreakoutNoFrameskip-v4", 500, 8),  # lives and FIRE
        ("PongNoFrameskip-v4", 1100, 1),  # FIRE, no lives
        ("MsPacmanNoFrameskip-v4", 700, 3),  # lives, no FIRE
        ("FreewayNoFrameskip-v4", 200, 0),  # neither
        ("QbertNoFrameskip-v4", 500, 4),  # lingers at 0 lives
        ("ALE/SpaceInvaders-v5", 250, 0),  # sticky actions
    ],
)
def test_matches_stable_baselines3(env_id, steps, least_ends):
    ours = make(env_id)
    raw = gym.make(env_id, frameskip=1, repeat_action_probability=0.0)
    theirs = AtariWrapper(raw, action_repeat_probability=0.25 if env_id.endswith("v5") else 0.0)
    stack, frame = ours.reset(seed=7)[0], theirs.reset(seed=7)[0]
    errors, ends = [], 0
    for action in np.random.default_rng(0).integers(ours.action_space.n, size=steps):
        errors.append(np.abs(stack[-1].astype(int) - frame[..., 0]).mean())
        previous = stack
        stack, *outcome, _ = ours.step(action)
        frame, *expected, _ = theirs.step(action)
        assert outcome == expected
        assert (ours.unwrapped.ale.getRAM() == theirs.unwrapped.ale.getRAM()).all()
        assert (stack[:3] == previous[1:]).all()
        if any(outcome[1:]):
            ends += 1
            stack, frame = ours.reset()[0], theirs.reset()[0]
            assert (stack == stack[-1]).all()
    assert ends >= least_ends
    assert np.mean(errors) < 0.5
    assert ours.action_space == theirs.action_space


@pytest.mark.parametrize("game, steps", [("Breakout", 450), ("MsPacman", 800)])  # with FIRE, and without
@pytest.mark.parametrize("episodic_life, full_action_space", [(False, False), (True, True), (False, True)])
def test_the_protocols_flags_match_stable_baselines3(game, steps, episodic_life, full_action_space, tmp_path):
    env_id = f"{game}NoFrameskip-v4"
    args = dqn_atari.Args(env_id=env_id, episodic_life=episodic_life, full_action_space=full_action_space)
    (ours,) = dqn_atari.make_envs(args, tmp_path)[0].envs
    ale = ours.unwrapped.ale
    theirs = AtariWrapper(gym.make(env_id, full_action_space=full_action_space), terminal_on_life_loss=episodic_life)
    ours.reset(seed=7)
    theirs.reset(seed=7)
    assert ours.action_space == theirs.action_space
    assert (ours.action_space.n == 18) == full_action_space
    ends, scores, lives_lost = 0, [], 0
    for action in np.random.default_rng(0).integers(ours.action_space.n, size=steps):
        lives = ale.lives()
        _, *outcome, info = ours.step(action)
        assert outcome == list(theirs.step(action)[1:4])
        assert (ale.getRAM() == theirs.unwrapped.ale.getRAM()).all()
        lives_lost += ale.lives() < lives
        scores += [info["episode"]["r"]] if "episode" in info else []
        if any(outcome[1:]):
            ends += 1
            ours.reset()
            theirs.reset()
    assert 0 < len(scores) < lives_lost
    assert ends == (lives_lost if episodic_life else len(scores))


def test_a_frame_is_the_maximum_of_the_last_two_screens():
    """Exactly, as a mean error would hide a missing sprite. Asteroids draws its ship and its rocks on alternate screens."""
    ours, raw = make("AsteroidsNoFrameskip-v4"), gym.make("AsteroidsNoFrameskip-v4", obs_type="grayscale")
    ours.reset(seed=0)
    raw.reset(seed=0)
    raw.unwrapped.ale.restoreState(ours.unwrapped.ale.cloneState())
    for _ in range(30):
        *_, third, fourth = (raw.step(0)[0] for _ in range(4))
        assert (ours.step(0)[0][-1] == cv2.resize(np.maximum(third, fourth), (84, 84), interpolation=cv2.INTER_AREA)).all()
    assert (third > fourth).any()
    assert (third < fourth).any()


@pytest.mark.parametrize("env_id", ["PongNoFrameskip-v4", "ALE/Pong-v5", "SurroundNoFrameskip-v4", "ALE/Surround-v5"])
def test_a_step_is_four_frames(env_id):
    env = make(env_id)
    env.reset(seed=0)
    before = env.unwrapped.ale.getEpisodeFrameNumber()
    for _ in range(10):
        env.step(0)
    assert env.unwrapped.ale.getEpisodeFrameNumber() - before == 40


def test_envpools_id_is_the_plain_game():
    def screens(env_id):
        env = make(env_id)
        env.reset(seed=0)
        return [env.step(2 + step % 2)[0].tobytes() for step in range(40)]

    assert screens("Breakout-v5") == screens("BreakoutNoFrameskip-v4") != screens("ALE/Breakout-v5")


@pytest.mark.parametrize(
    "game, ram, rolls_over_at",
    [
        ("Asterix", {0x5E: 0x99, 0x5F: 0x99, 0x60: 0}, 1_000_000),
        ("VideoPinball", {0x32: 0x99, 0x34: 0x99, 0x30: 0}, 1_000_000),
        ("Tutankham", {0x1A: 0x99, 0x1C: 0x99}, 10_000),
        ("Frogger", {0x4C: 0x99, 0x4E: 0x99}, 10_000),
        ("Carnival", {0x2D: 0x99, 0x2E: 0x99}, 100_000),
        ("WizardOfWor", {0x06: 0x99, 0x08: 0x99}, 200_000),
    ],
)
def test_a_score_goes_on_where_the_games_counter_rolls_over(game, ram, rolls_over_at, monkeypatch):
    """The oracle is the counter itself: the sum of ALE's own rewards."""
    counter = []

    class Watched(ale_py.ALEInterface):
        def act(self, *action):
            counter.append(super().act(*action))
            return counter[-1]

    monkeypatch.setattr(ale_py, "ALEInterface", Watched)
    env, rng = make(f"{game}NoFrameskip-v4"), np.random.default_rng(0)
    env.reset(seed=1)
    for _ in range(60):
        env.step(0)
    for address, value in ram.items():
        env.ale.setRAM(address, value)
    while min(counter) > -5000:
        _, reward, terminated, _, info = env.step(rng.integers(env.action_space.n))
        assert reward >= 0
        assert "episode" not in info
        if terminated:
            env.reset()
    assert reward == 1
    assert env.score == sum(counter) + rolls_over_at


def test_skiings_penalty_stays_negative():
    env = make("SkiingNoFrameskip-v4")
    info = env.reset(seed=0)[1]
    while "episode" not in info:
        _, reward, _, _, info = env.step(0)
    assert reward == -1
    assert -10_000 < info["episode"]["r"] < -8_000  # straight down, missing most gates


def test_games_are_cut_at_108000_frames():
    assert make("PongNoFrameskip-v4").unwrapped.ale.getInt("max_num_frames_per_episode") == 108_000


@pytest.mark.parametrize("limit", [401, 402, 403, 404])
def test_a_time_limit_is_no_death_and_shows_the_last_screen(monkeypatch, limit):
    limit_frames(monkeypatch, "Freeway", limit)
    env = make("FreewayNoFrameskip-v4")
    env.reset(seed=0)
    for _ in range(110):
        stack, _, terminated, truncated, _ = env.step(0)
        if truncated:
            break
    assert truncated
    assert not terminated
    assert env.unwrapped.ale.getEpisodeFrameNumber() == limit
    assert (stack[-1] != stack[-2]).any()  # the cars have moved on


@pytest.mark.parametrize("env_id", ["QbertNoFrameskip-v4", "ALE/Breakout-v5", "AmidarNoFrameskip-v4"])
def test_a_snapshot_continues_exactly_in_another_emulator(env_id):
    def play(env, actions):
        trace = []
        for action in actions:
            stack, reward, terminated, truncated, info = env.step(action)
            trace.append((stack.tobytes(), reward, terminated, info))
            if terminated or truncated:
                trace.append(env.reset()[0].tobytes())
        return trace

    first, second = make(env_id), make(env_id)
    actions = np.random.default_rng(0).integers(first.action_space.n, size=500)
    first.reset(seed=1)
    play(first, actions[:100])
    second.reset(seed=2)
    second.snapshot = first.snapshot
    assert play(first, actions[100:]) == play(second, actions[100:])


@pytest.mark.parametrize("num_envs", [1, 2])
def test_a_vector_steps_as_gymnasiums_own_does(num_envs, monkeypatch, tmp_path):
    limit_frames(monkeypatch, "Breakout", 700)
    ours, _ = dqn_atari.make_envs(dqn_atari.Args(num_envs=num_envs), tmp_path)
    theirs = gym.vector.SyncVectorEnv([lambda: make("BreakoutNoFrameskip-v4")] * num_envs, autoreset_mode="SameStep")
    ours.reset(seed=3)
    theirs.reset(seed=3)
    actions = np.random.default_rng(0).integers(4, size=(400, num_envs))
    results = [ours.step(action) for action in actions]  # all kept, so that a reused array would show
    ours.close()
    for action, result in zip(actions, results, strict=True):
        assert data_equivalence(result, theirs.step(action), exact=True)
    assert np.any([result[2] for result in results])
    assert np.any([result[3] for result in results])


def test_runs_with_different_seeds_share_no_environment_stream(tmp_path):
    streams = []
    for seed in (1, 2):
        envs, _ = dqn_atari.make_envs(dqn_atari.Args(seed=seed, num_envs=4), tmp_path)
        streams += [generator.integers(2**62) for generator in envs.get_attr("np_random")]
        envs.close()
    assert len(set(streams)) == 8
