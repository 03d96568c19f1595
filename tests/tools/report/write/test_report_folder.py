"""A report replaces and removes only what an earlier report wrote."""

import hashlib
import json
from pathlib import Path
from unittest import mock

import pytest
from report_support import HEADER, study_of, summary, write_table

from mmdqn_tools.report.command import Args, report
from mmdqn_tools.report.write import output

ONE, TWO = HEADER + "Pong,a,1,3\n", HEADER + "Pong,a,1,3\nPong,b,1,4\nQbert,a,1,5\nQbert,b,1,6\n"


def contents():
    return {path.as_posix(): path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


def put(name, text="mine"):
    path = Path("out", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def assert_refused(name):
    before = contents()
    with pytest.raises(SystemExit, match=f"overwrite out/{name}, which"):
        study_of(write_table(TWO))
    assert contents() == before


@pytest.mark.parametrize(
    "name", ["figures/figure4.pdf", "tables/table1.tex", "index.html", "summary.json", "report_files.json"]
)
def test_a_users_own_file_is_refused(name):
    put(name)
    assert_refused(name)


@pytest.mark.parametrize("name", ["figures/figure4.pdf", "tables/table1.tex"], ids=["added", "edited"])
def test_a_change_to_an_earlier_report_is_refused(name):
    study_of(write_table(TWO))
    put(name)
    assert_refused(name)


def test_an_earlier_report_goes_and_other_files_stay():
    mine = [put("figures/teaser.pdf"), put("main.tex")]
    study_of(write_table(TWO))
    assert Path("out/tables/pairs.csv").exists()
    study_of(write_table(ONE))
    assert not Path("out/tables/pairs.csv").exists()
    assert list(summary()["algorithms"]) == ["a"]
    assert [path.read_text() for path in mine] == ["mine"] * 2


def test_a_manifest_reaches_no_file_outside_the_report():
    mine = put("../mine.csv")
    listed = dict.fromkeys(["../mine.csv", "tables/../../mine.csv"], hashlib.sha256(b"mine").hexdigest())
    put("report_files.json", json.dumps({"sha256_of_report_files": listed}))
    study_of(write_table(ONE))
    assert mine.read_text() == "mine"


def test_other_programs_hidden_files_are_no_part_of_a_report(monkeypatch):
    """On a disk without extended attributes, macOS puts a ._NAME beside each file as it is written."""

    def write_figures_on_a_mac(study, folder):
        (folder / "._iqm.png").write_bytes(b"\0\5\x16\7")
        return {}

    monkeypatch.setattr(output, "write_figures", write_figures_on_a_mac)
    theirs = [put(name) for name in (".DS_Store", "figures/._iqm.png", "tables/.ipynb_checkpoints/runs.csv")]
    for table in TWO, ONE:
        report(Args((Path(write_table(table)),), Path("out"), scale=("raw",)))
    assert [path.read_text() for path in theirs] == ["mine"] * 3
    assert "._iqm" not in Path("out/report_files.json").read_text()


def test_a_report_can_go_below_a_hidden_folder():
    with mock.patch.object(output, "write_figures", return_value={}):
        report(Args((Path(write_table(TWO)),), Path(".cache/out"), scale=("raw",)))
    assert Path(".cache/out/tables/per_game.csv").exists()


def test_a_failure_leaves_the_earlier_report_whole():
    study_of(write_table(TWO))
    before = contents()
    with mock.patch.object(output, "write_figures", side_effect=OSError("disk full")), pytest.raises(OSError):
        report(Args((Path(write_table(ONE)),), Path("out")))
    assert contents() == before
