"""Judges draws: whether they can be trusted and, if not, why, in plain words."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, Mask
from minibugs.diagnostics import Diagnostics, diagnose

RHAT_GOAL = 1.01
ESS_GOAL = 1000
_NO_MEAN = 0.8
_VALUES_IN_A_HURRY = 2_000_000
STUCK = 50
"""A bulk ESS below this is mostly a count of the chains."""


@dataclass(frozen=True)
class Watch:
    """The columns of the draws that are judged."""

    columns: np.ndarray
    name: Callable[[Any], str]
    must_vary: Mask
    """The columns that are suspect if they never change, unless another of their family does."""
    family: np.ndarray
    has_mean: Mask
    """The columns whose tails need no test."""


class Verdict(NamedTuple):
    diagnostics: Diagnostics
    ess: float
    rhat: float
    constant: np.ndarray
    """The suspect columns that never changed."""
    heavy: np.ndarray
    """The columns whose tails seem too heavy to have a mean."""

    @property
    def has_mixed(self) -> bool:
        return self.ess >= ESS_GOAL and self.rhat < RHAT_GOAL

    @property
    def shortfall(self) -> float:
        """Roughly how many times as many draws are needed."""
        return max(ESS_GOAL / self.ess, (self.rhat - 1) / (RHAT_GOAL - 1))


def judge(draws: Floats, watch: Watch, hurried: bool = False) -> Verdict:
    """In a hurry, as after Ctrl-C, it looks at an evenly spaced part of the draws."""
    if hurried:
        draws = draws[:, :: 1 + draws[:, :, :1].size * len(watch.columns) // _VALUES_IN_A_HURRY]
    found = diagnose(draws[:, :, watch.columns])
    varies = found.sd != 0
    too_few = np.isnan(found.ess_bulk) & varies & np.isfinite(found.mean)
    ess = np.nanmin(np.where(too_few, 1, found.ess_bulk), initial=np.inf)
    constant = np.flatnonzero(watch.must_vary & ~np.isin(watch.family, watch.family[varies]))
    with np.errstate(all="ignore"):
        suspect = np.flatnonzero(~watch.has_mean & (found.sd > 0.6 * (found.upper - found.lower)))[
            :200
        ]
        shapes = [
            _tail_shape(draws[:, :, watch.columns[k]].ravel() - found.median[k]) for k in suspect
        ]
    heavy = suspect[np.array(shapes) > _NO_MEAN]
    return Verdict(found, float(ess), float(np.nanmax(found.rhat, initial=1)), constant, heavy)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def mixing_problems(verdict: Verdict, draws: Floats, watch: Watch, least_ess: float) -> list[str]:
    found, problems = verdict.diagnostics, []
    if verdict.rhat >= RHAT_GOAL:
        size = f"up to {verdict.rhat:.3f}" if verdict.rhat < 100 else "huge"
        worst = np.argsort(-np.nan_to_num(found.rhat))[: int((found.rhat >= RHAT_GOAL).sum())]
        problems.append(f"R-hat is {size} for {_listed([watch.name(k) for k in worst])}")
        if verdict.ess < STUCK and draws.shape[1] >= 1000:
            problems[-1] += ": " + _why_stuck(draws[:, :, watch.columns[worst[0]]])
    elif verdict.ess < least_ess:
        worst = np.argsort(np.nan_to_num(found.ess_bulk, nan=np.inf))[
            : int((found.ess_bulk < least_ess).sum())
        ]
        problems.append(
            f"the ESS is only {verdict.ess:.0f}"
            + f" for {_listed([watch.name(k) for k in worst])}" * bool(len(worst))
        )
    return problems


def _why_stuck(x: Floats) -> str:
    own = diagnose(x.T[None])
    is_finite = bool((np.abs(own.median) < 1e15).all())
    is_frozen = (own.sd == 0) & (own.median % 1 == 0)
    if is_finite and (is_frozen.any() or np.nan_to_num(own.ess_bulk).min() > STUCK):
        means = ", ".join(f"{mean:.3g}" for mean in np.sort(own.mean)[:6])
        return (
            f"each chain has settled, but around different values ({means}), so the posterior has "
            "separate modes, or states that the updates cannot cross. "
            "If they are swapped labels, order the parameters or give --inits"
        )
    return (
        "the chains wander without settling. The data may not identify it, "
        "or the posterior may be improper; try a more informative prior"
    )


def constant_problems(verdict: Verdict, draws: Floats, watch: Watch) -> list[str]:
    if not len(verdict.constant) or draws.shape[1] < STUCK:
        return []
    total = draws.shape[0] * draws.shape[1]
    return [
        f"{_listed([watch.name(k) for k in verdict.constant])} never changed in {total:,} draws: "
        f"other values have a probability below about {3 / min(total, verdict.ess):.1g}, "
        "or the chains cannot reach them"
    ]


def tail_problems(verdict: Verdict, watch: Watch) -> list[str]:
    """Draws that are not numbers, and tails so heavy that the mean does not exist."""
    found, problems = verdict.diagnostics, []
    if len(broken := np.flatnonzero(~np.isfinite(found.mean))):
        problems.append(
            f"some draws of {_listed([watch.name(k) for k in broken])} are infinite or undefined: "
            "look for a division by 0, the log or root of a negative number, an invalid parameter, "
            "or a dflat() with no data"
        )
    if len(heavy := verdict.heavy):
        problems.append(
            f"the tails of {_listed([watch.name(k) for k in heavy])} are so heavy that the mean "
            "and sd may not exist; rely on the median and the interval, "
            "or use a prior with lighter tails"
        )
    return problems


def _tail_shape(deviations: Floats) -> float:
    """Hill's estimate, from the farthest draws. From 1 up, a distribution has no mean."""
    count = min(int(1.5 * len(deviations) ** 0.5), len(deviations) // 20)
    largest = np.partition(np.abs(deviations), -count - 1)[-count - 1 :]
    return float(np.log(largest[1:] / largest[0]).mean()) if count >= 50 and largest[0] > 0 else 0.0
