"""Finding the header of a table, and the model's names in it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from minibugs.data.cells import is_value
from minibugs.data.labels import clean, pairs_with
from minibugs.data.lines import NO_SEPARATOR, WHITESPACE, first_lines, raw, split
from minibugs.errors import Source, Span

_DELIMITERS = "\t;,|"
_SUBSCRIPT = re.compile(r" ?\[[\d,\s]*\]")
_JUDGED_COLUMNS = 200


@dataclass(frozen=True)
class Header:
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


def find_header(source: Source, known: Collection[str]) -> Header | None:
    """The line that best serves as a header, or None if the file starts with values.

    A line with a known name beats one without. After that comes a line that splits as the lines
    below it do, which a title does not, then one that is all words, then the earlier one.
    """
    lines = first_lines(source)

    @cache
    def rows(separator: str) -> list[list[str]]:
        return [split(raw(line), separator) for line in lines]

    best, best_score, table_began = None, (False, False, False), False
    for index, line in enumerate(lines):
        readings = (
            _reading(line, separator, rows(separator)[index + 1 :])
            for separator in _separators(raw(line), known)
        )
        header, fit = max(readings, key=lambda reading: reading[1])
        cells = {j: name for j, name in enumerate(header.names[:_JUDGED_COLUMNS]) if name}
        words = {j: name for j, name in cells.items() if name in known or not is_value(name)}
        if not words:
            break
        others = [row for row in rows(header.separator) if row is not rows(header.separator)[index]]
        names = [name for j, name in words.items() if not _is_label(name, j, others)]
        is_known = any(stem(name) != name or spellings_in(known, name) for name in names)
        all_words = len(words) == len(cells)
        score = (is_known, fit >= 0.5, all_words)
        eligible = is_known or (names and all_words and not table_began)
        if eligible and score > best_score:
            best, best_score = replace(header, has_title=index > 0, is_known=is_known), score
        if all(best_score):
            break
        table_began |= fit >= 0.5
    # Without a known name, a line that the rows do not follow is a title above bare values.
    return best if any(best_score[:2]) or (best and len(lines) > 1 and not table_began) else None


def _separators(line: str, known: Collection[str]) -> Iterator[str]:
    """The separators that a header could have, the likeliest first."""
    outside = _SUBSCRIPT.sub("", re.sub(r'"[^"]*"', "_", line))
    present = [mark for mark in _DELIMITERS if mark in outside]
    yield from present
    if not present and (len(outside.split()) == 1 or spellings_in(known, clean(line))):
        yield NO_SEPARATOR
    if present in ([], ["\t"]):
        yield WHITESPACE


def _reading(line: Span, separator: str, rows: Sequence[list[str]]) -> tuple[Header, float]:
    """A line read as a header, and the share of the rows below that are as wide as it is."""
    guarded = _SUBSCRIPT.sub(lambda match: "".join(match[0].split()).replace(",", "\0"), raw(line))
    cells = split(guarded, separator)
    # A line of a million bare values is no header, and is not worth cleaning to find that out.
    if len(set(cells[:_JUDGED_COLUMNS])) < 20 < _JUDGED_COLUMNS < len(cells):
        cells = cells[:_JUDGED_COLUMNS] if cells[-1] else cells
    names = [clean(cell.replace("\0", ",")) for cell in cells]
    if rows and all(len(row) == len(names) + 1 for row in rows) and _has_row_names(line, rows):
        names.insert(0, "")
    width = len(names)
    while width and not names[width - 1]:
        width -= 1
    fitting = sum(
        len(split(row[0], WHITESPACE)) == 1 and not re.search(r"[;|]|,.*,|\D,|,\D", row[0])
        if separator == NO_SEPARATOR
        else len(row) >= width and not "".join(row[width:]).strip()
        for row in rows
    )
    return Header(names, separator, line), fitting / max(len(rows), 1)


def _has_row_names(header: Span, rows: Sequence[list[str]]) -> bool:
    """Whether the rows start with names that have no heading, as R writes and prints them."""
    firsts = [row[0].strip() for row in rows]
    if header.source.text.startswith('\n"', header.end):
        return len(set(firsts)) == len(firsts) and all(raw(header)[k] == '"' for k in (0, -1))
    counting = firsts == [str(number + 1) for number in range(len(firsts))]
    return counting and "," not in header.source.text[header.end :].lstrip().partition("\n")[0]


def _is_label(word: str, position: int, rows: Sequence[list[str]]) -> bool:
    """Whether a word is like those in the same place on the other lines, and so no name."""
    column = [clean(row[position]) for row in rows if position < len(row)]
    return word in column or bool(column and pairs_with([word, *column]))
