"""Moves costly parts of an expression that repeat from row to row into nodes of their own."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minibugs.algebra.expr import OPS, Expr, postorder, substitute, take
from minibugs.algebra.indexing import Ints, group_rows
from minibugs.algebra.store import Store

_WORTH_A_READ = 12
"""In operations. A cheaper part is as quick to compute again as to fetch."""
_LEAST_SAVING = 2000
"""In operations over all rows. Less does not repay compiling another loop."""
_REPEATS = 3
"""Rows to each distinct value, below which computing it once saves too little."""


def hoisted(store: Store, exprs: Sequence[Expr], rows: int) -> list[Expr]:
    leaves: dict[Expr, frozenset[Expr]] = {}
    cost: dict[Expr, float] = {}
    for part in postorder(exprs):
        op = OPS.get(part.op)
        own = frozenset([part] if part.data.ndim == 1 or (op and op.random) else [])
        leaves[part] = own.union(*(leaves[arg] for arg in part.args))
        alone = op.cost if op else _WORTH_A_READ if part.op == "pick" else 0
        cost[part] = min(1e9, alone + sum(cost[arg] for arg in part.args)) if part.varies else 0
    groups: dict[frozenset[Expr], tuple[Ints, Ints] | None] = {}

    def repeats(columns: frozenset[Expr]) -> tuple[Ints, Ints] | None:
        if columns not in groups:
            groups[columns] = None
            singles_repeat = len(columns) == 1 or all(
                repeats(frozenset([leaf])) for leaf in columns
            )
            if all(leaf.data.ndim == 1 for leaf in columns) and singles_repeat:
                first, group = group_rows([leaf.data for leaf in columns], rows)
                if _REPEATS * len(first) <= rows:
                    order = np.argsort(first)  # the same whatever the order of the set
                    groups[columns] = first[order], np.argsort(order)[group]
        return groups[columns]

    replacements, pending, seen = {}, list(exprs), set()
    while pending:
        part = pending.pop()
        if part in seen or cost[part] < _WORTH_A_READ or cost[part] * rows < _LEAST_SAVING:
            continue
        seen.add(part)
        # A part that reads no cell by row is cheap until a scattered read replaces it.
        gathers = cost[part] > 5 * _WORTH_A_READ or any(leaf.op == "ref" for leaf in leaves[part])
        if gathers and (found := repeats(leaves[part])):
            first, group = found
            replacements[part] = store.read(
                store.define(take([part], first)[0], len(first), stored=True)[group]
            )
        else:
            pending += part.args
    return substitute(exprs, replacements)
