"""Finds the data that published files paste below the model, among prose and initial values."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from minibugs.errors import Source, Span
from minibugs.syntax.tree import Program

_HEADINGS = r"([\w.]++\[[\d, ]*+\][ \t]*+)++(#.*)?$"
_START = re.compile(
    r"#.*|(?P<list>\blist\s*+\((?=(\s|#.*)*+[\w.]++\s*+=))"
    rf"|^[ \t]*+(?P<table>{_HEADINGS}(\s++{_HEADINGS})*+)",
    re.M,
)
_TABLE_END = re.compile(r"\bEND\b|^(?![ \t]*([-+.\d#]|NA\b|END\b|$))", re.M)
_CAPTION = re.compile(r"(?P<inits>\binit|\bstarting|inits?\s*(<-|=))|\bdata\b", re.I)


class Pasted(NamedTuple):
    """A list or a table that stands below the model."""

    span: Span
    is_data: bool | None
    """What the words above it say, if anything."""

    def source(self) -> Source:
        """The file with all else blanked out, so that errors keep their places."""
        whole, start, end = self.span.source, self.span.start, self.span.end
        return Source(whole.name, re.sub(r"[^\n]", " ", whole.text[:start]) + whole.text[start:end])


def pasted_blocks(program: Program) -> Iterator[Pasted]:
    """Each list(...) and each rectangular table after the model's closing brace."""
    text = program.source.text
    position = previous_end = program.appendix
    while found := _START.search(text, position):
        position = found.end()
        if found["list"] or found["table"]:
            position = (
                _end_of_list(text, position) if found["list"] else _end_of_table(text, position)
            )
            words = list(_CAPTION.finditer(text, previous_end, found.start()))
            is_data = not words[-1]["inits"] if words else None
            yield Pasted(Span(program.source, found.start(), position), is_data)
            previous_end = position


def _end_of_list(text: str, inside: int) -> int:
    depth = 1
    for bracket in re.compile(r"#.*|[()]").finditer(text, inside):
        depth += (bracket[0] == "(") - (bracket[0] == ")")
        if depth == 0:
            return bracket.end()
    return len(text)


def _end_of_table(text: str, after_header: int) -> int:
    end = _TABLE_END.search(text, after_header)
    return end.end() if end else len(text)
