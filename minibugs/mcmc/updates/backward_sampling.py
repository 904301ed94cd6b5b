"""Draws linked discrete unknowns at once, by forward filtering and backward sampling."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.indexing import expand
from minibugs.codegen.kernels import computing, cost_of_program
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame
from minibugs.jit import random
from minibugs.jit.control import loop
from minibugs.jit.values import INT, Var, select
from minibugs.mcmc.updates.assignment import Assignment
from minibugs.mcmc.updates.base import Update
from minibugs.structure.summing_out import SummedOut


class BackwardSampling(Update):
    """Sums over each group's trellis in one direction, and draws a path in the other (Chib 1996).

    It takes any group with a narrow trellis, and not only a chain of states.
    """

    needs_no_start = True

    def __init__(self, summed: SummedOut, title: str) -> None:
        """Unknowns that were recoded are then drawn given their stand-ins."""
        store, self.paths = summed.target.store, summed.paths
        self.cells, self.title = summed.cells, title
        self.program = computing(store, self.paths.chance)
        self._originals = [
            Assignment(store, cells, value(), title)
            for cells, _, value in reversed(summed.recoded)
            if value
        ]
        self.cost = cost_of_program(self.program) + 30 * len(self.paths.cells)
        self.cost += sum(each.cost for each in self._originals)

    def write(self, frame: Frame) -> None:
        write_program(frame, self.program)
        paths, memory = self.paths, frame.memory
        # The groups take turns, so that no step has to wait for the one before it.
        group, layer = expand(np.diff(paths.starts))
        order = np.argsort(layer, kind="stable")
        cells, groups, root = map(frame.integers, (paths.cells[order], group[order], paths.root))
        first_edge, successor, chance = map(
            frame.integers, (paths.first_edge, paths.successor, paths.chance)
        )
        values, vertices = frame.numbers(paths.value), frame.scratch(len(paths.root)).viewed_as(INT)
        with loop(frame.integer(len(paths.root))) as k:
            vertices[k] = root[k]
        with loop(frame.integer(len(order))) as k:
            vertex = vertices + groups[k]
            first, stop = first_edge[vertex[0]], first_edge[vertex[0] + 1]
            rest, edge = Var(random.uniform(frame.generator)), Var(first)
            with loop(first, stop) as candidate:
                # The last possible edge takes what rounding leaves over.
                probability = memory[chance[candidate]]
                edge.now = select((rest.now > 0.0) & (probability > 0.0), candidate, edge.now)
                rest.now -= select(probability > 0.0, probability, 0.0)
            memory[cells[k]], vertex[0] = values[edge.now], successor[edge.now]
        for each in self._originals:
            each.write(frame)
