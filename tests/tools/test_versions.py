"""A version is what the code means, and the scripts and the tools agree on it."""

import inspect
from pathlib import Path

import pytest
from support import config, edited, train

import dqn_atari
from mmdqn_tools import runs, versions
from mmdqn_tools.scripts import code_of

CODE = b"""def scaled(x: float, *, by=2):
    "Twice."
    match x:
        case [first, *_]:
            return f"{first!r:>{by}} and {x}"
    return x * by  # by default
"""


def version(source):
    return versions.code_version({"mine.py": source})


def test_the_five_are_sealed(script):
    assert script.CODE_VERSION in script.SEALS.split(), "After an edit of the five, run `make seal`"
    assert versions.Code(script.CODE_PATHS).version == f"{script.SCRIPT}_v{script.TRAINING_VERSION}"


def test_the_scripts_and_the_tools_have_the_same_lists_and_the_same_outline():
    assert dqn_atari.FREE_FLAGS == runs.FREE_FLAGS
    assert dqn_atari.RELEASED == list(versions.RELEASED)
    assert inspect.getsource(dqn_atari.outline) == inspect.getsource(versions.outline)
    assert dqn_atari.FORMAT_VERSION == runs.FORMAT_VERSION


def test_a_version_is_the_same_under_every_python():
    assert version(CODE) == "6e4167465523"  # as under Python 3.11, 3.12, 3.13 and 3.14


@pytest.mark.parametrize("old, new", [(b"by default", b"or so"), (b'"Twice."', b""), (b"\n", b"\r\n"), (b"x * by", b"(x*by)")])
def test_comments_docstrings_line_ends_and_layout_are_no_change(old, new):
    assert old in CODE
    assert version(CODE.replace(old, new)) == version(CODE)


@pytest.mark.parametrize(
    "old, new", [(b"=2", b"=2.0"), (b"=2", b"=0"), (b"=2", b"=None"), (b"x * by", b"by * x"), (b"!r", b"")]
)
def test_any_other_edit_is_a_change(old, new):
    assert old in CODE
    assert version(CODE.replace(old, new)) != version(CODE)


def test_one_of_the_five_that_was_edited_in_place_is_another_version():
    script = edited(dqn_atari, "dqn_atari", ("mse_loss(", "huber_loss("))
    run = train(script, "run", total_timesteps=8)
    assert versions.version_of(run, config(run)) == code_of(script).version == script.CODE_VERSION != dqn_atari.CODE_VERSION


def test_kept_code_whose_line_ends_git_has_converted_is_intact():
    run = train(edited(dqn_atari, "variant"), "run", total_timesteps=8)
    (copy,) = run.glob("code/*/variant.py")
    copy.write_bytes(copy.read_bytes().replace(b"\n", b"\r\n"))
    assert versions.kept_code(run, config(run)).files == {"variant.py": Path("variant.py").read_bytes()}
