"""Start a sweep in this process, and set up the folders that it finds."""

import json
import shlex
from pathlib import Path

from support import ROOT

from mmdqn_tools.sweep import command
from mmdqn_tools.sweep.loading import Scripts
from mmdqn_tools.sweep.named import Variant
from mmdqn_tools.sweep.plan import plan
from mmdqn_tools.sweep.table import Recipe, Run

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


def stand_in_job(stop_at=None):
    rows = {Run("stand_in", "PongNoFrameskip-v4", 1): Recipe(Variant("stand_in", STAND_IN))}
    (job,) = plan(rows, Scripts(Path("out"), {}), stop_at)
    return job


def write_script(name):
    """The stand-in with more flags, for a sweep whose runs `Trainer` takes."""
    flags = """class Args:
    size: int = 1
    double: bool = False
    maybe: bool | None = True
    load_model: str | None = None
"""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(Path(STAND_IN).read_text().replace("class Args:\n", flags))


class Trainer:
    """Takes the place of this machine and of Slurm. It starts no process, and writes each run's config at its goal."""

    def __init__(self, monkeypatch):
        self.jobs = []  # that the latest command trained
        self.place = None  # the cluster's flags or None, and how many runs it allowed at a time
        monkeypatch.setattr(command, "run_locally", lambda jobs, slots, *_: self.train(jobs, None, slots))
        monkeypatch.setattr(command, "run_on_slurm", lambda jobs, cluster, slots, *_: self.train(jobs, cluster, slots))
        monkeypatch.setattr(command, "check_memory", lambda *_: None)
        monkeypatch.setattr(command, "visible_gpus", list)

    def train(self, jobs, cluster, slots):
        self.jobs = jobs
        self.place = cluster, slots
        for job in jobs:
            job.prepare()
            config = {"format_version": job.format_version, "script": job.code.name, "script_hash": job.code.hash}
            config |= {"args": job.settings, "global_step": job.goal, "finished": not job.pauses}
            (job.folder / "config.json").write_text(json.dumps(config, default=str))
            job.checkpoint.touch()

    def __call__(self, words, out="out"):
        """Return the label, game and seed of each run that the command trains."""
        self.jobs = []
        assert status_of(["--out", out, *shlex.split(words)]) == 0
        trained = [(job.label, job.run.env_id.removesuffix("NoFrameskip-v4"), job.run.seed) for job in self.jobs]
        assert len(set(trained)) == len(trained)
        return set(trained)

    def values(self, name):
        """Of one flag, in the runs of the latest command."""
        return [job.settings[name] for job in self.jobs]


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
