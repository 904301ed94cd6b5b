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
NO_SEPARATOR = "\x1f"
COMMENT = rf"(?://|(?!{SPREADSHEET_ERROR}(?:[\s,;]|$))#(?![,;])).*"

_NOT_DATA = re.compile(rf"[\s,;|]*$|\s*(?:{COMMENT}|```|[|:+ ]*(?:---|===)[-=|:+ ]*$)")
_WORD = rf'"((?:[^"\\]|\\.)*)"(?!\S)|{COMMENT}|(\u201c[^\u201c\u201d]*\u201d|\S+)'
_SAMPLE_LINES = 30
_BLOCK = 1 << 16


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
    """Where the text ends, or where the END that closes a BUGS table starts."""
    end = re.compile(r"\n[ \t]*END[\s,;]*+(?:#.*+\s*+)*+\Z").search(text, max(0, len(text) - 2000))
    return end.start() if end else len(text)


def blocks_of_lines(text: str, start: int, end: int) -> Iterator[list[str]]:
    """The lines of `text[start:end]` in blocks, so that a big file is never all in pieces."""
    while start < end:
        stop = text.find("\n", start + _BLOCK, end)
        stop = end if stop < 0 else stop
        yield text[start:stop].split("\n")
        start = stop + 1


def split(line: str, separator: str) -> list[str]:
    """The cells of a line, without their quotes."""
    if separator == WHITESPACE:
        if '"' in line or "#" in line or "//" in line or not line.isascii():
            words = (word for word in re.finditer(_WORD, line) if word.lastindex)
            return [word[2] or word[1].replace('\\"', '"') for word in words]
        return line.split()
    if '"' in line:
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator)


def skipped_rows_note(first: Span) -> str:
    """What to say of empty rows among the data, which may have been meant as gaps."""
    return (
        f"{first.source.name}: skipped empty rows, the first at line {first.line}; "
        "if they stand for missing values, write NA"
    )
