"""Fill page.html, which becomes the report's index.html."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from mmdqn_tools.report.figures.choice import SIGN_TEST_GAMES, says_something
from mmdqn_tools.report.notes import COLUMNS, by_kind, counted, kind_of
from mmdqn_tools.report.study import Study
from mmdqn_tools.report.write.captions import score_sentence
from mmdqn_tools.report.write.printed import printed_table
from mmdqn_tools.report.write.sections import MAIN, Section

TEMPLATE = Path(__file__).with_name("page.html")


def by_part(sections: Sequence[Section], opening: str) -> dict[str, list[Section]]:
    """Each piece of a caption stays only where it first comes, and not at all if the page opens with it."""
    parts: dict[str, list[Section]] = {MAIN: []}  # the notes follow this part, even if it is empty
    said = {opening}
    for section in sections:
        unsaid = [piece for piece in section.caption if piece not in said]
        said.update(unsaid)
        parts.setdefault(section.part, []).append(section._replace(caption=unsaid))
    return parts


def page(study: Study, sections: Sequence[Section]) -> str:
    scores = score_sentence(study)
    column_notes = [note for note in study.notes if kind_of(note) == COLUMNS]
    other_notes = [note for note in study.notes if kind_of(note) != COLUMNS]
    template = jinja2.Template(TEMPLATE.read_text("utf-8"), autoescape=True)
    return template.render(
        study=study,
        parts=by_part(sections, opening=scores),
        scores=scores,
        columns=column_notes,
        notes=by_kind(other_notes),
        note_count=len(other_notes),
        more_numbers=[name for name in study.plotted if says_something(study, name)],
        printed_table=printed_table,
        sign_test_games=SIGN_TEST_GAMES,
        counted=counted,
    )
