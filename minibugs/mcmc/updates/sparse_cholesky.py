"""Plans a sparse Cholesky factorisation: the order of the unknowns, and every row operation."""

from __future__ import annotations

import heapq
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Ints, expand, offsets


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

    def entry(self, rows: Ints, columns: Ints) -> Ints:
        size = len(self.order) + 1
        keys = np.repeat(np.arange(size - 1), np.diff(self.column_starts)) * size + self.row
        return np.searchsorted(keys, columns * size + rows)


def symbolic_cholesky(
    size: int, rows: Ints, columns: Ints, most_work: float
) -> SymbolicCholesky | None:
    """By least degree. Gives None if the factor would take more multiplications than allowed."""
    neighbours: list[set[int]] = [set() for _ in range(size)]
    for a, b in zip(rows.tolist(), columns.tolist(), strict=True):
        if a != b:
            neighbours[a].add(b)
    heap = [(len(near), vertex) for vertex, near in enumerate(neighbours)]
    heapq.heapify(heap)
    order: list[int] = []
    position, work = np.full(size, -1), 0.0
    while heap:
        degree, vertex = heapq.heappop(heap)
        if position[vertex] >= 0 or degree != len(neighbours[vertex]):
            continue
        if degree >= 0.7 * (size - len(order) - 1) or work > most_work:
            break
        position[vertex], work = len(order), work + degree * degree / 2
        order.append(vertex)
        for other in neighbours[vertex]:
            neighbours[other] |= neighbours[vertex]
            neighbours[other] -= {vertex, other}
            heapq.heappush(heap, (len(neighbours[other]), other))
    dense = np.flatnonzero(position < 0)
    if work + len(dense) ** 3 / 6 > most_work:
        return None
    position[dense] = tail = np.arange(len(order), size)
    patterns = []
    for j, vertex in enumerate(order):
        below = np.sort(position[list(neighbours[vertex])])
        if len(below) > 3 and below[0] >= len(order) and 3 * len(below) >= len(tail):
            below = tail  # a few more zeros make each row operation one long run
        patterns.append(np.concatenate([[j], below, [size]]))
    patterns += [np.arange(j, size + 1) for j in tail]
    lengths = np.array([len(pattern) for pattern in patterns])
    plan = SymbolicCholesky(
        np.argsort(position),
        offsets(lengths),
        np.concatenate(patterns).astype(np.int64),
        tail,
        tail,
    )
    return _with_operations(plan, lengths)


def _with_operations(plan: SymbolicCholesky, lengths: Ints) -> SymbolicCholesky:
    column, slot = expand(lengths)
    factor = np.flatnonzero((slot > 0) & (slot < lengths[column] - 1))
    which, step = expand(plan.column_starts[column[factor] + 1] - factor)
    source = factor[which] + step
    target = plan.entry(plan.row[source], plan.row[factor[which]])
    first = np.flatnonzero((step == 0) | (np.diff(target, prepend=-1) != 1))
    runs = np.column_stack(
        [target[first], factor[which[first]], source[first], np.diff(first, append=len(source))]
    )
    starts = offsets(np.bincount(column[source[first]], minlength=len(lengths)))
    return plan._replace(operation_starts=starts, operations=runs)
