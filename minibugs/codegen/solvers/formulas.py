"""Formulas of symbols as machine code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from minibugs.algebra.expr import Expr, postorder
from minibugs.codegen import operations
from minibugs.codegen.unit import Frame
from minibugs.jit.values import Value


def written(
    frame: Frame, exprs: Sequence[Expr], given: Mapping[Expr, Value], lanes: int = 1
) -> list[Value]:
    """Their values, for these values of the symbols."""
    values = dict(given)
    for part in postorder(exprs):
        if part.is_constant:
            values[part] = operations.constant(frame, float(part.data))
        elif part not in values:
            args = [values[arg] for arg in part.args]
            width = max(arg.lanes for arg in args)
            values[part] = operations.applied(part, args, width, width)
    return [operations.number(values[expr]).spread(lanes) for expr in exprs]
