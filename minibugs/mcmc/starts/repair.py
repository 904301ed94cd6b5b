"""Moves an impossible state to a possible one, by a random descent on the rules that it breaks."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from minibugs.algebra.calculus import add_up
from minibugs.algebra.expr import PLANES, Expr, as_expr, postorder
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.nodes import Term
from minibugs.algebra.ops import log1p, maximum, minimum, select
from minibugs.algebra.store import Store
from minibugs.catalog.distribution import INF, Space
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Compiled, Frame, Memory, Unit, compile_function
from minibugs.graph.model import CUT, Graph
from minibugs.jit import maths, random
from minibugs.jit import values as staged
from minibugs.jit.control import loop, when
from minibugs.jit.values import Value, Var
from minibugs.mcmc.updates.assignment import Assignment
from minibugs.mcmc.updates.backward_sampling import BackwardSampling
from minibugs.mcmc.updates.base import Update, write_each
from minibugs.mcmc.updates.conditional import Conditional, Factor
from minibugs.mcmc.updates.slice import store_natural
from minibugs.structure.chains import sum_out_chains
from minibugs.structure.stand_ins import sum_out_with_stand_ins
from minibugs.structure.target import Target

_TRIES = 12
"""Proposals for each unknown that meets a broken rule, in one sweep."""
_MOST_SWEEPS, _MOST_WORK = 2000, 3e9
"""It gives up after so many sweeps, or about a second."""
_UPHILL = 0.25
"""The temperature at which a move may break more than it mends, which frees a stuck search."""


def _distance(condition: Expr) -> Expr:
    """How far a condition is from holding."""
    if condition.op == "and":
        return add_up([_distance(part) for part in condition.args])
    if condition.op not in ("lt", "le"):
        return as_expr(0)
    gap = maximum(condition.args[0] - condition.args[1], 0)
    return select(gap < INF, log1p(gap), 1000)


def _penalty(term: Term) -> Term:
    conditions = [part.args[0] for part in postorder([term.value]) if part.op == "require"]
    broken = 1 + minimum(add_up([_distance(condition) for condition in conditions]), 1e4)
    return Term(term.rows, select(abs(term.value) < INF, 0, -broken))


class Repairer:
    """A compiled local search, whose score counts the broken rules and how far they are broken."""

    def __init__(self, graph: Graph, target: Target, held: Ints) -> None:
        """The `held` cells are not moved."""
        self.graph, store = graph, target.store.copy()
        self._target, self._held = target, held
        target = target.on(store)
        self.groups: list[tuple[Ints, Conditional]] = []
        for plate in target.priors:
            cells = np.setdiff1d(target.unknowns([plate]), held)
            if (
                len(cells)
                and plate.law.space in (Space.REAL, Space.WHOLE, Space.VECTOR)
                and plate.distribution is not CUT
            ):
                factors = [
                    Factor(_penalty(term), None) for term in target.split(cells)[0].all_terms()
                ]
                self.groups.append((cells, Conditional(store, factors, cells)))
        self.store, unit = store, Unit(store.size)
        self._sweep = unit.export(self._write_sweep)
        self.code = unit.compile()
        self.cost = _TRIES * sum(conditional.cost for _, conditional in self.groups) + 1

    def _write_sweep(self, frame: Frame, _: Value) -> Value:
        """Gives the number of unknowns that met a broken rule."""
        troubled = Var(0.0)
        for cells, conditional in self.groups:
            score, facts = frame.unit.define(conditional.write), self.store.facts(cells)
            write_program(frame, conditional.setup)
            with loop(frame.integer(len(cells))) as element:
                cell = frame.integers(cells)[element]
                low, high = (
                    frame.numbers(bound[cells])[element]
                    for bound in (self.store.low, self.store.high)
                )
                best, x = Var(frame.call(score, element)), Var(frame.memory[cell])
                with when(best.now < 0.0):
                    troubled.now += 1
                    with loop(_TRIES), when(best.now < 0.0):
                        new = _proposal(frame, x.now, low, high, facts.whole)
                        store_natural(frame, cell, new, facts.logs)
                        found = frame.call(score, element)
                        slack = (
                            _UPHILL
                            * maths.log(random.uniform(frame.generator))
                            * float(facts.whole)
                        )
                        better = (found >= best.now + slack) & (new >= low) & (new <= high)
                        x.now, best.now = (
                            staged.select(better, new, x.now),
                            staged.select(better, found, best.now),
                        )
                    store_natural(frame, cell, x.now, facts.logs)
                    frame.call(score, element)
        return troubled.now

    @cached_property
    def _joint_draw(self) -> tuple[Store, Compiled, Value]:
        """Of each linked group of discrete unknowns. It finds possible values if there are any."""
        target = self._target.on(store := self._target.store.copy())
        excluded, draws = join([self._held, self.graph.mutual]), list[Update]()
        if chains := sum_out_chains(target, excluded, with_counts=False):
            draws.append(Assignment(store, chains.cells, chains.value(), ""))
            excluded = join([excluded, chains.cells])
        if summed := sum_out_with_stand_ins(target, excluded, narrow_only=False):
            draws.append(BackwardSampling(summed, ""))
        return store, *compile_function(store.size, lambda frame, _: write_each(frame, draws))

    def _memory(self, store: Store, code: Compiled, values: Floats, seed: int) -> Memory:
        blank = self.graph.memory(store)
        blank[:, : values.shape[1]] = values
        return Memory(code, blank, seed)

    def repaired(self, values: Floats, rng: np.random.Generator, redraw: bool = False) -> Floats:
        """With `redraw`, linked discrete unknowns are first drawn jointly, given the rest."""
        seed = int(rng.integers(2**63))
        if redraw:
            store, code, draw = self._joint_draw
            (memory := self._memory(store, code, values, seed + 1)).call(draw)
            values = memory.planes[:PLANES, : values.shape[1]]
        memory = self._memory(self.store, self.code, values, seed)
        for _ in range(int(min(_MOST_SWEEPS, 20 + _MOST_WORK / self.cost))):
            if not memory.call(self._sweep):
                break
        return memory.planes[:PLANES, : values.shape[1]].copy()


def _proposal(frame: Frame, x: Value, low: Value, high: Value, whole: bool) -> Value:
    """A step of any size, a move towards zero, or a fresh value between finite bounds."""
    kind, u, size = (random.uniform(frame.generator) for _ in range(3))
    x = staged.select(abs(x) < 1e100, x, staged.minimum(staged.maximum(u, low), high))
    step = random.normal(frame.generator) * (abs(x) + 1) * maths.exp(7 * size - 5.5)
    new = staged.select(kind < 0.25, x * u, x + step)
    new = staged.select(
        (kind > 0.7) & (high - low < math.inf), low + u * (high - low + float(whole)), new
    )
    if not whole:
        return new
    nearby = staged.select(step < 0.0, x - 1, x + 1)
    new = staged.select(maths.floor(new).equals(x), nearby, maths.floor(new))
    return staged.minimum(staged.maximum(new, low), high)
