"""Tables and figures go into a paper as they are."""

import itertools
import re
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import matplotlib.style
import pytest
from matplotlib.text import Text
from report_support import HEADER, keep_figures, noted, study_of, styles, summary, write_run, write_table
from support import ROOT

from mmdqn_tools import ALGORITHMS
from mmdqn_tools.games import GAME_SETS
from mmdqn_tools.report.command import Args, report
from mmdqn_tools.report.figures import game_figures, layout
from mmdqn_tools.report.write import escaping, output

PAPER = ["DQN", "LayerNorm DQN", "Averaged DQN", "MM-DQN", "PQN"]
needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def tex(name):
    return Path(f"out/tables/{name}.tex").read_text("utf-8")


def test_labels_are_printed_and_keys_stay():
    names = [*ALGORITHMS, "mm_dqn_atari+memory_size=5", "pqn_atari+gamma=0.9"]
    table = write_table(HEADER + "".join(f"Pong,{name},1,{index}\nQbert,{name},1,5\n" for index, name in enumerate(names)))
    study_of(table, labels=("pqn_atari+gamma=0.9=PQN, γ=0.9", "DQN=Nature DQN"), focus="layernorm dqn")
    printed = [line.split(" & ")[0] for line in tex("table1").splitlines()[5:12]]
    assert printed == ["Nature DQN", *PAPER[1:4], "MM-DQN (memory size 5)", "PQN", r"PQN, \ensuremath{\gamma}=0.9"]
    assert "LayerNorm DQN against" in tex("table2")
    assert not any("atari" in path.read_text("utf-8") for path in Path("out/tables").glob("*.tex"))
    assert set(summary()["algorithms"]) == set(names)
    assert set(Path("out/tables/per_game.csv").read_text().split()[0].split(",")) == {"game", *names}


@pytest.mark.parametrize("request_, cause", [("dqn=x", "NAME is one of"), ("a", "NAME=LABEL"), ("a=b", "a and b alike")])
def test_a_bad_label_is_refused(request_, cause):
    with pytest.raises(SystemExit, match=cause):
        study_of(write_table(HEADER + "Pong,a,1,1\nPong,b,1,2"), labels=(request_,))


def test_a_published_dqn_is_not_confused_with_ours():
    study = study_of(write_table(HEADER + "Pong,DQN,1,1\nPong,dqn_atari,1,2"))
    assert study.labels == {"dqn_atari": "dqn_atari", "DQN": "DQN"}
    assert study.baseline == "dqn_atari"


def test_the_per_game_table_gives_mean_and_deviation_with_the_best_in_bold():
    cells = {
        "Pong,a": [-20, -18],
        "Pong,b": [-4, -4],
        "Qbert,a": [1000.4],
        "Qbert,b": [1000.2],
        "Alien,a": [2],
        "Alien,b": [1, 3],
    }
    study_of(write_table(HEADER + "".join(f"{cell},{seed},{x}\n" for cell in cells for seed, x in enumerate(cells[cell]))))
    assert tex("per_game").replace(r"\boldmath ", "").splitlines()[5:8] == [
        r"Alien & \textbf{2.00} & \textbf{2.00 $\pm$ 1.41} \\",
        r"Pong & $-$19.0 $\pm$ 1.4 & \textbf{$-$4.0 $\pm$ 0.0} \\",
        r"Qbert & \textbf{1000.4} & 1000.2 \\",
    ]


def test_a_greek_letter_becomes_the_command_of_its_name():
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ":
        name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
        command = name.capitalize() if letter.isupper() else name.lower()
        assert escaping.latex_text(letter) == rf"\ensuremath{{\{command}}}"


def write_atari57(names):
    lines = [
        f"{game},{name},{seed},{-100_000 - 30_000 * seed - index}\n"
        for game in GAME_SETS["atari57"]
        for index, name in enumerate(names)
        for seed in ([1, 2] if game != "Pong" else [1])  # one single seed spares the bootstrap
    ]
    return write_table(HEADER + "".join(lines))


def test_a_table_too_large_for_a_page_goes_on_in_another_file():
    assert noted(study_of(write_atari57("abcdefg")), "goes on in per_game_2.tex")
    headers = [re.search(r"Game & (.*) \\\\", tex(name))[1] for name in ("per_game", "per_game_2")]
    assert " & ".join(headers) == " & ".join("abcdefg")
    assert "Zaxxon" in tex("per_game")
    assert "Alien" in tex("per_game_2")
    study_of(write_atari57(ALGORITHMS))
    assert not Path("out/tables/per_game_2.tex").exists()


@needs_tex
@pytest.mark.parametrize("names", [ALGORITHMS, ["dqn_atari", r"[a] 5% & $\bad{ #_~^ τ ≥ 1 --", "A long label " * 5]])
def test_the_tables_of_57_games_compile_and_fit_their_pages(names):
    study_of(write_atari57(names))
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "preview.tex"], cwd="out", capture_output=True)
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.search(rb"Overfull|too large", done.stdout), done.stdout[-2000:]


def test_figures_have_a_papers_width_type_and_fonts_and_one_colour_for_each_algorithm(monkeypatch):
    for game, seed in itertools.product(["Pong", "Alien", "Boxing"], (1, 2)):
        games = [(step, seed * step / 1000) for step in range(5000, 200_001, 5000)]
        write_run(f"a{game}{seed}", games, 200_000, "pqn_atari", game, seed=seed)
        write_run(f"b{game}{seed}", games[::2], 200_000, r"_my $\own$ 猫", game, seed=seed)
    drawn = keep_figures(monkeypatch)
    study = report(Args((Path("runs"),), Path("out"), final_window=50_000, zoo=True, baseline="PQN"))
    assert set(drawn) == {"iqm", "probability", "profile", "iqm_curve", "learning_curves", "figure3", "figure4"}
    assert all(Path("out", name).stat().st_size for name in output.usual_files() if not re.search("/(diag|eval|hours)", name))
    colours, own = set(), r"_my $\own$ 猫"
    for name, figure in drawn.items():
        pdf = Path(f"out/figures/{name}.pdf").read_bytes()
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf
        assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) / 72 in (3.25, 6.75)
        assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7
        lines = [line for ax in figure.axes for line in ax.lines if not line.get_label().startswith("_child")]
        colours |= {(line.get_label(), line.get_color()) for line in lines}
    assert colours == {("PQN", "#CC79A7"), (own, styles([own])[own]["color"]), ("RL Zoo DQN", "#BBBBBB")}
    assert noted(study, "font lacks", "猫")

    landmark = drawn["learning_curves"].axes[2].lines[-1].get_xydata()
    assert landmark[:, 0].tolist() == [50_000, 150_000, 200_000]
    assert (landmark[:, 1] < -19).all()
    assert "RL Zoo DQN" not in summary()["algorithms"]
    assert "Huber loss" in Path("out/index.html").read_text("utf-8")


def test_the_curves_of_57_games_fit_one_page():
    for game in GAME_SETS["atari57"]:
        write_run(game, [(500, 1), (950, 2)], game=game)
    with matplotlib.style.context(layout.STYLE):
        name, figure = next(game_figures.draw(study_of(), styles(["dqn_atari"])))
    assert name == "learning_curves"
    assert len(figure.axes) == 57
    assert figure.get_figwidth() == 6.75
    assert figure.get_figheight() <= 8.3


def test_a_published_label_takes_its_scripts_colour():
    assert styles(["x", "MM-DQN"])["MM-DQN"] == styles(ALGORITHMS)["mm_dqn_atari"]


@pytest.mark.slow
def test_the_benchmark_runs_at_a_tiny_size():
    command = [sys.executable, "-m", "benchmarks.report_speed", "--games", "1", "--game-length", "50000"]
    command += ["--scalars", "--log-interval", "100000", "--out", Path("out").resolve()]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "20 runs reported" in printed
    assert re.search(r"\d s, [\d.]+ CPU-seconds and 0\.\d\d GB", printed)
    assert Path("out/figures/scalars_losses-td-loss.pdf").exists()
