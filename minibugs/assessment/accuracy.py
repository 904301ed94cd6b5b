"""WAIC and leave-one-out cross-validation of each unit (Vehtari, Gelman and Gabry 2017)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, Mask
from minibugs.assessment.monte_carlo import efficiency_of, error_of_mean
from minibugs.assessment.psis import highest_reliable_shape, smoothed_weights
from minibugs.assessment.sample import Sample
from minibugs.assessment.units import Units
from minibugs.batching import slices
from minibugs.limits import MAX_STORED_VALUES

_FEWEST_DRAWS, _MOST_DENSITIES = 1000, 5e6
"""Beyond that many evaluations the draws are thinned, but not to fewer than these."""
_MANY_UNITS = 10_000
"""With more, the steady ones are not kept draw by draw, and the others in single precision."""
_PILOT_DRAWS = 40
"""Enough to tell which units' log likelihoods vary little between draws."""
_STEADY = 0.1
"""The sd of a log likelihood below which three moments give both criteria, to about 1% of its
penalty at worst. Its weights then need no smoothing. That serves large data sets."""


@dataclass(eq=False)
class Accuracy:
    """How well a fit predicts each column of its units, on the scale of a log density."""

    fit: Floats
    """The log of the mean likelihood."""
    penalty: Floats
    """WAIC's: the variance of the log likelihood."""
    loo: Floats
    pareto_k: Floats
    influences: Floats
    """Each draw's on the sums over the units: for WAIC, for the reliable part of LOO, and for the
    rest of it."""
    shape: tuple[int, int]
    """Of the draws that were used."""
    refit_variance: float = 0.0

    @property
    def waic(self) -> Floats:
        return self.fit - self.penalty

    @property
    def highest_k(self) -> float:
        return highest_reliable_shape(self.influences.shape[1])

    @property
    def is_unreliable(self) -> Mask:
        return np.asarray(self.pareto_k > self.highest_k)

    def errors(self) -> tuple[float, float]:
        """The Monte Carlo errors of the sums for WAIC and for LOO."""
        waic, loo, rest = self.influences.reshape(-1, *self.shape)
        loo = loo + rest if self.is_unreliable.any() else loo
        return error_of_mean(waic), float(np.sqrt(error_of_mean(loo) ** 2 + self.refit_variance))


@np.errstate(all="ignore")
def accuracy_of(units: Units, sample: Sample) -> Accuracy:
    width = len(units.copies)
    sample = sample.thinned(max(_FEWEST_DRAWS, _MOST_DENSITIES / units.pointwise.cost))
    fit, penalty, loo, pareto_k = np.full((4, width), np.nan)
    found = Accuracy(fit, penalty, loo, pareto_k, np.zeros((3, sample.size)), sample.shape)
    is_open = np.ones(width, bool)
    if width > _MANY_UNITS and units.pointwise.cost == units.pointwise.width:
        is_open = ~_add_steady(found, units, sample)
    columns = np.flatnonzero(is_open)
    for part in slices(len(columns), sample.size, 2 * MAX_STORED_VALUES):  # in single precision
        _add_smoothed(found, units, sample, columns[part])
    return found


def _add_steady(found: Accuracy, units: Units, sample: Sample) -> Mask:
    """Fills in the columns that vary little, and tells which those are."""
    pilot = np.concatenate(list(units.batches(sample.thinned(_PILOT_DRAWS))))
    centre = pilot.mean(axis=0)
    is_steady: Mask = pilot.std(axis=0) < _STEADY
    if not is_steady.any():
        return is_steady
    sums, series, copies = np.zeros((3, len(centre))), [], np.where(is_steady, units.copies, 0.0)
    for rows in units.batches(sample):
        rows -= centre
        squares = rows * rows
        sums += rows.sum(axis=0), squares.sum(axis=0), np.einsum("ij,ij->j", squares, rows)
        series.append((rows - squares / 2) @ copies)
    first, second, third = sums / sample.size
    variance, skew = second - first**2, third - 3 * first * second + 2 * first**3
    if (variance[is_steady] > (2 * _STEADY) ** 2).any():  # the pilot missed something rare
        return np.zeros_like(is_steady)
    mean = centre + first + skew / 6
    found.fit[:], found.loo[:] = mean + variance / 2, mean - variance / 2
    found.penalty[:] = variance * sample.size / max(sample.size - 1, 1)
    found.influences[:2] += np.concatenate(series)
    return is_steady


def _add_smoothed(found: Accuracy, units: Units, sample: Sample, columns: Ints) -> None:
    """Deviations from the first draw are kept, in half the room if they are very many."""
    is_huge, origin, first = len(columns) > _MANY_UNITS, None, 0
    table = np.empty((sample.size, len(columns)), np.float32 if is_huge else np.float64)
    for rows in units.batches(sample):
        rows = rows if len(columns) == rows.shape[1] else rows[:, columns]
        origin = rows[0] if origin is None else origin
        table[first : first + len(rows)], first = rows - origin, first + len(rows)
    assert origin is not None
    efficiency = efficiency_of(table.sum(axis=1, dtype=float).reshape(sample.shape))
    for part in slices(len(columns), sample.size):
        logs = np.ascontiguousarray(table[:, part].T, float)
        own, top = columns[part], logs.max(axis=1)
        likelihoods, squares = np.exp(logs - top[:, None]), (logs - logs.mean(axis=1)[:, None]) ** 2
        weights, found.pareto_k[own] = smoothed_weights(-logs, efficiency)
        weighted = weights * likelihoods
        mean, left_out = likelihoods.mean(axis=1), weighted.sum(axis=1)
        found.fit[own], found.loo[own] = origin[part] + top + np.log([mean, left_out])
        found.penalty[own] = squares.sum(axis=1) / max(sample.size - 1, 1)
        copies, is_bad = units.copies[own].astype(float), found.pareto_k[own] > found.highest_k
        found.influences[0] += (copies / mean) @ likelihoods - copies @ squares
        shares = np.where([~is_bad, is_bad], copies, 0) * sample.size
        found.influences[1:] += (shares / left_out) @ weighted - shares @ weights
