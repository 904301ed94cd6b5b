"""Jointly normal posteriors, and normal-gamma ones, where one gamma scales every precision.

A model may fall into many independent groups of unknowns, so all the groups are solved at once.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from minibugs.algebra.calculus import linear_form
from minibugs.algebra.expr import Expr, as_expr
from minibugs.algebra.indexing import Floats, Ints, Mask, expand, join, offsets, split_rows
from minibugs.algebra.nodes import links_of, touching
from minibugs.algebra.ops import log
from minibugs.algebra.reach import TooDense
from minibugs.algebra.schedule import memory_with, values_at
from minibugs.algebra.store import Kind, Store
from minibugs.algebra.views import View
from minibugs.catalog import conjugacy, continuous
from minibugs.exact import marginals as m
from minibugs.exact.solution import Solution
from minibugs.graph.model import Plate
from minibugs.special import log_gamma
from minibugs.structure.gaussian import (
    Quadratic,
    find_gaussian,
    gaussian_block,
    is_log_normal,
    normal_unknowns,
)
from minibugs.structure.linear import Products
from minibugs.structure.target import Target

MOST_UNKNOWNS = 3000
"""In one group."""
_MOST_COVARIANCES = 3 * MOST_UNKNOWNS**2
"""In all the groups, of which the smallest are solved. It bounds the time and the memory."""
_MOST_CONDITION = 1e12
"""The inverse of a matrix with a larger condition number keeps under four digits."""
_SCALED = (continuous.NORMAL, continuous.LOG_NORMAL)


@dataclass(frozen=True, eq=False)
class Groups:
    """Independent sets of normal unknowns, each perhaps with a tau that scales its precisions."""

    cells: Ints
    """One group after another."""
    sizes: Ints
    taus: Ints | None

    @cached_property
    def owner(self) -> Ints:
        """The group of each of the cells."""
        return expand(self.sizes)[0]

    def kept(self, wanted: Mask) -> Groups:
        taus = None if self.taus is None else self.taus[wanted]
        return Groups(self.cells[wanted[self.owner]], self.sizes[wanted], taus)

    @property
    def unknowns(self) -> Ints:
        return self.cells if self.taus is None else join([self.cells, self.taus])

    @cached_property
    def _starts(self) -> tuple[Ints, Ints]:
        return offsets(self.sizes)[:-1], offsets(self.sizes**2)[:-1]

    def entry(self, first: Ints, second: Ints) -> Ints:
        """Where a pair of places in one group is found, among the groups' matrices end to end."""
        group, (cell_starts, matrix_starts) = self.owner[first], self._starts
        row, column = first - cell_starts[group], second - cell_starts[group]
        return np.asarray(matrix_starts[group] + row * self.sizes[group] + column)

    def group_of_rows(self, plate: Plate) -> Ints:
        """For each row, that of the unknowns in it or read by it."""
        number = np.zeros(plate.law.store.size, np.int64)
        number[self.cells] = self.owner
        if self.taus is not None:
            number[self.taus] = np.arange(len(self.taus))
        found = np.zeros(plate.rows, np.int64)
        for cell_sets, which in plate.all_links:
            highest = number[cell_sets].max(axis=1)
            found = np.maximum(found, highest if which is None else highest[which])
        return found


@dataclass(frozen=True, eq=False)
class Joint:
    """The joint posterior of some normal unknowns, in independent groups.

    In each group, x | tau is normal with covariance / tau. tau is Gamma(shape, rate), or 1.
    """

    groups: Groups
    mean: Floats
    covariances: Floats
    """The groups' matrices, end to end."""
    log_determinants: Floats
    """Of each group's precision matrix."""
    gamma: tuple[Floats, Floats] | None = None
    """The shape and rate of each tau."""

    def kept(self, wanted: Mask) -> Joint:
        return Joint(
            self.groups.kept(wanted),
            self.mean[wanted[self.groups.owner]],
            self.covariances[wanted.repeat(self.groups.sizes**2)],
            self.log_determinants[wanted],
            self.gamma and (self.gamma[0][wanted], self.gamma[1][wanted]),
        )

    def _marginals(self, group: Ints, mean: Floats, variance: Floats) -> m.Marginals:
        if self.gamma is None:
            return m.Normal(mean, np.sqrt(variance))
        shape, rate = (each[group] for each in self.gamma)
        return m.StudentT(2 * shape, mean, np.sqrt(variance * rate / shape))

    def elements(self) -> m.Marginals:
        places = np.arange(len(self.mean))
        variance = self.covariances[self.groups.entry(places, places)]
        return self._marginals(self.groups.owner, self.mean, variance)

    def linear(
        self,
        store: Store,
        value: Expr,
        rows: int,
        noise: Floats | float = 0.0,
        taus: Ints | None = None,
    ) -> m.Marginals | None:
        """`noise` is a further variance, which in each row is over that one of the `taus`."""
        linear = linear_form(value, lambda _: True)
        if linear is None or not linear.slopes or any(read.op != "ref" for read in linear.slopes):
            return None
        cells = np.stack([read.column(rows) for read in linear.slopes], 1)
        slopes = np.stack([slope.column(rows) for slope in linear.slopes.values()], 1)
        place = np.full(store.size, -1)
        place[self.groups.cells] = np.arange(len(self.mean))
        own, place = place[cells] >= 0, np.maximum(place[cells], 0)
        if not (own | (store.kind[cells] == Kind.FIXED)).all():
            return None
        group = np.where(own, self.groups.owner[place], -1)
        last = group.max(axis=1)
        if self.groups.taus is not None:  # a sum of t variables of different groups is none
            is_one_group = ((group == last[:, None]) | ~own).all() and (last >= 0).all()
            if not is_one_group or (taus is not None and (taus != self.groups.taus[last]).any()):
                return None
        centres = np.where(own, self.mean[place], store.low[cells])
        mean, variance = linear.offset.column(rows) + (slopes * centres).sum(axis=1), noise
        for k in range(cells.shape[1]):
            together = own & (group == group[:, [k]])
            pairs = self.groups.entry(place[:, [k]], np.where(together, place, place[:, [k]]))
            variance = variance + (
                slopes[:, [k]] * slopes * together * self.covariances[pairs]
            ).sum(1)
        return self._marginals(last, mean, np.asarray(variance)) if np.all(variance > 0) else None

    def predictive(self, plate: Plate) -> m.Marginals | None:
        law, taus = plate.law, None
        if plate.distribution is not continuous.NORMAL or law.is_bounded:
            return None
        weight = law.scalar(1)
        if self.gamma is not None:
            if (multiple := _as_multiple(weight)) is None:
                return None
            weight, taus = multiple[0], multiple[1].column(plate.rows)
        if not weight.is_constant:
            return None
        return self.linear(
            law.store, law.scalar(0), plate.rows, 1 / weight.column(plate.rows), taus
        )


def _as_multiple(precision: Expr) -> tuple[Expr, Expr] | None:
    """The constant w and the read of tau, if the precision is w times tau."""
    linear = linear_form(precision, lambda _: True)
    if linear is None or not linear.offset.equals(0) or len(linear.slopes) != 1:
        return None
    ((read, weight),) = linear.slopes.items()
    return (weight, read) if read.op == "ref" else None


def _normal_part(target: Target) -> tuple[Ints, list[Quadratic]]:
    cells = normal_unknowns(target)
    return find_gaussian(target, cells[~is_log_normal(target.store, cells)])


def solve_normal(solution: Solution, target: Target, labels: Ints) -> list[Joint]:
    store, unknowns = target.store, target.unknowns()
    if not len(unknowns):
        return []
    is_normal = store.mask(_normal_part(target)[0])[unknowns]
    normals, others = (
        each[np.lexsort((each, labels[each]))]
        for each in (unknowns[is_normal], unknowns[~is_normal])
    )
    sizes, spare = (np.bincount(labels[each], minlength=len(labels)) for each in (normals, others))
    hopeful = (sizes > 0) & (spare <= 1) & (sizes + spare <= MOST_UNKNOWNS)
    smallest_first = np.flatnonzero(hopeful)[np.argsort(sizes[hopeful], kind="stable")]
    hopeful[smallest_first] = np.cumsum(sizes[smallest_first] ** 2) <= _MOST_COVARIANCES
    joints = []
    for count in (0, 1):
        chosen = hopeful & (spare == count)
        taus = others[chosen[labels[others]]] if count else None
        groups = Groups(normals[chosen[labels[normals]]], sizes[chosen], taus)
        if joint := _solve_groups(target, groups):
            _record(solution, joint)
            solution.derivers.append(partial(joint.linear, store))
            joints.append(joint)
    return joints


def _solve_groups(target: Target, groups: Groups) -> Joint | None:
    if len(groups.cells) and groups.taus is not None:
        groups = groups.kept(_tau_only_scales(target.split(groups.unknowns)[0], groups))
    if not len(groups.cells):
        return None
    joint = _given_unit_scale(target.split(groups.unknowns)[0], groups)
    if joint and len(joint.mean) and groups.taus is not None:
        joint = _with_scales(target.split(joint.groups.unknowns)[0], joint)
    return joint if joint and len(joint.mean) else None


def _gamma_prior(plate: Plate) -> tuple[Floats, Floats] | None:
    """The shape and rate in each row, if the plate is a gamma prior with fixed parameters."""
    convert = conjugacy.GAMMA.priors.get(plate.distribution)
    if plate.observed or plate.links or plate.law.is_bounded or convert is None:
        return None
    found = [
        as_expr(x).column(plate.rows)
        for x in convert(*plate.law.parameters) or ()
        if not isinstance(x, View)
    ]
    return (found[0], found[1]) if found else None


def _tau_only_scales(target: Target, groups: Groups) -> Mask:
    """The groups whose tau has a gamma prior, scales every precision, and does nothing else."""
    assert groups.taus is not None
    store, valid = target.store, np.ones(len(groups.sizes), bool)
    is_tau = store.mask(groups.taus)
    for whole in target.plates:
        own = is_tau[whole.cells].any(axis=1)
        for plate in whole.where(own):
            valid[groups.group_of_rows(plate)] &= _gamma_prior(plate) is not None
        for plate in whole.where(~own) if whole.distribution is not continuous.FLAT else ():
            is_scaled = _is_scaled(plate, is_tau)
            # A row that reads computed cells may not show its group, so all above it are dropped.
            for part in plate.where(~is_scaled):
                touched = target.flow.upstream(store.mask(join(x.cells() for x in part.all_links)))
                valid[groups.owner[touched[groups.cells]]] = False
                valid[touched[groups.taus]] = False
    return valid


def _is_scaled(plate: Plate, is_tau: Mask) -> Mask:
    """The rows that are normal with a multiple of a tau for their precision, and a plain mean."""
    law, store = plate.law, plate.law.store
    is_normal = plate.distribution in _SCALED and not law.is_bounded
    if not is_normal or (multiple := _as_multiple(law.scalar(1))) is None:
        return np.zeros(plate.rows, bool)
    barred = store.of_kind(Kind.COMPUTED)
    barred[: len(is_tau)] |= is_tau
    is_plain = ~touching(links_of([law.scalar(0)], plate.rows), plate.rows, barred)
    return np.asarray(is_plain & is_tau[multiple[1].column(plate.rows)])


def _given_unit_scale(target: Target, groups: Groups) -> Joint | None:
    """The groups whose posterior is proper, as they would be if every tau were 1."""
    store, sizes = target.store, groups.sizes
    if not (quadratics := _normal_part(target)[1]):
        return None
    try:
        block = gaussian_block(store, groups.cells, quadratics)
    except TooDense:
        return None
    taus = groups.cells[:0] if groups.taus is None else groups.taus
    ones = memory_with(store, taus, np.ones(len(taus)))

    def added_up(products: Products, places: Ints, count: int) -> Floats:
        if not len(places):
            return np.zeros(count)
        factor = store.read(products.factor)
        values = products.coefficient * values_at(store, [factor], len(places), ones)[0]
        return np.bincount(places, values, count).astype(np.float64)

    lower = block.precision
    below = lower.take(lower.row > lower.column)
    precision = Products.joined([lower, below._replace(row=below.column, column=below.row)])
    entries = groups.entry(precision.row, precision.column)
    matrices = added_up(precision, entries, int((sizes**2).sum()))
    vectors = added_up(block.shift, block.shift.column, len(groups.cells))
    log_determinants, starts = np.zeros(len(sizes)), offsets(sizes)
    for alike in split_rows(sizes):
        places = starts[alike, None] + np.arange(sizes[alike[0]])
        square = groups.entry(places[:, :, None], places[:, None, :])
        covariance, log_determinants[alike] = _inverted(matrices[square])
        matrices[square] = covariance
        vectors[places] = (covariance @ vectors[places][..., None])[..., 0]
    is_proper = np.isfinite(log_determinants + np.bincount(groups.owner, vectors))
    return Joint(groups, vectors, matrices, log_determinants).kept(is_proper)


def _inverted(precisions: Floats) -> tuple[Floats, Floats]:
    """The inverses and log determinants of a stack of matrices.

    The latter are NaN where a matrix is singular, or too near it for the arithmetic to be trusted.
    """
    units = np.diagonal(precisions, axis1=1, axis2=2) ** -0.5
    outer = units[:, :, None] * units[:, None, :]
    scaled = precisions * outer
    scaled[~np.isfinite(scaled).all(axis=(1, 2))] = 0
    values, vectors = np.linalg.eigh(scaled)
    inverses = (vectors / values[:, None, :]) @ vectors.transpose(0, 2, 1) * outer
    logs = (np.log(values) - 2 * np.log(units)).sum(axis=1)
    return inverses, np.where(values[:, 0] * _MOST_CONDITION > values[:, -1], logs, np.nan)


def _with_scales(target: Target, joint: Joint) -> Joint:
    """Adds the marginal posterior of each tau, and keeps the groups in which that is proper."""
    store, groups, count = target.store, joint.groups, len(joint.groups.sizes)
    memory = memory_with(store, groups.unknowns, np.append(joint.mean, np.ones(count)))
    shape, rate = -groups.sizes / 2, np.zeros(count)
    for plate in target.plates:
        if plate.distribution in _SCALED:
            x, (mean, precision) = store.read(plate.cells[:, 0]), plate.law.scalars()
            residual = (x if plate.distribution is continuous.NORMAL else log(x)) - mean
            amounts = [plate.weighted(0.5), plate.weighted(0.5 * precision * residual**2)]
            adds = values_at(store, amounts, plate.rows, memory)
        else:
            adds = list(_gamma_prior(plate) or ())
        for total, added in zip((shape, rate), adds, strict=False):
            total += np.bincount(groups.group_of_rows(plate), added, count)
    return replace(joint, gamma=(shape, rate)).kept(shape > 0)


def _record(solution: Solution, joint: Joint) -> None:
    groups, title = joint.groups, "joint normal update"
    log_density = 0.5 * (joint.log_determinants - groups.sizes * math.log(2 * math.pi))
    if joint.gamma is not None and groups.taus is not None:
        (shape, rate), title = joint.gamma, "joint normal-gamma update"
        log_density += (groups.sizes / 2 - 1) * np.log(shape / rate)
        log_density += shape * (np.log(shape) - 1) - log_gamma(shape)
        solution.add(groups.taus, m.Gamma(shape, rate))
        solution.centres.append((groups.taus, shape / rate))
    solution.add(groups.cells, joint.elements())
    solution.centres.append((groups.cells, joint.mean))
    solution.log_density_at_centres += float(log_density.sum())
    solution.methods.append((groups.unknowns, title))
