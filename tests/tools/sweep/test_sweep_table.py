"""A command selects from the study's table or adds to it, and whatever it leaves out means all that the study has."""

import itertools
import json
import random
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import ROOT, contents, slow
from sweep_support import Trainer, write_script

from mmdqn_tools.sweep import command


@pytest.fixture
def sweep(monkeypatch):
    write_script("a.py")
    write_script("b.py")
    return Trainer(monkeypatch)


def runs(labels, games, seeds):
    return set(itertools.product(labels.split(), games.split(), seeds))


class Model:
    """The manual's rules, in sets. A label is known by its script and its size."""

    def __init__(self):
        self.table = set()
        self.paused = set()
        self.label_of = {}
        self.algorithms = []

    def pairs(self, label, games, seeds):
        rows = {row for row in self.table if row[0] == label} or self.table
        if not games and not seeds:
            return {(game, seed) for _, game, seed in rows}
        return set(itertools.product(games or {row[1] for row in rows}, seeds or {row[2] for row in rows} or [1, 2, 3, 4]))

    def command(self, algorithms, big, sizes, games, seeds, pauses):
        """Return the runs that it trains."""
        if sizes:
            named = [(f"{name}+size={size}", name, size) for name in algorithms or self.algorithms for size in sizes]
        elif algorithms or big:
            named = [(name, name, 1) for name in algorithms] + [("big", "a", 2)] * big
        else:
            named = [(label, *meaning) for meaning, label in self.label_of.items()]

        meant = set()
        for label, script, size in named:
            holder = self.label_of.setdefault((script, size), label)
            meant |= {(holder, *pair) for pair in self.pairs(label, games, seeds)}
            if holder != "big" and script not in self.algorithms:
                self.algorithms.append(script)

        trained = meant - self.table if pauses else (meant - self.table) | (meant & self.paused)
        self.paused = self.paused | trained if pauses else self.paused - trained
        self.table |= meant
        return trained


def random_command(rng, is_first):
    def some(values, chance):
        return rng.sample(values, rng.randint(1, 2)) if rng.random() < chance else []

    sizes = some([1, 2, 3], 0.3)
    return dict(
        algorithms=some(["a", "b"], 1 if is_first else 0.35),
        big=not sizes and rng.random() < 0.25,
        sizes=sizes,
        games=some(["Pong", "Qbert", "Alien"], 1 if is_first else 0.35),
        seeds=some([1, 2, 5], 0.8 if is_first else 0.35),
        pauses=rng.random() < 0.4,
    )


def as_words(algorithms, big, sizes, games, seeds, pauses):
    parts = {
        "--algorithms": [f"{name}.py" for name in algorithms],
        "--variants": ["big: a.py --size 2"] if big else [],
        "--vary": ["size=" + ",".join(map(str, sizes))] if sizes else [],
        "--games": games,
        "--seeds": seeds,
        "--stop-at": [50] if pauses else [],
    }
    return " ".join(f"{flag} {shlex.join(map(str, values))}" for flag, values in parts.items() if values)


@pytest.mark.parametrize("seed", [*range(4), *map(slow, range(4, 40))])
def test_random_commands_train_what_a_model_of_sets_does(sweep, seed):
    rng, model, typed = random.Random(seed), Model(), []
    for index in range(9):
        parts = random_command(rng, is_first=index == 0)
        typed.append(as_words(**parts) + (" -- --total-timesteps 70" if index == 0 else ""))
        assert sweep(typed[-1]) == model.command(**parts), typed
        assert set(sweep.values("total_timesteps")) <= {70}, typed
        for job in sweep.jobs:
            assert model.label_of[job.code.name, job.settings["size"]] == job.label, typed
    assert sweep("") == model.paused
    assert len(list(Path("out").glob("*__*"))) == len(model.table)


def test_a_study_of_mm_dqn_grows_over_several_commands(sweep, capsys):
    pairs = "Breakout Pong Seaquest", [1, 2, 5]
    assert len(sweep("--algorithms mm_dqn_atari --games Breakout Pong --seeds 1 2 --parallel 2")) == 4
    assert sweep("--seeds 5 --stop-at 1000") == runs("mm_dqn_atari", "Breakout Pong", [5])
    assert sweep("--games Seaquest") == runs("mm_dqn_atari", "Seaquest", [1, 2, 5])
    capsys.readouterr()
    assert sweep("--algorithms mm_dqn_atari") == runs("mm_dqn_atari", "Breakout Pong", [5])
    line = "# To train: 2 run(s) and 19,998,000 steps, on this machine's CPU, 2 at a time, in out.\n"
    assert line in capsys.readouterr().out

    assert sweep("--algorithms pqn_atari") == runs("pqn_atari", *pairs)
    assert sweep("--vary memory-size=5,20") == runs("mm_dqn_atari+memory_size=5 mm_dqn_atari+memory_size=20", *pairs)
    assert sweep("--vary recency-scale=absolute,relative") == runs("mm_dqn_atari+recency_scale=relative", *pairs)
    assert "recency_scale=absolute has the same code and flags as mm_dqn_atari, so" in capsys.readouterr().out
    assert sweep("") == set()


def test_named_variants_are_varied_only_by_name(sweep):
    sweep("--variants 'big: a.py --size 2' --games Pong --seeds 1")
    with pytest.raises(SystemExit, match="only named variants"):
        sweep("--vary double=true")
    assert sweep("--variants 'big: a.py --size 2' --vary double=true") == runs("big+double=true", "Pong", [1])


# ---- Flags ----
def test_each_label_keeps_its_flags_and_a_new_one_follows_its_nearest(sweep):
    sweep("--algorithms a.py --games Pong --seeds 1 -- --total-timesteps 70 --size 3")
    sweep("--algorithms b.py -- --total-timesteps=80")
    sweep("--seeds 2")
    assert sweep.values("total_timesteps") == [70, 80]
    sweep("--vary size=5 --seeds 1")
    assert sweep.values("total_timesteps") == [70, 80]
    assert sweep.values("size") == [5, 5]
    sweep("--variants 'twice: a.py --double' --seeds 1")
    assert sweep.values("size") == [3]

    write_script("c.py")
    with pytest.raises(SystemExit, match=r"differ in --size \(3, 1\). Give its flags after --"):
        sweep("--algorithms c.py")
    sweep("--algorithms c.py --seeds 1 --")
    assert sweep.values("total_timesteps") == [100]


def test_flags_that_are_spelled_differently_or_define_no_run_agree(sweep):
    sweep("--algorithms a.py --games Pong --seeds 1 -- --total-timesteps 70 --size 1")
    sweep("--algorithms b.py -- --total_timesteps=70 --saving-seconds 1")
    write_script("c.py")
    sweep("--algorithms c.py")
    assert sweep.values("total_timesteps") == [70]


def test_a_pause_after_the_dashes_leaves_the_flags_and_is_not_remembered(sweep):
    sweep("--algorithms a.py --games Pong --seeds 1 -- --total-timesteps 70 --stop-at 10")
    sweep("-- --stop-at 20")
    assert [(job.goal, job.steps) for job in sweep.jobs] == [(20, 70)]
    sweep("")
    assert [job.goal for job in sweep.jobs] == [70]


def test_each_game_keeps_the_model_that_it_loads(sweep):
    sweep("--algorithms a.py --games Pong --seeds 1 --stop-at 5 -- --load-model pong.pt")
    sweep("--games Qbert --stop-at 5 -- --load-model qbert.pt")
    sweep("--seeds 1 2")
    assert sweep.values("load_model") == ["pong.pt", "qbert.pt"] * 2
    with pytest.raises(SystemExit, match="differ in --load-model"):
        sweep("--games Alien")


def test_a_correction_reaches_the_runs_that_have_not_begun(sweep, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(command, "run_locally", lambda jobs, *_: [job.prepare() for job in jobs])
        sweep("--algorithms a.py --games Pong Qbert --seeds 1 -- --size 999")
    sweep("--games Pong -- --size 9")
    assert sweep("") == runs("a", "Qbert", [1])
    assert sweep.values("size") == [9]


def test_only_a_whole_command_gives_a_label_other_flags_on_another_game(sweep, capsys, monkeypatch):
    sweep("--algorithms a.py --games Pong --seeds 1 -- --size 2")
    for words in ("--games Qbert", "--algorithms a.py --games Pong --seeds 2"):
        with pytest.raises(SystemExit, match="would mix two sets of flags"):
            sweep(f"{words} -- --size 3")
    with pytest.raises(SystemExit, match="would mix two sets of flags"):
        sweep("--variants 'a: a.py --size 3' --games Qbert")

    with monkeypatch.context() as patch:
        patch.setattr(command, "run_locally", lambda *_: None)  # it is stopped before the run starts
        sweep("--algorithms a.py --games Qbert --seeds 1 -- --size 3")
    assert "other flags than it has on another game" in capsys.readouterr().err
    assert sweep("") == runs("a", "Qbert", [1])
    sweep("--seeds 2")
    assert sweep.values("size") == [2, 3]


def makefile_sweeps():
    """The words of each sweep that trains into results/, with the Makefile's variables put in."""
    text = (ROOT / "Makefile").read_text().replace("\\\n", " ")
    variables = dict(re.findall(r"(?m)^(\w+) := (.*)", text))
    variables["filter-out mm_dqn_atari,$(SCRIPTS)"] = variables["SCRIPTS"].replace("mm_dqn_atari", "")
    lines = re.findall(r"(?m)^\t(\$\(SWEEP.*)", text)
    for name, value in [*variables.items()][::-1]:
        lines = [line.replace(f"$({name})", value) for line in lines]
    return [line.partition(" sweep ")[2].replace("--out results", "") for line in lines]


@pytest.mark.slow
def test_the_sweeps_of_the_makefile_share_one_study(sweep):
    trained = [sweep(words) for words in makefile_sweeps()]
    ours = {folder.name for folder in (ROOT / "results").glob("*NoFrameskip*")}
    assert ours
    assert {folder.name for folder in Path("out").glob("*__*")} >= ours
    assert all(trained)
    assert not any(sweep(words) for words in makefile_sweeps())
    paused = {("mm_dqn_atari", "BeamRider", 1), ("dqn_atari_layernorm", "BeamRider", 1)}
    assert sweep("") == paused


# ---- One run under two labels ----
def test_a_twin_resumes_and_extends_the_label_that_has_its_runs(sweep):
    sweep("--algorithms a.py --games Pong --seeds 1 --stop-at 5 -- --double")
    assert sweep("--variants 'same: a.py --double' --seeds 1 2 -- --saving-seconds 3") == runs("a", "Pong", [1, 2])
    assert sweep.values("double") == [True, True]
    assert sweep.values("saving_seconds") == [3, 3]


def test_a_twin_is_found_among_folders_without_a_study(sweep, capsys):
    sweep("--algorithms a.py --games Pong --seeds 1")
    Path("out/study.json").unlink()
    assert sweep("--variants 'same: a.py' --games Pong --seeds 1") == set()
    assert "same has the same code and flags as a, so" in capsys.readouterr().out


def test_a_run_that_a_script_made_on_its_own_is_no_twin(sweep):
    sweep("--algorithms a.py --games Pong --seeds 1")
    Path("out/study.json").unlink()
    Path("out/PongNoFrameskip-v4__a__1").rename("out/PongNoFrameskip-v4__a__1__1700000000")
    assert sweep("--algorithms a.py --games Pong --seeds 1") == runs("a", "Pong", [1])


def test_edited_code_and_a_label_s_own_free_flag_make_no_twin(sweep):
    sweep("--algorithms a.py --games Pong --seeds 1 --stop-at 5")
    assert sweep("--vary saving-seconds=0,1 --stop-at 5") == runs("a+saving_seconds=1", "Pong", [1])
    Path("a.py").write_text(Path("a.py").read_text() + "EDIT = 1\n")
    assert sweep("--variants 'edited: a.py'") == runs("edited", "Pong", [1])


def test_a_run_that_changed_its_code_is_no_twin_of_the_new_code(sweep):
    sweep("--algorithms a.py --games Pong --seeds 1")
    path = Path("out/PongNoFrameskip-v4__a__1/config.json")
    earlier = {"earlier_setups": [{"code_version": "0" * 12, "until_step": 50}]}
    path.write_text(json.dumps(json.loads(path.read_text()) | earlier))
    assert sweep("--variants 'pure: a.py'") == runs("pure", "Pong", [1])


# ---- Options ----
def test_the_options_hold_until_a_command_changes_them(sweep, capsys):
    sweep("--algorithms a.py --games Pong --slurm --partition gpu --parallel 3 --sbatch account=lab --no-wait")
    sweep("--algorithms b.py --stop-at 5 --time-minutes 60")
    capsys.readouterr()
    sweep("")
    cluster, parallel = sweep.place
    assert (cluster.partition, cluster.time_minutes, cluster.sbatch, cluster.wait) == ("gpu", 60, ("account=lab",), True)
    assert parallel == 3
    printed = capsys.readouterr().out
    assert "--parallel 3 --slurm --partition gpu --time-minutes 60 --sbatch account=lab (--no-slurm" in printed
    assert "4 run(s) and 380 steps, on Slurm's partition gpu, 3 at a time" in printed

    sweep("--seeds 11 --sbatch --partition None")
    cluster, _ = sweep.place
    assert (cluster.partition, cluster.time_minutes, cluster.sbatch) == (None, 60, ())

    sweep("--seeds 5 --no-slurm")
    assert sweep.place == (None, 1)
    sweep("--seeds 6 --parallel 2")
    sweep("--algorithms a.py --seeds 7 8 9")
    assert sweep.place == (None, 2)
    sweep("--seeds 10 --parallel None")
    assert sweep.place == (None, 1)


# ---- The folder ----
def test_a_finished_study_becomes_known_but_not_by_a_dry_run(sweep):
    whole = "--algorithms a.py --games Pong --seeds 1 -- --size 2"
    sweep(whole)
    Path("out/study.json").unlink()
    sweep(f"--dry-run {whole}")
    assert not Path("out/study.json").exists()
    assert sweep(whole) == set()
    assert sweep("--seeds 2") == runs("a", "Pong", [2])
    assert sweep.values("size") == [2]


def test_a_label_without_folders_is_left_out_until_it_is_named(sweep, capsys):
    sweep("--algorithms a.py --games Pong --seeds 1 2")
    sweep("--algorithms b.py --seeds 1 -- --size 2")
    shutil.rmtree("out/PongNoFrameskip-v4__a__2")
    shutil.rmtree("out/PongNoFrameskip-v4__b__1")
    Path("out/._PongNoFrameskip-v4__b__1").touch()
    Path("out/.trash__b__1").mkdir()
    assert sweep("") == runs("a", "Pong", [2])
    assert "folders are gone: b." in capsys.readouterr().out
    assert sweep("--algorithms b.py") == runs("b", "Pong", [1])
    assert sweep.values("size") == [2]


def test_a_sweep_keeps_the_rows_that_another_added_meanwhile(sweep, monkeypatch):
    def meanwhile(*_):
        monkeypatch.setattr(command, "check_memory", lambda *_: None)
        sweep("--algorithms b.py --games Qbert --seeds 1")

    monkeypatch.setattr(command, "check_memory", meanwhile)
    sweep("--algorithms a.py --games Pong --seeds 1")
    assert sweep("--seeds 2") == {("a", "Pong", 2), ("b", "Qbert", 2)}


def test_a_study_finds_its_script_from_another_folder(sweep, monkeypatch, capsys):
    sweep("--algorithms a.py --games Pong --seeds 1 --stop-at 5", out=".hidden/out")
    assert str(Path.cwd()) not in Path(".hidden/out/study.json").read_text()
    script = Path("a.py").resolve()
    monkeypatch.chdir(".hidden")
    assert sweep("--stop-at 6") == sweep("--algorithms a.py") == runs("a", "Pong", [1])
    assert sweep.jobs[0].code.path == script
    assert not capsys.readouterr().err


@pytest.mark.parametrize("words", ["", "--algorithms a.py b.py"])
def test_the_runs_of_a_renamed_script_go_on_with_their_copies(sweep, words, capsys):
    Path("layers.py").write_text("WIDTH = 1\n")
    Path("a.py").write_text("import layers\n" + Path("a.py").read_text())
    sweep("--algorithms a.py b.py --games Pong --seeds 1 --stop-at 5")
    code = sweep.jobs[0].code
    Path("a.py").rename("renamed.py")
    Path("layers.py").unlink()

    assert sweep(f"{words} --seeds 1 2") == runs("a b", "Pong", [1, 2])
    assert [job.code.files for job in sweep.jobs if job.label == "a"] == [code.files] * 2
    assert capsys.readouterr().err.count("a.py is not there") == 1
    assert sweep("--vary size=2 --seeds 1") == runs("a+size=2 b+size=2", "Pong", [1])
    with pytest.raises(SystemExit, match="'a.py' is neither one of the five nor a file"):
        sweep("--variants 'new: a.py --size 3'")


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ("{", "", "study.json is damaged"),
        ('"runs"', '"rows"', "study.json is damaged"),
        ('"a"', "null", "study.json is damaged"),
        ('"slurm"', '"slum"', "study.json is damaged"),
        ('"format": 2', '"format": 3', "newer than this tool's 2"),
    ],
)
def test_a_study_json_that_cannot_be_read_changes_nothing(sweep, old, new, cause):
    sweep("--algorithms a.py --games Pong --seeds 1")
    path = Path("out/study.json")
    path.write_text(path.read_text().replace(old, new, 1))
    before = contents("out")
    with pytest.raises((ValueError, SystemExit), match=cause):
        sweep("--seeds 2")
    assert contents("out") == before
