"""Which unknowns a gradient cannot be trusted to move."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from minibugs.algebra.expr import OPS, Expr, postorder
from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.nodes import Map, Term
from minibugs.algebra.routines import SEARCH
from minibugs.algebra.schedule import cells_read
from minibugs.algebra.views import View
from minibugs.catalog.discrete import BERNOULLI
from minibugs.graph.model import Plate
from minibugs.structure.target import Target

_FINE = 30
"""A floor with so many values is a rounding, which a straight line nearly follows."""


def ancestors(target: Target, cells: Ints) -> Ints:
    """The cells, and all that they are computed from."""
    return np.flatnonzero(target.flow.upstream(target.store.mask(cells)))


def formulas_of(target: Target) -> list[Term]:
    """The arguments of its distributions, its computed nodes, and its further terms."""
    found = [Term(plate.rows, each) for plate in target.plates for each in plate.law.scalars()]
    found += [Term(len(n.cells), n.exprs[0]) for n in target.nodes if isinstance(n, Map)]
    return [*found, *target.terms]


def is_rounding(part: Expr) -> bool:
    return part.op == "floor" and part.facts.high - part.facts.low >= _FINE


def steps_in(formula: Expr) -> list[Expr]:
    """Its comparisons and floors, but for those that only say where a density is zero."""
    found, seen, pending = [], set[Expr](), [formula]
    while pending:
        if (part := pending.pop()) not in seen and part.op != "require":
            seen.add(part)
            pending += part.args
            if part.op in OPS and OPS[part.op].jumps:
                found.append(part)
    return found


def _read_by_steps(target: Target, is_wanted: Callable[[Expr], bool]) -> Ints:
    steps = [step for each in formulas_of(target) for step in steps_in(each.value)]
    return ancestors(target, cells_read([step for step in steps if is_wanted(step)]))


def in_step_functions(target: Target, but_roundings: bool = False) -> Ints:
    """The cells that pass through step() or the like. The density may still be continuous."""
    return _read_by_steps(target, lambda step: not (but_roundings and is_rounding(step)))


def in_turning_functions(target: Target) -> Ints:
    """The cells that pass, row by row, through a function that rises and falls, such as a square.
    One value of it then has several explanations."""

    def turns(part: Expr) -> bool:
        is_even = part.op == "abs" or (part.op in ("mul", "times") and part.args[0] is part.args[1])
        is_even |= part.op == "pow" and part.args[1].is_constant
        return part.op in ("sin", "cos") or (is_even and part.args[0].facts.low < 0)

    parts = postorder(each.value for each in formulas_of(target))
    reads = postorder(part.args[0] for part in parts if turns(part))
    return ancestors(target, cells_read([r for r in reads if r.op == "ref" and r.varies]))


def in_roundings(target: Target) -> Ints:
    return _read_by_steps(target, is_rounding)


def in_subscripts(target: Target) -> Ints:
    laws = (value for plate in target.plates for value in plate.law.values)
    choices = [view.choice for view in laws if isinstance(view, View) and view.choice is not None]
    for part in postorder(each.value for each in formulas_of(target)):
        if part.op in ("pick", "subscript"):
            choices += part.args
    return ancestors(target, cells_read(choices))


def is_constraint(plate: Plate) -> bool:
    """Whether it observes that a condition holds, as in `one ~ dbern(step(b - a))`."""
    return plate.observed and plate.distribution is BERNOULLI and plate.law.scalar(0).facts.is_truth


def in_constraints(target: Target) -> Ints:
    conditions = [plate.law.scalar(0) for plate in target.plates if is_constraint(plate)]
    return ancestors(target, cells_read(conditions))


def without_gradient(target: Target) -> Ints:
    """The cells that move the edge of an observation's support, that pass through an operation
    with no derivative, or that look up a table, which is seldom smooth."""
    read = []
    for plate in target.plates:
        if plate.distribution.function:
            read += [link.cells() for link in plate.links]
        elif plate.observed:
            read.append(cells_read(plate.law.bounds()))
    for node in target.nodes:
        if not isinstance(node, Map) and (not node.routine.smooth or node.routine is SEARCH):
            read += [link.cells() for link in node.links]
    return ancestors(target, join(read))


def markov_blanket(target: Target, cells: Ints) -> Ints:
    """The cells that share a row of the target with any of these."""
    near = target.split(cells)[0]
    return ancestors(near, near.cells_read())
