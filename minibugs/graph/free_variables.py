"""The arguments of a call that takes a formula, as in `H(s[i]) <- exp(a + b * s[i])`."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.calculus import depending_on
from minibugs.algebra.expr import OPS, Facts, const, substitute, take
from minibugs.algebra.formulas import VARIABLE, is_symbol
from minibugs.algebra.indexing import Ints
from minibugs.algebra.views import View
from minibugs.catalog.hazards import SHARES
from minibugs.errors import ModelError
from minibugs.graph.subscripts import Subscripts
from minibugs.graph.tracing import Tracer
from minibugs.syntax.builder import FORMULA
from minibugs.syntax.tree import Call, Expression, Variable

_LOOSEST, _TIGHTEST = 1e-6, 1e-13
"""Of tolerances. Errors add up over the steps, and a looser one can shift a posterior; a tighter
one is lost in rounding."""


def formula_in(lowering: Subscripts, call: Call, place: int, form: str) -> list[Ints]:
    """The cells of an argument such as D(C[], t): those of its formulas and of each variable."""
    argument = call.arguments[place]
    if not (isinstance(argument, Call) and argument.name == FORMULA):
        hint = f"write {form} here, and define it with <-"
        raise ModelError(
            f"argument {place + 1} of {call.name} must be a formula", argument.span, hint
        )
    for part in argument.arguments:
        if isinstance(part, Variable) and part.name not in lowering.context.defined:
            hint = f"write {argument.span.text} <- ..., with the same names"
            raise ModelError(f"no statement defines {argument.span.text}", argument.span, hint)
    return [lowering.array(part).cells() for part in argument.arguments]


def tolerance_of(lowering: Subscripts, expression: Expression) -> float:
    view = lowering.array(expression)
    lowering.require_fixed(view, expression, "the tolerance", "write a number, such as 1.0E-6")
    least = float(view.store.low[view.cell_sets].min())
    if not least > 0:
        raise ModelError("the tolerance must be above 0", expression.span, "1.0E-6 is usual")
    return min(max(least, _TIGHTEST), _LOOSEST)


def hazard_heights(lowering: Subscripts, call: Call) -> View:
    """The formula at the points of the rule. The arguments are it, its variable, and the time."""
    store, context, rows = lowering.store, lowering.context, lowering.scope.rows
    formula, variable, time = (lowering.scalar(x, "this") for x in call.arguments)
    if not time.is_constant:
        hint = "give a censored time as it is, with 0 for its event"
        raise ModelError(
            "a time with a hazard formula must be in the data", call.arguments[2].span, hint
        )
    points = time.column(rows)[:, None] * SHARES
    results = store.variables(points.size, Facts())

    def define() -> None:
        tracer = Tracer(context, call._replace(name="hazard"), {VARIABLE: variable.column(rows)})
        value = tracer.formulas(store.define(formula, rows)[:, None])
        if any(part.op in OPS and OPS[part.op].jumps for part in depending_on(value, is_symbol)):
            raise ModelError(
                f"{call.span.text} must be a smooth formula of {call.arguments[1].span.text}",
                call.span,
                "write it without steps; for a hazard in pieces, use dpois",
            )
        value = take(value, np.arange(rows).repeat(len(SHARES)))
        store.assign(results, substitute(value, {VARIABLE: const(points.ravel())})[0])

    context.formulas[define] = define
    return View.of(store, results.reshape(points.shape))
