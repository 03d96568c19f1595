"""Start a sweep in this process, and set up the folders that it finds."""

import json
import shlex
from pathlib import Path

from support import ROOT

from mmdqn_tools.sweep import command

STAND_IN = str(ROOT / "tests/tools/sweep/stand_in.py")


def status_of(words):
    """A refusal is raised, with its message."""
    try:
        command.main(shlex.split(words) if isinstance(words, str) else list(map(str, words)))
    except SystemExit as end:
        if not isinstance(end.code, int):
            raise
        return end.code
    return 0


def events(out="out"):
    path = Path(out, "events")
    return path.read_text().splitlines() if path.exists() else []


def release(out="out"):
    Path(out).mkdir(exist_ok=True)
    Path(out, "release").touch()


def record(seed, label="dqn_atari", checkpoint=False, **state):
    folder = Path(f"out/PongNoFrameskip-v4__{label}__{seed}")
    folder.mkdir(parents=True, exist_ok=True)
    config = {"format_version": 1, "script": label, "args": {"env_id": "PongNoFrameskip-v4", "seed": seed}, "finished": False}
    (folder / "config.json").write_text(json.dumps(config | state))
    if checkpoint:
        (folder / "checkpoint.pt").touch()
    return folder
