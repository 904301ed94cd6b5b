"""Moves chains on in stretches, for monitors that come and go between those, as in JAGS."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from minibugs.algebra.indexing import NO_CELLS, Floats, Ints, join
from minibugs.algebra.store import Kind
from minibugs.api.chains import EXPECTED_SWEEPS
from minibugs.api.fit_state import Fitting
from minibugs.api.fitting import get_ready, work
from minibugs.api.options import Request
from minibugs.api.problem import Problem, require_choice
from minibugs.codegen.slots import places_of
from minibugs.data import Dataset
from minibugs.errors import UsageError
from minibugs.exact.answers import ClosedForms
from minibugs.graph.model import Graph
from minibugs.graph.monitors import Monitors, resolve_monitors
from minibugs.graph.query import Query
from minibugs.limits import MAX_STORED_VALUES
from minibugs.mcmc.ceiling import Ceiling, autocorrelations
from minibugs.mcmc.estimands import estimands_of
from minibugs.mcmc.options import Progress, Settings
from minibugs.mcmc.phases.starting import start
from minibugs.mcmc.run import Run
from minibugs.mcmc.trace import Trace
from minibugs.results.state import named_arrays
from minibugs.scripts import generators
from minibugs.scripts.deviance import POOLED, Observations, Penalty, Pooled
from minibugs.scripts.monitors import MONITOR_TYPES, Monitor
from minibugs.syntax.tree import Call, Relation, Variable

_VALUES_AT_ONCE = 10_000_000
"""Monitored values that are held at a time, which bounds the memory of a long update."""
_MOST_MONITORED_VALUES = 10 * MAX_STORED_VALUES
"""Unlike a run, monitors cannot thin their draws to fit, so they may hold more."""
_FEWEST_JUDGED_DRAWS = 10
"""Programs ask for fewer to learn the names, or to step through the chains."""
_JUDGED_VALUES, _FEWEST_JUDGED, _MOST_JUDGED = 500_000, 4, 100
"""The full diagnostics are made for the elements that mix worst, as many as take a moment."""


def _shaped_as_in_jags(problem: Problem) -> Graph:
    """A copy of its graph. Where only a formula gives an array its shape, as in `mu <- X %*% b`,
    JAGS drops the extents of 1."""
    graph, program = problem.graph.copy(), problem.program
    whole = {r.target.name for r in program.relations if not (r.stochastic or r.target.subscripts)}
    shaped = graph.given | {each.name for each in program.declarations if each.subscripts}
    for name in (whole - shaped) & graph.names.cells.keys():
        graph.names.cells[name] = graph.names.cells[name].squeeze()
    return graph


class Recording:
    """The chains of one compiled model, its monitors, and its count of iterations.

    The chains are warmed up when they first move. Iterations are a ceiling on their sweeps.
    """

    def __init__(self, problem: Problem, chains: int) -> None:
        self.problem, self.graph, self.chains = problem, _shaped_as_in_jags(problem), chains
        self.monitors: dict[tuple[str, str], Monitor] = {}
        self.iteration = self._longest = 0
        self.problems: list[str] = []
        """Reasons not to trust the draws of the longest stretch that was recorded."""
        self._fitting: Fitting | None = None
        self._ceiling: Ceiling | None = None

    @property
    def is_started(self) -> bool:
        return self._fitting is not None

    def require_started(self) -> None:
        if not self.is_started:
            raise UsageError("the model is not initialized yet", hint="put initialize before this")

    @property
    def fitting(self) -> Fitting:
        self.require_started()
        assert self._fitting is not None
        return self._fitting

    @property
    def run(self) -> Run:
        assert self.fitting.run is not None
        return self.fitting.run

    @property
    def interrupted(self) -> bool:
        return self.is_started and self.run.workers.interrupted

    @property
    def notes(self) -> list[str]:
        sampling = [*self.fitting.notes, *self.run.notes] if self.is_started else []
        return [*self.problem.inputs.notes, *self.problem.graph.notes, *sampling]

    def start(
        self,
        inits: Sequence[Dataset],
        seed: int,
        progress: Callable[[Progress], None] | None,
        planned_sweeps: int = EXPECTED_SWEEPS,
    ) -> None:
        """Gives each chain a possible state. The plan is chosen for so many sweeps."""
        problem, notes = self.problem, list[str]()
        self._inits, self._givens = list(inits), problem.initial_values(inits, notes)
        request = Request(Settings(self.chains, draws=planned_sweeps, progress=progress), seed)
        nothing = ClosedForms(Query(self.graph, Monitors(NO_CELLS), {}, {}))
        fitting = Fitting(problem, request, nothing, notes)
        start(fitting.new_run(time.perf_counter()), problem.compiler.sampler(None), self._givens)
        self._fitting, self._ceiling, self._planned_sweeps = fitting, None, planned_sweeps

    def values(self) -> list[dict[str, Floats]]:
        """Each chain's unknowns, with NaN for the other elements of their arrays."""
        graph = self.problem.graph
        cells = graph.unknowns()
        rows = self.run.present(graph, cells)
        if self._ceiling is None:  # what the plan sums out has still its initial value
            for row, given in zip(rows, self._givens, strict=True):
                row[places_of(given.cells, cells)] = given.values
        return [named_arrays(graph, cells, row) for row in rows]

    def generator(self, chain: int) -> tuple[str, Floats]:
        """A name and a state, with which a later run can go on reproducibly."""
        name = generators.generator_name(self._inits[chain], chain)
        key = self.fitting.request.seed, chain, self.iteration
        return name, generators.generator_state(name, key)

    @cached_property
    def data(self) -> dict[str, Floats]:
        """What the model names of the data, and the values of its data block."""
        # A graph lays out only what it reads, so one is made that reads every array.
        program, names = self.problem.program, sorted(self.graph.given)
        span = program.relations[0].span
        sizes = [Call("length", (Variable(name, None, span),), span) for name in names]
        readers = [
            Relation(Variable(f".{k}", None, span), x, False, span) for k, x in enumerate(sizes)
        ]
        graph = replace(self.problem, program=replace(program, relations=readers)).graph
        cells = join(graph.names.cells[name] for name in names)
        cells = cells[graph.store.kind[cells] == Kind.FIXED]
        return named_arrays(graph, cells, graph.store.low[cells])

    @cached_property
    def _observations(self) -> Observations:
        return Observations(self.graph)

    def new_monitor(self, node: str, type: str, first: int, thin: int) -> Monitor:
        """Its cells are in the order of JAGS, with the first subscript running fastest."""
        graph, name = self.graph, node.partition("[")[0].strip()
        require_choice("the type", type, MONITOR_TYPES)
        if (node, type) in POOLED and node not in self.problem.program.names:
            if not len(self._observations.log_likelihoods):
                raise UsageError(f"cannot monitor {node}: nothing is observed")
            if node in ("deviance", "WAIC"):
                return Pooled(node, type, first, thin, self._observations)
            if self.chains < 2:
                raise UsageError(f"cannot monitor {node}: it needs 2 or more chains")
            return Penalty(node, type, first, thin, self._observations)
        if name not in graph.names.cells and name in graph.given and name in self.data:
            values = self.data[name]
            graph.names.add(name, graph.store.constant(values.ravel("F")), values.shape)
        return Monitor(node, np.sort(resolve_monitors(graph, [node]).cells), type, first, thin)

    def update(self, iterations: int) -> None:
        end, monitors = self.iteration + iterations, self.monitors.values()
        size = sum(each.width * ((end - each.first) // each.thin + 1) for each in monitors)
        if size * self.chains > _MOST_MONITORED_VALUES:
            raise UsageError(
                f"the monitors would hold more than the limit of {_MOST_MONITORED_VALUES:,} values",
                hint="thin them, monitor their means, or monitor fewer nodes",
            )
        self.run.workers.interrupted = False
        if iterations and self._ceiling is None:
            get_ready(self.fitting, self._planned_sweeps)
            if self.interrupted:
                return
            self._ceiling = Ceiling(self.run)
            work(self.fitting, self._ceiling.cure_if_stuck())
            if not monitors:  # the warm-up stands for as many iterations
                self.iteration += min(iterations, self.run.chains.sweeps)
        while self.iteration < end and not self.interrupted:
            self._advance(end - self.iteration)

    def _advance(self, most: int) -> None:
        """By evenly spaced draws, among which are all that the monitors are due."""
        assert self._ceiling is not None
        monitors = list(self.monitors.values())
        if all(each.due > self.iteration + most for each in monitors):
            work(self.fitting, self._ceiling.discard(most))
            self.iteration += 0 if self.interrupted else most
            return
        first = monitors[0].due
        spacing = math.gcd(*(x for each in monitors for x in (each.thin, each.due - first)))
        step = (first - self.iteration - 1) % spacing + 1
        cells = np.unique(join(each.cells for each in monitors))
        room = 1 + _VALUES_AT_ONCE // (self.chains * len(cells))
        draws = self._draw(cells, min(most // step, room) if step == spacing else 1, step)
        iterations = self.iteration + step * np.arange(1, draws.shape[1] + 1)
        for each in monitors:
            is_due = (iterations >= each.first) & ((iterations - each.first) % each.thin == 0)
            due = draws if is_due.all() else draws[:, is_due]
            each.add(due.take(np.searchsorted(cells, each.cells), axis=2))
        self.iteration = int(iterations.max(initial=self.iteration))

    def _draw(self, cells: Ints, count: int, thin: int) -> Floats:
        """Of shape (chain, draw, cell). There are fewer draws after an interrupt."""
        assert self._ceiling is not None
        run, store = self.run, self.graph.store
        estimands = estimands_of(self.graph, cells, NO_CELLS)
        work(self.fitting, self._ceiling.record(estimands, count, thin))
        if run.attempt.estimands is not estimands or not (trace := run.attempt.trace):
            return np.zeros((self.chains, 0, len(cells)))
        if len(trace) >= max(self._longest, _FEWEST_JUDGED_DRAWS):
            self._longest, self.problems = len(trace), self._judged(trace)
        varies = store.kind[cells] != Kind.FIXED
        drawn = trace.draws[:, :, : varies.sum()]  # a run records more, for its own notes
        if varies.all():
            return drawn
        draws = np.tile(store.low[cells], (self.chains, len(trace), 1))
        draws[:, :, varies] = drawn
        return draws

    def _judged(self, trace: Trace) -> list[str]:
        graph, attempt, trace = self.graph, replace(self.run.attempt), copy.copy(trace)
        stride = math.ceil(trace.diverged.size * _FEWEST_JUDGED / _JUDGED_VALUES)
        trace.table, trace.thin = trace.table[:, ::stride], trace.thin * stride
        named = graph.store.mask(join(graph.names.cells.values()))[trace.cells]
        most = np.clip(_JUDGED_VALUES // trace.diverged.size, _FEWEST_JUDGED, _MOST_JUDGED)
        correlations = autocorrelations(trace.draws)
        ranked = np.lexsort((-correlations, correlations == 0))  # constants come last
        if not len(worst := np.sort(trace.cells[ranked[named[ranked]][:most]])):
            return []
        attempt.record(trace, estimands_of(graph, trace.cells, worst))
        return attempt.problems(is_fixed=True)

    def forget_monitors(self) -> None:
        """The next stretch is judged afresh."""
        self.monitors, self.problems, self._longest = {}, [], 0
