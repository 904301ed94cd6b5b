"""Running sums, products and extremes, as recursions: S[t] = S[t - 1] + x[t]."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import Facts, apply
from minibugs.algebra.indexing import Ints
from minibugs.algebra.nodes import Map
from minibugs.algebra.store import Kind, Store

_OPERATIONS: dict[str, tuple[np.ufunc, float]] = {
    "add": (np.add, 0.0),
    "times": (np.multiply, 1.0),
    "min": (np.minimum, np.inf),
    "max": (np.maximum, -np.inf),
}
"""Each operation in NumPy, and its result for no elements."""


def accumulate(store: Store, op: str, lines: Ints, lengths: Ints) -> Ints:
    """Cells whose element [k, n] is the reduction of the first n of line k, up to its length."""
    function, neutral = _OPERATIONS[op]
    totals = np.full((len(lines), lines.shape[1] + 1), store.constant(neutral), np.int32)
    totals[:, 1], position = lines[:, 0], np.arange(lines.shape[1])[:, None]
    position, line = np.nonzero((position > 0) & (position < lengths))
    cells = totals[line, position + 1] = store.variables(len(line), Facts())
    with np.errstate(all="ignore"):
        fixed = np.where(store.kind[lines] == Kind.FIXED, store.low[lines], np.nan)
        known = function.accumulate(fixed, axis=1)[line, position]
    is_open = np.isnan(known)
    store.fix(cells[~is_open], known[~is_open])
    if is_open.any():
        line, position = line[is_open], position[is_open]
        step = apply(op, store.read(totals[line, position]), store.read(lines[line, position]))
        facts = Facts(whole=bool(store.is_whole(lines[line, position]).all()))
        store.add(Map(cells[is_open], (step,), stored=True), facts)
    return totals
