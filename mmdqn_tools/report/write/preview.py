"""A two-column LaTeX document of all tables and figures, whose floats can be pasted into a paper."""

import re
from collections.abc import Sequence

from mmdqn_tools.report.figures.layout import TALLEST
from mmdqn_tools.report.write.latex import escaped
from mmdqn_tools.report.write.sections import Section

PREAMBLE = r"""% Run pdflatex preview.tex in this folder.
\documentclass[twocolumn]{article}
\usepackage[textwidth=6.75in,textheight=9in,columnsep=0.25in]{geometry}
\usepackage{booktabs,graphicx}
\extrafloats{1000}\maxdeadcycles=1000
\begin{document}
"""


def environment(section: Section, file: str) -> str:
    """Its caption is whole, as a float goes into a paper alone."""
    title = re.sub(r"^\w+ \d: ", "", section.title)  # LaTeX numbers them itself
    title = title[0].upper() + title[1:] + ("." if file == section.name else ", continued.")
    caption = rf"\caption{{{escaped(' '.join([title, *section.caption]))}}}"
    if section.kind == "table":
        body = [caption, r"\smallskip", rf"\input{{tables/{file}}}"]
    else:
        body = [rf"\includegraphics[width=\linewidth,height={TALLEST}in,keepaspectratio]{{figures/{file}.pdf}}", caption]
    name = section.kind + ("" if section.is_narrow else "*")
    return "\n".join([rf"\begin{{{name}}}[tp]", r"\centering", *body, rf"\end{{{name}}}", ""])


def preview(sections: Sequence[Section]) -> str:
    floats = [environment(section, file) for section in sections for file in section.files]
    return "\n".join([PREAMBLE, *floats, "\\end{document}\n"])
