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
from mmdqn_tools import runs
from mmdqn_tools.agents import load_agent

TEXT = Path(dqn_atari.__file__).read_text()
LEAVES_A_MARK = TEXT + "\nprint('running', file=sys.stderr)\n"
HAS_A_NEIGHBOUR = TEXT + "\nfrom my_losses import OWNER\n"


def saved_run(folder, text=TEXT, name="variant", modules=None, version=2, actions=4, recorded=None, **flags):
    """A finished run of Breakout as docs/runs.md gives it, without the seconds of training one."""
    hashed = text + "".join(f"\0{file}\0{source}" for file, source in sorted((modules or {}).items()))
    folder, script_hash = Path(folder), recorded or hashlib.sha256(hashed.encode()).hexdigest()[:12]
    write(folder / (f"code/{script_hash}/{name}.py" if version == 2 else f"{name}.{script_hash}.py"), text)
    for file, source in (modules or {}).items():
        write(folder / "code" / script_hash / file, source)
    args = dataclasses.asdict(dqn_atari.Args(exp_name=name)) | flags
    record = dict(format_version=version, script=name, script_hash=script_hash, args=args, id=folder.name)
    (folder / "config.json").write_text(json.dumps(record | {"finished": True}))
    weights = dqn_atari.QNetwork(SimpleNamespace(single_action_space=gym.spaces.Discrete(actions))).state_dict()
    if version == 2:
        weights._metadata["__run__"] = record
    torch.save(weights, folder / f"{name}.cleanrl_model")
    return folder


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path)


def script_of(run, **options):
    """No emulator is needed to tell which script it is."""
    game = SimpleNamespace(action_space=gym.spaces.Discrete(4), observation_space=gym.spaces.Box(0, 255, (4, 84, 84), "uint8"))
    return load_agent(run, env=game, **options).script


both_formats = pytest.mark.parametrize("version", [1, 2])


@both_formats
@pytest.mark.parametrize("name", ["variant", "dqn_atari"])
def test_a_folders_code_runs_only_when_it_is_trusted(version, name, capsys):
    run = saved_run("run", LEAVES_A_MARK, name, version=version)
    with pytest.raises(ValueError, match=f"run/.*{name}.*py. Pass --trust-code"):
        script_of(run)
    assert capsys.readouterr().err == ""
    script_of(run, trust_code=True)
    assert capsys.readouterr().err == "running\n"


@pytest.mark.parametrize("recorded", [None, "3e419fc6d1ac", "f9afb8958bc1"], ids=["installed", "first", "third"])
def test_one_of_the_five_needs_no_trust_and_its_copy_is_never_run(recorded, capsys):
    run = saved_run("run", name="dqn_atari", recorded=recorded)
    next(run.rglob("*.py")).write_text(LEAVES_A_MARK)
    assert script_of(run).__file__ == dqn_atari.__file__
    assert capsys.readouterr().err == ""


def test_one_of_the_five_that_was_edited_in_place_does_not_play_a_run_of_the_original(monkeypatch):
    run = saved_run("run", name="dqn_atari")
    monkeypatch.setattr(runs, "INSTALLED", write("checkout/dqn_atari.py", TEXT.replace("nn.ReLU", "nn.Tanh")).parent)
    with pytest.raises(ValueError, match="--trust-code"):
        script_of(run)
    assert Path(script_of(run, trust_code=True).__file__).read_text() == TEXT


@both_formats
def test_no_script_stands_in_for_a_missing_one(version):
    run = saved_run("run", LEAVES_A_MARK, version=version)
    original = next(run.rglob("*.py")).rename("variant.py")
    with pytest.raises(ValueError, match=r"trained by variant.py \(hash \w{12}\), of which run holds no copy.*--script"):
        script_of(run, trust_code=True)
    assert script_of(run, script=original).__file__ == str(original.absolute())


def test_changed_code_is_refused_and_script_imports_nothing_from_the_folder():
    run = saved_run("run", HAS_A_NEIGHBOUR, modules={"my_losses.py": "OWNER = 'the run'"})
    next(run.rglob("my_losses.py")).write_text("raise AssertionError")
    with pytest.raises(ValueError, match="was changed"):
        script_of(run, trust_code=True)
    write("mine/my_losses.py", "OWNER = 'me'")
    assert script_of(run, script=write("mine/variant.py", HAS_A_NEIGHBOUR)).OWNER == "me"


def test_each_run_gets_the_modules_that_it_kept(monkeypatch):
    monkeypatch.syspath_prepend(".")
    write("my_losses.py", "OWNER = 'an edit'")
    for owner in "ab":
        saved_run(owner, HAS_A_NEIGHBOUR, modules={"my_losses.py": f"OWNER = {owner!r}"})
    assert [script_of(owner, trust_code=True).OWNER for owner in "aba"] == ["a", "b", "a"]


def test_modules_that_a_run_did_not_keep_must_be_named(monkeypatch):
    monkeypatch.syspath_prepend(".")
    run = saved_run("run", HAS_A_NEIGHBOUR, version=1)
    with pytest.raises(ValueError, match="No module named 'my_losses'.*--script"):
        script_of(run, trust_code=True)
    write("my_losses.py", "OWNER = 'perhaps an edit'")
    with pytest.raises(ValueError, match="imports my_losses.py, which the run did not keep.*--script"):
        script_of(run, trust_code=True)
    assert script_of(run, script=write("variant.py", HAS_A_NEIGHBOUR)).OWNER == "perhaps an edit"


def test_hidden_files_in_the_kept_code_neither_count_nor_run():
    """The script even puts a hidden folder first on its path, as its modules lay there when it trained."""
    text = TEXT + "\nsys.path.insert(0, str(Path(__file__).parent / '.lib'))\nfrom my_losses import OWNER\n"
    run = saved_run("run", text, modules={"my_losses.py": "OWNER = 'the run'"})
    (copy,) = run.glob("code/*")
    for name in ("._variant.py", "._my_losses.py", ".ipynb_checkpoints/my_losses.py", ".lib/my_losses.py"):
        write(copy / name, "raise AssertionError('a hidden file ran')")
    assert script_of(run, trust_code=True).OWNER == "the run"

    (copy / "my_losses.py").unlink()
    with pytest.raises(ValueError, match="was changed"):
        script_of(run, trust_code=True)


def test_a_link_cannot_give_hidden_files_a_name_to_import():
    run = saved_run("run", TEXT + "\ntry:\n    import extras\nexcept ImportError:\n    pass\n")
    (copy,) = run.glob("code/*")
    write(copy / ".hidden/__init__.py", "raise AssertionError('a hidden file ran')")
    (copy / "extras").symlink_to(".hidden")
    with pytest.raises(ValueError, match="was changed: it holds extras, a link to a folder"):
        script_of(run, trust_code=True)


def test_a_recorded_game_cannot_import_a_module():
    with pytest.raises(ValueError, match="import a module; that needs --trust-code"):
        load_agent(saved_run("run", name="dqn_atari", env_id="my_games:Pong-v0"))


def test_weights_that_hold_an_object_are_not_unpickled():
    torch.save({"network.0.weight": SimpleNamespace()}, "other.cleanrl_model")
    with pytest.raises(ValueError, match="not from these scripts.*Unpickling"):
        load_agent("other.cleanrl_model", "Pong-v5", "dqn_atari")


@pytest.mark.parametrize(
    "own, other, name, cause",
    [
        (2, 2, "dqn_atari", "is not of the run in that folder, but of another: dqn_atari on Breakout.* seed 7, id other"),
        (1, 2, "dqn_atari", "is not of the run in that folder"),
        (2, 1, "dqn_atari", "is not the model that the run in that folder wrote"),
        (1, 1, "variant", "is not the model that the run in that folder wrote"),
    ],
)
def test_another_runs_model_is_refused_by_name(own, other, name, cause):
    run = saved_run("run", name="dqn_atari", version=own)
    (run / "dqn_atari.cleanrl_model").unlink()
    model = shutil.copy(saved_run("other", name=name, version=other, seed=7) / f"{name}.cleanrl_model", run)
    with pytest.raises(ValueError, match=f"{model} {cause}"):
        script_of(run)
    assert script_of(model, script="dqn_atari").__file__ == dqn_atari.__file__


def test_tuple_and_path_flags_come_back_as_they_were():
    flags = "    sizes: tuple[int, ...] = ()\n    pair: tuple[Path, str] | None = None\n    notes: Path | None = None\n"
    text = TEXT.replace("class Args:\n", f"class Args:\n{flags}")
    args = load_agent(saved_run("run", text, sizes=[3, 4], pair=["a", "b"], notes="c/d"), trust_code=True).args
    assert (args.sizes, args.pair, args.notes) == ((3, 4), (Path("a"), "b"), Path("c/d"))
    assert args.run_dir is None
    assert args.env_id == "BreakoutNoFrameskip-v4"


def lives_at_the_first_terminal(agent):
    with agent.make_env(seed=1) as env:
        env.reset(seed=1)
        while not env.step(1)[2]:  # FIRE serves the next ball
            pass
        return env.unwrapped.ale.lives(), env.action_space.n


def test_the_protocol_is_the_runs_also_for_a_model_that_left_its_folder():
    run = saved_run("run", name="dqn_atari", actions=18, episodic_life=False, full_action_space=True)
    assert lives_at_the_first_terminal(load_agent(shutil.copy(run / "dqn_atari.cleanrl_model", "copy"))) == (0, 18)

    older = TEXT + "\nfull = make_env\nmake_env = lambda a, b, c, d, e: full(a, b, c, d, e)\n"
    with pytest.raises(ValueError, match="needs episodic_life=False"):
        load_agent(run, script=write("older.py", older))


def test_a_run_that_records_no_protocol_has_the_default():
    run = saved_run("run", version=1)
    config = json.loads((run / "config.json").read_text())
    del config["args"]["episodic_life"], config["args"]["full_action_space"]
    (run / "config.json").write_text(json.dumps(config))
    script = write("whole_games.py", TEXT.replace("episodic_life: bool = True", "episodic_life: bool = False"))
    assert lives_at_the_first_terminal(load_agent(run, script=script)) == (4, 4)


@pytest.mark.parametrize("game, actions", [("Skiing", 3), ("Skiing", 9), ("Pong", 18)])
def test_a_bare_model_shows_its_set_of_actions_but_must_be_told_its_script(game, actions):
    model = shutil.copy(saved_run("run", name="dqn_atari", version=1, actions=actions) / "dqn_atari.cleanrl_model", ".")
    with pytest.raises(ValueError, match="does not record its script.*--script"):
        load_agent(model, f"{game}NoFrameskip-v4")
    with load_agent(model, f"{game}NoFrameskip-v4", script="dqn_atari").make_env(seed=1) as env:
        assert env.action_space.n == actions
