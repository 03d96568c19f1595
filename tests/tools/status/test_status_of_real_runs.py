"""`mmdqn status`, and the manual's TensorBoard command, on what the scripts and a sweep really write."""

import json
import statistics
import tarfile
from pathlib import Path

from support import ROOT, games, scalars

from mmdqn_tools.cli import main
from mmdqn_tools.status import evidence


def status(capsys, folder):
    capsys.readouterr()
    main(["status", str(folder), "--json"])
    return json.loads(capsys.readouterr().out)["runs"]


def test_format_1_shows_what_it_records(capsys, monkeypatch):
    with tarfile.open(ROOT / "tests/fixtures/format_1.tar.xz") as archive:
        archive.extractall("study", filter="data")
    folder = Path("study/dqn_atari")
    (folder / "train.log").write_text("Traceback (most recent call last):\nZeroDivisionError: division by zero\n\n")
    assert [row["state"] for row in status(capsys, "study")] == ["silent"] * 5  # they trained on another machine

    monkeypatch.setattr(evidence.socket, "gethostname", lambda: "host")
    (row,) = status(capsys, folder)
    assert (row["state"], row["note"]) == ("stopped", "its log ends with: ZeroDivisionError: division by zero")
    assert (row["step"], row["total_steps"]) == (games(folder)[-1][0], 272)
    assert row["mean_return"] == statistics.mean(score for _, score, _ in games(folder))
    assert evidence.read_study(folder)[0].speed == scalars(folder, "charts/SPS")[-1][1]
