"""Observed dinterval, dround and dsum nodes, other than those that are plain censoring.

Given the unknowns behind it, such a node is certain. It has a likelihood once one of those is
integrated out, and a replicate once they are drawn again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr, as_expr, const, take
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import NO_CELLS, Ints, join
from minibugs.algebra.inline import inline
from minibugs.algebra.nodes import touching
from minibugs.algebra.ops import maximum, minimum, select
from minibugs.algebra.store import Kind
from minibugs.catalog.continuous import LOG_LIKELIHOOD
from minibugs.catalog.discrete import INTERVAL, ROUNDED, SUM
from minibugs.catalog.distribution import INF
from minibugs.catalog.law import Law
from minibugs.errors import NoLikelihood
from minibugs.graph.intervals import rounded_from
from minibugs.graph.model import Graph, Plate
from minibugs.graph.observations import observations
from minibugs.graph.statements import can_be_censored
from minibugs.structure.comparisons import INEQUALITIES, bare_reads, crossing
from minibugs.structure.target import informed


def observables(graph: Graph) -> list[Plate]:
    """Those that bear on unknowns, and that are data and not constraints on a prior.

    A constraint has one value throughout, and is about unknowns that real observations depend on.
    """
    store = graph.store
    if not (plates := [p for p in graph.plates if p.distribution in (INTERVAL, ROUNDED, SUM)]):
        return []
    flow, is_open = graph.flow(), store.kind[: store.size] > Kind.INPUT
    is_fitted = flow.upstream(store.mask(_cells_read(observations(graph))))

    def is_constraint(plate: Plate) -> bool:
        values = store.low[graph.names.cells[plate.relation.target.name]]
        return np.ptp(values) == 0 and bool(is_fitted[unknowns_behind(graph, [plate])].all())

    parts = [
        part for p in plates if p.observed for part in p.where(touching(p.links, p.rows, is_open))
    ]
    return [part for part in parts if not is_constraint(part)]


def _cells_read(plates: Sequence[Plate]) -> Ints:
    return join(link.cells() for plate in plates for link in plate.links)


def unknowns_behind(graph: Graph, plates: Sequence[Plate]) -> Ints:
    """Those that their arguments are formulas of."""
    formulas = Flow(graph.computed_nodes(), graph.store.size)
    is_read = formulas.upstream(graph.store.mask(_cells_read(plates)))
    return graph.unknown_among(np.flatnonzero(is_read))


def _has_one_unknown_cut(plate: Plate) -> bool:
    """Then it classifies the value less the cut, of which either may be the row's own."""
    if plate.distribution is not INTERVAL:
        return False
    cuts = plate.law.array(1)
    return cuts.size == 1 and not cuts.is_fixed


def own_unknowns(graph: Graph, plate: Plate) -> Iterator[tuple[Plate, list[Expr], list[Expr]]]:
    """The plate in parts, each with the terms that it sums or the one value that it classifies, and
    with the unknowns in those of which each row has its own."""
    law = plate.law
    terms = law.array(0).items() if plate.distribution is SUM else [law.scalar(0)]
    if _has_one_unknown_cut(plate):
        terms = [law.scalar(0) - law.array(1).item(0)]
    for rows, inlined in inline(graph.store, terms, plate.rows):
        reads = [x for x in bare_reads(inlined) if x.op == "ref"]
        cells = {x: graph.unknown_among(x.column(len(rows))) for x in reads}
        own = [x for x in reads if len(np.unique(cells[x])) == len(rows)]
        yield plate.take(rows), inlined, own


class Likelihoods:
    """A `graph` in which each observable has a likelihood, and no longer reads one of its unknowns.

    Raises `NoLikelihood` if some observable has no unknown that can be integrated out.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._bounded_by: list[tuple[Plate, Ints]] = []
        """Terms that have to be summed out too, since some of their values rule out the total."""
        if not observables(graph):
            return
        self.graph = graph = graph.copy()
        for plate in observables(graph):
            for part, terms, own in own_unknowns(graph, plate):
                if not any(self._integrate(part, terms, read) for read in own):
                    raise _no_likelihood(graph, part.cells[:, 0])

    def require_summed_out(self, latent: Ints) -> None:
        """A criterion that is conditional on the other terms of a sum would be too low."""
        for plate, cells in self._bounded_by:
            if not np.isin(cells, latent).all():
                raise _no_likelihood(self.graph, plate.cells[:, 0])

    def _integrate(self, plate: Plate, terms: list[Expr], read: Expr) -> bool:
        """Changes the graph, if the read has a known integral and nothing else depends on it."""
        graph, store, cells = self.graph, self.graph.store, read.column(plate.rows)
        logs, bounded_by = store.allocate(plate.rows), NO_CELLS
        row_of = np.full(store.size, -1)
        row_of[cells] = np.arange(plate.rows)
        for prior in graph.unknown_plates:
            for part in prior.where((row_of[prior.cells] >= 0).any(axis=1)):
                if part.shape or part.law.censoring or not part.distribution.proper:
                    return False
                rows = row_of[part.cells[:, 0]]
                x, *own_terms = take([read, *terms], rows)
                find = _log_density_of_sum if plate.distribution is SUM else _log_mass_of_range
                if (value := find(plate.take(rows), own_terms, x, part.law)) is None:
                    return False
                store.assign(logs[rows], value)
                low, high = part.law.bounds()
                if plate.distribution is SUM and not (low.equals(-INF) and high.equals(INF)):
                    bounded_by = np.setdiff1d(unknowns_behind(graph, [plate]), cells)
        is_done = store.mask(plate.cells[:, 0])
        others = [part for p in graph.plates for part in p.where(~is_done[p.cells[:, 0]])]
        law = Law(LOG_LIKELIHOOD, (store.read(logs),), store, plate.rows)
        trial = replace(graph, plates=[*others, replace(plate, law=law)])
        if informed(trial)[cells].any():
            return False
        is_hidden = store.mask(cells)
        graph.plates = [part for p in trial.plates for part in p.where(~is_hidden[p.cells[:, 0]])]
        self._bounded_by.append((plate, bounded_by))
        return True


def _no_likelihood(graph: Graph, cells: Ints) -> NoLikelihood:
    return NoLikelihood(
        f"the likelihood of {graph.names.listing(cells)} is not known, since the unknowns behind "
        "it cannot be summed or integrated out for each observation alone",
        graph.span(int(cells[0])),
        "LOO, WAIC, DIC and prior sensitivity need it; write it with dcat, dloglik or the like",
    )


def _log_density_of_sum(plate: Plate, terms: list[Expr], x: Expr, law: Law) -> Expr | None:
    """The term x is what the others leave of the total."""
    others = [term for term in terms if term is not x]
    if len(others) != len(terms) - 1 or (x.facts.whole and not all(y.facts.whole for y in others)):
        return None
    return law.log_density(law.store.read(plate.cells[:, 0]) - add_up(others))


def _log_mass_of_range(plate: Plate, terms: list[Expr], x: Expr, law: Law) -> Expr | None:
    """The one term is above a limit and at most another, which are solved for x."""
    if not can_be_censored(law) or (limits := _limits(plate)) is None:
        return None
    (term,), lower, upper = terms, as_expr(-INF), as_expr(INF)
    for limit, condition in zip(limits, (limits[0] < term, term <= limits[1]), strict=True):
        if abs(limit).equals(INF) or condition.equals(1):
            continue
        if condition.op not in INEQUALITIES or (found := crossing(condition, x)) is None:
            return None
        if found.rises:
            lower = maximum(lower, found.cut + 1 if law.space.discrete else found.cut)
        else:
            upper = minimum(upper, found.cut)
    return replace(law, censoring=(lower, upper)).log_probability_of_range()


def _limits(plate: Plate) -> tuple[Expr, Expr] | None:
    if plate.distribution is ROUNDED:
        ends = rounded_from(plate)
        return ends and (const(ends[0]), const(ends[1]))
    y, cuts = plate.law.store.read(plate.cells[:, 0]), plate.law.array(1)
    if _has_one_unknown_cut(plate):
        return select(y < 1, -INF, 0), select(y < 1, 0, INF)
    return select(y < 1, -INF, cuts.at(y - 1)), select(y >= cuts.size, INF, cuts.at(y))
