"""Finds the highest maximum: by one ascent where there can be only one, and else by a search."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.estimate.ascent import Summit, ascend
from minibugs.estimate.axes import is_pole, negligible, widths
from minibugs.estimate.breakpoints import Breakpoints
from minibugs.estimate.objective import Objective
from minibugs.estimate.optimum import Optimum
from minibugs.estimate.own_units import finish
from minibugs.graph.initial_values import NOTHING_GIVEN, Given
from minibugs.mcmc import tuning
from minibugs.mcmc.starts.feasible import Starter
from minibugs.mcmc.starts.peaks import PeakSearch, worth_tying
from minibugs.structure.target import informed, target_of

_MOST_SEARCHES = 8
"""Independent ones. Two must reach the highest maximum, and each close one calls for another."""
_CLOSE, _DISTINCT = 5.0, 0.05
"""Differences in height between maxima that are close, and between ascents to different ones."""
_HIGHEST_PEAKS = 3
"""Of a search, from which to ascend. As many again are taken among those where it converged."""
_SCATTERED = 20
"""Further starts for each search, where there are latent classes or too many parameters for it."""
_SPREAD_IN_LOGS = 2.0
"""Of a start. With more, many would be on plateaus."""
_FRUITLESS_HOPS = 5
"""In a row, after which the best maximum so far is taken for the highest."""
_AGREEING = 1e-3
"""Heights that differ by less are of one maximum, for any use of a likelihood."""


class Outcome(NamedTuple):
    """The highest maximum that was found, and how far to trust that."""

    optimum: Optimum
    is_confirmed: bool = True
    """Whether it is proven to be the only maximum, or independent searches agree on it."""
    is_unbounded: bool = False
    """Whether the likelihood was seen to rise without bound."""


def maximise(
    objective: Objective, inits: Sequence[Given], has_one_maximum: bool, rng: np.random.Generator
) -> Outcome:
    """Of maxima that are equally high, it gives the one that the first initial values lead to."""
    search = _MaximumSearch(objective, rng)
    if has_one_maximum:
        start = search.central_start(inits[0] if inits else NOTHING_GIVEN)
        return Outcome(finish(objective, start, rng))
    return search.run(inits or [NOTHING_GIVEN])


class _MaximumSearch:
    """Ascents from the peaks that the sampler's search for modes finds."""

    def __init__(self, objective: Objective, rng: np.random.Generator) -> None:
        self.objective, self._rng, graph = objective, rng, objective.graph
        self._starter = Starter(graph, target_of(graph, informed(graph, objective.cells)), [])
        self._has_latent = len(objective.model.unknowns()) > len(objective.cells)
        self._poles: list[Summit] = []
        self._heights: list[float] = []

    def _height(self, state: Floats) -> float:
        return self.objective.at(self.objective.point_of(state))[0]

    def _state(self, given: Given) -> Floats:
        return self._starter.find(given, self._rng, self._height).values

    def central_start(self, given: Given) -> Floats:
        """Coefficients of 0 suit covariates in any units."""
        state = self._starter.guess(given, 0.0, self._rng)
        return self.objective.point_of(
            state if self._height(state) > -np.inf else self._state(given)
        )

    @cached_property
    def _centre(self) -> Floats:
        return self.central_start(NOTHING_GIVEN)

    def run(self, inits: Sequence[Given]) -> Outcome:
        objective, states = self.objective, [self._state(given) for given in inits]
        breakpoints = Breakpoints(objective, states[0])
        firsts = self._ascents([objective.point_of(state) for state in states])
        best: Optimum | None = None
        reached: list[float] = []  # the log density, by each search
        for count in range(1, _MOST_SEARCHES + 1):
            if objective.is_spent and count > 2:
                break
            if not (found := self._ascents(list(self._starts(states[0])))):
                continue
            top = self._hopped(breakpoints.improved(_highest(found if best else firsts + found)))
            latest = best
            if (
                latest is None
                or abs(top.height + objective.constant - latest.log_density) > _AGREEING
            ):
                latest = finish(objective, top.point, self._rng)
            if is_pole(latest.objective, latest.point):
                self._poles.append(top)
                continue
            if best is None or latest.log_density > best.log_density + _AGREEING:
                best = latest
            reached.append(latest.log_density)
            is_confirmed = sum(each > best.log_density - _AGREEING for each in reached) > 1
            if is_confirmed and count > self._close_maxima(best.log_density - objective.constant):
                break
        if best is None:
            top = _highest(self._poles or firsts)
            return Outcome(finish(objective, top.point, self._rng), is_confirmed=False)
        height = best.log_density - objective.constant
        return Outcome(best, is_confirmed, any(pole.height > height for pole in self._poles))

    def _hopped(self, top: Summit) -> Summit:
        """Few observations of a class make many maxima, which differ in the probabilities that are
        near 0. So what is barely determined starts afresh, until that stops helping."""
        objective, fruitless = self.objective, 0
        while self._has_latent and fruitless < _FRUITLESS_HOPS and not objective.is_spent:
            is_loose = objective.is_log & (widths(objective, top.point) >= 1)
            if not is_loose.any():
                break
            fresh = self._centre + self._rng.normal(0, _SPREAD_IN_LOGS, len(top.point))
            found = _highest([top, *self._ascents([np.where(is_loose, fresh, top.point)])])
            top, fruitless = found, 0 if found.height > top.height + _AGREEING else fruitless + 1
        return top

    def _close_maxima(self, best: float) -> int:
        """How many have been met that are nearly as high. The more there are, the more remain."""
        close = np.sort([height for height in self._heights if height > best - _CLOSE])
        return 1 + int((np.diff(close) > _DISTINCT).sum())

    def _ascents(self, starts: Sequence[Floats]) -> list[Summit]:
        """Those that end at no pole."""
        found: list[Summit] = []
        for start in starts:
            if (top := ascend(self.objective, start)).height > -np.inf:
                (self._poles if is_pole(self.objective, top.point) else found).append(top)
        self._heights += [top.height for top in found]
        return found

    def _starts(self, state: Floats) -> Iterator[Floats]:
        objective = self.objective
        density, base = objective.density, objective.point_of(state)  # which memory now holds
        search = PeakSearch(density, objective.memory, objective.model, self._rng)
        searches = [search]
        if tied := worth_tying(density, objective.model):
            searches.append(PeakSearch(density, objective.memory, objective.model, self._rng, tied))
        for each in (each for each in searches if len(each.places)):
            affordable = max(tuning.SEARCH_WORK / (density.cost + 1), tuning.LEAST_CLIMBING)
            maxima, _ = each.peaks(min(affordable, tuning.MOST_CLIMBING))
            rank = np.where(
                maxima.has_converged,
                maxima.has_converged.cumsum(),
                np.arange(len(maxima.heights)) + 1,
            )
            yield from each.in_full(maxima.points[rank <= _HIGHEST_PEAKS], base)
        if len(search.places) < len(base) or self._has_latent:
            centre, spreads = self._pooled_fit
            for share in self._rng.uniform(0.1, 0.8, _SCATTERED):
                yield centre + share * spreads * self._rng.normal(size=len(centre))

    @cached_property
    def _pooled_fit(self) -> tuple[Floats, Floats]:
        """From equal values, the classes of a mixture all ascend to the fit of one class. Theirs
        differ from that by about as much as fits to single observations do."""
        objective, point = self.objective, ascend(self.objective, self._centre).point
        observations = sum(plate.rows for plate in objective.graph.plates if plate.observed)
        scales = widths(objective, point)
        spreads = scales * observations**0.5
        centre = np.where(objective.is_log & (scales >= 1), self._centre, point)
        return centre, np.where(objective.is_log, np.minimum(spreads, _SPREAD_IN_LOGS), spreads)


def _highest(tops: Sequence[Summit]) -> Summit:
    """The first of those that are equally high."""
    most = max(each.height for each in tops)
    return next(each for each in tops if each.height >= most - negligible(most))
