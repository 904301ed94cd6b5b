"""Normal fields whose correlation falls with distance, as GeoBUGS writes them.

Each is a `dmnorm.vcov` whose matrix has one formula for each distinct distance.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import Expr, apply
from minibugs.algebra.indexing import Floats
from minibugs.algebra.ops import exp, lgamma, log, maximum, minimum, select, sqrt
from minibugs.algebra.views import Value, View, elementwise
from minibugs.catalog.derived import constants_like, restated
from minibugs.catalog.distribution import (
    Distribution,
    Mismatch,
    Parameter,
    Rule,
    Space,
    positive,
    real,
    require_shape,
    vector,
)
from minibugs.catalog.multivariate import MULTINORMAL_COVARIANCE
from minibugs.catalog.spatial import fixed_numbers
from minibugs.catalog.tails import LOG_2
from minibugs.limits import MAX_TABLE_ENTRIES, require_room

NUGGET = 1e-6
"""Added to the correlation of each site with itself, as MultiBUGS does. Without it, the matrix of a
smooth field, or of one with two sites in one place, has no Cholesky factor."""
_EDGE_OF_DISC = 1 - 1e-12
"""At 1 the two terms of the derivative are infinite. Here the correlation is below 1e-17."""
_POINTS, _LOG_DROP = 40, 25
"""The points of the rule span the range in which the log of the integrand is this near to its peak.
A correlation is then right to 1e-9 wherever phi d is above 1e-4."""
_AXES = ("x", "y")


def _powered_exponential(d: Expr, phi: Expr, kappa: Expr) -> Expr:
    return exp(-phi * d) if kappa.equals(1) else exp(-exp(kappa * (log(phi) + log(d))))


def _disc(d: Expr, alpha: Expr) -> Expr:
    """The share of two discs of diameter alpha that overlaps."""
    r = minimum(d / alpha, _EDGE_OF_DISC)
    return 2 / math.pi * (apply("acos", r) - r * sqrt(1 - r * r))


def _matern(d: Expr, phi: Expr, nu: Expr) -> Expr:
    z = phi * d
    for order, polynomial in ((0.5, 1), (1.5, 1 + z), (2.5, 1 + z + z * z / 3)):
        if nu.equals(order):
            return polynomial * exp(-z)
    return _twice_bessel_k(nu, z, nu * (log(phi) + log(d) - LOG_2) - lgamma(nu))


def _twice_bessel_k(nu: Expr, z: Expr, log_factor: Expr) -> Expr:
    """2 K(z), times a factor, by the trapezoid rule for the integral of cosh(nu t) exp(-z cosh(t)).

    Unlike a call to SciPy, this runs in vector lanes, and has cheap derivatives by z and by nu.
    """
    curvature = sqrt(nu * nu + z * z)
    peak, rise = log((nu + curvature) / z), 1 + _LOG_DROP / curvature
    first = apply("held", maximum(peak - 1 - _LOG_DROP / nu, 0))
    step = apply("held", (peak + log(rise + sqrt(rise * rise - 1)) - first) / _POINTS)
    terms = []
    powers = [z / 2 * exp(first), z / 2 * exp(-first), exp(-2 * nu * first)]
    ratios = [exp(step), exp(-step), exp(-2 * nu * step)]
    for k in range(_POINTS):
        rising, falling, mirrored = powers
        terms.append(exp(log_factor + nu * (first + k * step) - rising - falling) * (1 + mirrored))
        powers = [power * ratio for power, ratio in zip(powers, ratios, strict=True)]
    return step * add_up([terms[0] / 2, *terms[1:]])


def distances_between(first: Floats, second: Floats) -> Floats:
    """Each has a line of coordinates for each site."""
    require_room(MAX_TABLE_ENTRIES, len(first) * len(second), "this has {} pairs of sites")
    return np.asarray(np.sqrt(((first[:, None] - second) ** 2).sum(axis=2)))


class Covariance(NamedTuple):
    """The covariance function of a field, in each row of its statement."""

    mean: View
    sites: Floats
    correlation: Callable[..., Expr]
    tau: Expr
    parameters: tuple[Expr, ...]

    def at(self, distances: Floats, nugget: Floats | float = 0.0) -> View:
        """In the shape of the distances. The nugget is added only where they are 0."""
        keys, place = np.unique(np.where(distances > 0, distances, -nugget), return_inverse=True)

        def entry(d: Expr, in_place: Expr, tau: Expr, *parameters: Expr) -> Expr:
            return select(in_place, in_place, self.correlation(d, *parameters)) / tau

        columns = np.where(keys > 0, keys, keys.max() or 1), np.where(keys > 0, 0, 1 - keys)
        constants = (constants_like(self.mean, np.abs(column)) for column in columns)
        entries = elementwise(entry, *constants, self.tau, *self.parameters)
        return entries.select(place.reshape(distances.shape))

    def among(self, sites: Floats) -> View:
        return self.at(distances_between(sites, sites), NUGGET * np.eye(len(sites)))


class Geometry(NamedTuple):
    """How to read the arguments of a field."""

    axes: int
    correlation: Callable[..., Expr]

    def covariance(self, *given: Any) -> Covariance:
        mean, *coordinates = given[: 1 + self.axes]
        for name, view in zip(_AXES, coordinates, strict=False):
            require_shape(f"{name}, like mu,", view, (mean.size,))
        sites = np.column_stack(list(map(fixed_numbers, _AXES, coordinates)))
        tau, *parameters = given[1 + self.axes :]
        return Covariance(mean, sites, self.correlation, tau, tuple(parameters))

    def as_normal(self, *given: Value) -> tuple[Any, ...]:
        field = self.covariance(*given)
        return MULTINORMAL_COVARIANCE, field.mean, field.among(field.sites)


GEOMETRIES: dict[Distribution, Geometry] = {}


def _field(name: str, geometry: Geometry, about: str, *parameters: Parameter) -> Distribution:
    common = *map(vector, ("mu", *_AXES[: geometry.axes])), positive("tau")
    entry = restated((name,), (*common, *parameters), about, geometry.as_normal, space=Space.VECTOR)
    GEOMETRIES[entry] = geometry
    return entry


def _no_density_of_its_own(*_: Any) -> Expr:
    raise Mismatch("a prediction of a field can stand only on the right of ~")


def _prediction(name: str, axes: int, is_joint: bool, about: str) -> Distribution:
    place = map(vector if is_joint else real, ("mu", *_AXES[:axes]))
    space = Space.VECTOR if is_joint else Space.REAL
    return Distribution(
        (name,), (*place, vector("S")), about, _no_density_of_its_own, space, predicts_field=True
    )


_POWER = Parameter("kappa", Rule("above 0 and at most 2", lambda k: (k > 0) & (k <= 2)))
GEOSTATISTICS = [
    _field(
        "spatial.exp",
        Geometry(2, _powered_exponential),
        "normal with variance 1/tau, and correlation exp(-(phi d)^kappa) at distance d",
        positive("phi"),
        _POWER,
    ),
    _field(
        "spatial.disc",
        Geometry(2, _disc),
        "the same, with correlation 2 (arccos(r) - r sqrt(1 - r^2)) / pi up to r = d / alpha = 1",
        positive("alpha"),
    ),
    _field(
        "spatial.matern",
        Geometry(2, _matern),
        "the same, with correlation 2 (phi d / 2)^nu besselK(phi d, nu) / gamma(nu)",
        positive("phi"),
        positive("nu"),
    ),
    _field(
        "GPexp", Geometry(1, _powered_exponential), "spatial.exp on a line", positive("phi"), _POWER
    ),
    _prediction("spatial.pred", 2, True, "the field S at new sites where its mean is mu, given S"),
    _prediction("spatial.unipred", 2, False, "the same for one site"),
    _prediction("line.pred", 1, True, "spatial.pred for GPexp"),
    _prediction("line.unipred", 1, False, "spatial.unipred for GPexp"),
]
