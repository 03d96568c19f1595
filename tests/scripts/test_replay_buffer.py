"""The single-frame buffer, against a naive list of whole transitions."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dqn_atari import ReplayBuffer

CPU = torch.device("cpu")


def fill(buffer, ends):
    """Play frames that are all different. `ends[t][env]` is 0, or 1 for a death, 2 for a time limit, 3 for both."""
    labels = iter(range(1, 256))
    stacks = [[next(labels)] * 4 for _ in ends[0]]
    naive = {}
    for t, row in enumerate(np.array(ends)):
        obs = torch.tensor(stacks, dtype=torch.uint8)[:, :, None, None].expand(-1, -1, 84, 84)
        ids = t * len(row) + np.arange(len(row))
        buffer.add(obs, ids, -ids / 2, row % 2 == 1, row >= 2)
        for env, end in enumerate(row):
            following = stacks[env][1:] + [next(labels)]
            naive[ids[env]] = (t, stacks[env], following, end)
            stacks[env] = following[-1:] * 4 if end else following
    return naive


@st.composite
def histories(draw):
    num_envs = draw(st.sampled_from([1, 2, 3, 5]))
    row = st.lists(st.sampled_from([0, 0, 0, 0, 1, 2, 3]), min_size=num_envs, max_size=num_envs)
    ends = draw(st.lists(row, min_size=2, max_size=30))
    ends[-2][0] = 0  # at least one step can be drawn
    return ends


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(ends=histories(), rows=st.integers(8, 12))
def test_samples_equal_a_naive_buffers(ends, rows):
    buffer = ReplayBuffer(rows * len(ends[0]), len(ends[0]), CPU)
    naive = fill(buffer, ends)
    batch = buffer.sample(800, np.random.default_rng(0))
    for obs, action, reward, next_obs, done in zip(*batch, strict=True):
        _, stack, following, end = naive[action.item()]
        assert obs[:, 5, 9].tolist() == stack
        assert reward == -action / 2
        assert done == end % 2
        assert next_obs[:, 5, 9].tolist() == (stack[1:] + stack[-1:] if done else following)
    oldest = 0 if len(ends) <= rows else len(ends) - rows + 3
    expected = {key for key, (t, _, _, end) in naive.items() if oldest <= t < len(ends) - 1 and end != 2}
    assert set(batch.actions.tolist()) == expected


def test_sampling_is_uniform_beside_a_time_limit():
    buffer = ReplayBuffer(8, 1, CPU)
    fill(buffer, [[0], [2], [0], [1], [0]])
    counts = np.bincount(buffer.sample(1500, np.random.default_rng(0)).actions, minlength=5)
    assert counts == pytest.approx([500, 0, 500, 500, 0], rel=0.12)


def test_a_step_takes_one_frame_of_memory():
    buffer = ReplayBuffer(1000, 4, CPU)
    stored = sum(value.nbytes for value in vars(buffer).values() if hasattr(value, "nbytes"))
    assert 84 * 84 <= stored / 1000 < 7100


def test_only_the_filled_part_is_saved_and_without_a_copy(tmp_path):
    buffer = ReplayBuffer(50_000, 2, CPU)
    fill(buffer, [[0, 0]] * 20)
    state = buffer.state_dict()
    torch.save(state, tmp_path / "buffer.pt")
    assert (tmp_path / "buffer.pt").stat().st_size < 42 * 84 * 84
    assert state["frames"][0].data_ptr() == buffer.frames.data_ptr()


def test_a_buffer_of_several_chunks_is_restored(tmp_path):
    saved, restored = ReplayBuffer(12_000, 3, CPU), ReplayBuffer(12_000, 3, CPU)
    saved.frames[:] = torch.arange(12_000).view(-1, 3, 1, 1) % 251
    saved.steps["action"], saved.count = np.arange(12_000).reshape(-1, 3), 5000
    torch.save(saved.state_dict(), tmp_path / "buffer.pt")
    restored.load_state_dict(torch.load(tmp_path / "buffer.pt", weights_only=True))
    assert torch.equal(restored.frames, saved.frames)
    assert (restored.steps == saved.steps).all()
    assert restored.count == 5000


def test_a_small_gpu_leaves_the_buffer_on_the_host(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (2e9, 4e9))
    assert ReplayBuffer(100_000, 1, torch.device("cuda")).frames.is_cpu
    assert capsys.readouterr().out.count("host memory") == 1
