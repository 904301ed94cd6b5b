"""Subscripts on an array that has no name in the graph: a result, or a definition's own."""

from __future__ import annotations

import math

import numpy as np

from minibugs.algebra.expr import ZERO, Expr, as_expr
from minibugs.algebra.indexing import Ints, group_rows
from minibugs.algebra.ops import floor, is_whole, maximum, minimum, select
from minibugs.algebra.views import Value, View
from minibugs.catalog.arrays import lifted
from minibugs.catalog.distribution import describe_shape, squeezed
from minibugs.errors import ModelError
from minibugs.graph.model import show
from minibugs.graph.scope import (
    Random,
    SelectedCells,
    Slot,
    VectorSubscript,
    numbers_of,
    select_cells,
)
from minibugs.graph.subscripts import Subscripts
from minibugs.syntax.builder import WHOLE_EXTENT
from minibugs.syntax.tree import Call, Variable, names_in

_FIRST = ZERO + 1
"""Positions are counted from here, so that none is taken for padding."""


def subscripted_result(lowering: Subscripts, call: Call) -> Value:
    """As in (A %*% b)[1, 1]."""
    base, *slots = call.arguments
    subscripts = tuple(None if x[0] == WHOLE_EXTENT else x for x in slots)
    return sliced(lowering, lowering.array(base), Variable(base.span.text, subscripts, call.span))


def sliced(lowering: Subscripts, view: View, variable: Variable, free: str | None = None) -> Value:
    """A random subscript that is out of range gives NaN. So does one that reads the `free` name."""
    selection, valid = selection_in(lowering, view, variable, free)
    part = View(view.store, *selection)
    value = part if selection.shape else part.item(0)
    if valid.equals(1):
        return value
    return lifted(lambda x, is_valid: select(is_valid, x, math.nan), [value, valid])


def selection_in(
    lowering: Subscripts, view: View, variable: Variable, free: str | None = None
) -> tuple[SelectedCells, Expr]:
    """The cells, and whether the subscripts are in range."""
    shape, rows = _shape_for(view, variable), lowering.scope.rows
    slots: list[Slot] = []
    valid = as_expr(1)
    for subscript, extent in zip(variable.subscripts or (), shape, strict=True):
        if subscript is None:
            slots.append(VectorSubscript.whole(extent, rows))
            continue
        slot = lowering.subscript(subscript)
        if isinstance(slot, np.ndarray) and free in names_in([subscript]):
            valid &= lowering.scalar(subscript, "") >= 1
            valid &= lowering.scalar(subscript, "") <= extent
            slot = np.clip(slot, 1, extent)
        if isinstance(slot, View):
            hint = "pick the elements one at a time, in a loop"
            raise ModelError("a random vector cannot be a subscript here", subscript.span, hint)
        if isinstance(slot, Expr):
            is_inside = is_whole(slot) & (slot > 0.5) & (slot < extent + 0.5)
            nearest = floor(select(is_inside, slot, 1) + 0.5)
            slots.append(Random(minimum(maximum(nearest, 1), extent), extent))
            valid &= is_inside
            continue
        numbers = numbers_of(slot)
        for number in numbers[(numbers < 1) | (numbers > extent)][:1]:
            raise ModelError(
                f"this subscript of {variable.name} must run from 1 to {extent}, "
                f"but it can be {show(number)}",
                subscript.span,
            )
        slots.append(slot)
    numbered = np.arange(view.size, dtype=np.int32).reshape(shape, order="F") + _FIRST
    chosen = select_cells(numbered, slots, rows, variable.span)
    view = view.static().by_column()
    first, which = group_rows([chosen.which, view.which], rows)
    positions: Ints = chosen.cell_sets[chosen.which[first]]
    cells = view.cell_sets[view.which[first, None, None], 0, np.maximum(positions - _FIRST, 0)]
    lengths = None if chosen.lengths is None else chosen.lengths[chosen.which[first]]
    cell_sets = np.where(positions == ZERO, ZERO, cells)
    return SelectedCells(cell_sets, which, chosen.shape, chosen.choice, lengths), valid


def _shape_for(view: View, variable: Variable) -> tuple[int, ...]:
    """With as many extents as there are subscripts. A vector counts as a column."""
    rank, extents = len(variable.subscripts or ()), squeezed(view.shape)
    if rank == len(view.shape):
        return view.shape
    if len(extents) > rank:
        raise ModelError(
            f"{variable.name} is {describe_shape(view.shape)}, "
            f"so it takes {len(extents)} subscripts, not {rank}",
            variable.span,
        )
    return (*extents, *[1] * (rank - len(extents)))
