"""The whole command, on the five scripts and on edits that are right or wrong in a known way."""

import signal
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from check_support import everything_here, released_script, run_check, start_check
from support import edited, train, wait_for

import dqn_atari
import dqn_atari_layernorm
import pqn_atari
from mmdqn_tools.check.command import main

UNGUARDED = "9ab0339"  # a release whose graphs have no guard
GRAPHS = "survives CUDA graphs"
FLAGS = "    stop_at: int | None = None"
SET_UP = "    exploration_steps = "
SAMPLE = "                        data = rb.sample("
TARGET = "            td_target = rewards + "
STEP = "        optimizer.zero_grad()\n"
STORE = "            rb.add("
CAPTURABLE = 'capturable=device.type == "cuda"'
FUSED = f"fused=True and {CAPTURABLE}"
ADAM = f"Adam(q_network.parameters(), args.learning_rate, fused=True, {CAPTURABLE})"
WRAPPERS = "        if capture_video and idx == 0:\n"


def before(place, *lines):
    indent = place[: len(place) - len(place.lstrip())]
    return place, "".join(f"{indent}{line}\n" for line in lines) + place


def variant(*edits, parent=dqn_atari_layernorm):
    edited(parent, "variant", *edits)
    return Path("variant.py")


def released(release, name="dqn_atari"):
    return SimpleNamespace(__file__=released_script(release, name))


def listed(script, text):
    """How the check shows this line of the script."""
    number = [line.strip() for line in Path(script).read_text().splitlines()].index(text) + 1
    return f"{script}:{number}: {text}"


def unchecked(faults):
    return [line.strip() for line in faults["the edit"].splitlines()[1:-1]]


ITEM = "loss = loss / max(1.0, td_target.abs().max().item())"
MASK = "loss = loss + q_values[dones == 0].square().mean()"
FADING_BONUS = before(
    WRAPPERS,
    "steps = 0",
    "class Bonus(gym.RewardWrapper):",
    "    def reward(self, reward):",
    "        nonlocal steps",
    "        steps += 1",
    "        return reward + 1 / steps",
    "env = Bonus(env)",
)
RATE = "args.learning_rate * (1 - step / args.total_timesteps)"

RARE = before(SAMPLE, "if step % 250_000 == 0:", "    optimizer.state.clear()")
NEIGHBOUR = [("SCRIPT = Path", "from my_losses import huber\n\nSCRIPT = Path"), ("nn.functional.mse_loss(", "huber(")]

# Edits that a graph cannot follow. Words of the verdict where the script falls back to direct calls, and where it cannot.
UNGRAPHABLE = {
    "annealed rate": ([before(SAMPLE, f'optimizer.param_groups[0]["lr"] = {RATE}')], "lr=", "a Python number"),
    "rate in a tensor on the host": (
        [
            ("args.learning_rate, fused", "torch.tensor(args.learning_rate), fused"),
            before(SAMPLE, f'optimizer.param_groups[0]["lr"].fill_({RATE})'),
        ],
        "lr=",
        "device=device",
    ),
    "item in update": ([before(STEP, ITEM)], ".item()", ITEM),
    "boolean mask": ([before(STEP, MASK)], "masks", MASK),
}

# The edits, the one property that fails, and words of its message.
WRONG = {
    "rate that falls after the capture": (
        [before(SAMPLE, "if step > 400:", '    optimizer.param_groups[0]["lr"] = 1e-5')],
        GRAPHS,
        "lr=1e-05",
    ),
    "rate that falls for a while": (
        [before(SAMPLE, 'optimizer.param_groups[0]["lr"] = 1e-5 if 200 < step < 250 else 1e-4')],
        GRAPHS,
        "a Python number",
    ),
    "replaced target": (
        [("parameter.lerp_(new_target[name], args.tau)", "parameter.data = new_target[name].clone()")],
        GRAPHS,
        "in place",
    ),
    "optimiser on the host": ([(', capturable=device.type == "cuda")', ")")], GRAPHS, "capturable="),
    "forgotten state": (
        [
            before(SET_UP, "mean_reward = 0.0"),
            before(STORE, "mean_reward += 0.01 * (rewards.mean() + 0.1 - mean_reward)", "rewards = rewards - mean_reward"),
        ],
        "resumes",
        "is not in `parts`",
    ),
    "forgotten count of rewards": (
        [before(SET_UP, "earned = 0"), before(STORE, "earned += rewards.sum()", "rewards = rewards / max(1, earned)")],
        "resumes",
        "is not in `parts`",
    ),
    "closure in a wrapper": ([FADING_BONUS], "resumes", "in a closure"),
    "function in a wrapper": ([before(WRAPPERS, "env = gym.wrappers.TransformReward(env, lambda x: x)")], "trains", "'func'"),
    "part named games": ([before(SET_UP, 'parts["games"] = [0]')], "trains", "'games'"),
    "part that is no plain data": ([before(SET_UP, 'parts["visits"] = set()')], "trains", "'visits'"),
    "argument that is no flag": (
        [("envs: Any) -> None:\n        super", "envs, width):\n        super"), ("QNetwork(envs)", "QNetwork(envs, 512)")],
        "plays",
        "width",
    ),
}
RIGHT = {
    "tensor in a dict": [
        before(SET_UP, "baseline = torch.zeros((), device=device)", 'parts["statistics"] = {"baseline": baseline}'),
        before(TARGET, "baseline.lerp_(next_values.mean() + 0.1, 0.01)", "rewards = rewards - baseline"),
    ],
    "tuple and path flags": [
        before(FLAGS, "betas: tuple[float, float] = (0.9, 0.999)", 'notes: Path = Path("notes.txt")'),
        ("args.learning_rate, fused", "args.learning_rate, args.betas, fused"),
    ],
    "foreach": [("fused=True,", "foreach=True,")],
    "third logged value": [("q_values.mean()]", "q_values.mean(), td_target.max()]")],
    "imports a neighbour": NEIGHBOUR,
    "noise in update": [before(TARGET, "rewards = rewards + 0.1 * torch.randn_like(rewards)")],
}


def test_each_fault_of_a_script_is_reported_under_its_own_property():
    script = variant(FADING_BONUS, before(STEP, ITEM), RARE)
    output, faults = run_check(script, "--no-cuda", "--seed", "1", "--batch-size", "2")
    assert list(faults) == ["resumes", GRAPHS, "the edit"]
    assert "after 307 steps, in what the environment returned" in faults["resumes"]
    assert "closure" in faults["resumes"]
    assert "\nslow " in output
    assert "runs update without a graph" in faults[GRAPHS]
    assert ".item()" in faults[GRAPHS]
    assert "\nunchecked " in output
    assert unchecked(faults) == [listed(script, "optimizer.state.clear()")]


@pytest.mark.parametrize(
    "words, cause",
    [
        (["missing.py"], "missing.py is not a Python script"),
        ([dqn_atari.__file__, "--seed", "2"], "flags after a --"),
        ([dqn_atari.__file__, "--", "--gamma", "2"], "--gamma must be between 0 and 1"),
        ([dqn_atari.__file__, "--", "--total-timesteps", "10000000"], "Lower or leave out --total-timesteps"),
        ([dqn_atari.__file__, "--", "--episodic_life=False", "--gamma", "2"], "--gamma must be between 0 and 1"),
        (["other.py"], "other.py lacks Args"),
        (["broken.py"], r"(?s)broken.py:2: 1 / 0.*ZeroDivisionError"),
        (["unfinished.py"], r'(?s)cannot start unfinished.py.*half.py", line 1'),
    ],
)
def test_bad_input_is_refused_before_any_training(words, cause, capsys, monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("temporary").absolute()))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "")  # so that it is put back
    Path("unfinished.py").write_text("import half\n")
    Path("half.py").write_text("if\n")
    Path("other.py").write_text("")
    Path("broken.py").write_text("\n1 / 0\n")
    with pytest.raises(SystemExit, match=cause):
        main(words)
    assert not capsys.readouterr().out
    assert not list(Path("temporary").iterdir())


@pytest.mark.slow
def test_the_five_scripts_pass(script):
    output, faults = run_check(script.__file__)
    assert not faults
    assert "Not put to the test" not in output
    assert "did not earn" not in output


@pytest.mark.slow
@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_edit_fails_for_its_reason(name):
    edits, failing, words = WRONG[name]
    output, faults = run_check(variant(*edits), "--no-cuda")
    assert list(faults) == [failing]
    assert words in faults[failing]
    assert "FAILED" in output


@pytest.mark.slow
@pytest.mark.parametrize("name", UNGRAPHABLE)
def test_an_edit_that_falls_back_to_direct_calls_is_right_but_slow(name):
    edits, words, _ = UNGRAPHABLE[name]
    output, faults = run_check(variant(*edits), "--no-cuda")
    assert list(faults) == [GRAPHS]
    assert words in faults[GRAPHS]
    assert "FAILED" not in output


@pytest.mark.slow
@pytest.mark.parametrize("name", UNGRAPHABLE)
def test_in_a_script_without_the_guard_such_an_edit_fails(name):
    edits, _, words = UNGRAPHABLE[name]
    output, faults = run_check(variant(*edits, parent=released(UNGUARDED)), "--no-cuda")
    assert list(faults) == [GRAPHS]
    assert words in faults[GRAPHS]
    assert "FAILED" in output


@pytest.mark.slow
@pytest.mark.parametrize("release", ["8c6165a", "9ab0339", "f076224", "0c67956"])
def test_a_variant_of_a_released_script_lists_its_own_lines_alone(release):
    Path("my_losses.py").write_text("from torch.nn.functional import huber_loss as huber\ndef unused():\n    return 1\n")
    script = variant(RARE, *NEIGHBOUR, parent=released(release))
    output, faults = run_check(script)
    assert unchecked(faults) == [listed(script, "optimizer.state.clear()"), "my_losses.py:3: return 1"]
    assert list(faults) == ["the edit"]


@pytest.mark.slow
def test_a_variant_of_the_first_release_is_paused_and_judged_too():
    forgotten_state, _, _ = WRONG["forgotten state"]
    rare = before("                    run.losses = update(", "if step % 250_000 == 0:", "    optimizer.state.clear()")
    script = variant(*forgotten_state, rare, parent=released("d6fc309"))
    _, faults = run_check(script)
    assert list(faults) == ["resumes", "the edit"]
    assert "after 307 steps, in what went into the replay buffer" in faults["resumes"]
    assert unchecked(faults) == [listed(script, "optimizer.state.clear()")]


@pytest.mark.slow
def test_a_copy_from_the_first_release_passes():
    _, faults = run_check(released_script("d6fc309", "mm_dqn_atari"))
    assert not faults


@pytest.mark.slow
@pytest.mark.parametrize("name", ["averaged_dqn_atari", "mm_dqn_atari", "pqn_atari"])
def test_a_copy_from_the_last_release_passes_and_holds_no_edit(name):
    _, faults = run_check(released_script("0c67956", name))
    assert not faults


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind, options, release",
    [("AdamW", FUSED, None), ("RMSprop", CAPTURABLE, "0c67956"), ("AdamW", FUSED, UNGUARDED)],
    ids=["AdamW", "RMSprop in the last release", "AdamW without a guard"],
)
def test_a_plain_optimiser_is_told_its_cure_and_passes_with_it(kind, options, release):
    def check_with(*more):
        parent = released(release) if release else dqn_atari
        arguments = ", ".join(["q_network.parameters(), args.learning_rate", *more])
        return run_check(variant((ADAM, f"{kind}({arguments})"), parent=parent), "--no-cuda")[1]

    faults = check_with()
    assert list(faults) == [GRAPHS]
    assert f"give it {options}." in faults[GRAPHS]
    assert "Keep shapes fixed" not in faults[GRAPHS]
    number = listed("variant.py", "optimizer.step()").split(":")[1]
    assert f"line {number} of variant.py" in faults[GRAPHS] or f"variant.py:{number}: " in faults[GRAPHS]
    assert not check_with(*options.split(" and "))


@pytest.mark.slow
def test_lines_that_run_only_in_a_worker_or_on_continuing_or_in_play_have_run():
    script = variant(
        before(WRAPPERS, "if idx == 1:", "    print('in a worker')", "if idx == 2:", "    print('nowhere')"),
        before(WRAPPERS, "if not run_name:", "    print('in play')"),
        before(SET_UP, "if run.checkpoint.exists():", "    print('on continuing')"),
    )
    _, faults = run_check(script, "--num-envs", "2")
    assert list(faults) == ["the edit"]
    assert unchecked(faults) == [listed(script, "print('nowhere')")]


@pytest.mark.slow
@pytest.mark.parametrize("name", RIGHT)
def test_a_right_edit_passes(name):
    Path("my_losses.py").write_text("from torch.nn.functional import huber_loss as huber\n")
    script = variant(*RIGHT[name])
    Path("ideas").mkdir()
    for path in (script, Path("my_losses.py")):
        path.rename("ideas" / path)
    assert not run_check("ideas" / script)[1]


@pytest.mark.slow
@pytest.mark.parametrize("chance", ["np.random.default_rng().random()", "hash('text') % 1000 / 1000", "time.time() % 1"])
def test_chance_that_no_seed_governs_fails_the_first_property_and_leaves_two_open(chance, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    _, faults = run_check(variant(before(STORE, f"rewards = rewards + {chance}")))
    assert list(faults) == ["repeats", "resumes", GRAPHS]
    assert "seed" in faults["repeats"]
    assert "only once they repeat" in faults["resumes"]


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["--num-envs 2 --capture-video", "--env-id ALE/Pong-v5", "--no-episodic-life"])
def test_other_flags_pass(flags):
    assert not run_check(dqn_atari.__file__, *flags.split())[1]


@pytest.mark.slow
def test_a_file_that_a_flag_names_is_found():
    train(dqn_atari, "earlier", total_timesteps=40)
    assert not run_check(dqn_atari.__file__, "--load-model", "earlier/dqn_atari.cleanrl_model")[1]


@pytest.mark.slow
def test_a_run_too_short_to_end_an_episode_is_no_pass():
    _, faults = run_check(dqn_atari.__file__, "--env-id", "PongNoFrameskip-v4", "--total-timesteps", "512")
    assert list(faults) == ["the schedule"]


@pytest.mark.slow
def test_without_graphs_a_script_is_free_of_their_limits():
    output, faults = run_check(variant(before(STEP, ITEM)), "--no-cuda-graphs")
    assert not faults
    assert "as long as you train with --no-cuda-graphs" in output


@pytest.mark.slow
@pytest.mark.parametrize("number, presses", [(signal.SIGINT, 1), (signal.SIGINT, 3), (signal.SIGTERM, 1)])
def test_an_interrupted_check_leaves_no_file_and_no_process(number, presses):
    nothing = everything_here()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on that it ignores it
    process = start_check(pqn_atari.__file__, "--total-timesteps", "20000")
    signal.signal(signal.SIGINT, handler)
    wait_for(lambda: list(Path("tmpdir").rglob("episodes.csv")))
    children = psutil.Process(process.pid).children(recursive=True)
    for _ in range(presses):
        process.send_signal(number)
        time.sleep(0.005)
    output, _ = process.communicate()
    assert process.returncode == 128 + number
    assert "Traceback" not in output
    assert everything_here() == nothing
    assert len(children) >= 3  # the run and its two emulators
    wait_for(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["annealed rate", "item in update"])
def test_real_graphs_fail_what_the_model_fails(name):
    edits, _, words = UNGRAPHABLE[name]
    _, faults = run_check(variant(*edits, parent=released(UNGUARDED)))
    assert list(faults) == [GRAPHS]
    assert "real graphs" in faults[GRAPHS]
    assert words in faults[GRAPHS]
