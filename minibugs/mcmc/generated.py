"""Generated quantities: any node of a model, from draws of the unknowns that the chains carry."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import NO_CELLS, Floats, Ints, join
from minibugs.algebra.store import Store
from minibugs.codegen.kernels import computing, cost_of_program
from minibugs.codegen.loops import write_program
from minibugs.codegen.slots import Slots, places_of
from minibugs.codegen.unit import Frame, Memory, Table, compile_function
from minibugs.errors import UsageError
from minibugs.graph.forward import draw_forward
from minibugs.graph.model import Graph
from minibugs.mcmc.plan import Plan, Removed
from minibugs.mcmc.sampler import cells_in_use, memory_for, require_no_fault
from minibugs.mcmc.updates.base import write_each


class _Step:
    """Machine code that adds columns to a table of draws."""

    def __init__(
        self,
        graph: Graph,
        store: Store,
        write: Callable[[Frame], None],
        inputs: Slots,
        outputs: Slots,
        keys: Ints,
    ) -> None:
        """`keys` are those of the table's columns."""
        self.graph, self.store, self.outputs = graph, store, outputs
        self.code, self._function = compile_function(store.size, lambda frame, _: write(frame))
        self._columns = places_of(inputs.keys, keys)
        self._addresses = [slots.addresses(self.code.stride) for slots in (inputs, outputs)]
        self._is_read = cells_in_use(graph, store, outputs.cells)

    def memory(self, seed: np.random.SeedSequence) -> Memory:
        return memory_for(self.code, self.graph, self.store, self._is_read, seed)

    def __call__(self, memory: Memory, table: Floats) -> Floats:
        inputs, outputs = self._addresses
        added = memory.map(self._function, Table(inputs, table.take(self._columns, 1)), outputs)
        require_no_fault(self.graph, memory)
        return np.hstack([table, added])


class GeneratedQuantities:
    """Draws of some wanted cells, given draws of the `known` unknowns.

    What the plan summed or integrated out is drawn back from its exact conditional. Unknowns with
    no data below them are drawn forward, and then the deterministic nodes are computed. None of it
    touches the chains, so it serves new monitors in a run and new questions after it alike.
    """

    def __init__(
        self, graph: Graph, plan: Plan | None, known: Ints, wanted: Ints, most_extra: int = 0
    ) -> None:
        """The graph may have grown from the plan's, by cells that a query added.

        If the unknowns that are known or drawn number `most_extra` or fewer, they are given too.
        """
        self.known, self.cost = Slots.of(graph.store, known), 0.0
        removed = plan.removed if plan else []
        state = plan.state if plan else NO_CELLS
        informed = graph.store.mask(join([known, state, *(_named(plan, each) for each in removed)]))
        forward = [
            part
            for plate in graph.unknown_plates
            for part in plate.where(~informed[plate.targets].any(axis=1))
        ]
        needed = Flow([*graph.computed_nodes(), *forward], graph.store.size).upstream(
            graph.store.mask(wanted)
        )
        forward = [
            part for plate in forward for part in plate.where(needed[plate.targets].any(axis=1))
        ]

        self._steps: list[_Step] = []
        self._keys, at_hand = self.known.keys, known
        missing = np.setdiff1d(np.flatnonzero(needed & informed), known)
        if len(missing) and not np.isin(state, known).all():
            raise UsageError(
                "not all the unknowns were kept",
                hint="run with log_likelihood=True, or monitor what is wanted",
            )
        if plan and len(missing):
            # Of many unknowns, only a total may be wanted. Then they need no columns.
            is_direct = len(np.setdiff1d(missing, wanted)) > most_extra and not forward
            is_direct &= len(known) == len(state) and wanted.max() < plan.graph.store.size
            results = np.setdiff1d(wanted, known) if is_direct else None
            at_hand = join([known, self._draw_back(plan, missing, results)])
        extra = np.setdiff1d(join([at_hand, graph.unknowns(forward)]), wanted)
        extra = extra if len(extra) <= most_extra else np.setdiff1d(known, wanted)
        self.cells = join([wanted, extra if len(extra) <= most_extra else NO_CELLS])
        """The columns of its results, which start with the wanted cells."""

        if len(rest := np.setdiff1d(self.cells, at_hand)):
            store = graph.store.copy()
            for plate in forward:
                draw_forward(plate.on(store))
            program = computing(store, rest)
            self.cost += cost_of_program(program)
            inputs, outputs = (
                Slots.of(store, np.unique(at_hand[needed[at_hand]])),
                Slots.values(rest),
            )
            self._add(graph, store, lambda frame: write_program(frame, program), inputs, outputs)
        self._columns = places_of(Slots.values(self.cells).keys, self._keys)

    def _add(
        self,
        graph: Graph,
        store: Store,
        write: Callable[[Frame], None],
        inputs: Slots,
        outputs: Slots,
    ) -> None:
        self._steps.append(_Step(graph, store, write, inputs, outputs, self._keys))
        # A cell that is drawn again is read from its new column.
        self._keys = join(
            [np.where(np.isin(self._keys, outputs.keys), -1, self._keys), outputs.keys]
        )
        self.cost += len(inputs) + len(outputs)

    def _draw_back(self, plan: Plan, missing: Ints, results: Ints | None) -> Ints:
        """Adds the step that draws these removed cells, and gives the cells of its columns.

        Those are the `results`, which it then computes, or else all that it draws.
        """
        chosen = _needed_draws(plan, missing, self.known.cells)
        with plan.lock:
            updates = [each.make() for each in reversed(chosen)]
            program = [] if results is None else computing(plan.store, results)
            drawn = np.unique(join(_named(plan, each) for each in chosen))
            given = np.intersect1d(self.known.cells, join([plan.full.unknowns(), plan.state]))
            outputs = Slots.of(plan.store, drawn) if results is None else Slots.values(results)

            def write(frame: Frame) -> None:
                write_each(frame, updates)
                write_program(frame, program)

            self._add(plan.graph, plan.store, write, Slots.of(plan.store, given), outputs)
        self.cost += sum(update.cost for update in updates) + cost_of_program(program)
        return drawn if results is None else results

    @property
    def width(self) -> int:
        """The most columns that it holds for a draw."""
        return len(self._keys)

    def memories(self, seed: np.random.SeedSequence) -> list[Memory]:
        """For one chain."""
        seeds = seed.spawn(len(self._steps))
        return [step.memory(own) for step, own in zip(self._steps, seeds, strict=True)]

    def __call__(self, memories: Sequence[Memory], states: Floats) -> Floats:
        """The states have the columns of `known`."""
        for step, memory in zip(self._steps, memories, strict=True):
            states = step(memory, states)
        return states.take(self._columns, 1)


def _named(plan: Plan | None, removed: Removed) -> Ints:
    """Its cells, less any that a rewrite made for its own use."""
    assert plan is not None
    cells = removed.cells[removed.cells < plan.graph.store.size]
    return plan.graph.unknown_among(cells)


def _needed_draws(plan: Plan, missing: Ints, known: Ints) -> list[Removed]:
    """A draw may read whatever was removed after it from the same part of the model."""
    removed, chosen = plan.removed, list[Removed]()
    labels = plan.full.components() if len(removed) > 1 else np.zeros(plan.store.size, np.int64)
    is_touched = np.zeros(len(labels), bool)
    for each in removed:
        cells = _named(plan, each)
        has_helpers = (each.cells >= plan.graph.store.size).any()
        is_read = is_touched[labels[np.setdiff1d(cells, known)]].any() or (has_helpers and chosen)
        if is_read or np.isin(cells, missing).any():
            is_touched[labels[cells]] = True
            chosen.append(each)
    return chosen
