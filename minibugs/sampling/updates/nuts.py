"""Moves a block of continuous unknowns along their gradient, and tunes itself in the burn-in."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import PLANES
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Floats, join
from minibugs.codegen.gradient import differentiate
from minibugs.codegen.kernels import computing, cost_of_program
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Compiled, Frame, Memory, Unit, padded
from minibugs.jit.control import loop, when
from minibugs.jit.maths import exp, log, sqrt
from minibugs.jit.values import INT, Value
from minibugs.sampling.updates import metric
from minibugs.sampling.updates.base import Update, Window
from minibugs.sampling.updates.trajectory import (
    MOST_DOUBLINGS,
    Space,
    Vector,
    Word,
    copy,
    transition,
)
from minibugs.structure.coordinates import Chart
from minibugs.structure.target import Target

ACCEPTANCE, CAREFUL_ACCEPTANCE = 0.8, 0.95
_TYPICAL_LEAPFROGS = 12
_TAPE_VALUES = 2_000_000


class Nuts(Update):
    title = "NUTS"

    def __init__(self, target: Target, chart: Chart, acceptance: float = ACCEPTANCE) -> None:
        store, self.acceptance = target.store, acceptance
        self.cells, self.coordinates = chart.cells, chart.coordinates
        self.size, self.width = len(self.coordinates), padded(len(self.coordinates))
        self.is_alone = False
        """Whether nothing else changes its density, so that the last gradient is still good."""
        self.total = store.variables(1, REAL)
        terms = target.split(self.coordinates)[0].all_terms()
        self.gradient = differentiate(store, terms, self.coordinates, self.total)
        self.centrings = [part.centring for part in chart.parts if part.centring]
        self.watched = join(
            [*(c.mean for c in self.centrings), *(c.precision for c in self.centrings)]
        )
        self.watching = computing(store, self.watched)
        self.step_cost = cost_of_program(self.gradient.program) + 3 * self.width + 150
        self.cost = _TYPICAL_LEAPFROGS * self.step_cost
        # A direction costs half an instruction for each coordinate.
        self.most_rank = min(self.size, max(12, min(64, int(2 * self.step_cost / self.width))))
        self.tape_rows = int(
            np.clip(_TAPE_VALUES // self.width, 20, 300 if self.size < 150 else 80)
        )
        self.tape_width = 2 * self.width + padded(len(self.watched))

    def declare(self, unit: Unit) -> None:
        self._words = unit.reserve(len(Word))
        self._vectors = unit.reserve(self.width * (Vector.DIRECTIONS + self.most_rank + 3))
        self._tape = unit.reserve((self.tape_rows + 1) * self.tape_width)

        def density(frame: Frame, _: Value) -> Value:
            write_program(frame, self.gradient.program)
            return frame.at(int(self.total[0]))[0]

        self._density = unit.define(density)
        self._replay = unit.export(self._write_replay)

    def _space(self, frame: Frame) -> Space:
        first = int(self.coordinates[0])
        areas = first, frame.unit.address(PLANES, first), self._words, self._vectors
        return Space(*frame.pointers, frame.generator, self._density, *map(frame.at, areas))

    def _write_replay(self, frame: Frame, rows: Value) -> None:
        """Fills in the tape: at each of its points, the gradient and the watched cells."""
        space, width = self._space(frame), frame.integer(self.width)
        write_program(frame, self.gradient.setup)
        with loop(rows) as row:
            line = frame.at(self._tape) + row * frame.integer(self.tape_width)
            copy(space.coordinates, line, width)
            space.evaluate()
            copy(line + width, space.gradient, width)
            write_program(frame, self.watching)
            with loop(frame.integer(len(self.watched))) as k:
                line[2 * width + k] = frame.memory[frame.integers(self.watched)[k]]

    def write(self, frame: Frame) -> None:
        space = self._space(frame)
        words = space.words
        if not self.is_alone:
            words[Word.IS_CURRENT] = 0.0
        with when(words[Word.IS_CURRENT].equals(0.0)):
            write_program(frame, self.gradient.setup)
        acceptance = transition(*space)
        with when(words[Word.IS_ADAPTING] > 0.0):
            iteration = words[Word.ITERATION]
            words[Word.ITERATION] = iteration + 1
            error = acceptance - words[Word.ACCEPTANCE_GOAL]
            words[Word.STEP] *= exp(error * 1.5 / sqrt(iteration + 3))
            words[Word.LOG_STEP_SUM] += (iteration + 1) * log(words[Word.STEP])
            row = (iteration / words[Word.TAPE_EVERY]).to(INT)
            with when(row < words[Word.TAPE_ROWS].to(INT)):
                line = frame.at(self._tape) + row * frame.integer(self.tape_width)
                copy(line, space.coordinates, frame.integer(self.width))

    def words(self, memory: Memory) -> Floats:
        return memory.words[self._words : self._words + len(Word)]

    def take_tally(self, memory: Memory) -> tuple[float, float]:
        """The instructions spent, and the divergences met, since this was last asked."""
        words = self.words(memory)
        tally = words[Word.LEAPFROGS] * self.step_cost, words[Word.DIVERGENCES]
        words[[Word.LEAPFROGS, Word.DIVERGENCES]] = 0
        return tally

    def _vector(self, memory: Memory, number: int, count: int = 1) -> Floats:
        start = self._vectors + number * self.width
        return memory.words[start : start + count * self.width].reshape(count, -1)[:, : self.size]

    def _replayed(self, code: Compiled, memory: Memory, points: Floats | int) -> Floats:
        """The tape, for these points or for so many that are on it. The state is kept."""
        rows = points if isinstance(points, int) else len(points)
        tape = memory.words[self._tape : self._tape + (rows + 1) * self.tape_width].reshape(
            rows + 1, -1
        )
        if not isinstance(points, int):
            tape[:rows, : self.size] = points
        tape[rows, : self.size] = memory.words[self.coordinates]
        code.call(self._replay, memory, rows + 1)
        return tape

    def start(self, code: Compiled, memory: Memory) -> None:
        words = self.words(memory)
        memory.words[self.coordinates[0] + self.size : self.coordinates[0] + self.width] = 0
        words[:] = 0
        words[[Word.SIZE, Word.PADDED, Word.STEP, Word.NEEDS_STEP]] = self.size, self.width, 0.25, 1
        words[[Word.DOUBLINGS, Word.ACCEPTANCE_GOAL]] = MOST_DOUBLINGS, self.acceptance
        words[Word.IS_GUARDED] = 1
        slope = self._replayed(code, memory, 0)[0, self.width : self.width + self.size]
        self._vector(memory, Vector.SCALE)[:] = 1 / np.sqrt(
            np.clip(np.nan_to_num(np.abs(slope)), 1, 1e200)
        )

    def borrow_tuning(self, memory: Memory, donor: Memory) -> None:
        self.words(memory)[:] = self.words(donor)
        count = Vector.DIRECTIONS + self.most_rank
        self._vector(memory, 0, count)[:] = self._vector(donor, 0, count)
        for cells in (cells for c in self.centrings for cells in (c.weight, c.pull)):
            memory.words[cells] = donor.words[cells]

    def log_volume(self, memory: Memory) -> float:
        rank = int(self.words(memory)[Word.RANK])
        stretches = 1 + self._vector(memory, Vector.STRETCHES)[0, :rank]
        return float(np.log(self._vector(memory, Vector.SCALE)).sum() + np.log(stretches).sum())

    def before(self, memory: Memory, window: Window) -> None:
        words = self.words(memory)
        every = max(1.0, window.sweeps / self.tape_rows)
        words[[Word.ITERATION, Word.LOG_STEP_SUM, Word.IS_CURRENT]] = 0
        words[[Word.IS_ADAPTING, Word.TAPE_EVERY]] = 1, every
        words[Word.IS_GUARDED] = window.later < 2
        words[Word.TAPE_ROWS] = min(window.sweeps, self.tape_rows)
        # While the metric is still poor, long trajectories teach less than their cost.
        words[Word.DOUBLINGS] = (
            min(MOST_DOUBLINGS, 4 + window.sweeps // 8) if window.later else MOST_DOUBLINGS
        )

    def after(self, code: Compiled, memory: Memory, window: Window) -> None:
        words = self.words(memory)
        iterations = words[Word.ITERATION]
        if iterations:
            words[Word.STEP] = np.exp(
                words[Word.LOG_STEP_SUM] / (iterations * (iterations + 1) / 2)
            )
        words[[Word.IS_ADAPTING, Word.DOUBLINGS]] = 0, MOST_DOUBLINGS
        if window.later and words[Word.TAPE_ROWS] >= 4:
            with np.errstate(all="ignore"):
                self._learn(code, memory, int(words[Word.TAPE_ROWS]), window)
            words[[Word.IS_CURRENT, Word.NEEDS_STEP]] = 0, 1

    def _learn(self, code: Compiled, memory: Memory, rows: int, window: Window) -> None:
        tape = self._replayed(code, memory, rows)
        scale = self._vector(memory, Vector.SCALE)[0]
        if self.centrings and np.isfinite(tape).all():
            points = self._recentred(memory, tape)
            memory.words[self.coordinates] = points[-1]
            tape = self._replayed(code, memory, points[:-1])
        draws, slopes = tape[:, : self.size], tape[:, self.width : self.width + self.size]
        usable = np.isfinite(slopes).all(axis=1)
        draws, slopes = draws[usable], slopes[usable]
        if len(draws) < 4:
            return
        scale[:] = metric.diagonal_scale(draws, slopes, scale)
        self.words(memory)[Word.RANK] = 0
        if self.size > 1 and len(draws) >= min(25, self.size + 4):
            try:
                directions, variances = metric.low_rank_correction(
                    draws / scale, slopes * scale, self.most_rank
                )
            except np.linalg.LinAlgError:
                return
            stored = self._vector(memory, Vector.STRETCHES, len(variances) + 1)
            stored[0], stored[1:] = 0, directions
            stored[0, : len(variances)] = np.sqrt(variances) - 1
            self.words(memory)[Word.RANK] = len(variances)

    def _recentred(self, memory: Memory, tape: Floats) -> Floats:
        """Refits the centrings, and gives the tape's points in the new coordinates."""
        places = join(c.coordinates for c in self.centrings) - self.coordinates[0]
        weights, pulls = (
            join(c.weight for c in self.centrings),
            join(c.pull for c in self.centrings),
        )
        mean, tau = np.split(tape[:, 2 * self.width :][:, : len(self.watched)], 2, axis=1)
        total = tau + memory.words[weights]
        x = (tau * mean + memory.words[pulls]) / total + tape[:, places] / np.sqrt(total)
        restoring = tau * (x - mean)
        slopes = tape[:, self.width + places] * np.sqrt(total) + restoring
        weight, pull = metric.likelihood_shape(x, slopes, restoring)
        learned = np.isfinite(weight) & (x.std(axis=0) > 0)
        memory.words[weights[learned]], memory.words[pulls[learned]] = (
            weight[learned],
            pull[learned],
        )
        total, points = tau + memory.words[weights], tape[:, : self.size].copy()
        points[:, places] = (x - (tau * mean + memory.words[pulls]) / total) * np.sqrt(total)
        return points
