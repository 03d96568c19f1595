"""Which lines count as an edit, and which of them as run."""

import multiprocessing
import random
import re
import runpy
from pathlib import Path

import pytest
from check_support import released_script

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.check.coverage import runnable_lines, traced, unrun_lines
from mmdqn_tools.check.edit import edited_lines, support_lines, users_lines
from mmdqn_tools.runs import INSTALLED

PARENT = (INSTALLED / "mm_dqn_atari.py").read_text()
RULE = "# " + "=" * 125
LEARN = "                        run.losses = update(*data)\n"


def edit_in(text):
    return [text.splitlines()[number - 1].strip() for number in sorted(edited_lines(text.encode()))]


def unrun(text):
    """Run a copy of the text under another name, as the tools do from a run folder."""
    Path("copy.py").write_text(text)
    work = [text.encode()], Path("log"), runpy.run_path, "copy.py"
    process = multiprocessing.get_context("fork").Process(target=traced, args=work)
    process.start()
    process.join()
    assert process.exitcode == 0
    return unrun_lines(text.encode(), Path("log"))


@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_five_as_shipped_hold_no_edit(name):
    advice = "If these lines are to be shipped, run `make seal`"
    assert edit_in((INSTALLED / f"{name}.py").read_text()) == [], advice


def test_comments_and_layout_are_no_edit():
    assert LEARN in PARENT
    text = PARENT.replace(LEARN, LEARN.replace("(*data)", "(  # learn\n*data,\n)"))
    text = text.replace('"absolute"', "'absolute'")
    assert edit_in(text) == []


def test_a_changed_line_is_the_whole_edit():
    assert edit_in(PARENT.replace(LEARN, LEARN.replace("*data", "*data[:5]"))) == ["run.losses = update(*data[:5])"]


def test_an_old_line_under_a_new_condition_is_an_edit():
    text = PARENT.replace(LEARN, f"{LEARN}{' ' * 24}if step % 250_000 == 0:\n    {LEARN}")
    assert edit_in(text) == ["if step % 250_000 == 0:", LEARN.strip()]


def test_the_support_code_starts_at_the_banner_whatever_rules_the_user_draws():
    text = PARENT.replace("\nclass QNetwork(", f"\n{RULE}\nclass QNetwork(")
    assert text != PARENT
    lines = text.splitlines()
    support = support_lines(text.encode())
    assert lines[support.start].startswith("# Support code")
    assert support.stop == len(lines) + 1


def test_a_module_has_no_support_code():
    assert unrun(f"def train():\n    return 1\n{RULE}\ndef test():\n    return 2\n") == {2: "return 1", 5: "return 2"}


def test_below_the_banner_of_another_release_only_a_wrapper_that_was_used_is_the_users():
    """Here every line has run, also that which adds the release's own recorder of videos."""
    text = released_script("0c67956").read_text()
    text = re.sub(r'(?m)^SEALS = "', 'SEALS = "0', text)
    text = text.replace("self.steps % 100_000 < 900", "self.steps % 100_000 < 901")
    text = text.replace("\ndef make_env(", "\nclass Bonus(gym.Wrapper):\n    size = 1\n\ndef make_env(")
    text = text.replace("        env.action_space.seed(seed)\n", "        env = Bonus(env)\n")
    lines = text.splitlines()
    own = users_lines(text.encode(), ran=set(range(1, len(lines) + 1)))
    below = sorted(own.intersection(support_lines(text.encode())))
    assert [lines[number - 1] for number in below] == ["class Bonus(gym.Wrapper):", "    size = 1"]


def test_a_block_that_did_not_run_is_listed_whole():
    text = '''\
def reset(step):
    """Neither this nor the next line is an instruction."""
    global count
    if step % 250_000 == 0:
        count = max(
            1,

            2,
        )
        for _ in range(3):
            count += 1
    return step
reset(7)
'''
    assert unrun(text) == {
        5: "count = max(",
        6: "1,",
        8: "2,",
        10: "for _ in range(3):",
        11: "count += 1",
    }


def test_what_runs_only_in_a_thread_or_in_a_worker_that_is_killed_has_run():
    text = """\
import os, signal, threading
def in_a_thread():
    return 1
def in_a_worker():
    os.kill(os.getpid(), signal.SIGKILL)
def nowhere():
    return 3
thread = threading.Thread(target=in_a_thread)
thread.start()
thread.join()
os.waitpid(os.fork() or in_a_worker(), 0)
"""
    assert unrun(text) == {7: "return 3"}


def random_block(rng, depth):
    """Lines in which each `hit(N)` is a piece that may or may not run."""
    for _ in range(rng.randint(1, 2)):
        chance = rng.choice(["yes", "no"])
        shapes = [[f"if {chance}:"], [f"if {chance}:", "elif no:", "else:"], [f"for _ in range({chance}):"]]
        shapes += [["try:", "except KeyError:"], ["with suppress(KeyError):"], [f"while {chance} and toss():"]]
        if depth == 0 or rng.random() < 0.3:
            yield rng.choice(["hit(N)", "hit(N)", "return hit(N)", "{}[hit(N)]"])
            continue
        for header in rng.choice(shapes):
            yield header
            yield from (f"    {line}" for line in random_block(rng, depth - 1))


def test_random_programs_agree_with_their_own_account_of_what_ran():
    rng = random.Random(1)
    lines = ["from contextlib import suppress", "from random import Random", "yes, no, rng, hits = 1, 0, Random(1), []"]
    lines += ["hit = hits.append", "toss = lambda: rng.random() < 0.5"]
    for _ in range(100):
        lines += ["def f():", *(f"    {line}" for line in random_block(rng, 3)), "with suppress(KeyError): f()"]
    text = "\n".join(line.replace("hit(N)", f"hit({number})") for number, line in enumerate(lines, 1))
    listed = {int(number) for number in re.findall(r"hit\((\d+)", " ".join(unrun(text).values()))}
    every = {number for number, line in enumerate(lines, 1) if "hit(N)" in line}
    compiled = set(runnable_lines(compile(text, "", "exec")))  # Python drops what follows a return
    assert listed == every & compiled - set(runpy.run_path("copy.py")["hits"])
    assert 50 < len(listed) < len(every) - 50
