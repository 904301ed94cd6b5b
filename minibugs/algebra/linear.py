"""Sparse linear combinations of cells, traced back through the nodes that compute them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import ZERO, Expr, as_expr, const, take
from minibugs.algebra.indexing import Floats, Ints, Mask, group_rows, join, split_rows
from minibugs.algebra.nodes import Map
from minibugs.algebra.store import Store
from minibugs.algebra.views import reduce_groups


class Combinations(NamedTuple):
    """Each of so many rows is the sum, over its entries, of a slope times the value of a cell."""

    rows: int
    row: Ints
    cell: Ints
    slope: Floats

    def entries(self, wanted: Mask | Ints) -> Combinations:
        return Combinations(self.rows, self.row[wanted], self.cell[wanted], self.slope[wanted])

    def has(self, marked_entries: Mask) -> Mask:
        """Which rows have any of these entries."""
        return np.asarray(np.bincount(self.row[marked_entries], minlength=self.rows) > 0)

    def at(self, values: Floats) -> Floats:
        """The rows' values, given one for each cell."""
        return np.asarray(np.bincount(self.row, self.slope * values[self.cell], self.rows), float)

    def as_cells(self, store: Store) -> Ints:
        """Cells that compute the rows."""
        if not len(self.row):
            return np.full(self.rows, ZERO)
        _, row, cell, slope = self.entries(np.argsort(self.row, kind="stable"))
        products = store.define(store.read(cell) * const(slope), len(cell))
        return reduce_groups(store, "add", products, np.bincount(row, minlength=self.rows))


def added(rows: int, parts: Sequence[Combinations]) -> Combinations:
    """Their sum, with one entry for each pair of a row and a cell."""
    row, cell = join(part.row for part in parts), join(part.cell for part in parts)
    first, group = group_rows([row, cell], len(row))
    slope = np.bincount(group, np.concatenate([np.zeros(0), *(part.slope for part in parts)]))
    return Combinations(rows, row[first], cell[first], np.asarray(slope, float)).entries(slope != 0)


def one_after_another(parts: Sequence[Combinations]) -> Combinations:
    starts = np.cumsum([0, *(part.rows for part in parts)])
    moved = [part._replace(row=part.row + k) for part, k in zip(parts, starts, strict=False)]
    return added(int(starts[-1]), moved)


def summands(value: Expr) -> list[tuple[Expr, Expr]]:
    """Pairs of a constant slope and a part that is no sum, whose products add up to the value."""
    found, pending = [], [(as_expr(1), value)]
    while pending:
        slope, part = pending.pop()
        if part.op == "add":
            pending += [(slope, arg) for arg in part.args]
        elif part.op == "neg":
            pending.append((-slope, part.args[0]))
        elif part.op in ("mul", "div") and part.args[1].is_constant:
            factor = part.args[1] if part.op == "mul" else 1 / part.args[1]
            pending.append((slope * factor, part.args[0]))
        else:
            found.append((slope, part))
    return found


def _of_expression(store: Store, value: Expr, rows: int) -> Combinations:
    parts = [
        Combinations(rows, np.arange(rows), store.define(part, rows), slope.column(rows))
        for slope, part in summands(value)
    ]
    return added(rows, parts)


def combinations_of(store: Store, value: Expr, rows: int) -> Combinations:
    """The value in terms of unknowns, data, and computed cells that are not linear in those."""
    found, final = _of_expression(store, value, rows), []
    while len(found.row):
        deeper = []
        for part in map(found.entries, split_rows(store.node[found.cell])):
            node = store.nodes[store.node[part.cell[0]]]
            if not (isinstance(node, Map) and node.exprs and _is_sum(node.exprs[0])):
                final.append(part)
                continue
            (body,) = take(node.exprs[:1], store.row[part.cell])
            _, entry, cell, slope = _of_expression(store, body, len(part.row))
            deeper.append(Combinations(rows, part.row[entry], cell, part.slope[entry] * slope))
        found = added(rows, deeper)
    return added(rows, final)


def _is_sum(value: Expr) -> bool:
    return (value.op == "ref" and not value.plane) or summands(value)[0][1] is not value
