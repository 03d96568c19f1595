"""`make sync`, in a repository of its own."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support import SCRIPTS, contents

from dev import sync

NAMES = [f"{script.__name__}.py" for script in SCRIPTS]
SUPPORT = ("WARM_UP_CALLS = 3", "WARM_UP_CALLS = 5")
BUFFER = ("CHUNK = 10_000", "CHUNK = 20_000")
FLAG = ("    seed: int = 1 ", "    seed: int = 2 ")
LOOP = ("if not explore.all():", "if not all(explore):")


@pytest.fixture(autouse=True)
def repository(in_empty_folder):
    for script in SCRIPTS:
        shutil.copy(script.__file__, ".")
    for words in ("init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm start"):
        subprocess.run(["git", *words.split()], check=True)


def replace(name, *edits):
    text = Path(name).read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    Path(name).write_text(text)


def test_an_edit_reaches_every_script_that_has_its_lines_and_only_once(capsys):
    expected = {}
    for name in NAMES:
        expected[name] = Path(name).read_text()
        for old, new in (SUPPORT, BUFFER, FLAG, LOOP):
            expected[name] = expected[name].replace(old, new)
    replace("dqn_atari.py", SUPPORT, BUFFER, FLAG, LOOP)
    for _ in range(2):
        sync.main()
        assert {name: Path(name).read_text() for name in NAMES} == expected
    by_hand = [line.partition(":")[0] for line in capsys.readouterr().out.splitlines() if "by hand" in line]
    assert by_hand == ["pqn_atari.py"] * 2  # its loop is its own


def test_an_uncommitted_edit_of_a_method_is_kept():
    replace("mm_dqn_atari.py", ("memory_size: int = 10", "memory_size: int = 20"))
    replace("dqn_atari.py", SUPPORT)
    sync.main()
    text = Path("mm_dqn_atari.py").read_text()
    assert "memory_size: int = 20" in text
    assert SUPPORT[1] in text


@pytest.mark.parametrize("name, edit", [("pqn_atari.py", SUPPORT), ("mm_dqn_atari.py", BUFFER)])
def test_an_edit_of_another_scripts_support_code_is_not_written_over(name, edit):
    replace(name, edit)
    before = contents(".")
    with pytest.raises(SystemExit, match="differ below the banner"):
        sync.main()
    assert contents(".") == before
