import os

os.environ |= {"OMP_NUM_THREADS": "1", "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}

import ale_py  # noqa: E402
import pytest  # noqa: E402
import torch  # noqa: E402
from support import REPLAY_SCRIPTS, SCRIPTS  # noqa: E402

torch.set_num_threads(1)


@pytest.fixture(params=SCRIPTS, ids=lambda module: module.__name__)
def script(request):
    return request.param


@pytest.fixture(params=REPLAY_SCRIPTS, ids=lambda module: module.__name__)
def replay_script(request):
    return request.param


@pytest.fixture(params=[each for each in SCRIPTS if each.__name__ != "dqn_atari_layernorm"], ids=lambda each: each.__name__)
def distinct_script(request):
    """For slow tests. LayerNorm DQN is left out, as its loop is DQN's and its network is MM-DQN's."""
    return request.param


@pytest.fixture(autouse=True)
def one_rom_load(monkeypatch):
    """ALE loads a game when it is built, and again at a seeded reset, at 0.3 seconds each. Skip the second if it is unplayed.

    That load only seeds ALE's own sticky actions, which the scripts turn off. The killed processes of test_resume.py load
    twice, and must end with the same weights.
    """
    load_game = ale_py.AtariEnv.load_game

    def load_unless_fresh(env):
        if not hasattr(env, "action_space") or env.ale.getFrameNumber():
            load_game(env)

    monkeypatch.setattr(ale_py.AtariEnv, "load_game", load_unless_fresh)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def no_graph_outlives_its_test():
    """Only a run clears the graphs. One that a test made by itself would be verified by the next test's run."""
    yield
    for script in SCRIPTS:
        script.Graphed.graphs.clear()
