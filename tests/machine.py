"""Holds compiled plans against the model's joint density, as the NumPy evaluator gives it."""

from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import PLANES
from minibugs.algebra.schedule import memory_with, values_at
from minibugs.algebra.store import set_values
from minibugs.codegen.gradient import summing
from minibugs.codegen.kernels import running
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Memory, Unit
from minibugs.graph.initial_values import NOTHING_GIVEN
from minibugs.sampling.chains import Chains
from minibugs.sampling.compiler import Compiler
from minibugs.sampling.threads import Crew
from minibugs.sampling.updates.direct import DirectDraw
from minibugs.sampling.updates.enumeration import Enumeration
from minibugs.sampling.updates.gaussian import GaussianDraw
from minibugs.sampling.updates.slice import RealSlice, WholeSlice
from minibugs.structure.target import informed, target_of


def _rows(store, term, memory):
    return values_at(store, [term.value], term.rows, memory)[0]


def total(store, terms, memory):
    return sum(_rows(store, term, memory).sum() for term in terms)


def log_joint(graph, cells, values):
    """Of all the informed unknowns, from the plates as the model states them."""
    memory, wanted = memory_with(graph.store, cells, values), graph.store.mask(cells)
    plates = [
        p
        for each in graph.plates
        for p in each.where(each.observed | wanted[each.targets].any(axis=1))
    ]
    return sum(values_at(graph.store, [p.log_density()], p.rows, memory)[0].sum() for p in plates)


class Bench:
    """One chain of one plan, whose draws hold every informed unknown."""

    def __init__(self, graph, strategy, seed=0, burnin=60):
        self.graph = graph
        self.cells = target_of(graph, informed(graph, graph.unknowns()[:0])).unknowns()
        self.sampler, starter = Compiler(graph, self.cells, self.cells[:0])(strategy)
        self.plan, self.chains = self.sampler.plan, Chains(self.sampler, Crew(lambda: None, False))
        self.chains.add(starter, NOTHING_GIVEN, np.random.SeedSequence(seed))
        self.chains.burn_in(burnin)
        (self.memory,) = self.chains.memories

    def draw(self):
        return self.chains.draw(1)[0, 0]

    def planes(self):
        return self.memory.planes[:PLANES, : self.plan.store.size].copy()

    def run(self, write, planes, argument=0):
        """Compiles a function for the plan's store. Gives its value, and the memory after it."""
        unit = Unit(self.plan.store.size)
        name = unit.export(write)
        code = unit.compile()
        memory = Memory(code, planes, np.random.SeedSequence(0))
        return code.call(name, memory, argument), memory.planes


def machine_and_numpy_density(bench):
    values, store = bench.draw(), bench.graph.store.copy()
    cell = store.variables(
        1, store.facts(bench.cells)._replace(low=-np.inf, high=np.inf, whole=False, logs=0)
    )
    program = running(store, summing(cell, bench.plan.full.on(store).all_terms()))
    unit = Unit(store.size)
    name = unit.export(lambda frame, _: write_program(frame, program))
    code, planes = unit.compile(), memory_with(store, bench.cells, values)
    planes[0, cell] = 0
    memory = Memory(code, planes, np.random.SeedSequence(0))
    code.call(name, memory)
    return memory.planes[0, cell[0]], log_joint(bench.graph, bench.cells, values)


def gradient_and_differences(bench):
    """The compiled gradient along a random direction, and a central difference in NumPy."""
    (nuts,), store = bench.chains.nuts, bench.plan.store
    terms = [term for target in bench.plan.targets for term in target.all_terms()]
    bench.draw()
    planes, direction = bench.planes(), np.random.default_rng(0).normal(size=nuts.size)
    program = [*nuts.gradient.setup, *nuts.gradient.program]
    slope = bench.run(lambda frame, _: write_program(frame, program), planes)[1][
        PLANES, nuts.coordinates
    ]
    ends = []
    for step in (1e-6, -1e-6):
        moved = planes.copy()
        moved[0, nuts.coordinates] += step * direction
        ends.append(total(store, terms, moved))
    return slope @ direction, (ends[0] - ends[1]) / 2e-6


def conditional_changes(bench):
    """For each update that has a conditional: its title, and its change and the joint's in one move."""
    for update in bench.plan.updates:
        if isinstance(update, Enumeration | RealSlice | WholeSlice):
            yield update.title, *_single_site_changes(bench, update)
        elif isinstance(update, DirectDraw | GaussianDraw) and bench.plan.strategy == "conjugate":
            yield update.title, *_direct_changes(bench, update)


def _single_site_changes(bench, update):
    conditional, cells = update.conditional, getattr(update, "coordinates", update.cells)
    terms = [term for target in bench.plan.targets for term in target.all_terms()]
    before, element = bench.planes(), len(cells) // 2
    for _ in range(20):  # for a discrete one, the chain shows which values are possible
        bench.draw()
        if (other := bench.memory.words[cells[element]]) != before[0, cells[element]]:
            break
    after = before.copy()
    after[0, cells[element]] = other

    def write(frame, index):
        write_program(frame, conditional.setup)
        return conditional.write(frame, index)

    own = [bench.run(write, planes, element)[0] for planes in (before, after)]
    # Row by row, so that a huge term which stays the same does not swallow the change.
    joint = sum(
        (_rows(bench.plan.store, term, after) - _rows(bench.plan.store, term, before)).sum()
        for term in terms
    )
    return own[1] - own[0], np.nan_to_num(joint, nan=-np.inf, neginf=-np.inf)


def _direct_changes(bench, update):
    """The log density of the law that is drawn from, at two values of the update's cells."""
    old = bench.draw()
    planes, new, own = bench.planes(), old.copy(), np.isin(bench.cells, update.cells)
    new[own] = bench.draw()[own]
    joint = log_joint(bench.graph, bench.cells, new) - log_joint(bench.graph, bench.cells, old)
    program = update.program if isinstance(update, GaussianDraw) else update.preparation
    planes = bench.run(lambda frame, _: write_program(frame, program), planes)[1][
        :PLANES, : planes.shape[1]
    ]
    densities = []
    for values in (old, new):
        set_values(planes, bench.cells, values)
        densities.append(
            _gaussian_density(update, planes)
            if isinstance(update, GaussianDraw)
            else _law_density(bench, update, planes)
        )
    return densities[1] - densities[0], joint


def _gaussian_density(update, planes):
    plan, x, entries = (
        update.plan,
        np.append(planes[0, update.cells], -1.0),
        planes[0, update.entries],
    )
    column = np.repeat(np.arange(len(update.cells)), np.diff(plan.column_starts))
    return -(entries * x[plan.row] * x[column] * np.where(plan.row == column, 0.5, 1)).sum()


def _law_density(bench, update, planes):
    (prior,) = [
        p
        for each in bench.plan.full.priors
        for p in each.where(np.isin(each.cells, update.cells).any(axis=1))
    ]
    plate = replace(prior, law=update.law)
    return values_at(update.law.store, [plate.log_density()], plate.rows, planes)[0].sum()
