"""--stop-at, --save-every, --load-model and the final model."""

from pathlib import Path

import pytest
import torch
from support import config, edited, games, same_weights, train, weights

import averaged_dqn_atari
import dqn_atari
import dqn_atari_layernorm
import mm_dqn_atari
import pqn_atari


def snapshots(run):
    return [torch.load(path, weights_only=True) for path in sorted(Path(run).glob("snapshots/*"))]


def equal(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def test_pauses_and_snapshots_change_no_result(distinct_script):
    script = distinct_script
    flags = dict(total_timesteps=104)
    paused = train(script, "run", stop_at=61, save_every=32, **flags)
    reached = 64 if script is pqn_atari else 61  # its rollouts are of 8 steps
    assert torch.load(paused / "checkpoint.pt")["global_step"] == reached
    assert [config(paused)[key] for key in ("paused", "finished", "global_step")] == [True, False, reached]
    before = (paused / "checkpoint.pt").stat().st_mtime_ns
    assert config(train(script, "run", stop_at=40, **flags))["global_step"] == reached  # already past it
    assert (paused / "checkpoint.pt").stat().st_mtime_ns == before

    run, unbroken = train(script, "run", stop_at=104, save_every=32, **flags), train(script, "unbroken", **flags)
    assert same_weights(run, unbroken)
    assert games(run) == games(unbroken)
    assert [config(run)[key] for key in ("paused", "finished", "games")] == [False, True, len(games(run))]

    saved = snapshots(run)
    assert [snapshot["global_step"] for snapshot in saved] == [32, 64, 96, 104]
    assert equal(saved[-1]["q_network"], weights(run))
    networks = {"q_network", "target_network"}
    own = {pqn_atari: {"q_network"}, mm_dqn_atari: networks | {"memory"}, averaged_dqn_atari: networks | {"averaged_network"}}
    assert saved[-1].keys() - config(run).keys() == own.get(script, networks)
    if script is dqn_atari:  # the target was copied at step 96
        assert equal(saved[3]["target_network"], saved[2]["q_network"])
    if script is mm_dqn_atari:
        assert [len(snapshot["memory"]) for snapshot in saved] == [0, 1, 2, 2]


def test_several_environments_save_at_the_first_step_past_each_multiple():
    run = train(dqn_atari, "run", num_envs=3, total_timesteps=30, save_every=10)
    assert [snapshot["global_step"] for snapshot in snapshots(run)] == [12, 21, 30]


def test_a_stop_past_pqns_last_rollout_finishes():
    assert config(train(pqn_atari, "run", total_timesteps=20, stop_at=15))["finished"]


def test_the_weights_are_kept_unless_that_is_declined(script):
    assert script.Args().save_model
    assert not list(train(script, "run", total_timesteps=8, save_model=False).glob("*.cleanrl_model"))


def test_a_new_run_starts_from_saved_weights(script):
    source = train(dqn_atari if script is dqn_atari else dqn_atari_layernorm, "source", total_timesteps=40, seed=5)
    (model,) = source.glob("*.cleanrl_model")
    expected = weights(source)
    flags = dict(load_model=str(model), total_timesteps=16, learning_rate=1e-30)
    (saved,) = snapshots(train(script, "run", stop_at=8, save_every=8, **flags))
    for name in {"q_network", "target_network"} & saved.keys():
        torch.testing.assert_close(dict(saved[name]), expected, rtol=0, atol=1e-20)
    if script is averaged_dqn_atari:
        assert torch.equal(saved["averaged_network"]["copies.network.13.bias"][0], expected["network.13.bias"])
    model.unlink()  # a continued run has no use for it
    assert config(train(script, "run", **flags))["finished"]


def test_weights_that_do_not_fit_are_refused_by_name():
    source = train(dqn_atari, "source", stop_at=8, save_every=8)
    (snapshot,) = source.glob("snapshots/*")
    cases = {
        r"(?s)do not fit.*network.9.bias.*\[4\].*\[6\]": (dqn_atari, snapshot, "PongNoFrameskip-v4"),
        "(?s)do not fit.*network.1.weight": (mm_dqn_atari, source / "checkpoint.pt", "BreakoutNoFrameskip-v4"),
        "No such file.*nowhere": (dqn_atari, "nowhere", "BreakoutNoFrameskip-v4"),
        "episodes.csv is damaged or not from": (dqn_atari, source / "episodes.csv", "BreakoutNoFrameskip-v4"),
    }
    for cause, (script, path, env_id) in cases.items():
        with pytest.raises(SystemExit, match=cause):
            train(script, "run", load_model=str(path), env_id=env_id)
    assert not Path("run/config.json").exists()
    with pytest.raises(SystemExit, match="started with --load-model None"):
        train(dqn_atari, source, load_model=str(snapshot))


def test_a_network_that_cannot_be_probed_is_saved_with_a_warning(capsys):
    forward = "    def forward(self, frames: Tensor) -> Tensor:\n"
    script = edited(dqn_atari, "variant", (forward, f"{forward}        assert self.training, 'only in training'\n"))
    run = train(script, "run", total_timesteps=8)
    assert "probe" not in weights(run)._metadata["__run__"]
    assert "no Q-values by which the tools could verify it: AssertionError('only in training')" in capsys.readouterr().err
