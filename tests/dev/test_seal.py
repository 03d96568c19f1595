"""Releases, made as CONTRIBUTING.md says, in a copy of the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, SCRIPTS, command, config, contents, same_weights, train

import dqn_atari

COMMIT = "git -c user.name=test -c user.email=test@example.org commit -qam release".split()


@pytest.fixture(autouse=True)
def checkout(in_empty_folder):
    for script in SCRIPTS:
        shutil.copy(script.__file__, ".")
    for name in ("dev", "mmdqn_tools"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("__pycache__"))
    for words in (["git", "init", "-q"], ["git", "add", "."], COMMIT):
        subprocess.run(words, check=True)


def python(*words, check=True):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    result = subprocess.run([sys.executable, *words], capture_output=True, text=True, env=environment)
    assert not (check and result.returncode), result.stderr
    return result


def edit(old, new):
    text = Path("dqn_atari.py").read_text()
    assert text.count(old) == 1
    Path("dqn_atari.py").write_text(text.replace(old, new))


@pytest.mark.slow
def test_a_run_from_two_releases_ago_resumes_plays_and_is_reported_with_no_flag():
    train(dqn_atari, "study/1", stop_at=96)
    unbroken = train(dqn_atari, "unbroken")
    train(dqn_atari, "study/2", seed=2)
    for old, new in ("Buffer(args.buffer_size,", "Buffer(0 + args.buffer_size,"), ("(0 + args.", "(1 * args."):
        edit(old, new)
        assert "dqn_atari.py: the same result" in python("-m", "dev.seal").stdout
        subprocess.run(COMMIT, check=True)
    python("dqn_atari.py", *command(dqn_atari, "study/1")[2:])
    assert same_weights("study/1", unbroken)
    assert config("study/1")["code_version"] != config("study/2")["code_version"]
    python("-m", "mmdqn_tools.evaluate", "study", "--games", "1", "--epsilon", "1")
    python("-m", "mmdqn_tools.report", "study", "--out", "report", "--scores", "evaluation")
    assert json.loads(Path("report/summary.json").read_text())["runs"] == 2


@pytest.mark.slow
def test_another_result_is_sealed_only_under_a_higher_training_version():
    train(dqn_atari, "run", stop_at=8)
    edit("mse_loss(", "huber_loss(")
    before = contents(".")
    assert "set TRAINING_VERSION = 2" in python("-m", "dev.seal", check=False).stderr
    assert contents(".") == before
    edit("TRAINING_VERSION = 1", "TRAINING_VERSION = 2")
    python("-m", "dev.sync")
    assert "as training version 2" in python("-m", "dev.seal").stdout
    assert "the code has changed" in python("dqn_atari.py", *command(dqn_atari, "run")[2:], check=False).stderr
