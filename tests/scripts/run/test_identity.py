"""A run keeps its code and its folder, and says how it is going."""

import fcntl
import json
import os
import shlex
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import torch
from support import PROCESSES, ROOT, command, config, contents, edited, file_hash, games, same_weights, train, weights

import dqn_atari
from mmdqn_tools import runs, versions

LOSS = ("mse_loss(", "huber_loss(")
LAYERS = ("SCRIPT = Path", "import layers\n\nSCRIPT = Path"), ("frames / 255.0", "frames / layers.SCALE")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_changed_code_is_refused_and_the_printed_command_continues_with_the_old():
    write({"layers.py": "SCALE = 255.0\n"})
    script = edited(dqn_atari, "variant", *LAYERS)
    train(script, "my run", stop_at=48, total_timesteps=64)
    write({"layers.py": "SCALE = 1.0\n"})
    before = contents("my run")
    refusal = subprocess.run(command(script, "my run", total_timesteps=64), capture_output=True, text=True)
    assert refusal.returncode == 1
    assert "--accept-code-change" in refusal.stderr
    assert contents("my run") == before

    shown = subprocess.run(shlex.split(refusal.stderr.splitlines()[3]), capture_output=True, text=True)
    assert "< SCALE = 255.0" in shown.stdout
    assert "> SCALE = 1.0" in shown.stdout
    python, *words = shlex.split(refusal.stderr.splitlines()[1])
    subprocess.run([sys.executable, *words], check=True)
    assert same_weights("my run", train(dqn_atari, "unbroken", total_timesteps=64))
    assert python == "python"
    assert not config("my run")["earlier_setups"]


def test_an_accepted_change_is_recorded_and_both_versions_are_kept():
    first = config(train(edited(dqn_atari, "variant"), "run", stop_at=8))
    script = edited(dqn_atari, "variant", LOSS)
    train(script, "run", stop_at=16, accept_code_change=True)
    latest = config(train(script, "run", stop_at=24))
    assert latest["earlier_setups"] == [{key: first[key] for key in dqn_atari.SETUP} | {"until_step": 8}]
    assert LOSS[1] in versions.kept_code(Path("run"), latest).path.read_text()
    assert LOSS[0] in versions.kept_code(Path("run"), first).path.read_text()


def test_other_packages_and_threads_are_recorded(monkeypatch):
    first = config(train(dqn_atari, "run", stop_at=8))
    version = dqn_atari.version
    monkeypatch.setattr(dqn_atari, "version", lambda name: "9.9" if name == "numpy" else version(name))
    train(dqn_atari, "run", stop_at=16)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    latest = config(train(dqn_atari, "run", stop_at=24))
    setups = [(each["versions"]["numpy"], each["threads"], each["until_step"]) for each in latest["earlier_setups"]]
    assert setups == [(first["versions"]["numpy"], 1, 8), ("9.9", 1, 16)]
    assert latest["threads"] == 8


def test_a_released_run_does_not_continue_under_an_edited_script():
    with tarfile.open(ROOT / "tests/fixtures/format_1.tar.xz") as archive:
        archive.extractall(members=[m for m in archive if m.name.split("/")[0] == "dqn_atari"], filter="data")
    script = edited(dqn_atari, "dqn_atari", LOSS)
    with pytest.raises(SystemExit, match="the code has changed"):
        script.train(script.Args(**config("dqn_atari")["args"]))


def test_a_run_keeps_the_modules_that_its_script_imports_and_no_others():
    kept = {
        "layers.py": "from nets.deep import SCALE\ndef later():\n    import lazy\n",
        "lazy.py": "import layers\n",
        "nets/__init__.py": "",
        "nets/deep.py": "from . import sizes\nfrom .sizes import SCALE\nimport loose.inner\n",
        "nets/sizes.py": "SCALE = 255.0\n",
        "loose/inner.py": "",
    }
    write(kept | {"nets/unused.py": "", "notes.py": "", "wandb/run/files/code.py": "", "time.py": "1 / 0"})
    Path("lazy.py").chmod(0o600)
    recorded = config(train(edited(dqn_atari, "variant", *LAYERS), "run", total_timesteps=8))["script_hash"]
    folder = Path("run/code", recorded)
    copies = {str(path.relative_to(folder)): data for path, data in contents(folder).items()}
    assert copies == {name: Path(name).read_bytes() for name in [*kept, "variant.py"]}
    assert (folder / "lazy.py").stat().st_mode & 0o777 == 0o600
    assert recorded == versions.kept_code(Path("run"), config("run")).hash != file_hash(Path("variant.py"))


def test_a_model_records_its_run_and_no_path():
    script = edited(
        dqn_atari, "dqn_atari", ("    seed: int = 1 ", f"    data_file: str = {os.getcwd()!r}\n    seed: int = 1 ")
    )
    run = train(script, Path("run").absolute(), total_timesteps=8, episodic_life=False)
    record = weights(run)._metadata["__run__"]
    assert (record["id"], record["script"], record["args"]["episodic_life"]) == (config(run)["id"], "dqn_atari", False)
    assert os.getcwd().encode() not in (run / "dqn_atari.cleanrl_model").read_bytes()
    assert all(isinstance(value, torch.Tensor) for value in weights(run).values())


def test_a_module_that_is_reached_through_sys_path_is_kept_and_guarded():
    write({"elsewhere/layers.py": "SCALE = 255.0\n", "mine/readme": ""})
    reach = "SCRIPT = Path", f"sys.path.append({str(Path('elsewhere').absolute())!r})\nimport layers\n\nSCRIPT = Path"
    text = Path(dqn_atari.__file__).read_text().replace(*reach).replace(*LAYERS[1])
    write({"mine/variant.py": text})
    words = command(dqn_atari, "run", stop_at=8)
    words[1] = "mine/variant.py"
    subprocess.run(words, check=True)
    assert [path.read_text() for path in Path("run").glob("code/*/layers.py")] == ["SCALE = 255.0\n"]
    write({"elsewhere/layers.py": "SCALE = 1.0\n"})
    assert "the code has changed" in subprocess.run(words, capture_output=True, text=True).stderr


@pytest.mark.parametrize("victim", ["variant.py", "layers.py"])
def test_code_that_is_edited_while_python_loads_it_does_not_train(victim):
    write({"layers.py": f"import time\ntime.sleep(0.02)\nSCALE = 255.0\nprint('SCALE = 1', file=open({victim!r}, 'a'))\n"})
    with pytest.raises(SystemExit, match="was edited while Python loaded it"):
        edited(dqn_atari, "variant", *LAYERS)


def test_a_comment_stops_no_run_and_an_edit_stops_even_a_finished_one():
    train(edited(dqn_atari, "variant", LOSS), "run", stop_at=8, total_timesteps=16)
    train(edited(dqn_atari, "variant", LOSS, ("# Step and store.", "# Step.")), "run", total_timesteps=16)
    assert config("run")["finished"]
    assert config("run")["training_version"] is None
    with pytest.raises(SystemExit, match="the code has changed"):
        train(edited(dqn_atari, "variant"), "run", total_timesteps=16)


def test_a_run_that_starts_over_has_a_new_id_and_leaves_the_snapshots_of_other_runs_alone():
    script = edited(dqn_atari, "variant", ("run.log_step(infos)", "run.log_step(infos) or 1 / (global_step - 5)"))
    ids = set()
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            train(script, "run")
        ids.add(config("run")["id"])
    assert len(ids) == 2
    assert len(list(Path("run").glob("*tfevents*"))) == 1
    train(dqn_atari, "other", total_timesteps=4, save_every=4)
    Path("other/snapshots").rename("run/snapshots")
    with pytest.raises(SystemExit, match="holds run/snapshots/step_000000004.pt"):
        train(script, "run")


def train_without_locks(folder):
    os.chdir(folder)
    fcntl.lockf = lambda *_: None
    train(dqn_atari, "run", total_timesteps=400, stop_at=16)


@pytest.mark.parametrize("next_write", [dict(), dict(stop_at=390), dict(save_every=390)], ids=["model", "pause", "snapshot"])
def test_a_process_that_has_been_displaced_writes_nothing_more(next_write, monkeypatch):
    log_step, theirs = dqn_atari.Run.log_step, {}

    def files():
        return {path: data for path, data in contents("run").items() if "tfevents" not in path.name}

    def displace(run, infos):
        log_step(run, infos)
        if run.global_step == 8:
            other = PROCESSES.Process(target=train_without_locks, args=[os.getcwd()])
            other.start()
            other.join()
            theirs.update(files())

    monkeypatch.setattr(dqn_atari.Run, "log_step", displace)
    with pytest.raises(SystemExit, match="another process has taken over run"):
        train(dqn_atari, "run", total_timesteps=400, **next_write)
    assert files() == theirs
    assert config("run")["global_step"] == 16


def test_output_to_a_file_gets_a_line_every_minute(monkeypatch, capsys):
    """Here a step takes half a second."""
    clock, seen, log_step = [0.0], [], dqn_atari.Run.log_step

    def tick(run, infos):
        log_step(run, infos)
        clock[0] += 0.5
        seen.append(json.loads(Path("run/progress.json").read_text()))

    monkeypatch.setattr(dqn_atari.time, "monotonic", lambda: clock.append(0) or clock[0] + len(clock) * 1e-9)
    monkeypatch.setattr(dqn_atari.Run, "log_step", tick)
    run = train(dqn_atari, "run", total_timesteps=500, learning_starts=480)
    lines = capsys.readouterr().out.splitlines()[1:-1]
    scores = [score for step, score, _ in games(run) if step <= 400]
    assert len(lines) == 2
    assert lines[0].startswith("step 200: 2 steps/s")
    assert (
        lines[1]
        == f"step 400: 2 steps/s, mean return {sum(scores) / len(scores):.2f} over the last {len(scores)} episodes, 00:50 left"
    )
    assert [seen[250][key] for key in ("running", "global_step", "last_step")] == [True, 200, 500]
    assert not runs.read_progress(run)["running"]
    assert runs.failure(run) is None


def test_a_crash_records_its_cause():
    script = edited(dqn_atari, "variant", ("run.log_step(infos)", "run.log_step(infos) or 1 / (global_step - 5)"))
    with pytest.raises(ZeroDivisionError):
        train(script, "run")
    assert runs.failure(Path("run")) == "ZeroDivisionError('division by zero')"
