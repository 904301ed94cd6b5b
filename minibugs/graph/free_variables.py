"""Formulas of a free variable, as in `H(s[i]) <- exp(a + b * s[i])`, at any values of it.

The variable is a placeholder while the graph is built. Whoever uses the formula gets copies of it
with numbers in that place.
"""

from __future__ import annotations

import numpy as np

from minibugs.algebra.calculus import depending_on
from minibugs.algebra.expr import OPS, Expr, Facts, const, reads_in, substitute, take
from minibugs.algebra.indexing import Floats
from minibugs.algebra.inline import inline
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.algebra.views import View
from minibugs.catalog.hazards import SHARES
from minibugs.errors import ModelError
from minibugs.graph.subscripts import Subscripts
from minibugs.syntax.tree import Call


def hazard_heights(lowering: Subscripts, call: Call) -> View:
    """The arguments are the formula's node, its variable, and the observed time."""
    formula, variable, time = (lowering.scalar(x, "this") for x in call.arguments)
    if not time.is_constant:
        hint = "give a censored time as it is, with 0 for its event"
        raise ModelError(
            "a time with a hazard formula must be in the data", call.arguments[2].span, hint
        )
    points = time.column(lowering.scope.rows)[:, None] * SHARES
    return formula_at(lowering, formula, variable, points, call)


def formula_at(
    lowering: Subscripts, formula: Expr, variable: Expr, points: Floats, call: Call
) -> View:
    """The formula of each row at that row's points. It must be smooth in the variable."""
    store, (rows, count) = lowering.store, points.shape
    results = store.variables(points.size, Facts()).reshape(points.shape)

    def finish() -> None:
        for part, (value, free) in inline(store, [formula, variable], rows):
            flow = schedule(store, cells_read([value]))
            moving = flow.downstream(store.mask(cells_read([free])))
            is_hidden = any(
                moving[read.data].any() for read in reads_in([value]) if read is not free
            )
            active = depending_on([value], lambda read, free=free: read is free)  # type: ignore[misc]
            if is_hidden or any(each.op in OPS and OPS[each.op].jumps for each in active):
                raise ModelError(
                    f"{call.span.text} must be a smooth formula of {call.arguments[1].span.text}",
                    call.span,
                    "write it without steps and long sums; for a hazard in pieces, use dpois",
                )
            value, free = take([value, free], np.arange(len(part)).repeat(count))
            (at_points,) = substitute([value], {free: const(points[part].ravel())})
            store.assign(results[part].ravel(), at_points)

    lowering.context.postponed.append(finish)
    return View.of(store, results)
