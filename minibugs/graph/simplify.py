"""Passes over a finished graph: folding constants, inlining, and recording bounds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import TINY, Expr, Facts, reads_in, rebuild
from minibugs.algebra.facts import TRUE, of_any
from minibugs.algebra.flow import Flow, Stage
from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.inline import inline
from minibugs.algebra.nodes import Computed, Map
from minibugs.algebra.ops import floor, minimum
from minibugs.algebra.schedule import only_rows, steps
from minibugs.algebra.store import Kind, Store, apply_routine
from minibugs.algebra.views import View
from minibugs.catalog.distribution import Space
from minibugs.graph.model import CUT, Graph, Plate
from minibugs.graph.statements import can_be_censored

_BOUND_ROUNDS = 4
"""Bounds stay true if the rounds end early. They are only less tight."""
_MOST_INDUCTIONS = 12
"""Guesses at the bounds of a recursion, each wider than the last."""
_NOWHERE_FLAT = ("add", "neg", "abs", "sqrt", "exp", "log", "ilogit", "phi")
_MOST_FORMULAS = 4
"""How far back to look through stored formulas, which a recursion would make endless."""


def fold_recursion(store: Store, stage: Stage[Computed]) -> None:
    """Fixes, level by level, the cells of a recursion that the data decide."""
    stalled = 0
    for node, rows in steps(stage):
        if isinstance(node, Map):
            (known,) = store.known(node.exprs[:1], rows)
            sure = ~np.isnan(known)
            store.fix(node.cells[rows[sure]], known[sure])
            stalled = 0 if sure.any() else stalled + 1
        else:
            stalled = 0 if _fold_call(store, node.take(rows)) else stalled + 1
        if stalled > len(stage.nodes):
            return


def _fold_call(store: Store, node: Computed) -> bool:
    fixed = all((store.kind[link.cells()] == Kind.FIXED).all() for link in node.links)
    if fixed and not isinstance(node, Map):
        store.fix(node.targets, apply_routine(node.routine, node.links, store.low))
    return fixed


def fold_constants(store: Store, flow: Flow[Computed]) -> None:
    for stage in flow.stages:
        fold_recursion(store, stage)


def inline_nodes(store: Store, flow: Flow[Computed]) -> None:
    """Rebuilds each computed node with what it reads inlined, and finds rows that are twins."""
    for stage in flow.stages:
        if stage.recursive:
            fold_recursion(store, stage)
        nodes = [
            part
            for node in stage.nodes
            for part in only_rows(node, store.kind[node.targets[:, 0]] == Kind.COMPUTED)
        ]
        maps = [node for node in nodes if isinstance(node, Map) or not _fold_call(store, node)]
        if stage.recursive:
            maps = [replace(n, stored=True) if isinstance(n, Map) else n for n in maps]
            for node in maps:
                store.add(node, Facts())
            _bound_by_induction(store, maps)
        for node in maps:
            if isinstance(node, Map):
                for rows, (value,) in inline(store, node.exprs[:1], len(node.cells)):
                    (value,) = _with_open_ends(store, [value])
                    store.assign(node.cells[rows], value, stored=node.stored or stage.recursive)
                    if not stage.recursive:
                        _find_twins(store, node.cells[rows], value)


def _bound_by_induction(store: Store, nodes: list[Computed]) -> None:
    """Records what holds for a recursion's cells: each node's, if all that it reads are so."""
    maps = [node for node in nodes if isinstance(node, Map)]
    assumed = dict.fromkeys(maps, TRUE)
    for _ in range(_MOST_INDUCTIONS):
        for node in maps:
            _assume(store, node, assumed[node])
        found = {n: _widened(assumed[n], store.refresh(n.exprs[:1])[0].facts) for n in maps}
        if found == assumed:
            return
        assumed = found
    for node in maps:
        _assume(store, node, Facts())


def _assume(store: Store, node: Map, facts: Facts) -> None:
    number = store.node[node.cells]
    store.declare(node.cells, Kind.COMPUTED, facts)
    store.node[node.cells] = number


def _widened(a: Facts, b: Facts) -> Facts:
    """What holds for both, with bounds from a short list so that an induction soon ends."""
    both = of_any(a, b)
    low = next(bound for bound in (1.0, TINY, 0.0, -math.inf) if bound <= both.low)
    return both._replace(low=low, high=1.0 if both.high <= 1 else math.inf)


def _with_open_ends(store: Store, exprs: Sequence[Expr]) -> list[Expr]:
    """Keeps trunc(s) below 8 if s is continuous and at most 8.

    That value has probability zero, but rounding can reach it, and a subscript would then leave
    its array.
    """

    def short_of_the_end(part: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if part.op != "floor" or not math.isfinite(end := args[0].facts.high):
            return None
        (x,), last = args, round(end) - 0.5
        if math.isclose(end, round(end), abs_tol=1e-300) and x.facts.low < last:
            return floor(minimum(x, last)) if _is_continuous(store, x) else None
        return None

    return rebuild(exprs, short_of_the_end)


def _is_continuous(store: Store, value: Expr, depth: int = 0) -> bool:
    """Whether it surely has no probability at either end of its range."""
    if value.is_read:
        kinds = store.kind[value.data]
        if depth < _MOST_FORMULAS and (kinds == Kind.COMPUTED).all():
            return all(
                isinstance(node, Map) and _is_continuous(store, node.exprs[0], depth + 1)
                for node in store.definers(value.data)
            )
        return bool((kinds == Kind.UNKNOWN).all() and not store.is_whole(value.data).any())
    if value.op in ("mul", "times", "div"):
        return all(
            bool(np.all(arg.data != 0)) if arg.is_constant else _is_continuous(store, arg, depth)
            for arg in value.args
        )
    return value.op in _NOWHERE_FLAT and any(_is_continuous(store, x, depth) for x in value.args)


def _find_twins(store: Store, cells: Ints, value: Expr) -> None:
    first, group = store.group_equal_rows([value], len(cells))
    if 2 * len(first) <= len(cells) and not value.is_constant:
        computed = store.kind[cells] == Kind.COMPUTED
        store.twin[cells[computed]] = cells[first][group][computed]


def _per_row(store: Store, bound: Expr, rows: int, otherwise: float) -> Floats:
    (known,) = store.known([bound], rows)
    return np.where(np.isnan(known), otherwise, known)


def declare_supports(graph: Graph) -> None:
    """Bounds that are themselves unknown pass their own bounds on, for a few rounds."""
    plates = graph.unknown_plates
    for _ in range(_BOUND_ROUNDS):
        plates = [plate.on(graph.store) for plate in plates]
        for plate in plates:
            declare_support(plate)
        plates = [p for p in plates if p.distribution is CUT or reads_in(p.law.bounds())]


def declare_support(plate: Plate) -> None:
    """Records what the distribution guarantees about the plate's unknown cells."""
    store, law = plate.law.store, plate.law
    unknown = store.kind[plate.cells] == Kind.UNKNOWN
    cells = plate.cells[unknown]
    if plate.distribution is CUT:
        store.declare(cells, Kind.UNKNOWN, law.scalar(0).facts._replace(logs=0))
        return
    lower, upper = law.bounds()
    low = _per_row(store, lower, plate.rows, lower.facts.low)
    high = _per_row(store, upper, plate.rows, upper.facts.high)
    logs = 0
    if not law.space.discrete and low.min() >= 0:
        logs = 2 if law.space is Space.REAL and high.max() <= 1 else 1
        if law.space is Space.REAL or law.array(0).is_fixed:
            low = np.maximum(low, TINY)
    store.declare(cells, Kind.UNKNOWN, Facts(whole=law.space.discrete, finite=True, logs=logs))
    store.low[cells] = np.broadcast_to(low[:, None], unknown.shape)[unknown]
    store.high[cells] = np.broadcast_to(high[:, None], unknown.shape)[unknown]


def inline_plate(plate: Plate) -> list[Plate]:
    law, pieces = plate.law, []
    for rows, scalars in inline(law.store, law.scalars(), plate.rows):
        whole = len(rows) == plate.rows
        part = law.changed(_with_open_ends(law.store, scalars), None if whole else rows)
        shared = tuple(p.shared() if isinstance(p, View) else p for p in part.parameters)
        part = replace(part, parameters=shared)
        if part.censoring and can_be_censored(part) and not part.links and not plate.censored:
            # A prior such as a half-normal. With fixed parameters, only a constant differs.
            part = replace(part, truncation=part.bounds(), censoring=None)
        pieces.append(replace(plate, cells=plate.cells if whole else plate.cells[rows], law=part))
    return pieces
