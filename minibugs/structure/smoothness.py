"""Which unknowns a gradient cannot be trusted to move."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minibugs.algebra.expr import OPS, Expr, postorder
from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.nodes import Map
from minibugs.algebra.routines import SEARCH
from minibugs.algebra.schedule import cells_read
from minibugs.structure.target import Target


def _ancestors(target: Target, cells: Ints) -> Ints:
    return np.flatnonzero(target.flow.upstream(target.store.mask(cells)))


def _inside_steps(exprs: Sequence[Expr]) -> Ints:
    return cells_read([part for part in postorder(exprs) if part.op in OPS and OPS[part.op].jumps])


def in_step_functions(target: Target) -> Ints:
    """The cells that pass through step() or the like. The density may still be continuous."""
    read = [_inside_steps(plate.law.scalars()) for plate in target.plates]
    read += [_inside_steps(node.exprs) for node in target.nodes if isinstance(node, Map)]
    return _ancestors(target, join(read))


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
    return _ancestors(target, join(read))


def markov_blanket(target: Target, cells: Ints) -> Ints:
    """The cells that share a row of the target with any of these."""
    near = target.split(cells)[0]
    return _ancestors(near, near.cells_read())
