"""A study.json of version 0.2.0 lists commands. These were written by 0c67956 itself.

`grown` came from these commands, each with `--out grown --stop-at 50`:

    --algorithms mine.py --games Breakout Pong --seeds 1 2 --parallel 2 -- --total-timesteps 200
    --seeds 5
    --games ALE/Seaquest-v5
    --algorithms mine.py --variants 'K=3: mine.py --notes three' --vary double=true 'betas=0.5 0.9,0.6 0.9' --games Pong --seeds 1
    --algorithms mine.py --vary 'notes=data/a b.txt' --games Pong --seeds 2 --parallel 3 -- --total-timesteps 300
"""  # noqa: E501

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT, config
from sweep_support import Trainer

from mmdqn_tools import runs

LONG = "--algorithms mm_dqn_atari dqn_atari_layernorm --games BeamRider --seeds 1 --parallel 2"
LONG += " -- --save-every 512345 --checkpoint-minutes 10"


@pytest.fixture
def sweep(monkeypatch):
    subprocess.run(["tar", "-xf", ROOT / "tests/fixtures/studies_of_0c67956.tar.xz"], check=True)
    return Trainer(monkeypatch)


def flags_of(args):
    return {name: value for name, value in runs.as_recorded(args).items() if name not in ("run_dir", "stop_at")}


@pytest.mark.parametrize("elsewhere", [False, True])
def test_every_run_resumes_with_the_flags_that_it_recorded(sweep, elsewhere, monkeypatch):
    if elsewhere:
        shutil.move("grown", "copies/grown")
        monkeypatch.chdir("copies")
    recorded = {folder: flags_of(config(folder)["args"]) for folder in Path("grown").glob("*__*")}
    assert len(sweep("", out="grown")) == 14
    assert {job.folder: flags_of(job.settings) for job in sweep.jobs} == recorded
    assert sweep.place == (None, 3)


def test_adding_to_it_writes_the_table(sweep):
    assert len(sweep("--algorithms mine.py --seeds 7", out="grown")) == 3
    assert sweep.values("total_timesteps") == [200] * 3
    assert json.loads(Path("grown/study.json").read_text())["format"] == 2
    assert len(sweep("", out="grown")) == 14


@pytest.mark.parametrize("words", ["", LONG])
def test_two_long_runs_resume_in_a_copy_of_their_study(sweep, words):
    shutil.move("long", "copies/study")
    for folder in Path("copies/study").glob("*__*"):
        (folder / "checkpoint.pt").touch()
    trained = sweep(words, out="copies/study")
    assert trained == {("mm_dqn_atari", "BeamRider", 1), ("dqn_atari_layernorm", "BeamRider", 1)}
    assert sweep.values("save_every") == [512345] * 2
    assert sweep.values("checkpoint_minutes") == [10] * 2
    assert [job.goal for job in sweep.jobs] == [10_000_000] * 2
    assert sweep.place == (None, 2)


def test_a_later_command_corrects_the_runs_of_an_earlier_one_that_never_began(sweep):
    path = Path("grown/study.json")
    saved = json.loads(path.read_text())
    first = saved["commands"][0]
    typo = first | {"games": ["Pong", "Qbert"], "seeds": [8], "flags": ["--total-timesteps", "2"]}
    saved["commands"] = [typo, first | {"games": ["Pong"], "seeds": [8]}]
    path.write_text(json.dumps(saved))
    sweep("", out="grown")
    assert sweep.values("total_timesteps") == [200, 200]
