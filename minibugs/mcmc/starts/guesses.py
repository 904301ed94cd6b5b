"""First guesses at the unknowns: dispersed, but far less so than draws from a vague prior."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import Expr, Facts, as_expr
from minibugs.algebra.facts import POSITIVE
from minibugs.algebra.indexing import Floats
from minibugs.algebra.ops import exp, floor, ilogit, log, log1p, maximum, minimum, select
from minibugs.algebra.store import Kind, set_values
from minibugs.algebra.views import Value, View, elementwise
from minibugs.catalog.distribution import INF, Space, uniform
from minibugs.catalog.law import Law
from minibugs.codegen.runner import Runner
from minibugs.graph.forward import assignment, redefine
from minibugs.graph.initial_values import Given
from minibugs.graph.model import CUT, Graph, Plate
from minibugs.mcmc.starts.balancing import Balancer
from minibugs.structure.sums import FixedSum
from minibugs.structure.target import Target

_NEAR = 2.0
"""A bound that is so near to 0 counts as being of order one."""
_PLAUSIBLE = math.log(1e-6)
"""A moderate value that is farther out in its prior gives way to a typical one."""


def _moderate(low: Expr, high: Expr, t: Expr) -> Expr:
    """A value of order one between the bounds, where there is one."""
    width = high - low
    inside = select(
        width < INF, low + width * ilogit(t), select(low > -INF, low + exp(t), high - exp(t))
    )
    above_low = select((abs(low) <= _NEAR) & (width > 4 * _NEAR), low + exp(t), inside)
    return select((low < -_NEAR) & (high > _NEAR), t, above_low)


def _log_mass_near(law: Law, x: Expr) -> Expr:
    """The log density of the log of its distance from the nearer bound."""
    low, high = law.bounds()
    return law.log_density(x) + log(minimum(x - low, high - x))


def _scalar_guess(law: Law, spread: Expr) -> Expr:
    t = spread * (3 * uniform() - 1.5)
    low, high = law.bounds()
    if law.space.discrete:
        return law.draw() if law.can_draw else minimum(maximum(floor(t), low), high)  # type: ignore[return-value]
    moderate = _moderate(low, high, t)
    is_unbounded = low.equals(-INF) and high.equals(INF)
    if law.distribution.draw is not None and not law.is_bounded:
        # Tails and quantiles often need SciPy, which takes longer to import than a small run.
        drawn = law.draw()
        assert isinstance(drawn, Expr)
        if not is_unbounded:
            return select(_log_mass_near(law, moderate) > _PLAUSIBLE, moderate, drawn)
        if law.distribution.parameters[0].is_location and isinstance(law.parameters[0], Expr):
            return law.scalar(0) + t * minimum(2 * abs(drawn - law.scalar(0)), 1)
    if not law.has_quantile:
        return moderate
    if is_unbounded:
        middle = law.bounded_quantile(as_expr(0.5))
        return middle + t * minimum(law.bounded_quantile(as_expr(0.84)) - middle, 1)
    if law.is_bounded and law.parameters and law.distribution.parameters[0].is_location:
        # A truncation that leaves the centre well inside only keeps the sign right.
        centre, is_free = law.scalar(0), law.support()[0].equals(-INF)
        is_inside = (centre - low > _NEAR) & (high - centre > _NEAR) & is_free
        moderate = select(is_inside, centre + minimum(maximum(t, -1), 1), moderate)
    below, above = law.tails(moderate)
    central = law.bounded_quantile(ilogit(minimum(maximum(t, -6), 6)))
    return select((below > _PLAUSIBLE) & (above > _PLAUSIBLE), moderate, central)


def _array_guess(plate: Plate, spread: Expr) -> Value:
    law, store = plate.law, plate.law.store
    if law.space is Space.COUNTS:
        return law.draw()
    free = View.of(store, store.constant(store.kind[plate.cells] != Kind.FIXED))
    noise = elementwise(lambda on, s: on * s * (2 * uniform() - 1), free, spread, each_row=True)
    if law.space is Space.SIMPLEX:
        weights = elementwise(lambda on, t: on * exp(t / maximum(abs(t), 1)), free, noise)
        return elementwise(lambda w, total: w / total, weights, weights.reduce("add"), logs=1)
    if law.space is Space.MATRIX:
        identity = View.of(
            store, store.constant(np.eye(math.isqrt(noise.size)).ravel()), plate.rows
        )
        return elementwise(lambda on, t: on * exp(t), identity, noise)
    if law.space is Space.ZERO_SUM:
        centre = noise.reduce("add") / free.reduce("add")
        return elementwise(lambda t, mean: 0.3 * (t - mean), noise, centre)
    mean = law.array(0) if law.array(0).size == noise.size else as_expr(0)
    guess = elementwise(lambda m, t: m + 0.5 * t, mean, noise)
    if law.censoring:
        guess = elementwise(
            lambda x, lo, hi: select((x > lo) & (x < hi), x, _moderate(lo, hi, 0 * x)),
            guess,
            *law.censoring,
        )
    return guess


class Guesser:
    """Goes forward through the graph, so that each guess suits its parents' values."""

    def __init__(self, graph: Graph, target: Target, sums: list[FixedSum]) -> None:
        self.graph = graph
        store, plates = target.store.copy(), target.priors
        self.store = store
        # A total of real terms may read whole ones, so those come first.
        ordered = sorted(sums, key=lambda each: not store.facts(each.lines).whole)
        self._balancers = [Balancer(target, each) for each in ordered]
        self._spread = store.variables(1, POSITIVE)
        spread, cyclic = store.read(self._spread), store.mask(graph.mutual)
        self.cells = graph.unknowns(plates)
        cuts = [plate for plate in graph.plates if plate.distribution is CUT]
        self._given_in = np.zeros(store.size, np.int64)
        """For each unknown, a cell that holds the value that was given for it, or infinity."""
        in_cycle = [(plate, cyclic[plate.cells].any(axis=1)) for plate in (*plates, *cuts)]
        parts = [
            part for plate, rows in in_cycle for side in (rows, ~rows) for part in plate.where(side)
        ]
        for plate in (each.on(store) for each in parts):
            if plate.distribution is CUT:
                value: Value = plate.law.draw()
            elif plate.shape:
                value = _array_guess(plate, spread)
            elif cyclic[plate.cells].any():
                low, high = (
                    store.read(store.constant(bound[plate.cells[:, 0]]))
                    for bound in (store.low, store.high)
                )
                value = _moderate(low, high, spread * (3 * uniform() - 1.5))
                value = floor(value) if plate.law.space.discrete else value
            else:
                value = _scalar_guess(plate.law, spread)
            node = assignment(store, plate.cells, value)
            self._given_in[node.cells] = store.variables(len(node.cells), Facts())
            given = store.read(self._given_in[node.cells])
            planes = zip((given, log(given), log1p(-given)), node.exprs, strict=False)
            exprs = tuple(select(given < INF, *pair) for pair in planes)
            redefine(store, replace(node, exprs=exprs))
        self._runner = Runner(store, np.concatenate([self.cells, graph.unknowns(cuts)]))

    def guess(self, given: Given, spread: float, rng: np.random.Generator) -> Floats:
        """Memory for the graph's cells, with the given values kept."""
        memory = self.graph.memory(self.store)
        memory[0, self._spread] = spread
        memory[0, self._given_in[self._given_in > 0]] = INF
        is_unknown = self._given_in[given.cells] > 0
        memory[0, self._given_in[given.cells[is_unknown]]] = given.values[is_unknown]
        self._runner.run(memory, rng)
        set_values(memory, self.cells, memory[0, self.cells])
        memory = memory[:, : self.graph.store.size]
        for balancer in self._balancers:
            balancer.balance(memory, given.cells)
        return memory
