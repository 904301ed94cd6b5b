"""Moves large counts along the gradient, together with the continuous unknowns."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from minibugs.algebra.expr import PLANES
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import join
from minibugs.codegen.gradient import differentiate
from minibugs.codegen.kernels import cost_of_program
from minibugs.codegen.loops import write_program
from minibugs.codegen.slots import Slots
from minibugs.codegen.unit import Frame, Header, Memory, Table, Unit
from minibugs.jit import random, values
from minibugs.jit.control import loop, when
from minibugs.jit.maths import expm1, floor, log, log1p
from minibugs.jit.values import Value, Var, maximum, minimum, select
from minibugs.mcmc.updates.base import Update, Window, function_of
from minibugs.mcmc.updates.conditional import Conditional
from minibugs.mcmc.updates.slice import WholeSlice
from minibugs.structure.relaxation import Relaxation

_REACH, _SHARPEST = 2, 2.0
"""A count is in the open if the values so far to either side are possible, and the curvature of
its log density is no sharper, so that its sd is above 0.7."""
_RARELY = 0.02
"""A count is held if it is out of the open in more of the draws."""
_MOST_PROBED = 100
"""States of the warm-up at which the counts are examined, which bounds the work."""
_STEEPEST, _FLATTEST = 3.0, 1e-6
"""Limits on the tilt. Far from the posterior's bulk a slope says little, and 0 needs a limit."""
_SLICED = 0.1
"""The share of the sweeps in which a relaxed count also moves alone. That keeps every state in
reach, whatever the smooth density rules out."""


class SurrogateTransition(Update):
    """Spreads each count over the real numbers that round to it, moves those and the continuous
    unknowns by a reversible update of the smooth density, rounds, and accepts by the ratio of the
    true density to the smooth one (Liu 2001, section 9.4).

    The spread is tilted by the slope of the log density at the count. Only curvature then tells
    the two densities apart, so that thousands of counts are accepted at once. The warm-up finds
    the counts that come near a bound, and holds them: those move one at a time.
    """

    title = sampler = ""

    def __init__(self, smooth: Update, relaxation: Relaxation, conditional: Conditional) -> None:
        """`conditional` is that of each count alone."""
        store, self.relaxation, self.counts = relaxation.store, relaxation, relaxation.cells
        variables = join([self.counts, relaxation.is_smooth])
        target = relaxation.target.split(variables)[0]
        self.smooth, self.alone = smooth, _SlicesOfHeld(conditional, relaxation)
        self.parts, self.cells = [smooth, self.alone], smooth.cells
        self._total, self._state = store.variables(1, REAL), Slots.of(store, self.cells)
        self.gradient = differentiate(store, target.all_terms(), variables, self._total)
        self.tuning = relaxation.is_relaxed
        self.carried = join([relaxation.noise, relaxation.is_smooth])
        own = 4 * cost_of_program(self.gradient.program) + 150 * len(self.counts)
        self.cost = smooth.cost + self.alone.cost + own

    def declare(self, unit: Unit) -> None:
        super().declare(unit)
        self._density = unit.define(self._write_density)
        self._log_weight = unit.define(self._write_log_weight)
        self._is_open = unit.reserve(len(self.counts))
        self._probe = unit.export(self._write_probe)

    def _write_density(self, frame: Frame, is_smooth: Value) -> Value:
        frame.at(int(self.relaxation.is_smooth[0]))[0] = is_smooth.to(values.REAL)
        write_program(frame, [*self.gradient.setup, *self.gradient.program])
        return frame.at(int(self._total[0]))[0]

    def _write_log_weight(self, frame: Frame, is_spreading: Value) -> Value:
        """The log of the joint density of the counts and their real values, over the smooth
        density of those. It either draws the real values, or rounds them."""
        memory, count = frame.memory, frame.integer(len(self.counts))
        cells, offsets = frame.integers(self.counts), frame.scratch(len(self.counts))
        is_relaxed, noise = (frame.at(int(each[0])) for each in (self.tuning, self.carried))
        store, weight = self.alone.conditional.store, Var(0.0)
        with when(is_spreading.equals(0)):
            weight.now = -frame.call(self._density, 1)
            with loop(count) as k:
                whole = floor(memory[cells[k]] + 0.5)
                offsets[k], memory[cells[k]] = memory[cells[k]] - whole, whole
        weight.now += frame.call(self._density, 0)
        slopes = frame.at(frame.unit.address(PLANES, 0))
        with loop(count) as k:
            with when(is_relaxed[k].equals(0.0)):
                noise[k] = random.normal(frame.generator)
            with when(is_relaxed[k] > 0.0):
                n, slope = memory[cells[k]], slopes[cells[k]]
                first = maximum(frame.numbers(store.low[self.counts])[k] - n, -0.5)
                last = minimum(frame.numbers(store.high[self.counts])[k] - n, 0.5)
                tilt = minimum(maximum(slope, -_STEEPEST), _STEEPEST)
                tilt = select(abs(tilt) > _FLATTEST, tilt, _FLATTEST)
                growth = expm1(tilt * (last - first))
                with when(is_spreading > 0):
                    offsets[k] = first + log1p(random.uniform(frame.generator) * growth) / tilt
                    memory[cells[k]] = n + offsets[k]
                weight.now += tilt * (offsets[k] - first) + log(tilt / growth)
        with when(is_spreading > 0):
            weight.now -= frame.call(self._density, 1)
        return weight.now

    def write(self, frame: Frame) -> None:
        memory, size = frame.memory, frame.integer(len(self._state))
        addresses = frame.integers(self._state.addresses(frame.unit.stride))
        before, ratio = frame.scratch(len(self._state)), Var(-math.inf)
        frame.call(function_of(self.alone, frame.unit))
        with loop(size) as k:
            before[k] = memory[addresses[k]]
        weight = frame.call(self._log_weight, 1)
        with when(abs(weight) < math.inf):
            memory[Header.IS_CURRENT] = 0.0
            frame.call(function_of(self.smooth, frame.unit))
            ratio.now = frame.call(self._log_weight, 0) - weight
        is_accepted = (log(random.uniform(frame.generator)) < ratio.now) & (ratio.now < math.inf)
        with when(~is_accepted), loop(size) as k:
            memory[addresses[k]] = before[k]
        frame.at(int(self.relaxation.is_smooth[0]))[0] = 1.0  # for whoever else asks the density

    def _write_probe(self, frame: Frame, _: Value) -> None:
        conditional = self.alone.conditional
        write_program(frame, conditional.setup)
        with loop(frame.integer(len(self.counts))) as k:
            n, curvature = frame.memory[frame.integers(self.counts)[k]], Var(0.0)
            for step, factor in ((-_REACH, 1), (_REACH, 1), (0, -2)):
                curvature.now += factor * self.alone.at(frame, k, n + step) / _REACH**2
            frame.at(self._is_open)[k] = curvature.now > -_SHARPEST

    def _choose_relaxed(self, memories: Sequence[Memory], states: Table) -> None:
        rows = states.rows[:: 1 + len(states.rows) // _MOST_PROBED]
        outputs = self._is_open + np.arange(len(self.counts))
        is_open = memories[0].map(self._probe, Table(states.addresses, rows), outputs)
        for memory in memories if len(is_open) else ():
            memory.words[self.tuning] = is_open.mean(axis=0) >= 1 - _RARELY

    def start(self, memory: Memory) -> None:
        memory.words[self.carried], memory.words[self.relaxation.is_smooth] = 0, 1
        self._choose_relaxed([memory], Table(self.counts, memory.words[None, self.counts]))
        super().start(memory)

    def end_window(
        self, memories: Sequence[Memory], draws: Sequence[Table], window: Window
    ) -> None:
        if window.later and len(rows := np.concatenate([each.rows for each in draws])):
            self._choose_relaxed(memories, Table(draws[0].addresses, rows))
            rng, addresses = (
                np.random.default_rng(0),
                join([draws[0].addresses, self.relaxation.noise]),
            )
            noises = (rng.normal(size=(len(each.rows), len(self.counts))) for each in draws)
            draws = [
                Table(addresses, np.hstack([d.rows, x])) for d, x in zip(draws, noises, strict=True)
            ]
        super().end_window(memories, draws, window)


class _SlicesOfHeld(WholeSlice):
    """It moves the counts that are held in every sweep, and the others now and then."""

    title = "discrete slice sampling, and NUTS where it is large"

    def __init__(self, conditional: Conditional, relaxation: Relaxation) -> None:
        super().__init__(conditional, relaxation.cells)
        self._is_relaxed, self._each = relaxation.is_relaxed, self.cost / self.count
        self.cost *= _SLICED

    def move(self, frame: Frame, element: Value) -> None:
        is_held = frame.at(int(self._is_relaxed[0]))[element].equals(0.0)
        frame.memory[Header.WORK] += select(is_held, frame.real(self._each), 0.0)
        with when(is_held | (random.uniform(frame.generator) < _SLICED)):
            super().move(frame, element)
