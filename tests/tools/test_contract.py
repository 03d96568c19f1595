"""What the tools take from a script, as CONTRIBUTING.md lists it, in today's five and in those of every earlier release."""

import ast
import contextlib
import inspect
import re
from pathlib import Path

import pytest
import torch
from check_support import RELEASES, released_sources
from support import ROOT, SCRIPTS, config, slow, train

import dqn_atari
from mmdqn_tools import ALGORITHMS, runs, versions
from mmdqn_tools.check.edit import support_lines
from mmdqn_tools.scripts import code_of, import_script, one_of_the_five

TODAY = "today"
HISTORY = [*RELEASES, TODAY]  # oldest first
FORMATS = {"d6fc309": 1, "8c6165a": 1, "9ab0339": 1, "f076224": 2, "0c67956": 3, TODAY: runs.FORMAT_VERSION}
TABLE = (ROOT / "CONTRIBUTING.md").read_text().partition("## What the tools take from a script")[2].partition("\n## ")[0]


def copies():
    """The scripts share their support code, so the quick tests take DQN alone from an earlier release."""
    for name in ALGORITHMS:
        yield pytest.param((TODAY, name))
    for release in RELEASES:
        for name in released_sources(release):
            yield pytest.param((release, name)) if name == "dqn_atari" else slow((release, name))


class Copy:
    def __init__(self, release, name, folder):
        self.release = release
        self.name = name
        self.source = (ROOT / f"{name}.py").read_bytes() if release == TODAY else released_sources(release)[name]
        self.path = folder / f"{name}.py"
        self.path.write_bytes(self.source)
        self.script = import_script(self.path)

    def is_since(self, release):
        return HISTORY.index(self.release) >= HISTORY.index(release)


@pytest.fixture(scope="module", params=list(copies()), ids="-".join)
def copy(request, tmp_path_factory):
    return Copy(*request.param, tmp_path_factory.mktemp("copy"))


def test_its_code_and_its_version_are_known(copy):
    assert hasattr(copy.script, "CODE_PATHS") == copy.is_since("0c67956")
    code = code_of(copy.script)
    assert code.files == {copy.path.name: copy.source}
    assert code.paths == {copy.path.name: copy.path}
    assert code.version == f"{copy.name}_v{getattr(copy.script, 'TRAINING_VERSION', 1)}"


def test_it_states_its_format_and_its_free_flags(copy):
    assert copy.script.FORMAT_VERSION == FORMATS[copy.release]
    assert {"run_dir", "cuda", "track"} <= copy.script.FREE_FLAGS <= runs.FREE_FLAGS


def test_require_refuses_a_flag_by_its_name(copy):
    copy.script.require(copy.script.Args(num_envs=1), "num_envs", lambda x: x >= 1, "at least 1")
    with pytest.raises(SystemExit, match="error: --num-envs must be at least 1, not 0"):
        copy.script.require(copy.script.Args(num_envs=0), "num_envs", lambda x: x >= 1, "at least 1")


def test_it_rewrites_a_switch_with_a_value_or_takes_none(copy):
    assert hasattr(copy.script, "with_plain_switches") == copy.is_since(TODAY)
    if copy.is_since(TODAY):
        assert copy.script.with_plain_switches(["--track=False", "--seed", "2"]) == ["--no-track", "--seed", "2"]


def test_it_chooses_its_device_or_the_installed_script_can(copy):
    assert hasattr(copy.script, "choose_device") == copy.is_since("8c6165a")
    chooser = copy.script if copy.is_since("8c6165a") else dqn_atari
    assert chooser.choose_device(copy.script.Args(cuda=False)) == torch.device("cpu")


def test_a_graphed_function_tells_how_it_ran(copy):
    graphed = copy.script.Graphed(torch.neg)
    assert graphed(torch.ones(1)).item() == -1
    assert graphed.function is torch.neg
    assert graphed.calls == 0  # a CPU makes direct calls, which do not count
    if copy.is_since("8c6165a"):
        assert graphed.enabled is True
        assert graphed.WARM_UP_CALLS == 3
    if copy.is_since("f076224"):
        assert graphed.obstacle is None
        assert inspect.isclass(copy.script.Trace)


def test_the_support_code_lies_below_a_banner(copy):
    support = support_lines(copy.source)
    first_lines = {node.name: node.lineno for node in ast.parse(copy.source).body if hasattr(node, "name")}
    assert first_lines["train"] not in support
    for name in ("Graphed", "Run", "make_env"):
        assert (first_lines[name] in support) == copy.is_since("8c6165a")


def test_a_run_can_be_watched_through_resume(copy, monkeypatch):
    resume = copy.script.Run.resume
    seen = []

    @contextlib.contextmanager
    def watched(run, envs, obs, **parts):
        with resume(run, envs, obs, **parts) as writer:
            assert run.global_step == 0
            assert run.losses is None
            assert run.config["finished"] is False
            assert run.parts["q_network"] is parts["q_network"]
            seen.append(run)
            yield writer

    monkeypatch.setattr(copy.script.Run, "resume", watched)
    folder = train(copy.script, "run", total_timesteps=8, learning_starts=4, save_model=False)
    (run,) = seen
    assert run.global_step == 8
    assert run.losses.shape == (2,)
    assert run.config["finished"] is True
    assert config(folder)["format_version"] == copy.script.FORMAT_VERSION


def test_the_installed_dqn_finds_an_early_copys_modules():
    source = released_sources("9ab0339")["dqn_atari"]
    Path("variant.py").write_bytes(source.replace(b"\nSCRIPT = ", b"\nimport my_losses\nSCRIPT = "))
    Path("my_losses.py").write_text("import json\n")
    code = code_of(import_script(Path("variant.py")))
    assert list(code.files) == ["variant.py", "my_losses.py"]
    assert not versions.is_unedited(code.version)


def test_the_installed_dqn_gives_the_memory_limit_in_bytes(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    assert one_of_the_five("dqn_atari").memory_limit() == 100 * 2**20


def is_a_script(node):
    """The tools hold one as `script` or `module`, or have it from one_of_the_five."""
    return re.search(r"(script|module|one_of_the_five\(.*\))$", ast.unparse(node)) is not None


def names_taken_in(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        match node:
            case ast.Attribute(owner, name) if is_a_script(owner):
                yield name
            case ast.Call(ast.Name("getattr" | "hasattr"), [owner, ast.Constant(name), *_]) if is_a_script(owner):
                yield name


def test_the_tools_take_no_name_that_the_docs_do_not_list():
    defined = set()
    for script in SCRIPTS:
        defined.update(name for name in vars(script) if not name.startswith("__"))
    taken = set()
    for path in ROOT.glob("mmdqn_tools/**/*.py"):
        taken.update(defined.intersection(names_taken_in(path)))
    listed = set(re.findall(r"`(\w+)", TABLE + (ROOT / "docs/api.md").read_text()))
    assert {"Args", "Graphed", "memory_limit", "FREE_FLAGS"} <= taken
    assert taken - listed == set()
