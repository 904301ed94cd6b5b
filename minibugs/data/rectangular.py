"""Columns to variables, where headings such as `Y[,1]` and `Y[,2]` make one array."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from minibugs.data.cells import has_decimal_commas, interpret, refuse_thousands_points
from minibugs.data.column import Column
from minibugs.data.dataset import DataVariable, Loaders, check_size
from minibugs.data.header import stem
from minibugs.data.table import DataTable
from minibugs.errors import DataError, Span


def table_loaders(
    table: DataTable, header: Span, counts: Collection[str], has_semicolons: bool
) -> Loaders:
    """The variables of a table with a header.

    Semicolons are the separator of countries in which a point separates thousands.
    """
    groups: dict[str, list[Column]] = {}
    for heading, column in table.columns.items():
        groups.setdefault(stem(heading), []).append(column)
    decimal_commas = has_decimal_commas(table.columns.values())

    def load(name: str) -> DataVariable:
        if (name in counts or has_semicolons) and not decimal_commas:
            whole = stack(name, groups[name])
            refuse_thousands_points(whole, table.columns.values(), name in counts)
        return _assemble(name, groups[name], header, decimal_commas)

    return {name: partial(load, name) for name in groups}


def _assemble(
    name: str, columns: Sequence[Column], header: Span, decimal_commas: bool
) -> DataVariable:
    subscripts = [column.name[len(name) + 1 : -1].split(",") for column in columns]
    by_row = all(slots[0] == "" for slots in subscripts)
    subscripts = [slots[1:] if by_row else slots for slots in subscripts]
    places = [tuple(int(slot[:20] or 0) - 1 for slot in slots) for slots in subscripts]
    ranks = {len(place) for place in places}
    if len(ranks) > 1 or len(set(places)) < len(places) or -1 in chain(*places):
        raise DataError(
            f"the headings of {name} do not make one array",
            header,
            f"write {name}[] for a vector, or {name}[,1] {name}[,2] ... for a matrix",
        )
    rows = len(columns[0].cell_of_row)
    shape = (rows, *(max(axis) + 1 for axis in zip(*places, strict=True)))
    check_size(name, shape, header)
    variable = interpret(stack(name, columns), header.source.name, decimal_commas)
    if len(shape) == 1:
        return variable
    values = np.full(shape, np.nan)
    for place, column in zip(places, variable.values.reshape(-1, rows), strict=True):
        np.moveaxis(values, 0, -1)[place] = column
    return replace(variable, values=values if by_row or rows > 1 else values[0])


def stack(name: str, columns: Sequence[Column]) -> Column:
    """The columns of one array end to end, so that they are read alike and share their labels."""
    if len(columns) == 1:
        return columns[0]
    rows, size = len(columns[0].cell_of_row), len(columns[0].cells)
    return Column(
        name,
        list(chain.from_iterable(column.cells for column in columns)),
        np.concatenate([column.cell_of_row + k * size for k, column in enumerate(columns)]),
        lambda row: columns[row // rows].span(row % rows),
    )
