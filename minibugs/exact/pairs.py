"""Posteriors of lone conjugate nodes, and the predictive distributions of their children."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.calculus import linear_form
from minibugs.algebra.expr import Expr, reads_in
from minibugs.algebra.indexing import Floats
from minibugs.algebra.schedule import memory_with, values_at
from minibugs.algebra.store import Kind
from minibugs.algebra.views import View
from minibugs.catalog import conjugacy, continuous, discrete, multivariate
from minibugs.catalog.law import Law
from minibugs.exact import marginals as m
from minibugs.exact.solution import Solution
from minibugs.graph.model import Plate
from minibugs.limits import MAX_TABLE_ENTRIES
from minibugs.structure.conjugate import Conjugate


def numbers_of(law: Law) -> list[Floats]:
    """The fixed arguments of a law, with one entry or line for each row."""
    return [
        law.store.low[value.cells()] if isinstance(value, View) else value.column(law.rows)
        for value in law.parameters
    ]


def marginals_of(family: conjugacy.Family, arguments: list[Floats]) -> m.Marginals:
    """For a scalar family, or for each element of a Dirichlet."""
    if family is conjugacy.DIRICHLET:
        (alpha,) = arguments
        return m.Beta(alpha.ravel(), (alpha.sum(axis=1, keepdims=True) - alpha).ravel())
    if family is conjugacy.NORMAL:
        return m.Normal(arguments[0], arguments[1] ** -0.5)
    return (m.Beta if family is conjugacy.BETA else m.Gamma)(*arguments)


def solve_pair(solution: Solution, found: Conjugate) -> None:
    plate, law, store = found.prior, found.posterior(), found.store
    arguments, cells = numbers_of(law), plate.cells.ravel()
    free = store.kind[cells] == Kind.UNKNOWN
    if found.family is conjugacy.NORMAL and not (arguments[1] > 0).all():
        return  # a flat prior with no data
    if found.family is conjugacy.WISHART:
        centre = _solve_wishart(solution, plate, *arguments)
    else:
        marginals = marginals_of(found.family, arguments)
        centre, variance = marginals.moments()
        certain = free & (variance == 0)
        solution.add(cells[free & ~certain], marginals.take(np.flatnonzero(free & ~certain)))
        solution.add(cells[certain], m.Finite(1, np.ones((int(certain.sum()), 1))))
    if plate.shape:
        for row, line in enumerate(plate.cells[:1000]):
            listed = (", ".join(map(m.number, np.ravel(argument[row]))) for argument in arguments)
            solution.joint_names.append((line, f"{found.family.title}({'; '.join(listed)})"))
    density = values_at(
        store,
        [law.log_density(plate.value())],
        plate.rows,
        memory_with(store, cells[free], centre[free]),
    )
    solution.log_density_at_centres += float(density[0].sum())
    solution.centres.append((cells[free], centre[free]))
    solution.conjugates.append(found)
    solution.methods.append((cells[free], f"conjugate {found.family.title} update"))


def _solve_wishart(solution: Solution, plate: Plate, rate: Floats, df: Floats) -> Floats:
    side = plate.shape[0]
    scale = np.linalg.inv(rate.reshape(-1, side, side))
    row, i, j = np.indices(scale.shape).reshape(3, -1)
    entry, own, other, k = scale.ravel(), scale[row, i, i], scale[row, j, j], df[row]
    on, off = np.flatnonzero(i == j), np.flatnonzero(i != j)
    cells = plate.cells.ravel()
    solution.add(cells[on], m.Gamma(k / 2, 0.5 / own).take(on))
    solution.add(
        cells[off], m.WishartEntry(k, entry, np.sqrt(np.abs(own * other - entry**2))).take(off)
    )
    return np.asarray(k * entry)


def _multiple(
    solution: Solution, value: Expr, rows: int
) -> tuple[m.Marginals, Floats, Floats] | None:
    """(the distribution of theta, offset, slope), if the value is offset + slope * theta."""
    reads = reads_in([value])
    linear = (
        linear_form(value, lambda _: True) if len(reads) == 1 and reads[0].op == "ref" else None
    )
    found = solution.of(reads[0].column(rows)) if linear else []
    if linear is None or len(found) != 1 or len(found[0][0]) < rows:
        return None
    return found[0][1], linear.offset.column(rows), linear.slopes[reads[0]].column(rows)


def rescaled(solution: Solution, value: Expr, rows: int) -> m.Marginals | None:
    """One minus a beta, or a multiple of a gamma."""
    theta, offset, slope = _multiple(solution, value, rows) or (None, np.zeros(0), np.zeros(0))
    if (
        isinstance(theta, m.Beta)
        and (((offset == 0) & (slope == 1)) | ((offset == 1) & (slope == -1))).all()
    ):
        return m.Beta(*np.where(slope > 0, theta.parameters, theta.parameters[::-1]))
    if isinstance(theta, m.Gamma) and not offset.any() and (slope > 0).all():
        return m.Gamma(theta.parameters[0], theta.parameters[1] / slope)
    return None


def predictive(solution: Solution, plate: Plate) -> m.Marginals | None:
    """The distribution of each element of an unobserved child, if it has a closed form."""
    law, entry, rows = plate.law, plate.distribution, plate.rows
    random = [
        k
        for k, p in enumerate(law.parameters)
        if not (p.is_fixed if isinstance(p, View) else p.is_constant)
    ]
    if law.is_bounded or len(random) != 1:
        return None
    if entry in (discrete.CATEGORICAL, multivariate.MULTINOMIAL):
        return _of_dirichlet(solution, plate) if random == [0] else None
    if not isinstance(argument := law.parameters[random[0]], Expr):
        return None
    theta = solution.marginals(argument, rows)
    others = [p.column(rows) for p in law.parameters if isinstance(p, Expr) and p.is_constant]
    case = type(theta), entry, random[0]
    if theta is None:
        return None
    a, b = theta.parameters[0], theta.parameters[-1]
    if case == (m.Beta, discrete.BERNOULLI, 0):
        return m.Finite(0, np.column_stack([b, a]))
    if case == (m.Beta, discrete.BINOMIAL, 0) and rows * others[0].max() < MAX_TABLE_ENTRIES:
        return m.beta_binomial(a, b, others[0])
    if case == (m.Gamma, discrete.POISSON, 0):
        return m.NegativeBinomial(b / (1 + b), a)
    if case == (m.Gamma, continuous.EXPONENTIAL, 0):
        return m.Lomax(a, b)
    if case == (m.Gamma, continuous.NORMAL, 1):
        return m.StudentT(2 * a, others[0], np.sqrt(b / a))
    if case == (m.Normal, continuous.NORMAL, 0):
        return m.Normal(a, np.sqrt(b**2 + 1 / others[0]))
    return None


def _of_dirichlet(solution: Solution, plate: Plate) -> m.Marginals | None:
    weights, store = plate.law.array(0), plate.law.store
    if weights.choice is not None:
        return None
    cells = weights.cells()
    for found in (each for each in solution.conjugates if each.family is conjugacy.DIRICHLET):
        place, width = found.places()[cells], found.prior.cells.shape[1]
        if (
            cells.shape[1] != width
            or (place != place[:, :1] // width * width + np.arange(width)).any()
            or place.max() >= found.prior.cells.size
        ):
            continue
        alpha = numbers_of(found.posterior())[0].ravel()[place]
        if not plate.shape:
            return m.Finite(1, alpha)
        trials, rest = (
            plate.law.scalar(1).column(plate.rows).repeat(width),
            alpha.sum(axis=1, keepdims=True) - alpha,
        )
        if (
            (store.kind[cells] == Kind.UNKNOWN).all()
            and (rest > 0).all()
            and cells.size * trials.max() < MAX_TABLE_ENTRIES
        ):
            return m.beta_binomial(alpha.ravel(), rest.ravel(), trials)
    return None
