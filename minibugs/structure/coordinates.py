"""Gives continuous unknowns unbounded coordinates, of which they become computed nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from minibugs.algebra.evaluate import evaluate
from minibugs.algebra.expr import TINY, ZERO, Expr, as_expr, const
from minibugs.algebra.facts import REAL
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import Floats, Ints, Mask, group_rows, join, split_rows
from minibugs.algebra.nodes import Computed, Link, Map, Term, links_of, touching
from minibugs.algebra.ops import exp, ilogit, log, softplus, sqrt
from minibugs.algebra.routines import CHOLESKY
from minibugs.algebra.schedule import cells_read, interpret, schedule
from minibugs.algebra.store import Kind, Store, planes_of
from minibugs.algebra.views import View, as_view, concatenate, elementwise, matrix_product, scan
from minibugs.catalog.distribution import Space
from minibugs.catalog.multivariate import square
from minibugs.catalog.spatial import FIELDS
from minibugs.graph.forward import assignment, redefine
from minibugs.graph.model import Plate
from minibugs.structure.centring import Centring, Effects, centring_of, effects_of
from minibugs.structure.target import Target

_FARTHEST = 700.0
"""A start that has rounded onto a bound gets a coordinate of this size."""


@dataclass(eq=False)
class Part:
    """Unknowns and their coordinates."""

    cells: Ints
    coordinates: Ints
    nodes: list[Map]
    jacobian: list[Term]
    invert: Callable[[Floats], Floats]
    """The coordinates, from memory that holds the unknowns."""
    centring: Centring | None = None


@dataclass(eq=False)
class Chart:
    parts: list[Part] = field(default_factory=list)
    _parents: Flow[Computed] | None = None

    @property
    def cells(self) -> Ints:
        return join(part.cells for part in self.parts)

    @property
    def coordinates(self) -> Ints:
        return join(part.coordinates for part in self.parts)

    def enter(self, memory: Floats) -> None:
        """Sets the coordinates so that they give the unknowns' present values."""
        for part in self.parts:
            if part.centring:
                memory[0, part.centring.weight], memory[0, part.centring.pull] = 1, 0
        if self._parents:
            interpret(self._parents, memory)
        with np.errstate(all="ignore"):
            for part in self.parts:
                found = np.nan_to_num(
                    part.invert(memory), nan=np.nan, posinf=_FARTHEST, neginf=-_FARTHEST
                )
                memory[0, part.coordinates] = found


def unconstrain(
    target: Target, priors: Sequence[Plate], jointly: bool, pinned: Mask | None = None
) -> tuple[Target, Chart]:
    """The same target over coordinates for the plates' unknowns, which take consecutive cells.

    If they will move `jointly`, a coordinate may be relative to other unknowns, unless those are
    `pinned`: moved by an update that expects their children to stay still.
    """
    store, cells = target.store, target.unknowns(priors)
    slack = 16  # vector loops run past the last coordinate
    store.allocate(-store.size % 8)
    pool = store.variables(len(cells) + slack, REAL)
    fixed_in_place = target.flow.downstream(pinned) if pinned is not None else store.mask()
    builder = _Builder(
        store, pool, target.flow.downstream(store.mask(cells)), fixed_in_place, jointly
    )
    parts = [part for plate in priors for part in builder.parts(plate)]
    chart = Chart(parts, schedule(store, cells_read(builder.parents)))
    for node in (node for part in parts for node in part.nodes):
        redefine(store, node)
    return Target(
        store, target.plates, [*target.terms, *(t for p in parts for t in p.jacobian)]
    ), chart


class _Builder:
    def __init__(self, store: Store, pool: Ints, moving: Mask, pinned: Mask, jointly: bool) -> None:
        self.store, self.pool, self.jointly = store, pool, jointly
        self.moving, self.pinned = moving, pinned
        self.parents: list[Expr] = []

    def _take(self, count: int) -> Ints:
        taken, self.pool = self.pool[:count], self.pool[count:]
        return taken

    def parts(self, plate: Plate) -> list[Part]:
        space, store = plate.law.space, self.store
        unknown = store.kind[plate.cells] == Kind.UNKNOWN
        if space in (Space.REAL, Space.VECTOR):
            plate = plate.take(np.argsort(plate.cells[:, 0]))
            effects = effects_of(plate)
            if effects and self._may_follow(plate, plate.links):
                return [
                    part for each in effects for part in self._bounded_in_place(each.cells, each)
                ]
            in_place = np.sort(plate.cells[store.kind[plate.cells] == Kind.UNKNOWN])
            return self._bounded_in_place(in_place) if plate.shape else self._scalars(plate)
        groups = split_rows(unknown.sum(axis=1))
        lines = [plate.cells[rows][unknown[rows]].reshape(len(rows), -1) for rows in groups]
        if space is Space.SIMPLEX:
            return [self._sticks(cells) for cells in lines]
        return [self._cholesky(plate) if space is Space.MATRIX else self._zero_sum(plate, lines[0])]

    def _may_follow(self, plate: Plate, links: Sequence[Link]) -> bool:
        """Whether what the links read moves with the block, so that coordinates can follow it."""
        if plate.absorbed or not self.jointly:
            return False
        pinned, moving = (
            touching(links, plate.rows, self._padded(cells)).any()
            for cells in (self.pinned, self.moving)
        )
        return bool(moving and not pinned)

    def _padded(self, marked: Mask) -> Mask:
        return np.pad(marked, (0, self.store.size - len(marked)))

    def _scalars(self, plate: Plate) -> list[Part]:
        law, cells = plate.law, plate.cells[:, 0]
        bounds = law.bounds()
        if not self._may_follow(plate, links_of(bounds, plate.rows)) or not all(
            b.facts.finite or b.is_constant for b in bounds
        ):
            return self._bounded_in_place(cells)
        self.parents += bounds
        is_open = [np.isinf(b.column(plate.rows)) * 1 for b in bounds if b.is_constant]
        groups = [plate.take(rows) for rows in split_rows(group_rows(is_open, plate.rows)[1])]
        return [self._bounded(group.cells[:, 0], *group.law.bounds()) for group in groups]

    def _bounded_in_place(self, cells: Ints, effects: Effects | None = None) -> list[Part]:
        """Only bounds that always hold go into the coordinates. The density sees to the rest."""
        low, high = self.store.low[cells], self.store.high[cells]
        low = np.where(low == TINY, 0, low)
        groups = split_rows(2 * np.isinf(low) + np.isinf(high))
        effects = effects if len(groups) == 1 else None
        return [
            self._bounded(cells[rows], const(low[rows]), const(high[rows]), effects)
            for rows in groups
        ]

    def _bounded(self, cells: Ints, low: Expr, high: Expr, effects: Effects | None = None) -> Part:
        store, rows = self.store, len(cells)
        coordinates, x, centring = self._take(rows), store.read(cells), None
        u, centre, total = store.read(coordinates), as_expr(0), as_expr(1)
        if effects:
            centring = centring_of(store, coordinates, effects)
            total = effects.precision + store.read(centring.weight)
            centre = (effects.precision * effects.mean + store.read(centring.pull)) * (1 / total)
            u = store.read(store.define(centre + u * sqrt(1 / total), rows, stored=True))
            self.parents += [effects.mean, effects.precision]
        if low.equals(-np.inf) and high.equals(np.inf):
            value, jacobian, inverse = u, as_expr(0), x
        elif high.equals(np.inf):
            value, jacobian, inverse = low + exp(u), u, log(x - low)
        elif low.equals(-np.inf):
            value, jacobian, inverse = high - exp(u), u, log(high - x)
        else:
            value, inverse = low + (high - low) * ilogit(u), log(x - low) - log(high - x)
            jacobian = log(high - low) - softplus(u) - softplus(-u)
        inverse = (inverse - centre) * sqrt(total)
        return Part(
            cells,
            coordinates,
            [Map(cells, planes_of(value, store.facts(cells).logs))],
            [Term(rows, jacobian - 0.5 * log(total))],
            lambda memory: evaluate([inverse], memory, rows)[0],
            centring,
        )

    def _sticks(self, cells: Ints) -> Part:
        """Stick breaking, under which a Dirichlet's coordinates are independent."""
        store, (rows, size) = self.store, cells.shape
        coordinates = self._take(rows * (size - 1))
        nothing = as_view(store, as_expr(0), rows)
        logs = nothing
        if size > 1:
            sticks = View.of(store, coordinates.reshape(size - 1, rows).T)
            left = scan(lambda before, u: before - softplus(u), as_expr(0), sticks)
            shares = elementwise(lambda u: -softplus(-u), sticks)
            logs = elementwise(
                lambda a, b: a + b, concatenate([nothing, left]), concatenate([shares, nothing])
            )
        node = assignment(store, cells, elementwise(exp, logs, logs=1))

        def invert(memory: Floats) -> Floats:
            log_shares = np.maximum(memory[1, cells], -_FARTHEST)
            later = np.logaddexp.accumulate(log_shares[:, ::-1], axis=1)[:, ::-1]
            return np.asarray((log_shares[:, :-1] - later[:, 1:]).T.ravel())

        return Part(
            cells, coordinates, [node], [Term(cells.size, log(store.read(cells.T.ravel())))], invert
        )

    def _cholesky(self, plate: Plate) -> Part:
        store, rows = self.store, plate.rows
        side = square(View.of(store, plate.cells.reshape(rows, *plate.shape)))[0]
        i, j = np.tril_indices(side)
        coordinates = self._take(rows * len(i)).reshape(rows, len(i))
        factor = np.full((rows, side, side), ZERO, np.int32)
        factor[:, i, j] = coordinates
        log_diagonal = store.read(coordinates[:, i == j].ravel())
        factor[:, range(side), range(side)] = store.define(exp(log_diagonal), rows * side).reshape(
            rows, side
        )
        lower = View.of(store, factor)
        node = assignment(store, plate.cells, matrix_product(lower, lower.transposed()))
        powers = np.tile(side + 1 - np.arange(side), rows)

        def invert(memory: Floats) -> Floats:
            entries = CHOLESKY.evaluate(memory[0, plate.cells])[:, i * side + j]
            return np.ravel(np.where(i == j, np.log(entries), entries))

        return Part(
            plate.cells,
            coordinates.ravel(),
            [node],
            [Term(rows * side, log_diagonal * const(powers))],
            invert,
        )

    def _zero_sum(self, plate: Plate, cells: Ints) -> Part:
        """The coordinates less their mean, which has a standard normal density of its own."""
        store, (rows, size) = self.store, cells.shape
        coordinates = self._take(cells.size)
        free = View.of(store, coordinates.reshape(cells.shape))
        field_of = FIELDS[plate.distribution]
        tau = plate.law.scalar(field_of.tau)
        scale = (
            tau ** (-1 / field_of.power)
            if self._may_follow(plate, links_of([tau], rows))
            else as_expr(1)
        )
        mean = free.reduce("add") / size
        node = assignment(store, cells, elementwise(lambda u, m, s: (u - m) * s, free, mean, scale))
        self.parents.append(scale)

        def invert(memory: Floats) -> Floats:
            x = memory[0, cells] / evaluate([scale], memory, rows)[0][:, None]
            return np.asarray(x - x.mean(axis=1, keepdims=True)).ravel()

        jacobian = (size - 1) * log(scale) - 0.5 * size * mean * mean
        return Part(cells, coordinates, [node], [Term(rows, jacobian)], invert)
