"""Joins plates whose expressions differ only in their leaves."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from minibugs.algebra.expr import OPS, Expr, Facts, apply, const, postorder, ref
from minibugs.algebra.store import Store


def _skeleton(roots: Sequence[Expr]) -> list[tuple[Expr, tuple[int, ...]]]:
    """The parts in order, each with the places of its arguments. Each use of a constant counts."""
    place: dict[Expr, int] = {}
    parts: list[tuple[Expr, tuple[int, ...]]] = []

    def placed(part: Expr) -> int:
        if part.is_constant:
            parts.append((part, ()))
            return len(parts) - 1
        return place[part]

    for part in postorder(roots):
        if not part.is_constant:
            arguments = tuple(map(placed, part.args))
            place[part] = len(parts)
            parts.append((part, arguments))
    results = tuple(map(placed, roots))
    return [*parts, (const(0), results)]


def template(roots: Sequence[Expr]) -> Hashable:
    """Equal for expressions that can be stacked."""
    return tuple(
        (part.op, part.plane, part.data.shape[1:], arguments)
        for part, arguments in _skeleton(roots)
    )


def stacked(store: Store, plates: Sequence[tuple[Sequence[Expr], int]]) -> list[Expr]:
    """The expressions over the rows of all the plates, which are given with their row counts."""
    skeletons = [_skeleton(roots) for roots, _ in plates]
    counts = [rows for _, rows in plates]
    built: list[Expr] = []
    for steps in zip(*(skeleton[:-1] for skeleton in skeletons), strict=True):
        (first, places), parts = steps[0], [part for part, _ in steps]
        args = [built[place] for place in places]
        if first.op in OPS:
            built.append(apply(first.op, *args))
        elif first.op == "pick":
            starts = np.cumsum([0] + [len(part.data) for part in parts[:-1]]).repeat(counts)
            cell_sets = np.concatenate([part.data for part in parts])
            chosen = store.pick(cell_sets, args[0] + const(starts), args[1])
            built.append(chosen.in_plane(first.plane) if first.plane else chosen)
        else:
            column = np.concatenate([p.column(n) for p, n in zip(parts, counts, strict=True)])
            facts = Facts() if first.plane or first.is_constant else store.facts(column)
            built.append(const(column) if first.is_constant else ref(column, facts, first.plane))
    return [built[place] for place in skeletons[0][-1][1]]
