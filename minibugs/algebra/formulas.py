"""Formulas that a routine evaluates at points of its own choosing, as a solver does.

They are ordinary expressions whose leaves are single numbers and *symbols*. A symbol is a read of a
cell with a negative number, which no store has.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from minibugs.algebra.calculus import adjoints
from minibugs.algebra.expr import OPS, Expr, as_expr, postorder, ref
from minibugs.algebra.facts import REAL
from minibugs.algebra.ops import select

_FAMILIES = ("variable", "state", "parameter", "seed", "direction")
_STEEP_AT_ZERO = ("sqrt", "pow", "log", "asin", "acos")


def symbols(family: str, size: int) -> list[Expr]:
    numbers = count(-1 - _FAMILIES.index(family), -len(_FAMILIES))
    return [ref(number, REAL) for number in islice(numbers, size)]


def is_symbol(part: Expr) -> bool:
    return part.op == "ref" and not part.varies and int(part.data) < 0


(VARIABLE,) = symbols("variable", 1)
"""The time of a differential equation, or the x of F(x)."""


class Formulas(NamedTuple):
    exprs: list[Expr]
    parameters: list[Expr]
    """The symbols for all that stays the same while the routine works."""
    moving: list[int]
    """The places of those parameters that the data do not fix, and which so need derivatives."""
    is_smooth: bool
    """Whether no jump has a place that depends on an unknown."""

    @property
    def moving_parameters(self) -> list[Expr]:
        return [self.parameters[place] for place in self.moving]


def pulled_back(
    exprs: Sequence[Expr], seeds: Sequence[Expr], by: Sequence[Expr], are_steep: bool = False
) -> list[Expr]:
    """The derivatives of sum(seed * expression) by some symbols.

    An infinite one counts as 0. It belongs to a single point, such as an empty compartment under a
    square root, which adds nothing to an integral. `are_steep` says to expect one in any formula.
    """
    found = adjoints(list(zip(exprs, seeds, strict=True)), set(by).__contains__)
    slopes = [found.get(symbol, as_expr(0)) for symbol in by]
    if are_steep or any(part.op in _STEEP_AT_ZERO for part in postorder(exprs)):
        return [select(abs(slope) < np.inf, slope, 0) for slope in slopes]
    return slopes


def in_numpy(exprs: Sequence[Expr], given: Sequence[Expr]) -> Callable[..., list[Any]]:
    """The expressions as a function of the given symbols, each a number or an array."""
    parts = postorder(exprs)
    constants = [part for part in parts if part.is_constant]
    operations = [part for part in parts if part.op in OPS]
    place = {part: k for k, part in enumerate([*given, *constants, *operations])}
    numbers = [part.data[()] for part in constants]
    steps = [(OPS[part.op].evaluate, [place[arg] for arg in part.args]) for part in operations]
    results = [place[expr] for expr in exprs]

    def function(*arguments: Any) -> list[Any]:
        values = [*arguments, *numbers]
        for operation, places in steps:
            values.append(operation(*[values[k] for k in places]))
        return [values[k] for k in results]

    return function
