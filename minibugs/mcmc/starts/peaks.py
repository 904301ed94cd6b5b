"""Finds the peaks of a log density in its leading parameters: climbs, then scans, then climbs.

Random effects are held at their prior means, so that the density is that of the pooled model.
Groups that each have free parameters of their own can be pooled too, by tying those together.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, Mask, join
from minibugs.codegen.slots import places_of
from minibugs.codegen.unit import Header, Memory
from minibugs.density.log_density import LogDensity
from minibugs.mcmc import tuning
from minibugs.mcmc.plan import leading_parameters
from minibugs.mcmc.starts.climbing import Maxima, climb, distinct, evaluations_for
from minibugs.mcmc.starts.dispersal import Dispersal
from minibugs.structure.coordinates import Transform
from minibugs.structure.curves import parameters_of_groups, shape_parameters
from minibugs.structure.smoothness import in_step_functions
from minibugs.structure.target import Target

_MOST_COORDINATES = 30
"""A Newton step takes a gradient for each."""
_FEWEST_STARTS, _MOST_STARTS = 3, 96
"""A costly model still gets a few starts, and a cheap one does not spend its whole budget."""
_SHAPES_FOR_A_CLIMB, _PROFILING_STEPS = 3, 8
"""Newton's method needs few steps for parameters that enter linearly."""
_LONGEST_STEP = 2.0
"""On a log or logit scale, where the density soon flattens out."""
_LEAST_RISE = 1e-3
"""Of a peak of a scan over the point before it, so that rounding makes none on a plateau."""
_SCANNED_PEAKS, _SCANS, _NEW_STARTS = 2, 3, 3
"""The highest few peaks are scanned, up to so many times, and each scan gives so many starts."""
_IDLE_SD, _IDLE_SHARE, _RENEWALS = 0.25, 0.2, 5
"""The data say little of a coordinate whose sd is above the first on a log or logit scale, or else
above that share of the starts' sd. Each renewal can put one more curve to work."""
_SCAN_POINTS, _MOST_SCAN_POINTS, _POINTS_FOR_A_PEAK = 128, 65_536, 12
"""A scan is refined until it has about so many points for each peak that it shows."""


def _smallest_transforms(
    target: Target, free: list[Transform], but: Ints, most: int
) -> list[Transform]:
    """The smallest transforms of leading parameters, with at most so many coordinates in all."""
    free = [each for each in free if not np.isin(each.cells, but).all()]
    leading = leading_parameters(target, join(each.cells for each in free))
    free = [each for each in free if np.isin(each.cells, leading).all()]
    free.sort(key=lambda each: len(each.coordinates))
    sizes = np.cumsum([len(each.coordinates) for each in free])
    return [each for each, size in zip(free, sizes, strict=True) if size <= most]


class PeakSearch:
    """A search of one density, from a memory whose unknowns are at a possible state."""

    def __init__(
        self,
        density: LogDensity,
        memory: Memory,
        target: Target,
        rng: np.random.Generator,
        tied: Sequence[Ints] = (),
        must_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        """`target` has the model's priors. The cells of each `tied` set move as one."""
        self.density, self.memory, self._rng, self._must_stop = density, memory, rng, must_stop
        transforms, first = density.chart.transforms, density.coordinates[0]
        self._state = memory.words[density.slots.addresses(memory.code.stride)]
        density.transforms.reset(memory, weight=0.0)
        self._base = density.unconstrain(memory, self._state[None])[0]
        self._base[join(each.coordinates for each in transforms if each.is_relative) - first] = 0

        free = [each for each in transforms if not each.is_relative]
        scalars = [each for each in free if len(each.cells) == len(each.coordinates)]
        owner = np.full(len(self._base), -1)
        owner[join(e.coordinates for e in scalars) - first] = join(e.cells for e in scalars)
        ties = [own for cells in tied if len(own := np.flatnonzero(np.isin(owner, cells)))]
        tied_cells = owner[join(ties := ties[: _MOST_COORDINATES // 2])]
        free = _smallest_transforms(target, free, tied_cells, _MOST_COORDINATES - len(ties))
        single = np.setdiff1d(join(each.coordinates for each in free) - first, join(ties))
        self.cells = np.union1d(join(each.cells for each in free), tied_cells)
        self.places = join([single, *(own[[owner[own].argmin()]] for own in ties)])
        """The unknowns that it moves, and the place of a coordinate for each that it moves alone
        and for each tied set."""
        self._ties = list(enumerate(ties, len(single)))
        self._owner, store = owner[self.places], target.store
        # A step function has no slope to climb, and is left to the scans.
        self._is_smooth = ~np.isin(self._owner, in_step_functions(target))
        is_unbounded = (
            (self._owner >= 0)
            & np.isinf(store.low[self._owner])
            & np.isinf(store.high[self._owner])
        )
        self._longest = np.where(is_unbounded, np.inf, _LONGEST_STEP)
        self._dispersal = Dispersal(target, self._owner[self._owner >= 0], rng)
        self._dispersed = places_of(self._dispersal.cells, self._owner)
        self._shapes = shape_parameters(target)
        self._is_shape = np.isin(self._owner, list(self._shapes))

    @property
    def is_complete(self) -> bool:
        """Whether it climbs in all the coordinates, so that its peaks are the density's."""
        return len(self.places) == len(self._base) and bool(self._is_smooth.all())

    def in_full(self, points: Floats, base: Floats | None = None) -> Floats:
        """In all the density's coordinates, of which the others are those of `base`."""
        full = np.tile(self._base if base is None else base, (len(points), 1))
        full[:, self.places] = points
        for k, places in self._ties:
            full[:, places] = points[:, k, None]
        return full

    def objective(self, points: Floats) -> tuple[Floats, Floats]:
        """Once it must stop, every point is impossible, which ends each climb and scan."""
        load = max(
            len(self._base) / tuning.VALUES_AT_ONCE, self.density.cost / tuning.WORTH_WATCHING
        )
        parts = np.array_split(points, 1 + int(len(points) * min(load, 1)))
        values, slopes = zip(*map(self._evaluated, parts), strict=True)
        return np.concatenate(values), np.concatenate(slopes)

    def _evaluated(self, points: Floats) -> tuple[Floats, Floats]:
        if self._must_stop():
            return np.full(len(points), -np.inf), np.zeros(points.shape)
        values, all_slopes = self.density.value_and_gradient(self.memory, self.in_full(points))
        slopes = all_slopes[:, self.places]
        for k, places in self._ties:
            slopes[:, k] = all_slopes[:, places].sum(axis=1)
        return values, slopes

    def states(self, points: Floats) -> Floats:
        """In the columns of the density's `slots`."""
        return self.density.constrain(self.memory, self.in_full(points))

    def _far_flung(self, count: int, in_proportion: float = 0.5) -> Floats:
        """In that share of the points, the shapes of curves are in proportion to the covariates."""
        slots = self.density.slots
        columns = places_of(self._dispersal.cells, slots.cells)
        points = self._base[self.places] + self._rng.normal(size=(count, len(self.places)))
        for rows in np.array_split(np.arange(count), 1 + count * len(slots) // 1_000_000):
            values = np.tile(self._state[: len(slots.cells)], (len(rows), 1))
            suited = self._dispersal.in_proportion(len(rows), self._shapes)
            is_used = ~np.isnan(suited) & (self._rng.random((len(rows), 1)) < in_proportion)
            values[:, columns] = np.where(is_used, suited, self._dispersal.values(len(rows)))
            found = self.density.unconstrain(self.memory, slots.with_logs(values))
            points[np.ix_(rows, self._dispersed)] = found[:, self.places[self._dispersed]]
        return np.asarray(points)

    def peaks(self, evaluations: float) -> tuple[Maxima, Floats]:
        """Distinct maxima, highest first, and how many of the climbs ended at each."""
        size = len(self.places)
        count = int(np.clip(evaluations / 2 / evaluations_for(size), _FEWEST_STARTS, _MOST_STARTS))
        starts = self._far_flung(count)
        # Some coordinates start near the ordinary guess, which suits most parameters.
        is_ordinary = self._rng.random(starts.shape) < np.linspace(1, -1, count)[:, None]
        starts = np.where(is_ordinary, self._base[self.places], starts)
        if self._is_shape.any():
            everything = np.ones(size, bool)
            starts = np.vstack(
                [starts[::2], self._profiled(count, self._base[self.places], everything)]
            )
        found, scanned = self._climbed(starts), list[bytes]()
        grid = self._far_flung(int(np.clip(evaluations / 8 / size, 16, _SCAN_POINTS)))
        for _ in range(_SCANS):
            best = distinct(found)[0].take(np.s_[:_SCANNED_PEAKS])
            fresh = [point for point in best.points if point.tobytes() not in scanned]
            if not fresh:
                break
            scanned += [point.tobytes() for point in fresh]
            starts = np.concatenate([self._scans(point, grid, evaluations) for point in fresh])
            order = np.argsort(-self.objective(starts)[0])
            if len(starts):
                found = found.joined(
                    self._climbed(starts[order[: max(count // 2, _FEWEST_STARTS)]])
                )
            if found.heights.max() < best.heights[0] + 1:
                break
        return distinct(self._with_idle_shapes_renewed(found, count, grid))

    def _with_idle_shapes_renewed(self, found: Maxima, count: int, grid: Floats) -> Maxima:
        """Of a sum of curves, one may lie where it explains nothing, and no single axis leads
        away. So the coordinates that the highest peak leaves open start again together."""
        widest = np.where(np.isinf(self._longest), _IDLE_SHARE * grid.std(axis=0), _IDLE_SD)
        for _ in range(_RENEWALS):
            best = distinct(found)[0].take(np.s_[:1])
            is_idle = np.asarray((best.sds > widest).any(axis=0))
            if not (is_idle & self._is_shape).any() or is_idle.all():
                break
            found = found.joined(self._climbed(self._profiled(count, best.points[0], is_idle)))
            if found.heights.max() < best.heights[0] + 1:
                break
        return found

    def _profiled(self, count: int, point: Floats, is_renewed: Mask) -> Floats:
        """The best of many shapes, each with the other parameters fitted to it. Coordinates that
        are not renewed start as they are at the point.

        From a wrong amplitude, the quickest way up is to flatten the curve, and that is a plateau.
        """
        starts = self._far_flung(_SHAPES_FOR_A_CLIMB * count, in_proportion=1)
        starts[:, ~self._is_shape] = self._base[self.places][~self._is_shape]
        starts[:, ~is_renewed] = point[~is_renewed]
        moving = self._is_smooth & ~self._is_shape
        first = climb(self.objective, starts[:_FEWEST_STARTS], moving, self._longest)
        starts[:, moving] = first.points[np.arange(len(starts)) % _FEWEST_STARTS][:, moving]
        fitted = climb(self.objective, starts, moving, self._longest, _PROFILING_STEPS)
        return fitted.points[np.argsort(-fitted.heights)[: max(count // 2, _FEWEST_STARTS)]]

    def _climbed(self, starts: Floats) -> Maxima:
        return climb(self.objective, starts, self._is_smooth, self._longest)

    def _scans(self, peak: Floats, far_flung: Floats, evaluations: float) -> Floats:
        """The other peaks along each axis through this one.

        Far out, a differential equation can take thousands of times its usual steps. That work is
        counted, and it ends the refining of an axis, or in the end the scans.
        """
        starts, header = [np.zeros((0, len(peak)))], self.memory.header
        allowance = evaluations * self.density.cost
        last = header[Header.WORK] + 4 * allowance
        for axis in self._dispersed:
            if (before := header[Header.WORK]) > last:
                break
            values = np.unique(np.append(far_flung[:, axis], peak[axis]))
            points, heights, tops = self._scan(peak, axis, values[np.isfinite(values)])
            most = min(_MOST_SCAN_POINTS, evaluations * (8 if self._is_smooth[axis] else 1))
            while len(points) < min(len(tops) * _POINTS_FOR_A_PEAK, most / 4) and len(points) > 1:
                if header[Header.WORK] - before > allowance / 4:
                    break
                places = np.arange(4 * len(points) - 3) / 4
                finer = np.interp(places, np.arange(len(points)), points[:, axis])
                points, heights, tops = self._scan(peak, axis, finer)
            tops = tops[points[tops, axis] != peak[axis]]
            starts.append(points[tops[np.argsort(-heights[tops])[:_NEW_STARTS]]])
        return np.concatenate(starts)

    def _scan(self, peak: Floats, axis: int, values: Floats) -> tuple[Floats, Floats, Ints]:
        """Points along the axis, the density there, and which of them are local maxima."""
        points = np.tile(peak, (len(values), 1))
        points[:, axis] = values
        heights = self.objective(points)[0]
        around = np.pad(heights, 1, constant_values=-np.inf)
        is_top = (heights > around[:-2] + _LEAST_RISE) & (heights >= around[2:])
        return points, heights, np.flatnonzero(is_top)


def worth_tying(density: LogDensity, target: Target) -> list[Ints]:
    """The groups' own parameters, if any of those shapes a curve and has a fixed prior.

    Each group may then be stuck on a plateau, and no start is likely to free them all at once.
    """
    free = join(each.cells for each in density.chart.transforms if not each.is_relative)
    tied = [cells for cells in parameters_of_groups(target) if np.isin(cells, free).all()]
    return tied if tied and np.isin(join(tied), list(shape_parameters(target))).any() else []
