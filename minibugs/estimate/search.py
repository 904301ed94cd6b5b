"""Finds the highest maximum: by one ascent where there can be only one, and else by a search."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.estimate.ascent import Summit, ascend
from minibugs.estimate.axes import Profile, negligible, widths
from minibugs.estimate.breakpoints import Breakpoints
from minibugs.estimate.objective import Objective
from minibugs.estimate.optimum import Optimum, examine, poles
from minibugs.graph.initial_values import NOTHING_GIVEN, Given
from minibugs.mcmc import tuning
from minibugs.mcmc.starts.feasible import Starter
from minibugs.mcmc.starts.peaks import PeakSearch
from minibugs.structure.target import informed, target_of

_MOST_SEARCHES = 8
"""Independent ones. They end as soon as two have reached the highest maximum that is known."""
_HIGHEST_PEAKS = 3
"""Of a search, from which to ascend. As many again are taken among those where it converged."""
_SCATTERED = 10
"""Further starts for each search, where there are latent classes or too many parameters for it."""
_WIDEST_IN_LOGS = 3.0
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
        return Outcome(search.examined(search.from_centre(inits[0] if inits else NOTHING_GIVEN)))
    return search.run(inits or [NOTHING_GIVEN])


class _MaximumSearch:
    """Ascents from the peaks that the sampler's search for modes finds."""

    def __init__(self, objective: Objective, rng: np.random.Generator) -> None:
        self.objective, self._rng, graph = objective, rng, objective.graph
        self._starter = Starter(graph, target_of(graph, informed(graph, objective.cells)), [])
        self._poles: list[Summit] = []

    def _height(self, state: Floats) -> float:
        return self.objective.at(self.objective.point_of(state))[0]

    def _state(self, given: Given) -> Floats:
        return self._starter.find(given, self._rng, self._height).values

    def from_centre(self, given: Given) -> Summit:
        """Coefficients of 0 suit covariates in any units."""
        state = self._starter.guess(given, 0.0, self._rng)
        state = state if self._height(state) > -np.inf else self._state(given)
        return ascend(self.objective, self.objective.point_of(state))

    def run(self, inits: Sequence[Given]) -> Outcome:
        objective, states = self.objective, [self._state(given) for given in inits]
        breakpoints = Breakpoints(objective, states[0])
        tops, heights = self._ascents([objective.point_of(state) for state in states]), []
        best: Optimum | None = None
        for _ in range(_MOST_SEARCHES):
            if not (found := self._ascents(list(self._starts(states[0])))):
                continue
            heights.append((top := breakpoints.improved(_highest(found))).height)
            if best is None:
                best = self.examined(breakpoints.improved(_highest([*tops, top])))
            elif abs(top.height - best.height) > _AGREEING:
                other = self.examined(top)  # an ascent may have stopped short on a long ridge
                best, heights[-1] = max(best, other, key=_merit), other.height
            if is_confirmed := sum(height > best.height - _AGREEING for height in heights) > 1:
                break
        if best is None:
            return Outcome(self.examined(_highest(tops or self._poles)), is_confirmed=False)
        return Outcome(best, is_confirmed, any(pole.height > best.height for pole in self._poles))

    def _ascents(self, starts: Sequence[Floats]) -> list[Summit]:
        """Those that end at no pole."""
        found = []
        for start in starts:
            if (top := ascend(self.objective, start)).height > -np.inf:
                (self._poles if poles(self.objective, top.point).any() else found).append(top)
        return found

    def _starts(self, state: Floats) -> Iterator[Floats]:
        objective = self.objective
        density, base = objective.density, objective.point_of(state)  # which memory now holds
        search = PeakSearch(density, objective.memory, objective.model, self._rng)
        if len(search.places):
            affordable = max(tuning.SEARCH_WORK / (density.cost + 1), tuning.LEAST_CLIMBING)
            maxima, _ = search.peaks(min(affordable, tuning.MOST_CLIMBING), lambda: False)
            rank = np.where(
                maxima.has_converged,
                maxima.has_converged.cumsum(),
                np.arange(len(maxima.heights)) + 1,
            )
            for peak in maxima.points[rank <= _HIGHEST_PEAKS]:
                start = base.copy()
                start[search.places] = peak
                yield start
        if len(search.places) < len(base) or len(objective.model.unknowns()) > len(objective.cells):
            centre, spreads = self._pooled_fit
            for share in self._rng.uniform(0.1, 0.7, _SCATTERED):
                yield centre + share * spreads * self._rng.normal(size=len(centre))

    @cached_property
    def _pooled_fit(self) -> tuple[Floats, Floats]:
        """From equal values, the classes of a mixture all ascend to the fit of one class. Theirs
        differ from that by about as much as fits to single observations do."""
        objective, point = self.objective, self.from_centre(NOTHING_GIVEN).point
        observations = sum(plate.rows for plate in objective.graph.plates if plate.observed)
        spreads = widths(objective, point) * observations**0.5
        return point, np.where(objective.is_log, np.minimum(spreads, _WIDEST_IN_LOGS), spreads)

    def examined(self, top: Summit) -> Optimum:
        optimum = examine(self.objective, top, self._rng)
        return optimum if optimum.is_maximum and not optimum.ridges else self._in_own_units(optimum)

    def _in_own_units(self, optimum: Optimum) -> Optimum:
        """A log or a logit bends the straight ridge of collinear covariates, until nothing can
        follow it. So this tries again without the bounds that do not bind."""
        objective, store = self.objective, self.objective.model.store
        cells = objective.owners[objective.is_log & (optimum.axes.profiles != Profile.ASYMPTOTE)]
        cells, values = cells[cells >= 0], np.zeros(store.size)
        values[objective.cells] = objective.values(optimum.point[None])[0]
        while len(cells):
            plain = objective.without_bounds(cells)
            start = plain.points_for(values[None, plain.cells])[0]
            if plain.at(start)[0] == -np.inf:
                break
            found = examine(plain, ascend(plain, start), self._rng)
            x = plain.values(found.point[None])[0]
            outside = plain.cells[(x < store.low[plain.cells]) | (x > store.high[plain.cells])]
            if not np.isin(cells, outside).any():
                has_more_errors = found.basis.shape[1] > optimum.basis.shape[1]
                is_better = found.is_maximum and (has_more_errors or not optimum.is_maximum)
                return found if is_better else optimum
            cells = np.setdiff1d(cells, outside)
        return optimum


def _merit(optimum: Optimum) -> float:
    return optimum.height


def _highest(tops: Sequence[Summit]) -> Summit:
    """The first of those that are equally high."""
    most = max(each.height for each in tops)
    return next(each for each in tops if each.height >= most - negligible(most))
