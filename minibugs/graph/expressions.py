"""Expressions that a user gives outside the model: monitors, statements and statistics.

They are read as the model was, in its dialect and with its own functions.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.inline import inline
from minibugs.algebra.views import Value, View
from minibugs.errors import ModelError, UsageError
from minibugs.graph.context import Context
from minibugs.graph.dialect import Dialect
from minibugs.graph.labels import Labels
from minibugs.graph.lowering import Lowering
from minibugs.graph.model import Graph
from minibugs.graph.observations import DEVIANCE, add_deviance
from minibugs.graph.scope import Scope
from minibugs.syntax import parse_expression
from minibugs.syntax.tree import Expression, names_in


@contextmanager
def as_usage_error(words: str) -> Iterator[None]:
    """A fault in what the user asks is no fault of the model. Its message follows these words."""
    try:
        yield
    except ModelError as error:
        raise UsageError(words + error.message, hint=error.hint) from None


def lowering_for(graph: Graph) -> Lowering:
    language = graph.language
    context = Context(graph, Dialect(language.dialect, language.has_signs_of_nimble))
    context.defined.update(graph.names.cells)
    if language.definitions:
        from minibugs.graph.definitions import add_definitions

        add_definitions(context, language.definitions)
    return Lowering(context, Scope())


@np.errstate(all="ignore")
def lowered(graph: Graph, expression: Expression, may_add_unknowns: bool = False) -> Value:
    """Its value, for which the graph gains any cells. cut() and replicates add unknowns."""
    if DEVIANCE in names_in([expression]):
        add_deviance(graph)
    lowering, plates = lowering_for(graph), len(graph.plates)
    value = lowering.value(expression)
    for finish in lowering.context.postponed:
        finish()
    needs_solver = lowering.context.formulas or lowering.context.free_variables
    if needs_solver or (len(graph.plates) > plates and not may_add_unknowns):
        raise ModelError("this can stand only in the model", hint="define it there, with a name")
    if isinstance(value, View) and value.lengths is not None and not value.lengths.any():
        raise ModelError("it is empty", hint="ranges never count down")
    return value


def statement(graph: Graph, text: str, labels: Labels) -> Expr:
    """The truth of a statement such as `0.3 < theta < 0.4`."""
    expression = parse_expression(labels.numbered(text, graph.names.cells), "statement", text)
    with as_usage_error(f"in the statement {text!r}, "):
        value = lowered(graph, expression, may_add_unknowns=True)
    if isinstance(value, View):
        raise UsageError(f"{text!r} is about an array", hint="give it a subscript, as in x[1] > 0")
    ((_, (truth,)),) = inline(graph.store, [value], 1)
    if not truth.facts.is_truth:
        raise UsageError(
            f"{text!r} is not true or false", hint='write a comparison, as in "theta > 0.5"'
        )
    return truth
