"""A researcher's edits work, or are refused at the start with their cause."""

from pathlib import Path

import pytest
import torch
from support import assert_a_pause_changes_nothing, config, edited, games, same_weights, scalars, train, weights

import dqn_atari
import pqn_atari

PROTOCOL = "        env = AtariProtocol("
OUTSIDE = "        if capture_video and idx == 0:\n"
SET_UP = "    exploration_steps = "
STORE = "            rb.add(observations, actions, rewards, terminations, truncations)\n"

# Every way of holding state here changes what the agent learns from.
WRAPPERS = """
        class Noisy(gym.Wrapper):
            def __init__(self, env):
                super().__init__(env)
                self.own = np.random.default_rng(seed)
                self.recent = deque(maxlen=3)
                self.steps = 0
                self.previous = None

            def step(self, action):
                self.steps += 1
                action = self.action_space.sample() if self.steps % 5 == 0 else action
                obs, reward, *rest = self.env.step(action)
                obs = obs ^ np.uint8(self.own.integers(64))
                self.recent.append(np.float32(self.np_random.random()))
                reward += sum(self.recent) + random.random() + np.random.rand() + torch.rand(1).item()
                reward += 0 if self.previous is None else self.previous.mean() / 255
                self.previous = obs
                return obs, reward, *rest

        env = Noisy(env)
"""

PARTS = """
    recent = deque(maxlen=4)
    total = torch.zeros(())
    counts = np.zeros(4)
    frames = []
    notes = {"steps": 0, "games": []}
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
    parts |= dict(recent=recent, total=total, counts=counts, frames=frames, notes=notes, scheduler=scheduler)
"""
USE_PARTS = """
            recent.append((actions, rewards[0]))
            total += torch.rand(()) / 100
            counts[actions] += 1
            frames.append(obs[0, 0, ::9, ::9])
            notes["steps"] += 1
            notes["games"].append((global_step, ""))
            if run.losses is not None:
                scheduler.step()
            rewards += sum(taken[0] for taken, _ in recent) + total.item() + counts.std() + np.mean(frames) / 255
            rewards += (notes["steps"] + notes["games"][0][0]) / 100
"""


def assert_refused_at_the_start(script, cause, **flags):
    with pytest.raises(SystemExit, match=cause):
        train(script, "run", **flags)
    assert not Path("run/config.json").exists()


@pytest.mark.parametrize("num_envs", [1, 2])
def test_a_wrapper_inside_the_protocol_is_refused(num_envs):
    inside = "        env = gym.wrappers.TransformReward(env, lambda reward: -reward)\n"
    script = edited(dqn_atari, "variant", (PROTOCOL, inside + PROTOCOL))
    assert_refused_at_the_start(script, "put TransformReward after AtariProtocol", num_envs=num_envs)


def test_the_full_action_set_is_played():
    env = dqn_atari.make_env("BreakoutNoFrameskip-v4", 0, 0, False, "", full_action_space=True)()
    paddles = []
    for action in (3, 4, 17):  # in the full set: RIGHT, LEFT, DOWNLEFTFIRE
        env.reset(seed=0)
        env.step(action)
        paddles.append(env.ale.getRAM()[72])
    assert paddles[0] > paddles[1] == paddles[2]


@pytest.mark.parametrize("parent, num_envs", [(dqn_atari, 1), (pqn_atari, 2)], ids=["dqn", "pqn"])
def test_wrappers_with_state_of_their_own_continue_exactly(parent, num_envs):
    script = edited(parent, "variant", (OUTSIDE, WRAPPERS + OUTSIDE))
    flags = dict(num_envs=num_envs, total_timesteps=64, batch_size=24)  # large batches, which meet the restored frame
    unbroken = assert_a_pause_changes_nothing(script, stop_at=42, **flags)
    assert not same_weights(unbroken, train(parent, "plain", **flags))


def test_a_run_does_not_continue_under_other_wrappers():
    train(edited(dqn_atari, "variant", (OUTSIDE, WRAPPERS + OUTSIDE)), "run", stop_at=8)
    with pytest.raises(SystemExit, match=r"started with the wrappers \['Noisy'\], and now has \[\]"):
        train(edited(dqn_atari, "variant"), "run", accept_code_change=True)


def test_containers_tensors_arrays_and_a_scheduler_continue_exactly():
    assert_a_pause_changes_nothing(edited(dqn_atari, "variant", (SET_UP, PARTS + SET_UP), (STORE, USE_PARTS + STORE)))


@pytest.mark.parametrize(
    "value, cause",
    [
        ("0", "int cannot be restored in place"),
        ("[nn.Linear(1, 1)]", "a Linear is not plain data"),
        ("list(q_network.parameters())", "a Parameter is not plain data"),
        ("type('Stats', (), {'state_dict': lambda _: np.zeros(3)})()", "more than tensors and plain Python values"),
        ("type('Tally', (), {})()", "a Tally is not plain data.*state_dict"),
        ("random.Random()", "a Random is not plain data"),
    ],
)
def test_a_part_that_cannot_be_saved_is_refused(value, cause):
    script = edited(dqn_atari, "variant", (SET_UP, f'    parts["extra"] = {value}\n{SET_UP}'))
    assert_refused_at_the_start(script, f"cannot hold the part 'extra'.*{cause}")


@pytest.mark.parametrize(
    "old, new, cause",
    [
        (
            OUTSIDE,
            "        env = gym.wrappers.NormalizeReward(env)\n" + OUTSIDE,
            "'return_rms' of the wrapper NormalizeReward",
        ),
        (OUTSIDE, "        env = gym.wrappers.TransformReward(env, lambda r: r)\n" + OUTSIDE, "'func' of .* TransformReward"),
        (SET_UP, f"    envs = gym.wrappers.vector.NormalizeReward(envs)\n{SET_UP}", "NormalizeReward; wrap the single"),
        ("repeat_action_probability=0.0", "repeat_action_probability=0.25", "ALE's own sticky actions"),
    ],
)
def test_an_environment_that_cannot_be_saved_is_refused(old, new, cause):
    assert_refused_at_the_start(edited(dqn_atari, "variant", (old, new)), cause)


def test_a_wrapper_in_an_emulators_process_is_refused_by_name():
    script = edited(dqn_atari, "variant", (OUTSIDE, "        env = gym.wrappers.NormalizeReward(env)\n" + OUTSIDE))
    assert_refused_at_the_start(script, "'return_rms' of the wrapper NormalizeReward", num_envs=2)


def with_part(set_up, use, *more):
    return edited(dqn_atari, "variant", (SET_UP, f"    {set_up}\n{SET_UP}"), (STORE, f"            {use}\n{STORE}"), *more)


@pytest.mark.parametrize("holder", ['{"total": total}', '{"a": {"b": [1, total]}}', "deque([total])"])
def test_a_tensor_in_a_container_is_restored_in_place(holder):
    set_up = f'total = torch.zeros(()); parts["extra"] = {holder}'
    assert_a_pause_changes_nothing(with_part(set_up, "rewards += total.add_(0.01).item()"))


def test_a_placeholder_that_filled_a_list_is_not_restored_over_itself():
    set_up = 'ring = [torch.zeros(())] * 5; parts["ring"] = ring'
    use = "ring[global_step % 5] = torch.rand(()); rewards += sum(ring).item()"
    assert_a_pause_changes_nothing(with_part(set_up, use), stop_at=48, total_timesteps=80, batch_size=24)


def test_a_parameter_of_its_own_continues_exactly():
    set_up = 'bias = nn.Parameter(torch.zeros(())); parts["bias"] = bias; optimizer.add_param_group({"params": [bias]})'
    assert_a_pause_changes_nothing(with_part(set_up, "pass", ("mse_loss(q_values,", "mse_loss(q_values + bias,")))


def test_adams_moments_take_the_layout_of_their_parameters():
    """Scrambled moments move some weights by a hundred times the rounding."""
    train(edited(dqn_atari, "variant"), "run", stop_at=96)
    plain_layout = edited(dqn_atari, "variant", (", memory_format=torch.channels_last", ""))
    continued = train(plain_layout, "run", accept_code_change=True)
    torch.testing.assert_close(weights(continued), weights(train(dqn_atari, "unbroken")), rtol=0, atol=1e-5)


def test_a_target_takes_the_newest_buffers(replay_script):
    norm = "            nn.BatchNorm2d(64),\n            nn.Dropout(),\n            nn.Flatten(),\n"
    script = edited(replay_script, "variant", ("            nn.Flatten(),\n", norm))
    assert_a_pause_changes_nothing(script, stop_at=70, total_timesteps=128, save_every=32)
    earlier, latest = (torch.load(f"unbroken/snapshots/step_{step:09d}.pt") for step in (96, 128))
    names = [name for name in latest["q_network"] if "running" in name or "tracked" in name]
    assert len(names) == 3
    for name in names:
        assert not torch.equal(latest["q_network"][name], earlier["q_network"][name])
        assert torch.equal(latest["target_network"][name], latest["q_network"][name])
        if "averaged_network" in latest:  # stored at steps 64, 96 and 128
            ring = latest["averaged_network"][f"copies.{name}"]
            assert torch.equal(ring[1], earlier["q_network"][name])
            assert torch.equal(ring[2], latest["q_network"][name])


@pytest.mark.parametrize("name", ["games", "losses", "global_step", "args", "wrappers", "device"])
def test_a_part_cannot_take_a_name_that_the_checkpoint_uses(name):
    assert_refused_at_the_start(
        with_part(f'parts["{name}"] = [0]', "pass"), f"part '{name}': it has one of its own by that name"
    )


def test_tuple_and_path_flags_are_recorded_and_compared():
    flags = '    betas: tuple[float, float] = (0.9, 0.999)\n    notes: Path = Path("a/notes.txt")\n    tau: float'
    script = edited(dqn_atari, "variant", ("    tau: float", flags))
    recorded = config(assert_a_pause_changes_nothing(script, stop_at=8, total_timesteps=16))["args"]
    assert (recorded["betas"], recorded["notes"]) == ([0.9, 0.999], "a/notes.txt")
    with pytest.raises(SystemExit, match=r"--betas \[0.9, 0.999\] \(now \[0.5, 0.999\]\)"):
        script.train(script.Args(**recorded | {"betas": (0.5, 0.999)}))


def test_update_may_return_further_values():
    more = ("[loss, q_values.mean()]", "[loss, q_values.mean(), td_target.max() + 7]")
    ours, plain = (
        train(edited(dqn_atari, "variant", more), "run", total_timesteps=256),
        train(dqn_atari, "plain", total_timesteps=256),
    )
    assert games(ours)
    assert (ours / "episodes.csv").read_bytes() == (plain / "episodes.csv").read_bytes()
    assert scalars(ours, "losses/q_values") == scalars(plain, "losses/q_values")


def test_a_snapshot_holds_copies_of_the_weights_under_any_name_and_no_other_list():
    set_up = 'parts |= dict(past=deque([copy.deepcopy(q_network.state_dict())]), log=[{"step": 1}])'
    train(with_part(set_up, "pass"), "run", total_timesteps=4, save_every=4)
    snapshot = torch.load("run/snapshots/step_000000004.pt")
    assert "past" in snapshot
    assert "log" not in snapshot
    assert snapshot["games"] == 0
