"""Which edits to a script leave the rule of its target known."""

import tarfile
from pathlib import Path

import pytest
from support import ROOT

from mmdqn_tools.diagnose._rules import digest, kind_of, rule_in

KINDS = {"dqn_atari": "copy", "dqn_atari_layernorm": "copy", "averaged_dqn_atari": "average", "mm_dqn_atari": "merge"}
with tarfile.open(Path(__file__).with_name("earlier_scripts.tar.xz")) as archive:
    RELEASED = {file.name: archive.extractfile(file).read() for file in archive if file.isfile()}
LEARN = "run.losses = update(*data)"
IN_THE_LOOP = f"{LEARN}\n{' ' * 24}"
EACH_PASS = "for global_step in range(run.global_step, run.stop_step, args.num_envs):"
HAS_BEGUN = "if step > args.learning_starts and rb.can_sample():"
IS_DUE = "step % args.target_network_frequency == 0"
EACH_STEP = "for step in range(global_step + 1, global_step + args.num_envs + 1):"


def test_todays_rules_are_known():
    rules = {name: rule_in((ROOT / f"{name}.py").read_bytes()) for name in KINDS}
    unknown = {digest(rule): KINDS[name] for name, rule in rules.items() if kind_of(rule) != KINDS[name]}
    assert not unknown, f"if these rules still act as they did, add {unknown} to KNOWN in mmdqn_tools/diagnose/_rules.py"


def test_the_rules_of_earlier_releases_are_known():
    assert len(RELEASED) == 6
    for name, source in RELEASED.items():
        assert kind_of(rule_in(source)) == KINDS[Path(name).stem]


def kind_after(name, old, new):
    """The edits are made to a released script, so that today's may change."""
    text = RELEASED[f"second/{name}.py"].decode()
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
        ("older_share = update_target()", "run.share = update_target()"),
        (EACH_PASS, "for global_step in run.steps():"),
        (EACH_PASS, "while global_step < run.stop_step:"),
        (EACH_STEP, f"if run.stop_signal: break\n{' ' * 12}{EACH_STEP}"),
        (EACH_STEP, "for step in range(max(global_step, args.learning_starts) + 1, args.num_envs + global_step + 1):"),
        (EACH_STEP, f"n, first = args.num_envs, global_step + 1\n{' ' * 12}for step in range(first, first + n):"),
        (HAS_BEGUN, f"if step <= args.learning_starts: continue\n{' ' * 16}if rb.can_sample():"),
        (IS_DUE, "not step % args.target_network_frequency"),
    ],
)
def test_other_edits_leave_it_known(old, new):
    assert kind_after("mm_dqn_atari", old, new) == "merge"


@pytest.mark.parametrize(
    "name, old, new",
    [
        ("dqn_atari", IS_DUE, "True"),
        ("dqn_atari", IS_DUE, "step % args.train_frequency == 0"),
        ("dqn_atari", IS_DUE, "step % args.target_network_frequency == 1"),
        ("dqn_atari", IS_DUE, "global_step % args.target_network_frequency == 0"),
        ("dqn_atari", IS_DUE, "step % args.learning_starts == 0"),
        ("dqn_atari", IS_DUE, f"{IS_DUE} or step > 1_000_000"),
        ("dqn_atari", IS_DUE, f"{IS_DUE} and step < args.total_timesteps // 2"),
        ("dqn_atari", IS_DUE, f"{IS_DUE} and run.losses[0] < 1"),
        ("dqn_atari", EACH_PASS, EACH_PASS.replace("args.num_envs", "4 * args.num_envs")),
        ("dqn_atari", EACH_STEP, f"global_step *= 2\n{' ' * 12}{EACH_STEP}"),
        ("dqn_atari", LEARN, IN_THE_LOOP + "break"),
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


def test_a_schedule_is_worked_out_without_running_the_scripts_code():
    assert kind_after("dqn_atari", IS_DUE, f"{IS_DUE} and open('mark', 'w')") is None
    assert not Path("mark").exists()


def test_a_name_that_changes_is_not_taken_for_its_first_value():
    def kind_with(line):
        lines = ["period = args.target_network_frequency", line, "if step % period == 0"]
        return kind_after("dqn_atari", f"if {IS_DUE}", f"\n{' ' * 20}".join(lines))

    assert kind_with("pass") == "copy" and kind_with("period *= 2") is None
