"""A plan as machine code, and the calls that move one chain."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import PLANES
from minibugs.algebra.indexing import NO_CELLS, Floats, Ints, join
from minibugs.algebra.store import Kind, Store
from minibugs.codegen.loops import UNDEFINED_ELEMENT
from minibugs.codegen.slots import Slots
from minibugs.codegen.unit import Compiled, Frame, Header, Memory, Table, Unit
from minibugs.density.log_density import Total
from minibugs.errors import ModelError
from minibugs.graph.checks import subscript_error
from minibugs.graph.model import Graph
from minibugs.jit.control import leave, loop, when
from minibugs.jit.values import Value
from minibugs.mcmc.plan import Plan
from minibugs.mcmc.updates.base import write_each

_SWEEP_OVERHEAD = 20
"""In operations, so that no sweep counts as free."""


class Sampler:
    """The compiled sweep of a plan. It holds no chain: each is a `Memory` that it is given.

    A chain's state is a row of numbers, in the columns of `slots`.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan, store = plan, plan.store
        self.slots = Slots.of(store, plan.state)
        by_value = [stage.target for stage in plan.stages if stage.density is None]
        self._total = Total(store, [term for target in by_value for term in target.all_terms()])
        self.density_cost = self._total.cost + sum(each.cost for each in plan.densities)
        self.sweep_cost = sum(update.cost for update in plan.sweep) + _SWEEP_OVERHEAD

        unit, self.size = Unit(store.size), store.size
        for update in plan.sweep:
            update.declare(unit)
        self._sweeps = unit.export(self._write_sweeps)
        self._log_density = unit.export(lambda frame, _: self._total.write(frame))
        needless = [update for update in plan.sweep if update.needs_no_start]
        self._redraw = unit.export(lambda frame, _: write_each(frame, needless))
        self.code = unit.compile()
        self.addresses = self.slots.addresses(self.code.stride)
        self.tuning = join(update.tuning for update in plan.updates())
        carried = [self.addresses, self.tuning, *(update.carried for update in plan.updates())]
        self.carried = join(carried)
        """The addresses of all that a chain's future depends on, but for its generator."""
        self.learns_from_draws = any(update.learns_from_draws for update in plan.updates())
        self.is_read = cells_in_use(plan.graph, store, plan.full.cells_read())

    def _write_sweeps(self, frame: Frame, count: Value) -> None:
        memory = frame.memory
        memory[Header.DIVERGED] = 0.0
        with loop(count):
            leave(~memory[Header.STOP].equals(0.0))
            write_each(frame, self.plan.sweep)
            memory[Header.SWEEPS] += 1
            with when(~memory[Header.FAULT_SITE].equals(0.0)):
                memory[Header.STOP] = 1.0

    def new_chain(self, seed: np.random.SeedSequence) -> Memory:
        """One that holds the data, and as yet no state."""
        return memory_for(self.code, self.plan.graph, self.plan.store, self.is_read, seed)

    def copy_of(self, other: Memory, seed: np.random.SeedSequence) -> Memory:
        """A chain with another's state and tuning, and the graph's present inputs."""
        memory = self.new_chain(seed)
        memory.words[self.carried] = other.words[self.carried]
        return memory

    def start(self, memory: Memory, values: Floats) -> float:
        """Takes the unknowns from memory of the graph's cells, and forgets any tuning.

        Gives the log density, or minus infinity where that or its gradient is not finite.
        """
        self.set_state(memory, self.slots.read(values))
        if self.plan.needs_start:
            memory.call(self._redraw)
        for update in self.plan.sweep:
            update.start(memory)
        return self.log_density(memory)

    def state(self, memory: Memory) -> Floats:
        return memory.words[self.addresses]

    def set_state(self, memory: Memory, state: Floats) -> None:
        memory.words[self.addresses], memory.header[Header.IS_CURRENT] = state, 0

    def log_density(self, memory: Memory) -> float:
        return float(self.log_densities(memory, self.state(memory)[None])[0])

    def log_densities(self, memory: Memory, states: Floats) -> Floats:
        """Of what the sweep samples, by the coordinates of any unknowns that NUTS moves.

        The chain is left in the last of the states.
        """
        table, result = Table(self.addresses, states), np.array([Header.RESULT])
        total = memory.map(self._log_density, table, result)[:, 0]
        for density in self.plan.densities:
            total += density.with_constants(memory, table)
        memory.header[Header.FAULT_SITE] = 0
        return np.where(np.isfinite(total), total, -np.inf)

    def run(self, memory: Memory, count: int, thin: int, outputs: Ints = NO_CELLS) -> Floats:
        """Makes `thin` sweeps for each row of outputs. There are fewer if it is told to stop."""
        rows = memory.map(self._sweeps, count, outputs, thin)
        require_no_fault(self.plan.graph, memory)
        return rows


def cells_in_use(graph: Graph, store: Store, read: Ints) -> np.ndarray:
    """All but the observations that were merged into others, and that nothing else reads."""
    observed = join(plate.cells for plate in graph.plates if plate.observed)
    unread = store.mask(observed) & store.of_kind(Kind.FIXED)
    unread[read] = False
    for link in (link for owner in (*store.nodes, *graph.plates) for link in owner.links):
        unread[link.cells()] = False
    return np.asarray(~unread)


def memory_for(
    code: Compiled,
    graph: Graph,
    store: Store,
    is_read: np.ndarray,
    seed: np.random.SeedSequence | int,
) -> Memory:
    """Pages that are never written take no room, which counts with millions of observations."""
    values = graph.memory(store)[:, : len(is_read)]
    memory = Memory(code, values[:0], seed)
    np.copyto(memory.planes[:PLANES, : len(is_read)], values, where=is_read)
    return memory


def require_no_fault(graph: Graph, memory: Memory) -> None:
    """Raises the error for a random subscript that has left its array."""
    site = int(memory.header[Header.FAULT_SITE])
    if site == UNDEFINED_ELEMENT:
        store, arrays = graph.store, graph.names.cells
        gapped = next(each for each in graph.sites if not store.kind[arrays[each.array]].all())
        raise ModelError(
            f"{gapped.span.text} chose an element of {gapped.array} that is never defined",
            gapped.span,
            f"define every element of {gapped.array} that it can choose",
        )
    if site:
        raise subscript_error(graph.sites[site - 1], memory.header[Header.FAULT_VALUE])
