"""The parameters that shape a curve in a covariate, such as a rate, a period or a threshold.

A likelihood is seldom far from concave in the others, and its modes in these lie where they are in
proportion to the covariate.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, Plane, postorder, reads_in
from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.nodes import Map
from minibugs.structure.target import Target

_LINEAR = ("add", "neg", "mul", "times")
_LARGEST_LOG = 50
"""No covariate has such units, and squares of the values stay finite."""
_MOST_OF_A_KIND = 30
"""More are only searched for together, and the first then stands for all."""


class CurveRole(Enum):
    """How a parameter p meets a covariate x, and so what its units are."""

    PLACE = auto()
    """As in x - p."""
    WIDTH = auto()
    """As in x / p."""
    RATE = auto()
    """As in p * x."""
    NUMBER = auto()
    """As in a phase, which is added to a rate times x."""


class Shape(NamedTuple):
    roles: frozenset[CurveRole]
    """Those that it may have."""
    covariate: Floats


def shape_parameters(target: Target) -> dict[int, Shape]:
    """By their cells. Each may be shared by all the rows, or belong to one group of them."""
    unknowns, found = target.unknowns(), dict[int, Shape]()
    curves = [curve for formula in _formulas(target) for curve in _curves(formula)]
    for side, other, role in (each for part in postorder(curves) for each in _meetings(part)):
        for read in _reads(side):
            x = np.concatenate(_covariates(other))
            if read.plane == Plane.LOG:  # then the covariate's log was taken too, with some sign
                x = np.exp(np.append(x, -x).clip(-_LARGEST_LOG, _LARGEST_LOG))
            is_plain = all(part.op in (*_LINEAR, "ref", "const") for part in postorder([side]))
            is_read = target.store.mask(read.data.ravel())
            sources = unknowns[target.flow.upstream(is_read)[unknowns]]
            for cell in sources[:_MOST_OF_A_KIND].tolist():
                roles = {role} if role and is_plain and is_read[cell] else set(CurveRole)
                known = found.get(cell, Shape(frozenset(), x[:0]))
                found[cell] = Shape(known.roles | roles, np.append(known.covariate, x))
    return found


def parameters_of_groups(target: Target) -> list[Ints]:
    """Sets of unknowns that do the same job, each for its own rows, as the k in `k[group[i]]`."""
    is_left, found = target.store.mask(target.unknowns()), []
    for read in (read for read in reads_in(_formulas(target)) if read.op == "ref" and read.varies):
        if len(cells := np.unique(read.data[is_left[read.data]])) > 1:
            is_left[cells] = False
            found.append(cells)
    return found


def _formulas(target: Target) -> list[Expr]:
    formulas = [node.exprs[0] for node in target.nodes if isinstance(node, Map)]
    for plate in target.plates:
        links = plate.distribution.log_concave.links
        formulas += [x.args[0] if x.op in links else x for x in plate.law.scalars()]
    return formulas


def _reads(formula: Expr) -> list[Expr]:
    return [part for part in postorder([formula]) if part.op == "ref"]


def _covariates(formula: Expr) -> list[Floats]:
    return [part.data for part in postorder([formula]) if part.is_constant and part.varies]


def _meetings(part: Expr) -> Iterator[tuple[Expr, Expr, CurveRole | None]]:
    """An argument with no covariate, one with some, and the role of the first."""
    for k, side in enumerate(part.args):
        for other in part.args:
            if not other.varies or _covariates(side) or not _covariates(other):
                continue
            if part.op in ("mul", "times"):
                yield side, other, CurveRole.RATE
            elif part.op == "div":
                yield side, other, CurveRole.WIDTH if k else None
            elif _reads(other):
                yield side, other, CurveRole.NUMBER if part.op == "add" else None
            else:
                yield side, other, CurveRole.PLACE


def _curves(formula: Expr) -> Iterator[Expr]:
    """The outermost parts that are not sums or products."""
    pending, seen = [formula], set()
    while pending:
        part = pending.pop()
        if part in seen or not part.args:
            continue
        seen.add(part)
        if part.op in _LINEAR:
            pending += part.args
        elif part.op == "div":
            pending.append(part.args[0])
            yield part.args[1]
        else:
            yield part
