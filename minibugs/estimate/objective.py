"""A log likelihood as a compiled function of unbounded coordinates, with its gradient."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from minibugs.algebra.expr import Expr, postorder
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import NO_CELLS, Floats, Ints, Mask, join
from minibugs.algebra.nodes import Term, touching
from minibugs.algebra.ops import log1p, select
from minibugs.algebra.schedule import cells_read
from minibugs.codegen.slots import places_of
from minibugs.density.log_density import LogDensity
from minibugs.graph.model import Graph, Plate
from minibugs.structure.smoothness import (
    ancestors,
    formulas_of,
    in_step_functions,
    is_constraint,
    without_gradient,
)
from minibugs.structure.target import Target

_MOST_CALLS = 200_000
"""About ten seconds on a small model. They are counted, so that a seed decides the result."""
_KINKS = ("abs", "min", "max")


class Objective:
    """The function to maximise. A *point* is a vector of its coordinates.

    A parameter with fixed bounds has a log or a logit for its coordinate. Any other constraint,
    such as the bound that an observation sets on its support, makes the value minus infinity. A
    logarithmic barrier (Fiacco and McCormick 1968) lets an ascent slide along those.
    """

    def __init__(
        self,
        graph: Graph,
        target: Target,
        priors: Sequence[Plate],
        model: Target,
        unbounded: Ints = NO_CELLS,
    ) -> None:
        """`model` is the target before anything was integrated out. The `unbounded` parameters
        are their own coordinates, whatever bounds they have."""
        self.graph, self.target, self.priors, self.model = graph, target, priors, model
        store = target.store.copy()
        store.low[unbounded], store.high[unbounded] = -np.inf, np.inf
        target = target.on(store)
        self._barrier_weight = store.variables(1, REAL)
        barriers = _barriers(target, target.unknowns(priors), store.read(self._barrier_weight))
        self.has_constraints = bool(barriers)
        # A maximum does not move with the coordinates, so no Jacobian is added.
        self.density = density = LogDensity(
            Target(store, target.plates, [*target.terms, *barriers]),
            [plate.on(store) for plate in priors],
            jacobian=False,
        )
        self.cells, self.memory = density.cells, density.compile(graph)
        self.set_barrier(0.0)
        self.constant = self.memory.call(density.constants)
        """What a height lacks of the whole log density. It depends on the coordinates chosen."""
        self._calls, self._unbounded, self._others = 0, unbounded, dict[bytes, Objective]()

        scalars = [e for e in density.chart.transforms if len(e.cells) == len(e.coordinates)]
        places = places_of(join(each.coordinates for each in scalars), density.coordinates)
        self.owners = owners = np.full(len(density.coordinates), -1)
        """For each coordinate, the one parameter that it decides, or -1 as in a simplex."""
        owners[places] = join(each.cells for each in scalars)
        self.is_log: Mask = (
            (owners < 0) | np.isfinite(store.low[owners]) | np.isfinite(store.high[owners])
        )
        """Which coordinates are logs or logits, and so have no units."""
        self.is_stepped: Mask = np.isin(owners, in_step_functions(model))
        self.may_jump: Mask = self.is_stepped | np.isin(owners, without_gradient(model))
        self.may_bend: Mask = self.may_jump | np.isin(owners, _in_kinks(target))

    @property
    def is_spent(self) -> bool:
        """Whether a search should do no more than it must."""
        return self._calls > _MOST_CALLS

    def without_bounds(self, cells: Ints) -> Objective:
        """Another objective, in which these parameters too are their own coordinates."""
        cells = np.union1d(cells, self._unbounded)
        if (key := cells.tobytes()) not in self._others:
            self._others[key] = Objective(self.graph, self.target, self.priors, self.model, cells)
        return self._others[key]

    def set_barrier(self, weight: float) -> None:
        self.memory.planes[0, self._barrier_weight] = weight

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        """The heights, which are log likelihoods up to a constant, and the gradients."""
        self._calls += 1
        return self.density.value_and_gradient(self.memory, points)

    def at(self, point: Floats) -> tuple[float, Floats]:
        heights, slopes = self(point[None])
        return float(heights[0]), slopes[0]

    def point_of(self, state: Floats) -> Floats:
        """The coordinates for memory of the graph's cells."""
        row = self.density.slots.read(state)[None]
        return np.asarray(self.density.unconstrain(self.memory, row)[0])

    def points_for(self, values: Floats) -> Floats:
        """The coordinates for rows of the parameters' values."""
        return self.density.unconstrain(self.memory, self.density.slots.with_logs(values))

    def values(self, points: Floats) -> Floats:
        """The parameters at each point, in the order of `cells`."""
        return self.density.constrain(self.memory, points)[:, : len(self.cells)]


def _in_kinks(target: Target) -> Ints:
    """The cells that pass through abs(), min() or max(), in a formula or in a density."""
    parts = postorder(each.value for each in (*formulas_of(target), *target.all_terms()))
    return ancestors(target, cells_read([part for part in parts if part.op in _KINKS]))


def _barriers(target: Target, parameters: Ints, weight: Expr) -> list[Term]:
    """Each is the log of a small slack, and levels off so as to push nothing to infinity."""
    moving = target.flow.downstream(target.store.mask(parameters))
    conditions = [Term(t.rows, each) for t in target.all_terms() for each in _required(t.value)]
    for plate in filter(is_constraint, target.plates):
        holds = Term(plate.rows, plate.law.scalar(0))
        conditions += holds.where(target.store.low[plate.cells[:, 0]] == 1)
    slacks = [Term(rows, slack) for rows, each in conditions for slack in _slacks(each)]
    return [
        Term(rows, select(slack > 0, -weight * log1p(1 / slack), 0))
        for term in slacks
        for rows, slack in term.where(touching(term.links, term.rows, moving))
    ]


def _required(log_density: Expr) -> Iterator[Expr]:
    """The conditions without which it is minus infinity."""
    pending, seen = [log_density], set[Expr]()
    while pending:
        if (part := pending.pop()) not in seen:
            seen.add(part)
            if part.op == "require":
                yield part.args[0]
            elif part.op in ("add", "mul", "times"):
                pending += part.args


def _slacks(condition: Expr) -> Iterator[Expr]:
    """What must be positive for it to hold. That something is finite is no constraint."""
    if condition.op in ("and", "mul", "times"):
        for part in condition.args:
            yield from _slacks(part)
    elif condition.op in ("lt", "le"):
        low, high = condition.args
        if not (low.equals(-np.inf) or high.equals(np.inf) or (high - low).facts.low >= 0):
            yield high - low
