"""Which edits to a script leave the rule of its target known."""

import tarfile
from pathlib import Path

import pytest
from support import ROOT

from mmdqn_tools.diagnose._rules import digest, kind_of, rule_in

KINDS = {"dqn_atari": "copy", "dqn_atari_layernorm": "copy", "averaged_dqn_atari": "average", "mm_dqn_atari": "merge"}
LEARN = "run.losses = update(*data)"
IN_THE_LOOP = f"{LEARN}\n{' ' * 24}"
EACH_STEP = "for step in range(global_step + 1, global_step + args.num_envs + 1):"


def test_todays_rules_are_known():
    rules = {name: rule_in((ROOT / f"{name}.py").read_bytes()) for name in KINDS}
    unknown = {digest(rule): KINDS[name] for name, rule in rules.items() if kind_of(rule) != KINDS[name]}
    assert not unknown, f"if these rules still act as they did, add {unknown} to KNOWN in mmdqn_tools/diagnose/_rules.py"


def test_the_rules_of_earlier_releases_are_known():
    with tarfile.open(Path(__file__).with_name("earlier_scripts.tar.xz")) as archive:
        found = [(Path(file.name).stem, archive.extractfile(file).read()) for file in archive if file.isfile()]
    assert len(found) == 6 and all(kind_of(rule_in(source)) == KINDS[name] for name, source in found)


def kind_after(name, old, new):
    text = (ROOT / f"{name}.py").read_text()
    assert text.count(old) == 1
    return kind_of(rule_in(text.replace(old, new).encode()))


@pytest.mark.parametrize(
    "old, new",
    [
        (LEARN, IN_THE_LOOP + "writer.add_scalar('mine', 1, step)  # a comment"),
        (LEARN, IN_THE_LOOP + "parts['counts'].append(step)"),
        ("target_network(next_observations).amax(dim=1)", "target_network(next_observations).gather(1, best)"),
        ("target_network(next_observations)", "target_network.forward(next_observations)"),
        ("optimizer=optimizer, rb=rb", "optimizer=optimizer, mine=[], rb=rb"),
        ("step % args.train_frequency == 0", "step % 2 == 0"),
        ("run.checkpoint_if_due()", "if not run.stop_signal: continue"),
        ("W_k = mean_i", "In other words"),
    ],
)
def test_other_edits_leave_it_known(old, new):
    assert kind_after("mm_dqn_atari", old, new) == "merge"


@pytest.mark.parametrize(
    "name, old, new",
    [
        ("dqn_atari", "step % args.target_network_frequency == 0", "True"),
        ("dqn_atari", "step > args.learning_starts and", "step > 2 * args.learning_starts and"),
        ("dqn_atari", LEARN, IN_THE_LOOP + "update_target()"),
        ("dqn_atari", LEARN, IN_THE_LOOP + "continue"),
        ("dqn_atari", LEARN, IN_THE_LOOP + "args.tau *= 0.99"),
        ("dqn_atari", LEARN, IN_THE_LOOP + "target_network.load_state_dict(q_network.state_dict())"),
        ("dqn_atari", LEARN, IN_THE_LOOP + "soften(parts['target_network'])"),
        ("dqn_atari", EACH_STEP, "for step in [global_step // 4]:"),
        ("dqn_atari", "optimizer.step()", "for p in target_network.parameters(): p.mul_(0.9)"),
        ("dqn_atari", "target_network(next_observations)", "q_network(next_observations)"),
        ("averaged_dqn_atari", "ring[slot] = parameter", "ring[0] = parameter"),
        ("averaged_dqn_atari", "averaged_network(next_observations)", "target_network(next_observations)"),
        ("mm_dqn_atari", "addcmul_(gradients, gradients)", "add_(gradients.abs())"),
        ("mm_dqn_atari", "stacked[:-1] / total", "stacked[:-1] / total / 2"),
        ("mm_dqn_atari", LEARN, IN_THE_LOOP + "memory.clear()"),
        ("mm_dqn_atari", "def train(", "from mine import older_shares\ndef train("),
    ],
)
def test_an_edit_to_the_rule_or_its_schedule_does_not(name, old, new):
    assert kind_after(name, old, new) is None
