"""Independent proposals, for a posterior that is nearly normal."""

from __future__ import annotations

import math

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.codegen.unit import Frame, Memory, Unit
from minibugs.density.log_density import LogDensity
from minibugs.jit import random
from minibugs.jit.control import loop, when
from minibugs.jit.linear_algebra import add_multiple, fill
from minibugs.jit.maths import log, log1p, sqrt
from minibugs.jit.values import INT, Array, Value, Var
from minibugs.mcmc.updates import metric
from minibugs.mcmc.updates.trajectory import Word, Workspace, adopt_gradient, make_current

MOST_COORDINATES = 30
"""With more, small departures from the normal add up, and few proposals are accepted."""
_DRAWS_FOR_A_COORDINATE, _TRIAL_PROPOSALS = 4, 50
"""What it takes to fit the proposal, and to measure its acceptance to within 0.05."""
_MOST_STAYING, _MOST_TRIES = 0.15, 2
"""A sweep makes enough proposals to stay put no more often than this. If that takes more than the
most, a trajectory is hardly dearer."""
_LEAST_ESCAPE = 0.1
"""The chance of leaving any draw of the warm-up. Less shows a tail that the proposal lacks."""
_TRAJECTORIES = 0.15
"""The share of sweeps that is left to NUTS, which finds whatever the proposal misses."""


class IndependenceSampler:
    """Metropolis-Hastings with proposals from a fixed multivariate t (Tierney 1994).

    With many data and few parameters, one evaluation of the density then gives a nearly independent
    draw, where a trajectory takes several. It stands in for most of the sweeps of NUTS, if the
    warm-up shows that it can.
    """

    def __init__(self, density: LogDensity) -> None:
        self.density, self.size = density, len(density.coordinates)
        self.degrees = 10.0 + 4 * self.size
        """So many that the heavier tails cost few rejections."""

    def declare(self, unit: Unit) -> None:
        size = self.size
        self.tuning = unit.reserve(count := 1 + size + 2 * size**2) + np.arange(count)
        self._tries, self._centre, self._root, self._inverse_root = (
            int(self.tuning[k]) for k in (0, 1, 1 + size, 1 + size + size**2)
        )

    def write_is_chosen(self, frame: Frame) -> Value:
        """Whether this sweep is its turn."""
        is_chosen = Var(0.0)
        with when(frame.at(self._tries)[0] > 0.0):
            is_chosen.now = random.uniform(frame.generator)
        return is_chosen.now > _TRAJECTORIES

    def _write_log_proposal(self, frame: Frame, z: Array) -> Value:
        squares, degrees = Var(0.0), frame.real(self.degrees)
        with loop(frame.integer(self.size)) as k:
            squares.now += z[k] * z[k]
        return -frame.real((self.degrees + self.size) / 2) * log1p(squares.now / degrees)

    def write(self, frame: Frame, nuts: Workspace) -> None:
        size, x, centre = frame.integer(self.size), nuts.coordinates, frame.at(self._centre)
        z, kept, half = frame.scratch(self.size), frame.scratch(self.size), self.degrees / 2
        make_current(nuts)
        fill(z, 0.0, size)
        with loop(size) as k:
            add_multiple(z, x[k] - centre[k], frame.at(self._inverse_root) + k * size, size)
        weight = Var(nuts.words[Word.LOG_DENSITY] - self._write_log_proposal(frame, z))
        with loop(frame.at(self._tries)[0].to(INT)):
            spread = sqrt(frame.real(half) / random.gamma(frame.generator, frame.real(half)))
            with loop(size) as k:
                kept[k], x[k], z[k] = x[k], centre[k], spread * random.normal(frame.generator)
            with loop(size) as k:
                add_multiple(x, z[k], frame.at(self._root) + k * size, size)
            log_density = nuts.evaluate()
            nuts.words[Word.LEAPFROGS] += 1
            gain = log_density - self._write_log_proposal(frame, z) - weight.now
            is_accepted = (log(random.uniform(frame.generator)) < gain) & (gain < math.inf)
            with when(is_accepted):
                weight.now += gain
                adopt_gradient(nuts, log_density)
            with when(~is_accepted), loop(size) as k:
                x[k] = kept[k]

    def forget(self, memory: Memory) -> None:
        memory.words[self.tuning] = 0

    def fit(self, memory: Memory, points: Floats, slopes: Floats, heights: Floats) -> None:
        """To draws of the coordinates, with the gradient and the log density at each."""
        self.forget(memory)
        if len(points) < _DRAWS_FOR_A_COORDINATE * self.size + _TRIAL_PROPOSALS // 2:
            return
        try:
            centre, root = metric.normal_approximation(points, slopes)
            inverse_root = np.linalg.inv(root)
        except np.linalg.LinAlgError:
            return
        rng = np.random.default_rng(0)
        spreads = np.sqrt(self.degrees / rng.chisquare(self.degrees, (_TRIAL_PROPOSALS, 1)))
        z = spreads * rng.normal(size=(_TRIAL_PROPOSALS, self.size))
        proposed = self.density.value_and_gradient(memory, centre + z @ root)[0]
        here = heights - self._log_proposal((points - centre) @ inverse_root)
        there = proposed - self._log_proposal(z)
        escapes = np.exp(np.minimum(there - here[:, None], 0)).mean(axis=1)
        for tries in range(1, _MOST_TRIES + 1) if escapes.min() > _LEAST_ESCAPE else ():
            if ((1 - escapes) ** tries).mean() < _MOST_STAYING:
                memory.words[self.tuning] = np.hstack([tries, centre, *root, *inverse_root])
                return

    def _log_proposal(self, z: Floats) -> Floats:
        squares = (z * z).sum(axis=1)
        return np.asarray(-(self.degrees + self.size) / 2 * np.log1p(squares / self.degrees))
