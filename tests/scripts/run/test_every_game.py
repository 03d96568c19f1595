"""Every game that the scripts accept continues exactly from a saved state."""

import numpy as np
import pytest

import dqn_atari


def play(env, actions):
    trace = []
    for action in actions:
        stack, reward, terminated, truncated, info = env.step(action)
        trace.append((hash(stack.tobytes()), reward, terminated, truncated, info))
        if terminated or truncated:
            stack, info = env.reset()
            trace.append((hash(stack.tobytes()), info))
    return trace


def continues_exactly(game):
    """From each of five points, in an emulator that has only been reset, as that of a new process has."""
    make = dqn_atari.make_env(f"{game}NoFrameskip-v4", 0, 0, False, "unused")
    unbroken = make()
    unbroken.reset(seed=1)
    first, *legs = np.random.default_rng(0).integers(unbroken.action_space.n, size=(6, 500))
    play(unbroken, first)
    for actions in legs:
        resumed = make()
        resumed.reset(seed=1)
        resumed.snapshot = unbroken.snapshot
        if play(resumed, actions) != play(unbroken, actions):
            return False
    return True


@pytest.mark.parametrize(
    "game", [pytest.param(game, marks=[] if game == "Atlantis2" else pytest.mark.slow) for game in dqn_atari.GAMES]
)
def test_a_game_resumes_exactly(game):
    assert continues_exactly(game)
