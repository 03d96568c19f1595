"""A study remembers its command, and a label keeps one set of flags."""

import json
import shlex
from pathlib import Path

import pytest
from support import config, contents, edited
from sweep_support import STAND_IN, events, record, release, status_of

import dqn_atari
from mmdqn_tools import runs
from mmdqn_tools.sweep import local

FIRST = f"--out out --algorithms {STAND_IN} --games Pong --seeds 1 2"


def planned(words, capsys):
    capsys.readouterr()
    assert status_of(f"--dry-run --out out {words}") == 0
    return [shlex.split(line)[2:] for line in capsys.readouterr().out.splitlines() if not line.startswith("#")]


def test_out_alone_resumes_the_study_and_seeds_or_games_add_to_it(capsys):
    release()
    assert status_of(f"{FIRST} --stop-at 50 -- --saving-seconds 0") == 0
    assert status_of("--out out") == 0
    assert events().count("end 1") == events().count("end 2") == 2
    assert status_of("--out out --seeds 5") == 0
    assert [config(folder)["finished"] for folder in Path("out").glob("*__*")] == [True] * 3
    commands = planned("--games Qbert", capsys)
    assert sorted(words[3] for words in commands) == ["1", "2", "5"]
    assert all(words[1] == "QbertNoFrameskip-v4" and words[-2:] == ["--saving-seconds", "0"] for words in commands)


def test_a_seed_with_other_flags_is_refused_before_it_trains():
    release()
    assert status_of(FIRST) == 0
    before = contents("out")
    with pytest.raises(SystemExit, match=r"two sets of flags under the label 'stand_in'.* --total-timesteps 100 \(now 1000\)"):
        status_of("--out out --seeds 3 -- --total-timesteps 1000")
    assert contents("out") == before


def test_a_folder_without_a_study_needs_games():
    with pytest.raises(ValueError, match="--games is needed"):
        status_of("--out out")


def test_a_run_that_another_command_finished_with_other_flags_is_no_success(monkeypatch, capsys):
    def start(launch, *arguments, start=local.Process, **options):
        record(1, "stand_in", finished=True, args={"total_timesteps": 7})
        (launch.folder / "fail").touch()
        return start(launch, *arguments, **options)

    monkeypatch.setattr(local, "Process", start)
    assert status_of(f"{FIRST} --seeds 1") == 1
    assert "trained it with other flags" in capsys.readouterr().out


def test_a_varied_path_gives_no_folders_name_to_a_label(capsys):
    commands = planned(
        "--algorithms dqn_atari --games Pong --seeds 1 --vary load-model=../home/ada/m.pt,../home/bob/m.pt", capsys
    )
    labels = {words[words.index("--exp-name") + 1] for words in commands}
    assert len(labels) == 2
    assert all("=m.pt" in label and "home" not in label for label in labels)


def test_a_variant_may_import_the_tools_and_lie_beside_a_time_py(capsys):
    Path("time.py").write_text("1 / 0")
    edited(dqn_atari, "mine", ("\nSCRIPT = ", "\nimport mmdqn_tools.games\nSCRIPT = "))
    assert status_of("--out out --algorithms mine.py --games Pong --seeds 1 -- --no-cuda --total-timesteps 4") == 0
    assert [path.name for path in Path("out").glob("*/code/*/*")] == ["mine.py"]


@pytest.mark.slow
@pytest.mark.parametrize("undone", [False, True])
def test_an_accepted_change_that_was_killed_before_its_checkpoint_resumes(undone):
    words = "--out out --algorithms mine.py --games Pong --seeds 1"
    edited(dqn_atari, "mine")
    assert status_of(f"{words} --stop-at 4 -- --no-cuda --total-timesteps 12") == 0
    Path("kill").touch()
    kill = f"os.path.exists({str(Path('kill').absolute())!r}) and os.kill(os.getpid(), 9)"
    edited(dqn_atari, "mine", ("run.log_step(infos)", f"run.log_step(infos) or {kill}"))
    assert status_of("--out out --accept-code-change") == 1
    Path("kill").unlink()
    if undone:
        edited(dqn_atari, "mine")
    assert status_of("--out out") == 0
    (folder,) = Path("out").glob("*__*")
    assert runs.read_config(folder)["finished"]
    assert len(json.loads((folder / "config.json").read_text())["earlier_setups"]) != undone
