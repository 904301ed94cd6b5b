"""The way in: tell the format of a source from its contents, and read it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from minibugs.data.bare import Targets, read_bare
from minibugs.data.column import Column
from minibugs.data.dataset import Dataset, Dialect, Loaders
from minibugs.data.header import TableHeader, find_header, spellings_in, stem
from minibugs.data.json_text import json_loaders
from minibugs.data.lines import first_lines, raw
from minibugs.data.objects import variable_from
from minibugs.data.r_data import ArrayOrder, RText
from minibugs.data.rectangular import table_loaders
from minibugs.data.summary_rows import refuse_summary_rows
from minibugs.data.table import frame_columns, table_under
from minibugs.data.winbugs_table import start_of_headings, winbugs_table
from minibugs.errors import DataError, Source, Span
from minibugs.text import read_source

_JSON_START = r"\s*(\{|\[(?![\d,]*\] +\S))"
_R_CALL = r"\s*((list|structure|c|data\.frame)\s*\(|[^\s,;=<]+\s*<[ \t]*-)"
_R_ASSIGNMENT = r"\s*(?!sep=)[^\s,;=<]+\s*="
_CAPTION = r"[\w ]{1,80}[: ]\s*+(?=list\s*\(\s*[\w.]+\s*=)"
_PROSE = r"\s*[^\W\d][^=\[]*$"


def read_data(
    source: object,
    *,
    columns: Targets = (),
    known: Collection[str] = (),
    counts: Collection[str] = (),
    array_order: ArrayOrder | None = None,
    dialect: Dialect | None = None,
) -> Dataset:
    """Read a path, a `Source`, a mapping, or a pandas or polars frame.

    `columns` are the variables that a file with no names feeds. `known` holds the model's names:
    other variables are left out if they cannot be read, and `counts` should be whole numbers.
    `array_order` overrides the order that a list or an R dump seems to have.
    `dialect` is the model's, if the user has chosen one.
    """
    known = {*known, *(name for name, _ in columns)}
    if isinstance(source, str | PathLike):
        source = read_source(Path(source))
    if isinstance(source, Source):
        return _read_text(source, columns, known, counts, array_order, dialect)
    values, notes = (source, []) if isinstance(source, Mapping) else frame_columns(source, known)
    loaders: Loaders = {str(k): partial(variable_from, str(k), v) for k, v in values.items()}
    dataset = _load(loaders, known, Dataset(notes=notes))
    if not isinstance(source, Mapping):
        _refuse_summaries_in_frame(dataset)
    return dataset


def _refuse_summaries_in_frame(dataset: Dataset) -> None:
    columns = {name: each for name, each in dataset.variables.items() if each.values.ndim == 1}
    labels = [
        Column(name, ("", *each.labels), np.nan_to_num(each.values).astype(np.intp), lambda _: None)
        for name, each in columns.items()
        if each.labels
    ]
    figures = [each.values for each in columns.values() if not each.labels]
    refuse_summary_rows(figures, labels, lambda _: None)


def _read_text(
    source: Source,
    columns: Targets,
    known: Collection[str],
    counts: Collection[str],
    array_order: ArrayOrder | None,
    dialect: Dialect | None,
) -> Dataset:
    lines = first_lines(source)
    if not lines:
        raise DataError(f"{source.name} holds no data")
    sole_name = columns[0][0] if len(columns) == 1 else None
    if re.match(_JSON_START, raw(lines[0])):
        if (loaders := json_loaders(source, lines[0].start, sole_name)) is None:
            raise _nameless(lines[0])
        return _load(loaders, known, Dataset())
    if start := _start_of_r(lines):
        text = RText(source, start.start, array_order, dialect)
        note = f"{source.name}: skipped the text before the data, which start on line {start.line}"
        dataset = Dataset({}, text.dialect, [] if start is lines[0] else [note], text.is_bugs)
        return _load(text.loaders(known, sole_name), known, dataset)
    return _read_table(source, lines, columns, known, counts)


def _read_table(
    source: Source,
    lines: Sequence[Span],
    columns: Targets,
    known: Collection[str],
    counts: Collection[str],
) -> Dataset:
    if (start := start_of_headings(lines)) is not None:
        table, line = winbugs_table(source, start, known)
        loaders, is_bugs = table_loaders(table, line, (), has_semicolons=False), True
    elif (header := find_header(source, known)) and (
        not columns or _names_itself(header, columns, known)
    ):
        table, line = table_under(header, known), header.line
        loaders = table_loaders(table, line, counts, header.separator == ";")
        is_bugs = any("[]" in name or "[," in name for name in header.names)
    elif columns:
        return read_bare(source, columns, counts)
    else:
        raise _nameless(lines[0])
    if not len(table):
        raise DataError("there are no rows below this header", line)
    return _load(loaders, known, Dataset({}, "bugs" if is_bugs else None, table.notes, is_bugs))


def _start_of_r(lines: Sequence[Span]) -> Span | None:
    """The line where a list or a dump starts, if nothing but prose stands above it."""
    for line, following in zip(lines, [*map(raw, lines[1:]), ""], strict=True):
        text = raw(line)
        if text.strip() == "list" and following.lstrip().startswith("("):
            return line
        if re.match(_R_CALL, text) or (line is lines[0] and re.match(_R_ASSIGNMENT, text)):
            return line
        if caption := re.match(_CAPTION, text):
            return Span(line.source, line.start + caption.end(), line.end)
        if not re.match(_PROSE, text):
            break
    return None


def _names_itself(header: TableHeader, columns: Targets, known: Collection[str]) -> bool:
    """Whether a header is sure enough to be preferred to the names that the model gives."""
    wanted = [name for name, _ in columns]
    if any(stem(name) != name or spellings_in(wanted, name) for name in header.names):
        return True
    if header.is_known and sum(name in known for name in {*header.names}) > 1:
        return True
    first_row = header.line.source.text[header.line.end : header.line.end + 200]
    return header.is_known and bool(re.search(r"(?<!\w)\d", first_row))


def _nameless(first_line: Span) -> DataError:
    return DataError(
        "these values have no names",
        first_line,
        "add a first line that names the columns, such as x[] y[], "
        f'or name them in the model: data x, y in "{Path(first_line.source.name).name}";',
    )


def _load(loaders: Loaders, known: Collection[str], dataset: Dataset) -> Dataset:
    for name, load in loaders.items():
        try:
            dataset.variables[name] = load()
        except DataError as error:
            if name in known or not known:
                raise
            dataset.notes.append(f"left out {name}, which the model does not use ({error.message})")
    return dataset
