"""Finds stick-breaking weights, w[k] = v[k] (1 - v[1]) ... (1 - v[k - 1]), in any spelling.

With beta fractions v, they are conjugate to dcat and dmulti (Connor and Mosimann 1969; Ishwaran
and James 2001): v[k] gains a success for each count of k, and a failure for each later one.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from minibugs.algebra.expr import Expr, apply, as_expr, postorder
from minibugs.algebra.facts import COUNT
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import NO_CELLS, Ints, join
from minibugs.algebra.nodes import Computed, Link, Map, links_of, touching
from minibugs.algebra.ops import expm1, log
from minibugs.algebra.reach import Reach, TooDense
from minibugs.algebra.schedule import interpret, memory_with, schedule
from minibugs.algebra.store import Store
from minibugs.algebra.views import Value, View, elementwise, scan
from minibugs.catalog.conjugacy import BETA, DIRICHLET
from minibugs.catalog.gammas import gamma_variate
from minibugs.graph.model import Plate
from minibugs.structure.conjugate import Conjugate, Totals, array_contributions
from minibugs.structure.target import Target

_ANALYTIC = {
    *("const", "ref", "add", "neg", "mul", "times", "div"),
    *("exp", "expm1", "log", "log1p", "ilogit", "softplus"),
}
"""Formulas of these that agree at random points agree everywhere."""
_TRIALS, _ROUNDING = 3, 1e-11
"""Random fractions at which the weights are tried, and how closely they must agree."""


@dataclass(eq=False)
class Sticks(Conjugate):
    """The prior's rows are the fractions, line by line. Its contributions count the categories."""

    weights: Ints = field(default_factory=lambda: NO_CELLS)
    """A line of cells for each stick."""
    overshoots: Ints = field(default_factory=lambda: NO_CELLS)
    """If the last weight is not all that remains, so that the weights are divided by their sum:
    for each line, a latent count of the draws that fell beyond it, and were made again."""

    @property
    def is_open(self) -> bool:
        return bool(len(self.overshoots))

    @property
    def owners(self) -> Ints:
        return self.weights

    @property
    def labels(self) -> Ints:
        """The children, if they are the labels of one mixture with more than two components."""
        (lines, size), cells = self.weights.shape, join(child.cells for child in self.children)
        are_latent = all(not child.observed and not child.shape for child in self.children)
        are_free = (self.store.states(cells) == size).all()
        return cells if are_latent and are_free and lines == 1 and size > 2 else NO_CELLS

    def _counts(self, totals: Totals) -> View:
        store = self.store
        fixed = View.of(store, store.constant(self.fixed_totals()[0]))
        if not totals or totals[0] is None:
            return fixed
        return elementwise(lambda a, b: a + b, fixed, View.of(store, totals[0]))

    def added(self, totals: Totals = ()) -> list[Value]:
        store, counts = self.store, self._counts(totals)
        backwards = counts.select(np.arange(counts.size)[::-1])
        if counts.is_fixed and not self.is_open:
            later = store.constant(store.low[backwards.cells()].cumsum(axis=1))
        else:
            beyond = store.read(self.overshoots) if self.is_open else as_expr(0)
            later = scan(lambda total, count: total + count, beyond, backwards).cells()
        later = np.column_stack([later[:, -2::-1], *([self.overshoots] if self.is_open else [])])
        return [store.read(cells.ravel()) for cells in (counts.cells()[:, : later.shape[1]], later)]

    def overshoot_draw(self, totals: Totals) -> Expr:
        """Given the fractions, the count is negative binomial."""
        fractions = View.of(self.store, self.prior.cells.reshape(self.weights.shape))
        log_beyond = elementwise(lambda v: log(1 - v), fractions).reduce("add")
        trials = self._counts(totals).reduce("add")
        return apply("poisson", gamma_variate(trials) / expm1(-log_beyond))


def find_sticks(target: Target, prior: Plate, excluded: Ints = NO_CELLS) -> Sticks | None:
    """If the plate's cells are fractions, which reach the data only through their weights."""
    law, store, cells = prior.law, target.store, prior.cells[:, 0]
    member = BETA.priors.get(prior.distribution)
    if not member or not member(*law.parameters) or law.is_bounded or prior.absorbed:
        return None
    pairs = {pair.child: pair for pair in DIRICHLET.pairs}
    if np.isin(cells, excluded).any() or not any(p.distribution in pairs for p in target.plates):
        return None
    moving = target.flow.downstream(store.mask(cells))
    if any(touching(term.links, term.rows, moving).any() for term in target.terms):
        return None
    children = [c for p in target.plates for c in p.where(touching(p.links, p.rows, moving))]
    for child in children:
        if child.distribution not in pairs or child.law.is_bounded:
            return None
        if touching(links_of(child.law.scalars(), child.rows), child.rows, moving).any():
            return None
    views = [child.law.array(0) for child in children]
    if len({view.size for view in views}) != 1:
        return None
    weights = np.unique(
        np.vstack([view.cell_sets.reshape(-1, view.size) for view in views]), axis=0
    )
    rows = _rows_in_order(store, cells, weights)
    if rows is None:
        return None
    is_open = rows.size == weights.size
    return Sticks(
        prior.take(rows.ravel()),
        BETA,
        children,
        contributions=[c for p in children for c in array_contributions(p, pairs[p.distribution])],
        weights=weights,
        overshoots=store.variables(len(weights), COUNT) if is_open else NO_CELLS,
    )


def _rows_in_order(store: Store, cells: Ints, weights: Ints) -> Ints | None:
    """For each line of weights, the places of its fractions among the cells."""
    count, size = weights.shape
    if len(cells) not in (count * (size - 1), count * size):
        return None
    flow = schedule(store, weights.ravel())
    if len(np.unique(weights)) < weights.size or not _is_analytic(flow):
        return None
    try:
        line, row = Reach(flow, store.size, cells).of([Link(weights)])
    except TooDense:
        return None
    if len(row) != len(cells) or (np.bincount(line) * count != len(cells)).any():
        return None
    rows = row[np.lexsort((cells[row], line))].reshape(count, -1)
    is_each_once = len(np.unique(rows)) == len(cells)
    return rows if is_each_once and _are_sticks(store, flow, cells[rows], weights) else None


def _is_analytic(flow: Flow[Computed]) -> bool:
    return all(
        isinstance(node, Map) and all(part.op in _ANALYTIC for part in postorder(node.exprs[:1]))
        for stage in flow.stages
        for node in stage.nodes
    )


def _are_sticks(store: Store, flow: Flow[Computed], fractions: Ints, weights: Ints) -> bool:
    """Up to a factor in each line. Any other unknown is NaN here, and so spoils the agreement."""
    rng, size = np.random.default_rng(0), weights.shape[1]
    for _ in range(_TRIALS):
        v = np.ones(weights.shape)
        # No weight is small, so that 1 - sum(w[1:k]) keeps its digits.
        drawn = v[:, : fractions.shape[1]] = rng.uniform(0.2, 1.8, fractions.shape) / size
        memory = memory_with(store, fractions, drawn)
        interpret(flow, memory)
        left = np.cumprod(np.column_stack([np.ones(len(v)), 1 - v[:, :-1]]), axis=1)
        factors = memory[0, weights] / (v * left)
        if not (abs(factors - factors[:, :1]) < _ROUNDING * factors[:, :1]).all():
            return False
    return True
