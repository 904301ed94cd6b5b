"""Runs expressions both ways, by NumPy and as machine code, and builds graphs from text."""

import numpy as np

import minibugs
from minibugs.algebra.expr import PLANES, UNBOUNDED
from minibugs.algebra.indexing import join
from minibugs.algebra.nodes import Term
from minibugs.algebra.schedule import interpret, schedule
from minibugs.algebra.store import Store, set_values
from minibugs.algebra.views import View
from minibugs.codegen.gradient import differentiate
from minibugs.codegen.kernels import computing
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Memory, compile_function


def _run(store, program, memory):
    code, function = compile_function(store.size, lambda frame, _: write_program(frame, program))
    own = Memory(code, memory, np.random.SeedSequence())
    own.call(function)
    return own.planes


class Bench:
    """A store with unknowns whose values are at hand. Its random numbers are never seeded."""

    def __init__(self, store=None):
        self.store = store or Store()
        self.values = []

    def set(self, cells, values):
        self.values.append((cells, np.broadcast_to(np.asarray(values, float), np.shape(cells))))

    def unknown(self, values, facts=UNBOUNDED):
        cells = self.store.variables(np.size(values), facts).reshape(np.shape(values))
        self.set(cells, values)
        return cells

    def operand(self, values, rows, fixed=False):
        """A number or an array that is the same in all rows."""
        cells = self.store.constant(values) if fixed else self.unknown(values)
        return View.of(self.store, cells, rows) if cells.ndim else self.store.read(cells)

    def column(self, values):
        return self.store.read(self.unknown(np.asarray(values, float)))

    def cells(self, value, rows):
        return value.cells() if isinstance(value, View) else self.store.define(value, rows)

    def memory(self, store=None):
        memory = (store or self.store).memory()
        for cells, values in self.values:
            set_values(memory, cells, values)
        return memory

    def by_numpy(self, *wanted):
        memory = self.memory()
        interpret(schedule(self.store, join(wanted)), memory, np.random.default_rng())
        return [memory[0, cells] for cells in wanted]

    def by_machine(self, *wanted):
        store = self.store.copy()
        program = computing(store, join(wanted))
        planes = _run(store, program, self.memory(store))
        return [planes[0, cells] for cells in wanted]

    def both_ways(self, *wanted):
        return self.by_numpy(*wanted), self.by_machine(*wanted)

    def gradient(self, value, rows, variables):
        """The machine code's derivatives of the sum over the rows."""
        store = self.store.copy()
        total = store.variables(1, UNBOUNDED)
        setup, program, _ = differentiate(store, [Term(rows, value)], variables, total)
        return _run(store, [*setup, *program], self.memory(store))[PLANES, variables]


def graph_of(statements, data=None, **reading):
    text = statements if "model" in statements else f"model {{\n{statements}\n}}"
    return minibugs.Model(text, data, **reading).problem().graph.copy()


def computed(statements, data=None, name="y", **reading):
    """An array that the data decide, with NaN for any other element."""
    graph = graph_of(statements, data, **reading)
    return Bench(graph.store).by_numpy(graph.names.cells[name])[0]


def log_joint(graph, **values):
    """The log density of all the random nodes, at these values of the unknowns."""
    bench = Bench(graph.store)
    for name, value in values.items():
        cells = graph.names.cells[name]
        value = np.broadcast_to(np.asarray(value, float), cells.shape)
        bench.set(cells[~np.isnan(value)], value[~np.isnan(value)])
    terms = [bench.cells(plate.log_density(), plate.rows) for plate in graph.plates]
    return sum(term.sum() for term in bench.by_numpy(*terms))
