"""Adaptive quadrature over the continuous effects of many groups, for many draws at once.

The rule is centred on each integrand's mode and scaled by its curvature (Liu and Pierce 1994).
With one point it is Laplace's formula, which is exact for a normal integrand.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import take
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.nodes import Term
from minibugs.assessment.function import CellFunction
from minibugs.assessment.links import UNLINKED
from minibugs.assessment.marginal import GroupedTerm, NotIntegrable, totals_of
from minibugs.assessment.sample import Sample
from minibugs.batching import slices
from minibugs.graph.model import Graph, Plate
from minibugs.structure.coordinates import unconstrain
from minibugs.structure.target import Target

_POINTS = {1: (1, 3, 5, 9, 15, 40, 80, 160), 2: (1, 3, 5, 7, 11, 17, 40), 3: (1, 3, 5, 7, 11)}
"""On each axis, for so many dimensions. The cheapest rule that agrees with the last is used."""
_MOST_HERMITE_POINTS, _SINH_RANGE = 21, 4.5
"""Longer rules are the trapezoid rule in asinh(x), which reaches heavy tails and other modes.
Their counts are even, so that a mode at the edge of a cliff falls between two points."""
_TOLERANCE = 5e-4
"""Of the log likelihood, over the root of the number of groups, as its standard error grows."""
_HOPELESS = 100
"""Times the tolerance. If the last two rules differ by more, the effects stay as they are."""
_PILOT_DRAWS, _PILOT_VALUES = 100, 2_000_000
"""The draws on which rules are compared, and the most evaluations that this may take."""
_UNDAMPED_STEPS, _MOST_STEPS = 8, 20
"""Of Newton's method, for each group's mode. One that is slow to settle is damped."""
_SLACK = 1e-3
"""By so much a step may end below the best point so far, which is taken in its place."""
_LONGEST_STEP, _MOST_SHRINKING, _MOST_GROWTH = 4.0, 30.0, 3.0
"""Of one Newton step, and of the scale after it, in units of the scale before."""
_SETTLED = 0.5
"""A step, or the log of a change of scale, below which the rule is centred well enough."""
_FAR, _LEAST_DROP, _WIDENING = 10.0, 3.5, 4.0
"""So many scales from its mode, even a Cauchy density has dropped by that much in the log. If an
integrand has not, a cliff beside the mode has set the scale, which is then widened."""


class _Rule(NamedTuple):
    points: Floats
    """Of shape (point, axis)."""
    log_weights: Floats


def _rule(count: int, dimensions: int) -> _Rule:
    if count <= _MOST_HERMITE_POINTS:
        x, weights = np.polynomial.hermite_e.hermegauss(count)
        logs = np.log(weights) + x * x / 2
    else:
        t, step = np.linspace(-_SINH_RANGE, _SINH_RANGE, count, retstep=True)
        x, logs = np.sinh(t), np.log(step * np.cosh(t))
    grid = np.indices((count,) * dimensions).reshape(dimensions, -1).T
    return _Rule(x[grid], logs[grid].sum(axis=1))


class _Frame(NamedTuple):
    """The point x of a rule stands for the coordinates `centre + axes @ x`."""

    centre: Floats
    """Of shape (coordinate, draw, group)."""
    axes: Floats
    """Upper triangular, of shape (coordinate, axis, draw, group)."""


class Quadrature:
    """Maps draws of its `inputs` to the log integral of each group's density."""

    def __init__(
        self,
        graph: Graph,
        totals: Ints,
        priors: Sequence[Plate],
        owner_of: Ints,
        sample: Sample,
        copies: Ints,
    ) -> None:
        """`totals` hold the log densities. `owner_of` has the place among those for each cell that
        is integrated over, and all groups have equally many. Each stands for so many `copies`."""
        store, count = graph.store, len(totals)
        named = [replace(plate, absorbed=True) for plate in priors]
        chart = unconstrain(Target(store, named, [Term(count, store.read(totals))]), named, False)
        pieces = [GroupedTerm(store.read(chart.renaming.cells(totals)), np.arange(count))]
        for each in chart.transforms:
            if len(own := np.flatnonzero(owner_of[each.cells] != UNLINKED)):
                (jacobian,) = take([each.jacobian[0].value], own)
                pieces.append(GroupedTerm(jacobian, owner_of[each.cells[own]]))
        order = np.argsort(owner_of[chart.cells], kind="stable").reshape(count, -1).T
        self._shape = order.shape
        self._density = CellFunction(
            graph, totals_of(store, pieces, count), last_inputs=chart.coordinates[order].ravel()
        )
        self._start = CellFunction(graph, chart.inverse[order].ravel())
        self.inputs = join([self._density.inputs, self._start.inputs])
        if not self._calibrate(sample, copies):
            raise NotIntegrable(chart.cells)

    @np.errstate(invalid="ignore")
    def _calibrate(self, sample: Sample, copies: Ints) -> bool:
        """Finds the first guess at each scale, and the rule. Tells whether that is accurate."""
        dimensions, count = self._shape
        values = np.concatenate(sample.thinned(_PILOT_DRAWS).values(self.inputs))
        spread = self._own_coordinates(values).std(axis=1)
        self._scale = np.where(spread > 0, spread, 1.0)
        rules = [_rule(points, dimensions) for points in _POINTS[dimensions]]
        values = values[:: 1 + len(values) * count * len(rules[-1].points) // _PILOT_VALUES]
        frame = self._adapted(values)
        finest = self._integrals(values, frame, rules[-1])
        tolerance = _TOLERANCE * float(np.sqrt(copies.sum()))
        for rule in rules[:-1]:
            error = float(np.abs(self._integrals(values, frame, rule) - finest).mean(0) @ copies)
            if error < tolerance:
                break
        self._rule = rule if error < tolerance else rules[-1]
        self.cost = count * (len(self._rule.points) + 4 * len(_stencil(dimensions)))
        """Roughly the densities that it evaluates for a draw."""
        return error < _HOPELESS * tolerance

    def __call__(self, values: Floats) -> Floats:
        width = self._shape[1] * len(_stencil(self._shape[0]))
        parts = (values[rows] for rows in slices(len(values), width))
        return np.concatenate([self._integrals(x, self._adapted(x), self._rule) for x in parts])

    def _own_coordinates(self, values: Floats) -> Floats:
        coordinates = self._start(values[:, len(self._density.inputs) :])
        return coordinates.reshape(len(values), *self._shape).transpose(1, 0, 2)

    def _heights(self, values: Floats, frame: _Frame, points: Floats) -> Floats:
        """The log densities, of shape (point, draw, group)."""
        at = np.tensordot(points, frame.axes, (1, 1)) + frame.centre
        inputs = at.transpose(0, 2, 1, 3).reshape(len(points), len(values), -1)
        heights = self._density(values[:, : len(self._density.inputs)], inputs)
        return np.where(heights < np.inf, heights, -np.inf)

    @np.errstate(all="ignore")
    def _adapted(self, values: Floats) -> _Frame:
        """Newton's method by differences. Each draw's own effects are a start near the mode."""
        dimensions, centre = self._shape[0], self._own_coordinates(values)
        axes = np.eye(dimensions)[:, :, None, None] * np.broadcast_to(
            self._scale[:, None], centre.shape
        )
        stencil = _stencil(dimensions)
        for turn in range(_MOST_STEPS):
            heights = self._heights(values, _Frame(centre, axes), stencil)
            slopes, curvature = _derivatives(heights, dimensions)
            change = _inverse_factor(curvature)
            step = np.einsum("ij...,i...->j...", change, slopes).clip(-_LONGEST_STEP, _LONGEST_STEP)
            move = np.einsum("ij...,j...->i...", change, step)
            proposed = _Frame(centre + np.einsum("ij...,j...->i...", axes, move), axes)
            is_lower = (
                self._heights(values, proposed, stencil[:1])[0] < heights.max(axis=0) - _SLACK
            )
            move[:, is_lower] = stencil[heights[:, is_lower].argmax(axis=0)].T
            centre = centre + np.einsum("ij...,j...->i...", axes, move)
            if turn >= _UNDAMPED_STEPS:  # beside a cliff, the scale would swing to and fro
                change = (change + np.eye(dimensions)[:, :, None, None]) / 2
            axes = np.einsum("ij...,jk...->ik...", axes, change)
            if max(np.abs(move).max(), np.abs(np.log(np.diagonal(change))).max()) < _SETTLED:
                break
        return self._widened(values, _Frame(centre, axes))

    def _widened(self, values: Floats, frame: _Frame) -> _Frame:
        steps = _FAR * np.eye(dimensions := self._shape[0])
        points = np.vstack([np.zeros(dimensions), steps, -steps])
        for _ in range(_MOST_STEPS):
            heights = self._heights(values, frame, points)
            is_narrow = np.maximum(*np.split(heights[1:], 2)) > heights[0] - _LEAST_DROP
            if not (is_narrow := is_narrow & np.isfinite(heights[0])).any():
                break
            frame = _Frame(frame.centre, frame.axes * np.where(is_narrow, _WIDENING, 1))
        return frame

    @np.errstate(all="ignore")
    def _integrals(self, values: Floats, frame: _Frame, rule: _Rule) -> Floats:
        total = np.full(frame.centre.shape[1:], -np.inf)
        for part in slices(len(rule.points), frame.centre.size):
            logs = (
                self._heights(values, frame, rule.points[part]) + rule.log_weights[part, None, None]
            )
            top = np.maximum(np.maximum(logs.max(axis=0), total), -1e300)
            total = top + np.log(np.exp(total - top) + np.exp(logs - top).sum(axis=0))
        return np.asarray(total + np.log(np.diagonal(frame.axes)).sum(axis=-1))


def _stencil(dimensions: int) -> Floats:
    """The origin, a step along each axis and each diagonal of two, and the opposite steps."""
    axes = np.eye(dimensions)
    steps = np.array([*axes, *(a + b for a, b in combinations(axes, 2))])
    return np.vstack([np.zeros(dimensions), steps, -steps])


def _derivatives(heights: Floats, dimensions: int) -> tuple[Floats, Floats]:
    """The gradient and minus the Hessian. A height that is not finite halves the scale."""
    ahead, behind = np.split(heights[1:], 2)
    slopes, bends = (ahead - behind)[:dimensions] / 2, 2 * heights[0] - ahead - behind
    curvature = np.zeros((dimensions, *slopes.shape))
    curvature[range(dimensions), range(dimensions)] = bends[:dimensions]
    for k, (i, j) in enumerate(combinations(range(dimensions), 2), dimensions):
        curvature[i, j] = curvature[j, i] = (bends[k] - bends[i] - bends[j]) / 2
    if (lost := ~np.isfinite(bends).all(axis=0)).any():
        slopes[:, lost], curvature[:, :, lost] = 0, 4 * np.eye(dimensions)[:, :, None]
    # A very steep side would make the scale collapse, and the step with it.
    excess = np.maximum(np.diagonal(curvature).max(axis=-1) / _MOST_SHRINKING**2, 1)
    return slopes / excess, curvature / excess


def _inverse_factor(curvature: Floats) -> Floats:
    """The upper triangular B for which B'CB is the identity, by Gram and Schmidt's method.

    Along an axis where the curvature C is small or negative, the scale grows by a fixed factor.
    """
    size = len(curvature)
    factor = np.zeros(curvature.shape)
    for j in range(size):
        factor[j, j] = 1
        for k in range(j):
            overlap = np.einsum("i...,i...->...", curvature[j], factor[:, k])
            factor[:, j] -= overlap * factor[:, k]
        square = np.einsum("i...,ij...,j...->...", factor[:, j], curvature, factor[:, j])
        factor[:, j] /= np.sqrt(np.maximum(square, _MOST_GROWTH**-2))
    return factor
