"""The lines of a tabular file: which of them hold data, and how they split into cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from minibugs.data.cells import SPREADSHEET_ERROR
from minibugs.errors import Source, Span

WHITESPACE = " "
COMMENT = rf"(?://|(?!{SPREADSHEET_ERROR}(?:[\s,;]|$))#(?![,;])).*"

_NOT_DATA = re.compile(rf"[\s,;|]*+$|\s*+(?:{COMMENT}|```|[|:+ ]*(?:---|===)[-=|:+ ]*$)")
_WORD = rf'"((?:[^"\\]|\\.)*)"(?!\S)|{COMMENT}|(\u201c[^\u201c\u201d]*\u201d|\S+)'
_SAMPLE_LINES = 30
"""From which the layout is judged: room for a title, a header and some rows."""
_BLOCK = 1 << 16
"""Characters that are split at a time, so that a large file is not copied whole."""


def holds_data(line: str) -> bool:
    """Whether a line is more than empty cells, a comment, a rule or a code fence."""
    return not _NOT_DATA.match(line)


def first_lines(source: Source) -> list[Span]:
    """The first lines that hold data: enough to tell a file's layout."""
    lines = re.compile(".+").finditer(source.text, 0, end_of_data(source.text))
    spans = (Span(source, *line.span()) for line in lines if holds_data(line[0]))
    return list(islice(spans, _SAMPLE_LINES))


def raw(span: Span) -> str:
    """The spanned text as it stands."""
    return span.source.text[span.start : span.end]


def end_of_data(text: str) -> int:
    """Where the last line ends, or where the END that closes a BUGS table starts."""
    end = re.compile(r"\n[ \t]*END[\s,;]*+(?:#.*+\s*+)*+\Z").search(text, max(0, len(text) - 2000))
    return end.start() if end else len(text) - 1 if text.endswith("\n") else len(text)


def without_comments(source: Source, pattern: str) -> Source:
    """The first group of each match turns into spaces, so that places stay as they are.

    A line that held nothing else keeps a #, lest it pass for an empty row.
    """
    text = re.sub(pattern, lambda m: re.sub(".", "\0", m[1]) if m[1] else m[0], source.text)
    return Source(
        source.name, re.sub(r"(?m)^([ \t]*+)\0(?=[\0 \t]*+$)", r"\1#", text).replace("\0", " ")
    )


def blocks(text: str, start: int, end: int, mark: str) -> Iterator[str]:
    """`text[start:end]` cut at some of its marks, so that a big file is never all in pieces."""
    while (stop := text.find(mark, start + _BLOCK, end)) >= 0:
        yield text[start:stop]
        start = stop + 1
    yield text[start:end]


def split(line: str, separator: str) -> list[str]:
    """The cells of a line, without their quotes."""
    if separator == WHITESPACE:
        if '"' in line or "#" in line or "//" in line or not line.isascii():
            words = (word for word in re.finditer(_WORD, line) if word.lastindex)
            return [word[2] or word[1].replace('\\"', '"') for word in words]
        return line.split()
    if '"' in line:
        with suppress(csv.Error):
            reader = csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True)
            return next(reader)
    return line.split(separator)


def skipped_note(what: str, first: Span) -> str:
    """What to say of empty rows or cells among the data, which may have been meant as gaps."""
    return (
        f"{first.source.name}: skipped empty {what}, the first at line {first.line}; "
        "if they stand for missing values, write NA"
    )
