"""A script is edited while its sweep runs, or between two commands."""

import json
import lzma
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, config, contents, file_hash
from sweep_support import STAND_IN, record, release, status_of

from mmdqn_tools import runs
from mmdqn_tools.agents import load_agent
from mmdqn_tools.sweep import local
from mmdqn_tools.versions import RELEASED

ORIGINAL = Path(STAND_IN).read_text()


def sweep(words):
    return status_of(f"--out out --games Pong --algorithms mine.py --parallel 2 {words}")


def folder(seed):
    return Path(f"out/PongNoFrameskip-v4__mine__{seed}")


def versions():
    """Of the code at each start of each run."""
    return {int(path.parent.name[-1]): path.read_text().split() for path in Path("out").glob("*/versions")}


@pytest.fixture(params=["mine.py", "layers.py"])
def edit(request):
    """Changes the version: in the script itself, or in a module beside it."""

    def write(version):
        Path("mine.py").write_text(ORIGINAL.replace('VERSION = "first"', "from layers import VERSION"))
        Path(request.param).write_text(ORIGINAL.replace('"first"', repr(version)))

    write("first")
    release()
    return write


def test_an_edit_does_not_reach_the_later_runs_of_a_sweep(edit, monkeypatch):
    def start(*arguments, start=local.Process, **options):
        edit("second")
        return start(*arguments, **options)

    monkeypatch.setattr(local, "Process", start)
    assert sweep("--seeds 1 2") == 0
    assert versions() == {1: ["first"], 2: ["first"]}


def test_a_repeat_continues_each_run_with_its_own_code_and_adds_no_other(edit, capsys):
    folder(2).mkdir()
    (folder(2) / "fail").touch()
    assert sweep("--seeds 1 2 --stop-at 50") == 1
    (folder(2) / "fail").unlink()
    edit("second")
    before = contents("out")
    for seeds in ("1 2 3", "3"):
        with pytest.raises(SystemExit, match="mine__3 would mix two versions under the label 'mine'") as refusal:
            sweep(f"--seeds {seeds}")
    assert contents("out") == before

    assert sweep("--seeds 1 2") == 0
    assert "the runs of mine keep their own code" in capsys.readouterr().err
    assert sweep(f"--seeds 1 2 3 --algorithms {shlex.split(refusal.value.code.rpartition(': ')[2])[0]}") == 0
    assert versions() == {1: ["first"] * 2, 2: ["first"] * 2, 3: ["first"]}


def test_told_to_it_goes_on_with_the_edit(edit, capsys):
    assert sweep("--seeds 1") == sweep("--seeds 2 --stop-at 50") == 0
    edit("second")
    assert sweep("--seeds 1 2 3 --accept-code-change --dry-run") == 0
    assert capsys.readouterr().out.count("--exp-name mine --accept-code-change\n") == 1
    assert sweep("--seeds 1 2 3 --accept-code-change") == 0
    assert versions() == {1: ["first"], 2: ["first", "second"], 3: ["second"]}


def test_a_script_that_has_trained_nothing_is_simply_mended(edit):
    folder(1).mkdir()
    (folder(1) / "fail").touch()
    assert sweep("--seeds 1") == 1
    (folder(1) / "fail").unlink()
    edit("second")
    assert sweep("--seeds 1") == 0
    assert versions() == {1: ["first", "second"]}


def paused_and_edited(old, new):
    release()
    Path("mine.py").write_text(ORIGINAL)
    assert sweep("--seeds 1 --stop-at 50") == 0
    Path("mine.py").write_text(ORIGINAL.replace(old, new))


def test_a_run_keeps_its_own_defaults_and_takes_only_its_own_flags(capsys):
    paused_and_edited("total_timesteps: int = 100", "total_timesteps: int = 700\n    width: int = 1")
    assert sweep("--seeds 1 --dry-run") == 0
    assert "# 100 steps in total" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="does not take --width"):
        sweep("--seeds 1 -- --width 2")
    with pytest.raises(SystemExit, match=r"--total-timesteps 100 \(now 700\)"):
        sweep("--seeds 1 --accept-code-change")


def test_a_copy_that_is_changed_or_gone_is_refused():
    paused_and_edited('"first"', '"second"')
    (copy,) = folder(1).glob("code/*/mine.py")
    shutil.copy("mine.py", copy)
    with pytest.raises(ValueError, match="was changed"):
        sweep("--seeds 1")
    copy.unlink()
    with pytest.raises(SystemExit, match="lacks a whole copy.*--accept-code-change"):
        sweep("--seeds 1")


def test_a_run_that_outlived_its_sweep_holds_its_label_and_is_watched_to_its_end(monkeypatch, capsys):
    Path("mine.py").write_text(ORIGINAL)
    folder(1).mkdir(parents=True)
    code = "import fcntl; lock = open('.lock', 'w'); fcntl.lockf(lock, fcntl.LOCK_EX); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], cwd=folder(1), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()

        def meanwhile(*_):
            if other.poll() is None:
                Path("mine.py").write_text(ORIGINAL + "EDIT = 1\n")
                with pytest.raises(SystemExit, match="would mix two versions"):
                    sweep("--seeds 2")
                planned = runs.read_plan(folder(1))
                record(1, "mine", finished=True, script_hash=planned["script_hash"], format_version=2)
                other.communicate(b"\n")

        monkeypatch.setattr(local.Progress, "refresh", meanwhile)
        assert sweep("--seeds 1") == 0
    assert "finished" in capsys.readouterr().out
    assert not versions()
    assert runs.failure(folder(1)) is None


def test_a_corrected_comment_adds_seeds_to_the_label(capsys):
    paused_and_edited("which a test edits", "which tests edit")
    assert sweep("--seeds 1 2") == 0
    assert not capsys.readouterr().err
    assert versions() == {1: ["first"] * 2, 2: ["first"]}


def test_the_released_versions_of_the_five_count_as_the_installed_one(capsys):
    for seed, script_hash in enumerate([each for each in RELEASED if RELEASED[each] == "dqn_atari_v1"][:3]):
        record(seed, checkpoint=True, global_step=500, script_hash=script_hash)
    record(3, checkpoint=True)
    assert sweep("--algorithms dqn_atari --seeds 0 1 2 3 4 --dry-run") == 0
    printed = capsys.readouterr()
    assert printed.out.count(str(ROOT / "dqn_atari.py")) == 5
    assert not printed.err


def test_the_single_file_of_format_1_is_run_under_the_script_s_own_name():
    paused_and_edited('"first"', '"second"')
    (copy,) = folder(1).glob("code/*/mine.py")
    copy.rename(folder(1) / f"mine.{copy.parent.name}.py")
    shutil.rmtree(folder(1) / "code")
    (folder(1) / "planned.json").unlink()
    (folder(1) / "config.json").write_text(json.dumps(config(folder(1)) | {"format_version": 1}))
    assert sweep("--seeds 1") == 0
    assert versions() == {1: ["first"] * 2}
    assert config(folder(1))["script"] == "mine"


@pytest.mark.slow
def test_a_variant_of_format_1_continues_with_its_own_copy():
    released = lzma.decompress((ROOT / "tests/fixtures/dqn_atari_of_format_1.py.xz").read_bytes())
    Path("mine.py").write_bytes(released)
    flags = "--no-cuda --buffer-size 100 --batch-size 2 --learning-starts 20 --train-frequency 20 --total-timesteps 60"
    words = f"--env-id PongNoFrameskip-v4 --run-dir {folder(1).resolve()} --stop-at 30 {flags}"
    subprocess.run([sys.executable, "mine.py", *words.split()], check=True)
    first = config(folder(1))["script_hash"]
    Path("mine.py").write_bytes(released.replace(b"mse_loss(", b"huber_loss("))
    assert sweep(f"--seeds 1 -- {flags}") == 0
    after = config(folder(1))
    assert (after["finished"], after["script_hash"], after["earlier_setups"]) == (True, first, [])
    assert "from step 30" in (folder(1) / "train.log").read_text()
    assert after["args"]["run_dir"] == str(folder(1))


@pytest.mark.slow
def test_a_variant_of_format_1_plays_with_the_module_that_a_sweep_kept():
    released = lzma.decompress((ROOT / "tests/fixtures/dqn_atari_of_format_1.py.xz").read_bytes())
    Path("mine.py").write_bytes(released.replace(b"\nimport tyro\n", b"\nimport tyro\nimport layers\n"))
    Path("layers.py").write_text("VERSION = 'first'")
    flags = "--no-cuda --buffer-size 100 --batch-size 2 --learning-starts 20 --train-frequency 20 --total-timesteps 60"
    words = f"--env-id PongNoFrameskip-v4 --run-dir {folder(1)} --stop-at 30 {flags}"
    subprocess.run([sys.executable, "mine.py", *words.split()], check=True)
    assert sweep(f"--seeds 1 -- {flags}") == 0
    Path("layers.py").unlink()
    assert load_agent(folder(1), trust_code=True).script.layers.VERSION == "first"


def reach_layers(call):
    Path("elsewhere").mkdir()
    Path("elsewhere/layers.py").write_text("VERSION = 'first'")
    reach = f"import sys\nsys.path.{call}{str(Path('elsewhere').absolute())!r})\nfrom layers import VERSION"
    Path("mine.py").write_text(ORIGINAL.replace('VERSION = "first"', reach))
    release()


def test_a_module_that_is_reached_through_sys_path_is_kept_like_any_other(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    reach_layers("append(")
    assert sweep("--seeds 1 --stop-at 50") == 0
    Path("elsewhere/layers.py").write_text("VERSION = 'second, and longer'")
    assert sweep("--seeds 1") == 0
    assert versions() == {1: ["first"] * 2}


def test_a_module_that_would_hide_its_copy_is_refused_at_the_start(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    reach_layers("insert(0, ")
    with pytest.raises(SystemExit, match="would still import .*layers.py. Use sys.path.append"):
        sweep("--seeds 1")
    assert not folder(1).exists()


def test_a_variant_of_format_1_is_held_to_the_modules_that_the_sweep_kept(capsys):
    Path("mine.py").write_text(ORIGINAL.replace('VERSION = "first"', "from layers import VERSION"))
    Path("layers.py").write_text("VERSION = 'first'")
    release()
    assert sweep("--seeds 1 --stop-at 50") == 0
    as_format_1 = {"format_version": 1, "script_hash": file_hash(Path("mine.py"))}
    (folder(1) / "config.json").write_text(json.dumps(config(folder(1)) | as_format_1))
    assert sweep("--seeds 1 2 --dry-run") == 0
    assert "has changed" not in capsys.readouterr().err
    Path("layers.py").write_text("VERSION = 'second, and longer'")
    assert sweep("--seeds 1") == 0
    assert versions() == {1: ["first"] * 2}


def test_a_comment_does_not_make_a_script_of_format_2_judge_its_code_by_meaning(capsys):
    paused_and_edited("which a test edits", "no CODE_VERSION, but one which a test edits")
    assert sweep("--seeds 1 --dry-run") == 0
    assert f"{folder(1)}/code/" in capsys.readouterr().out
