"""Keeps the costly parts of a node's derivatives from the forward pass, for the backward one.

A value and its derivatives share most of their work, such as the exponentials of a log-sum-exp.
Storing what the backward pass needs of it saves doing that work twice (Griewank and Walther 2008).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minibugs.algebra.calculus import depending_on
from minibugs.algebra.expr import PLANES, UNBOUNDED, Expr, cost_of, ref, substitute
from minibugs.algebra.indexing import Ints
from minibugs.algebra.store import Store
from minibugs.codegen.kernels import Kernel, Write
from minibugs.codegen.tiling import tiling_of
from minibugs.jit.engine import host_lanes

_CHEAP = 3
"""In operations. So much, as in a product of two reads, is as quick to compute as to fetch."""
_COLUMN_COST, _LEAST_SAVING = 6, 15
"""In operations for each row: to store and fetch one part, and what must be saved beyond that."""


def taped(
    store: Store, forward: Kernel, forms: Sequence[list[Write]]
) -> tuple[Kernel, list[Write]]:
    """A node's kernel and the writes of its backward pass, with a tape if that pays.

    The `forms` of those writes are equivalent. The first is the cheapest with no tape.
    """
    parts, writes = min(((_kept_parts(form), form) for form in forms), key=lambda p: len(p[0]))
    if not parts or cost_of(forward.exprs) - _COLUMN_COST * len(parts) < _LEAST_SAVING:
        return forward, forms[0]
    places = _places(forward)
    tape = {
        part: ref(store.variables(places.max() + 1, UNBOUNDED)[places], part.facts._replace(logs=0))
        for part in parts
    }
    recording = [Write(cells, part) for part, cells in tape.items()]
    values = substitute([write.value for write in writes], tape)
    return (
        Kernel(forward.rows, [*forward.writes, *recording], forward.segment),
        [write._replace(value=value) for write, value in zip(writes, values, strict=True)],
    )


def _kept_parts(writes: Sequence[Write]) -> list[Expr]:
    """The largest parts that read no derivative, and so can be known in the forward pass."""
    values = [write.value for write in writes]
    later = depending_on(values, lambda read: read.plane >= PLANES)
    found, pending, seen = [], values[::-1], set()
    while pending:
        if (part := pending.pop()) in seen:
            continue
        seen.add(part)
        if part in later:
            pending += part.args
        elif part.varies and cost_of([part]) > _CHEAP:
            found.append(part)
    return found


def _places(kernel: Kernel) -> Ints:
    """Of each row in a column of the tape. The rows of a tile lie together, with a gap after them,
    so that both passes find that order and use whole vectors."""
    segments = 1 if kernel.segment is None else int(kernel.segment.max()) + 1
    tiling = tiling_of(kernel, segments, host_lanes())
    if tiling.lanes == 1:
        return np.arange(kernel.rows)
    places, tiles = np.empty(kernel.rows, np.int64), np.nonzero(tiling.mask)[0]
    places[tiling.rows[tiling.mask]] = np.arange(kernel.rows) + tiles
    return places
