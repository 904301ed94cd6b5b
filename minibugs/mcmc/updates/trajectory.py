"""One transition of the No-U-Turn sampler (Hoffman and Gelman 2014), with multinomial choice.

It runs in whitened coordinates q, which map to the model's as origin + T q, where T is a diagonal
scaling after a low-rank correction. The tree is built by a loop, with a stack of left ends.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum, auto
from typing import Any, NamedTuple

from minibugs.codegen.unit import Header
from minibugs.jit import random
from minibugs.jit.control import call, function, give, lanes, leave, loop, repeat, when
from minibugs.jit.maths import exp
from minibugs.jit.values import INT, REAL, Array, Value, Var, minimum, select, value

MOST_DOUBLINGS = 10
"""Stan's limit on the depth of the tree."""
_DIVERGENCE = 1000.0
"""Stan's limit on the error in the energy."""
_ENERGY_TOLERANCE = 2.5
"""A step with a larger error would seldom be chosen, so it is split."""
_MOST_HALVINGS = 6
"""Follows a funnel until it is 64 times as narrow as where the step was tuned."""
_JITTER = 0.15
"""Steps vary by this fraction, so that no trajectory length is always in tune with the target."""


class Word(IntEnum):
    """The sampler's numbers."""

    SIZE = 0
    """The number of coordinates, and then the same rounded up to whole vectors."""
    PADDED = auto()
    RANK = auto()
    STEP = auto()
    DOUBLINGS = auto()
    LOG_DENSITY = auto()
    """It and the SLOPE vector belong to the present state for as long as `Header.IS_CURRENT`."""
    LEAPFROGS = auto()
    HAS_DIVERGED = auto()
    """Whether a step of this trajectory had an energy that blew up, or was not finite."""
    HAS_BOUNDARIES = auto()
    """Whether the support has edges. Stepping over one ends a trajectory, and is no divergence."""
    EDGES_MET = auto()
    """How many trajectories ended so, in the last window of the warm-up."""
    IS_GUARDED = auto()
    """Whether a step that would not keep the energy is split into smaller ones."""
    IS_ADAPTING = auto()
    NEEDS_STEP = auto()
    ACCEPTANCE_GOAL = auto()
    ITERATION = auto()
    LOG_STEP_SUM = auto()


class Vector(IntEnum):
    """Its vectors. An end of the trajectory is three in a row: position, momentum and slope."""

    SCALE = 0
    ORIGIN = auto()
    POINT = auto()
    SLOPE = auto()
    CANDIDATE_POINT = auto()
    CANDIDATE_SLOPE = auto()
    WORK = auto()
    ENDS = 7
    START = ENDS + 6
    TRIAL = START + 3
    TRIAL_POINT = TRIAL + 3
    STACK = TRIAL_POINT + 1
    STRETCHES = STACK + 2 * MOST_DOUBLINGS
    """For each low-rank direction, the standard deviation along it, less 1."""
    DIRECTIONS = auto()


class Workspace(NamedTuple):
    """Where the sampler finds everything."""

    memory: Array
    ints: Array
    reals: Array
    generator: Array
    density: Value
    """A function that gives the log density, and leaves its gradient in `gradient`."""
    coordinates: Array
    gradient: Array
    words: Array
    vectors: Array

    def whole(self, word: Word) -> Value:
        return self.words[word].to(INT)

    def vector(self, number: Value | int) -> Array:
        return self.vectors + self.whole(Word.PADDED) * number

    @contextmanager
    def each(self) -> Iterator[Value]:
        with loop(0, self.whole(Word.PADDED), lanes()) as k:
            yield k

    def evaluate(self) -> Value:
        return call(self.density, self.memory, self.ints, self.reals, 0)


def _unpacked(arguments: Sequence[Any]) -> tuple[Workspace, Sequence[Any]]:
    """A function takes the space's fields, and then arguments of its own."""
    return Workspace(*arguments[: len(Workspace._fields)]), arguments[len(Workspace._fields) :]


def _at(array: Array, k: Value) -> Value:
    return array.load(k, lanes())


def _zeros() -> Var:
    return Var(value(0.0).spread(lanes()))


@function
def copy(target: Array, source: Array, size: Value) -> None:
    with loop(0, size, lanes()) as k:
        target[k] = _at(source, k)


@function
def correct(x: Array, directions: Array, stretches: Array, size: Value, rank: Value) -> None:
    """The low-rank correction, in place. The directions are orthogonal, so four go at once."""
    with loop(0, rank, 4) as first:
        group = [directions + (first + j) * size for j in range(4)]
        sums = [_zeros() for _ in group]
        with loop(0, size, lanes()) as k:
            for total, direction in zip(sums, group, strict=True):
                total.now += _at(direction, k) * _at(x, k)
        amounts = [total.now.sum() * stretches[first + j] for j, total in enumerate(sums)]
        with loop(0, size, lanes()) as k:
            parts = [
                amount * _at(direction, k) for amount, direction in zip(amounts, group, strict=True)
            ]
            x[k] = _at(x, k) + (parts[0] + parts[1]) + (parts[2] + parts[3])


def _apply_correction(s: Workspace, x: Array) -> None:
    with when(s.words[Word.RANK] > 0.0):
        directions, stretches = s.vector(Vector.DIRECTIONS), s.vector(Vector.STRETCHES)
        correct(x, directions, stretches, s.whole(Word.PADDED), s.whole(Word.RANK))


def _whiten_gradient(s: Workspace, slope: Array) -> None:
    scale = s.vector(Vector.SCALE)
    with s.each() as k:
        slope[k] = _at(scale, k) * _at(s.gradient, k)
    _apply_correction(s, slope)


def adopt_gradient(s: Workspace, log_density: Value) -> None:
    """Takes the point that was last evaluated as the present one."""
    s.words[Word.LOG_DENSITY] = log_density
    _whiten_gradient(s, s.vector(Vector.SLOPE))


def make_current(s: Workspace) -> None:
    """Evaluates the present point, unless the last sweep left that done."""
    with when(s.memory[Header.IS_CURRENT].equals(0.0)):
        adopt_gradient(s, s.evaluate())


@function
def _leapfrog(*arguments: Array | Value) -> Value:
    """Moves an end one step. Gives minus its energy, and leaves its log density in the words."""
    s, (end, step) = _unpacked(arguments)
    size = s.whole(Word.PADDED)
    q, p, slope = end, end + size, end + 2 * size
    work, scale, origin = (s.vector(v) for v in (Vector.WORK, Vector.SCALE, Vector.ORIGIN))
    with s.each() as k:
        p[k] = momentum = _at(p, k) + 0.5 * step * _at(slope, k)
        q[k] = work[k] = _at(q, k) + step * momentum
    _apply_correction(s, work)
    with s.each() as k:
        s.coordinates[k] = _at(origin, k) + _at(scale, k) * _at(work, k)
    s.words[Word.LOG_DENSITY] = log_density = s.evaluate()
    s.words[Word.LEAPFROGS] += 1
    _whiten_gradient(s, slope)
    kinetic = _zeros()
    with s.each() as k:
        p[k] = momentum = _at(p, k) + 0.5 * step * _at(slope, k)
        kinetic.now += momentum * momentum
    return value(log_density - 0.5 * kinetic.now.sum())


@function
def _turns_back(first: Array, last: Array, size: Value, direction: Value) -> Value:
    """1 if either end has begun to move towards the other."""
    along = _zeros(), _zeros()
    with loop(0, size, lanes()) as k:
        span = _at(last, k) - _at(first, k)
        for total, end in zip(along, (first, last), strict=True):
            total.now += span * _at(end + size, k)
    return (~((along[0].now.sum() * direction > 0.0) & (along[1].now.sum() * direction > 0.0))).to(
        REAL
    )


@function
def _launch(*arguments: Array | Value) -> Value:
    """Sets both ends to the origin with a fresh momentum. Gives the kinetic energy."""
    s, _ = _unpacked(arguments)
    size, ends, kinetic = s.whole(Word.PADDED), s.vector(Vector.ENDS), Var(0.0)
    slope = s.vector(Vector.SLOPE)
    with s.each() as k:
        ends[k] = ends[size + k] = value(0.0).spread(lanes())
        ends[2 * size + k] = _at(slope, k)
    with loop(s.whole(Word.SIZE)) as k:
        ends[size + k] = momentum = random.normal(s.generator)
        kinetic.now += momentum * momentum
    copy(ends + 3 * size, ends, 3 * size)
    return 0.5 * kinetic.now


@function
def _split_step(*arguments: Array | Value) -> Value:
    """Sets an end to a start, and takes 2^halvings leapfrogs that together make one step."""
    s, (end, start, step, halvings) = _unpacked(arguments)
    copy(end, start, 3 * s.whole(Word.PADDED))
    level, pieces = Var(0.0), value(1) << halvings
    with loop(pieces):
        level.now = _leapfrog(*s, end, step / pieces.to(REAL))
        leave(~(abs(level.now) < math.inf))
    return level.now


def _note_failure(s: Workspace) -> None:
    is_outside = (s.words[Word.HAS_BOUNDARIES] > 0.0) & ~(s.words[Word.LOG_DENSITY] > -math.inf)
    s.words[Word.EDGES_MET] += select(is_outside, s.words[Word.IS_ADAPTING], 0.0)
    with when(~is_outside):
        s.words[Word.HAS_DIVERGED] = 1.0


@function
def _guarded_step(*arguments: Array | Value) -> None:
    """A step that is halved until it keeps the energy, as in WALNUTS (Bou-Rabee et al. 2025).

    It stands only if the way back would be split just as often, which keeps it reversible.
    Gives minus the energy, or minus infinity for a step that does not stand.
    """
    s, (end, step, before) = _unpacked(arguments)
    size, words = s.whole(Word.PADDED), s.words
    start, trial, point = (s.vector(v) for v in (Vector.START, Vector.TRIAL, Vector.TRIAL_POINT))
    copy(start, end, 3 * size)
    with loop(_MOST_HALVINGS + 1) as halvings:
        level = _split_step(*s, end, start, step, halvings)
        with when(~(abs(level) < math.inf)):
            _note_failure(s)
            give(-math.inf)
        with when(abs(level - before) <= _ENERGY_TOLERANCE):
            with when(halvings > 0):
                log_density = words[Word.LOG_DENSITY]
                copy(point, s.coordinates, size)
                with loop(halvings) as fewer:
                    error = abs(_split_step(*s, trial, end, -step, fewer) - level)
                    with when(~((error > _ENERGY_TOLERANCE) & (error < math.inf))):
                        give(-math.inf)
                copy(s.coordinates, point, size)
                words[Word.LOG_DENSITY] = log_density
            give(level)
    words[Word.HAS_DIVERGED] = 1.0
    give(-math.inf)


def _find_step(s: Workspace, log_density: Value) -> None:
    """Doubles or halves the step until a single one is accepted about half the time."""
    first = Var(0.0)
    with loop(200) as attempt:
        energy = _launch(*s) - log_density
        gentle = _leapfrog(*s, s.vector(Vector.ENDS), s.words[Word.STEP]) + energy > math.log(0.6)
        factor = select(gentle, 2.0, 0.5)
        first.now = select(attempt.equals(0), factor, first.now)
        s.words[Word.STEP] *= select(factor.equals(first.now) | ~gentle, factor, 1.0)
        leave(~factor.equals(first.now) | (s.words[Word.STEP] > 1e6))


class _Tree:
    """The trajectory of one transition, which doubles until it turns back or diverges."""

    def __init__(self, s: Workspace, log_density: Value) -> None:
        self.s, self.size = s, s.whole(Word.PADDED)
        self.energy = _launch(*s) - log_density
        self.step = s.words[Word.STEP] * (1 + _JITTER * (2 * random.uniform(s.generator) - 1))
        self.acceptance, self.steps = Var(0.0), Var(0.0)
        self.candidate_density = Var(log_density)
        self.levels = Var(-self.energy), Var(-self.energy)
        """Minus the energy at the backward and at the forward end."""

    def _step(self, end: Array, direction: Value) -> Value:
        s, (backward, forward) = self.s, self.levels
        level, guarded = (
            Var(select(direction > 0.0, forward.now, backward.now)),
            s.words[Word.IS_GUARDED] > 0.0,
        )
        with when(guarded):
            level.now = _guarded_step(*s, end, direction * self.step, level.now)
        with when(~guarded):
            level.now = _leapfrog(*s, end, direction * self.step)
            with when(~(abs(level.now + self.energy) < _DIVERGENCE)):
                _note_failure(s)
        forward.now = select(direction > 0.0, level.now, forward.now)
        backward.now = select(direction > 0.0, backward.now, level.now)
        return level.now

    def extend(self, end: Array, direction: Value, count: Value) -> Value:
        """Adds so many steps at one end. Gives their weight, or -1 if they must be discarded."""
        s, size, weight, height = self.s, self.size, Var(0.0), Var(0)
        stack = s.vector(Vector.STACK)
        with loop(count) as n:
            leapfrogs = s.words[Word.LEAPFROGS]
            gain = self._step(end, direction) + self.energy
            self.steps.now += 1
            diverged = ~((gain > -_DIVERGENCE) & (gain < math.inf))
            own = select(diverged, 0.0, exp(minimum(gain, 600.0)))
            was_split = s.words[Word.LEAPFROGS] > leapfrogs + 1
            self.acceptance.now += select(was_split, 0.0, minimum(own, 1.0))
            weight.now = select(diverged, -1.0, weight.now + own)
            leave(diverged)
            with when(random.uniform(s.generator) * weight.now <= own):
                copy(s.vector(Vector.CANDIDATE_POINT), s.coordinates, size)
                copy(s.vector(Vector.CANDIDATE_SLOPE), end + 2 * size, size)
                self.candidate_density.now = s.words[Word.LOG_DENSITY]
            with when((n & 1).equals(0) & (count > 1)):
                copy(stack + height.now * 2 * size, end, 2 * size)
                height.now += 1
            ones = Var(n)
            with repeat():  # each trailing one of n closes a subtree
                leave((ones.now & 1).equals(0))
                with when(
                    _turns_back(stack + (height.now - 1) * 2 * size, end, size, direction) > 0.0
                ):
                    weight.now = -1.0
                ones.now >>= 1
                height.now -= ones.now & 1
            leave(weight.now < 0.0)
        return weight.now


@function
def transition(*arguments: Array | Value) -> Value:
    """Moves the coordinates, and gives the mean acceptance probability along the trajectory."""
    s, _ = _unpacked(arguments)
    size, words, ends = s.whole(Word.PADDED), s.words, s.vector(Vector.ENDS)
    copy(s.vector(Vector.ORIGIN), s.coordinates, size)
    copy(s.vector(Vector.POINT), s.coordinates, size)
    make_current(s)
    log_density = Var(words[Word.LOG_DENSITY])
    with when(words[Word.NEEDS_STEP] > 0.0):
        _find_step(s, log_density.now)
    words[Word.HAS_DIVERGED] = 0.0
    tree, weight = _Tree(s, log_density.now), Var(1.0)
    with loop(s.whole(Word.DOUBLINGS)) as depth:
        forward = random.uniform(s.generator) < 0.5
        added = tree.extend(
            ends + select(forward, 3 * size, 0), select(forward, 1.0, -1.0), value(1) << depth
        )
        leave(added < 0.0)
        with when(random.uniform(s.generator) * weight.now < added):
            copy(s.vector(Vector.POINT), s.vector(Vector.CANDIDATE_POINT), 2 * size)
            log_density.now = tree.candidate_density.now
        weight.now += added
        leave(_turns_back(ends, ends + 3 * size, size, 1.0) > 0.0)
    copy(s.coordinates, s.vector(Vector.POINT), size)
    words[Word.LOG_DENSITY], words[Word.NEEDS_STEP] = log_density.now, 0.0
    return tree.acceptance.now / tree.steps.now
