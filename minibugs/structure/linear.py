"""Expressions that are linear in some cells, as sparse matrices whose entries may be unknown."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import depending_on, linear_form, monomials
from minibugs.algebra.expr import Expr, Plane, as_expr, postorder, reads_in, substitute, take
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import NO_CELLS, Floats, Ints, Mask, group_rows, join, matches
from minibugs.algebra.nodes import Computed, Map
from minibugs.algebra.reach import TooDense
from minibugs.algebra.schedule import cells_read
from minibugs.algebra.store import Kind, Store

MOST_PRODUCTS = 20_000_000
"""Entries of a sparse matrix. Each takes about a hundred bytes while it is built."""
_FEW_PAIRS = 300_000
"""Multiplying so many by sorting takes less time than importing scipy.sparse."""


class Products(NamedTuple):
    """A sparse matrix. Each entry is a sum of coefficients times the values of `factor` cells."""

    row: Ints
    column: Ints
    coefficient: Floats
    factor: Ints

    @staticmethod
    def joined(parts: Iterable[Products]) -> Products:
        nothing = Products(NO_CELLS, NO_CELLS, np.zeros(0), NO_CELLS)
        return Products._make(map(np.concatenate, zip(nothing, *parts, strict=True)))

    def take(self, wanted: Ints | Mask) -> Products:
        return Products._make(field[wanted] for field in self)

    def summed(self) -> Products:
        """With one coefficient for each entry and factor, and sorted by row."""
        first, group = group_rows([self.row, self.column, self.factor], len(self.row))
        total = self.take(first)._replace(
            coefficient=np.bincount(group, self.coefficient).astype(float)
        )
        return total.take(np.argsort(total.row, kind="stable"))


def not_linear(value: Expr, is_variable: Mask, is_log: Mask) -> tuple[Ints, Ints]:
    """Marked cells that keep the expression from being linear in all that are marked.

    First those that enter in no linear way, and then the smaller side of each product of two.
    Some cells count as variables on the log scale.
    """

    def marked(part: Expr) -> Ints:
        cells = cells_read([part])
        return np.unique(cells[is_variable[cells]])

    active = depending_on([value], lambda read: bool(is_variable[read.data].any()))
    wrong, sides = [], []
    for part in (part for part in postorder([value]) if part in active):
        moving = [arg in active for arg in part.args]
        if part.op == "ref":
            wrong.append(part.data[is_variable[part.data] & (is_log[part.data] != part.plane)])
        elif part.op in ("mul", "times") and all(moving):
            sides.append(min(map(marked, part.args), key=len))
        elif part.op == "select":
            wrong.append(marked(part.args[0]))
        elif part.op == "div":
            wrong.append(marked(part.args[1]))
        elif part.op not in ("add", "neg", "mul", "times"):
            wrong.append(marked(part))
    return join(wrong), join(sides)


class LinearForms:
    """Writes expressions as Ax + b, through any computed nodes that are linear in the cells x.

    A column of the result stands for each cell, or for its log where that is what is read, and a
    last one for b.
    """

    def __init__(self, store: Store, flow: Flow[Computed], cells: Ints) -> None:
        """All nodes of the flow that depend on the cells must be linear in them."""
        self.store, self.size = store, len(cells)
        self.one = int(store.constant(1.0))
        self._is_linear = flow.downstream(store.mask(cells))
        order = np.argsort(cells)
        self._forms = Products(
            cells[order], order, np.ones(len(cells)), np.full(len(cells), self.one)
        )
        """With a row for each cell that is known to be linear."""
        for node in (node for stage in flow.stages for node in stage.nodes):
            if len(rows := np.flatnonzero(self._is_linear[node.targets[:, 0]])):
                assert isinstance(node, Map)
                form = self.of(take(node.exprs[:1], rows)[0], node.cells[rows])
                both = Products.joined([self._forms, form.summed()])
                self._forms = both.take(np.argsort(both.row, kind="stable"))

    def _are_linear(self, cells: Ints) -> Mask:
        is_old = cells < len(self._is_linear)
        return np.asarray(is_old & self._is_linear[np.where(is_old, cells, 0)])

    def of(self, value: Expr, rows: Ints) -> Products:
        """The expression's rows get these numbers."""
        reads = [read for read in reads_in([value]) if self._are_linear(read.data).any()]
        plain = {read: read.in_plane(Plane.VALUE) if read.plane else read for read in reads}
        linear = linear_form(substitute([value], plain)[0], set(plain.values()).__contains__)
        assert linear is not None
        offset, parts = linear.offset, []
        for read in (read for read in reads if plain[read] in linear.slopes):
            slope, cells = linear.slopes[plain[read]], read.column(len(rows))
            is_linear = self._are_linear(cells)
            own, others = np.flatnonzero(is_linear), np.flatnonzero(~is_linear)
            parts.append(self._expanded(self.sum_of(take([slope], own)[0], rows[own], cells[own])))
            if len(others):
                rest = self.store.refresh(take([slope * read], others))[0]
                parts.append(self.sum_of(rest, rows[others], np.full(len(others), self.size)))
        parts.append(self.sum_of(offset, rows, np.full(len(rows), self.size)))
        return Products.joined(parts)

    def _expanded(self, slopes: Products) -> Products:
        """From a column for each linear cell to one for each variable."""
        ends = (np.searchsorted(self._forms.row, slopes.column, side) for side in ("right", "left"))
        if np.subtract(*ends).sum() > MOST_PRODUCTS:
            raise TooDense
        outer, inner = matches(self._forms.row, slopes.column)
        a, b = slopes.take(outer), self._forms.take(inner)
        factor = self.product(a.factor, b.factor)
        return Products(a.row, b.column, a.coefficient * b.coefficient, factor)

    def sum_of(self, value: Expr, row: Ints, column: Ints) -> Products:
        """The matrix with these entries, which do not depend on the variables."""
        store, parts = self.store, []
        for factor, coefficient in monomials(value).items():
            first, group = store.group_equal_rows([factor], len(row))
            cells = store.define(take([factor], first)[0], len(first))[group]
            is_fixed = store.kind[cells] == Kind.FIXED
            amount = coefficient.column(len(row)) * np.where(is_fixed, store.low[cells], 1)
            entries = Products(row, column, amount, np.where(is_fixed, self.one, cells))
            parts.append(entries.take(amount != 0))
        return Products.joined(parts)

    def product(self, *factors: Ints) -> Ints:
        """Cells with the products of these cells, of which equal ones are computed once."""
        table = np.sort([np.where(each == self.one, -1, each) for each in factors], axis=0)
        cells = np.where(table[-1] < 0, self.one, table[-1])
        if len(rows := np.flatnonzero(table[-2] >= 0)):
            first, group = group_rows(table[:, rows], len(rows))
            value = as_expr(1)
            for line in table[:, rows[first]]:
                value *= self.store.read(np.where(line < 0, self.one, line))
            cells[rows] = self.store.define(value, len(first))[group]
        return cells

    def quadratic(self, design: Products, weights: Products) -> Products:
        """The lower triangle of A'WA, for a symmetric W. The corner that is b'Wb is left out."""
        count = len(design.row)
        first, tag = group_rows([design.column, design.factor], count)
        tagged = design.row, tag, design.coefficient
        variables = design.take(design.column < self.size)
        variables = variables.take(np.argsort(variables.row, kind="stable"))
        outer, inner = matches(variables.row, weights.row)
        w, a = weights.take(outer), variables.take(inner)
        left, kind = group_rows([a.column, a.factor, w.factor], len(outer))
        i, j, total = _sparse_product((kind, w.column, a.coefficient * w.coefficient), tagged)
        i, j = left[i], first[j]
        is_lower = design.column[j] >= a.column[i]
        i, j = i[is_lower], j[is_lower]
        factor = self.product(a.factor[i], w.factor[i], design.factor[j])
        return Products(design.column[j], a.column[i], total[is_lower], factor)


_Triplets = tuple[Ints, Ints, Floats]


def _sparse_product(a: _Triplets, b: _Triplets) -> _Triplets:
    """Each matrix is its rows, columns and values."""
    inner = int(max(a[1].max(initial=0), b[0].max(initial=0))) + 1
    pairs = int(np.bincount(b[0], minlength=inner)[a[1]].sum())
    height, width = int(a[0].max(initial=0)) + 1, int(b[1].max(initial=0)) + 1
    if min(pairs, height * width) > MOST_PRODUCTS:
        raise TooDense
    if pairs > _FEW_PAIRS:
        from scipy.sparse import csr_array

        left = csr_array((a[2], a[:2]), shape=(height, inner))
        result = (left @ csr_array((b[2], b[:2]), shape=(inner, width))).tocoo()
        return result.row, result.col, result.data
    order = np.argsort(b[0], kind="stable")
    i, k = matches(b[0][order], a[1])
    rows, columns = a[0][i], b[1][order[k]]
    first, group = group_rows([rows, columns], pairs)
    return rows[first], columns[first], np.bincount(group, a[2][i] * b[2][order[k]]).astype(float)
