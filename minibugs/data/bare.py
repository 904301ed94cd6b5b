"""Values with no names, which feed the variables of a `data x, y in "file"` statement."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import accumulate, islice

from minibugs.data.cells import has_decimal_commas, interpret, read_numbers, refuse_thousands_points
from minibugs.data.column import Column, column_of
from minibugs.data.dataset import Dataset, check_size
from minibugs.data.lines import COMMENT, end_of_data, first_lines, raw, skipped_note, split
from minibugs.data.rectangular import stack
from minibugs.data.table import read_rows
from minibugs.errors import DataError, Source, Span

Targets = Sequence[tuple[str, tuple[int, ...] | None]]
"""Names in the order of their columns, each with its declared shape if it has one."""


def read_bare(source: Source, targets: Targets, counts: Collection[str]) -> Dataset:
    """Fill the targets a row at a time: a row holds each one's values for one first index."""
    names = ", ".join(name for name, _ in targets)
    shapes = [shape[1:] if shape else () for _, shape in targets]
    width = sum(map(math.prod, shapes))
    declared = {shape[0] if shape else 1 for _, shape in targets if shape is not None}
    if len(declared) > 1 or any(0 in (shape or ()) for _, shape in targets):
        raise DataError(
            f"the columns of {source.name} cannot fill {names}: "
            "their declared lengths differ or are zero",
            hint="put them in separate files, or in a list(...)",
        )
    rows = declared.pop() if declared else None
    check_size(names, [rows or 1, width])
    lines = first_lines(source)
    for separator in "\t;," if width > 1 else "":
        if all(len(split(raw(line), separator)) == width for line in lines):
            columns, notes = read_rows(source, 0, separator, [names] * width)
            break
    else:
        columns, notes = _Stream(source, names, width, rows).columns()
    _check_count(names, columns, rows)
    decimal_commas = has_decimal_commas(columns)
    dataset, remaining = Dataset(notes=notes), iter(columns)
    for (name, declared_shape), shape in zip(targets, shapes, strict=True):
        group = [replace(column, name=name) for column in islice(remaining, math.prod(shape))]
        whole = stack(name, group)
        if name in counts and not decimal_commas:
            refuse_thousands_points(whole, columns, is_count=True)
        variable = interpret(whole, source.name, decimal_commas)
        values = variable.values.reshape(len(group), -1).T
        values = values.reshape((-1, *shape) if declared_shape is None else declared_shape)
        dataset.variables[name] = replace(variable, values=values)
    return dataset


def _check_count(names: str, columns: Sequence[Column], rows: int | None) -> None:
    found = len(columns[0].cell_of_row)
    if not found:
        raise _wrong_count(names, 0, "some", None)
    if rows is not None and found != rows:
        span = columns[0].span(rows) if found > rows else columns[-1].span(found - 1)
        raise _wrong_count(names, found * len(columns), str(rows * len(columns)), span)


def _wrong_count(names: str, found: int, needed: str, span: Span | None) -> DataError:
    return DataError(
        f"the file has {found} values for {names}, but the model calls for {needed}",
        span,
        "check the sizes in the var statement, and write NA for each missing value",
    )


class _Stream:
    """Values separated by spaces, commas, semicolons or line breaks, in any layout."""

    def __init__(self, source: Source, names: str, width: int, rows: int | None) -> None:
        self.source, self.names, self.width, self.rows = source, names, width, rows
        self.text = source.text[: end_of_data(source.text)]
        if any(mark in self.text for mark in ("#", "//", "```")):
            self._blank(rf"(?m)(?<![^\s,;])(?:{COMMENT}|```.*)")
        self.commas_in_numbers = False
        if "," in self.text or ";" in self.text:
            self._blank(r"(?m)(?<![ \t,;])[ \t,;]++$")
        self._refuse_grouped_digits()
        self.cells = self._split()
        if "," in self.text and re.search(r"\d,\d", self.text):
            self._settle_commas()

    def _blank(self, pattern: str) -> None:
        self.text = re.sub(pattern, lambda match: " " * len(match[0]), self.text)

    def _pattern(self) -> str:
        word = r"(?:[^\s,;]|(?<=\d),(?=\d))++" if self.commas_in_numbers else r"[^\s,;]+"
        if ("," in self.text or ";" in self.text) and not re.search(r"\d", self.text):
            word += rf"(?: {word})*+"  # between commas, a label may be several words
        quoted = r'"[^"\n]*"|\u201c[^\u201c\u201d\n]*\u201d'
        empty = r"(?<![^\n,;])(?=[ \t]*[,;])"
        return f"{quoted}|{word}|{empty}"

    def _split(self) -> list[str]:
        if any(mark in self.text for mark in ',;"\u201c'):
            return re.findall(self._pattern(), self.text)
        return self.text.split()

    def _span(self, index: int) -> Span:
        match = next(islice(re.finditer(self._pattern(), self.text), index, None))
        return Span(self.source, *match.span())

    def _refuse_grouped_digits(self) -> None:
        grouped = r"(?<![\d.,])[1-9]\d{0,2}[\xa0\u202f\u2009]\d{3}(?!\d)"
        if not self.text.isascii() and (match := re.search(grouped, self.text)):
            raise DataError(
                "this could be one number or two, as a no-break space stands between the digits",
                Span(self.source, *match.span()),
                "remove the space, or type an ordinary one",
            )

    def _settle_commas(self) -> None:
        """Decide whether 1,5 is two values or one."""
        apart, needed = self.cells, (self.rows or 0) * self.width
        if len(apart) == needed:
            return
        self.commas_in_numbers = True
        whole = self._split()
        is_list = len(whole) == 1 and len(apart) > 2 and needed != 1
        if is_list or all(read_numbers(whole, mark) is None for mark in ".,"):
            self.commas_in_numbers = False
        elif len(whole) == needed or ";" in self.text:
            self.cells = whole
        else:
            index = next(index for index, cell in enumerate(whole) if "," in cell)
            raise DataError(
                f"{self.names}: {whole[index]!r} could be one number or several",
                self._span(index),
                "put a space after each comma between values, and write numbers as 1234.5",
            )

    def columns(self) -> tuple[list[Column], list[str]]:
        """The values dealt into columns, and notes on them."""
        count, width = len(self.cells), self.width
        if count % width:
            needed = str(self.rows * width) if self.rows else f"rows of {width}"
            raise _wrong_count(self.names, count, needed, self._span(count - 1))
        if width > 1:
            self._check_layout()
        columns = list(map(self._column, range(width)))
        return columns, [] if self.rows or width > 1 else self._skipped()

    def _skipped(self) -> list[str]:
        """Notes on what a spreadsheet may have meant as gaps, where no count can tell."""
        text = self.source.text.rstrip()
        start = len(text) - len(text.lstrip())
        patterns = {"rows": r"\n[^\S\n]*\n", "cells": r"\t(?<=\S\t)\t+\S"}
        found = {what: re.compile(empty).search(text, start) for what, empty in patterns.items()}
        return [
            skipped_note(what, Span(self.source, match.start() + 1, match.end()))
            for what, match in found.items()
            if match
        ]

    def _column(self, position: int) -> Column:
        cells = self.cells[position :: self.width]
        return column_of(self.names, cells, lambda row: self._span(row * self.width + position))

    def _check_layout(self) -> None:
        """Refuse lines that are not rows, unless the declared sizes bear out the reading."""
        pattern = re.compile(self._pattern())
        counts = [n for line in self.text.split("\n") if (n := len(pattern.findall(line)))]
        if self.rows is None and len(counts) > 1:
            for end, count in zip(accumulate(counts), counts, strict=True):
                if (end - 1) // self.width != (end - count) // self.width:
                    raise DataError(
                        f"a row of {self.names} has {self.width} values, "
                        "but here one starts in the middle of a line",
                        self._span((end - 1) // self.width * self.width),
                        "give each row a line of its own, and write NA for each missing value",
                    )
        elif counts == [self.rows] * self.width and self.rows not in (1, self.width):
            raise DataError(
                f"the file has {self.width} lines of {self.rows} values, "
                f"but {self.names} calls for {self.rows} rows of {self.width}",
                self._span(0),
                "give each row a line of its own",
            )
