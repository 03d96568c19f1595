"""What the tools see when they list a study."""

from pathlib import Path

import pytest

from mmdqn_tools import runs

OURS = ["run/config.json", "run/.lock", "run/.owner", "run/a.cleanrl_model", "run/snapshots/step_1.pt"]
FOREIGN = [
    ".DS_Store",
    "._run",
    ".ipynb_checkpoints/config.json",
    ".Trash-1000/files/run/config.json",
    "run/._config.json",
    "run/._.lock",
    "run/._a.cleanrl_model",
    "run/._events.out.tfevents.1",
    "run/snapshots/._step_1.pt",
]


@pytest.fixture(params=["study", ".study", ".cache/study", "other/../study"])
def study(request):
    Path("other").mkdir()
    root = Path(request.param)
    for name in OURS + FOREIGN:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def walked(root, tell=pytest.fail):
    return {str(folder.relative_to(root)): sorted(files) for folder, files in runs.walk_study(root, tell)}


def test_a_walk_leaves_out_hidden_files_except_a_runs_own(study):
    assert walked(study) == {
        ".": [],
        "run": [".lock", ".owner", "a.cleanrl_model", "config.json"],
        "run/snapshots": ["step_1.pt"],
    }


def test_a_runs_weights_are_listed_without_hidden_files(study):
    assert runs.models(study / "run") == [study / "run/a.cleanrl_model"]
    assert runs.snapshots(study / "run") == [study / "run/snapshots/step_1.pt"]
    assert runs.find(study, "**/config.json") == [study / "run/config.json"]


def test_only_a_broken_link_that_is_not_hidden_is_told_of():
    Path("study").mkdir()
    Path("study/.#notes.txt").symlink_to("user@host.1234")  # as Emacs marks an open file
    Path("study/run").symlink_to("unmounted")
    told = []
    walked(Path("study"), told.append)
    assert told == ["study/run is left out: it is a link to unmounted, which cannot be reached."]


def test_a_link_into_a_hidden_folder_is_followed():
    Path("study/.store/run").mkdir(parents=True)
    Path("study/.store/run/config.json").touch()
    Path("study/run").symlink_to(".store/run")
    assert walked(Path("study")) == {".": [], "run": ["config.json"]}
