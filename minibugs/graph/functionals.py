"""`integral(F(x), a, b, tol)` and `solution(F(x), a, b, tol)`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from minibugs.algebra.expr import Expr, Facts
from minibugs.algebra.formulas import VARIABLE
from minibugs.algebra.functionals import Integral, Root
from minibugs.algebra.nodes import Link
from minibugs.algebra.ops import maximum, minimum, select
from minibugs.algebra.views import Value, reduce_groups
from minibugs.errors import ModelError
from minibugs.graph.context import located
from minibugs.graph.free_variables import formula_in, tolerance_of
from minibugs.graph.lookup import wrong_arity
from minibugs.graph.pieces import Pieces, smooth_pieces
from minibugs.graph.subscripts import Subscripts
from minibugs.graph.tracing import Tracer, closed
from minibugs.syntax.tree import Call


def _integrated(ranges: Pieces, tolerance: float) -> Expr:
    store, a, b = ranges.store, ranges.start, ranges.end
    pieces = smooth_pieces(
        Pieces(store, ranges.source, minimum(a, b), maximum(a, b), ranges.formulas)
    )
    formulas, cells = closed(store, pieces.formulas, len(pieces), [pieces.start, pieces.end])
    is_bounded = all(end.op == "const" and end.facts.finite for end in (a, b))
    routine = Integral(formulas, tolerance, is_bounded).routine()
    parts = store.call(routine, [Link(cells)], len(pieces), 1).ravel()
    total = store.read(reduce_groups(store, "add", parts, np.bincount(pieces.source)))
    return total if a.facts.high <= b.facts.low else select(a <= b, total, -total)


def _root(ranges: Pieces, _tolerance: float) -> Expr:
    store, rows = ranges.store, len(ranges)
    formulas, cells = closed(store, ranges.formulas, rows, [ranges.start, ranges.end])
    return store.read(store.call(Root(formulas).routine(), [Link(cells)], rows, 1).ravel())


_OPERATIONS: dict[str, Callable[[Pieces, float], Expr]] = {
    "integral": _integrated,
    "solution": _root,
}


def functional(lowering: Subscripts, call: Call) -> Value:
    if len(call.arguments) != 4:
        raise wrong_arity(call, [["F(x)", "a", "b", "tol"]])
    store, context, rows = lowering.store, lowering.context, lowering.scope.rows
    formula, variable = formula_in(lowering, call, 0, "F(x)")
    if variable.shape[1] > 1:
        raise ModelError("the variable of F(...) must be a single number", call.arguments[0].span)
    a, b = (store.define(lowering.scalar(x, "a limit"), rows) for x in call.arguments[1:3])
    tolerance, results = tolerance_of(lowering, call.arguments[3]), store.variables(rows, Facts())

    def define() -> None:
        tracer = Tracer(context, call, {VARIABLE: variable[:, 0]})
        tracer.require_constant(np.append(a, b), "the limits")
        ends = store.read(a), store.read(b)
        with located(call.span, call.name):
            ranges = Pieces(store, np.arange(rows), *ends, tracer.formulas(formula))
            store.assign(results, _OPERATIONS[call.name](ranges, tolerance))

    context.formulas[define] = define
    return store.read(results)
