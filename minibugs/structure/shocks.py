"""Turns recursions that shocks drive, as in x[t] <- x[t - 1] + s * e[t], into chains of states.

A state depends on all the shocks before it, but a shock on only a few states. So the precision
matrix of the states is sparse.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import linear_form
from minibugs.algebra.expr import OPS, Expr, postorder, reads_in
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Ints, Mask, join
from minibugs.algebra.nodes import Map, Term
from minibugs.algebra.ops import log
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.algebra.store import Kind, Store
from minibugs.structure.renaming import Renaming
from minibugs.structure.target import Target

_MAY_BE_FLAT = ("min", "max", "select", "pick")


class Recursion(NamedTuple):
    """In each row, state = offset + slope * shock."""

    states: Ints
    shocks: Ints
    offset: Expr
    slope: Expr


class States(NamedTuple):
    """A target in which new unknowns stand for the states, and the shocks are computed."""

    target: Target
    cells: Ints
    shocks: Ints


def driven_recursions(target: Target, cells: Ints) -> list[Recursion]:
    """The recursive nodes in which each row has one of these cells that no other node reads."""
    store = target.store
    recursive = [node for stage in target.flow.stages if stage.recursive for node in stage.nodes]
    if not recursive or not len(cells):
        return []
    marked = store.mask(cells)
    read = join(link.pairs(marked)[1] for node in target.nodes for link in node.links)
    is_free = np.bincount(read, minlength=store.size) == 1
    found = (_driven(store, node, is_free) for node in recursive if isinstance(node, Map))
    return [each for each in found if each]


def _driven(store: Store, node: Map, is_free: Mask) -> Recursion | None:
    rows = len(node.cells)
    for read in reversed(reads_in(node.exprs[:1])):
        if read.op == "ref" and is_free[read.data].all():
            linear = linear_form(node.exprs[0], {read}.__contains__)
            if linear and _is_never_zero(store, linear.slopes[read], rows):
                return Recursion(node.cells, read.column(rows), linear.offset, linear.slopes[read])
    return None


def _is_never_zero(store: Store, slope: Expr, rows: int) -> bool:
    """Or only with probability zero, as is a smooth function of continuous unknowns."""
    if slope.facts.low > 0 or slope.facts.high < 0:
        return True
    nodes = [n for stage in schedule(store, cells_read([slope])).stages for n in stage.nodes]
    exprs = [slope, *(node.exprs[0] for node in nodes if isinstance(node, Map))]
    is_flat = any(
        part.op in _MAY_BE_FLAT
        or (part.op in OPS and OPS[part.op].jumps)
        or (part.op == "ref" and store.kind[part.data].max() < Kind.UNKNOWN)
        or (part.op == "ref" and store.is_whole(part.data).any())
        for part in postorder(exprs)
    )
    return not is_flat and not (store.known([slope], rows)[0] == 0).any()


def in_states(target: Target, recursions: Sequence[Recursion]) -> States:
    """Its cells and shocks are in the order of the recursions' rows."""
    store = target.store
    old_states = join(each.states for each in recursions)
    old_shocks = join(each.shocks for each in recursions)
    if not recursions:
        return States(target, old_states, old_shocks)
    states, shocks = store.variables(len(old_states), REAL), store.variables(len(old_shocks), REAL)
    renaming = Renaming(store, target.flow, join([old_states, old_shocks]), join([states, shocks]))
    jacobians = []
    for each in recursions:
        offset, slope = renaming.exprs([each.offset, each.slope])
        value = (store.read(renaming.cells(each.states)) - offset) / slope
        store.add(Map(renaming.cells(each.shocks), (value,)), REAL)
        jacobians.append(Term(len(each.states), -log(abs(slope))))
    renamed = renaming.target(target)
    return States(Target(store, renamed.plates, [*renamed.terms, *jacobians]), states, shocks)
