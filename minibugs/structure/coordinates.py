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
from minibugs.algebra.ops import (
    exp,
    expm1,
    ilogit,
    log,
    log1p,
    log_sum_exp,
    maximum,
    minimum,
    require,
    select,
    softplus,
)
from minibugs.algebra.routines import CHOLESKY
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.algebra.store import Kind, planes_of
from minibugs.algebra.views import Value, View, as_view, concatenate, elementwise, scan
from minibugs.catalog.continuous import GAMMA
from minibugs.catalog.distribution import Space, normal
from minibugs.catalog.matrices import diagonal, square, square_product
from minibugs.catalog.multivariate import WISHART
from minibugs.catalog.spatial import FIELDS
from minibugs.graph.forward import assignment, redefine
from minibugs.graph.model import Plate
from minibugs.structure.block_centring import block_centring
from minibugs.structure.centring import Centring, Effects, PartialCentring, effects_of
from minibugs.structure.curves import shape_parameters
from minibugs.structure.gaussian import GaussianBlock
from minibugs.structure.measurements import Measurements
from minibugs.structure.normal_solvers import log_volume, solver_for
from minibugs.structure.renaming import Renaming
from minibugs.structure.ridges import is_bounded_coefficient, linear_coefficients
from minibugs.structure.target import Target

FARTHEST = 700.0
"""A value that has rounded onto a bound gets a coordinate of this size: exp(-700) is not yet 0."""
_TINY_SHAPE, _KNEE = 0.1, -10.0
"""The log of a gamma variate has a left tail of length 1 / shape, which for a rate of decay or
the scale of a Wishart the data may not cut off. No step size suits both ends, so it is squeezed
below the knee."""
_OVERFLOW, _NEGLIGIBLE_MASS = 690.0, 0.002
"""The log of nearly the largest number, and a mass that is below the error of any quantile."""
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
    target: Target,
    priors: Sequence[Plate],
    relative: bool,
    jacobian: bool = True,
    keeps_ridges_straight: bool = False,
) -> Chart:
    """Coordinates for the plates' unknowns.

    If they may be `relative`, effects are partly non-centred, and bounds that are themselves among
    the unknowns go into the transforms. That suits updates which move all the unknowns together.
    `keeps_ridges_straight` is for coefficients, as `ridges` describes, and not for use with that.
    """
    store, cells = target.store, np.sort(target.unknowns(priors))
    builder, transforms = _Transforms(target, cells, relative), list[Transform]()
    if keeps_ridges_straight and (block := linear_coefficients(target, cells)):
        transforms.append(builder.standardised(block))
        is_taken = store.mask(block.cells)
        priors = [part for plate in priors for part in plate.where(~is_taken[plate.cells[:, 0]])]
    for plate in priors:
        is_plain = keeps_ridges_straight and is_bounded_coefficient(plate)
        transforms += [builder.identity(plate.cells[:, 0])] if is_plain else builder.of(plate)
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


def _is_vague_scale(target: Target, plate: Plate) -> bool:
    """Whether it is a gamma of tiny shape, on the shape of a curve or the scale of a matrix."""
    if plate.distribution is not GAMMA or plate.law.is_bounded:
        return False
    if not plate.law.scalar(0).facts.high < _TINY_SHAPE:
        return False
    matrices = [each for each in target.priors if each.law.space is Space.MATRIX]
    read = join(link.cells() for each in matrices for link in each.links)
    return bool(np.isin(plate.cells, [*read, *shape_parameters(target)]).all())


class _Transforms:
    """Chooses the transforms for each plate, and hands out the coordinates."""

    def __init__(self, target: Target, cells: Ints, relative: bool) -> None:
        self.target = target
        self.store = store = target.store
        self.moving = np.flatnonzero(target.flow.downstream(store.mask(cells) & relative))
        self.measurements = Measurements(target, store.mask(self.moving))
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
            is_relative = self._follows(plate, plate.links) or self.measurements.cover(plate.cells)
            if is_relative and (centred := self._partly_centred(plate)):
                return centred
            cells = np.sort(plate.cells[store.kind[plate.cells] == Kind.UNKNOWN])
            return self._within_limits(cells) if plate.shape else self._scalars(plate)
        groups = split_rows(unknown.sum(axis=1))
        lines = [plate.cells[rows][unknown[rows]].reshape(len(rows), -1) for rows in groups]
        if space is Space.SIMPLEX:
            return [self._stick_breaking(cells) for cells in lines]
        return [self._cholesky(plate) if space is Space.MATRIX else self._zero_sum(plate, lines[0])]

    def identity(self, cells: Ints) -> Transform:
        coordinates = self._take(len(cells))
        forward, inside = self._with_edges(cells, coordinates)
        return Transform(cells, coordinates, forward, [inside], cells)

    def standardised(self, block: GaussianBlock) -> Transform:
        """Coordinates that are standard normal under the block's density."""
        store, cells, solver = self.store, block.cells, solver_for(self.store, block)
        assert solver is not None, "so small a block can be solved"
        coordinates = self._take(len(cells))
        values, pivots = solver.solve(coordinates)
        forward, inside = self._with_edges(cells, values)
        terms = [log_volume(store, pivots), inside]
        return Transform(cells, coordinates, forward, terms, solver.standardise(cells))

    def _with_edges(self, cells: Ints, values: Ints) -> tuple[Map, Term]:
        """The cells take these values, and their bounds are left as edges of the support."""
        store = self.store
        x, low, high = store.read(values), const(store.low[cells]), const(store.high[cells])
        planes = planes_of(minimum(maximum(x, low), high), int(store.logs(cells).max()))
        return Map(cells, planes), Term(len(cells), require((x >= low) & (x <= high)))

    def _follows(self, plate: Plate, links: Sequence[Link]) -> bool:
        """Whether what the links read moves too, so that coordinates should be relative to it."""
        moving = self.store.mask(self.moving)
        return not plate.absorbed and bool(touching(links, plate.rows, moving).any())

    def _partly_centred(self, plate: Plate) -> list[Transform]:
        if effects := effects_of(plate, self.measurements):
            return [each for one in effects for each in self._within_limits(one.cells, one)]
        if not (block := block_centring(self.target, plate)):
            return []
        cells, coordinates = block.cells, self._take(len(block.cells))
        values, jacobian, inverse = block.placed_at(coordinates)
        forward = Map(cells, (self.store.read(values),))
        return [
            Transform(cells, coordinates, forward, [jacobian], inverse, block, is_relative=True)
        ]

    def _scalars(self, plate: Plate) -> list[Transform]:
        bounds = plate.law.bounds()
        if len(self.moving) and _is_vague_scale(self.target, plate):
            return [self._squeezed_log(plate)]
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

    def _squeezed_log(self, plate: Plate) -> Transform:
        """The log, of which the part below a knee is squeezed by a second log.

        A matrix keeps no logs, and overflows if its scale is too far out in the tail. Where the
        mass beyond is negligible, that place is made a boundary, so that it is no divergence.
        """
        store, rows, cells = self.store, plate.rows, plate.cells[:, 0]
        coordinates, logs = self._take(rows), _kept_finite(log(store.read(cells)))
        depth = maximum(_KNEE - store.read(coordinates), 0) / 2
        u = maximum(store.read(coordinates), _KNEE) - 2 * expm1(depth)
        inverse = maximum(logs, _KNEE) - 2 * log1p(maximum(_KNEE - logs, 0) / 2)
        forward, jacobian = Map(cells, (exp(u), u)), Term(rows, u + depth)
        if math.exp(-_OVERFLOW * plate.law.scalar(0).facts.low) < _NEGLIGIBLE_MASS:
            jacobian = Term(rows, jacobian.value + require(u > -_OVERFLOW))
        return Transform(cells, coordinates, forward, [jacobian], store.define(inverse, rows))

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
        """The logs of the Cholesky factor's diagonal, and its other entries in units of the
        diagonal one of their row. A change of scale then moves only the logs, and those follow
        a Wishart's scale if that moves."""
        store, rows = self.store, plate.rows
        matrices = View.of(store, plate.cells.reshape(rows, *plate.shape))
        side = square(matrices)[0]
        i, j = np.tril_indices(side)
        coordinates = self._take(rows * len(i)).reshape(rows, len(i))
        units = np.full((rows, side), ZERO)
        if plate.distribution is WISHART and self._follows(plate, plate.law.array(0).links):
            units = elementwise(lambda r: -0.5 * log(r), diagonal(plate.law.array(0))).cells()
        log_unit = store.read(units[:, i].ravel())
        log_scale = store.read(coordinates[:, i == j][:, i].ravel()) + log_unit
        relative = np.where(i == j, store.constant(1.0), coordinates)
        entries = exp(log_scale) * store.read(relative.ravel())
        factor = np.full((rows, side, side), ZERO, np.int32)
        factor[:, i, j] = store.define(entries, relative.size, stored=True).reshape(rows, -1)
        lower = View.of(store, factor)
        forward = assignment(store, plate.cells, square_product(lower, lower.transposed()))
        is_diagonal = const(np.tile(i == j, rows))
        jacobian = Term(relative.size, (side + 1) * is_diagonal * log_scale)

        found = matrices.apply(CHOLESKY, (side, side)).cells()
        entry, pivot = (store.read(found[:, i * side + k].ravel()) for k in (j, i))
        inverse = self._holding(
            select(is_diagonal, log(pivot) - log_unit, entry / pivot), relative.size
        )
        return Transform(plate.cells.ravel(), coordinates.ravel(), forward, [jacobian], inverse)

    def _zero_sum(self, plate: Plate, cells: Ints) -> Transform:
        """The coordinates less their mean. That has a normal density of its own, from which the
        inverse draws it."""
        store, (rows, size) = self.store, cells.shape
        coordinates = self._take(cells.size)
        free, field = View.of(store, coordinates.reshape(cells.shape)), FIELDS[plate.distribution]
        tau = plate.law.scalar(field.tau)
        is_relative = self._follows(plate, links_of([tau], rows))
        scale = tau ** (-1 / field.power) if is_relative else as_expr(1)
        mean, centre = free.reduce("add") / size, self._centre_of_field(plate, field.mean)
        values = elementwise(lambda u, m, s, c: (u - m) * s + c, free, mean, scale, centre)
        jacobian = Term(rows, (size - 1) * log(scale) - 0.5 * size * mean * mean)

        given = View.of(store, cells)
        excess = given.reduce("add") / size
        drawn = store.read(store.define(normal() / math.sqrt(size), rows))
        inverse = elementwise(
            lambda x, c, e, s, m: (x - c - e) / s + m, given, centre, excess, scale, drawn
        )
        return Transform(
            cells.ravel(),
            coordinates,
            assignment(store, cells, values),
            [jacobian],
            inverse.cells().ravel(),
            is_relative=is_relative or isinstance(centre, View),
        )

    def _centre_of_field(self, plate: Plate, place: int | None) -> Value:
        """Its mean in the areas that are not held at 0, if it has one that moves."""
        if place is None or not self._follows(plate, plate.law.array(place).links):
            return as_expr(0)
        is_free = self.store.kind[plate.cells[0]] == Kind.UNKNOWN
        return plate.law.array(place).select(np.flatnonzero(is_free))
