"""The scripts' flags on a sweep's command line, and the warnings about them."""

import shlex
import subprocess
from pathlib import Path

import pytest
from support import ROOT
from sweep_support import Trainer, status_of, write_script

DRY_RUN = "--out out --dry-run --games Pong Qbert --seeds 1 2"


@pytest.mark.parametrize("place", ["--algorithms a.py -- {}", "--variants 'b: a.py {}'"])
@pytest.mark.parametrize(
    "typed, passed",
    [
        ("--double=False", "--no-double"),
        ("--double True --size 2", "--double --size 2"),
        ("--double=true --cuda FALSE", "--double --no-cuda"),
        ("--double --no-cuda", "--double --no-cuda"),
        ("--double --double=false", "--no-double"),
        ("--load_model=False --maybe False", "--load_model=False --maybe False"),  # which are no switches
    ],
)
def test_a_switch_may_have_a_value(place, typed, passed, monkeypatch):
    write_script("a.py")
    sweep = Trainer(monkeypatch)
    sweep(f"--games Pong --seeds 1 {place.format(typed)}")
    assert shlex.join(sweep.jobs[0].words[8:]) == passed
    sweep("--seeds 2")
    assert shlex.join(sweep.jobs[0].words[8:]) == passed


@pytest.mark.parametrize(
    "typed, cause",
    [
        ("--double=maybe", "--double is true or false"),
        ("--double=", "--double is true or false"),
        ("--double true false", "--double is true or false"),
        ("--no-double False", "--no-double takes no value"),
    ],
)
def test_any_other_value_of_a_switch_is_refused(typed, cause):
    write_script("a.py")
    with pytest.raises(SystemExit, match=cause):
        status_of(f"{DRY_RUN} --algorithms a.py -- {typed}")


def warnings(words, capsys):
    assert status_of(f"{DRY_RUN} {words}") == 0
    return capsys.readouterr().err.splitlines()


@pytest.mark.parametrize(
    "flags, expected",
    [
        ("--total-timesteps 100000 --exploration-fraction 0.9", ["over half of 8 run(s), as with 80,000 of 100,000 steps"]),
        ("--total-timesteps 160000 --exploration-fraction 0.9", []),
        ("--total-timesteps 800000", ["--exploration-fraction"]),
        ("--total-timesteps 800010", []),
        ("--stop-at 100000", []),
    ],
)
def test_a_schedule_that_makes_no_sense_brings_one_warning(flags, expected, capsys):
    lines = warnings(f"--algorithms dqn_atari mm_dqn_atari pqn_atari -- {flags}", capsys)
    assert len(lines) == len(expected)
    for words, line in zip(expected, lines, strict=True):
        assert words in line


def test_each_distinct_warning_of_a_script_comes_once_and_names_its_labels(capsys):
    write_script("a.py")
    warn = 'def check_args(args):\n    print(f"warning: size {args.size} is odd", file=sys.stderr)\n'
    Path("a.py").write_text(Path("a.py").read_text().replace("def check_args(args):\n", warn))
    assert warnings("--algorithms a.py --vary size=1,3 double=true,false", capsys) == [
        "warning: size 1 is odd (for a+size=1+double=true, a+size=1+double=false)",
        "warning: size 3 is odd (for a+size=3+double=true, a+size=3+double=false)",
    ]


def unpack_earlier_scripts():
    subprocess.run(["tar", "-xf", ROOT / "tests/fixtures/earlier_scripts.tar.xz"], check=True)


def test_a_copy_of_an_earlier_release_takes_the_values_and_gets_the_warning(capsys):
    unpack_earlier_scripts()
    flags = "--total-timesteps 500000 --track=False --cuda True"
    assert status_of(f"{DRY_RUN} --variants 'old: first/dqn_atari.py' -- {flags}") == 0
    printed = capsys.readouterr()
    assert printed.out.count("--no-track --cuda\n") == 4
    (line,) = printed.err.splitlines()
    assert line.startswith("warning: epsilon reaches its floor at step 50,000, and learning starts at 80,000")
    assert line.endswith("--exploration-fraction or --total-timesteps, or lower --learning-starts (for old)")


def test_a_comment_does_not_make_a_script_compress_its_checkpoints(capsys):
    unpack_earlier_scripts()
    path = Path("first/dqn_atari.py")
    path.write_text(path.read_text() + "# to do: zstandard\n")
    assert status_of(f"{DRY_RUN} --algorithms {path}") == 0
    assert "A checkpoint takes up to 7.11 GB" in capsys.readouterr().out
