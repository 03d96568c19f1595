import re
import subprocess
from pathlib import Path

import pytest
import torch
import tyro
from support import SCRIPTS, command, config, contents, small_flags, train

import dqn_atari

NAN, INF = float("nan"), float("inf")
BAD = {
    "env_id": ["CartPole-v1", "Pong-v4", ""],
    "exp_name": ["", "a/b"],
    "seed": [-1, 2**70],
    "total_timesteps": [0],
    "num_envs": [0],
    "stop_at": [0],
    "save_every": [0, -5],
    "learning_rate": [NAN, INF, 0, -1],
    "checkpoint_minutes": [0, NAN],
    "gamma": [1.5, -0.1, NAN],
    "start_e": [2],
    "end_e": [-1],
    "exploration_fraction": [-1, NAN],
    "buffer_size": [0, 7, 10**12],
    "batch_size": [0],
    "learning_starts": [-1],
    "train_frequency": [0],
    "target_network_frequency": [0],
    "tau": [0, 1.1],
    "memory_size": [0],
    "sensitivity_samples": [0],
    "recency_prior": [-1, NAN, INF],
    "num_steps": [0],
    "num_minibatches": [0, 3],
    "update_epochs": [0],
    "max_grad_norm": [0, NAN],
    "q_lambda": [1.1],
}


@pytest.mark.parametrize(
    "script, name",
    [(script, name) for script in SCRIPTS for name in BAD if hasattr(script.Args, name)],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_bad_value_is_named_and_leaves_no_folder(script, name):
    for value in BAD[name]:
        with pytest.raises(SystemExit, match=f"error: --{name.replace('_', '-')} "):
            script.train(script.Args(**small_flags(script, "run", **{name: value})))
    assert not list(Path().iterdir())


def test_a_mistyped_game_gets_one_line_with_the_nearest_name():
    result = subprocess.run(command(dqn_atari, "run", env_id="BrekoutNoFrameskip-v4"), capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert "BreakoutNoFrameskip-v4" in result.stderr


@pytest.mark.parametrize(
    "typed, hint",
    [
        ("Breakout", "(nearest: BreakoutNoFrameskip-v4)"),
        ("breakout-v5", "(nearest: BreakoutNoFrameskip-v4)"),
        ("Breakout-v4", "(nearest: BreakoutNoFrameskip-v4)"),
        ("PongDeterministic-v4", "(nearest: PongNoFrameskip-v4)"),
        ("ALE/Brekout-v5", "(nearest: ALE/Breakout-v5)"),
        ("CartPole-v1", "is not accepted: only Atari games are supported"),
    ],
)
def test_a_hint_never_turns_sticky_actions_on_in_silence(typed, hint):
    with pytest.raises(SystemExit, match=re.escape(hint)):
        dqn_atari.check_args(dqn_atari.Args(env_id=typed))


@pytest.mark.parametrize(
    "name", ["episodes.csv", "dqn_atari.cleanrl_model", "events.out.tfevents.1", "snapshots/a", "config.json", "checkpoint.pt"]
)
def test_somebody_elses_folder_is_refused_untouched(name):
    path = Path("theirs", name)
    path.parent.mkdir(parents=True)
    path.write_text('{"format_version": 1}')
    with pytest.raises(SystemExit, match=name):
        train(dqn_atari, "theirs")
    assert contents("theirs") == {path: b'{"format_version": 1}'}


def test_other_files_in_the_folder_are_left_alone():
    Path("run").mkdir()
    Path("run/train.log").write_text("a sweep's")
    assert config(train(dqn_atari, "run", total_timesteps=8))["finished"]
    assert Path("run/train.log").read_text() == "a sweep's"


def test_a_run_that_never_learns_gets_a_warning(replay_script, capsys):
    replay_script.check_args(replay_script.Args(total_timesteps=80_000))
    assert "warning" in capsys.readouterr().err
    replay_script.check_args(replay_script.Args())
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    "flags, floor",
    [
        (dict(total_timesteps=500_000), "50,000"),
        (dict(total_timesteps=800_000), "80,000"),
        (dict(total_timesteps=800_100), None),
        (dict(total_timesteps=500_000, learning_starts=4000), None),
        (dict(total_timesteps=500_000, start_e=0.1, end_e=0.1), None),  # there is no schedule
        (dict(total_timesteps=500_000, exploration_fraction=0.0), None),
    ],
)
def test_an_epsilon_that_ends_before_learning_starts_gets_a_warning(replay_script, flags, floor, capsys):
    replay_script.check_args(replay_script.Args(**flags))
    warning = capsys.readouterr().err
    if floor is None:
        assert not warning
    else:
        assert re.fullmatch(rf"warning: .* at step {floor}, .*--exploration-fraction.*--learning-starts.*\n", warning)


@pytest.mark.parametrize(
    "words, expected",
    [
        ("--episodic_life=False", dict(episodic_life=False)),
        ("--episodic-life false --seed 3", dict(episodic_life=False, seed=3)),
        ("--track True --cuda=FALSE", dict(track=True, cuda=False)),
        ("--track --no-cuda --capture_video", dict(track=True, cuda=False, capture_video=True)),
        ("--track --no-track", dict(track=False)),
        ("--exp-name True --run_dir=a_b=False", dict(exp_name="True", run_dir="a_b=False")),
    ],
)
def test_a_switch_takes_true_or_false(words, expected):
    args = tyro.cli(dqn_atari.Args, args=dqn_atari.with_plain_switches(words.split()))
    assert args == dqn_atari.Args(**expected)


@pytest.mark.parametrize("words", ["--track=maybe", "--track="])
def test_a_switch_with_another_value_is_named(words):
    with pytest.raises(SystemExit, match="error: --track must be True or False"):
        dqn_atari.with_plain_switches(words.split())


def test_the_command_line_takes_a_switch_as_a_wandb_agent_writes_it():
    subprocess.run([*command(dqn_atari, "run", total_timesteps=8), "--episodic_life=False"], check=True)
    assert config("run")["args"]["episodic_life"] is False


def test_learning_may_start_at_once():
    assert train(dqn_atari, "run", learning_starts=0, train_frequency=1, total_timesteps=8).exists()


def test_a_run_dir_that_is_a_file_is_refused():
    Path("run").write_text("notes")
    with pytest.raises(SystemExit, match="cannot use --run-dir"):
        train(dqn_atari, "run")
    assert Path("run").read_text() == "notes"


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(script, monkeypatch):
    due = script.Run.checkpoint_if_due

    def save_at_56_then_diverge(run):
        run.args.checkpoint_minutes = 1e-9 if run.global_step in (56, 72) else 30
        due(run)
        if run.global_step == 56:
            run.parts["q_network"].network[-1].bias.data.fill_(1e30)  # finite, but its square is not

    monkeypatch.setattr(script.Run, "checkpoint_if_due", save_at_56_then_diverge)
    with pytest.raises(SystemExit, match="non-finite"):
        train(script, "run")
    checkpoint = torch.load("run/checkpoint.pt", weights_only=True)
    assert checkpoint["global_step"] == 56
    assert all(value.abs().max() < 10 for value in checkpoint["q_network"].values())
    assert not list(Path("run").glob("*.cleanrl_model"))


def test_a_float_for_a_count_is_refused_before_the_run_begins():
    with pytest.raises(SystemExit, match="--total-timesteps must be an int, written as in 400_000"):
        dqn_atari.train(dqn_atari.Args(total_timesteps=4e5, cuda=False))
    assert not list(Path().iterdir())


def test_a_script_in_a_notebooks_cell_says_what_works():
    with pytest.raises(SystemExit, match="%%writefile"):
        exec(Path(dqn_atari.__file__).read_text(), {"__name__": "__main__"})
