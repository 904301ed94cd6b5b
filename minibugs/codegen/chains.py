"""The routines of `algebra.chains` as machine code: the scaled forward-backward algorithm.

See Rabiner (1989). It works on probabilities, so a table that many steps share is exponentiated
once, and a step is a product of a vector and a matrix.

Counts are summed up to a bound, which each evaluation raises until its highest state has no
posterior mass to speak of. If the tables end before that, it reports a divergence.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from minibugs.algebra.chains import GRAIN, StateChains
from minibugs.algebra.expr import PLANES
from minibugs.codegen.operands import Operand
from minibugs.codegen.unit import Header
from minibugs.jit.control import function, lanes, leave, loop, repeat, when
from minibugs.jit.linear_algebra import fill
from minibugs.jit.maths import exp_of_negative, log
from minibugs.jit.values import (
    INT,
    REAL,
    Array,
    Number,
    Value,
    Var,
    maximum,
    minimum,
    select,
    value,
)

NEGLIGIBLE = 1e-13
"""The posterior probability of the highest count that is summed over. Those beyond have less."""
_SUMS = 4
"""Separate sums, which hide the time that each addition takes. Every width is a multiple."""


def _mixed(weights: Array, rows: Array, stride: Number, count: Number, width: int) -> Value:
    """The weighted sum of `count` vectors that lie `stride` apart."""
    sums = [Var(value(0.0).spread(width)) for _ in range(_SUMS)]
    with loop(0, count, _SUMS) as i:
        for k, each in enumerate(sums):
            each.now += weights[i + k] * rows.load((i + k) * stride, width)
    return (sums[0].now + sums[1].now) + (sums[2].now + sums[3].now)


@function
def _chosen(a: Array, b: Array, stride: Value, count: Value, uniform: Value) -> Value:
    """A position k, in proportion to a[k] b[k stride]."""
    total, so_far, position = Var(0.0), Var(0.0), Var(0.0)
    with loop(count) as k:
        total.now += a[k] * b[k * stride]
    with loop(count - 1) as k:
        so_far.now += a[k] * b[k * stride]
        position.now += (so_far.now < uniform * total.now).to(REAL)
    return position.now


class _Passes:
    """The forward and backward passes of some chains, and the working memory that they share.

    Each row of a matrix has as many zeros before it as it has entries, so that it can be shifted.
    """

    def __init__(self, chains: StateChains, vectors: Operand, parts: Sequence[Operand]) -> None:
        self.chains, self.frame, self.vectors, self.parts = chains, vectors.frame, vectors, parts
        width, steps = chains.width, len(chains.vector)
        self.lanes = min(lanes(), width, GRAIN)
        self.width = self._size(width)
        stride = 2 * width + (GRAIN if chains.are_counts else 0)  # so rows share the cache well
        self.stride = self._size(stride)
        self.starts, self.vector, self.matrix = map(
            self.frame.integers, (chains.starts, chains.vector, chains.matrix)
        )
        self.vector_count, self.matrix_count = vectors.size // width, parts[0].size // width**2
        room = self.matrix_count * width * stride + width
        self.emission, self.emission_slope = (self._kept(k, vectors.size) for k in "ef")
        self.move, self.transposed, self.move_slope = (self._kept(k, room) + width for k in "mtd")
        self.part = [self._kept(k, room) + width for k in "ab"] if parts[1:] else [self.move]
        self.forward, self.scale = self._kept("forward", steps * width), self._kept("scale", steps)
        self.backward = self._kept("backward", steps * width)
        self.own_bound = self._kept("own bound", len(chains.starts)).viewed_as(INT)
        self.last_bound = self._kept("bound", 1).viewed_as(INT)

    def _kept(self, name: str, size: int) -> Array:
        return self.frame.at(self.frame.unit.kept((self.chains, name), size))

    def _size(self, number: int) -> Value:
        """Loops over one vector's worth are unrolled."""
        return value(number) if self.chains.width <= lanes() else self.frame.integer(number)

    def _bound(self) -> Value:
        return self.last_bound[0] if self.chains.are_counts else self.width

    def _row(self, table: Array, matrix: Value, i: Number = 0) -> Array:
        return table + (matrix * self.width + i) * self.stride

    def _set(self, target: Array, bound: Value, vector: Callable[[Value], Value]) -> None:
        with loop(0, bound, self.lanes) as j:
            target[j] = vector(j).spread(self.lanes)

    def _exponentiate(self, out: Array, cells: Array, rows: Number, bound: Value) -> Value:
        """Divided by the largest, whose log it gives."""
        top = Var(value(-1e300).spread(self.lanes))
        with loop(rows) as i, loop(0, bound, self.lanes) as j:
            logs = self.frame.memory[cells.load(i * self.width + j, self.lanes)]
            out[i * self.stride + j] = logs = select(logs > -math.inf, logs, -math.inf)
            top.now = maximum(top.now, logs)
        shift = top.now.max()
        with loop(rows) as i:
            row = out + i * self.stride
            self._set(row, bound, lambda j: exp_of_negative(row.load(j, self.lanes) - shift))
        return shift

    def _prepare(self, bound: Value) -> Value:
        """Fills the tables up to the bound, and gives the log of all that was divided out."""
        chains, frame, shifts = self.chains, self.frame, Var(0.0)
        uses = frame.numbers(np.bincount(chains.vector))
        with loop(frame.integer(self.vector_count)) as k:
            at = k * self.width
            shift = self._exponentiate(self.emission + at, self.vectors.cells + at, 1, bound)
            shifts.now += uses[k] * shift
            self._set(self.emission_slope + at, bound, lambda _: value(0.0))
        later = np.delete(chains.matrix, chains.starts[:-1])
        uses = frame.numbers(np.bincount(later, minlength=self.matrix_count))
        with loop(frame.integer(self.matrix_count)) as m:
            for part, logs in zip(self.part, self.parts, strict=True):
                cells = logs.cells + m * self.width * self.width
                shifts.now += uses[m] * self._exponentiate(self._row(part, m), cells, bound, bound)
            with loop(bound) as i:
                move = self._row(self.move, m, i)
                if len(self.part) > 1:
                    a, b = (self._row(part, m, i) for part in self.part)
                    self._set(
                        move, bound, lambda j: _mixed(a, b + j, -1, j + self.lanes, self.lanes)
                    )
                self._set(self._row(self.move_slope, m, i), 2 * bound, lambda _: value(0.0))
                with loop(bound) as j:
                    self._row(self.transposed, m, j)[i] = move[j]
        return shifts.now

    def _filter(self, first: Value, stop: Value, bound: Value) -> None:
        """A step's `forward` times its `scale` is its distribution, given the data so far."""
        previous_scale = Var(1.0)

        def step(t: Value, prior: Callable[[Value], Number]) -> None:
            emission, total = self.emission + self.vector[t] * self.width, Var(0.0)
            with loop(0, bound, self.lanes) as j:
                weights = emission.load(j, self.lanes) * previous_scale.now * prior(j)
                self.forward[t * self.width + j] = weights
                total.now += weights.sum()
            self.scale[t] = previous_scale.now = 1 / total.now

        step(first, lambda _: 1.0)
        with loop(first + 1, stop) as t:
            before, move = self.forward + (t - 1) * self.width, self._row(self.move, self.matrix[t])
            step(t, lambda j: _mixed(before, move + j, self.stride, bound, self.lanes))

    def _smooth(self, first: Value, stop: Value, bound: Value) -> Value:
        """A step's `forward` times its `backward` is its distribution, given all the data.

        Gives whether the highest states have no mass.
        """
        onward, is_enough = self.frame.scratch(self.chains.width), Var(1)
        self._set(self.backward + (stop - 1) * self.width, bound, lambda _: self.scale[stop - 1])
        with loop(stop - 1, first - 1, -1) as t:
            forward, backward = self.forward + t * self.width, self.backward + t * self.width
            if self.chains.are_counts:
                is_enough.now &= (forward[bound - 1] * backward[bound - 1] < NEGLIGIBLE).to(INT)
            leave(t.equals(first))
            self._set(onward, bound, partial(self._onward, t))
            back, scale = self._row(self.transposed, self.matrix[t]), self.scale[t - 1]
            self._set(
                self.backward + (t - 1) * self.width,
                bound,
                lambda j: scale * _mixed(onward, back + j, self.stride, bound, self.lanes),
            )
        return is_enough.now.equals(1)

    def _onward(self, t: Value, j: Value) -> Value:
        emission = self.emission.load(self.vector[t] * self.width + j, self.lanes)
        return emission * self.backward.load(t * self.width + j, self.lanes)

    def _add_slopes(self, first: Value, stop: Value, bound: Value) -> None:
        """By the logs of the vectors, and by the matrices themselves."""
        with loop(first, stop) as t, loop(0, bound, self.lanes) as j:
            at, slope = t * self.width + j, self.emission_slope + self.vector[t] * self.width
            mass = self.forward.load(at, self.lanes) * self.backward.load(at, self.lanes)
            slope[j] = slope.load(j, self.lanes) + mass
            with when(t > first):
                before, onward = self.forward + (t - 1) * self.width, self._onward(t, j)
                onward *= self.scale[t - 1]
                with loop(0, bound, _SUMS) as i:
                    for k in range(_SUMS):
                        row = self._row(self.move_slope, self.matrix[t], i + k)
                        row[j] = row.load(j, self.lanes) + before[i + k] * onward

    def _sum_chains(self, bound: Value) -> Value:
        """Each up to a bound of its own. Stops, and says so, if one needs larger tables."""
        frame, margin, is_enough = self.frame, Var(0), Var(1)
        least = frame.integers(self.chains.first_bounds)
        with loop(frame.integer(len(self.chains.starts) - 1)) as chain:
            first, stop, is_done = self.starts[chain], self.starts[chain + 1], Var(0)
            with repeat():
                own = minimum(least[chain] + margin.now, bound) if self.chains.are_counts else bound
                self.own_bound[chain] = own
                self._filter(first, stop, own)
                is_done.now = self._smooth(first, stop, own).to(INT)
                leave(is_done.now.equals(1) | (own >= bound))
                margin.now += GRAIN
            self._add_slopes(
                first, stop, self.own_bound[chain] if self.chains.are_counts else bound
            )
            is_enough.now &= is_done.now
            leave(is_enough.now.equals(0) & (bound < self.width))
        return is_enough.now.equals(1)

    def total(self) -> Value:
        frame, steps, total = self.frame, len(self.chains.vector), Var(0.0)
        self.last_bound[0] = frame.integer(self.chains.first_bounds.max())
        with repeat():
            bound = self._bound()
            total.now = self._prepare(bound)
            leave(self._sum_chains(bound))
            with when(bound >= self.width):
                frame.memory[Header.DIVERGED] = maximum(frame.memory[Header.DIVERGED], 1.0)
            leave(bound >= self.width)
            self.last_bound[0] = minimum(bound + (bound / (4 * GRAIN) + 1) * GRAIN, self.width)
        fill(self.scale + frame.integer(steps), 1.0, value(lanes()))
        with loop(0, frame.integer(steps), lanes()) as t:
            total.now -= log(self.scale.load(t, lanes())).sum()
        return total.now

    def pass_slopes(self, slope: Value) -> None:
        """From the total to the log weights."""
        frame, bound = self.frame, self._bound()
        slopes, work = frame.at(frame.unit.address(PLANES, 0)), frame.scratch(self.chains.width)

        def add(cells: Array, amounts: Array) -> None:
            with loop(bound) as j:
                slopes[cells[j]] += slope * amounts[j]

        with loop(frame.integer(self.vector_count)) as k:
            add(self.vectors.cells + k * self.width, self.emission_slope + k * self.width)
        with loop(frame.integer(self.matrix_count)) as m, loop(bound) as i:
            rows, by_move = (
                [self._row(p, m, i) for p in self.part],
                self._row(self.move_slope, m, i),
            )
            for own, other, logs in zip(rows, rows[::-1], self.parts, strict=True):
                with loop(0, bound, self.lanes) as j:
                    if len(rows) > 1:
                        by_part = _mixed(other, by_move + j, 1, bound - j, self.lanes)
                    else:
                        by_part = by_move.load(j, self.lanes)
                    work[j] = own.load(j, self.lanes) * by_part
                add(logs.cells + (m * self.width + i) * self.width, work)

    def draw(self, result: Operand, uniforms: Operand) -> None:
        one = self.frame.numbers([1.0])
        with loop(self.frame.integer(len(self.chains.starts) - 1)) as chain:
            first, last = self.starts[chain], self.starts[chain + 1] - 1
            bound, u = self.own_bound[chain], uniforms.element(2 * last)[0]
            state = Var(_chosen(self.forward + last * self.width, one, 0, bound, u).to(INT))
            with loop(last, first - 1, -1) as t:
                m, new = self.matrix[t], state.now
                result.element(2 * t)[0], result.element(2 * t + 1)[0] = new.to(REAL), 0.0
                leave(t.equals(first))
                before, u = self.forward + (t - 1) * self.width, uniforms.element(2 * t - 2)[0]
                state.now = _chosen(before, self._row(self.transposed, m, new), 1, bound, u).to(INT)
                if len(self.part) > 1:
                    a, b = (self._row(part, m, state.now) for part in self.part)
                    u = uniforms.element(2 * t + 1)[0]
                    result.element(2 * t + 1)[0] = _chosen(a, b + new, -1, new + 1, u)


def total(chains: StateChains, result: Operand, vectors: Operand, *parts: Operand) -> None:
    result.element(0)[0] = _Passes(chains, vectors, parts).total()


def total_backward(chains: StateChains, result: Operand, vectors: Operand, *parts: Operand) -> None:
    _Passes(chains, vectors, parts).pass_slopes(result.element(0, PLANES)[0])


def draw(
    chains: StateChains, result: Operand, uniforms: Operand, vectors: Operand, *parts: Operand
) -> None:
    passes = _Passes(chains, vectors, parts)
    passes.total()
    passes.draw(result, uniforms)
