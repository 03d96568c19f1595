"""Keep text from the input as text, in LaTeX and in a spreadsheet."""

import re

SPECIAL = {
    "&": r"\&",
    "%": r"\%",
    "$": r"\$",
    "#": r"\#",
    "_": r"\_",
    "{": r"\{",
    "}": r"\}",
    "[": "{[}",  # after a line break, these three would be read as its options
    "]": "{]}",
    "*": "{*}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
}
# pdfLaTeX knows these only as mathematics. Omicron and the other capitals look like Latin letters,
# and have no command.
SYMBOLS = {
    "α": r"\alpha",
    "β": r"\beta",
    "γ": r"\gamma",
    "δ": r"\delta",
    "ε": r"\epsilon",
    "ζ": r"\zeta",
    "η": r"\eta",
    "θ": r"\theta",
    "ι": r"\iota",
    "κ": r"\kappa",
    "λ": r"\lambda",
    "μ": r"\mu",
    "ν": r"\nu",
    "ξ": r"\xi",
    "π": r"\pi",
    "ρ": r"\rho",
    "σ": r"\sigma",
    "τ": r"\tau",
    "υ": r"\upsilon",
    "φ": r"\phi",
    "χ": r"\chi",
    "ψ": r"\psi",
    "ω": r"\omega",
    "Γ": r"\Gamma",
    "Δ": r"\Delta",
    "Θ": r"\Theta",
    "Λ": r"\Lambda",
    "Ξ": r"\Xi",
    "Π": r"\Pi",
    "Σ": r"\Sigma",
    "Φ": r"\Phi",
    "Ψ": r"\Psi",
    "Ω": r"\Omega",
    "−": "-",
    "±": r"\pm",
    "≥": r"\geq",
    "≤": r"\leq",
    "≈": r"\approx",
    "≠": r"\neq",
    "∞": r"\infty",
}
AS_MATHEMATICS = {symbol: r"\ensuremath{" + command + "}" for symbol, command in SYMBOLS.items()}
CONTROL_CODES = {chr(code): " " for code in range(32)}
IN_TEXT = str.maketrans(CONTROL_CODES | SPECIAL | AS_MATHEMATICS)
IN_NUMBERS = str.maketrans({"-": "$-$", "±": r"$\pm$", "<": "$<$"})


def latex_text(text: str) -> str:
    escaped = text.translate(IN_TEXT)
    # Empty braces keep TeX from joining two hyphens, apostrophes or commas into one sign.
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)


def latex_number(text: str) -> str:
    """For a cell that the report has formatted itself, such as '-19.0 ± 1.4'."""
    return text.translate(IN_NUMBERS)


def csv_cell(value: object) -> object:
    """A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe comes first."""
    if isinstance(value, str) and re.match(r"\s*[=+\-@]", value):
        return "'" + value
    return value
