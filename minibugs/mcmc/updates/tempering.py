"""Non-reversible parallel tempering (Syed, Bouchard-Côté, Deligiannidis and Doucet 2022)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.codegen.slots import Slots
from minibugs.codegen.unit import Frame, Header, Memory, Table, Unit
from minibugs.density.log_density import Total
from minibugs.jit import random
from minibugs.jit.control import loop, when
from minibugs.jit.maths import exp, log, log_sum_exp
from minibugs.jit.values import INT, Array, Value, minimum, select
from minibugs.mcmc.updates.base import Update, Window, write_each
from minibugs.structure.tempering import PowerPosterior

RUNGS = 20
"""The best number is twice the sum of the rejection rates, which is seldom above 10."""
_FIRST_LEAST_POWER = 1e-5
"""Of the likelihood in the hottest replica, which is then nearly the prior."""
_LEAST_POWER_IF_IMPROPER = 0.01
"""Some likelihood must remain, or the hottest replica would run off."""
_SETTLING_WINDOWS = 2
"""The last windows leave the powers as they are, so that each rung's tuning suits its power."""

# The first words of a rung's row. Its tuning and its state follow.
_POWER, _LOG_LIKELIHOOD, _REJECTIONS, _LOG_SUM, _FIELDS = range(5)


class Tempering(Update):
    """A ladder of replicas, from the posterior down to the prior, whose neighbours swap states.

    Even and odd pairs take turns, so that a state keeps moving one way along the ladder. The
    warm-up spaces the powers so that all swaps are rejected equally often. The unknowns' own cells
    hold the replica at power 1.
    """

    title = sampler = "parallel tempering"
    learns_from_draws = True

    def __init__(self, posterior: PowerPosterior, parts: Sequence[Update], state: Ints) -> None:
        """The parts update the state, given the power."""
        store, self.posterior, self.parts = posterior.target.store, posterior, parts
        self.cells, self._state = state, Slots.of(store, state)
        self._log_likelihood = Total(store, posterior.log_likelihood)
        self._rung_cost = self._log_likelihood.cost + 4 * len(self._state)
        self.cost = RUNGS * (self._rung_cost + sum(part.cost for part in parts))

    def declare(self, unit: Unit) -> None:
        super().declare(unit)
        self._own = join(each.tuning for part in self.parts for each in part.walk())
        self._addresses = self._state.addresses(unit.stride)
        self._width = _FIELDS + len(self._own) + len(self._addresses)
        self._table, self._count = unit.reserve(RUNGS * self._width), unit.reserve(1)
        words = self._table + np.arange(RUNGS * self._width).reshape(RUNGS, -1)
        self.recorded = words[:, -len(self._addresses) :].ravel()
        self.tuning = join([self.posterior.power, words[:, : -len(self._addresses)]])
        self.carried = np.append(self.recorded, self._count)

    def _row(self, frame: Frame, rung: Value | int) -> Array:
        return frame.at(self._table) + frame.integer(self._width) * rung

    def write(self, frame: Frame) -> None:
        memory, first = frame.memory, self._row(frame, 0) + _FIELDS
        words = np.append(self._own, self._addresses)
        addresses, size = frame.integers(words), frame.integer(len(words))
        with loop(frame.integer(len(self._own)), size) as k:
            first[k] = memory[addresses[k]]
        diverged, fault = memory[Header.DIVERGED], memory[Header.FAULT_SITE]
        with loop(RUNGS - 1, -1, -1) as rung:
            row = self._row(frame, rung)
            with loop(size) as k:
                memory[addresses[k]] = row[_FIELDS + k]
            frame.at(int(self.posterior.power[0]))[0] = row[_POWER]
            # Only the posterior's own trajectories and subscripts count.
            memory[Header.DIVERGED], memory[Header.FAULT_SITE] = diverged, fault
            memory[Header.IS_CURRENT] = 0.0
            write_each(frame, self.parts)
            value = self._log_likelihood.write(frame)
            row[_LOG_LIKELIHOOD] = select(abs(value) < math.inf, value, -math.inf)
            with loop(size) as k:
                row[_FIELDS + k] = memory[addresses[k]]
        self._write_swaps(frame)
        with loop(frame.integer(len(self._own)), size) as k:
            memory[addresses[k]] = first[k]
        memory[Header.IS_CURRENT] = 0.0

    def _write_swaps(self, frame: Frame) -> None:
        count = frame.at(self._count)
        with loop(RUNGS - 1) as rung:
            cold, hot = self._row(frame, rung), self._row(frame, rung + 1)
            gap = cold[_POWER] - hot[_POWER]
            gain = gap * (hot[_LOG_LIKELIHOOD] - cold[_LOG_LIKELIHOOD])
            gain = select(gain > -math.inf, minimum(gain, 0.0), -math.inf)
            cold[_REJECTIONS] += 1 - exp(gain)
            cold[_LOG_SUM] = log_sum_exp(cold[_LOG_SUM], gap * hot[_LOG_LIKELIHOOD])
            has_turn = ((rung + count[0].to(INT)) & 1).equals(0)
            with when(has_turn), when(log(random.uniform(frame.generator)) < gain):
                with loop(frame.integer(_FIELDS + len(self._own)), frame.integer(self._width)) as k:
                    cold[k], hot[k] = hot[k], cold[k]
        count[0] += 1

    def _rows(self, memory: Memory) -> Floats:
        return memory.words[self._table : self._table + RUNGS * self._width].reshape(RUNGS, -1)

    def _load(self, memory: Memory, rung: int) -> None:
        row = self._rows(memory)[rung]
        memory.words[self.posterior.power] = row[_POWER]
        memory.words[self._own] = row[_FIELDS : _FIELDS + len(self._own)]

    def _keep(self, memory: Memory, rung: int) -> None:
        self._rows(memory)[rung, _FIELDS : _FIELDS + len(self._own)] = memory.words[self._own]

    def _forget_sums(self, memory: Memory) -> None:
        self._rows(memory)[:, [_REJECTIONS, _LOG_SUM]], memory.words[self._count] = (0, -np.inf), 0

    def start(self, memory: Memory) -> None:
        memory.words[self.posterior.power] = 1
        super().start(memory)
        rows, is_proper = self._rows(memory), self.posterior.starts_from_prior
        rows[:, _FIELDS:] = memory.words[np.append(self._own, self._addresses)]
        least = _FIRST_LEAST_POWER if is_proper else _LEAST_POWER_IF_IMPROPER
        rows[:, _POWER] = np.geomspace(1, least, RUNGS)
        rows[-1, _POWER] = 0 if is_proper else least
        self._forget_sums(memory)

    def begin_window(self, memory: Memory, window: Window) -> None:
        for rung in reversed(range(RUNGS)):
            self._load(memory, rung)
            super().begin_window(memory, window._replace(is_rough=rung > 0))
            self._keep(memory, rung)

    def end_window(
        self, memories: Sequence[Memory], draws: Sequence[Table], window: Window
    ) -> None:
        size = len(self._addresses)
        for rung in reversed(range(RUNGS)):
            own = [Table(self._addresses, e.rows[:, size * (rung + 1) :][:, :size]) for e in draws]
            for memory in memories:
                self._load(memory, rung)
            super().end_window(
                memories, own if window.later else draws, window._replace(is_rough=rung > 0)
            )
            for memory in memories:
                self._keep(memory, rung)
        rejections = np.sum([self._rows(memory)[:-1, _REJECTIONS] for memory in memories], axis=0)
        powers = _evenly_spaced(self._rows(memories[0])[:, _POWER], rejections)
        for memory in memories:
            if window.later >= _SETTLING_WINDOWS:
                self._rows(memory)[:, _POWER] = powers
            self._forget_sums(memory)

    def log_normalising_constants(self, memories: Sequence[Memory]) -> Floats | None:
        """Each chain's estimate of the log marginal likelihood, from its sweeps since the warm-up,
        by stepping stones (Xie et al. 2011). None unless the ladder ends at a proper prior."""
        sums = np.array([self._rows(memory)[:-1, _LOG_SUM].sum() for memory in memories])
        counts = np.array([memory.words[self._count] for memory in memories])
        is_known = self.posterior.starts_from_prior and counts.all()
        return sums - (RUNGS - 1) * np.log(counts) if is_known else None


def _evenly_spaced(powers: Floats, rejections: Floats) -> Floats:
    """Powers between which the rejections would be equal, interpolated in the log.

    Power 0 stands in at a thousandth of its neighbour, which so can move far down in a few windows.
    """
    logs = np.log(np.append(powers[:-1], powers[-1] or powers[-2] / 1000))
    barrier = np.append(0, np.cumsum(rejections + 1e-3 * rejections.mean() + 1e-300))
    spaced = np.exp(np.interp(np.linspace(0, barrier[-1], RUNGS), barrier, logs))
    return np.append(spaced[:-1], powers[-1])
