"""Orders a kernel's rows into vectors so that as few of its accesses as possible are scattered."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import OPS, postorder
from minibugs.algebra.indexing import Ints, Mask, offsets
from minibugs.codegen.kernels import Kernel

_GATHER, _SCATTER = 3.0, 8.0
"""The rough costs, for each lane, of a read and of a write whose cells are not adjacent."""
_WELL_FILLED = 0.85
"""With that share of the lanes in use and nothing scattered, no other order could gain much."""
_MOST_ORDERS = 4
"""Orders of the rows that are tried. Each takes a sort."""
_MANY_ROWS = 200
"""Wider tiles take longer to compile, which only many rows repay."""
_SMALL_BODY = 600
"""In operations. A larger body has enough independent work in one vector."""


class Access(Enum):
    """Where the cells of a column lie, within every tile."""

    SAME = auto()
    RUN = auto()
    SCATTERED = auto()


class AccessedColumn(NamedTuple):
    cells: Ints
    penalty: float
    """What it costs for each lane if it is scattered."""


class Tiling(NamedTuple):
    """An order of a kernel's rows in tiles, each of which fills the lanes of one vector."""

    rows: Ints
    """The row in each lane of each tile. Unused lanes repeat the tile's first row."""
    used: Ints
    """How many lanes each tile uses."""
    starts: Ints
    """The first tile of each segment, and the number of tiles."""

    @property
    def lanes(self) -> int:
        return int(self.rows.shape[1])

    @property
    def mask(self) -> Mask:
        return np.asarray(np.arange(self.lanes) < self.used[:, None])

    def access(self, cells: Ints) -> Access:
        steps = cells[self.rows] - cells[self.rows[:, :1]]
        if not steps.any():
            return Access.SAME
        return (
            Access.RUN if (steps == np.arange(self.lanes) * self.mask).all() else Access.SCATTERED
        )


def tiling_of(kernel: Kernel, segments: int, lanes: int) -> Tiling:
    """For a processor with so many lanes."""
    parts, targets = postorder(kernel.exprs), [write.target for write in kernel.writes]
    columns = [AccessedColumn(p.data, _GATHER) for p in parts if p.op == "ref" and p.varies]
    columns += [AccessedColumn(t.data, _SCATTER) for t in targets if t.op == "ref" and t.varies]
    segment = np.zeros(kernel.rows, np.int64) if kernel.segment is None else kernel.segment
    work = 4 + sum(min(OPS[part.op].cost, 60) for part in parts if part.varies and part.op in OPS)
    return _cheapest(columns, segment, segments, work, lanes)


def _cheapest(
    columns: Sequence[AccessedColumn], segment: Ints, segments: int, work: float, lanes: int
) -> Tiling:
    """The cheapest of a few orders, for a body that costs `work`. It may have one lane."""
    plain = np.argsort(segment, kind="stable")
    best = _tiling(plain, np.ones(len(plain), bool), segment, segments, 1)
    least = len(plain) * (work + 2 * len(columns))
    if len(plain) == 1:
        return best
    patterns = _distinct_patterns(columns)
    # Two vectors at once hide each other's latency, if the body leaves them enough registers.
    is_roomy = len(plain) > _MANY_ROWS and work < _SMALL_BODY
    for order, breaks in _orders(patterns, segment, plain):
        breaks = np.append(True, breaks | (np.diff(segment[order]) != 0))
        runs = np.diff(np.flatnonzero(np.append(breaks, True)))
        costs = {
            width: int((-(-runs // width)).sum()) * (work * overhead + 2 * len(columns))
            for width, overhead in [(lanes, 1.5), (2 * lanes, 2.4)][: 1 + is_roomy]
        }
        width = min(costs, key=costs.__getitem__)
        if costs[width] < least:
            tiling = _tiling(order, breaks, segment, segments, width)
            scattered = [p.penalty for p in patterns if tiling.access(p.cells) is Access.SCATTERED]
            if (cost := costs[width] + tiling.rows.size * sum(scattered)) < least:
                best, least = tiling, cost
            if not scattered and len(plain) >= _WELL_FILLED * tiling.rows.size:
                break
    return best


def _distinct_patterns(columns: Sequence[AccessedColumn]) -> list[AccessedColumn]:
    """Columns that differ by a constant behave alike. The costliest patterns come first."""
    patterns: dict[bytes, AccessedColumn] = {}
    for cells, penalty in columns:
        key = (cells - cells[0]).tobytes()
        patterns[key] = AccessedColumn(
            cells, penalty + (patterns[key].penalty if key in patterns else 0)
        )
    return sorted(patterns.values(), key=lambda pattern: -pattern.penalty)


def _orders(
    patterns: Sequence[AccessedColumn], segment: Ints, plain: Ints
) -> Iterator[tuple[Ints, Mask]]:
    """Orders of the rows, each with the places after which a new tile must start."""
    yield plain, np.zeros(len(plain) - 1, bool)
    for cells, _ in patterns[:_MOST_ORDERS]:
        key = segment.astype(np.int64) * 2**31 + cells
        order = np.argsort(key, kind="stable")
        changes = np.diff(key[order]) != 0
        yield order, changes
        positions = np.arange(len(order))
        repeat = positions - np.maximum.accumulate(positions * np.append(True, changes))
        order = order[np.lexsort((repeat, segment[order]))]
        yield order, np.diff(cells[order]) != 1


def _tiling(order: Ints, breaks: Mask, segment: Ints, segments: int, lanes: int) -> Tiling:
    positions = np.arange(len(order))
    lane = (positions - np.maximum.accumulate(positions * breaks)) % lanes
    first = np.flatnonzero(lane == 0)
    rows = np.repeat(order[first, None].astype(np.int32), lanes, axis=1)
    rows[np.cumsum(lane == 0) - 1, lane] = order
    starts = offsets(np.bincount(segment[order[first]], minlength=segments))
    return Tiling(rows, np.diff(np.append(first, len(order))), starts)
