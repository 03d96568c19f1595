"""Which script, which modules and which protocol a saved agent gets."""

import dataclasses
import hashlib
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import pytest
import torch

import dqn_atari
from mmdqn_tools.agents import load_agent

TEXT = Path(dqn_atari.__file__).read_text()
LEAVES_A_MARK = TEXT + "\nprint('running', file=sys.stderr)\n"
HAS_A_NEIGHBOUR = TEXT + "\nfrom my_losses import OWNER\n"


def saved_run(folder, text=TEXT, name="variant", actions=4, **flags):
    """A finished run of Breakout, without the seconds of training one."""
    folder, script_hash = Path(folder), hashlib.sha256(text.encode()).hexdigest()[:12]
    folder.mkdir(parents=True)
    (folder / f"{name}.{script_hash}.py").write_text(text)
    args = dataclasses.asdict(dqn_atari.Args()) | flags
    config = dict(format_version=1, script=name, script_hash=script_hash, args=args, id="1", finished=True)
    (folder / "config.json").write_text(json.dumps(config))
    network = dqn_atari.QNetwork(SimpleNamespace(single_action_space=gym.spaces.Discrete(actions)))
    torch.save(network.state_dict(), folder / f"{name}.cleanrl_model")
    return folder


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path)


def script_of(run, **options):
    """No emulator is needed to tell which script it is."""
    game = SimpleNamespace(action_space=gym.spaces.Discrete(4), observation_space=gym.spaces.Box(0, 255, (4, 84, 84), "uint8"))
    return load_agent(run, env=game, **options).script


def test_a_file_is_named_before_it_runs(capsys):
    run = saved_run("run", LEAVES_A_MARK)
    (copy,) = run.glob("*.py")
    script_of(run)
    assert capsys.readouterr().err == f"Importing {copy.absolute()}\nrunning\n"
    original = copy.rename("variant.py")
    script_of(run)
    assert capsys.readouterr().err == f"Importing {original.absolute()}\nrunning\n"


def test_one_of_the_five_needs_no_copy(capsys):
    assert script_of(saved_run("run", name="dqn_atari")) is dqn_atari and capsys.readouterr().err == ""


def test_a_changed_copy_is_refused_and_script_imports_nothing_from_the_folder(capsys):
    run = saved_run("run")
    next(run.glob("*.py")).write_text(LEAVES_A_MARK)
    with pytest.raises(SystemExit, match="was changed.*--script"):
        script_of(run)
    write("run/my_losses.py", "OWNER = 'the run folder'")
    write("mine/my_losses.py", "OWNER = 'me'")
    assert script_of(run, script=write("mine/variant.py", HAS_A_NEIGHBOUR)).OWNER == "me"
    assert "running" not in capsys.readouterr().err


def test_no_other_file_of_the_run_folder_is_imported():
    run = saved_run("run")
    write("run/tyro.py", "raise AssertionError")
    assert script_of(run).tyro is dqn_atari.tyro


def test_a_copy_gets_the_neighbours_of_its_own_original(capsys):
    for owner in ("a", "b"):
        text = f"{HAS_A_NEIGHBOUR}# of {owner}\n"
        write(f"ideas/{owner}/variant.py", text)
        write(f"ideas/{owner}/my_losses.py", f"OWNER = {owner!r}")
        saved_run(f"runs/{owner}", text)
    write("my_losses.py", "OWNER = 'the current folder'")
    assert [script_of(f"runs/{owner}").OWNER for owner in "aba"] == ["a", "b", "a"]
    assert "ideas/b/my_losses.py" in capsys.readouterr().err

    either = saved_run("runs/either", HAS_A_NEIGHBOUR)
    with pytest.raises(SystemExit, match="differ beside ideas/a/variant.py or ideas/b/variant.py.*--script"):
        script_of(either)
    shutil.rmtree("ideas")
    Path("my_losses.py").unlink()
    with pytest.raises(SystemExit, match="No module named 'my_losses'.*--script"):
        script_of(either)
    write("runs/either/my_losses.py", "OWNER = 'the run folder'")
    assert script_of(either).OWNER == "the run folder"


def test_tuple_and_path_flags_come_back_as_they_were():
    flags = "    sizes: tuple[int, ...] = ()\n    pair: tuple[Path, str] | None = None\n    notes: Path | None = None\n"
    text = TEXT.replace("class Args:\n", f"class Args:\n{flags}")
    args = load_agent(saved_run("run", text, sizes=[3, 4], pair=["a", "b"], notes="c/d")).args
    assert (args.sizes, args.pair, args.notes) == ((3, 4), (Path("a"), "b"), Path("c/d"))
    assert args.run_dir is None and args.env_id == "BreakoutNoFrameskip-v4"


def lives_at_the_first_terminal(agent):
    with agent.make_env(seed=1) as env:
        env.reset(seed=1)
        while not env.step(1)[2]:  # FIRE serves the next ball
            pass
        return env.unwrapped.ale.lives(), env.action_space.n


def test_the_protocol_is_the_runs():
    run = saved_run("run", name="dqn_atari", actions=18, episodic_life=False, full_action_space=True)
    assert lives_at_the_first_terminal(load_agent(run)) == (0, 18)
    assert lives_at_the_first_terminal(load_agent(shutil.copy(run / "dqn_atari.cleanrl_model", "."), "Breakout-v5")) == (4, 18)

    older = TEXT + "\nfull = make_env\nmake_env = lambda a, b, c, d, e: full(a, b, c, d, e)\n"
    with pytest.raises(SystemExit, match="needs episodic_life=False"):
        load_agent(run, script=write("older.py", older))


def test_a_run_that_records_no_protocol_has_the_default():
    run = saved_run("run")
    config = json.loads((run / "config.json").read_text())
    del config["args"]["episodic_life"], config["args"]["full_action_space"]
    (run / "config.json").write_text(json.dumps(config))
    script = write("whole_games.py", TEXT.replace("episodic_life: bool = True", "episodic_life: bool = False"))
    assert lives_at_the_first_terminal(load_agent(run, script=script)) == (4, 4)
