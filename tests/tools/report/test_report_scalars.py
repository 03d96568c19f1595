"""--scalars, from logs that TensorBoard's own writer wrote."""

import re
import tracemalloc
from pathlib import Path
from unittest import mock

import pytest
from report_support import noted, study_of, styles, write_run
from torch.utils.tensorboard import SummaryWriter

from mmdqn_tools.report import scalars
from mmdqn_tools.report.command import Args, report
from mmdqn_tools.report.figures import game_figures, layout
from mmdqn_tools.report.read.folders import read_folders
from mmdqn_tools.report.scalars import scalars_table

STEPS = 3000  # so that a bin has 100
GAMES = [(1400, 1), (2950, 1)]


def log(folder, points, tag="losses/mine", new_style=False, games=GAMES, **options):
    with SummaryWriter(folder, **options) as writer:
        for step, value in points:
            writer.add_scalar(tag, value, step, new_style=new_style)
            writer.add_scalar(f"{tag}_too", 99, step)
        writer.add_text("remark", tag)
        for step, score in games:
            writer.add_scalar("charts/episodic_return", score, step)
    return folder


def run(name, **options):
    return write_run(name, GAMES, STEPS, **options)


def rows(study):
    return study.plotted["scalars"][["step", "mean", "lowest", "highest", "seeds"]].to_numpy().tolist()


def test_a_tag_is_binned_averaged_over_seeds_and_drawn():
    log(run("a", seed=1), [(0, 1), (99, 3), (100, 1e30), (250, 4)])
    log(run("b", seed=2), [(50, 6), (210, 8), (2000, 5)], new_style=True)
    run("no log", seed=3)
    log(run("other", algorithm="other"), [(50, 99)], tag="else")
    study = study_of(scalars=("losses/mine",))
    first, _, last = rows(study)
    assert (first, last) == ([50, 4, 2, 6, 2], [250, 6, 4, 8, 2])
    assert noted(study, "figure of losses/mine", "no log, every run of other")
    ((name, figure),) = game_figures.scalar_figures(study, styles(study.algorithms))
    (line,) = figure.axes[0].lines
    assert (name, line.get_label(), line.get_xydata()[0].tolist()) == ("scalars_losses-mine", "DQN", [50, 4])
    assert rows(study_of(scalars=("losses/mine",), until=1500))[-1][0] == 225


def test_what_a_killed_process_logged_after_its_checkpoint_is_dropped():
    folder = log(run("a"), [(50, 1), (100, 2), (150, 99), (250, 99)], purge_step=0)
    (first,) = folder.glob("events*")
    first.with_name("events.out.tfevents.0").write_bytes(first.read_bytes() + b"\x40" + bytes(20))  # and half a record
    first.unlink()
    log(folder, [(150, 4), (160, float("nan"))], purge_step=101)
    study = study_of(scalars=("losses/mine",))
    assert [row[:2] for row in rows(study)] == [[50, 1], [150, 3]]
    assert noted(study, "a: losses/mine is NaN or infinite at 1 step,", "at step 160")


def whole_log(folder, value, games=GAMES, first_step=50, **options):
    """In the order of its steps, as a script writes it."""
    with SummaryWriter(folder, **options) as writer:
        for step in range(first_step, STEPS + 1, 50):
            if step in dict(games):
                writer.add_scalar("charts/episodic_return", dict(games)[step], step)
            writer.add_scalar("losses/mine", value, step)
            writer.add_scalar("charts/SPS", 1, step)
    return max(folder.glob("events*"))


@pytest.mark.parametrize(
    "own_games, log_options, share, reason",
    [
        (GAMES, {}, 0.7, "was cut short"),
        (GAMES, {}, 0, "was cut short"),
        ([(100, 1), (2850, 1)], {"games": [(100, 1), (2850, 1)]}, 0.96, "was cut short, near step 2,850"),
        (GAMES, {"games": [(1400, 1), (2950, 2)]}, 1, "another run's"),
        (GAMES[1:], {}, 1, "another run's"),
        (GAMES, {"filename_suffix": "." + "b" * 32}, 1, "another run's id"),
    ],
)
def test_a_log_that_is_cut_short_or_another_runs_is_left_out(own_games, log_options, share, reason):
    whole_log(run("good", seed=1, id="b" * 32), 1, filename_suffix="." + "b" * 32)
    path = whole_log(write_run("bad", own_games, STEPS, seed=2, id="a" * 32), 99, **log_options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    study = study_of(scalars=("losses/mine",))
    assert {(row[1], row[4]) for row in rows(study)} == {(1, 1)}
    assert len(study.results) == 2
    assert noted(study, "bad is left out of --scalars", reason)
    assert not noted(study, "lack of that tag")


def drawn_points(folder):
    """The steps of the points that reach the bins."""
    notes = []
    with mock.patch.object(scalars, "bin_means", wraps=scalars.bin_means) as bin_means:
        scalars_table(read_folders(folder, []), ["losses/mine"], 30, "range", notes)
    steps, values, _ = bin_means.call_args.args
    assert set(values) == {1}
    return steps.tolist(), " ".join(notes)


@pytest.mark.parametrize("episode", [0, 1])
def test_a_torn_log_gives_all_its_other_points(episode):
    """The record of an episode is torn, and the loss of the same step is lost with it."""
    path = whole_log(run("a"), 1)
    assert drawn_points(path.parent) == (list(range(50, STEPS + 1, 50)), "")

    data = path.read_bytes()
    tear = [match.start() for match in re.finditer(b"episodic_return", data)][episode]
    path.write_bytes(data[:tear] + data[data.index(b"charts/SPS", tear) :])
    steps, notes = drawn_points(path.parent)
    assert steps == [step for step in range(50, STEPS + 1, 50) if step != GAMES[episode][0]]
    assert "a has a gap in its TensorBoard log" in notes


def test_a_torn_log_goes_on_in_the_next_file():
    path = whole_log(run("a"), 1, purge_step=0)
    data = path.read_bytes()
    path.write_bytes(data[: data.index(b"episodic_return")])  # at step 1400
    whole_log(path.parent, 1, first_step=2000)
    steps, notes = drawn_points(path.parent)
    assert steps == [*range(50, 1400, 50), *range(2000, STEPS + 1, 50)]
    assert "a has a gap in its TensorBoard log" in notes


def test_a_run_of_cleanrl_is_drawn_too():
    folder = "runs/PongNoFrameskip-v4__dqn__1__170"
    log(folder, [(STEPS, 7)], tag="charts/episodic_return", games=[])
    log(folder, [(10, 2), (20, 4)], games=[])
    assert rows(study_of(scalars=("losses/mine",))) == [[50, 3, 3, 3, 1]]


@pytest.mark.parametrize("tag", ["losses/min", "remark/text_summary"])
def test_an_unknown_tag_gets_the_list_of_those_that_there_are(tag):
    folder = run("a")
    with pytest.raises(SystemExit, match="needs TensorBoard logs"):
        study_of(scalars=(tag,))
    log(folder, [(50, 1)])
    log(run("b", algorithm="b"), [(50, 1)], tag="else")
    with pytest.raises(
        SystemExit,
        match=f"--scalars {tag}: .* there are charts/episodic_return, else, else_too, losses/mine, losses/mine_too$",
    ):
        study_of(scalars=("else", tag))


def test_each_tag_has_a_file_of_its_own_that_the_next_report_removes(monkeypatch):
    tags, folder = ("../a/b", "A_b", "a_b_2", "损失"), run("a")
    for tag in tags:
        log(folder, [(50, 1)], tag=tag, games=GAMES if tag == tags[0] else [])

    def write_figures(study, folder):
        names = [name for name, _ in game_figures.scalar_figures(study, styles(study.algorithms))]
        for name in names:
            (folder / f"{name}.png").write_bytes(bytes(24))
        return dict.fromkeys(names, layout.PAGE_WIDTH)

    monkeypatch.setattr("mmdqn_tools.report.write.output.write_figures", write_figures)
    report(Args((Path("runs"),), Path("out"), scalars=tags))
    page = Path("out/index.html").read_text("utf-8")
    assert len(list(Path("out/figures").iterdir())) == page.count("<img") == 4
    assert all(tag in page for tag in tags)
    study_of()
    assert not list(Path("out").rglob("scalars*"))


def test_memory_does_not_grow_with_the_logs_of_more_runs():
    (events,) = log(run("0", seed=0), [(step, 1) for step in range(0, STEPS, 2)]).glob("events*")
    for seed in range(1, 4):
        (run(str(seed), seed=seed) / events.name).hardlink_to(events)
    runs, peaks = read_folders(Path("runs"), []), []
    for count in (1, 4):
        tracemalloc.start()
        assert scalars_table(runs[:count], ["losses/mine"], 30, "range", [])["seeds"].max() == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
