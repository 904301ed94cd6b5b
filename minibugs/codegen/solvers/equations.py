"""Solves differential equations by adaptive steps, and passes derivatives back along those steps.

The derivatives are the discrete adjoint (Sandu 2006): exact for the solution as it was computed,
at a cost that does not grow with the number of parameters. A tape keeps the start of each step.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from minibugs.algebra.equations import NOISE, TYPICAL_STEPS, Equations, just_after
from minibugs.algebra.expr import PLANES
from minibugs.algebra.formulas import VARIABLE, pulled_back, symbols
from minibugs.codegen.kernels import CallKernel
from minibugs.codegen.solvers.control import Control
from minibugs.codegen.solvers.steps import Step, Stepper
from minibugs.codegen.solvers.tableaux import STAGES
from minibugs.codegen.solvers.tiles import LaneArray, tiled
from minibugs.codegen.solvers.vectors import Rows, Vector, VectorVar, dot, plus, where, zeros
from minibugs.codegen.unit import Frame, Header
from minibugs.jit.control import lanes, leave, loop, repeat, when
from minibugs.jit.values import INT, REAL, Number, Value, Var, maximum, minimum, select, value

_WIDEST_STATE = 160
"""Components times lanes. Beyond it the stages leave the cache, and the tape is very large."""


def _past(time: Value) -> Value:
    """Where a step must end to have this time within it."""
    past: Value = just_after(just_after(time)) + 1e-100
    return past


class _Solver:
    """The code for one tile, whose table starts at a given place among the integers."""

    def __init__(self, system: Equations, width: int, frame: Frame, table: Value) -> None:
        self.system, self.frame, self.lanes = system, frame, width
        self.stepper, size = Stepper(frame, system, width), system.size
        self.count = len(system.formulas.parameters)
        self.is_used = frame.ints.load(table, width) > 0
        firsts = np.cumsum([1, system.times * size, system.blocks * self.count, system.blocks])
        self.results, self.parameters, self.starts, self.times = (
            LaneArray(frame, frame.ints + table + frame.integer(first * width), width)
            for first in firsts
        )
        self.block_count, self.time_count = map(frame.integer, (system.blocks, system.times))

        def kept(name: str, words: int) -> Rows:
            return Rows(frame.at(frame.unit.kept((system, width, name), words * width)), 1, width)

        record = 2 * size + 3
        steps = system.most_steps + system.blocks + 1
        self.tape = Rows(kept("tape", steps * record).array, record, width)
        """The accepted steps of each block, and then one of length 0 at its end."""
        self.first_step = kept("first step", system.blocks + 1).array.viewed_as(INT)
        self.reached = kept("reached", 1).array.viewed_as(INT)
        """How many of its times each lane has reached."""
        self.owner = kept("owner", 1).array.viewed_as(INT)
        """The first result of the tile that the tape is of."""

    def _record(self, place: Value, step: Step) -> None:
        self.tape[place] = [step.time, step.length, step.is_stiff.to(REAL), *step.state, *step.rate]

    def _recorded(self, place: Value) -> Step:
        time, length, is_stiff, *rest = self.tape[place]
        size = self.system.size
        return Step(time, length, (is_stiff > 0.0).any(), rest[:size], rest[size:])

    def _time(self, place: Value) -> Value:
        """Infinite outside the list."""
        (time,) = self.times.read(maximum(minimum(place, self.time_count - 1), 0))
        return select(place < 0, -math.inf, select(place < self.time_count, time, math.inf))

    def _next_start(self, block: Value) -> Value:
        (start,) = self.starts.read(minimum(block + 1, self.block_count - 1))
        return select(block + 1 < self.block_count, start, math.inf)

    def solve(self) -> Value:
        """Gives the number of rows that failed."""
        system, stepper, frame = self.system, self.stepper, self.frame
        with loop(self.time_count * (system.size * self.lanes)) as k:
            frame.memory[self.results.cells[k]] = math.nan
        stop = _past(self._time(self.time_count - 1))
        span = stop - self.starts.read(0)[0]
        control = Control(stepper, span, abs(span) < math.inf)
        with loop(self.block_count) as block:
            control.is_alive.now &= self.starts.read(block)[0] <= just_after(
                self._next_start(block)
            )
        state, taped = VectorVar(stepper.zeros), Var(0)
        done = Var(value(0).spread(self.lanes))
        wanted = Var(self._time(value(0)))
        with loop(self.block_count) as block:
            stepper.parameters = self.parameters.read(block * self.count, self.count)
            time = Var(minimum(self.starts.read(block)[0], stop))
            end = minimum(self._next_start(block), stop)
            state.now = plus(state.now, stepper.evaluated(system.jumps, time.now, state.now))
            rate = VectorVar(stepper.evaluated(system.rates, time.now, state.now))
            is_finite = dot(rate.now, stepper.zeros).equals(0.0)
            control.is_alive.now &= is_finite | (time.now >= end)
            control.begin_block(time.now)
            self.first_step[block] = taped.now
            with repeat():
                control.is_alive.now &= control.attempts.now < frame.integer(system.most_steps)
                is_active, is_stiff = control.is_alive.now & (time.now < end), control.is_stiff.now
                leave(~is_active.any())
                # The stiff method's dense output is less accurate than its steps.
                limit = select(is_stiff, minimum(end, _past(wanted.now)), end)
                after = select(is_active, minimum(time.now + control.length.now, limit), time.now)
                step = Step(time.now, after - time.now, is_stiff, state.now, rate.now)
                new_rate = stepper.take(step)
                is_accepted = control.judge(step, new_rate, is_active, end)
                self._record(taped.now, step._replace(length=select(is_accepted, step.length, 0.0)))
                taped.now += is_accepted.any().to(INT)
                time.now = select(is_accepted, after, time.now)
                state.now = where(is_accepted, stepper.points[STAGES - 1], step.state)
                rate.now = where(is_accepted, new_rate, step.rate)
                self._write_results(step, is_accepted, time.now, control.peak.now, done, wanted)
            self._record(taped.now, Step(time.now, value(0.0), value(False), state.now, rate.now))
            taped.now += 1
        self.first_step[self.block_count], self.reached[0] = taped.now, done.now
        self.owner[0] = self.results.cells[0]
        extra = maximum(control.attempts.now - TYPICAL_STEPS, 0).to(REAL)
        frame.memory[Header.WORK] += extra * frame.real(system.step_cost)
        return (self.is_used & (done.now < self.time_count)).to(REAL).sum()

    def _write_results(
        self, step: Step, is_accepted: Value, after: Value, peak: Value, done: Var, wanted: Var
    ) -> None:
        """Interpolates at the times within the step."""
        with repeat():
            is_due = is_accepted & (just_after(wanted.now) < after)
            leave(~is_due.any())
            share, state = (wanted.now - step.time) / step.length, VectorVar(step.state)
            with loop(STAGES) as j:
                weight = self.stepper.dense_weight(step, j, share)
                state.now = plus(state.now, self.stepper.increments[j], weight)
            has_begun = just_after(wanted.now) >= step.time
            found = [select(abs(x) < NOISE * peak, abs(x), x) for x in state.now]
            self.results.write(done.now * self.system.size, found, is_due & has_begun)
            done.now += is_due.to(INT)
            wanted.now = self._time(done.now)

    def pass_slopes(self, solve: Value, table: Value) -> None:
        system, stepper, size = self.system, self.stepper, self.system.size
        with when(~self.owner[0].equals(self.results.cells[0])):
            self.frame.call(solve, table)
        place = Var(self.reached.load(0, self.lanes) - 1)
        wanted, by_state = Var(self._time(place.now)), VectorVar(stepper.zeros)
        with loop(self.block_count - 1, -1, -1) as block:
            stepper.parameters = self.parameters.read(block * self.count, self.count)
            by_parameters = VectorVar(zeros(len(system.formulas.moving), self.lanes))
            first, last = self.first_step[block], self.first_step[block + 1] - 1
            with when(block + 1 < self.block_count):
                self._pass_to_start(block + 1, dot(by_state.now, self._recorded(last).rate))
            with loop(last - 1, first - 1, -1) as k:
                step = self._recorded(k)
                is_taken = step.length > 0.0
                stepper.take(step)
                direct = self._read_slopes(step, is_taken, place, wanted)
                slopes = stepper.reversed(step, by_state.now)
                by_state.now = where(is_taken, plus(slopes[:size], direct), by_state.now)
                added = plus(by_parameters.now, slopes[size:])
                by_parameters.now = where(is_taken, added, by_parameters.now)
            self._pass_through_jump(block, by_state, by_parameters.now)

    def _read_slopes(self, step: Step, is_taken: Value, place: Var, wanted: Var) -> Vector:
        """From the results within a step to its increments. Gives the part for its first state."""
        stepper, size, total = self.stepper, self.system.size, VectorVar(self.stepper.zeros)
        with loop(STAGES) as j:
            stepper.increment_slopes[j] = stepper.zeros
        with repeat():
            is_due = is_taken & (just_after(wanted.now) >= step.time)
            leave(~is_due.any())
            slopes = self.results.read(maximum(place.now, 0) * size, size, PLANES)
            slopes = where(is_due, slopes, stepper.zeros)
            share = select(is_due, (wanted.now - step.time) / step.length, 0.0)
            total.now, by_share = plus(total.now, slopes), Var(stepper.zeros[0])
            with loop(STAGES) as j:
                weight = stepper.dense_weight(step, j, share)
                stepper.increment_slopes[j] = plus(stepper.increment_slopes[j], slopes, weight)
                growth = stepper.dense_weight(step, j, share, derivative=True)
                by_share.now += growth * dot(slopes, stepper.increments[j])
            self.times.write(place.now, [by_share.now / step.length], is_due & self.is_used, PLANES)
            place.now -= is_due.to(INT)
            wanted.now = self._time(place.now)
        return total.now

    def _pass_to_start(self, block: Value, slope: Value) -> None:
        """A block of length 0 may have rates that are not numbers."""
        self.starts.write(block, [slope], self.is_used & (abs(slope) > 0.0), PLANES)

    def _pass_through_jump(self, block: Value, by_state: VectorVar, by_parameters: Vector) -> None:
        """A later start leaves the block less time, and the one before it more."""
        system, stepper, size = self.system, self.stepper, self.system.size
        first, seeds = self._recorded(self.first_step[block]), by_state.now
        before = self._recorded(maximum(self.first_step[block] - 1, 0)).state
        formulas = stepper.slopes_of(system.jumps)
        formulas += pulled_back(system.jumps, symbols("seed", size), [VARIABLE])
        before = where(block > 0, before, stepper.zeros)
        *slopes, by_time = stepper.evaluated(formulas, first.time, before, seeds)
        self._pass_to_start(block, by_time - dot(seeds, first.rate))
        by_state.now, amounts = plus(seeds, slopes[:size]), zeros(self.count, self.lanes)
        for k, amount in zip(
            system.formulas.moving, plus(by_parameters, slopes[size:]), strict=True
        ):
            amounts[k] = amount
        self.parameters.write(block * self.count, amounts, self.is_used, PLANES)


def _function(frame: Frame, system: Equations, width: int, backward: bool) -> Value:
    """It is written once for a unit, however many programs call it."""
    unit, key = frame.unit, (system, width, backward)
    if key not in unit.functions:
        solver = partial(_Solver, system, width)
        if backward:
            solve = _function(frame, system, width, backward=False)
            unit.functions[key] = unit.define(lambda f, at: solver(f, at).pass_slopes(solve, at))
        else:
            unit.functions[key] = unit.define(lambda f, at: solver(f, at).solve())
    return unit.functions[key]


class EquationsWriter:
    """Writes the calls of a kernel, tile by tile."""

    finishes_each_tile = True

    def __init__(self, frame: Frame, kernel: CallKernel, segments: int) -> None:
        call, system = kernel.call, kernel.call.routine.tables
        segment = np.zeros(len(call.targets), int) if kernel.segment is None else kernel.segment
        widest = 2 ** int(math.log2(max(_WIDEST_STATE / system.size, 1)))
        table, starts = tiled(call, segment, segments, min(lanes(), widest))
        self.frame, self.starts, self.backward = frame, frame.integers(starts), kernel.backward
        self.table, self.stride = map(frame.integer, (frame.unit.ints.add(table), table[0].size))
        self.function = _function(frame, system, table.shape[2], kernel.backward)

    def write(self, first: Number, stop: Number) -> None:
        with loop(self.starts[first], self.starts[stop]) as tile:
            failures = self.frame.call(self.function, self.table + tile * self.stride)
            if not self.backward:
                self.frame.memory[Header.FAILED_SOLVES] += failures
