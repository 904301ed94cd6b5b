"""Lowers sum(h[1:t]) in a loop over t as a recursion, in time and memory linear in its length.

So too products, extremes, means and inner products, of any elementwise formula, and ranges whose
start moves and whose end stays.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from minibugs.algebra.expr import Expr, columns_in, const
from minibugs.algebra.indexing import Floats, Ints, group_rows
from minibugs.algebra.ops import times
from minibugs.algebra.running import accumulate
from minibugs.algebra.views import UNROLL, Split, View
from minibugs.catalog.arrays import lifted
from minibugs.catalog.functions import FUNCTIONS
from minibugs.graph.lookup import function_of
from minibugs.graph.special_forms import special_form
from minibugs.graph.subscripts import Subscripts
from minibugs.syntax.builder import GROUP
from minibugs.syntax.tree import Call, Expression, Range, Variable, children, walk

_REDUCTIONS = {
    ("sum", 1): "add",
    ("mean", 1): "add",
    ("inprod", 2): "add",
    ("prod", 1): "times",
    ("min", 1): "min",
    ("max", 1): "max",
}
"""By the function's name and its number of arguments."""


@dataclass
class _Formula:
    """What an elementwise formula of vectors reads."""

    lowering: Subscripts
    ranges: list[tuple[Floats, Floats]] = field(default_factory=list)
    scalars: list[Expression] = field(default_factory=list)

    def read(self, part: Expression) -> bool:
        """Gives whether it is such a formula."""
        lowering = self.lowering
        if not _has_range(part) or (isinstance(part, Call) and not _is_elementwise(lowering, part)):
            self.scalars.append(part)
            return True
        if plain := lowering.as_plain_range(part):
            self.ranges.append(lowering.ends(plain, "the end of a range"))
            return True
        if isinstance(part, Range) or (isinstance(part, Variable) and not _is_vector(part)):
            return False
        return all(map(self.read, children(part)))


def _has_range(expression: Expression) -> bool:
    return any(isinstance(part, Range) for part in walk(expression))


def _is_vector(variable: Variable) -> bool:
    has_open_slot = None in (variable.subscripts or ())
    return not has_open_slot and sum(map(_has_range, children(variable))) == 1


def _is_elementwise(lowering: Subscripts, call: Call) -> bool:
    if call.name == GROUP:
        return True
    is_function = call.name in FUNCTIONS and not special_form(call.name, lowering.context)
    return is_function and function_of(call, lowering.context)[0].is_elementwise


def running_reduction(lowering: Subscripts, call: Call) -> Expr | None:
    """None unless most rows reduce the start, or the end, of another row's vector."""
    op, formula = _REDUCTIONS.get((call.name, len(call.arguments))), _Formula(lowering)
    if op is None or lowering.scope.rows < 3 or not all(map(_has_range, call.arguments)):
        return None
    if not all(map(formula.read, call.arguments)) or not formula.ranges:
        return None
    lengths, *others = (np.maximum(b - a + 1, 0).astype(np.int64) for a, b in formula.ranges)
    if not np.ptp(lengths) or lengths.max() < 2 or any((x != lengths).any() for x in others):
        return None
    scalars = [value for each in formula.scalars if isinstance(value := lowering.value(each), Expr)]
    if len(scalars) < len(formula.scalars):
        return None
    order = np.argsort(-lengths, kind="stable")
    for end in (0, 1):
        keys = [*columns_in(scalars), *(ends[end] for ends in formula.ranges)]
        first, group = group_rows([key[order] for key in keys], len(order))
        longest, line = order[first], group[np.argsort(order)]
        if 2 * lengths[longest].sum() <= lengths.sum():
            try:
                vectors = [lowering.in_rows(longest).value(each) for each in call.arguments]
            except Split as split:
                raise Split(split.keys[line]) from None
            view = lifted(times, vectors) if len(vectors) > 1 else vectors[0]
            assert isinstance(view, View)
            total = _accumulated(op, view.take(line), lengths, is_backward=bool(end))
            return total / const(lengths) if total is not None and call.name == "mean" else total
    return None


def _accumulated(op: str, view: View, lengths: Ints, is_backward: bool) -> Expr | None:
    """The reduction of so many of each row's elements."""
    store, (cell_sets, choices, size) = view.store, view.cell_sets.shape
    # Short sums of reals stay one formula, in which a linear model shows. A count or a product
    # of discrete unknowns is the state that they are summed out by.
    if size <= UNROLL and not store.is_whole(view.cell_sets).all():
        return None
    whole = (np.full(cell_sets, size) if view.lengths is None else view.lengths).repeat(choices)
    lines = view.cell_sets.reshape(-1, size)
    if is_backward:
        lines = np.take_along_axis(lines, whole[:, None] - 1 - np.arange(size), axis=1)
    totals = accumulate(store, op, lines, whole).reshape(cell_sets, choices, -1)
    table = replace(view, cell_sets=totals, shape=(size + 1,), lengths=None)
    return table.entries(np.arange(view.rows), lengths)
