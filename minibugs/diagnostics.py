"""Rank-normalised split R-hat, effective sample sizes and summaries (Vehtari et al. 2021).

One sort of each quantity serves the quantiles, the ranks and the folded ranks.
"""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.fft import irfft, rfft

from minibugs.algebra.indexing import Floats, Ints
from minibugs.special import normal_quantile

FEWEST_DRAWS = 4
"""Each half of a split chain needs two for a variance."""
_VALUES_AT_ONCE = 100_000
"""A batch whose temporary arrays stay small."""
_FIRST_LAGS = 64
"""Most chains' autocorrelations have died out by then, which spares computing the rest."""


class Diagnostics(NamedTuple):
    """An array of each, with one number for each quantity. NaN marks what does not apply."""

    mean: Floats
    sd: Floats
    lower: Floats
    median: Floats
    upper: Floats
    mcse: Floats
    ess_bulk: Floats
    ess_tail: Floats
    rhat: Floats


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def diagnose(draws: Floats) -> Diagnostics:
    """Summarises draws of shape (chain, draw, quantity)."""
    step = max(1, _VALUES_AT_ONCE // max(1, draws.shape[0] * draws.shape[1]))
    batches = [draws[:, :, k : k + step] for k in range(0, max(1, draws.shape[2]), step)]
    if len(batches) == 1:
        return _diagnose(batches[0])
    with ThreadPoolExecutor(usable_cores()) as pool:
        return Diagnostics(*map(np.concatenate, zip(*pool.map(_diagnose, batches), strict=True)))


def _diagnose(batch: Floats) -> Diagnostics:
    x = np.ascontiguousarray(batch.transpose(2, 0, 1))
    count, chains, length = x.shape
    with np.errstate(all="ignore"):
        flat = x.reshape(count, chains * length)
        halves = _split(x)
        order = np.argsort(halves.reshape(count, halves.shape[1] * halves.shape[2]), axis=1)
        ranked = np.take_along_axis(halves.reshape(order.shape), order, axis=1)
        everything = np.sort(flat, axis=1) if length % 2 else ranked
        everything = np.where(np.isnan(everything[:, -1:]), np.nan, everything)
        lower, low, median, high, upper = (
            _quantile(everything, q) for q in (0.025, 0.05, 0.5, 0.95, 0.975)
        )
        varies = everything[:, 0] < everything[:, -1]
        mean, sd = (
            np.where(varies, flat.mean(axis=1), median),
            flat.std(axis=1, ddof=flat.shape[1] > 1),
        )
        sd = np.where(everything[:, 0] == everything[:, -1], 0.0, sd)
        if length < FEWEST_DRAWS or not count:
            return Diagnostics(mean, sd, lower, median, upper, *np.full((4, count), np.nan))
        scores = _normal_scores(ranked, order).reshape(halves.shape)
        distance = np.abs(ranked - _quantile(ranked, 0.5)[:, None])
        refold = np.argsort(distance, axis=1, kind="stable")  # two sorted runs, so a mere merge
        folded = _normal_scores(
            np.take_along_axis(distance, refold, 1), np.take_along_axis(order, refold, 1)
        )
        rhat = np.fmax(_rhat(scores), _rhat(folded.reshape(halves.shape)))
        series = [halves, scores, *(halves <= q[:, None, None] for q in (low, high))]
        plain, bulk, *tails = effective_size(np.concatenate(series)).reshape(4, count)
        estimates = sd / np.sqrt(plain), bulk, np.minimum(*tails), rhat
        return Diagnostics(
            mean, sd, lower, median, upper, *(np.where(varies, e, np.nan) for e in estimates)
        )


def _split(x: Floats) -> Floats:
    count, chains, length = x.shape
    half = length // 2
    return np.stack([x[:, :, :half], x[:, :, length - half :]], 2).reshape(count, 2 * chains, half)


def _quantile(ranked: Floats, probability: float) -> Floats:
    below, fraction = divmod(probability * (ranked.shape[1] - 1), 1)
    low, high = ranked[:, int(below)], ranked[:, int(below) + (fraction > 0)]
    return np.where(low == high, low, low + (high - low) * fraction)


@lru_cache(maxsize=4)
def _scores_of_half_ranks(size: int) -> Floats:
    lower = normal_quantile((np.arange(size) / 2 + 1 - 3 / 8) / (size + 1 / 4))
    return np.append(lower, -lower[-2::-1])


def _normal_scores(ranked: Floats, order: Ints) -> Floats:
    """The normal score of each value's rank, back in the original order. Ties share a mean rank."""
    size = ranked.shape[1]
    table, scores = _scores_of_half_ranks(size), np.empty(ranked.shape)
    for values, places, result in zip(ranked, order, scores, strict=True):
        ends = np.flatnonzero(values[1:] != values[:-1])
        if len(ends) == size - 1:
            result[places] = table[::2]
        else:
            first, last = np.append(0, ends + 1), np.append(ends, size - 1)
            result[places] = table[first + last].repeat(last - first + 1)
    return scores


def _rhat(x: Floats) -> Floats:
    length = x.shape[2]
    within, between = x.var(axis=2, ddof=1).mean(axis=1), x.mean(axis=2).var(axis=1, ddof=1)
    return np.asarray(np.sqrt((length - 1) / length + between / within))


def effective_size(x: Floats) -> Floats:
    """For shape (quantity, chain, draw), by Geyer's initial monotone sequence."""
    _, chains, length = x.shape
    means = x.mean(axis=2)
    centred = x - means[:, :, None]
    between = means.var(axis=1, ddof=1) if chains > 1 else np.zeros(len(x))
    time, open_ended = _correlation_time(centred, between, min(_FIRST_LAGS, length))
    if open_ended.any() and length > _FIRST_LAGS:
        time[open_ended] = _correlation_time(centred[open_ended], between[open_ended], length)[0]
    total = chains * length
    return np.asarray(total / np.where(np.isnan(time), 1, np.maximum(time, 1 / np.log10(total))))


def _correlation_time(centred: Floats, between: Floats, lags: int) -> tuple[Floats, np.ndarray]:
    """From the first lags only. Also tells where those were not enough."""
    length = centred.shape[2]
    size = min(odd * 2 ** ((length + lags) // odd).bit_length() for odd in (1, 3, 5, 9, 15))
    spectrum = rfft(centred, size).view(np.float64)
    power = np.einsum("qck,qck->qk", spectrum, spectrum)
    covariance = irfft(power[:, ::2] + power[:, 1::2], size)[:, :lags] / (length * centred.shape[1])
    within = covariance[:, :1] * length / (length - 1)
    with np.errstate(all="ignore"):
        rho = 1 - (within - covariance) / (covariance[:, :1] + between[:, None])
    rho[:, 0] = np.where(np.isnan(rho[:, 0]), np.nan, 1)
    count = max(1, min(lags // 2, (length - 1) // 2))
    pairs = rho[:, : 2 * count].reshape(len(rho), count, 2).sum(axis=2)
    ended = ~(pairs > 0)
    last = np.where(ended.any(axis=1), ended.argmax(axis=1), count - 1)
    kept = np.where(np.arange(count) < last[:, None], np.minimum.accumulate(pairs, axis=1), 0)
    rows = np.arange(len(rho))
    even = rho[rows, 2 * last]
    extra = np.where((pairs[rows, last] >= 0) | ~(even <= 0), even, 0)
    return 2 * kept.sum(axis=1) - 1 + extra, ~ended.any(axis=1)
