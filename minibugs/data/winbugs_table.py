"""What WinBUGS allows in a rectangular file beyond other tables: comments, and rows that wrap."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from functools import partial
from itertools import accumulate, islice

from minibugs.data.column import column_of
from minibugs.data.header import TableHeader, find_header, match_names
from minibugs.data.lines import WHITESPACE, raw, without_comments
from minibugs.data.table import DataTable, by_name, refuse_summaries, table_under
from minibugs.errors import DataError, Source, Span

_HEADING = r"[^\W\d][\w.]*+ ?\[ *+(?:,[\d, ]*+)?\]"
_HEADINGS = re.compile(rf"(?:\s*+{_HEADING}(?![^\s#]))++")
_COMMENT = r"""(?<!\S)"[^"\n]*"|(\#(?!N/A\b|[A-Z/0]+[!?](?!\S)).*)"""
"""A spreadsheet's error value is none, and nor is anything in quotes."""


def start_of_headings(lines: Sequence[Span]) -> int | None:
    """Where the first line starts that has only headings such as `x[]` and `Y[,1]`."""
    for line in lines:
        if _HEADINGS.fullmatch(raw(line).partition("#")[0].rstrip()):
            return line.start
    return None


def winbugs_table(source: Source, start: int, known: Collection[str]) -> tuple[DataTable, Span]:
    """With its headings. Lines are taken for rows if they can be, so that a cell may be empty."""
    source = without_comments(source, _COMMENT) if "#" in source.text else source
    match = _HEADINGS.match(source.text, start)
    assert match
    line = Span(source, *match.span())
    names = ["".join(each.split()) for each in re.findall(_HEADING, match[0])]
    header = find_header(source, known)
    if header is None or header.line.start != start or "\n" in match[0]:
        header = TableHeader(names, WHITESPACE, line)
    try:
        return table_under(header, known), line
    except DataError:
        if table := _wrapped_table(line, names, known):
            return table, line
        raise


def _wrapped_table(
    header: Span, headings: Sequence[str], known: Collection[str]
) -> DataTable | None:
    """The values dealt to the columns in turn, unless the lines suggest that some are missing."""
    source = header.source
    body = source.text[header.end :].replace("# ", "  ").replace("#\n", " \n").rstrip("# \t\n")
    has_end = bool(re.search(r"\sEND\Z", body[-4:]))
    body = body.removesuffix("END") if has_end else body
    cells, width = body.split(), len(headings)
    counts = [count for line in body.split("\n") if (count := len(line.split()))]
    if '"' in body or not cells or len(cells) % width or not _wraps(counts, width, has_end):
        return None

    def span(position: int, row: int) -> Span:
        word = next(islice(re.finditer(r"\S+", body), row * width + position, None))
        return Span(source, header.end + word.start(), header.end + word.end())

    names, notes = match_names(headings, known, source.name)
    columns = [column_of(name, cells[k::width], partial(span, k)) for k, name in enumerate(names)]
    refuse_summaries(columns)
    if set(counts) != {width}:
        rows = len(cells) // width
        notes.append(
            f"{source.name}: the lines are not rows, and are read as {rows:,} rows of {width}"
        )
    return DataTable(source.name, by_name(names, columns, known, header), notes)


def _wraps(counts: Sequence[int], width: int, has_end: bool) -> bool:
    """Whether lines of so many values are rows that wrap, rather than rows that lack some."""
    if len(set(counts[:-1])) <= 1 and counts[-1] <= counts[0]:
        # Lines that are all one value short or long point to a mistake in the header.
        return abs(counts[0] - width) != 1
    ends = list(accumulate(counts))
    row_ends = [k for k, end in enumerate(ends, 1) if end % width == 0]
    if len(row_ends) * width < ends[-1]:  # some row starts within a line
        return all(count % width == 0 for count in counts)
    return has_end or len({b - a for a, b in zip([0, *row_ends], row_ends, strict=False)}) == 1
