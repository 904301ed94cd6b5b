"""A plan as machine code, and the calls that move one chain."""

from __future__ import annotations

import math

import numpy as np

from minibugs.algebra.expr import PLANES
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.schedule import interpret, schedule
from minibugs.codegen.gradient import summing
from minibugs.codegen.kernels import computing, cost_of_program, running
from minibugs.codegen.loops import UNDEFINED_ELEMENT, write_program
from minibugs.codegen.unit import Frame, Header, Memory, Unit
from minibugs.errors import ModelError
from minibugs.graph.checks import subscript_error
from minibugs.jit.control import leave, loop, when
from minibugs.jit.values import POINTER, Array, Value, Var
from minibugs.sampling.planner import Plan
from minibugs.sampling.updates.base import Update, Window
from minibugs.sampling.updates.walk import Walk


class Sampler:
    def __init__(self, plan: Plan, shown: Ints, hidden: Ints) -> None:
        """A draw holds the `shown` cells and then the `hidden` ones, which change no other draw."""
        store = plan.store
        self.plan, self.monitored = plan, join([shown, hidden])
        is_hidden = store.mask(hidden)
        self._extra = (
            [later.make() for later in plan.unneeded]
            if is_hidden[join(u.cells for u in plan.unneeded)].any()
            else []
        )
        self._total = store.variables(1, REAL)
        terms = [term for target in plan.targets for term in target.all_terms()]
        self._density = running(store, summing(self._total, terms))
        recording = computing(store, shown)
        self._report = [*recording, *computing(store, hidden)]
        self.density_cost = cost_of_program(self._density)
        self.sweep_cost = sum(update.cost for update in plan.sweep) + 20
        self.report_cost = sum(u.cost for u in plan.report) + 2 * len(shown)
        self.report_cost += cost_of_program(recording)
        self.unit = unit = Unit(store.size)
        self._output, self._thin = unit.reserve(1), unit.reserve(1)
        for update in plan.updates:
            update.declare(unit)
        self._written = {update: self._define(update) for update in (*plan.sweep, *plan.report)}
        self._written |= {
            update: self._define(update, Header.SPARE_GENERATOR) for update in self._extra
        }
        self._run, self._log_density = (
            unit.export(self._write_run),
            unit.export(self._write_density),
        )
        self.code = unit.compile()
        self._is_read = ~plan.unread | store.mask(self.monitored)
        self._to_natural = schedule(store, plan.state)

    def _define(self, update: Update, stream: int = Header.GENERATOR) -> Value:
        return self.unit.define(lambda frame, _: update.write(frame._replace(stream=stream)))

    def _write_density(self, frame: Frame, _: Value) -> Value:
        for update in self.plan.sweep:
            if isinstance(update, Walk):  # its unknowns need no start
                frame.call(self._written[update])
        total = frame.at(int(self._total[0]))
        total[0] = 0.0
        write_program(frame, self._density)
        return total[0]

    def _write_run(self, frame: Frame, draws: Value) -> Value:
        """Makes draws, and records them unless the output is null. Gives how many it made."""
        memory, count, done = frame.memory, frame.integer(len(self.monitored)), Var(0.0)
        output = frame.at(self._output).viewed_as(POINTER)[0]
        thin, cells = frame.at(self._thin)[0].to(draws.kind), frame.integers(self.monitored)

        def is_stopped() -> Value:
            return ~(memory[Header.STOP].equals(0.0) & memory[Header.FAULT_SITE].equals(0.0))

        with loop(draws) as draw:
            with loop(thin):
                leave(is_stopped())
                for update in self.plan.sweep:
                    frame.call(self._written[update])
                memory[Header.SWEEPS] += 1
            leave(is_stopped())
            with when(~output.equals(Value("null", POINTER))):
                for update in (*self.plan.report, *self._extra):
                    frame.call(self._written[update])
                write_program(frame, self._report)
                line = Array(output, memory.kind) + draw * count
                with loop(count) as k:
                    line[k] = memory[cells[k]]
            done.now += 1
        return done.now

    def chain(self, seed: np.random.SeedSequence) -> Memory:
        cells = self.plan.graph.memory(self.plan.store)
        memory = Memory(self.code, cells[:0], seed)
        # Pages that are never written take no room, which counts with millions of observations.
        np.copyto(memory.planes[:PLANES, : cells.shape[1]], cells, where=self._is_read)
        return memory

    def copy_of(self, other: Memory, seed: np.random.SeedSequence) -> Memory:
        memory = Memory(self.code, other.planes[:0], seed)
        memory.words[:] = other.words
        self.plan.graph.write_inputs(memory.planes[:PLANES])
        return memory

    def set_state(self, memory: Memory, values: Floats) -> float:
        """Takes the unknowns from memory of the graph's cells. Gives the log density there."""
        cells = self.plan.graph.unknowns()
        memory.planes[:PLANES, cells] = values[:, cells]
        for chart in self.plan.charts:
            chart.enter(memory.planes)
        density = self.log_density(memory)
        memory.header[Header.FAULT_SITE] = 0
        return density if math.isfinite(density) else -math.inf

    def start(self, memory: Memory) -> None:
        for update in self.plan.updates:
            update.start(self.code, memory)

    def state(self, memory: Memory) -> tuple[Ints, Floats]:
        """The unknowns that the chain carries, and their present values."""
        planes = memory.planes[:PLANES].copy()
        interpret(self._to_natural, planes)
        return self.plan.state, planes[0, self.plan.state]

    def log_density(self, memory: Memory) -> float:
        return self.code.call(self._log_density, memory)

    def run(self, memory: Memory, draws: int, thin: int = 1, output: Floats | None = None) -> int:
        """Fewer draws are made only if the chain is told to stop."""
        memory.words[self._thin] = thin
        memory.words[self._output :].view(np.uint64)[0] = (
            0 if output is None else output.ctypes.data
        )
        made = int(self.code.call(self._run, memory, draws))
        if site := int(memory.header[Header.FAULT_SITE]):
            raise self._fault(site, memory.header[Header.FAULT_VALUE])
        return made

    def adapt(self, memory: Memory, window: Window, output: Floats | None = None) -> None:
        for update in self.plan.updates:
            update.before(memory, window)
        self.run(memory, window.sweeps, output=output)
        for update in self.plan.updates:
            update.after(self.code, memory, window)

    def _fault(self, site: int, value: float) -> ModelError:
        sites = self.plan.graph.sites
        if site != UNDEFINED_ELEMENT:
            return subscript_error(sites[site - 1], value)
        store, names = self.plan.graph.store, self.plan.graph.names
        gapped = next(s for s in sites if not store.kind[names.cells[s.array]].all())
        return ModelError(
            f"{gapped.span.text} chose an element of {gapped.array} that is never defined",
            gapped.span,
            f"define every element of {gapped.array} that it can choose",
        )
