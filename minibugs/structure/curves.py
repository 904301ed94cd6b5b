"""The parameters that shape a curve in a covariate, such as a rate, a period or a threshold.

A likelihood is seldom far from concave in the others, and its modes in these lie where they are in
proportion to the covariate.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, Plane, postorder
from minibugs.algebra.indexing import Floats
from minibugs.algebra.nodes import Map
from minibugs.structure.target import Target

_LINEAR = ("add", "neg", "mul", "times")
_LARGEST_LOG = 50
"""No covariate has such units, and squares of the values stay finite."""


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
    """By their cells."""
    formulas = [node.exprs[0] for node in target.nodes if isinstance(node, Map)]
    for plate in target.plates:
        links = plate.distribution.log_concave.links
        formulas += [x.args[0] if x.op in links else x for x in plate.law.scalars()]
    unknowns, found = target.unknowns(), dict[int, Shape]()
    curves = [curve for formula in formulas for curve in _curves(formula)]
    for side, other, role in (each for part in postorder(curves) for each in _meetings(part)):
        columns = [part.data for part in postorder([other]) if part.is_constant and part.varies]
        for read in _shared_reads(side) if columns else ():
            x = np.concatenate(columns)
            if read.plane == Plane.LOG:  # then the covariate's log was taken too, with some sign
                x = np.exp(np.append(x, -x).clip(-_LARGEST_LOG, _LARGEST_LOG))
            is_plain = all(part.op in (*_LINEAR, "ref", "const") for part in postorder([side]))
            sources = target.flow.upstream(target.store.mask(read.data.reshape(1)))
            for cell in unknowns[sources[unknowns]].tolist():
                roles = {role} if role and is_plain and cell == read.data else set(CurveRole)
                known = found.get(cell, Shape(frozenset(), x[:0]))
                found[cell] = Shape(known.roles | roles, np.append(known.covariate, x))
    return found


def _shared_reads(formula: Expr) -> list[Expr]:
    return [part for part in postorder([formula]) if part.op == "ref" and not part.varies]


def _meetings(part: Expr) -> Iterator[tuple[Expr, Expr, CurveRole | None]]:
    """An argument that is the same in all rows, one that is not, and the role of the first."""
    for k, side in enumerate(part.args):
        for other in part.args:
            if side.varies or not other.varies:
                continue
            if part.op in ("mul", "times"):
                yield side, other, CurveRole.RATE
            elif part.op == "div":
                yield side, other, CurveRole.WIDTH if k else None
            elif _shared_reads(other):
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
