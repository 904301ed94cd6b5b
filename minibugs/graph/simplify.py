"""Passes over a finished graph: folding, inlining, bounds, and merging of like statements."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import TINY, Expr, Facts, const
from minibugs.algebra.flow import Flow, Stage
from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.inline import inline
from minibugs.algebra.nodes import Computed, Map
from minibugs.algebra.schedule import only_rows, steps
from minibugs.algebra.stacking import stacked, template
from minibugs.algebra.store import Kind, Store, apply_routine
from minibugs.algebra.views import View
from minibugs.catalog.discrete import INTERVAL, ROUNDED
from minibugs.catalog.distribution import Space
from minibugs.graph.model import CUT, Graph, Plate
from minibugs.graph.statements import narrowed

_WORTH_MERGING = 8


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
            for node in maps:
                store.add(replace(node, stored=True) if isinstance(node, Map) else node, Facts())
        for node in maps:
            if isinstance(node, Map):
                for rows, (value,) in inline(store, node.exprs[:1], len(node.cells)):
                    store.assign(node.cells[rows], value, stored=node.stored or stage.recursive)
                    if not stage.recursive:
                        _find_twins(store, node.cells[rows], value)


def _find_twins(store: Store, cells: Ints, value: Expr) -> None:
    first, group = store.group_equal_rows([value], len(cells))
    if 2 * len(first) <= len(cells) and not value.is_constant:
        computed = store.kind[cells] == Kind.COMPUTED
        store.twin[cells[computed]] = cells[first][group][computed]


def _per_row(store: Store, bound: Expr, rows: int, otherwise: float) -> Floats:
    (known,) = store.known([bound], rows)
    return np.where(np.isnan(known), otherwise, known)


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
        part = law.changed(scalars, None if whole else rows)
        shared = tuple(p.shared() if isinstance(p, View) else p for p in part.parameters)
        part = replace(part, parameters=shared)
        if part.censoring and not part.space.rank and not part.links and part.distribution.proper:
            # With fixed parameters, censoring and truncation are the same thing.
            part = replace(part, truncation=part.bounds(), censoring=None)
        pieces.append(replace(plate, cells=plate.cells if whole else plate.cells[rows], law=part))
    return pieces


def _interval_of(plate: Plate) -> tuple[Floats, Floats] | None:
    """The range that each row of an observed dinterval or dround leaves to its first argument."""
    law, value = plate.law, plate.value()
    if not (isinstance(value, Expr) and value.is_constant and law.scalar(0).op == "ref"):
        return None
    y = value.column(plate.rows)
    if plate.distribution is ROUNDED:
        if not law.scalar(1).is_constant:
            return None
        half = 0.5 * 10.0 ** -law.scalar(1).column(plate.rows)
        on_grid = np.allclose(y / half / 2, np.round(y / half / 2), rtol=1e-9, atol=1e-6)
        return (
            (np.nextafter(y - half, -np.inf), np.nextafter(y + half, -np.inf)) if on_grid else None
        )
    cuts = law.array(1)
    if not (cuts.is_fixed and value.facts.whole and y.min() >= 0 and y.max() <= cuts.size):
        return None
    ends = np.sort(law.store.low[cuts.cells()], axis=1)
    ends = np.pad(ends, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    rows = np.arange(plate.rows)
    return ends[rows, y.astype(int)], ends[rows, y.astype(int) + 1]


def absorb_intervals(graph: Graph) -> None:
    """Turns an observed dinterval or dround of an unknown into censoring bounds on that unknown."""
    store = graph.store
    observables = [plate for plate in graph.plates if plate.distribution in (INTERVAL, ROUNDED)]
    if not observables:
        return
    scalars = [p for p in graph.unknown_plates if not p.shape and p.distribution is not CUT]
    eligible = store.mask(graph.unknowns(scalars))
    above, at_most = np.full(store.size, -np.inf), np.full(store.size, np.inf)
    replaced: dict[Plate, list[Plate]] = {}
    for plate in observables:
        if interval := _interval_of(plate):
            cells = plate.law.scalar(0).column(plate.rows)
            np.maximum.at(above, cells, interval[0])
            np.minimum.at(at_most, cells, interval[1])
            replaced[plate] = plate.where(~eligible[cells])
    for plate in scalars:
        bounded = np.isfinite(above[plate.cells[:, 0]]) | np.isfinite(at_most[plate.cells[:, 0]])
        replaced[plate] = plate.where(~bounded)
        for part in plate.where(bounded):
            low, high = above[part.cells[:, 0]], at_most[part.cells[:, 0]]
            low = np.floor(low) + 1 if part.law.space.discrete else low
            law = replace(part.law, censoring=narrowed(part.law.censoring, const(low), const(high)))
            replaced[plate].append(replace(part, law=law))
    graph.plates = [part for plate in graph.plates for part in replaced.get(plate, [plate])]


def merge_like_plates(plates: Sequence[Plate]) -> list[Plate]:
    """Rolls many statements of one form into one plate, so that code does not grow with them."""
    groups: dict[Hashable, list[Plate]] = {}
    for plate in plates:
        law = plate.law
        arrays = [v for v in law.values if isinstance(v, View)]
        form: Hashable = plate
        if all(view.lengths is None for view in arrays) and len(plates) > _WORTH_MERGING:
            layout = [(view.shape, view.menus.shape[1], view.choice is None) for view in arrays]
            bounds = law.truncation is None, law.censoring is None
            form = (plate.distribution, plate.observed, bounds, *layout, template(law.scalars()))
        groups.setdefault(form, []).append(plate)
    return [
        plate
        for group in groups.values()
        for plate in ([_merged(group)] if len(group) >= _WORTH_MERGING else group)
    ]


def _merged(plates: list[Plate]) -> Plate:
    first = plates[0].law
    scalars = stacked(first.store, [(plate.law.scalars(), plate.rows) for plate in plates])
    parameters = list(first.parameters)
    for k, view in enumerate(parameters):
        if isinstance(view, View):
            views = [plate.law.array(k) for plate in plates]
            starts = np.cumsum([0] + [len(each.menus) for each in views])
            which = np.concatenate(
                [v.which + start for v, start in zip(views, starts, strict=False)]
            )
            parameters[k] = replace(
                view, menus=np.concatenate([v.menus for v in views]), which=which
            )
    cells = np.concatenate([plate.cells for plate in plates])
    law = replace(first, parameters=tuple(parameters), rows=len(cells)).changed(scalars)
    return replace(plates[0], cells=cells, law=law)
