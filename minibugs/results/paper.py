"""Tables for a paper, as Markdown and as LaTeX."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from minibugs.results.text import Report, figure

Cells = tuple[Sequence[str], Sequence[Sequence[str]]]
"""A header and rows. The first column is text, and the others hold numbers."""

_LATEX = {
    **{c: f"\\{c}" for c in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def to_spread(x: float | None, spread: float | None) -> str:
    """Rounded to the second digit of the spread, so that a row's numbers have equal places."""
    if x is None or not spread or not 1e-6 < spread < 1e12:
        return figure(x, 3)
    places = max(1 - math.floor(math.log10(spread)), 0)
    return f"{round(x, places) + 0.0:.{places}f}"


class Tabular(Report):
    """A report whose main table can go into a paper."""

    def paper_cells(self) -> Cells:
        raise NotImplementedError

    def to_markdown(self) -> str:
        header, rows = self.paper_cells()
        lines = [
            [re.sub(r"[][\\`*_<>|&$~^]", r"\\\g<0>", cell) for cell in row]
            for row in (header, *rows)
        ]
        lines.insert(1, [":--", *["--:"] * (len(header) - 1)])
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def to_latex(self) -> str:
        """A tabular with the rules of the booktabs package."""
        header, rows = self.paper_cells()
        top, *body = (" & ".join(map(_latex, row)) + r" \\" for row in (header, *rows))
        begin = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
        lines = [begin, r"\toprule", top, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        return "\n".join(lines) + "\n"


def _latex(cell: str) -> str:
    if re.fullmatch(r"-[\d.]+", cell):
        return f"$-${cell[1:]}"
    return "".join(_LATEX.get(c, c) for c in cell)
