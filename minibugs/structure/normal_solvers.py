"""Computed nodes that solve a normal block: x = Q^-1 h + L'^-1 D^(-1/2) z, where Q = LDL'.

With z = 0 that is the mean, and with standard normal z a draw.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import ZERO, Expr, const, take
from minibugs.algebra.flow import connected_labels
from minibugs.algebra.indexing import Floats, Ints, expand, group_rows, offsets, split_rows
from minibugs.algebra.nodes import Link, Term
from minibugs.algebra.ops import log, sqrt
from minibugs.algebra.routines import Routine
from minibugs.algebra.sparse_cholesky import symbolic_cholesky
from minibugs.algebra.sparse_normal import SparseNormal
from minibugs.algebra.store import Store
from minibugs.algebra.views import UNROLL, reduce_groups
from minibugs.structure.gaussian import GaussianBlock

LARGEST_GROUP = 12
"""Of unknowns that are eliminated by expressions. Each takes two loops of code."""
MOST_WORK = 5e6
"""Multiplications of a sparse factorisation, beyond a few for each unknown: about a millisecond."""


class NormalSolution(NamedTuple):
    """Cells with x and with the diagonal of D, in the order of the block's cells."""

    values: Ints
    pivots: Ints


class SparseSolver:
    """One call of a routine, for any pattern of Q."""

    def __init__(self, store: Store, inputs: Ints, normal: SparseNormal) -> None:
        self.store, self.inputs, self.normal, self.cost = store, inputs, normal, normal.cost

    def solve(self, z: Ints) -> NormalSolution:
        return self._call(self.normal.solving(), z)

    def standardise(self, x: Ints) -> Ints:
        """The z that gives this x."""
        return self._call(self.normal.standardising(), x).values

    def _call(self, routine: Routine, given: Ints) -> NormalSolution:
        order = self.normal.plan.order
        links = [Link(self.inputs[None]), Link(given[None, order])]
        results = self.store.call(routine, links, 1, 2 * len(order))
        return NormalSolution(*results.reshape(2, -1)[:, np.argsort(order)])


def _sparse_solver(store: Store, block: GaussianBlock, most_work: float) -> SparseSolver | None:
    """None if the factor would be too dense to be worth it."""
    size, entries, precision = len(block.cells), block.entries, block.precision
    first, _ = group_rows([precision.row, precision.column], len(precision.row))
    plan = symbolic_cholesky(
        size, precision.row[first], precision.column[first], most_work + 100 * size
    )
    if plan is None:
        return None
    entries = entries.take(np.argsort(entries.factor, kind="stable"))
    inputs, counts = np.unique(entries.factor, return_counts=True)
    position = np.append(np.argsort(plan.order), size)
    ends = position[entries.row], position[entries.column]
    place = plan.entry(np.maximum(*ends), np.minimum(*ends))
    normal = SparseNormal(plan, offsets(counts), place, entries.coefficient)
    return SparseSolver(store, inputs, normal)


class GroupSolver:
    """The solver for many small independent groups, such as each person's factor scores.

    Each step of the elimination is an expression with a row for each entry of each group. So it is
    vectorised, and groups with equal matrices share the work.
    """

    def __init__(self, store: Store, block: GaussianBlock, group: Ints) -> None:
        self.store, self.block, self.group = store, block, group
        sizes = np.bincount(group)
        self.place = np.empty(len(group), np.int64)
        self.place[np.argsort(group, kind="stable")] = expand(sizes)[1]
        self.side, self.count = int(sizes.max()), len(sizes)
        self.cost = float(len(block.entries.row) + (sizes**3).sum() / 3 + 20 * len(group))

    def solve(self, z: Ints) -> NormalSolution:
        store, x = self.store, np.full((self.side, self.count), ZERO)
        for step in reversed(range(self.side)):
            own, mean, pivot = self._given_later(step, x)
            value = mean + store.read(z[own]) * sqrt(1 / pivot)
            x[step, self.group[own]] = store.define(value, len(own), stored=True)
        pivots = self._factors[self.place, self.place, self.group]
        return NormalSolution(x[self.place, self.group], pivots)

    def standardise(self, x: Ints) -> Ints:
        """The z that gives this x."""
        store, table, z = self.store, np.full((self.side, self.count), ZERO), np.empty_like(x)
        table[self.place, self.group] = x
        for step in range(self.side):
            own, mean, pivot = self._given_later(step, table)
            z[own] = store.define((store.read(x[own]) - mean) * sqrt(pivot), len(own))
        return z

    def _given_later(self, step: int, x: Ints) -> tuple[Ints, Expr, Expr]:
        """One unknown of each group, with its mean and precision given the later ones."""
        own = np.flatnonzero(self.place == step)
        pivot, *links, shift = map(self.store.read, self._factors[step:, step, self.group[own]])
        later = map(self.store.read, x[step + 1 :, self.group[own]])
        known = add_up([link * value for link, value in zip(links, later, strict=True)])
        return own, -(shift + known) * (1 / pivot), pivot

    @cached_property
    def _factors(self) -> Ints:
        table = self._entries()
        for step in range(self.side):
            self._eliminate(table, step)
        return table

    def _entries(self) -> Ints:
        """A cell for each row, column and group. The last row is -h."""
        store, (row, column, coefficient, factor) = self.store, self.block.entries
        table = np.full((self.side + 1, self.side, self.count), ZERO)
        place = np.append(self.place, self.side)
        key = np.ravel_multi_index((place[row], place[column], self.group[column]), table.shape)
        order = np.lexsort((factor, key))
        keys, lengths = np.unique(key, return_counts=True)
        starts, is_shift = offsets(lengths), keys >= self.side**2 * self.count
        for alike in split_rows(2 * np.ceil(np.log2(lengths)).astype(int) + is_shift):
            slots = np.arange(lengths[alike].max())[:, None]
            terms = order[starts[alike] + np.minimum(slots, lengths[alike] - 1)]
            amounts = np.where(slots < lengths[alike], coefficient[terms], 0)
            table.flat[keys[alike]] = _sums(store, amounts, factor[terms])
        return table

    def _eliminate(self, table: Ints, step: int) -> None:
        is_linked = table[:, step] != ZERO
        is_linked[: step + 1] = False
        is_lower = np.tri(self.side + 1, self.side, dtype=bool)[:, :, None]
        i, j, group = np.nonzero(is_linked[:, None] & is_linked[:-1] & is_lower)
        if len(group):
            cells = table[i, j, group], *(table[k, step, group] for k in (i, j, step))
            old, a, b, pivot = map(self.store.read, cells)
            table[i, j, group] = _shared(self.store, old - a * b / pivot, len(group))


def _sums(store: Store, amounts: Floats, factors: Ints) -> Ints:
    """Cells with the sum down each column, of the amounts times the values of the factors."""
    longest, count = amounts.shape
    if longest <= UNROLL:
        terms = [store.read(cells) * const(x) for x, cells in zip(amounts, factors, strict=True)]
        return _shared(store, add_up(terms), count)
    cells = store.define(store.read(factors.T.ravel()) * const(amounts.T.ravel()), amounts.size)
    return reduce_groups(store, "add", cells, np.full(count, longest))


def _shared(store: Store, value: Expr, rows: int) -> Ints:
    """Cells that hold the expression, with one for all the rows in which it is the same."""
    first, group = store.group_equal_rows([value], rows)
    first, group = np.sort(first), np.argsort(np.argsort(first))[group]
    return store.define(take([value], first)[0], len(first), stored=True)[group]


def group_solver(store: Store, block: GaussianBlock) -> GroupSolver | None:
    """None unless the groups are small, and many beside their size."""
    precision = block.precision
    labels = connected_labels(len(block.cells), precision.row, precision.column)
    _, group, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    is_suited = sizes.max() <= LARGEST_GROUP and len(sizes) >= 2 * sizes.max() - 1
    return GroupSolver(store, block, group) if is_suited else None


Solver = SparseSolver | GroupSolver


def solver_for(store: Store, block: GaussianBlock, most_work: float = MOST_WORK) -> Solver | None:
    return group_solver(store, block) or _sparse_solver(store, block, most_work)


def log_volume(store: Store, pivots: Ints) -> Term:
    """Minus half the log determinant of Q."""
    pivots, counts = np.unique(pivots, return_counts=True)
    return Term(len(pivots), log(store.read(pivots)) * const(-0.5 * counts))
