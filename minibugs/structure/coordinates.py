"""Unconstrained coordinates for continuous unknowns, with the transforms to and from them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from minibugs.algebra.expr import TINY, ZERO, Expr, as_expr, const
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Ints, group_rows, join, split_rows
from minibugs.algebra.nodes import Link, Map, Term, links_of, touching
from minibugs.algebra.ops import exp, ilogit, log, log_sum_exp, select, softplus
from minibugs.algebra.routines import CHOLESKY
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.algebra.store import Kind, planes_of
from minibugs.algebra.views import View, as_view, concatenate, elementwise, matrix_product, scan
from minibugs.catalog.distribution import Space, normal
from minibugs.catalog.multivariate import square
from minibugs.catalog.spatial import FIELDS
from minibugs.graph.forward import assignment, redefine
from minibugs.graph.model import Plate
from minibugs.structure.centring import Centring, Effects, PartialCentring, effects_of
from minibugs.structure.renaming import Renaming
from minibugs.structure.target import Target

FARTHEST = 700.0
"""A value that has rounded onto a bound gets a coordinate of this size: exp(-700) is not yet 0."""
_SLACK = 16
"""Vector loops run past the last coordinate."""


@dataclass(frozen=True, eq=False)
class Transform:
    """A one-to-one map between some unknowns and their coordinates."""

    cells: Ints
    coordinates: Ints
    forward: Map
    """The unknowns as a function of the coordinates, and of any other unknowns."""
    jacobian: list[Term]
    inverse: Ints
    """Computed cells that hold the coordinates of the unknowns' present values."""
    centring: Centring | None = None
    is_relative: bool = False
    """Whether the coordinates are deviations from, or in units of, other unknowns."""


@dataclass(frozen=True, eq=False)
class Chart:
    """A target in unconstrained coordinates, which take consecutive cells.

    The unknowns' own cells stay as they are. `target` reads their `images` instead, which are
    computed from the coordinates, and its terms include the log Jacobians.
    """

    transforms: list[Transform]
    target: Target
    renaming: Renaming

    @property
    def cells(self) -> Ints:
        return join(each.cells for each in self.transforms)

    @property
    def images(self) -> Ints:
        return self.renaming.cells(self.cells)

    @property
    def coordinates(self) -> Ints:
        return join(each.coordinates for each in self.transforms)

    @property
    def inverse(self) -> Ints:
        return join(each.inverse for each in self.transforms)

    @property
    def centrings(self) -> list[Centring]:
        return [each.centring for each in self.transforms if each.centring]


def unconstrain(
    target: Target, priors: Sequence[Plate], relative: bool, jacobian: bool = True
) -> Chart:
    """Coordinates for the plates' unknowns.

    If they may be `relative`, effects are partly non-centred, and bounds that are themselves among
    the unknowns go into the transforms. That suits updates which move all the unknowns together.
    """
    store, cells = target.store, np.sort(target.unknowns(priors))
    builder = _Transforms(target, cells, relative)
    transforms = [each for plate in priors for each in builder.of(plate)]
    jacobians = [term for each in transforms for term in each.jacobian] if jacobian else []
    whole = Target(store, target.plates, [*target.terms, *jacobians])
    read = [whole.cells_read(), *(cells_read(each.forward.exprs) for each in transforms)]
    renaming = Renaming(store, schedule(store, join(read)), cells, store.like(cells))
    for each in transforms:
        node = renaming.node(each.forward)
        assert isinstance(node, Map)
        redefine(store, node)
    return Chart(transforms, renaming.target(whole), renaming)


def _kept_finite(coordinate: Expr) -> Expr:
    return select(abs(coordinate) >= math.inf, select(coordinate < 0, -1, 1) * FARTHEST, coordinate)


class _Transforms:
    """Chooses the transforms for each plate, and hands out the coordinates."""

    def __init__(self, target: Target, cells: Ints, relative: bool) -> None:
        self.store = store = target.store
        self.moving = np.flatnonzero(target.flow.downstream(store.mask(cells) & relative))
        store.allocate(-store.size % 8)
        self.unused = store.variables(len(cells) + _SLACK, REAL)

    def _take(self, count: int) -> Ints:
        taken, self.unused = self.unused[:count], self.unused[count:]
        return taken

    def _holding(self, coordinate: Expr, rows: int) -> Ints:
        return self.store.define(_kept_finite(coordinate), rows)

    def of(self, plate: Plate) -> list[Transform]:
        space, store = plate.law.space, self.store
        unknown = store.kind[plate.cells] == Kind.UNKNOWN
        if space in (Space.REAL, Space.VECTOR):
            plate = plate.take(np.argsort(plate.cells[:, 0]))
            if self._follows(plate, plate.links) and (effects := effects_of(plate)):
                return [each for one in effects for each in self._within_limits(one.cells, one)]
            cells = np.sort(plate.cells[store.kind[plate.cells] == Kind.UNKNOWN])
            return self._within_limits(cells) if plate.shape else self._scalars(plate)
        groups = split_rows(unknown.sum(axis=1))
        lines = [plate.cells[rows][unknown[rows]].reshape(len(rows), -1) for rows in groups]
        if space is Space.SIMPLEX:
            return [self._stick_breaking(cells) for cells in lines]
        return [self._cholesky(plate) if space is Space.MATRIX else self._zero_sum(plate, lines[0])]

    def _follows(self, plate: Plate, links: Sequence[Link]) -> bool:
        """Whether what the links read moves too, so that coordinates should be relative to it."""
        moving = self.store.mask(self.moving)
        return not plate.absorbed and bool(touching(links, plate.rows, moving).any())

    def _scalars(self, plate: Plate) -> list[Transform]:
        bounds = plate.law.bounds()
        are_numbers = all(bound.facts.finite or bound.is_constant for bound in bounds)
        if not (are_numbers and self._follows(plate, links_of(bounds, plate.rows))):
            return self._within_limits(plate.cells[:, 0])
        is_open = [np.isinf(b.column(plate.rows)).view(np.int8) for b in bounds if b.is_constant]
        groups = [plate.take(rows) for rows in split_rows(group_rows(is_open, plate.rows)[1])]
        return [self._bounded(group.cells[:, 0], *group.law.bounds()) for group in groups]

    def _within_limits(self, cells: Ints, effects: Effects | None = None) -> list[Transform]:
        """Only bounds that always hold go into the coordinates. The density sees to the rest."""
        low, high = self.store.low[cells], self.store.high[cells]
        low = np.where(low == TINY, 0, low)
        groups = split_rows(2 * np.isinf(low) + np.isinf(high))
        effects = effects if len(groups) == 1 else None
        return [
            self._bounded(cells[rows], const(low[rows]), const(high[rows]), effects)
            for rows in groups
        ]

    def _bounded(
        self, cells: Ints, low: Expr, high: Expr, effects: Effects | None = None
    ) -> Transform:
        """The log of the distance from one bound, or the logit of the place between two."""
        store, rows = self.store, len(cells)
        coordinates, x = self._take(rows), store.read(cells)
        centring = effects and PartialCentring(store, coordinates, effects)
        u = centring.effect if centring else store.read(coordinates)
        if low.equals(-np.inf) and high.equals(np.inf):
            value, jacobian, inverse = u, as_expr(0), x
        elif high.equals(np.inf):
            value, jacobian, inverse = low + exp(u), u, _kept_finite(log(x - low))
        elif low.equals(-np.inf):
            value, jacobian, inverse = high - exp(u), u, _kept_finite(log(high - x))
        else:
            value = low + (high - low) * ilogit(u)
            jacobian = log(high - low) - softplus(u) - softplus(-u)
            inverse = _kept_finite(log(x - low) - log(high - x))
        if centring:
            jacobian, inverse = jacobian + centring.log_jacobian, centring.standardised(inverse)
        return Transform(
            cells,
            coordinates,
            Map(cells, planes_of(value, store.facts(cells).logs)),
            [Term(rows, jacobian)],
            store.define(inverse, rows),
            centring,
            is_relative=centring is not None,
        )

    def _stick_breaking(self, cells: Ints) -> Transform:
        """The logit of each share of what is left, under which a Dirichlet's are independent."""
        store, (rows, size) = self.store, cells.shape
        coordinates = inverse = self._take(rows * (size - 1))
        logs = nothing = as_view(store, as_expr(0), rows)
        if size > 1:
            sticks = View.of(store, coordinates.reshape(size - 1, rows).T)
            left = scan(lambda before, u: before - softplus(u), as_expr(0), sticks)
            shares = elementwise(lambda u: -softplus(-u), sticks)
            logs = elementwise(
                lambda a, b: a + b, concatenate([nothing, left]), concatenate([shares, nothing])
            )
            inverse = self._stick_logits(cells)
        forward = assignment(store, cells, elementwise(exp, logs, logs=1))
        jacobian = Term(cells.size, log(store.read(cells.T.ravel())))
        return Transform(cells.ravel(), coordinates, forward, [jacobian], inverse)

    def _stick_logits(self, cells: Ints) -> Ints:
        store = self.store
        logs = self._holding(log(store.read(cells.ravel())), cells.size).reshape(cells.shape)
        backwards = View.of(store, logs[:, :0:-1])
        rest = scan(log_sum_exp, as_expr(-np.inf), backwards).cells()[:, ::-1]
        logits = store.read(logs[:, :-1].T.ravel()) - store.read(rest.T.ravel())
        return store.define(logits, rest.size)

    def _cholesky(self, plate: Plate) -> Transform:
        """The entries of the Cholesky factor, with the logs of those on its diagonal."""
        store, rows = self.store, plate.rows
        matrices = View.of(store, plate.cells.reshape(rows, *plate.shape))
        side = square(matrices)[0]
        i, j = np.tril_indices(side)
        coordinates = self._take(rows * len(i)).reshape(rows, len(i))
        factor = np.full((rows, side, side), ZERO, np.int32)
        factor[:, i, j] = coordinates
        log_diagonal = store.read(coordinates[:, i == j].ravel())
        diagonal = store.define(exp(log_diagonal), rows * side)
        factor[:, range(side), range(side)] = diagonal.reshape(rows, side)
        lower = View.of(store, factor)
        forward = assignment(store, plate.cells, matrix_product(lower, lower.transposed()))
        powers = np.tile(side + 1 - np.arange(side), rows)

        inverse = matrices.apply(CHOLESKY, (side, side)).cells()[:, i * side + j]
        logs = self._holding(log(store.read(inverse[:, i == j].ravel())), rows * side)
        inverse[:, i == j] = logs.reshape(rows, side)
        jacobian = Term(rows * side, log_diagonal * const(powers))
        return Transform(
            plate.cells.ravel(), coordinates.ravel(), forward, [jacobian], inverse.ravel()
        )

    def _zero_sum(self, plate: Plate, cells: Ints) -> Transform:
        """The coordinates less their mean. That has a normal density of its own, from which the
        inverse draws it."""
        store, (rows, size) = self.store, cells.shape
        coordinates = self._take(cells.size)
        free, field = View.of(store, coordinates.reshape(cells.shape)), FIELDS[plate.distribution]
        tau = plate.law.scalar(field.tau)
        is_relative = self._follows(plate, links_of([tau], rows))
        scale = tau ** (-1 / field.power) if is_relative else as_expr(1)
        mean = free.reduce("add") / size
        values = elementwise(lambda u, m, s: (u - m) * s, free, mean, scale)
        jacobian = Term(rows, (size - 1) * log(scale) - 0.5 * size * mean * mean)

        given = View.of(store, cells)
        excess = given.reduce("add") / size
        drawn = store.read(store.define(normal() / math.sqrt(size), rows))
        inverse = elementwise(lambda x, e, s, m: (x - e) / s + m, given, excess, scale, drawn)
        return Transform(
            cells.ravel(),
            coordinates,
            assignment(store, cells, values),
            [jacobian],
            inverse.cells().ravel(),
            is_relative=is_relative,
        )
