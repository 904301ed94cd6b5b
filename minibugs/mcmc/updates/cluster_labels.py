"""Gibbs sampling of the labels of a Chinese restaurant process."""

from __future__ import annotations

import math

from minibugs.algebra.expr import PLANES
from minibugs.codegen.kernels import computing
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame, Unit
from minibugs.jit import random
from minibugs.jit.control import loop, when
from minibugs.jit.linear_algebra import fill
from minibugs.jit.maths import exp
from minibugs.jit.values import INT, REAL, Array, Value, Var, maximum, select
from minibugs.mcmc.updates.base import Update
from minibugs.mcmc.updates.conditional import conditional_of
from minibugs.structure.clusters import Restaurant


class ClusterLabels(Update):
    """Algorithm 8 of Neal (2000), with all the empty clusters as its auxiliary ones.

    They keep their values from one label to the next, as in Favaro and Teh (2013). At the end the
    clusters get their numbers by first appearance again, and their unknowns move with them.
    """

    title = "Gibbs draws of cluster labels"

    def __init__(self, restaurant: Restaurant) -> None:
        self.cells, self._restaurant = restaurant.labels, restaurant
        self._conditional = conditional_of(restaurant.rest, self.cells)
        self._concentration = computing(restaurant.rest.store, restaurant.concentration)
        self._count = len(restaurant.own)
        self.cost = self._count * (self._conditional.cost + 40.0 * len(self.cells))

    def declare(self, unit: Unit) -> None:
        self._density = unit.define(self._conditional.write)

    def write(self, frame: Frame) -> None:
        write_program(frame, [*self._concentration, *self._conditional.setup])
        self._write_draws(frame)
        self._write_renumbering(frame)

    def _label(self, frame: Frame, element: Value) -> Array:
        return frame.memory + frame.integers(self.cells)[element]

    def _write_draws(self, frame: Frame) -> None:
        count, items = frame.integer(self._count), frame.integer(len(self.cells))
        concentration = frame.at(int(self._restaurant.concentration[0]))[0]
        sizes, weights = frame.scratch(self._count), frame.scratch(self._count)
        fill(sizes, 0.0, count)
        with loop(items) as element:
            sizes[self._label(frame, element)[0].to(INT) - 1] += 1.0
        with loop(items) as element:
            label = self._label(frame, element)
            chosen, top, empty = Var(label[0].to(INT) - 1), Var(-math.inf), Var(0.0)
            sizes[chosen.now] -= 1.0
            with loop(count) as k:
                label[0] = (k + 1).to(REAL)
                weights[k] = frame.call(self._density, element)
                top.now = maximum(top.now, weights[k])
                empty.now += select(sizes[k] > 0.0, 0.0, 1.0)
            with when(top.now > -math.inf):
                with loop(count) as k:
                    prior = select(sizes[k] > 0.0, sizes[k], concentration / empty.now)
                    weights[k] = prior * exp(weights[k] - top.now)
                chosen.now = random.choose(frame.generator, weights, count)
            label[0] = (chosen.now + 1).to(REAL)
            sizes[chosen.now] += 1.0
            write_program(frame, self._conditional.recompute, element)

    def _write_renumbering(self, frame: Frame) -> None:
        count, width = frame.integer(self._count), frame.integer(self._restaurant.own.shape[1])
        new, old = frame.scratch(self._count), frame.scratch(self._count).viewed_as(INT)
        fill(new, 0.0, count)
        used = Var(0)
        with loop(frame.integer(len(self.cells))) as element:
            label = self._label(frame, element)
            k = label[0].to(INT) - 1
            with when(new[k].equals(0.0)):
                old[used.now] = k
                used.now += 1
                new[k] = used.now.to(REAL)
            label[0] = new[k]
        # The empty ones are shuffled, or one that has just been left would always come first.
        placed = Var(used.now)
        with loop(count) as k, when(new[k].equals(0.0)):
            places = (placed.now - used.now + 1).to(REAL)
            other = used.now + (random.uniform(frame.generator) * places).to(INT)
            old[placed.now] = old[other]
            old[other] = k
            placed.now += 1
        if not self._restaurant.own.size:
            return
        own, values = frame.integers(self._restaurant.own), frame.scratch(self._count)
        for plane in range(PLANES):
            memory = frame.at(frame.unit.address(plane, 0))
            with loop(width) as j:
                with loop(count) as k:
                    values[k] = memory[own[old[k] * width + j]]
                with loop(count) as k:
                    memory[own[k * width + j]] = values[k]
