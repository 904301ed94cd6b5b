"""Judges draws: how many they are worth, and whether the chains agree."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.diagnostics import Diagnostics, diagnose, effective_size
from minibugs.mcmc import tuning
from minibugs.mcmc.estimands import Estimands

_NO_MEAN = 0.8
"""A tail index that is so near to 1, from which on a distribution has no mean."""
_ENDING = 0.55
"""An index that is three standard errors below 1, from the fewest draws that make a tail."""
_WIDE_SD, _LONG_TAILED = 0.6, 0.27
"""Shares of the 95% interval, of which a normal sd is 0.255. Above the first the tail index is
estimated, and above the second the error of the sd."""
_MOST_EXAMINED = 200
"""Quantities, the widest first, whose tails are looked at. Each takes a sort."""
_FEWEST_FOR_A_TAIL = 50
"""Fewer draws cannot show how heavy a tail is."""
_VALUES_IN_A_HURRY = 2_000_000
"""With no time left, the draws are thinned to so many values before they are judged."""


class Verdict(NamedTuple):
    """The diagnostics of each judged quantity, and the worst of each."""

    diagnostics: Diagnostics
    ess: float
    tail_ess: float
    rhat: float
    sd_error: float
    """The largest relative error of an sd."""
    constant: Ints
    """The suspect quantities that never changed."""
    heavy: Ints
    """Those whose tails seem too heavy to have a mean."""

    @property
    def shortfall(self) -> float:
        """Roughly how many times as many draws the goals need."""
        return shortfall(self.ess, self.tail_ess, self.rhat)

    @property
    def has_mixed(self) -> bool:
        return self.shortfall <= 1


def shortfall(ess: float, tail_ess: float, rhat: float) -> float:
    by_rhat = (rhat - 1) / (tuning.RHAT_GOAL - 1) * (1 + 1e-9)
    return max(
        tuning.ESS_GOAL / ess, tuning.TAIL_ESS_GOAL / tail_ess, min(by_rhat, tuning.ESS_GOAL)
    )


def judge(draws: Floats, estimands: Estimands, hurried: bool = False) -> Verdict:
    """In a hurry, as after Ctrl-C, it looks at an evenly spaced part of the draws."""
    if hurried:
        draws = draws[:, :: 1 + draws[:, :, :1].size * len(estimands.judged) // _VALUES_IN_A_HURRY]
    x = draws[:, :, estimands.judged]
    found = diagnose(x)
    varies = found.sd != 0
    too_few = np.isnan(found.ess_bulk) & varies & np.isfinite(found.mean)
    ess, tail_ess = (
        float(np.nanmin(np.where(too_few, 1, each), initial=np.inf))
        for each in (found.ess_bulk, found.ess_tail)
    )
    family = estimands.family
    constant = np.flatnonzero(estimands.is_event & ~np.isin(family, family[varies]))
    with np.errstate(all="ignore"):
        share = np.nan_to_num(found.sd / (found.upper - found.lower), posinf=0)
        widest = np.argsort(-share)[:_MOST_EXAMINED]
        suspect = widest[(share[widest] > _WIDE_SD) & ~estimands.has_mean[widest]]
        is_heavy = [_has_no_mean(x[:, :, k].ravel() - found.median[k]) for k in suspect]
        heavy = np.sort(suspect[np.array(is_heavy, bool)])
        sd_error = _sd_error(x[:, :, widest[share[widest] > _LONG_TAILED]])
    rhat = float(np.nanmax(found.rhat, initial=1))
    return Verdict(found, ess, tail_ess, rhat, sd_error, constant, heavy)


def _has_no_mean(deviations: Floats) -> bool:
    """By the farthest 1.5 sqrt(n) draws, unless the farthest quarter of those show an end."""
    count = min(int(1.5 * len(deviations) ** 0.5), len(deviations) // 20)
    if count < _FEWEST_FOR_A_TAIL or _tail_index(deviations, count) <= _NO_MEAN:
        return False
    return count // 4 < _FEWEST_FOR_A_TAIL or _tail_index(deviations, count // 4) > _ENDING


def _tail_index(deviations: Floats, count: int) -> float:
    """Hill's (1975) estimate, from so many of the farthest draws."""
    largest = np.partition(np.abs(deviations), -count - 1)[-count - 1 :]
    return float(np.log(largest[1:] / largest[0]).mean()) if largest[0] else 0.0


def _sd_error(x: Floats) -> float:
    """By the delta method, from the squared deviations and their own ESS."""
    if not x.shape[2] or x.shape[1] < tuning.STUCK:
        return 0.0
    squares = (
        np.ascontiguousarray(((x - x.mean(axis=(0, 1))) / x.std(axis=(0, 1))).transpose(2, 0, 1))
        ** 2
    )
    errors = squares.std(axis=(1, 2)) / np.sqrt(effective_size(squares)) / 2
    return float(np.nanmax(errors, initial=0))


def settled_apart(draws: Floats, estimands: Estimands, verdict: Verdict) -> Floats | None:
    """The chains' means of the worst quantity, if each chain mixes but they disagree."""
    if verdict.ess >= tuning.STUCK or verdict.rhat < tuning.UNFORGOTTEN_RHAT or len(draws) == 1:
        return None
    worst = estimands.judged[np.argmax(np.nan_to_num(verdict.diagnostics.rhat))]
    own = diagnose(draws[:, :, worst].T[None])
    is_frozen = (own.sd == 0) & (own.median == np.round(own.median))
    is_settled = is_frozen.any() or np.median(np.nan_to_num(own.ess_bulk)) > tuning.MEASURED_ESS
    return np.sort(own.mean) if is_settled and (np.abs(own.median) < 1e15).all() else None
