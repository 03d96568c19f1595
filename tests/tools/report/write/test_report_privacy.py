"""No file of a report names a path above its inputs, a user or a host: it may go into a double-blind submission."""

import getpass
import json
import re
import socket
import zlib
from contextlib import suppress
from pathlib import Path

import matplotlib
from matplotlib.text import Text
from PIL import Image
from report_support import HEADER, keep_figures, summary, write_run
from torch.utils.tensorboard import SummaryWriter

from mmdqn_tools.report.command import main

USER, HOST = "lovelace", "babbage"


def log(folder):
    with SummaryWriter(folder) as writer:
        for step in (500, 1000):
            for tag in ("losses/td_loss", "charts/SPS", "charts/episodic_return"):
                writer.add_scalar(tag, 1, step)
        flags = f"|param|value|\n|-|-|\n|total_timesteps|1000|\n|hf_entity|{USER}|\n|init|{Path.cwd()}/a.pt|"
        writer.add_text("hyperparameters", flags)
    (events,) = folder.glob("events*")
    assert HOST in events.name
    return events


def write_study(home):
    """With a run for each way in which a path or a name is known to reach a note or a table."""
    cause = f"OSError: {home}/data is not mounted on {HOST}"
    for algorithm, seed in ("dqn_atari", 1), ("dqn_atari", 2), ("b", 1):
        flags = {"run_dir": f"{home}/runs/a", "load_model": f"{home}/{algorithm}.pt", "wandb_entity": USER}
        flags |= {"teachers": [f"{home}/t.pt"], "data": f"--root={home}/data", "cache": f"~{USER}/cache"}
        folder = write_run(f"{algorithm}{seed}", [(500, 1), (1000, 1)], algorithm=algorithm, seed=seed, args=flags)
        events = log(folder)
    events.write_bytes(events.read_bytes()[:-9])
    (folder / "diagnostics.csv").write_text("not a table\n")
    (folder / ".owner").write_text(f"{HOST} 1 2")
    write_run("other flags", [(950, 1)], seed=3, args={"data": f"{home}/other", "gamma": 0.5})
    for start in "ab":  # as --vary load-model=... names them
        varied = f"b+load_model={home}/{start}/x.pt".replace("/", "_")
        write_run(f"Pong__{varied}__1", [(950, 1)], algorithm=varied)
    write_run("twice", [(950, 1)], algorithm="b", args=flags)
    (write_run("crashed", [(50, 1)], seed=4, finished=False) / "progress.json").write_text(json.dumps({"error": cause}))
    (write_run("no log", [], seed=5) / "episodes.csv").unlink()
    (write_run("damaged", [], seed=6) / "config.json").write_text(json.dumps({"format_version": str(home)}))
    Path("runs/failed").mkdir()
    Path("runs/failed/failure.txt").write_text(cause)
    Path("runs/link").symlink_to(home / "gone")
    log(Path("runs/PongNoFrameskip-v4__cleanrl__1__170"))
    log(Path("runs/nameless"))
    Path("empty").mkdir()
    Path("scores.csv").write_text(HEADER + "Pong,published,1,20\nPong,published,2,\n")


def all_bytes(path):
    """With what a PDF or a PNG has compressed."""
    parts = [path.read_bytes()]
    for stream in re.findall(rb"(?s)stream\n(.*?)endstream", parts[0]):
        with suppress(zlib.error):
            parts.append(zlib.decompress(stream))
    if path.suffix == ".png":
        with Image.open(path) as image:
            parts.append(repr(image.text).encode())
    return b"\n".join(parts).replace(b"\0", b"").replace(b"\\", b"")  # UTF-16, and LaTeX's escapes and line breaks


def test_no_byte_of_a_report_names_a_path_a_user_or_a_host(tmp_path, monkeypatch, capsys):
    home = tmp_path / "home" / USER
    home.mkdir(parents=True)
    monkeypatch.chdir(home)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("LOGNAME", USER)
    monkeypatch.setattr(socket, "gethostname", lambda: HOST)
    assert getpass.getuser() == USER
    write_study(home)
    drawn = keep_figures(monkeypatch)

    inputs = [str(home / name) for name in ("runs", "runs/b1", "empty", "scores.csv")]
    main([*inputs, "--out", str(home / "out"), "--final-window", "200", "--scalars", "losses/td_loss", "--scale", "raw"])

    assert len(summary()["algorithms"]) == 6
    assert HOST in capsys.readouterr().out
    for name in "other flags", "twice", "crashed", "no log", "damaged", "failed", "link", "nameless", "scores.csv":
        assert any(name in note for note in summary()["notes"]), name
    contents = {path.name: all_bytes(path) for path in Path("out").rglob("*") if path.is_file()}
    assert {Path(name).suffix for name in contents} == {".tex", ".csv", ".html", ".json", ".pdf", ".png"}
    assert drawn
    for name, figure in drawn.items():
        contents[f"the text of {name}"] = " ".join(text.get_text() for text in figure.findobj(Text)).encode()
    private = "|".join(map(re.escape, [USER, HOST, str(tmp_path.parent), tmp_path.name, matplotlib.get_data_path()]))
    for name, data in contents.items():
        assert re.findall(f".{{0,60}}(?:{private})".encode(), data) == [], name
