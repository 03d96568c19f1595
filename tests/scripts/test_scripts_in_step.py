"""Two scripts differ only where their methods do. To add a variant, add a row to VARIANTS."""

import ast
import difflib
import re

import pytest
from support import ROOT

UPDATE_TARGET = r"(?s)def update_target.*?\n\n"
HEADER = r'(?s)\A""".*?"""'


def definition(name):
    return rf"(?ms)^(?:def|class) {name}\b.*?\n\n\n"


def lines_with(*words):
    return rf"(?m)^.*\b(?:{'|'.join(words)})\b.*$"


# child: (parent, most changed lines, the regions that the method owns)
VARIANTS = {
    "dqn_atari_layernorm": ("dqn_atari", 25, [lines_with("nn.ReLU", "nn.GELU", "nn.LayerNorm")]),
    "averaged_dqn_atari": (
        "dqn_atari_layernorm",
        50,
        [definition("AveragedNetwork"), lines_with("memory_size", "averaged_network", r"next_values = \w+")],
    ),
    "mm_dqn_atari": (
        "dqn_atari_layernorm",
        100,
        [
            UPDATE_TARGET,
            *map(definition, ["q_sensitivity", "older_shares", "merge_parameters", "merge_memory"]),
            lines_with("Params", "memory_size", "sensitivity_samples", "recency_prior", "recency_scale", "merge_weighting"),
            lines_with("merge_rng", "most_copies", "update_target", "older_share"),
        ],
    ),
}
PQN_OWNS = {"Args", "check_args", "QNetwork", "q_lambda_returns", "train", "memory_needed"}


def source(name):
    return (ROOT / f"{name}.py").read_text()


def outside(text, regions):
    for region in [HEADER, *regions]:
        text = re.sub(region, "", text)
    return [line for line in text.splitlines() if line]


def statements(name):
    """Top-level statements as text, by name if they are definitions."""
    text = source(name)
    nodes = [node for node in ast.parse(text).body[1:] if not isinstance(node, ast.Import | ast.ImportFrom)]
    segments = [(node, ast.get_source_segment(text, node)) for node in nodes]
    return {getattr(node, "name", segment): segment for node, segment in segments}


@pytest.mark.parametrize("child", VARIANTS)
def test_a_variant_changes_only_what_its_method_owns(child):
    parent, most, regions = VARIANTS[child]
    assert outside(source(child), regions) == outside(source(parent), regions)
    diff = difflib.ndiff(source(parent).splitlines(), source(child).splitlines())
    assert 0 < sum(line[0] in "+-" for line in diff) <= most


def test_pqn_shares_the_rest_word_for_word():
    pqn, base = statements("pqn_atari"), statements("dqn_atari_layernorm")
    shared = {name: text for name, text in base.items() if name not in PQN_OWNS | {"Batch", "ReplayBuffer"}}
    assert {name: text for name, text in pqn.items() if name not in PQN_OWNS} == shared
    assert pqn["QNetwork"].startswith(base["QNetwork"].split("\n\n")[0])  # the same layers
    assert pqn["Args"].startswith(base["Args"].split("    learning_rate")[0])


def test_the_algorithm_comes_first(script):
    text = source(script.__name__)
    above_banner = ast.parse(text.partition("\n# =====")[0]).body
    names = [node.name for node in above_banner if hasattr(node, "name")]
    assert names[:3] == ["Args", "QNetwork", "linear_schedule"]
    assert names[-3:] == ["train", "check_args", "memory_needed"]


def test_the_banner_is_true(script):
    own, base = (source(name).partition("\n# =====")[2] for name in (script.__name__, "dqn_atari"))
    if script.__name__ == "pqn_atari":
        base = base[: base.index("# ---- Replay buffer")] + base[base.index("# ---- CUDA graphs") :]
    assert own == base
    assert not re.search(r'args\.(memory_size|tau|batch_size|num_steps)|== "memory"', own)


def test_every_script_is_covered():
    assert {path.stem for path in ROOT.glob("*.py")} == {"dqn_atari", "pqn_atari", *VARIANTS}


def test_defaults_are_the_papers_run(script):
    expected = dict(total_timesteps=10_000_000, gamma=0.99, start_e=1, end_e=0.01, exploration_fraction=0.1)
    if script.__name__ == "pqn_atari":
        expected |= dict(learning_rate=2.5e-4, num_envs=8, num_steps=128, update_epochs=4, num_minibatches=4)
        expected |= dict(anneal_lr=True, max_grad_norm=10, q_lambda=0.65)
    else:
        expected |= dict(learning_rate=1e-4, num_envs=1, buffer_size=1_000_000, batch_size=32, learning_starts=80_000)
        expected |= dict(train_frequency=4, target_network_frequency=1000, tau=1)
    if script.__name__ in ("averaged_dqn_atari", "mm_dqn_atari"):
        expected |= dict(memory_size=10)
    if script.__name__ == "mm_dqn_atari":
        expected |= dict(sensitivity_samples=32, recency_prior=1, recency_scale="absolute", merge_weighting="sensitivity")
    assert {name: getattr(script.Args(), name) for name in expected} == expected
