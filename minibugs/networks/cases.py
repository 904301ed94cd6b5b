"""Tables of cases to the states of a network's variables, with equal cases merged."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, Mask, group_rows
from minibugs.data import Column, DataTable, read_table
from minibugs.data.cells import (
    SPREADSHEET_ERROR,
    has_decimal_commas,
    interpret,
    refuse_thousands_points,
)
from minibugs.data.column import GAPS, column_of
from minibugs.data.labels import clean, fold, number_labels
from minibugs.data.lines import without_comments
from minibugs.errors import DataError, Source, Span, UsageError, did_you_mean
from minibugs.networks.nodes import Nodes, check_structure, listed
from minibugs.results.text import as_text_cell
from minibugs.text import read_source

GAP = -1
COUNT_NAMES = ("NumCases", "count", "counts", "Freq", "frequency", "n", "_weight")
_NETICA_MARK = re.compile(r"~->\[CASE-\d\]->~")
_SET_OF_STATES = r"(?m)^(?:(?!//).)*?(?<![^\s,])(~?\{.*?\})"
_MOST_FOUND_STATES = 1000
"""A column with more distinct values is a measurement or an identifier."""
_MOST_CASES = 1e15
"""A double counts exactly only to 9e15."""


@dataclass(frozen=True)
class Cases:
    """The data of a network: each distinct case, and how many times it occurs."""

    nodes: Nodes
    """The network, with all its states known."""
    states: Mapping[str, Ints]
    """For each variable, its state in each distinct case, from 0, or GAP."""
    counts: Floats
    sheets: Sequence[Sheet]
    case_of_line: Ints
    """For the distinct lines of each sheet in turn."""
    notes: list[str]

    @cached_property
    def has_gap(self) -> Mask:
        return np.asarray(np.any([states == GAP for states in self.states.values()], axis=0))

    def coded(self, name: str, cases: Ints) -> Floats:
        """A variable's values as a model takes them: from 1, with NaN for a gap."""
        return np.where(self.states[name][cases] == GAP, np.nan, self.states[name][cases] + 1.0)

    def share_missing(self, name: str) -> float:
        return float(self.counts[self.states[name] == GAP].sum() / self.counts.sum())

    def error(self, case: int, problem: str, hint: str) -> DataError:
        """An error that points at the first row with this case."""
        line = int(np.argmax(self.case_of_line == case))
        for sheet in self.sheets:
            if line < len(sheet.counts):
                break
            line -= len(sheet.counts)
        return _row_error(
            sheet.first, int(np.argmax(sheet.first.cell_of_row == line)), problem, hint
        )


class Sheet(NamedTuple):
    """One file or frame. A big file has few distinct lines, and all the work is done on those."""

    source: object
    table: DataTable
    counter: str | None
    """The column that counts the cases."""
    counts: Floats
    """For each distinct line."""

    @property
    def first(self) -> Column:
        return next(iter(self.table.columns.values()))


def with_levels(nodes: Nodes, levels: Mapping[str, Sequence[str]]) -> Nodes:
    """Names the states of variables that have none yet."""
    nodes = dict(nodes)
    for name, labels in levels.items():
        states = tuple(map(str, labels))
        if name not in nodes:
            hint = did_you_mean(name, nodes)
            raise UsageError(f"--levels names {name}, which is not in the network", hint=hint)
        if nodes[name].states not in ((), states):
            raise UsageError(f"--levels cannot change the states that the network gives {name}")
        if isinstance(labels, str) or not all(states) or len(set(states)) < len(states):
            raise UsageError(f"the levels of {name} must be a list of different labels")
        nodes[name] = replace(nodes[name], states=states)
    return nodes


def read_cases(nodes: Nodes, sources: Sequence[object], count: str | None = None) -> Cases:
    """A variable that has no states yet gets those that the cases show."""
    sheets = [_read_sheet(nodes, source, count) for source in sources]
    nodes = {
        name: replace(node, states=node.states or _states(name, sheets))
        for name, node in nodes.items()
    }
    check_structure(nodes)
    states = {
        name: np.concatenate([_coded(sheet, name, node.states) for sheet in sheets])
        for name, node in nodes.items()
    }
    counts = np.concatenate([sheet.counts for sheet in sheets])
    first, case_of_line = group_rows(list(states.values()), len(counts))
    return Cases(
        nodes,
        {name: column[first] for name, column in states.items()},
        np.bincount(case_of_line, counts).astype(np.float64),
        sheets,
        case_of_line,
        [note for sheet in sheets for note in _notes(nodes, sheet)],
    )


def _read_sheet(nodes: Nodes, source: object, count: str | None) -> Sheet:
    taken = {name.casefold() for name in nodes}
    counters = [count] if count else [name for name in COUNT_NAMES if name.casefold() not in taken]
    guarded = {as_text_cell(name): name for name in nodes}  # as our own CSV writes them
    table = read_table(_as_netica_reads(source), known={*nodes, *guarded, *counters})
    origin, columns = table.origin, {guarded.get(k, k): x for k, x in table.columns.items()}
    table = replace(table, columns=columns)
    if not columns.keys() & nodes.keys():
        hint = f"its first line should name them: {listed([*nodes])}"
        raise DataError(f"{origin} has no column for any of the network's variables", hint=hint)
    if count and (count in nodes or count not in columns):
        hint = f"the others are: {listed([name for name in columns if name not in nodes])}"
        raise UsageError(f"{origin} has no column {count} beside the variables", hint=hint)
    counter, *others = [name for name in counters if name in columns] or [""]
    if others:
        message = f"{origin}: either {counter} or {others[0]} could be the count of cases"
        raise DataError(message, hint="choose one with --count")
    lines = next(iter(columns.values())).cell_of_row
    counts = np.bincount(lines, _counts(columns[counter], table) if counter else None)
    if not counts.any():
        raise DataError(f"{origin} holds no cases", hint="add a row for each, below the header")
    return Sheet(source, table, counter or None, counts.astype(np.float64))


def _as_netica_reads(source: object) -> object:
    """In a Netica case file, /* */ is a comment, and #0 is none: it is the first state."""
    if isinstance(source, str | PathLike):
        source = read_source(Path(source))
    if not isinstance(source, Source) or not _NETICA_MARK.search(source.text, 0, 1000):
        return source
    text = without_comments(source, r"(?s)(/\*.*?\*/)").text if "/*" in source.text else source.text
    if "{" in text and (uncertain := re.search(_SET_OF_STATES, text)):
        span = Span(source, *uncertain.span(1))
        raise DataError(
            "a set of states cannot be a finding", span, "give one state, or * for a gap"
        )
    # The table's reader takes the full-width sign for the same text, but not for a comment.
    return Source(source.name, re.sub(r"(?<![^\s,])#(?=\d)", "\N{FULLWIDTH NUMBER SIGN}", text))


def _counts(column: Column, table: DataTable) -> Floats:
    if table.line(0):  # a frame's numbers have no notation
        refuse_thousands_points(column, table.columns.values(), is_count=True)
    found = interpret(column, table.origin, has_decimal_commas([column]))
    wrong = ~((found.values >= 0) & (found.values <= _MOST_CASES)) | bool(found.labels)
    if wrong.any():
        hint = "write a number of 0 or more, or rename the column if it does not count cases"
        raise column.error(int(column.codes[wrong.argmax()]), "is not a count of cases", hint)
    return found.values


def _label(text: str) -> str:
    """Without the ' that keeps a formula from running, or the .0 of a column that has gaps."""
    return re.sub(r"^'(?=[-+=@])|^(-?\d+)\.0+$", r"\1", clean(text))


def _states(name: str, sheets: Sequence[Sheet]) -> tuple[str, ...]:
    columns = [sheet.table.columns[name] for sheet in sheets if name in sheet.table.columns]
    if declared := next((column.declared for column in columns if column.declared), ()):
        return tuple(declared)
    cure = f"name its states: --levels {name}=first,second"
    texts: list[str] = []
    for column in columns:
        if len(column.texts) > _MOST_FOUND_STATES:
            problem = f"is one of over {_MOST_FOUND_STATES:,} different values"
            raise column.error(_MOST_FOUND_STATES, problem, "group them into a few states")
        uses = np.bincount(column.code_of_cell).tolist()
        for text, used in zip(map(_label, column.texts), uses, strict=True):
            if text not in GAPS and not re.fullmatch(SPREADSHEET_ERROR, text):
                texts += [text] * used
    if not texts:
        headings = [heading for sheet in sheets for heading in sheet.table.columns if not columns]
        hint = did_you_mean(name, headings) or f"if it is hidden, {cure}"
        raise DataError(f"the cases give no value of {name}", hint=hint)
    is_index = [bool(re.fullmatch(r"#\d+", text)) for text in set(texts)]
    if any(is_index) and not all(is_index):
        raise DataError(f"the cases give some states of {name} by number, as in #0", hint=cure)
    labels = column_of(name, texts)
    states = number_labels(labels, labels.texts)[1]
    if len(states) == 1:
        raise DataError(f"{name} is {states[0]!r} in every case", hint=cure)
    with suppress(ValueError):
        return tuple(sorted(states, key=float))
    return states


def spellings_of(states: Sequence[str]) -> dict[str, int]:
    """Each state under its own text and, where that leaves no doubt, in any letter case."""
    folded = [fold(_label(state)) for state in states]
    uses = Counter(folded)
    loosely = {word: k for k, word in enumerate(folded) if word and uses[word] == 1}
    return {**loosely, **{state: k for k, state in enumerate(states)}}


def find_state(spellings: Mapping[str, int], text: str) -> int | None:
    label = _label(text)
    return next((spellings[word] for word in (text, label, fold(label)) if word in spellings), None)


def _coded(sheet: Sheet, name: str, states: Sequence[str]) -> Ints:
    if (column := sheet.table.columns.get(name)) is None:
        return np.full(len(sheet.counts), GAP, np.int32)
    by_index = {f"#{k}": k for k in range(len(states))}  # as Netica may write them
    spellings, codes = {**dict.fromkeys(GAPS, GAP), **by_index, **spellings_of(states)}, []
    for place, text in enumerate(column.texts):
        if (code := find_state(spellings, text)) is None:
            raise _row_error(
                column,
                int(np.argmax(column.codes == place)),
                f"has {text[:60]!r} for {name}, whose states are {listed(states)}",
                did_you_mean(text, states) or "correct it, or write NA for a gap",
            )
        codes.append(code)
    return np.array(codes, np.int32)[column.code_of_cell]


def _row_error(column: Column, row: int, problem: str, hint: str) -> DataError:
    return DataError(f"row {row + 1} {problem}", column.span(row), hint)


def _notes(nodes: Nodes, sheet: Sheet) -> list[str]:
    origin, columns, notes = sheet.table.origin, sheet.table.columns, list(sheet.table.notes)
    if sheet.counter:
        notes.append(f"{origin}: column {sheet.counter} is taken for the count of each case")
    unused = [name for name in columns if name not in (*nodes, sheet.counter, "IDnum")]
    if unused:
        notes.append(f"{origin}: the network has no variable {listed(unused)}")
    if absent := [name for name in nodes if name not in columns]:
        notes.append(f"{origin} has no column for {listed(absent)}, so every case lacks it")
    return notes
