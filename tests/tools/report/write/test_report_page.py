"""The page holds what a study of its size can say, and says each thing once."""

import itertools
import re
from pathlib import Path

import pytest
from report_support import HEADER, study_of, summary, write_run, write_table

from mmdqn_tools.games import GAME_SETS
from mmdqn_tools.report.command import Args, report
from mmdqn_tools.report.figures import draw
from mmdqn_tools.report.write import output

ALWAYS = {"runs", "per_game", "per_game_std", "iqm"}
ACROSS_GAMES = {"table1", "table2", "table3", "margins"}


def study_with(games, seeds, algorithms=("dqn_atari", "mm_dqn_atari")):
    cells = itertools.product(GAME_SETS["atari57"][:games], algorithms, range(seeds))
    return study_of(write_table(HEADER + "".join(f"{g},{a},{s},{300 + n**3}\n" for n, (g, a, s) in enumerate(cells))))


def page():
    return Path("out/index.html").read_text("utf-8")


def headings(table):
    return re.findall("<th.*?>(.*?)</th>", page().split(f'id="table-{table}"')[1].split("</tr>")[0])


@pytest.mark.parametrize(
    "games, seeds, tables, figures",
    [
        (1, 3, set(), {"iqm"}),
        (1, 4, {"pairs"}, {"iqm", "probability"}),
        (2, 1, {"pairs", *ACROSS_GAMES}, {"iqm", "probability"}),
        (3, 1, {"pairs", "profile", *ACROSS_GAMES}, {"iqm", "probability", "figure3", "profile"}),
    ],
)
def test_a_small_study_gets_only_what_can_say_something(games, seeds, tables, figures):
    study = study_with(games, seeds)
    assert {path.stem for path in Path("out/tables").iterdir()} == ALWAYS | tables
    assert {name for name, _ in draw.draw(study)} == figures
    assert all(Path("out", link).is_file() for link in re.findall('href="([^#].*?)"', page()))
    assert summary()["algorithms"]["mm_dqn_atari"]["against"]["dqn_atari"]["wins"] == games


def test_one_algorithm_is_not_ranked():
    study = study_with(2, 1, ["dqn_atari"])
    assert {path.stem for path in Path("out/tables").iterdir()} == ALWAYS
    assert not list(draw.draw(study))


@pytest.mark.parametrize(
    "games, counts", [(1, []), (5, ["Wins", "Losses", "Ties"]), (6, ["Wins", "Losses", "Ties", "Sign test p"])]
)
def test_a_sign_test_is_printed_once_it_could_be_significant(games, counts):
    study_with(games, 4 if games == 1 else 1)
    assert headings("pairs") == ["Algorithm", "Opponent", *counts, "Probability"]
    assert ("two-sided" in page()) == (games == 6)
    assert ("two-sided" in Path("out/preview.tex").read_text("utf-8")) == (games == 6)


@pytest.mark.parametrize(
    "games, seeds, shown", [(1, 3, ["Mean"]), (2, 2, ["IQM", "Mean"]), (3, 2, ["Median", "IQM", "Mean", "Optimality gap"])]
)
def test_no_two_aggregates_are_the_same(games, seeds, shown):
    study = study_with(games, seeds)
    assert headings("iqm") == ["Algorithm", *shown]
    assert [ax.get_title() for ax in dict(draw.draw(study))["iqm"].axes] == shown


def test_the_page_says_each_sentence_once_and_a_float_says_all_that_it_needs(monkeypatch):
    figures = dict.fromkeys(["iqm", "probability", "profile", "figure3"], 3.25)
    monkeypatch.setattr(output, "write_figures", lambda study, folder: figures)
    output.write_report(study_with(6, 2), Path("out"))
    sentences = re.findall(
        r"[A-Zp][^.<>]{25,}\.", " ".join(re.findall("(?s)<p>(.*?)</p>", re.sub("<(a|img) .*?>", "", page())))
    )
    assert len(sentences) == len(set(sentences)) > 12
    assert "(s)" not in page()
    captions = re.findall(r"\\caption.*", Path("out/preview.tex").read_text("utf-8"))
    assert len(captions) == 11
    assert all("Scores from a CSV file are raw." in caption for caption in captions)


def test_no_caption_speaks_of_intervals_or_deviations_that_one_seed_cannot_give():
    study_with(3, 1)
    assert not re.search("95%|deviation", page() + Path("out/preview.tex").read_text("utf-8"))


@pytest.mark.parametrize("games, main", [(1, ["table-per_game", "table-iqm"]), (6, ["table-iqm"])])
def test_the_page_opens_with_its_contents_and_the_main_result(games, main):
    for game, name in itertools.product(GAME_SETS["atari57"][:games], "ab"):
        write_run(game + name, [(950, ord(name))], algorithm=name, game=game)
    study_of()
    contents, body = page().split("</nav>")
    anchors = re.findall(' id="(.+?)"', body)
    assert re.findall('href="#(.+?)"', contents) == anchors
    assert anchors[1 : anchors.index("notes")] == main


def test_one_games_scores_stand_in_a_column():
    study_of(write_table(HEADER + "Pong,a,1,-20\nPong,a,2,-18\nPong,b,1,4\n"))
    assert Path("out/tables/per_game.tex").read_text("utf-8").splitlines()[3:7] == [
        r"Algorithm & Pong \\",
        r"\midrule",
        r"a & $-$19.0 $\pm$ 1.4 \\",
        r"b & \textbf{\boldmath 4.0} \\",
    ]


@pytest.mark.parametrize("games, last_line", [(1, "MM-DQN 301.0"), (3, "MM-DQN 3 3 1.000")])
def test_the_terminal_shows_scores_for_few_games_and_ranks_for_more(games, last_line):
    assert output.for_the_terminal(study_with(games, 1)).splitlines()[-1].split() == last_line.split()


@pytest.mark.parametrize(
    "scales, words",
    [
        (("human-normalised",), "were given human-normalised, and were converted to each game"),
        (("percent",), "were given human-normalised in percent, and were converted to each game"),
        (("raw", "percent"), "were given in points or human-normalised in percent, and"),
    ],
)
def test_the_page_the_captions_and_the_terminal_say_on_what_scale_scores_were_given(scales, words, monkeypatch):
    monkeypatch.setattr(output, "write_figures", lambda study, folder: {})
    inputs = Path("a.csv"), Path("b.csv")
    for path in inputs:
        path.write_text(HEADER + f"Pong,{path.stem},1,0.5\n")
    study = report(Args(inputs, Path("out"), scale=scales))
    for text in page(), Path("out/preview.tex").read_text("utf-8"), output.for_the_terminal(study):
        assert words in text
        assert "are raw" not in text
