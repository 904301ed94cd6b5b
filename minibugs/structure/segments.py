"""Sums the data between change points ahead of time.

A density of an exponential family is a sum of products of a parameter's part and the data's. So
the likelihood of a segment needs only differences of running sums of the data, and has the form
that shows its parameter to be conjugate (Carlin, Gelfand and Smith 1992).
"""

from __future__ import annotations

from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr, Operand, as_expr, const, postorder, substitute
from minibugs.algebra.indexing import Floats, Ints, Mask, join
from minibugs.algebra.nodes import Term
from minibugs.algebra.ops import maximum, minimum, times
from minibugs.algebra.store import Store
from minibugs.catalog.distribution import Space
from minibugs.graph.model import Plate
from minibugs.structure.comparisons import INEQUALITIES, compared_read, crossing
from minibugs.structure.target import Target, terms_of

_MOST_CHANGES = 3
"""Each doubles the kinds of segment."""
_MOST_PLACES = 1_000_000
"""Of a change point. The running sums have an entry for each."""
_MOST_PRODUCTS = 24
"""Terms of the expanded density, each of which needs a running sum."""

_Products = list[tuple[Expr, Floats]]
"""A sum of products of a factor that is the same in all rows, and a column of data or a number."""
_ONE = np.ones(())


class _Change(NamedTuple):
    """An unknown has passed the rows whose cuts lie below it."""

    unknown: Expr
    cuts: Floats
    tests: dict[Expr, bool]
    """The comparisons that tell, each with its truth in a row that has been passed."""


class Segmented(NamedTuple):
    target: Target
    sums: list[Term]
    """Those of its terms that stand for the observations."""
    change_points: Ints


def in_segments(target: Target, excluded: Ints) -> Segmented | None:
    """The target with one row for all the observations that discrete change points divide."""
    store = target.store
    cells = target.unknowns(plate for plate in target.priors if plate.law.space is Space.WHOLE)
    among = store.mask(np.setdiff1d(cells[store.states(cells) <= _MOST_PLACES], excluded))
    plates, sums, points = [], [], []
    for plate in target.plates:
        changes = _changes(plate, among) if len(cells) and plate.observed else []
        if (total := _summed(plate, changes) if changes else None) is None:
            plates.append(plate)
        else:
            sums.append(Term(1, total))
            points += [change.unknown.data for change in changes]
    if not sums:
        return None
    return Segmented(Target(store, plates, [*target.terms, *sums]), sums, np.unique(join(points)))


def _changes(plate: Plate, among: Mask) -> list[_Change]:
    found: dict[tuple[Expr, Expr], _Change] = {}
    for part in postorder(plate.law.scalars()):
        read = compared_read(part, among) if part.op in INEQUALITIES and part.varies else None
        if read is None or read.varies:
            continue
        if (solved := crossing(part, read)) and solved.cut.is_constant:
            change = _Change(read, solved.cut.column(plate.rows), {})
            found.setdefault((read, solved.cut), change).tests[part] = solved.rises
    return list(found.values()) if len(found) <= _MOST_CHANGES else []


def _summed(plate: Plate, changes: list[_Change]) -> Expr | None:
    store, (density, *pieces) = plate.law.store, terms_of(plate)
    order = np.lexsort([change.cuts for change in changes])
    if pieces or not all((np.diff(change.cuts[order]) >= 0).all() for change in changes):
        return None
    passed = [_rows_passed(store, change.unknown, change.cuts[order]) for change in changes]
    parts = []
    for sides in product((True, False), repeat=len(changes)):
        truths = {
            test: as_expr(truth == side)
            for change, side in zip(changes, sides, strict=True)
            for test, truth in change.tests.items()
        }
        (value,) = store.refresh(substitute([density.value], truths))
        if (products := _separated(value)) is None:
            return None
        ends = list(zip(passed, sides, strict=True))
        first = reduce(maximum, [n for n, side in ends if not side], as_expr(0))
        stop = reduce(minimum, [n for n, side in ends if side], as_expr(plate.rows))
        for factor, column in products:
            data = np.broadcast_to(column, plate.rows)[order]
            parts.append(times(_sum_between(store, data, first, maximum(first, stop)), factor))
    return add_up(parts)


def _looked_up(store: Store, table: Floats | Ints, position: Expr) -> Expr:
    return store.pick(store.constant(table[None]), const(0), position)


def _rows_passed(store: Store, unknown: Expr, cuts: Floats) -> Expr:
    places = np.arange(unknown.facts.low, unknown.facts.high + 1)
    return _looked_up(store, np.searchsorted(cuts, places), unknown - places[0])


def _sum_between(store: Store, data: Floats, first: Expr, stop: Expr) -> Expr:
    running = np.append(0, np.cumsum(data))
    total = _looked_up(store, running, stop) - _looked_up(store, running, first)
    return maximum(total, 0) if data.min() >= 0 else minimum(total, 0) if data.max() <= 0 else total


def _separated(value: Expr) -> _Products | None:
    """The expression as a sum of products, if it is one and all its data are finite."""
    forms: dict[Expr, _Products | None] = {}
    for part in postorder([value]):
        args = [form for arg in part.args if (form := forms[arg]) is not None]
        # A subscript that is left may be out of range, which must be reported.
        if len(args) < len(part.args) or part.op == "subscript":
            forms[part] = None
        elif part.is_constant:
            forms[part] = [(as_expr(1), part.data)] if part.facts.finite else None
        elif not part.varies:
            forms[part] = [(part, _ONE)]
        else:
            found = _step(part, args)
            forms[part] = found if found and len(found) <= _MOST_PRODUCTS else None
    return forms[value]


def _step(part: Expr, args: list[_Products]) -> _Products | None:
    if part.op == "add":
        return args[0] + args[1]
    if part.op == "neg":
        return _scaled(args[0], -1)
    if part.op == "div" and not part.args[1].varies:
        return _scaled(args[0], 1 / part.args[1])
    if part.op == "select" and part.args[0].is_constant:
        holds = part.args[0].data != 0
        return [(f, x * holds) for f, x in args[1]] + [(f, x * ~holds) for f, x in args[2]]
    if part.op in ("mul", "times"):
        a, b = map(_centred, args) if part.args[0] is part.args[1] else args
        return [(f * g, x * y) for f, x in a for g, y in b]
    return None


def _scaled(products: _Products, scale: Operand) -> _Products:
    return [(factor * scale, column) for factor, column in products]


def _centred(products: _Products) -> _Products:
    """The same sum with its columns' means taken out, so that its square keeps its digits."""
    level = add_up([factor * float(column.mean()) for factor, column in products])
    return [(level, _ONE), *((f, x - x.mean()) for f, x in products if x.ndim)]
