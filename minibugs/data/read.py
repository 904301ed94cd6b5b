"""The way in: tell the format of a source from its contents, and read it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from minibugs.data.bare import Targets, read_bare
from minibugs.data.dataset import Dataset, Dialect, Loaders
from minibugs.data.header import Header, find_header, spellings_in, stem
from minibugs.data.json_text import json_loaders
from minibugs.data.lines import first_lines, raw
from minibugs.data.objects import variable_from
from minibugs.data.r_data import ArrayOrder, RText
from minibugs.data.rectangular import table_loaders
from minibugs.data.table import frame_columns, table_under
from minibugs.errors import DataError, Source, Span
from minibugs.text import read_source

_JSON_START = r"\s*(\{|\[(?![\d,]*\] +\S))"
_R_CALL = r"\s*((list|structure|c|data\.frame)\s*\(|[^\s,;=<]+\s*<-)"
_R_ASSIGNMENT = r"\s*(?!sep=)[^\s,;=<]+\s*="
_CAPTION = r"[\w ]{1,80}[: ]\s*+(?=list\s*\(\s*[\w.]+\s*=)"
_PROSE = r"\s*[^\W\d][^=\[]*$"


def read_data(
    source: object,
    *,
    columns: Targets = (),
    known: Collection[str] = (),
    array_order: ArrayOrder | None = None,
    dialect: Dialect | None = None,
) -> Dataset:
    """Read a path, a `Source`, a mapping, or a pandas or polars frame.

    `columns` are the variables that a file with no names feeds. `known` holds the model's names:
    other variables are left out if they cannot be read. `array_order` overrides the order that
    a list or an R dump seems to have. `dialect` is the model's, if the user has chosen one.
    """
    known = {*known, *(name for name, _ in columns)}
    if isinstance(source, str | PathLike):
        source = read_source(Path(source))
    if isinstance(source, Source):
        return _read_text(source, columns, known, array_order, dialect)
    values, notes = (source, []) if isinstance(source, Mapping) else frame_columns(source, known)
    loaders: Loaders = {str(k): partial(variable_from, str(k), v) for k, v in values.items()}
    return _load(loaders, known, Dataset(notes=notes))


def _read_text(
    source: Source,
    columns: Targets,
    known: Collection[str],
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
    header = find_header(source, known)
    if header and (not columns or _names_itself(header, columns, known)):
        table = table_under(header, known)
        if not len(table):
            raise DataError("there are no rows below this header", header.line)
        is_bugs = any("[]" in name or "[," in name for name in header.names)
        dataset = Dataset({}, "bugs" if is_bugs else None, table.notes, is_bugs)
        return _load(table_loaders(table, header.line), known, dataset)
    if not columns:
        raise _nameless(lines[0])
    return read_bare(source, columns)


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


def _names_itself(header: Header, columns: Targets, known: Collection[str]) -> bool:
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
