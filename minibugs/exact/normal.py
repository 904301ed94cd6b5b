"""Jointly normal posteriors, and normal-gamma ones, where one gamma scales every precision."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from minibugs.algebra.calculus import linear_form
from minibugs.algebra.expr import Expr, reads_in
from minibugs.algebra.indexing import Floats, Ints, join, split_rows
from minibugs.algebra.schedule import memory_with, values_at
from minibugs.algebra.store import Kind, Store
from minibugs.catalog import conjugacy, continuous
from minibugs.exact import marginals as m
from minibugs.exact.solution import Solution
from minibugs.graph.model import Plate
from minibugs.structure.gaussian import find_gaussian, gaussian_block
from minibugs.structure.target import Target

MOST_UNKNOWNS = 3000
_MOST_GROUPS = 300
_MOST_CONDITION = 1e12


@dataclass
class Joint:
    """x | tau is normal with this mean and covariance / tau. tau is Gamma(shape, rate), or 1."""

    cells: Ints
    mean: Floats
    covariance: Floats
    tau: int | None
    shape: float = math.inf
    rate: float = math.inf

    def _marginals(self, mean: Floats, variance: Floats) -> m.Marginals:
        if self.tau is None:
            return m.Normal(mean, np.sqrt(variance))
        return m.StudentT(2 * self.shape, mean, np.sqrt(variance * self.rate / self.shape))

    def elements(self) -> m.Marginals:
        return self._marginals(self.mean, np.diag(self.covariance))

    def linear(
        self, store: Store, value: Expr, rows: int, noise: Floats | float = 0.0
    ) -> m.Marginals | None:
        linear = linear_form(value, lambda _: True)
        if linear is None or not linear.slopes or any(read.op != "ref" for read in linear.slopes):
            return None
        cells = np.stack([read.column(rows) for read in linear.slopes], 1)
        slopes = np.stack([slope.column(rows) for slope in linear.slopes.values()], 1)
        place = np.minimum(np.searchsorted(self.cells, cells), len(self.cells) - 1)
        own, fixed = self.cells[place] == cells, store.kind[cells] == Kind.FIXED
        if not (own | fixed).all():
            return None
        mean = linear.offset.column(rows) + (
            slopes * np.where(own, self.mean[place], store.low[cells])
        ).sum(axis=1)
        slopes = slopes * own
        variance = noise + sum(
            (slopes[:, [k]] * slopes * self.covariance[place[:, [k]], place]).sum(axis=1)
            for k in range(cells.shape[1])
        )
        return self._marginals(mean, np.asarray(variance)) if np.all(variance > 0) else None

    def predictive(self, plate: Plate) -> m.Marginals | None:
        law = plate.law
        if plate.distribution is not continuous.NORMAL or law.is_bounded:
            return None
        weight = _weight(law.scalar(1), self.tau, law.store)
        return (
            None
            if weight is None
            else self.linear(law.store, law.scalar(0), plate.rows, 1 / weight.column(plate.rows))
        )


def _weight(precision: Expr, tau: int | None, store: Store) -> Expr | None:
    """The constant w, if the precision is w times tau."""
    if tau is None:
        return precision if precision.is_constant else None
    read, linear = store.read(np.array([tau])), linear_form(precision, lambda _: True)
    if linear is None or not linear.offset.equals(0) or list(linear.slopes) != [read]:
        return None
    return linear.slopes[read]


def solve_normal(solution: Solution, target: Target, labels: Ints) -> list[Joint]:
    store, unknowns = target.store, target.unknowns()
    normal = store.mask(find_gaussian(target, store.mask())[0]) if len(unknowns) else store.mask()
    counts = np.bincount(labels[unknowns], minlength=len(labels))
    others = np.bincount(labels[unknowns[~normal[unknowns]]], minlength=len(labels))
    hopeful = unknowns[
        ((others <= 1) & (others < counts) & (counts <= MOST_UNKNOWNS))[labels[unknowns]]
    ]
    joints = []
    for rows in split_rows(labels[hopeful])[:_MOST_GROUPS]:
        cells = hopeful[rows]
        joint = _solve_group(
            target.split(cells)[0], np.sort(cells[normal[cells]]), cells[~normal[cells]], solution
        )
        if joint:
            joints.append(joint)
            solution.derivers.append(partial(joint.linear, store))
    return joints


def _scale_prior(target: Target, tau: int) -> tuple[Expr, Expr] | None:
    """The gamma prior of tau, if tau scales every precision and does nothing else."""
    store = target.store
    (prior,) = [plate for plate in target.priors if (plate.cells == tau).any()]
    normals = [
        plate
        for plate in target.plates
        if plate is not prior and plate.distribution is not continuous.FLAT
    ]
    if (
        prior.distribution not in conjugacy.GAMMA.priors
        or prior.links
        or prior.law.is_bounded
        or prior.rows > 1
    ):
        return None
    for plate in normals:
        if (
            plate.distribution not in (continuous.NORMAL, continuous.LOG_NORMAL)
            or plate.law.is_bounded
        ):
            return None
        means = join(read.data for read in reads_in([plate.law.scalar(0)]))
        if (
            _weight(plate.law.scalar(1), tau, store) is None
            or tau in means
            or (store.kind[means] == Kind.COMPUTED).any()
        ):
            return None
    found = conjugacy.GAMMA.priors[prior.distribution](*prior.law.parameters)
    return cast("tuple[Expr, Expr] | None", found)


def _solve_group(target: Target, cells: Ints, scale: Ints, solution: Solution) -> Joint | None:
    from scipy.sparse import coo_array

    store, size, tau = target.store, len(cells), int(scale[0]) if len(scale) else None
    quadratics = find_gaussian(target, store.mask())[1]
    if not quadratics or (tau is not None and _scale_prior(target, tau) is None):
        return None
    block = gaussian_block(store, cells, quadratics)
    ones = memory_with(store, scale, np.ones(len(scale)))

    def assembled(products: tuple[Ints, Ints, Floats, Ints, Ints], width: int) -> Floats:
        row, column, coefficient, first, second = products
        factors = (
            values_at(store, [store.read(first) * store.read(second)], len(row), ones)[0]
            if len(row)
            else 0
        )
        return np.asarray(
            coo_array((coefficient * factors, (row, column)), shape=(size, width)).toarray()
        )

    precision, shift = assembled(block.precision, size), assembled(block.shift, 1)[:, 0]
    with np.errstate(all="ignore"):
        units = np.diag(precision) ** -0.5
        scaled = precision * np.outer(units, units)
    if not np.isfinite(scaled).all() or not np.isfinite(shift).all():
        return None
    values, vectors = np.linalg.eigh(scaled)
    if not values[0] * _MOST_CONDITION > values[-1]:
        return None  # improper, or too near it for the arithmetic to be trusted
    covariance = (vectors / values) @ vectors.T * np.outer(units, units)
    joint = Joint(cells, covariance @ shift, covariance, tau)
    log_density = 0.5 * (np.log(values).sum() - size * math.log(2 * math.pi)) - np.log(units).sum()
    if tau is not None:
        if not _solve_scale(joint, target):
            return None
        centre = joint.shape / joint.rate
        log_density += (
            (size / 2 - 1) * math.log(centre)
            + joint.shape * (math.log(joint.shape) - 1)
            - math.lgamma(joint.shape)
        )
        solution.add(scale, m.Gamma(joint.shape, joint.rate))
        solution.centres.append((scale, np.array([centre])))
    solution.add(cells, joint.elements())
    solution.centres.append((cells, joint.mean))
    solution.log_density_at_centres += log_density
    solution.methods.append(
        (join([cells, scale]), "joint normal-gamma update" if len(scale) else "joint normal update")
    )
    return joint


def _solve_scale(joint: Joint, target: Target) -> bool:
    assert joint.tau is not None
    store, prior = target.store, _scale_prior(target, joint.tau)
    assert prior is not None
    shape, rate = (float(x.data) if isinstance(x, Expr) else x for x in prior)
    memory = memory_with(store, np.append(joint.cells, joint.tau), np.append(joint.mean, 1.0))
    for plate in target.plates:
        pair = next((p for p in conjugacy.GAMMA.pairs if p.child is plate.distribution), None)
        if pair is not None and plate.distribution in (continuous.NORMAL, continuous.LOG_NORMAL):
            count, square = pair.adds(plate.value(), *plate.law.parameters)
            adds = [plate.weighted(count), plate.weighted(square * plate.law.scalar(1))]
            to_shape, to_rate = values_at(store, adds, plate.rows, memory)
            shape, rate = shape + float(to_shape.sum()), rate + float(to_rate.sum())
    joint.shape, joint.rate = shape - len(joint.cells) / 2, rate
    return joint.shape > 0
