"""Solves comparisons for an unknown: step(a * v - b) changes where v passes the cut b / a."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, Plane, as_expr, const, postorder, take
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import Floats, Ints, Mask, distinct, join
from minibugs.algebra.nodes import Link, Map, link_of
from minibugs.algebra.ops import exp, expm1, floor, log, maximum
from minibugs.algebra.store import Store
from minibugs.algebra.views import View
from minibugs.structure.smoothness import in_step_functions
from minibugs.structure.target import Target

INEQUALITIES = ("lt", "le")
_STEPS = (*INEQUALITIES, "eq", "floor")
_MOST_ROUNDED = 2_000_000
"""Rows times the whole numbers that an unknown may be rounded to."""


class Crossing(NamedTuple):
    """A truth that is `unknown > cut` if it `rises`, and otherwise the opposite."""

    cut: Expr
    rises: bool


class Cuts(NamedTuple):
    """Unknowns, each with a value at which something that reads it changes. NaN is not fixed."""

    cell: Ints
    value: Floats


def bare_reads(exprs: Sequence[Expr]) -> list[Expr]:
    """The reads that are not inside a comparison or a rounding."""
    is_bare = set(exprs)
    for part in reversed(parts := postorder(exprs)):
        if part in is_bare and part.op not in _STEPS:
            is_bare.update(part.args)
    return [part for part in parts if part.is_read and part in is_bare]


def compared_read(part: Expr, among: Mask) -> Expr | None:
    """The read of these cells that a step is about. Of two, a threshold is the one with fewer."""
    reads = bare_reads(part.args) if part.op in _STEPS else []
    own = [read for read in reads if read.op == "ref" and among[read.data].any()]
    return max(own, key=lambda read: len(distinct(read.data)), default=None)


def crossing(part: Expr, read: Expr) -> Crossing | None:
    """Of an inequality, if the read enters it once, and by a rising or a falling function."""
    a, b = part.args
    found = _solved(b - a if part.op == "lt" else a - b, as_expr(0), read)
    return found and Crossing(found.cut, found.rises == (part.op == "lt"))


def _solved(x: Expr, level: Expr, read: Expr) -> Crossing | None:
    """Of x > level. A whole number is only shifted, so that no tie is lost by rounding."""
    rises = True
    while x is not read:
        inner = [arg for arg in x.args if read in bare_reads([arg])]
        if len(inner) != 1 or (read.facts.whole and x.op not in ("add", "neg")):
            return None
        other = x.args[0] if x.args[-1] is inner[0] else x.args[-1]
        has_sign = other.facts.low > 0 or other.facts.high < 0
        if x.op == "add":
            level -= other
        elif x.op == "neg":
            level, rises = -level, not rises
        elif has_sign and (x.op in ("mul", "times") or (x.op == "div" and other is x.args[1])):
            level = level * other if x.op == "div" else level / other
            rises = rises == (other.facts.low > 0)
        elif x.op in ("log", "exp"):
            level = exp(level) if x.op == "log" else log(maximum(level, 0))
        else:
            return None
        x = inner[0]
    if read.plane == Plane.LOG_COMPLEMENT:
        return Crossing(-expm1(level), not rises)
    if read.facts.whole:
        return Crossing(floor(level) if rises else -floor(-level) - 1, rises)
    return Crossing(exp(level) if read.plane == Plane.LOG else level, rises)


def cuts_of(store: Store, part: Expr, read: Expr, rows: int) -> Floats | None:
    """A line for each row, with all the values of the read after which the step may change."""
    found: list[Crossing | None]
    if part.op in INEQUALITIES:
        found = [crossing(part, read)]
    elif part.op == "eq" and read.facts.whole:
        a, b = part.args
        found = [_solved(difference, as_expr(0), read) for difference in (a - b, b - a)]
    elif part.op == "floor" and not read.facts.whole:
        (x,), count = part.args, part.facts.high - part.facts.low
        if not count * rows <= _MOST_ROUNDED:
            return None
        x = x.args[0] if x.op == "min" and x.args[1].is_constant else x
        row, level = np.divmod(np.arange(rows * int(count)), int(count))
        x, read = take([x, read], row)
        found, rows = [_solved(x, const(part.facts.low + 1 + level), read)], len(row)
        return found[0] and store.known([found[0].cut], rows)[0].reshape(-1, int(count))
    else:
        return None
    cuts = [each.cut for each in found if each]
    return np.column_stack(store.known(cuts, rows)) if len(cuts) == len(found) else None


def _formulas(target: Target) -> Iterator[tuple[int, Sequence[Expr]]]:
    """All the expressions of a target, with their numbers of rows."""
    yield from ((plate.rows, plate.law.scalars()) for plate in target.plates if not plate.absorbed)
    yield from ((term.rows, [term.value]) for term in target.terms)
    yield from ((len(node.cells), node.exprs) for node in target.nodes if isinstance(node, Map))


def _read_by_densities(target: Target) -> Ints:
    """The cells that a law or a term reads other than inside a step."""
    laws = [plate.law for plate in target.plates if not plate.absorbed]
    exprs = [*(x for law in laws for x in law.scalars()), *(term.value for term in target.terms)]
    arrays = [value.cell_sets for law in laws for value in law.values if isinstance(value, View)]
    return join([*arrays, *(read.data for read in bare_reads(exprs))])


def _read_by_nodes(target: Target) -> Ints:
    maps = [node for node in target.nodes if isinstance(node, Map)]
    arrays = [link.cell_sets for node in target.nodes if node not in maps for link in node.links]
    return join([*arrays, *(read.data for node in maps for read in bare_reads(node.exprs))])


def cuts_in(target: Target, cells: Ints) -> Cuts:
    """For those of the cells that matter only by which side of some cuts they lie.

    A cut is listed once for each row that compares with it.
    """
    store, found = target.store, [Cuts(cells[:0], np.zeros(0))]
    among = store.mask(cells)
    among[join([_read_by_densities(target), _read_by_nodes(target)])] = False
    is_misused, is_rounded = ~among, store.mask()
    for rows, exprs in _formulas(target) if among.any() else ():
        for part in (part for part in postorder(exprs) if part.op in _STEPS):
            read = compared_read(part, among)
            cuts = None if read is None else cuts_of(store, part, read, rows)
            others = [each for each in bare_reads(part.args) if each is not read or cuts is None]
            is_misused[join(each.data for each in others)] = True
            if read is not None and cuts is not None:
                is_rounded[read.data] |= part.op not in INEQUALITIES
                found.append(Cuts(read.column(rows).repeat(cuts.shape[1]), cuts.ravel()))
    cell, value = map(np.concatenate, zip(*found, strict=True))
    is_misused[cell[np.isnan(value) & is_rounded[cell]]] = True
    return Cuts(cell[~is_misused[cell]], value[~is_misused[cell]])


class _Smooth(NamedTuple):
    """A computed node, with only those of its links that a gradient passes along."""

    targets: Ints
    links: list[Link]


def only_in_steps(target: Target) -> Ints:
    """The unknowns on which, priors apart, the density depends only by jumps."""
    store, stepped = target.store, np.intersect1d(in_step_functions(target), target.unknowns())
    if not len(stepped):
        return stepped
    is_stepped, nodes = store.mask(stepped), []
    for node in (node for node in target.nodes if not store.is_whole(node.targets).all()):
        reads = bare_reads(node.exprs) if isinstance(node, Map) else None
        links = node.links if reads is None else [link_of(r, len(node.targets)) for r in reads]
        nodes.append(_Smooth(node.targets, links))
    plates = [
        part for plate in target.plates for part in plate.where(~is_stepped[plate.cells[:, 0]])
    ]
    read = store.mask(_read_by_densities(replace(target, plates=plates)))
    return np.asarray(stepped[~Flow(nodes, store.size).upstream(read)[stepped]])
