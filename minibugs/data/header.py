"""Finding the header of a table, and the model's names in it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from minibugs.data.cells import is_value
from minibugs.data.labels import clean, pairs_with
from minibugs.data.lines import WHITESPACE, first_lines, raw, split
from minibugs.errors import Source, Span

_DELIMITERS = "\t;,|"
_SUBSCRIPT = re.compile(r" ?\[[\d,\s]*\]")
_SEVERAL_CELLS = r"\S[;|\t]+\S|[^\d\s],\s*\S|\d,\s*[^\d\s]"
_JUDGED_COLUMNS = 200
"""Enough to tell a header from a row, however wide the table is."""
_LONGEST_HEADER = 500_000  # characters; a longer line is a run of bare values


@dataclass(frozen=True)
class TableHeader:
    """The names of a table's columns ("" where one has none) and the line that gives them."""

    names: list[str]
    separator: str
    line: Span
    has_title: bool = False
    is_known: bool = False


def stem(heading: str) -> str:
    """The variable that a heading names: `Y` for `Y[,1]`."""
    name, bracket, rest = heading.partition("[")
    return name if name and _SUBSCRIPT.fullmatch(bracket + rest) else heading


def spellings_in(known: Collection[str], heading: str) -> list[str]:
    """The known names that differ from a heading in letter case and spaces at most."""
    words = stem(heading).casefold().split()
    spellings = {joint.join(words) for joint in ("", " ", ".", "_")}
    return [name for name in known if name.casefold() in spellings]


def match_names(
    headings: Sequence[str], known: Collection[str], origin: str
) -> tuple[list[str], list[str]]:
    """The headings as the model spells them, where that is beyond doubt, and notes on it."""
    stems = dict.fromkeys(map(stem, headings))
    near = {name: spellings_in(known, name) for name in stems}
    claims = Counter(match for name in stems for match in ([name] if name in known else near[name]))
    renamed = {
        name: matches[0]
        for name, matches in near.items()
        if name not in known and len(matches) == 1 and claims[matches[0]] == 1
    }
    names = [renamed.get(stem(text), stem(text)) + text[len(stem(text)) :] for text in headings]
    return names, [f"{origin}: read column {old!r} as {new}" for old, new in renamed.items()]


def find_header(source: Source, known: Collection[str]) -> TableHeader | None:
    """The line that best serves as a header, or None if the file starts with values.

    A line with a known name beats one without. After that comes a line that splits as the lines
    below it do, which a title does not, one that is all words, one with no empty line below it,
    and the earlier one. Without a known name, no line below the table's first is a header.
    """
    lines = [line for line in first_lines(source) if line.end - line.start < _LONGEST_HEADER]
    best, best_score, table_began = None, (False, False, False, False), False
    for index, line in enumerate(lines[:-1] or lines):
        header, fits = _read_as_header(line, lines[index + 1 :], known)
        cells = {j: name for j, name in enumerate(header.names[:_JUDGED_COLUMNS]) if name}
        words = {j: name for j, name in cells.items() if name in known or not is_value(name)}
        if cells and not words:
            break
        rows = [split(raw(other), header.separator) for other in lines]
        names = [name for j, name in words.items() if not _is_label(j, name, rows, index)]
        is_known = any(stem(name) != name or spellings_in(known, name) for name in names)
        all_words = len(words) == len(cells)
        score = (is_known, fits, all_words, not source.text.startswith("\n\n", line.end))
        if (is_known or (names and all_words and not table_began)) and score > best_score:
            best, best_score = replace(header, has_title=index > 0, is_known=is_known), score
        if all(best_score):
            break
        table_began |= fits and bool(cells)
    return best if any(best_score[:2]) else None


def _read_as_header(
    line: Span, below: Sequence[Span], known: Collection[str]
) -> tuple[TableHeader, bool]:
    """A line split by the separator that suits the lines below, and whether it suits most."""
    # The comma in Y[,1] separates nothing.
    text = _SUBSCRIPT.sub(lambda match: "".join(match[0].split()).replace(",", "\0"), raw(line))
    readings = []
    for separator in _separators(text, known):
        names = [clean(cell.replace("\0", ",")) for cell in split(text, separator)]
        rows = [split(raw(row), separator) for row in below]
        if has_row_names := _has_row_names(len(names), below, rows, separator):
            names.insert(0, "")
        width = max((j + 1 for j, name in enumerate(names) if name), default=0)
        fitting = sum(len(row) >= width and not "".join(row[width:]).strip() for row in rows)
        readings.append(((fitting, has_row_names), TableHeader(names, separator, line)))
    (fitting, _), header = max(readings, key=lambda reading: reading[0])
    is_title = len(header.names) == 1 and below and re.search(_SEVERAL_CELLS, raw(below[0]))
    return header, 0 < len(below) <= 2 * fitting and not is_title


def _separators(line: str, known: Collection[str]) -> str:
    """The separators that a header could have, the likeliest first."""
    unquoted = re.sub(r'"[^"]*"', "_", line)
    present = "".join(mark for mark in _DELIMITERS if mark in unquoted)
    if not present and (len(unquoted.split()) == 1 or spellings_in(known, clean(line))):
        return _DELIMITERS + WHITESPACE  # a single name shows none
    return present + WHITESPACE if present in ("", "\t") else present


def _has_row_names(
    width: int, lines: Sequence[Span], rows: Sequence[list[str]], separator: str
) -> bool:
    """Whether the rows start with names that have no heading, as R writes and prints them."""
    if any(len(row) != width + 1 or not row[0] for row in rows) or not any(row[-1] for row in rows):
        return False
    firsts = [row[0].strip() for row in rows]
    if raw(lines[0]).startswith('"') or (separator == "\t" and not any(map(is_value, firsts))):
        return len(set(firsts)) == len(firsts)
    counts_up = firsts == [str(number + 1) for number in range(len(firsts))]
    return counts_up and len(firsts) > 1 and separator != ","


def _is_label(position: int, word: str, rows: Sequence[list[str]], index: int) -> bool:
    """Whether a word of `rows[index]` is like those above and below it, and so is no name."""

    def column(some: Sequence[list[str]]) -> list[str]:
        return [clean(row[position]) for row in some if position < len(row)]

    above, below = column(rows[:index]), column(rows[index + 1 :])
    if len(rows[index]) > 1 and index == 0:  # joined files repeat their header
        below = column([row for row in rows if row != rows[0]])
    return word in above + below or bool(below and pairs_with([word, *below]))
