"""Closed-form distributions of single numbers, many at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from minibugs.algebra.expr import Expr, const
from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.ops import exp, log
from minibugs.algebra.schedule import values_at
from minibugs.algebra.store import Store
from minibugs.catalog import continuous, discrete
from minibugs.catalog.distribution import Distribution
from minibugs.catalog.law import Law

MOST_STATES_SHOWN = 30
"""A longer list of probabilities says less than a mean and an interval."""


def number(x: float) -> str:
    return f"{x:.10g}" if float(x).is_integer() else f"{x:.6g}"


class Marginals(ABC):
    """One distribution for each row of the parameters."""

    title: ClassVar[str]
    labels: ClassVar[tuple[str, ...]] = ()
    is_discrete: ClassVar[bool] = False

    def __init__(self, *parameters: ArrayLike) -> None:
        self.parameters: list[Floats] = np.broadcast_arrays(
            *(np.atleast_1d(p) * 1.0 for p in parameters)
        )  # type: ignore[assignment]

    def __len__(self) -> int:
        return len(self.parameters[0])

    def take(self, rows: Ints) -> Marginals:
        return type(self)(*(parameter[rows] for parameter in self.parameters))

    def name(self, row: int) -> str:
        labels = self.labels or [""] * len(self.parameters)
        listed = (
            f"{label}={number(p[row])}" if label else number(p[row])
            for label, p in zip(labels, self.parameters, strict=True)
        )
        return f"{self.title}({', '.join(listed)})"

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """The means and variances, which are NaN where they do not exist."""

    @abstractmethod
    def cdf(self, x: Floats) -> Floats:
        """At a point for each row or, if there is one row, at any number of points."""

    @abstractmethod
    def quantile(self, p: float) -> Floats: ...

    @abstractmethod
    def frozen(self, row: int) -> Any:
        """As a frozen distribution of scipy.stats."""

    def upper_tail(self, x: Floats) -> Floats:
        return 1 - self.cdf(x)

    def states(self, row: int) -> dict[int, float] | None:
        """The probability of each value, if a few values hold nearly all."""
        if not self.is_discrete:
            return None
        single = self.take(np.array([row]))
        low, high = single.quantile(1e-9)[0], single.quantile(1 - 1e-9)[0]
        if not high - low < MOST_STATES_SHOWN:
            return None
        values = np.arange(low - 1, high + 1)
        return dict(zip(map(int, values[1:]), np.diff(single.cdf(values)).tolist(), strict=True))


class _FromCatalog(Marginals):
    """Marginals whose distribution is an entry of the catalog."""

    distribution: ClassVar[Distribution]
    scipy_name: ClassVar[str]

    def arguments(self) -> tuple[ArrayLike, ...]:
        return tuple(self.parameters)

    def scipy_arguments(self, *parameters: float) -> tuple[float, ...]:
        return parameters

    def _evaluated(self, quantity: Callable[[Law], Expr], rows: int) -> Floats:
        store = Store()
        value = quantity(Law(self.distribution, tuple(map(const, self.arguments())), store, rows))
        return values_at(store, [value], rows, store.memory())[0]

    def cdf(self, x: Floats) -> Floats:
        return self._evaluated(lambda law: exp(law.tails(const(x))[0]), len(x))

    def upper_tail(self, x: Floats) -> Floats:
        return self._evaluated(lambda law: exp(law.tails(const(x))[1]), len(x))

    def quantile(self, p: float) -> Floats:
        return self._evaluated(lambda law: law.quantile(log(p), log(1 - p)), len(self))

    def frozen(self, row: int) -> Any:
        import scipy.stats

        return getattr(scipy.stats, self.scipy_name)(
            *self.scipy_arguments(*(p[row] for p in self.parameters))
        )


class Beta(_FromCatalog):
    title, distribution, scipy_name = "Beta", continuous.BETA, "beta"

    def moments(self) -> tuple[Floats, Floats]:
        a, b = self.parameters
        return a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1))


class Gamma(_FromCatalog):
    """By shape and rate, as in dgamma."""

    title, distribution, scipy_name = "Gamma", continuous.GAMMA, "gamma"

    def moments(self) -> tuple[Floats, Floats]:
        shape, rate = self.parameters
        return shape / rate, shape / rate**2

    def scipy_arguments(self, *p: float) -> tuple[float, ...]:
        return p[0], 0, 1 / p[1]


class Normal(_FromCatalog):
    title, distribution, scipy_name, labels = "Normal", continuous.NORMAL, "norm", ("mean", "sd")

    def arguments(self) -> tuple[ArrayLike, ...]:
        return self.parameters[0], self.parameters[1] ** -2.0

    def moments(self) -> tuple[Floats, Floats]:
        return self.parameters[0], self.parameters[1] ** 2


class StudentT(_FromCatalog):
    title, distribution, scipy_name, labels = (
        "StudentT",
        continuous.STUDENT,
        "t",
        ("df", "loc", "scale"),
    )

    def arguments(self) -> tuple[ArrayLike, ...]:
        df, location, scale = self.parameters
        return location, scale**-2.0, df

    def moments(self) -> tuple[Floats, Floats]:
        df, location, scale = self.parameters
        return np.where(df > 1, location, np.nan), scale**2 * df / np.where(df > 2, df - 2, np.nan)


class Lomax(_FromCatalog):
    title, distribution, scipy_name = "Lomax", continuous.GENERALISED_PARETO, "lomax"
    labels = ("shape", "scale")

    def arguments(self) -> tuple[ArrayLike, ...]:
        shape, scale = self.parameters
        return 0, scale / shape, 1 / shape

    def moments(self) -> tuple[Floats, Floats]:
        shape, scale = self.parameters
        mean = scale / np.where(shape > 1, shape - 1, np.nan)
        return mean, mean**2 * shape / np.where(shape > 2, shape - 2, np.nan)

    def scipy_arguments(self, *p: float) -> tuple[float, ...]:
        return p[0], 0, p[1]


class NegativeBinomial(_FromCatalog):
    """The predictive distribution of a Poisson count whose mean has a gamma posterior."""

    title, distribution, scipy_name = "NegativeBinomial", discrete.NEGATIVE_BINOMIAL, "nbinom"
    labels, is_discrete = ("p", "r"), True

    def moments(self) -> tuple[Floats, Floats]:
        p, r = self.parameters
        return r * (1 - p) / p, r * (1 - p) / p**2

    def quantile(self, p: float) -> Floats:
        """By bisection between Cantelli's bounds, which takes few steps for many rows."""
        from scipy.special import betainc

        (chance, size), (mean, variance) = self.parameters, self.moments()
        low = np.maximum(np.floor(mean - np.sqrt(variance * (1 - p) / p)), 0)
        high = np.ceil(mean + np.sqrt(variance * p / (1 - p)))
        while len(rows := np.flatnonzero(high - low > 1e-15 * high)):
            middle = np.floor((low[rows] + high[rows]) / 2)
            short = betainc(size[rows], middle + 1, chance[rows]) < p - 1e-14
            low[rows[short]], high[rows[~short]] = middle[short] + 1, middle[~short]
        return np.asarray(high)

    def scipy_arguments(self, *p: float) -> tuple[float, ...]:
        return p[::-1]


class Finite(Marginals):
    """The values low, low + 1, ... with a line of probabilities for each row."""

    title, is_discrete = "Categorical", True

    def __init__(
        self, low: ArrayLike, chances: Floats, names: Callable[[int], str] | None = None
    ) -> None:
        self.parameters = [
            np.broadcast_to(low, len(chances)) * 1.0,
            chances / chances.sum(axis=1, keepdims=True),
        ]
        self._names = names

    def take(self, rows: Ints) -> Marginals:
        names = self._names
        return Finite(
            self.parameters[0][rows], self.parameters[1][rows], names and (lambda k: names(rows[k]))
        )

    def _table(self, row: int) -> tuple[Floats, Floats]:
        low, chances = self.parameters[0][row], self.parameters[1][row]
        count = max(np.flatnonzero(chances)[-1] + 1, min(2, len(chances)))
        return low + np.arange(count), chances[:count]

    def name(self, row: int) -> str:
        values, chances = self._table(row)
        if self._names:
            return self._names(row)
        if values.tolist() == [0, 1]:
            return f"Bernoulli({number(chances[1])})"
        listed = (
            number(p) if values[0] == 1 else f"{number(v)}: {number(p)}"
            for v, p in zip(values[:12], chances, strict=False)
        )
        return f"Categorical({', '.join(listed)}{', ...' if len(values) > 12 else ''})"

    def moments(self) -> tuple[Floats, Floats]:
        low, chances = self.parameters
        steps = np.arange(chances.shape[1])
        mean = (chances * steps).sum(axis=1)
        return low + mean, (chances * (steps - mean[:, None]) ** 2).sum(axis=1)

    def cdf(self, x: Floats) -> Floats:
        low, chances = self.parameters
        return np.asarray(
            (chances * (np.arange(chances.shape[1]) <= (x - low)[:, None])).sum(axis=1)
        )

    def quantile(self, p: float) -> Floats:
        low, chances = self.parameters
        return np.asarray(low + (np.cumsum(chances, axis=1) < p - 1e-14).sum(axis=1))

    def states(self, row: int) -> dict[int, float] | None:
        values, chances = self._table(row)
        return (
            dict(zip(map(int, values), chances.tolist(), strict=True))
            if len(values) <= MOST_STATES_SHOWN
            else None
        )

    def frozen(self, row: int) -> Any:
        import scipy.stats

        values, chances = self._table(row)
        return scipy.stats.rv_discrete(values=(values.astype(int), chances))()


def beta_binomial(a: Floats, b: Floats, n: Floats) -> Finite:
    from scipy.special import betaln, gammaln

    a, b, n = (each[:, None] for each in np.broadcast_arrays(a, b, n))
    k = np.minimum(np.arange(max(n.max(), 1) + 1), n)
    logs = betaln(a + k, b + n - k) - gammaln(k + 1) - gammaln(n - k + 1)
    chances = np.exp(logs - logs.max(axis=1, keepdims=True)) * (np.arange(k.shape[1]) <= n)

    def name(row: int) -> str:
        return f"BetaBinomial(n={number(n[row, 0])}, a={number(a[row, 0])}, b={number(b[row, 0])})"

    return Finite(0, chances, name if (n != 1).any() else None)


class WishartEntry(Marginals):
    """An entry off the diagonal. Given a diagonal entry w, it is normal(slope w, spread^2 w)."""

    title, labels = "VarianceGamma", ("df", "slope", "spread")

    def moments(self) -> tuple[Floats, Floats]:
        df, slope, spread = self.parameters
        return df * slope, df * (2 * slope**2 + spread**2)

    def cdf(self, x: Floats) -> Floats:
        """The trapezoid rule over log(w), which converges geometrically."""
        from scipy.special import ndtr

        df, slope, spread = (p[:, None] for p in self.parameters)
        t = np.linspace(-1, 0.5, 3001) * np.where(df > 8, 20 / np.sqrt(df), 60 / df + 8)
        weights, w = np.exp(df / 2 * (t - np.expm1(t))), df * np.exp(t)
        return np.asarray(
            (weights * ndtr((x[:, None] - slope * w) / (spread * np.sqrt(w)))).sum(axis=1)
            / weights.sum(axis=1)
        )

    def quantile(self, p: float) -> Floats:
        mean, variance = self.moments()
        x, step = mean.copy(), np.sqrt(variance / min(p, 1 - p))
        for _ in range(48):
            step /= 2
            x += np.where(self.cdf(x) < p, step, -step)
        return x

    def frozen(self, row: int) -> Any:
        import scipy.stats

        single = self.take(np.array([row]))

        class VarianceGamma(scipy.stats.rv_continuous):
            def _cdf(self, x: Any, *_: Any) -> Any:
                return single.cdf(np.ravel(x)).reshape(np.shape(x))

            def _stats(self, *_: Any, **__: Any) -> Any:
                return *(moment[0] for moment in single.moments()), None, None

        return VarianceGamma()()
