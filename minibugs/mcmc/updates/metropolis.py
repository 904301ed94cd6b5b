"""Metropolis updates of many independent unknowns at once, in vector lanes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import numpy as np

from minibugs.algebra.calculus import split_sum
from minibugs.algebra.expr import Expr, Facts, as_expr, ref
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.ops import floor, log, select
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.algebra.store import planes_of
from minibugs.catalog.distribution import INF, uniform
from minibugs.catalog.law import Law
from minibugs.codegen.kernels import Clear, Kernel, Program, Write, cost_of_program, running
from minibugs.codegen.loops import write_program
from minibugs.codegen.slots import places_of
from minibugs.codegen.unit import Frame, Memory, Table, Unit
from minibugs.graph.model import Plate
from minibugs.jit.control import loop
from minibugs.mcmc.updates.base import Update, Window
from minibugs.structure.individuals import Individuals
from minibugs.structure.target import Target

_WALK_ACCEPTANCE = 0.44
"""The best for a random walk in one dimension (Gelman, Roberts and Gilks 1996)."""
_PRIOR_ACCEPTANCE = 0.3
"""Above it, draws from the prior move farther than a random walk does."""
_EXPLORING = 0.1
"""The share of proposals that are of the kind which does worse."""
_ROUNDS = 2
"""Of all the passes, in a sweep. A second costs less than it adds to the parameters' mixing."""
_RATE = 0.15
"""Of the learning. A hundred sweeps can narrow a step several hundredfold."""


class Metropolis(Update):
    """An adaptive Metropolis update of unknowns that fall into independent groups.

    Each pass proposes a value for one cell of every group, computes all the groups' densities in
    one loop over the data, and accepts or rejects for each group by itself.

    A cell is proposed from its prior if the data say little about it, and by a random walk if they
    say much. The warm-up learns which, and the walk's width.
    """

    title, sampler = "Metropolis steps of all the individuals at once", "Metropolis"

    def __init__(self, target: Target, priors: Sequence[Plate], individuals: Individuals) -> None:
        self.store = store = target.store
        self.cells, self._group = individuals.cells, individuals.group
        self._widths, self._successes = (store.variables(len(self.cells), REAL) for _ in range(2))
        """For each cell, and then how often a draw from its prior is accepted."""
        self._rate = store.variables(1, REAL)
        self.tuning = join([self._widths, self._successes, self._rate])
        self._now, self.proposed = (store.variables(self._group.max() + 1, REAL) for _ in range(2))
        """The log density of each group."""

        read = cells_read([term.value for term, _ in individuals.terms])
        moved, sums = schedule(store, read).downstream(store.mask(self.cells)), []
        for (rows, value), group in individuals.terms:
            changing = split_sum(value, lambda read: bool(moved[read.data].any()))[0]
            sums.append(Kernel(rows, [Write(ref(self.proposed[group]), changing, add=True)]))
        self.densities: Program = [Clear(0, self.proposed), *running(store, sums)]
        self._passes: list[list[Program]] = []
        for rank in range(individuals.rank.max() + 1):
            is_due = store.mask(self.cells[individuals.rank == rank])
            scalars = [
                part for p in priors if not p.shape for part in p.where(is_due[p.cells[:, 0]])
            ]
            steps = [self._step(part.cells[:, 0], part.law) for part in scalars]
            if len(elements := join(p.cells[is_due[p.cells]] for p in priors if p.shape)):
                steps.append(self._step(elements, None))
            self._passes.append([running(store, kernels) for kernels in zip(*steps, strict=True)])
        self.cost = (_ROUNDS * len(self._passes) + 1) * cost_of_program(self.densities)
        self.cost += _ROUNDS * sum(map(cost_of_program, chain(*self._passes)))

    def _proposals(self, x: Expr, width: Expr, successes: Expr) -> tuple[Expr | float, Expr]:
        """The share that come from the prior, and the symmetric proposal for the others."""
        step = width * (2 * uniform() - 1)
        share = select(successes > _PRIOR_ACCEPTANCE, 1 - _EXPLORING, _EXPLORING)
        return share, x + (floor(step + 0.5) if x.facts.whole else step)

    def _step(self, cells: Ints, law: Law | None) -> tuple[Kernel, Kernel, Kernel]:
        """The kernels that draw proposals for the cells, put them in, and decide.

        Elements of real vectors have no law of their own, and only walk.
        """
        store = self.store
        places, logs = places_of(cells, self.cells), store.facts(cells).logs
        width, successes = (store.read(each[places]) for each in (self._widths, self._successes))
        other, kind, bias = (ref(store.variables(len(cells), Facts())) for _ in range(3))
        x, is_drawn, gain = store.read(cells), as_expr(0), as_expr(0)
        share_drawn, new = self._proposals(x, width, successes)
        if law is not None:
            drawn = law.draw()
            assert isinstance(drawn, Expr)
            is_drawn = uniform() < share_drawn
            new = select(is_drawn, drawn, new)
            gain = law.log_density(other) - law.log_density(x)
        drawing = [Write(other, new), Write(kind, is_drawn)]

        is_possible, was_drawn = abs(gain) < INF, kind > 0
        swapping = [
            *_setting(cells, select(is_possible, other, x), logs),
            Write(other, x),
            Write(bias, select(is_possible, select(was_drawn, gain, 0), INF)),
        ]

        group, rate = self._group[places], store.read(self._rate)
        now, proposed = ref(self._now[group]), ref(self.proposed[group])
        is_accepted = (log(uniform()) < proposed - now - bias) & (proposed < INF)
        wider = width * (1 + rate * (is_accepted - _WALK_ACCEPTANCE))
        deciding = [
            *_setting(cells, select(is_accepted, x, other), logs),
            Write(now, select(is_accepted, proposed, now)),
            Write(width, select(was_drawn, width, wider)),
            Write(successes, successes + select(was_drawn, rate * (is_accepted - successes), 0)),
        ]
        return (
            Kernel(len(cells), drawing),
            Kernel(len(cells), swapping),
            Kernel(len(cells), deciding),
        )

    def declare(self, unit: Unit) -> None:
        self._evaluate = unit.define(lambda frame, _: write_program(frame, self.densities))

    def write(self, frame: Frame) -> None:
        frame.call(self._evaluate)
        now, proposed = frame.at(int(self._now[0])), frame.at(int(self.proposed[0]))
        with loop(frame.integer(len(self._now))) as k:
            now[k] = proposed[k]
        with loop(_ROUNDS):
            for drawing, swapping, deciding in self._passes:
                write_program(frame, [*drawing, *swapping])
                frame.call(self._evaluate)
                write_program(frame, deciding)

    def start(self, memory: Memory) -> None:
        ranges = self.store.high[self.cells] - self.store.low[self.cells]
        memory.words[self._widths] = np.where(ranges < INF, ranges / 4, 2)
        memory.words[self._successes], memory.words[self._rate] = 0.5, 0

    def begin_window(self, memory: Memory, window: Window) -> None:
        memory.words[self._rate] = _RATE

    def end_window(
        self, memories: Sequence[Memory], draws: Sequence[Table], window: Window
    ) -> None:
        tuning = np.mean([memory.words[self.tuning] for memory in memories], axis=0)
        for memory in memories:
            memory.words[self.tuning], memory.words[self._rate] = tuning, 0


class ModeHoppingMetropolis(Metropolis):
    """Carries each cell between modes of its own, which another update explores. It proposes a
    draw from the prior, or a change of sign."""

    title = "Metropolis jumps between each element's own modes"
    crosses_modes = True

    def _proposals(self, x: Expr, width: Expr, successes: Expr) -> tuple[Expr | float, Expr]:
        return 0.75, -x


def _setting(cells: Ints, value: Expr, logs: int) -> list[Write]:
    return [Write(ref(cells, plane=k), each) for k, each in enumerate(planes_of(value, logs))]
