"""Plans a sparse Cholesky factorisation: the order of the unknowns, and every row operation."""

from __future__ import annotations

import heapq
from itertools import chain
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Ints, distinct, expand, join, offsets

_DENSE = 0.7
"""Once every unknown is linked to this share of those left, they are treated as a dense matrix."""


class SymbolicCholesky(NamedTuple):
    """Column j holds its diagonal entry, those below, and last its entry of the right-hand side."""

    order: Ints
    column_starts: Ints
    row: Ints
    """Each entry's row, in the new order. The right-hand side is row n."""
    operation_starts: Ints
    operations: Ints
    """Lines of (target, factor, source, length): entries from `target` on lose a multiple of
    those from `source` on. The multiple is entry `factor` over the column's diagonal."""

    @property
    def column(self) -> Ints:
        return expand(np.diff(self.column_starts))[0]

    def entry(self, rows: Ints, columns: Ints) -> Ints:
        size = len(self.order) + 1
        return np.searchsorted(self.column * size + self.row, columns * size + rows)


def symbolic_cholesky(
    size: int, rows: Ints, columns: Ints, most_work: float
) -> SymbolicCholesky | None:
    """For a symmetric matrix with entries at these places, and at their mirror images.

    Gives None if the factor would take more multiplications than allowed.
    """
    first, below, work = _by_least_degree(size, rows, columns, most_work)
    dense = size - len(first)
    if work + dense**3 / 6 > most_work:
        return None
    order = join([np.array(first, np.int64), np.setdiff1d(np.arange(size), first)])
    counts = np.array([len(each) for each in below], np.int64)
    column = expand(counts)[0]
    row: Ints = np.argsort(order)[np.fromiter(chain.from_iterable(below), np.int64)]

    # A few more zeros make each row operation on the dense part one long run.
    in_dense = np.bincount(column[row >= len(first)], minlength=len(first))
    is_filled = (in_dense == counts) & (counts > 3) & (3 * counts >= dense)
    filled = join([np.flatnonzero(is_filled), np.arange(len(first), size)])
    which, step = expand(size - np.maximum(filled, len(first)))
    every = np.arange(size)
    column = join([column, filled[which], every, every])
    row = join([row, size - 1 - step, every, np.full(size, size)])
    column, row = np.divmod(distinct(column * (size + 1) + row), size + 1)
    return _with_operations(SymbolicCholesky(order, offsets(np.bincount(column)), row, row, row))


def _by_least_degree(
    size: int, rows: Ints, columns: Ints, most_work: float
) -> tuple[list[int], list[set[int]], float]:
    """The unknowns to eliminate before the dense part, the neighbours of each, and the work."""
    neighbours: list[set[int]] = [set() for _ in range(size)]
    for a, b in zip(rows.tolist(), columns.tolist(), strict=True):
        if a != b:
            neighbours[a].add(b)
            neighbours[b].add(a)
    heap = [(len(near), vertex) for vertex, near in enumerate(neighbours)]
    heapq.heapify(heap)
    order: list[int] = []
    is_done, work = [False] * size, 0.0
    while heap:
        degree, vertex = heapq.heappop(heap)
        if is_done[vertex] or degree != len(neighbours[vertex]):
            continue
        if degree >= _DENSE * (size - len(order) - 1) or work > most_work:
            break
        is_done[vertex], work = True, work + degree * degree / 2
        order.append(vertex)
        for other in neighbours[vertex]:
            neighbours[other] |= neighbours[vertex]
            neighbours[other] -= {vertex, other}
            heapq.heappush(heap, (len(neighbours[other]), other))
    return order, [neighbours[vertex] for vertex in order], work


def _with_operations(plan: SymbolicCholesky) -> SymbolicCholesky:
    """Consecutive rows of a column are consecutive in each column that it changes, too."""
    row, column, size = plan.row, plan.column, len(plan.order)
    is_first = np.diff(row, prepend=size) != 1
    run, run_starts = np.cumsum(is_first) - 1, np.append(np.flatnonzero(is_first), len(row))
    factors = np.flatnonzero((row > column) & (row < size))
    which, step = expand(run[plan.column_starts[column[factors] + 1] - 1] - run[factors] + 1)
    factor = factors[which]
    source = np.maximum(run_starts[run[factor] + step], factor)
    length = run_starts[run[factor] + step + 1] - source
    target = plan.entry(row[source], row[factor])
    first = np.flatnonzero((step == 0) | (target != np.roll(target + length, 1)))
    length = np.diff(offsets(length)[np.append(first, len(length))])
    operations = np.column_stack([target[first], factor[first], source[first], length])
    starts = offsets(np.bincount(column[factor[first]], minlength=size))
    return plan._replace(operation_starts=starts, operations=operations)
