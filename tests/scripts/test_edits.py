"""A researcher's edits work, or are refused at the start with their cause."""

from pathlib import Path

import ale_py
import pytest
import torch
from support import assert_a_pause_changes_nothing, config, edited, games, same_weights, scalars, train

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
                self.generators = SimpleNamespace(new=np.random.default_rng(seed), old=np.random.RandomState(seed))
                self.python = random.Random(seed)
                self.torch = torch.Generator().manual_seed(seed)
                self.recent = deque(maxlen=3)
                self.steps = 0
                self.previous = None

            def step(self, action):
                self.steps += 1
                action = self.action_space.sample() if self.steps % 5 == 0 else action
                obs, reward, *rest = self.env.step(action)
                obs = obs ^ np.uint8(self.generators.new.integers(64))
                self.recent.append(np.float32(self.generators.old.rand() + self.python.random()))
                reward += sum(self.recent) + random.random() + np.random.rand() + torch.rand(1, generator=self.torch).item()
                reward += 0 if self.previous is None else self.previous.mean() / 255
                self.previous = obs
                return obs, reward, *rest

        from types import SimpleNamespace
        hidden = np.random.default_rng(seed)
        env = gym.wrappers.TransformReward(Noisy(env), lambda reward: reward + hidden.normal())
        env = gym.wrappers.NormalizeReward(env)
"""

PARTS = """
    recent = deque(maxlen=4)
    total = torch.zeros(())
    counts = np.zeros(4)
    frames = []
    notes = {"steps": 0, "games": [], "seen": set()}
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
    parts |= dict(recent=recent, total=total, counts=counts, frames=frames, notes=notes, scheduler=scheduler)
"""
USE_PARTS = """
            recent.append((actions, rewards[0]))
            total += torch.rand(()) / 100
            counts[actions] += 1
            frames.append(obs[0, 0, ::9, ::9])
            notes["steps"] += 1
            notes["games"].append(Game(global_step, 0.5, 1, ""))
            notes["seen"].add(global_step % 150)
            if run.losses is not None:
                scheduler.step()
            rewards += sum(taken[0] for taken, _ in recent) + total.item() + counts.std() + np.mean(frames) / 255
            rewards += (notes["steps"] + notes["games"][0].global_step + len(notes["seen"])) / 100
"""


def assert_refused_at_the_start(script, cause, **flags):
    with pytest.raises(SystemExit, match=cause):
        train(script, "run", **flags)
    assert not Path("run/config.json").exists()


@pytest.mark.parametrize("num_envs", [1, 2])
def test_a_wrapper_inside_the_protocol_is_refused(num_envs):
    inside = "        env = gym.wrappers.TransformReward(env, lambda reward: -reward)\n"
    script = edited(dqn_atari, "variant", (PROTOCOL, inside + PROTOCOL))
    assert_refused_at_the_start(script, "TransformReward would have no effect.*after AtariProtocol", num_envs=num_envs)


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
    train(
        edited(dqn_atari, "variant", (OUTSIDE, "        env = gym.wrappers.NormalizeReward(env)\n" + OUTSIDE)),
        "run",
        stop_at=8,
    )
    with pytest.raises(SystemExit, match=r"started with the wrappers \['NormalizeReward'\], and now has \[\]"):
        train(edited(dqn_atari, "variant"), "run")


def test_containers_tensors_arrays_and_a_scheduler_continue_exactly():
    assert_a_pause_changes_nothing(edited(dqn_atari, "variant", (SET_UP, PARTS + SET_UP), (STORE, USE_PARTS + STORE)))


@pytest.mark.parametrize(
    "value, cause",
    [
        ("0", "int cannot be restored in place"),
        ("[nn.Linear(1, 1)]", "no Linear"),
        ("list(q_network.parameters())", "a parameter must be in a module"),
        ("type('Stats', (), {'state_dict': lambda _: np.zeros(3)})()", "more than tensors and plain Python values"),
        ("iter([])", "list_iterator cannot be read"),
    ],
)
def test_a_part_that_cannot_be_saved_is_refused(value, cause):
    script = edited(dqn_atari, "variant", (SET_UP, f'    parts["extra"] = {value}\n{SET_UP}'))
    assert_refused_at_the_start(script, f"cannot hold 'extra'.*{cause}")


@pytest.mark.parametrize(
    "old, new, cause",
    [
        (OUTSIDE, "        env = gym.Wrapper(env)\n        env.noise = iter([1])\n" + OUTSIDE, "'wrappers'.*list_iterator"),
        (SET_UP, f"    envs = gym.wrappers.vector.NormalizeReward(envs)\n{SET_UP}", "NormalizeReward; wrap the single"),
        ("repeat_action_probability=0.0", "repeat_action_probability=0.25", "ALE's own sticky actions"),
    ],
)
def test_an_environment_that_cannot_be_saved_is_refused(old, new, cause):
    assert_refused_at_the_start(edited(dqn_atari, "variant", (old, new)), cause)


def test_an_ale_py_that_cannot_save_its_emulator_is_refused(monkeypatch):
    monkeypatch.setattr(ale_py.ALEState, "serialize", lambda _: b"\xf7".decode())  # as in ale-py 0.11
    assert_refused_at_the_start(dqn_atari, "needs ale-py 0.12 or later")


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


LAZY = """class Tally:
    def __init__(self):
        self.count = 0
        self.rng = np.random.default_rng(0)


class Lazy(gym.Wrapper):
    def __init__(self, env=None):
        if env:
            super().__init__(env)
        self.tally = None

    def bonus(self):
        self.tally = self.tally or Tally()
        self.tally.count += 1
        return self.tally.count / 50 + self.tally.rng.random()

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs, reward + self.bonus(), *rest


class Holder:
    __init__, bonus = Lazy.__init__, Lazy.bonus


def train("""


def test_an_attribute_that_starts_as_none_is_made_anew():
    more = ("def train(", LAZY), (OUTSIDE, "        env = Lazy(env)\n" + OUTSIDE)
    assert_a_pause_changes_nothing(with_part('parts["holder"] = Holder()', 'rewards += parts["holder"].bonus()', *more))


def test_an_attribute_that_cannot_be_made_anew_is_named():
    script = with_part('parts["holder"] = Holder()', 'parts["holder"].tally = nn.Linear(1, 1)', ("def train(", LAZY))
    train(script, "run", stop_at=2)
    with pytest.raises(SystemExit, match="'holder'.*'tally' starts as None, and a Linear cannot be made anew"):
        train(script, "run")


@pytest.mark.parametrize("name", ["games", "losses", "global_step", "args", "wrappers", "device"])
def test_a_part_cannot_take_a_name_that_the_checkpoint_uses(name):
    assert_refused_at_the_start(with_part(f'parts["{name}"] = [0]', "pass"), f"its own '{name}'; give that part another name")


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
    assert games(ours) and (ours / "episodes.csv").read_bytes() == (plain / "episodes.csv").read_bytes()
    assert scalars(ours, "losses/q_values") == scalars(plain, "losses/q_values")


def test_a_snapshot_holds_copies_of_the_weights_under_any_name_and_no_other_list():
    set_up = 'parts |= dict(past=deque([copy.deepcopy(q_network.state_dict())]), log=[{"step": 1}])'
    train(with_part(set_up, "pass"), "run", total_timesteps=4, save_every=4)
    snapshot = torch.load("run/snapshots/step_000000004.pt")
    assert "past" in snapshot and "log" not in snapshot and snapshot["games"] == 0
