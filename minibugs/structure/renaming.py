"""Substitutes cells for others throughout a target, and leaves the original as it is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import Expr, rebuild
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import Ints
from minibugs.algebra.nodes import Computed, Link, Map, RoutineCall, Term
from minibugs.algebra.schedule import only_rows
from minibugs.algebra.store import Kind, Store, planes_of
from minibugs.algebra.views import Value, View
from minibugs.graph.model import Plate
from minibugs.structure.target import Target


class Renaming:
    """A substitution of `new` cells for `old` ones.

    Each computed node of the flow that depends on an old cell gets a copy that reads the new one.
    So a rewrite only adds cells to the store, and whatever was built on it before stays true.
    """

    def __init__(self, store: Store, flow: Flow[Computed], old: Ints, new: Ints) -> None:
        self.store = store
        affected = flow.downstream(store.mask(old)) & store.of_kind(Kind.COMPUTED)
        affected[old] = False
        originals = np.flatnonzero(affected)
        copies = store.like(originals)
        self._name = np.arange(store.size, dtype=np.int32)
        self._name[old], self._name[originals] = new, copies
        twins = store.twin[originals]
        store.twin[copies] = np.where(affected[twins], self._name[twins], 0)
        for node in (node for stage in flow.stages for node in stage.nodes):
            for part in only_rows(node, np.asarray(affected[node.targets].any(axis=1))):
                store.replace(self.node(part))

    def cells(self, cells: Ints) -> Ints:
        return np.asarray(self._name[cells])

    def exprs(self, exprs: Sequence[Expr]) -> list[Expr]:
        store = self.store

        def reread(part: Expr, args: tuple[Expr, ...]) -> Expr | None:
            if not part.is_read:
                return None
            cells = self.cells(part.data)
            value = store.read(cells) if part.op == "ref" else store.pick(cells, *args)
            return planes_of(value, part.plane)[-1]

        return rebuild(exprs, reread)

    def node(self, node: Computed) -> Computed:
        if isinstance(node, Map):
            return Map(self.cells(node.cells), tuple(self.exprs(node.exprs)), node.stored)
        links = [Link(self.cells(cell_sets), which) for cell_sets, which in node.links]
        return RoutineCall(node.routine, links, self.cells(node.targets))

    def _value(self, value: Value) -> Value:
        if not isinstance(value, View):
            return self.exprs([value])[0]
        choice = None if value.choice is None else self.exprs([value.choice])[0]
        return replace(value, cell_sets=self.cells(value.cell_sets), choice=choice).settled()

    def plate(self, plate: Plate) -> Plate:
        law, truncation, censoring = plate.law, plate.law.truncation, plate.law.censoring
        if truncation:
            lower, upper = self.exprs(truncation)
            truncation = lower, upper
        if censoring:
            censoring = self._value(censoring[0]), self._value(censoring[1])
        if not plate.absorbed:
            parameters = tuple(map(self._value, law.parameters))
            law = replace(law, parameters=parameters, truncation=truncation, censoring=censoring)
        return replace(plate, cells=self.cells(plate.cells), law=law)

    def term(self, term: Term) -> Term:
        return Term(term.rows, self.exprs([term.value])[0])

    def target(self, target: Target) -> Target:
        return Target(
            self.store, list(map(self.plate, target.plates)), list(map(self.term, target.terms))
        )


def substituted(target: Target, old: Ints, new: Ints) -> Target:
    """The target as a function of the new cells, which may be constants or computed."""
    return Renaming(target.store, target.flow, old, new).target(target)
