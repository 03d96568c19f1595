"""PQN's targets."""

import numpy as np
import pytest
import torch
from support import train

import pqn_atari as pqn

REWARDS, NEXT_VALUES = [1.0, 0.0, 2.0, -1.0], [4.0, 8.0, 2.0, 6.0]


def returns(rewards=REWARDS, terminal=None, cut=None, q_lambda=0.25):
    arrays = (rewards, NEXT_VALUES, np.arange(4) == terminal, np.arange(4) == cut)
    args = pqn.Args(gamma=0.5, q_lambda=q_lambda)
    return pqn.q_lambda_returns(*(np.array(array)[:, None] for array in arrays), args)[:, 0].tolist()


def test_worked_case():
    # G3 = -1 + 6/2, G2 = 2 + (G3/4 + 1.5)/2, G1 = (G2/4 + 6)/2, G0 = 1 + (G1/4 + 3)/2
    assert returns() == [2.921875, 3.375, 3.0, 2.0]


def test_a_terminal_stops_the_trace_and_the_bootstrap():
    assert returns(terminal=1) == [2.5, 0.0, 3.0, 2.0]
    assert returns(terminal=3)[3] == -1.0
    assert returns(terminal=1, cut=1) == returns(terminal=1)
    assert returns([1.0, 0.0, 50.0, 70.0], terminal=1)[:2] == [2.5, 0.0]


def test_a_time_limit_stops_the_trace_but_bootstraps():
    assert returns(cut=1) == [3.0, 4.0, 3.0, 2.0]


def test_lambda_zero_is_one_step_td():
    assert returns(q_lambda=0) == [3.0, 4.0, 3.0, 2.0]


@pytest.mark.parametrize("anneal, expected", [(True, [1, 0.75, 0.5, 0.25]), (False, [1, 1, 1, 1])])
def test_learning_rate_and_clipping(monkeypatch, anneal, expected):
    seen, step = [], torch.optim.RAdam.step

    def spy(self):
        (group,) = self.param_groups
        seen.append(float(group["lr"]) / 1e-3)
        assert torch.cat([value.grad.flatten() for value in group["params"]]).norm() == pytest.approx(0.01, rel=1e-2)
        return step(self)

    monkeypatch.setattr(torch.optim.RAdam, "step", spy)
    train(pqn, "run", total_timesteps=35, learning_rate=1e-3, anneal_lr=anneal, max_grad_norm=0.01, update_epochs=2)
    assert seen == pytest.approx(np.repeat(expected, 4))
