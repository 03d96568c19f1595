"""The `mmdqn` command: its help, and the one way in which every tool ends."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.cli import TOOLS

ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}

# The real command, with the file command.py in the place of `mmdqn check`.
WITH_A_STAND_IN = """
import mmdqn_tools.check
from mmdqn_tools.cli import main

mmdqn_tools.check.__path__ = ["."]
main("check")
"""
TOOL = """
import os, signal, sys, tempfile, time

def stop(name):
    os.kill(os.getpid(), getattr(signal, name))
    time.sleep(60)

def disguised(name):
    try:
        stop(name)
    except BaseException:
        raise ImportError("a library's own error") from None

{at_import}

def main(words):
    with tempfile.TemporaryDirectory(dir="scratch"):
        {in_main}
"""


def run_tool(at_import="", in_main="pass", before=(), **streams):
    Path("scratch").mkdir()
    Path("command.py").write_text(TOOL.format(at_import=at_import, in_main=in_main))
    command = [*before, sys.executable, "-c", WITH_A_STAND_IN]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    result = subprocess.run(command, env=ENVIRONMENT, text=True, preexec_fn=usual_signals, **streams)
    assert not list(Path("scratch").iterdir())
    return result.returncode, result.stderr


def usual_signals():
    for number in (signal.SIGINT, signal.SIGHUP):  # the tests themselves may run in the background, or under nohup
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("words", [[], ["--help"]])
def test_the_help_lists_every_tool_and_imports_none(words):
    command = [sys.executable, "-X", "importtime", "-c", "from mmdqn_tools.cli import main; main()", *words]
    result = subprocess.run(command, env=ENVIRONMENT | {"COLUMNS": "80"}, capture_output=True, text=True, check=True)
    lines = [line.split(maxsplit=1) for line in result.stdout.splitlines()]
    assert list(TOOLS) == ["sweep", "status", "report", "evaluate", "diagnose", "check"]
    assert all([name, purpose] in lines for name, purpose in TOOLS.items())
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "mmdqn_tools.cli" in imported
    assert not imported & {"torch", "numpy", "tyro"}


@pytest.mark.parametrize("place", ["at_import", "in_main"])
@pytest.mark.parametrize(
    "code, status, line",
    [
        ("stop('SIGINT')", 130, "Stopped."),
        ("stop('SIGTERM')", 143, "Stopped."),
        ("stop('SIGHUP')", 129, "Stopped."),
        ("disguised('SIGINT')", 130, "Stopped."),
        ("from mmdqn_tools import UserError; raise UserError('no such game')", 1, "error: no such game"),
        ("open('missing')", 1, "error: [Errno 2] No such file or directory: 'missing'"),
        ("raise BrokenPipeError('a worker died')", 1, "error: a worker died"),
    ],
)
def test_a_tool_ends_with_one_line(place, code, status, line):
    assert run_tool(**{place: code}) == (status, f"{line}\n")


def test_an_import_cannot_swallow_ctrl_c():
    assert run_tool(at_import="try:\n    stop('SIGINT')\nexcept BaseException:\n    pass") == (130, "Stopped.\n")


@pytest.mark.parametrize("then", ["time.sleep(20); sys.exit('it went on')", "pass"])
def test_nor_can_a_later_import(then):
    Path("library.py").write_text("import signal\ntry:\n    signal.raise_signal(signal.SIGINT)\nexcept:\n    pass\n")
    assert run_tool(in_main=f"import library; {then}") == (130, "Stopped.\n")


def test_a_second_ctrl_c_ends_an_import_that_hangs():
    Path("library.py").write_text("import signal\n" + "signal.raise_signal(signal.SIGINT)\n" * 2 + "open('went_on', 'w')\n")
    assert run_tool(in_main="import library") == (130, "Stopped.\n")
    assert not Path("went_on").exists()


def test_nohup_still_protects():
    code = "os.kill(os.getpid(), signal.SIGHUP)"
    assert run_tool(at_import=code, in_main=code, before=["nohup"], stdin=subprocess.DEVNULL) == (0, "")


@pytest.mark.parametrize(
    "code, ending",
    [
        ("print('short')", (141, "")),
        ("print('long' * 100_000)", (141, "")),
        ("print('help'); sys.exit()", (0, "")),
        ("print('short'); stop('SIGINT')", (130, "Stopped.\n")),
    ],
)
def test_a_closed_pipe_is_no_error(closed_pipe, code, ending):
    assert run_tool(in_main=code, before=["env", "-u", "PYTHONUNBUFFERED"], stdout=closed_pipe) == ending


@pytest.mark.slow
def test_every_tool_works_beside_somebody_elses_scripts():
    """`python -m` puts the current folder first on the path, and a CleanRL user's holds another dqn_atari.py."""
    for name in ALGORITHMS:
        Path(f"{name}.py").write_text("open('executed', 'w').close()\nraise SystemExit('a foreign script ran')\n")
    shutil.copy(ROOT / "dqn_atari.py", "mine.py")
    commands = {
        "sweep": "--algorithms dqn_atari --games Breakout --seeds 1 --out study -- "
        "--total-timesteps 600 --learning-starts 500 --buffer-size 600 --save-every 600",
        "status": "study",
        "evaluate": "study --games 1 --epsilon 1",
        "diagnose": "study --games 1 --epsilon 1",
        "report": "study --out report",
        "check": "mine.py",
    }
    assert commands.keys() == TOOLS.keys()
    for tool, words in commands.items():
        subprocess.run([sys.executable, "-m", f"mmdqn_tools.{tool}", *words.split()], env=ENVIRONMENT, check=True)
        assert not Path("executed").exists(), tool
    assert Path("report/index.html").exists()


def test_a_bug_shows_its_traceback():
    status, printed = run_tool(in_main="int('x')")
    assert status == 1
    assert printed.startswith("Traceback")
    assert "ValueError" in printed
