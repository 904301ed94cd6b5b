"""Reorders the components of a stick-breaking mixture."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import PLANES
from minibugs.algebra.indexing import Ints, join
from minibugs.codegen.kernels import computing, cost_of_program
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame, Unit
from minibugs.density.log_density import Total
from minibugs.jit import random
from minibugs.jit.control import function, loop, when
from minibugs.jit.maths import lgamma, log
from minibugs.jit.values import INT, REAL, Array, Value, Var
from minibugs.mcmc.updates.base import Update
from minibugs.structure.components import Components
from minibugs.structure.sticks import Sticks

_SWAP_COST = 400
"""A rough count of operations, for the choice of plans."""


@function
def _log_beta(a: Value, b: Value) -> Value:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


class LabelSwaps(Update):
    """Swaps neighbouring labels, with the fractions integrated out.

    The prior favours large components at the front, but labels that are drawn one at a time take
    very long to reorder them (Papaspiliopoulos and Roberts 2008; Hastie, Liverani and Richardson
    2015). Here a run of Metropolis swaps looks only at the counts. It is reversible, and so its
    result is accepted by the ratio of the rest of the density (Liu 2001, section 9.4.3). That is 1
    if the components are exchangeable, which therefore needs no proof.
    """

    title, sampler = "label swaps", "metropolis"

    def __init__(self, sticks: Sticks, counts: Ints, components: Components) -> None:
        store, rows = sticks.store, sticks.prior.rows
        self.cells, self.counts, self.overshoots = components.labels, counts, sticks.overshoots
        self.shapes = [store.define(each, rows) for each in sticks.hyperparameters]  # type: ignore[arg-type]
        self.setup = computing(store, join(self.shapes))
        self.parameters, self.logs = components.parameters, store.logs(components.parameters[:, 0])
        self.rest = Total(store, components.terms)
        self.cost = cost_of_program(self.setup) + 2 * self.rest.cost + 6 * len(self.cells)
        self.cost += _SWAP_COST * len(counts)

    def declare(self, unit: Unit) -> None:
        self._rest = unit.define(lambda frame, _: self.rest.write(frame))
        self._source, self._destination, self._spare = (
            unit.reserve(len(self.counts)) for _ in range(3)
        )
        self._relabel = unit.define(self._write_relabelling)

    def write(self, frame: Frame) -> None:
        write_program(frame, self.setup)
        with when(self._write_proposal(frame)):
            level = frame.call(self._rest) + log(random.uniform(frame.generator))
            frame.call(self._relabel)
            with when(~(frame.call(self._rest) > level)):
                source, destination = frame.at(self._source), frame.at(self._destination)
                with loop(frame.integer(len(self.counts))) as k:
                    source[k] = destination[k]
                frame.call(self._relabel)

    def _write_proposal(self, frame: Frame) -> Value:
        """Label k is to take what belongs to `source[k]`. Tells whether any swap was made."""
        memory, size = frame.memory, frame.integer(len(self.counts))
        source, counts, later = (
            frame.at(self._source),
            *(frame.scratch(len(self.counts)) for _ in range(2)),
        )
        total = Var(memory[frame.integer(self.overshoots[0])] if len(self.overshoots) else 0.0)
        with loop(size - 1, -1, -1) as k:
            source[k], counts[k] = k.to(REAL), memory[frame.integers(self.counts)[k]]
            later[k] = total.now
            total.now += counts[k]
        a, b = map(frame.integers, self.shapes)

        def log_marginal(k: Value, first: Value, second: Value) -> Value:
            """Of two neighbouring counts. A last weight that is all the rest has no fraction."""
            beyond = later[k + 1]
            result = Var(_log_beta(memory[a[k]] + first, memory[b[k]] + (second + beyond)))
            with when(k + 1 < frame.integer(len(self.shapes[0]))):
                result.now += _log_beta(memory[a[k + 1]] + second, memory[b[k + 1]] + beyond)
            return result.now

        has_changed = Var(False)
        with loop(size):
            k = (random.uniform(frame.generator) * (size - 1).to(REAL)).to(INT)
            first, second = counts[k], counts[k + 1]
            with when(first + second > 0.0):
                gain = log_marginal(k, second, first) - log_marginal(k, first, second)
                with when(log(random.uniform(frame.generator)) < gain):
                    counts[k], counts[k + 1], later[k] = second, first, later[k + 1] + first
                    source[k], source[k + 1] = source[k + 1], source[k]
                    has_changed.now = True
        return has_changed.now

    def _write_relabelling(self, frame: Frame, _: Value) -> None:
        memory, size = frame.memory, frame.integer(len(self.counts))
        source, destination, spare = map(frame.at, (self._source, self._destination, self._spare))
        with loop(size) as k:
            destination[source[k].to(INT)] = k.to(REAL)
        with loop(frame.integer(len(self.cells))) as i:
            label: Array = memory + frame.integers(self.cells)[i]
            label[0] = destination[label[0].to(INT) - 1] + 1
        planes = (frame.unit.address(p, self.parameters[self.logs >= p]) for p in range(PLANES))
        lines = np.vstack([self.counts, *planes])
        with loop(frame.integer(len(lines))) as line:
            addresses = frame.integers(lines) + line * size
            with loop(size) as k:
                spare[k] = memory[addresses[source[k].to(INT)]]
            with loop(size) as k:
                memory[addresses[k]] = spare[k]
