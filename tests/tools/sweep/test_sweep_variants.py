"""Named variants, and the set that ships."""

import shlex
from pathlib import Path

import pytest
import tyro
from sweep_support import record, status_of

import mm_dqn_atari
from mmdqn_tools import ALGORITHMS
from mmdqn_tools.sweep.named import read_variant

ONE_GAME = ["--out", "out", "--games", "Pong", "--seeds", "1"]


def commands(words, capsys):
    assert status_of(["--dry-run", *ONE_GAME, *words]) == 0
    return [shlex.split(line) for line in capsys.readouterr().out.splitlines() if not line.startswith("#")]


def points(words, capsys):
    lines = commands(shlex.split(words), capsys)
    return [(line[9], " ".join([Path(line[1]).stem, *line[10:]])) for line in lines]


def test_the_ablation_is_ten_points(capsys):
    assert points("--variants ablation", capsys) == [
        ("dqn_atari_layernorm", "dqn_atari_layernorm"),
        ("mm_dqn_atari", "mm_dqn_atari"),
        ("hard_copy_2000", "dqn_atari_layernorm --target-network-frequency 2000"),
        ("hard_copy_5000", "dqn_atari_layernorm --target-network-frequency 5000"),
        ("polyak_0.5", "dqn_atari_layernorm --tau 0.5"),
        ("merge_uniform", "mm_dqn_atari --merge-weighting uniform"),
        ("merge_newest", "mm_dqn_atari --merge-weighting newest"),
        ("merge_relative", "mm_dqn_atari --recency-scale relative"),
        ("merge_memory_2", "mm_dqn_atari --memory-size 2"),
        ("merge_memory_5", "mm_dqn_atari --memory-size 5"),
    ]


def test_variants_join_the_algorithms_the_grid_and_the_shared_flags(capsys):
    named = "'plain: pqn_atari' 'K=3: mm_dqn_atari --memory-size 3' 'dqn_atari: dqn_atari'"
    assert points(f"--algorithms dqn_atari --variants {named} --vary tau=0.5,1 -- --gamma 0.9", capsys) == [
        ("dqn_atari+tau=0.5", "dqn_atari --gamma 0.9 --tau 0.5"),
        ("dqn_atari+tau=1", "dqn_atari --gamma 0.9 --tau 1"),
        ("plain", "pqn_atari --gamma 0.9"),
        ("K=3+tau=0.5", "mm_dqn_atari --gamma 0.9 --memory-size 3 --tau 0.5"),
        ("K=3+tau=1", "mm_dqn_atari --gamma 0.9 --memory-size 3 --tau 1"),
    ]
    assert points("", capsys) == [(name, name) for name in ALGORITHMS]


@pytest.mark.parametrize("label", ['Ann\'s "best", 50%s of $HOME `x` #1', "MM: lag 1:2", "no --tau", "λ = ½ [*]"])
def test_a_label_reaches_the_script_as_it_was_typed(label, capsys):
    (line,) = commands(["--variants", f"{label}: mm_dqn_atari --wandb-project-name 'a: b'"], capsys)
    args = tyro.cli(mm_dqn_atari.Args, args=line[2:])
    assert (args.exp_name, args.wandb_project_name) == (label, "a: b")
    assert args.run_dir == f"out/PongNoFrameskip-v4__{label}__1"


def test_a_script_s_path_may_be_quoted():
    assert read_variant("mine:'my code/dqn.py'  --tau=1") == ("mine", "my code/dqn.py", ("--tau=1",))


@pytest.mark.parametrize(
    "words, cause",
    [
        ("ablations", "LABEL: SCRIPT FLAGS.*nearest: ablation"),
        ("'mm_dqn_atari --tau 0.5'", "LABEL: SCRIPT FLAGS"),
        ("': dqn_atari'", "a label is"),
        ("'1/2: dqn_atari'", "no slash"),
        ("'two\nlines: dqn_atari'", "one line"),
        (f"'{'long' * 60}: dqn_atari'", "too long"),
        ("'a: mmdqn'", "--variants.*nearest: mm_dqn_atari"),
        ("'a: dqn_atari --tau \"1'", "flags of 'a'.*closing quotation"),
        ("ablation 'a: dqn_atari --memory-size 3'", r"dqn_atari does not take --memory-size.*\(for a\)"),
        ("'a: dqn_atari --tau 2'", r"--tau must be.*\(for a\)"),
        ("'a: dqn_atari --seed 2'", "use its --seeds"),
        ("'a: dqn_atari' 'a: pqn_atari'", "'a' is given to two"),
        ("ablation 'mm_dqn_atari: mm_dqn_atari --tau 0.5'", "'mm_dqn_atari' is given to two"),
        ("ablation -- --tau 0.1", "--tau is both set by the variant 'polyak_0.5' and given"),
        ("ablation --vary memory-size=3,4", "--memory-size is both set by the variant 'merge_memory_2' and varied"),
    ],
)
def test_a_bad_variant_starts_nothing(words, cause):
    with pytest.raises(SystemExit, match=cause):
        status_of([*ONE_GAME, "--dry-run", "--variants", *shlex.split(words)])
    assert not Path("out").exists()


def test_a_label_cannot_take_over_another_script_s_finished_run():
    record(1, "control", script="dqn_atari", finished=True)
    assert status_of([*ONE_GAME, "--variants", "control: dqn_atari"]) == 0
    with pytest.raises(SystemExit, match="holds a run of dqn_atari, not of dqn_atari_layernorm"):
        status_of([*ONE_GAME, "--variants", "control: dqn_atari_layernorm"])
