"""Variable selection: indicators that change together with the coefficients."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from minibugs.algebra.expr import Expr, ref
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import join
from minibugs.codegen.kernels import Kernel, Write, cost_of_program, running
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame, Header, Memory, Table, Unit
from minibugs.density.log_density import Total
from minibugs.jit import random
from minibugs.jit.control import give, leave, loop, repeat, when
from minibugs.jit.maths import libm, log
from minibugs.jit.values import INT, Value, Var, maximum, minimum, select
from minibugs.mcmc.updates.base import Update, Window
from minibugs.mcmc.updates.laplace import Laplace
from minibugs.structure.switches import Switches
from minibugs.structure.target import Target

_LEAST_CHANCE, _UNLIKELY_TRIES = 0.1, 4
"""A change that the approximation rules out is still tried so often, or so many in a sweep."""
_RESTING = 0.1
"""The chance that an indicator is passed over, or one that the data ignore would just alternate."""
_MANY = 30
"""With more indicators, a chain starts from the empty model."""
_ELLIPSES, _MOST_SHRINKS = 2, 100
"""Elliptical slices in each sweep, and a cap on shrinking that only a faulty density meets."""
_SHORTEST_WINDOW, _MOST_STATES = 16, 100
"""Of a window from which the centre of the approximation is learned."""


class Selection(Update):
    """A joint update of the indicators and the coefficients of variable selection.

    It flips an indicator, or swaps two, and keeps the coefficients' standardised values.

    Each coefficient so moves to where the new model wants it, on any scale and however the
    covariates are correlated: Green's (2003) automatic jump, on a `Laplace` approximation. That
    also screens the proposals before the likelihood is computed (Christen and Fox 2005). Within a
    model, the coefficients move by elliptical slices (Murray, Adams and MacKay 2010).
    """

    title, sampler = "jumps between models, with all their coefficients", "reversible jump"
    learns_from_draws = True

    def __init__(self, target: Target, switches: Switches) -> None:
        self.store = store = target.store
        self.indicators, coefficients = switches.indicators, switches.coefficients
        self.cells = join([self.indicators, coefficients])
        inside, of_indicators = target.split(self.cells)[0].split(coefficients)
        is_own = store.mask(coefficients)
        others = [part for p in inside.plates for part in p.where(~is_own[p.cells].any(axis=1))]
        likelihood = Target(store, others, inside.terms)
        self.laplace = Laplace(switches, likelihood)
        parts = likelihood, Target(store, switches.priors), of_indicators
        self._totals = [Total(store, part.all_terms()) for part in parts]
        self._fresh = store.variables(len(coefficients), REAL)
        draws, place = [], np.zeros(store.size, np.int64)
        place[coefficients] = self._fresh
        for plate in switches.priors:
            if np.isin(plate.cells, coefficients[self.laplace.may_be_apart]).all():
                value = plate.law.draw()
                assert isinstance(value, Expr)
                draws.append(Kernel(plate.rows, [Write(ref(place[plate.cells[:, 0]]), value)]))
        self._draws = running(store, draws)
        screening = 2 * len(self.indicators) * (self.laplace.cost + self._totals[2].cost)
        self.cost = screening + self.laplace.gradient_cost + cost_of_program(self._draws)
        self.cost += 10 * self._totals[0].cost

    def declare(self, unit: Unit) -> None:
        self.laplace.declare(unit)
        self._is_fitted, self._kept = unit.reserve(1), unit.reserve(len(self.cells))
        self.tuning = np.append(self.laplace.tuning, self._is_fitted)
        self._now, self._other = unit.reserve(3), unit.reserve(1)
        """The present log density, score and log determinant; and the second of a swap."""
        self._likelihood, self._prior, self._odds = (
            unit.define(lambda frame, _, total=total: total.write(frame))  # type: ignore[misc]
            for total in self._totals
        )
        self._present = unit.export(self._write_present)
        self._density = unit.define(self._write_density)
        self._jump = unit.define(self._write_jump)

    def _write_density(self, frame: Frame, with_apart: Value) -> Value:
        """Sets the coefficients from z, and gives the log density."""
        with when(frame.call(self.laplace.restore, with_apart).equals(0.0)):
            give(-math.inf)
        return frame.call(self._present)

    def _write_present(self, frame: Frame, _: Value) -> Value:
        total = frame.call(self._likelihood) + frame.call(self._prior) + frame.call(self._odds)
        return select(abs(total) < math.inf, total, -math.inf)

    def _keep(self, frame: Frame, back: bool = False) -> None:
        """Copies the unknowns aside, or back."""
        cells, kept = frame.integers(self.cells), frame.at(self._kept)
        with loop(frame.integer(len(self.cells))) as k:
            if back:
                frame.memory[cells[k]] = kept[k]
            else:
                kept[k] = frame.memory[cells[k]]

    def write(self, frame: Frame) -> None:
        laplace, now = self.laplace, frame.at(self._now)
        self._keep(frame)
        laplace.write_pull(frame)
        self._keep(frame, back=True)
        now[1] = frame.call(laplace.factorise) + frame.call(self._odds)
        now[2] = frame.at(laplace.log_determinant)[0]
        with when(abs(now[1]) < math.inf):
            self._redraw_apart(frame)
            frame.call(laplace.standardise)
            now[0] = frame.call(self._present)
            with loop(_ELLIPSES):
                self._keep(frame)
                self._ellipse(frame)
            self._keep(frame)
            self._jumps(frame)

    def _redraw_apart(self, frame: Frame) -> None:
        """From their priors. That is always accepted where their gates are shut."""
        before = frame.call(self._likelihood)
        write_program(frame, self._draws)
        cells, fresh = frame.integers(self.laplace.cells), frame.at(int(self._fresh[0]))
        with (
            loop(frame.integer(self.laplace.size)) as j,
            when(self.laplace.is_apart(frame)[j] > 0.0),
        ):
            frame.memory[cells[j]] = fresh[j]
        gain = frame.call(self._likelihood) - before
        with when(~((log(random.uniform(frame.generator)) < gain) & (gain < math.inf))):
            self._keep(frame, back=True)

    def _ellipse(self, frame: Frame) -> None:
        size, generator = frame.integer(self.laplace.size), frame.generator
        z, is_apart, now = (
            frame.at(self.laplace.z),
            self.laplace.is_apart(frame),
            frame.at(self._now),
        )
        origin, other = frame.scratch(self.laplace.size), frame.scratch(self.laplace.size)
        with loop(size) as j, when(is_apart[j].equals(0.0)):
            origin[j], other[j] = z[j], random.normal(generator)
        level = now[0] + log(random.uniform(generator))
        angle = Var(math.tau * random.uniform(generator))
        least, most, is_found = Var(angle.now - math.tau), Var(angle.now), Var(0.0)
        with loop(_MOST_SHRINKS), when(is_found.now.equals(0.0)):
            cosine, sine, growth = libm("cos", angle.now), libm("sin", angle.now), Var(0.0)
            with loop(size) as j, when(is_apart[j].equals(0.0)):
                z[j] = new = cosine * origin[j] + sine * other[j]
                growth.now += 0.5 * (new * new - origin[j] * origin[j])
            density = frame.call(self._density, 0)
            with when(density + growth.now > level):
                now[0], is_found.now = density, 1.0
            least.now = select(angle.now < 0.0, angle.now, least.now)
            most.now = select(angle.now < 0.0, most.now, angle.now)
            angle.now = least.now + (most.now - least.now) * random.uniform(generator)
        with when(is_found.now.equals(0.0)):
            self._keep(frame, back=True)
            frame.call(self.laplace.standardise)

    def _jumps(self, frame: Frame) -> None:
        """Each indicator is flipped in turn. Then some that are high are swapped with low ones."""
        count, other = frame.integer(len(self.indicators)), frame.at(self._other).viewed_as(INT)
        other[0] = -1
        with loop(count) as k, when(random.uniform(frame.generator) > _RESTING):
            frame.call(self._jump, k)
        lows, highs = frame.numbers(self.store.low[self.indicators]), Var(0)

        def is_high(k: Value) -> Value:
            return frame.at(self._kept)[k] > lows[k]

        with loop(count) as k:
            highs.now += is_high(k).to(INT)
        with when((highs.now > 0) & (highs.now < count)), loop(count >> 1):
            pair = Var(0), Var(0)
            for side, chosen in enumerate(pair):
                with repeat():
                    chosen.now = random.below(frame.generator, count)
                    leave(is_high(chosen.now).to(INT).equals(side))
            other[0] = pair[0].now
            frame.call(self._jump, pair[1].now)

    def _write_jump(self, frame: Frame, first: Value) -> None:
        memory, now, cells = frame.memory, frame.at(self._now), frame.integers(self.indicators)
        ends = frame.numbers(self.store.low[self.indicators] + self.store.high[self.indicators])
        for k in (first, frame.at(self._other).viewed_as(INT)[0]):
            with when(k >= 0):
                memory[cells[k]] = ends[k] - memory[cells[k]]
        score = frame.call(self.laplace.factorise) + frame.call(self._odds)
        least = frame.real(math.log(min(_LEAST_CHANCE, _UNLIKELY_TRIES / len(self.indicators))))
        there, back = (minimum(maximum(x, least), 0.0) for x in (score - now[1], now[1] - score))
        with when((log(random.uniform(frame.generator)) < there) & (abs(score) < math.inf)):
            memory[Header.WORK] += frame.real(self._totals[0].cost)
            density, log_determinant = (
                frame.call(self._density, 1),
                frame.at(self.laplace.log_determinant)[0],
            )
            ratio = density - now[0] + now[2] - log_determinant + back - there
            with when(log(random.uniform(frame.generator)) < ratio):
                now[0], now[1], now[2] = density, score, log_determinant
                self._keep(frame)
        self._keep(frame, back=True)

    def start(self, memory: Memory) -> None:
        memory.words[self._is_fitted] = 0
        self.laplace.forget(memory)

    def begin_window(self, memory: Memory, window: Window) -> None:
        if not memory.words[self._is_fitted]:
            memory.words[self._is_fitted] = 1
            self.laplace.expand_at_mode(memory)
            if len(self.indicators) > _MANY:
                self._start_empty(memory)

    def _start_empty(self, memory: Memory) -> None:
        """A guess has half of the coefficients in, and so large a model is slow to leave."""
        before, laplace = memory.words[self.cells], self.laplace
        low, high = self.store.low[self.indicators], self.store.high[self.indicators]
        memory.words[self.indicators] = np.where(laplace.switches.opening == high, low, high)
        memory.words[laplace.cells[laplace.is_switched]] = 0
        if memory.call(self._present) == -math.inf:
            memory.words[self.cells] = before

    def end_window(
        self, memories: Sequence[Memory], draws: Sequence[Table], window: Window
    ) -> None:
        if (
            window.later
            and window.sweeps >= _SHORTEST_WINDOW
            and len(rows := np.concatenate([each.rows for each in draws]))
        ):
            first, states = (
                memories[0],
                Table(draws[0].addresses, rows[:: 1 + len(rows) // _MOST_STATES]),
            )
            self.laplace.expand_at(first, self.laplace.mean_point(first, states))
            for memory in memories[1:]:
                memory.words[self.tuning] = first.words[self.tuning]
