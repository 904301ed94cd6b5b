"""Holds compiled plans against the model's joint density, as the NumPy evaluator gives it."""

from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import PLANES
from minibugs.algebra.schedule import memory_with, values_at
from minibugs.algebra.store import set_values
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Memory, compile_function
from minibugs.density.log_density import Total
from minibugs.mcmc.compiler import Compiler
from minibugs.mcmc.options import Settings
from minibugs.mcmc.phases.starting import start
from minibugs.mcmc.phases.warming import warm_up
from minibugs.mcmc.run import Run
from minibugs.mcmc.updates.direct import DirectDraw
from minibugs.mcmc.updates.enumeration import Enumeration
from minibugs.mcmc.updates.gaussian import GaussianDraw
from minibugs.mcmc.updates.slice import RealSlice, WholeSlice
from minibugs.mcmc.updates.unconstrained import Unconstrained
from minibugs.structure.gaussian import is_log_normal


def _rows(store, term, memory):
    return values_at(store, [term.value], term.rows, memory)[0]


def total(store, terms, memory):
    return sum(_rows(store, term, memory).sum() for term in terms)


def log_joint(graph, cells, values):
    """Of all the informed unknowns, from the plates as the model states them."""
    graph = graph.copy()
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
        self.graph, compiler = graph, Compiler(graph)
        self.cells, self.sampler = compiler.target.unknowns(), compiler.sampler(strategy)
        self.plan, seeds = self.sampler.plan, np.random.SeedSequence(seed)
        run = Run(compiler, Settings(1, burnin, strategy=strategy), seeds, np.inf)
        start(run, self.sampler, [])
        list(warm_up(run, None))
        (self.memory,) = run.chains.memories
        self.quantities = compiler.quantities(graph, self.plan, self.plan.state, self.cells)
        self.memories = [self.memory, *self.quantities.memories(seeds)]

    @property
    def titles(self):
        return {each.title for each in (*self.plan.updates(), *self.plan.removed)}

    def draw(self):
        states = self.sampler.run(self.memory, 1, 1, self.sampler.addresses)
        return self.quantities(self.memories[1:], states)[0]

    def planes(self):
        planes = self.graph.memory(self.plan.store)
        size = min(planes.shape[1], self.sampler.size)
        planes[:, :size] = np.where(
            self.sampler.is_read, self.memory.planes[:PLANES, :size], planes[:, :size]
        )
        return planes

    def run(self, write, planes, argument=0):
        """Compiles a function for the plan's store. Gives its value, and the memory after it."""
        code, function = compile_function(self.plan.store.size, write)
        memory = Memory(code, planes)
        return memory.call(function, argument), memory.planes


def machine_and_numpy_density(bench):
    values, store = bench.draw(), bench.plan.store
    compiled = Total(store, bench.plan.full.all_terms())
    planes = memory_with(store, bench.cells, values)
    return bench.run(lambda frame, _: compiled.write(frame), planes)[0], log_joint(
        bench.graph, bench.cells, values
    )


def gradient_and_differences(bench):
    """The compiled gradient along a random direction, and a central difference in NumPy."""
    density, store = bench.plan.densities[0], bench.plan.store
    terms = density.chart.target.all_terms()
    bench.draw()
    point = density.unconstrain(
        bench.memory, bench.memory.words[None, density.slots.addresses(bench.memory.code.stride)]
    )
    slope = density.value_and_gradient(bench.memory, point)[1][0]
    planes, direction = bench.planes(), np.random.default_rng(0).normal(size=len(slope))
    ends = []
    for step in (1e-6, -1e-6):
        planes[0, density.coordinates] = point[0] + step * direction
        ends.append(total(store, terms, planes))
    return slope @ direction, (ends[0] - ends[1]) / 2e-6


def round_trip(bench):
    """For each chart, the unknowns, and the same after the transform and its inverse."""
    bench.draw()
    memory = bench.memory
    for update in bench.plan.updates():
        if isinstance(update, Unconstrained):
            before = memory.words[update.cells]
            memory.call(update.transforms.unconstrain)
            memory.call(update.transforms.constrain)
            yield before, memory.words[update.cells]


def conditional_changes(bench):
    """For each update that has a conditional: its title, and its change and the joint's in one move."""
    for stage in bench.plan.stages:
        for update in stage.updates:
            yield from _changes(bench, update, stage.target, [])


def _changes(bench, update, target, sums):
    if isinstance(update, Enumeration | RealSlice | WholeSlice):
        yield update.title, *_single_site_changes(bench, update, target)
    elif isinstance(update, DirectDraw | GaussianDraw) and not bench.plan.removed:
        yield update.title, *_direct_changes(bench, update, sums)
    target = update.transforms.chart.target if isinstance(update, Unconstrained) else target
    for part in update.parts:
        yield from _changes(bench, part, target, getattr(update, "sums", []))


def _single_site_changes(bench, update, target):
    conditional, cells = update.conditional, getattr(update, "coordinates", update.cells)
    terms = target.all_terms()
    bench.draw()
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


def _direct_changes(bench, update, sums):
    """The log density of the law that is drawn from, at two values of the update's cells."""
    old = bench.draw()
    planes, new, own = bench.planes(), old.copy(), np.isin(bench.cells, update.cells)
    new[own] = bench.draw()[own]
    joint = log_joint(bench.graph, bench.cells, new) - log_joint(bench.graph, bench.cells, old)
    if isinstance(update, DirectDraw):
        program = sums + update.preparation
        after = bench.run(lambda frame, _: write_program(frame, program), planes)[1]
        planes = after[:PLANES, : planes.shape[1]]
    densities = []
    for values in (old, new):
        set_values(planes, bench.cells, values)
        densities.append(
            _gaussian_density(bench, update, planes)
            if isinstance(update, GaussianDraw)
            else _law_density(bench, update, planes)
        )
    return densities[1] - densities[0], joint


def _gaussian_density(bench, update, planes):
    store, block = bench.plan.store, update.normals.block
    row, column, coefficient, factor = block.entries
    amounts = coefficient * values_at(store, [store.read(factor)], len(row), planes)[0]
    sources = update.normals.sources
    x = values_at(store, [store.read(sources)], len(sources), planes)[0].copy()
    logs = is_log_normal(store, block.cells)
    x[logs] = np.log(x[logs])
    jacobian, x = -x[logs].sum(), np.append(x, 1.0)
    return jacobian - (amounts * x[row] * x[column] * np.where(row == column, 0.5, 1)).sum()


def _law_density(bench, update, planes):
    (prior,) = [
        p
        for each in bench.plan.full.priors
        for p in each.where(np.isin(each.cells, update.cells).any(axis=1))
    ]
    plate = replace(prior, law=update.law)
    return values_at(update.law.store, [plate.log_density()], plate.rows, planes)[0].sum()
