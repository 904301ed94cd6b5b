"""Turns an observed dinterval or dround of an unknown into censoring bounds on that unknown."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import Expr, const
from minibugs.algebra.indexing import Floats, Mask, join
from minibugs.catalog.discrete import INTERVAL, ROUNDED
from minibugs.graph.model import CUT, Graph, Plate
from minibugs.graph.naming import arrays_of
from minibugs.graph.statements import can_be_censored, narrowed


def rounded_from(plate: Plate) -> tuple[Floats, Floats] | None:
    """The range that rounds to each value of an observed dround, if its digits are known."""
    if not plate.law.scalar(1).is_constant:
        return None
    y = plate.law.store.low[plate.cells[:, 0]]
    unit = 10.0 ** -np.floor(plate.law.scalar(1).column(plate.rows) + 0.5)
    steps, low, high = np.round(y / unit), y - unit / 2, y + unit / 2
    takes_ties = steps % 2 == 0
    above = np.where(takes_ties, np.nextafter(low, -np.inf), low)
    at_most = np.where(takes_ties, high, np.nextafter(high, -np.inf))
    return (above, at_most) if np.allclose(y / unit, steps, rtol=1e-9, atol=1e-6) else None


def _interval_of(plate: Plate) -> tuple[Floats, Floats] | None:
    """The range that each row of an observed dinterval or dround leaves to its first argument."""
    law, value = plate.law, plate.value()
    if not (isinstance(value, Expr) and value.is_constant and law.scalar(0).op == "ref"):
        return None
    if plate.distribution is ROUNDED:
        return rounded_from(plate)
    y = value.column(plate.rows)
    cuts = law.array(1)
    if not (cuts.is_fixed and value.facts.whole and y.min() >= 0 and y.max() <= cuts.size):
        return None
    ends = law.store.low[cuts.cells()]
    if not (ends[:, :-1] <= ends[:, 1:]).all():
        return None  # the plate stays, and is refused
    ends = np.pad(ends, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    rows = np.arange(plate.rows)
    return ends[rows, y.astype(int)], ends[rows, y.astype(int) + 1]


def absorb_intervals(graph: Graph) -> None:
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
            pairs = np.column_stack([cells, plate.cells[:, 0]])[eligible[cells]]
            graph.indicators = np.concatenate([graph.indicators, pairs])
    for plate in scalars:
        bounded = (above[plate.cells[:, 0]] > -np.inf) | (at_most[plate.cells[:, 0]] < np.inf)
        replaced[plate] = plate.where(~bounded)
        for part in plate.where(bounded):
            low, high = above[part.cells[:, 0]], at_most[part.cells[:, 0]]
            if part.law.space.discrete:
                low, high = np.floor(low) + 1, np.floor(high)
            law = replace(part.law, censoring=narrowed(part.law.censoring, const(low), const(high)))
            replaced[plate].append(replace(part, law=law, censored=can_be_censored(law)))
    graph.plates = [part for plate in graph.plates for part in replaced.get(plate, [plate])]
    _make_constraints_priors(graph)


def _make_constraints_priors(graph: Graph) -> None:
    """`one ~ dinterval(a, 0)` truncates the prior of a parameter, and is no observation of it."""
    roots = [
        plate
        for plate in graph.plates
        if plate.censored and not plate.links and plate.relation.target.name not in graph.given
    ]
    if not roots:
        return
    is_constrained = _constrained(graph)
    plates = []
    for plate in graph.plates:
        is_prior = is_constrained[plate.cells[:, 0]] & (plate in roots)
        plates += plate.where(~is_prior)
        for part in plate.where(is_prior):
            law = replace(part.law, truncation=part.law.bounds(), censoring=None)
            plates.append(replace(part, law=law, censored=False))
    graph.plates = plates


def _constrained(graph: Graph) -> Mask:
    """The unknowns that other evidence depends on, and whose indicator has one value throughout."""
    store, (unknowns, indicators) = graph.store, graph.indicators.T
    evidence = (plate for plate in graph.plates if plate.is_evidence)
    read = store.mask(join(link.cells() for plate in evidence for link in plate.links))
    arrays = [graph.names.cells[name].ravel() for name in arrays_of(graph.names, indicators)]
    varies = store.mask(join(cells for cells in arrays if np.ptp(store.low[cells]) != 0))
    return graph.flow().upstream(read) & ~store.mask(unknowns[varies[indicators]])
