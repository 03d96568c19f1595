"""An error is shown at the user's own lines."""

import runpy
from pathlib import Path

import pytest

from mmdqn_tools.check.errors import describe

SCRIPT = """\
def loss(fail):
    fail()  # the user's
def train(fail):
    def update():
        loss(fail)
    Graphed()(update)
# ==========
def on_a_stream(function):
    function()
class Graphed:
    def __call__(self, function):
        on_a_stream(function)
def waits_for_host():
    raise ValueError("in the guard")
class Trace:
    def __torch_dispatch__(self):
        waits_for_host()
def sample():
    raise ValueError("in the buffer")
"""


def described(fail):
    Path("variant.py").write_text(SCRIPT)
    script = runpy.run_path(str(Path("variant.py").absolute()))
    with pytest.raises(ValueError) as caught:
        script["train"](eval(fail, script))
    return describe(caught.value, Path("log")).splitlines()


def test_the_graph_code_is_left_out_with_any_helpers_that_it_has():
    assert described("Trace().__torch_dispatch__") == [
        "variant.py:6: Graphed()(update)",
        "variant.py:5: loss(fail)",
        "variant.py:2: fail()  # the user's",
        "ValueError: in the guard",
    ]


def test_support_code_that_the_user_calls_is_shown():
    assert described("sample") == [
        "variant.py:5: loss(fail)",
        "variant.py:2: fail()  # the user's",
        'variant.py:19: raise ValueError("in the buffer")',
        "ValueError: in the buffer",
    ]
