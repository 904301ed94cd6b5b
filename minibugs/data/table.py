"""Delimited text and data frames to columns of texts."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from minibugs.data.cells import numbers_in
from minibugs.data.column import Column, column_of, factorize
from minibugs.data.header import TableHeader, find_header, match_names, stem
from minibugs.data.labels import clean
from minibugs.data.lines import (
    WHITESPACE,
    blocks,
    end_of_data,
    holds_data,
    raw,
    skipped_note,
    split,
)
from minibugs.data.objects import categories_of, texts_of
from minibugs.data.summary_rows import refuse_summary_rows
from minibugs.errors import DataError, Source, Span
from minibugs.text import read_source

T = TypeVar("T")

_LINES_TO_JUDGE = 1000
"""Distinct lines, after which it is plain whether cells repeat enough to be worth sharing."""
_EMPTY_CELLS = ' \t,;|"'
_QUOTED_CELL = r'(?m)(?<![^\n,;\t|]) *"[^"]*+(?:""[^"]*+)*+"(?= *(?:[,;\t|]|$))'


@dataclass(frozen=True)
class DataTable:
    """Named columns of equal length. `origin` is the file's name, or "data" for a frame."""

    origin: str
    columns: dict[str, Column]
    notes: list[str]

    def __len__(self) -> int:
        return next((len(column.cell_of_row) for column in self.columns.values()), 0)

    def line(self, row: int) -> int | None:
        """The line of the file that holds a row, or None for a frame."""
        span = next(iter(self.columns.values())).span(row)
        return span.line if span else None


def read_table(source: object, *, known: Collection[str] = ()) -> DataTable:
    """Read a table with a header from a path, a `Source`, a frame or a dict of columns.

    `known` holds the names that the caller looks for. No text is taken for a gap or a number,
    but a frame's missing values become empty texts.
    """
    if isinstance(source, str | PathLike):
        source = read_source(Path(source))
    if not isinstance(source, Source):
        series, notes = frame_columns(source, known)
        table = DataTable("data", _frame_table(series), notes)
        if len(table) > 1:
            refuse_summaries(list(table.columns.values()))
        return table
    if header := find_header(source, known):
        return table_under(header, known)
    raise DataError(f"{source.name} has no header", hint="add a first line that names the columns")


def _frame_table(series: Mapping[str, Any]) -> dict[str, Column]:
    columns = {}
    for name, values in series.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise DataError(f"{name} is not a column of values")
        texts = texts_of(values.to_list() if hasattr(values, "to_list") else values)
        declared = texts_of(categories_of(values) or ())
        columns[name] = replace(column_of(name, texts), declared=declared)
    if len({len(column.cells) for column in columns.values()}) > 1:
        raise DataError("the columns differ in length", hint="pad the short ones with None")
    return columns


def frame_columns(frame: Any, known: Collection[str]) -> tuple[dict[str, Any], list[str]]:
    """The series of a pandas or polars frame, or a dict, by name, and notes on the names."""
    headings = frame if isinstance(frame, Mapping) else getattr(frame, "columns", None)
    if headings is None:
        raise DataError(
            f"cannot read data from a value of type {type(frame).__name__}",
            hint="give a path, a dict of arrays, or a pandas or polars data frame",
        )
    names, notes = match_names([clean(str(name)) for name in headings], known, "data")
    return by_name(names, (frame[name] for name in headings), known, None), notes


def table_under(header: TableHeader, known: Collection[str]) -> DataTable:
    """The table that starts at a header."""
    source, line = header.line.source, header.line
    names, notes = match_names(header.names, known, source.name)
    if header.has_title:
        notes.append(f"{source.name}: skipped the text above the header, which is line {line.line}")
    columns, row_notes = read_rows(source, line.end + 1, header.separator, names, raw(line))
    return DataTable(source.name, by_name(names, columns, known, line), notes + row_notes)


def by_name(
    names: Sequence[str], columns: Iterable[T], known: Collection[str], header: Span | None
) -> dict[str, T]:
    named: dict[str, T] = {}
    for name, column in zip(names, columns, strict=True):
        if name in named and (not known or stem(name) in known):
            raise DataError(f"two columns are named {name}", header, "rename or remove one")
        if name:
            named[name] = column
    return named


class _Lines:
    """The lines of a file from some point on, with each distinct line kept once.

    A big table of labels has few distinct lines, so only those few need splitting.
    """

    def __init__(self, source: Source, start: int) -> None:
        self.source, self.start = source, start
        self._index(source.text)
        if '"' in source.text and any(line.count('"') % 2 for line in self.distinct):
            # A space for each line break within quotes leaves every position as it was.
            self._index(re.sub(_QUOTED_CELL, lambda m: m[0].replace("\n", " "), source.text))

    def _index(self, text: str) -> None:
        lines = (block.split("\n") for block in blocks(text, self.start, end_of_data(text), "\n"))
        self.distinct, self.codes = factorize(chain.from_iterable(lines))

    def span(self, number: int) -> Span:
        lengths = np.fromiter(map(len, self.distinct), np.intp)[self.codes[: number + 1]]
        end = self.start + int(lengths.sum()) + number
        return Span(self.source, end - int(lengths[-1]), end)

    def first(self, code: int) -> Span:
        return self.span(int(np.argmax(self.codes == code)))


def read_rows(
    source: Source, start: int, separator: str, names: Sequence[str], header: str | None = None
) -> tuple[list[Column], list[str]]:
    """One column for each name from the lines that begin at `start`, and notes on them."""
    lines, width = _Lines(source, start), len(names)
    cells: list[str] = []
    is_row, empty_codes = np.zeros(len(lines.distinct), bool), []
    repeats = False  # labels repeat, and then take far less memory if each is kept once
    for code, line in enumerate(lines.distinct):
        if not line.strip(_EMPTY_CELLS if width > 1 else None):
            empty_codes.append(code)
            continue
        fields = split(line, separator)
        if not holds_data(line):
            if len(fields) == width > 1 and re.match(r"#[^\s#]", line):
                hint = "put a space after # for a comment, or quotes around the first cell"
                raise DataError("this could be a row or a comment", lines.first(code), hint)
            continue
        if line == header:
            raise DataError("the header appears again", lines.first(code), "remove this line")
        if len(fields) != width:
            if "".join(fields[width:]).strip() or any(names[len(fields) :]):
                raise _wrong_width(len(fields), names, separator, lines.first(code))
            fields = (fields + [""] * width)[:width]
        if code == _LINES_TO_JUDGE:
            repeats = 4 * len(set(cells)) < len(cells)
        cells += map(sys.intern, fields) if repeats else fields
        is_row[code] = True
    kept = is_row[lines.codes]
    cell_of_row = lines.codes if is_row.all() else (np.cumsum(is_row) - 1)[lines.codes[kept]]

    def span(position: int, row: int) -> Span:
        line = lines.span(int(np.flatnonzero(kept)[row]))
        first, text, begin, end = int(cell_of_row[row]) * width, raw(line), 0, 0
        for cell in map(str.strip, cells[first : first + position + 1]):
            begin = max(text.find(cell, end), end)
            end = begin + len(cell)
        return Span(source, line.start + begin, line.start + end)

    columns = [
        Column(name, cells[position::width], cell_of_row, partial(span, position))
        for position, name in enumerate(names)
    ]
    if len(cell_of_row) > 1:
        refuse_summaries(columns)
    return columns, _empty_row_notes(lines, empty_codes, kept)


def _wrong_width(found: int, names: Sequence[str], separator: str, line: Span) -> DataError:
    hint = "write NA for a gap, or start the line with # if it is not data"
    if found > len(names):
        mark = "spaces" if separator == WHITESPACE else repr(separator)
        hint = f"name every column, and put double quotes around a value that holds {mark}"
    return DataError(f"the table has {len(names)} columns, but this row has {found}", line, hint)


def refuse_summaries(columns: Sequence[Column]) -> None:
    numbers = list(map(numbers_in, columns))
    labels = [column for column, own in zip(columns, numbers, strict=True) if own is None]
    refuse_summary_rows([own for own in numbers if own is not None], labels, columns[0].span)


def _empty_row_notes(lines: _Lines, empty_codes: list[int], kept: NDArray[np.bool_]) -> list[str]:
    """A note if an empty row lies between two rows of data."""
    if not empty_codes or not kept.any():
        return []
    first, end = int(np.argmax(kept)), len(kept) - int(np.argmax(kept[::-1]))
    empty = np.flatnonzero(np.isin(lines.codes[first:end], empty_codes))
    return [skipped_note("rows", lines.span(first + int(empty[0])))] if empty.size else []
