"""Made-up runs and tables for the report's tests."""

import json
from pathlib import Path
from unittest import mock

from mmdqn_tools.report.command import Args, report
from mmdqn_tools.report.figures import draw, layout
from mmdqn_tools.report.labels import choose_labels
from mmdqn_tools.report.write import output

HEADER = "game,algorithm,seed,score\n"


def write_run(name, games, steps=1000, algorithm="dqn_atari", game="Pong", seed=1, args=None, **config):
    """`games` holds (step, return). With one emulator, a game's length is the steps since the one before."""
    folder = Path("runs", name)
    folder.mkdir(parents=True)
    env_id = game if "-v" in game else f"{game}NoFrameskip-v4"
    args = {"exp_name": algorithm, "env_id": env_id, "seed": seed, "total_timesteps": steps} | (args or {})
    count = config.pop("count", None)
    config = {"format_version": 1, "script": "x", "args": args, "finished": True, "global_step": steps} | config
    config |= {"games": count}
    (folder / "config.json").write_text(json.dumps({key: value for key, value in config.items() if value is not None}))
    starts = [0, *(step for step, _ in games)]
    rows = [f"{step},{score},{step - start},0.123456\n" for start, (step, score) in zip(starts, games, strict=False)]
    (folder / "episodes.csv").write_text("global_step,episodic_return,episodic_length,q_value\n" + "".join(rows))
    return folder


def write_table(text):
    Path("scores.csv").write_text(text, "utf-8")
    return "scores.csv"


def study_of(path="runs", **flags):
    """The whole report in out/, but for its figures, which take seconds. Made-up scores are taken for raw ones."""
    flags = {"final_window": 200, "scale": ("raw",) if Path(path).is_file() else ()} | flags
    with mock.patch.object(output, "write_figures", return_value=[]):
        return report(Args((Path(path),), Path("out"), **flags))


def keep_figures(monkeypatch):
    """A dict that receives each figure that a report draws, by its name."""
    drawn = {}
    draw_figures = draw.draw

    def draw_and_keep(study):
        for name, figure in draw_figures(study):
            drawn[name] = figure
            yield name, figure

    monkeypatch.setattr(draw, "draw", draw_and_keep)
    return drawn


def summary():
    return json.loads(Path("out/summary.json").read_text())


def scores(study, algorithm="dqn_atari"):
    return study.all_means[algorithm].dropna().to_dict()


def noted(study, *words):
    return any(all(word in note for word in words) for note in study.notes)


def styles(names):
    return layout.styles(choose_labels(list(names)), {})
