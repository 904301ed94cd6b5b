"""Likelihoods of a few long chains of discrete states, with all the states summed out.

The whole does not factorise. The likelihood of one unit is then its density given all the others,
which serves leave-one-out all the same (Bürkner, Gabry and Vehtari 2021).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minibugs.algebra.expr import PLANES
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import NO_CELLS, Floats, Ints
from minibugs.algebra.nodes import Term
from minibugs.algebra.ops import log_sum_exp
from minibugs.algebra.store import Kind
from minibugs.assessment.marginal import GroupedPlate, NotIntegrable, pieces_of, totals_of
from minibugs.codegen.gradient import differentiate
from minibugs.codegen.loops import write_program
from minibugs.codegen.slots import Slots
from minibugs.codegen.unit import Memory, Table, compile_function
from minibugs.graph.model import Graph, Plate
from minibugs.structure.chains import sum_out_chains
from minibugs.structure.stand_ins import sum_out_with_stand_ins
from minibugs.structure.target import Target, inlined_terms

_FLOOR = -400.0
"""The log of a likelihood that changes no sum, and whose share of one is still a number."""


def summed_terms(
    graph: Graph, priors: Sequence[Plate], terms: Sequence[Term], states: Ints
) -> list[Term]:
    """The log of the sum over all the states, of their priors times the terms."""
    is_state = graph.store.mask(states)
    own = [
        part for p in priors for part in p.on(graph.store).where(is_state[p.targets].any(axis=1))
    ]
    target = Target(
        graph.store, own, [x for term in terms for x in inlined_terms(graph.store, term)]
    )
    if chains := sum_out_chains(target, NO_CELLS, with_counts=False):
        target = chains.target
    if len(target.unknowns()) and (summed := sum_out_with_stand_ins(target)):
        target = summed.target
    if len(target.unknowns()):
        raise NotIntegrable(states)
    return target.all_terms()


class GivenTheRest:
    """Maps draws of its `inputs` to the log density of each group given all the other groups.

    The sum Z over the states is linear in each group's likelihood. With a constant added to that,
    the derivative of Z by the constant is Z without the group. So one gradient gives all of them.
    """

    def __init__(
        self,
        graph: Graph,
        priors: Sequence[Plate],
        observed: Sequence[GroupedPlate],
        states: Ints,
        count: int,
    ) -> None:
        graph = graph.copy()
        store = graph.store
        pieces = pieces_of(
            store, [GroupedPlate(plate.on(store), group) for plate, group in observed]
        )
        floors, own = store.variables(count, REAL), store.read(totals_of(store, pieces, count))
        terms = summed_terms(
            graph, priors, [Term(count, log_sum_exp(own, store.read(floors)))], states
        )
        target = Target(store, [], terms)
        is_read = target.flow.upstream(store.mask(target.cells_read()))
        self.inputs = np.setdiff1d(np.flatnonzero(is_read & store.of_kind(Kind.UNKNOWN)), floors)
        self._slots = Slots.of(store, self.inputs)
        gradient = differentiate(store, terms, floors, store.variables(1, REAL))
        program = [*gradient.setup, *gradient.program]
        code, self._function = compile_function(
            store.size, lambda frame, _: write_program(frame, program)
        )
        self._memory = Memory(code, graph.memory(store))
        self._memory.words[floors] = _FLOOR
        self._slopes = floors + PLANES * code.stride

    def __call__(self, values: Floats) -> Floats:
        table = Table(
            self._slots.addresses(self._memory.code.stride), self._slots.with_logs(values)
        )
        with np.errstate(divide="ignore"):
            return _FLOOR - np.log(self._memory.map(self._function, table, self._slopes))
