"""The No-U-Turn sampler as an update: its working memory, and how it tunes itself."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minibugs.algebra.indexing import Floats, join
from minibugs.codegen.unit import Frame, Header, Memory, Table, Unit, padded
from minibugs.density.log_density import LogDensity
from minibugs.jit.control import when
from minibugs.jit.maths import exp, log, sqrt
from minibugs.mcmc import tuning
from minibugs.mcmc.updates import metric
from minibugs.mcmc.updates.base import Update, Window
from minibugs.mcmc.updates.independence import MOST_COORDINATES, IndependenceSampler
from minibugs.mcmc.updates.trajectory import MOST_DOUBLINGS, Vector, Word, Workspace, transition


class Nuts(Update):
    """The No-U-Turn sampler, which moves continuous unknowns along Hamiltonian trajectories.

    The warm-up learns a step size, a metric (a diagonal scale with a low-rank correction) and how
    far each effect is centred.
    """

    title = sampler = "NUTS"
    learns_from_draws = True

    def __init__(self, density: LogDensity, acceptance: float = tuning.ACCEPTANCE) -> None:
        self.density, self.acceptance = density, acceptance
        self.cells, self.coordinates = density.cells, density.coordinates
        self.size, self.width = len(self.coordinates), padded(len(self.coordinates))
        self.step_cost = density.cost + tuning.leapfrog_overhead(self.width)
        self.cost = tuning.TYPICAL_LEAPFROGS * self.step_cost
        self.most_rank = tuning.most_rank(self.size, self.step_cost)
        self.independence = IndependenceSampler(density) if self.size <= MOST_COORDINATES else None

    def declare(self, unit: Unit) -> None:
        self._words = unit.reserve(len(Word))
        # The correction takes its directions four at a time.
        self._vectors = unit.reserve(self.width * (Vector.DIRECTIONS + self.most_rank + 3))
        places = np.arange(self.size)
        self.scale = self._address(Vector.SCALE) + places
        correction = self._address(Vector.STRETCHES) + np.arange((self.most_rank + 1) * self.width)
        self.tuning = join([self._words + np.arange(len(Word)), self.scale, correction])
        self.carried = self._address(Vector.SLOPE) + places
        if self.independence:
            self.independence.declare(unit)
            self.tuning = join([self.tuning, self.independence.tuning])

    def _address(self, vector: int) -> int:
        return self._vectors + vector * self.width

    def workspace(self, frame: Frame) -> Workspace:
        areas = self.coordinates[0], self.density.slopes[0], self._words, self._vectors
        return Workspace(
            *frame.pointers, frame.generator, self.density.evaluate, *map(frame.at, map(int, areas))
        )

    def write(self, frame: Frame) -> None:
        workspace, memory = self.workspace(frame), frame.memory
        words = workspace.words
        with when(memory[Header.IS_CURRENT].equals(0.0)):
            frame.call(self.density.prepare)
        words[Word.LEAPFROGS] = 0.0
        if self.independence:
            is_chosen = self.independence.write_is_chosen(frame) & words[Word.IS_ADAPTING].equals(
                0.0
            )
            with when(is_chosen):
                self.independence.write(frame, workspace)
            with when(~is_chosen):
                self._write_trajectory(workspace)
        else:
            self._write_trajectory(workspace)
        extra_steps = words[Word.LEAPFROGS] - tuning.TYPICAL_LEAPFROGS
        memory[Header.WORK] += extra_steps * frame.real(self.step_cost)

    def _write_trajectory(self, workspace: Workspace) -> None:
        acceptance, words = transition(*workspace), workspace.words
        workspace.memory[Header.DIVERGED] += words[Word.HAS_DIVERGED]
        with when(words[Word.IS_ADAPTING] > 0.0):
            # Robbins-Monro steps on the log of the step size, whose later values count for more.
            iteration = words[Word.ITERATION] + 1
            error = acceptance - words[Word.ACCEPTANCE_GOAL]
            words[Word.STEP] *= exp(error * tuning.STEP_GAIN / sqrt(iteration + 2))
            words[Word.LOG_STEP_SUM] += iteration * log(words[Word.STEP])
            words[Word.ITERATION] = iteration

    def words(self, memory: Memory) -> Floats:
        return memory.words[self._words : self._words + len(Word)]

    def _correction(self, memory: Memory) -> Floats:
        """The stretches, and then each direction."""
        start = self._address(Vector.STRETCHES)
        rows = memory.words[start : start + (self.most_rank + 1) * self.width]
        return rows.reshape(-1, self.width)[:, : self.size]

    def start(self, memory: Memory) -> None:
        words, first = self.words(memory), self.coordinates[0]
        memory.words[first + self.size : first + self.width] = words[:] = 0
        words[[Word.SIZE, Word.PADDED, Word.DOUBLINGS]] = self.size, self.width, MOST_DOUBLINGS
        words[[Word.STEP, Word.NEEDS_STEP, Word.IS_GUARDED]] = tuning.FIRST_STEP, 1, 1
        words[Word.ACCEPTANCE_GOAL] = self.acceptance
        words[Word.HAS_BOUNDARIES] = self.density.has_boundaries
        if self.independence:
            self.independence.forget(memory)
        slopes = self.density.value_and_gradient(memory, memory.words[None, self.coordinates])[1]
        memory.words[self.scale] = 1 / np.sqrt(np.maximum(np.abs(slopes[0]), 1))

    def begin_window(self, memory: Memory, window: Window) -> None:
        words = self.words(memory)
        words[[Word.ITERATION, Word.LOG_STEP_SUM, Word.EDGES_MET, Word.IS_ADAPTING]] = 0, 0, 0, 1
        words[Word.IS_GUARDED] = window.later < tuning.GUARDED_WINDOWS and not window.is_rough
        words[Word.DOUBLINGS] = tuning.ROUGH_DOUBLINGS if window.is_rough else MOST_DOUBLINGS
        if window.later and not window.is_rough:
            words[Word.DOUBLINGS] = min(MOST_DOUBLINGS, tuning.early_doublings(window.sweeps))

    def end_window(
        self, memories: Sequence[Memory], draws: Sequence[Table], window: Window
    ) -> None:
        first, all_words = memories[0], np.array([self.words(memory) for memory in memories])
        words, iterations = self.words(first), all_words[:, Word.ITERATION]
        if weight := (iterations * (iterations + 1) / 2).sum():
            words[Word.STEP] = np.exp(all_words[:, Word.LOG_STEP_SUM].sum() / weight)
        words[Word.IS_ADAPTING] = 0
        if not window.is_rough:
            words[[Word.DOUBLINGS, Word.IS_GUARDED]] = MOST_DOUBLINGS, 1
        states = Table(draws[0].addresses, np.concatenate([each.rows for each in draws]))
        if window.later and len(states.rows) >= metric.FEWEST_DRAWS:
            with np.errstate(all="ignore"):
                self.density.refit_centrings(first, states, metric.FEWEST_DRAWS)
                work = len(memories) * window.sweeps * self.cost
                is_diagonal = window.is_rough and self.size > len(states.rows)
                rank = 0 if is_diagonal else self.most_rank
                points, slopes, values, _ = self.density.replayed(first, states)
                self._fit_metric(first, points, slopes, rank, work)
                if self.independence and window.later == 1 and not window.is_rough:
                    self.independence.fit(first, points, slopes, values)
        transforms = self.density.transforms
        shared = join([self.tuning, transforms.weights, transforms.pulls])
        for memory in memories[1:]:
            memory.words[shared] = first.words[shared]

    def _fit_metric(
        self, memory: Memory, points: Floats, slopes: Floats, most_rank: int, work: float
    ) -> None:
        """From draws of the coordinates, and the gradients there."""
        if len(points) < metric.FEWEST_DRAWS:
            return
        scale = metric.diagonal_scale(points, slopes, memory.words[self.scale])
        step = -(-len(points) // tuning.metric_draws(self.size, work))
        directions, variances = metric.low_rank_correction(
            points[::step] / scale, slopes[::step] * scale, most_rank
        )
        memory.words[self.scale], rank, stored = scale, len(variances), self._correction(memory)
        stored[0], stored[1 : rank + 1] = 0, directions
        stored[0, :rank] = np.sqrt(variances) - 1
        self.words(memory)[[Word.RANK, Word.NEEDS_STEP]] = rank, 1

    def is_stalled(self, memory: Memory) -> bool:
        """A posterior that is piled against an edge of the support cuts trajectories short."""
        edges, trajectories = self.words(memory)[[Word.EDGES_MET, Word.ITERATION]]
        return bool(edges > tuning.OFTEN_AT_AN_EDGE * trajectories)

    def log_volume(self, memory: Memory) -> float:
        memory.call(self.density.transforms.unconstrain)
        centrings = self.density.chart.centrings
        if any(each.is_lost_to_rounding(memory.words[each.observed]) for each in centrings):
            return -np.inf
        stretches = 1 + self._correction(memory)[0, : int(self.words(memory)[Word.RANK])]
        return float(np.log(memory.words[self.scale]).sum() + np.log(stretches).sum())

    def unproven_volume(self, memory: Memory, states: Table) -> float:
        """In a metric that fits, each gradient has a mean square of 1. Whatever the metric, those
        bound the entropy from below (Stam 1959)."""
        slopes = self.density.replayed(memory, states).slopes * memory.words[self.scale]
        rank, correction = int(self.words(memory)[Word.RANK]), self._correction(memory)
        stretches, directions = correction[0, :rank], correction[1 : rank + 1]
        slopes += (slopes @ directions.T * stretches) @ directions
        excess = np.log((slopes * slopes).mean(axis=0)).sum() / 2 if len(slopes) else 0.0
        return max(float(excess), 0.0)
