"""Quantiles and highest-density intervals, beyond those that every summary has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.batching import slices
from minibugs.diagnostics import Diagnostics, diagnose
from minibugs.errors import UsageError
from minibugs.exact.marginals import Marginals
from minibugs.results.summary import QUANTILES

_MOST_DIAGNOSED = 1_000_000
"""Values whose diagnostics are quick to compute."""
_GRID, _REFINEMENTS = 11, 6
"""The search for the narrowest exact interval. Each round shrinks its range to a fifth."""


class Intervals(NamedTuple):
    """The columns that a table has between the sd and the diagnostics."""

    quantiles: tuple[float, ...] = (0.025, 0.975)
    hdi: float | None = None

    @staticmethod
    def of(quantiles: float | Sequence[float] | None, hdi: float | None) -> Intervals:
        if quantiles is None:
            quantiles = Intervals().quantiles if hdi is None else ()
        listed = np.ravel(quantiles).tolist()
        for p in [*listed, *([] if hdi is None else [hdi])]:
            if not (isinstance(p, Real) and 0 < float(p) < 1):
                hint = "write 0.95 for 95%"
                raise UsageError(f"a probability must be between 0 and 1, not {p!r}", hint=hint)
        return Intervals(tuple({_percent(p): p for p in sorted(listed)}.values()), hdi)

    def with_median(self) -> Intervals:
        return self._replace(quantiles=tuple(sorted({*self.quantiles, 0.5})))

    @property
    def columns(self) -> dict[str, str]:
        """The key of each in a row of the summary, with its heading."""
        found = {f"q{_percent(p)}": f"{_percent(p)}%" for p in self.quantiles}
        if self.hdi is not None:
            found |= {f"hdi_{end}": f"{_percent(self.hdi)}% HDI {end}" for end in ("low", "high")}
        return found

    def of_draws(self, draws: Floats) -> Floats:
        """From shape (draw, quantity) to (quantity, column)."""
        ranked = draws.T.copy(order="C")
        ranked.sort(axis=1)
        with np.errstate(invalid="ignore"):
            places = [divmod(p * (len(draws) - 1), 1) for p in self.quantiles]
            ends = [
                (ranked[:, int(k)], ranked[:, int(k) + (share > 0)], share) for k, share in places
            ]
            found = [np.where(a == b, a, a + (b - a) * share) for a, b, share in ends]
            if self.hdi is not None:
                span = min(math.floor(self.hdi * len(draws)), len(draws) - 1)
                first = (ranked[:, span:] - ranked[:, : len(draws) - span]).argmin(axis=1)
                found += [ranked[np.arange(len(ranked)), first + k] for k in (0, span)]
        return np.array(found).T

    @np.errstate(all="ignore")
    def of_exact(self, marginals: Marginals) -> Floats:
        found = np.array([marginals.quantile(p) for p in self.quantiles]).reshape(
            -1, len(marginals)
        )
        if self.hdi is None:
            return found.T
        rows = (marginals.take(np.array([k])) for k in range(len(marginals)))
        return np.hstack([found.T, [_narrowest(row, self.hdi) for row in rows]])


def _percent(p: float) -> str:
    return f"{100 * p:.6g}"


def _narrowest(marginal: Marginals, mass: float) -> Floats:
    low, high = 1e-12, 1 - mass - 1e-12
    for _ in range(_REFINEMENTS):
        tails = np.linspace(low, high, _GRID)
        ends = np.array([[marginal.quantile(p)[0], marginal.quantile(p + mass)[0]] for p in tails])
        best = int(np.nanargmin(ends[:, 1] - ends[:, 0]))
        low, high = tails[max(best - 1, 0)], tails[min(best + 1, _GRID - 1)]
    return np.asarray(ends[best])


def describe(draws: Floats) -> Diagnostics:
    """As `diagnose` does, but without R-hat and the ESS if the draws are very many."""
    if draws.size <= _MOST_DIAGNOSED:
        return diagnose(draws)
    flat = draws.reshape(-1, draws.shape[2])
    found = np.full((len(Diagnostics._fields), draws.shape[2]), np.nan)
    for columns in slices(flat.shape[1], len(flat)):
        part = flat[:, columns]
        with np.errstate(all="ignore"):
            moments = part.mean(axis=0), part.std(axis=0, ddof=1)
        found[:5, columns] = *moments, *Intervals(QUANTILES).of_draws(part).T
    return Diagnostics(*found)
