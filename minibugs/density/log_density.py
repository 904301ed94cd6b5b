"""The one compiled log density, which samplers, optimisers and the evidence share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import PLANES, postorder
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.nodes import Map, Term
from minibugs.algebra.schedule import cells_read
from minibugs.algebra.store import Store
from minibugs.codegen.gradient import differentiate, summing
from minibugs.codegen.kernels import cost_of_program, running
from minibugs.codegen.loops import write_program
from minibugs.codegen.slots import Slots
from minibugs.codegen.unit import Frame, Header, Memory, Table, Unit
from minibugs.density.transforms import Transforms
from minibugs.graph.model import Graph, Plate
from minibugs.jit.values import Value
from minibugs.structure.coordinates import Chart, unconstrain
from minibugs.structure.target import Target


class Total:
    """The sum of some terms, with no gradient. Those that are constants are added at once."""

    def __init__(self, store: Store, terms: Sequence[Term]) -> None:
        constants = [term for term in terms if term.value.is_constant]
        with np.errstate(all="ignore"):
            self._constant = float(sum(term.value.column(term.rows).sum() for term in constants))
        self._cell = store.variables(1, REAL)
        varying = [term for term in terms if not term.value.is_constant]
        self._program = running(store, summing(self._cell, varying))
        self.cost = cost_of_program(self._program)

    def write(self, frame: Frame) -> Value:
        total = frame.at(int(self._cell[0]))
        total[0] = frame.real(self._constant)
        write_program(frame, self._program)
        return total[0]


class Evaluations(NamedTuple):
    """Rows of coordinates, with the gradient, the log density and what the centrings observe."""

    points: Floats
    slopes: Floats
    values: Floats
    observed: Floats


class LogDensity:
    """A target's log density and its gradient, by unconstrained coordinates for some unknowns.

    Any other unknowns are held at the values that memory has. `declare` writes its functions into
    a unit, where generated code can call them. The methods that take a memory call them from
    Python, for a table of points at once.
    """

    def __init__(
        self,
        target: Target,
        priors: Sequence[Plate],
        *,
        relative: bool = False,
        jacobian: bool = True,
        charting: Callable[[Target, Sequence[Plate], bool, bool], Chart] = unconstrain,
    ) -> None:
        """The options are those of `structure.coordinates.unconstrain`, or its substitute."""
        self.store = store = target.store
        inside, outside = target.split(target.unknowns(priors))
        self.chart = charting(inside, priors, relative, jacobian)
        self.transforms = Transforms(self.chart)
        self.cells, self.coordinates = self.chart.cells, self.chart.coordinates
        self.slots = Slots.of(store, self.cells)
        self._total, terms = store.variables(1, REAL), self.chart.target.all_terms()
        self.gradient = differentiate(store, terms, self.coordinates, self._total)
        self._constants = Total(store, [*self.gradient.constant, *outside.all_terms()])
        self.cost = cost_of_program(self.gradient.program)
        self.has_boundaries = _has_boundaries(Target(store, [], terms), self.coordinates)
        """Whether some coordinates are outside the support, as under a constraint."""

    def declare(self, unit: Unit) -> None:
        self.transforms.declare(unit)
        self.prepare = unit.define(lambda frame, _: write_program(frame, self.gradient.setup))
        """Computes what depends on other unknowns alone. `evaluate` needs that."""
        self.evaluate = unit.define(self._write_gradient)
        """Gives the value without its constants, and leaves the gradient at `slopes`."""
        self.constants = unit.export(lambda frame, _: self._constants.write(frame))
        self._afresh = unit.export(self._write_afresh)
        self.slopes: Ints = unit.address(PLANES, self.coordinates)

    def _write_gradient(self, frame: Frame, _: Value) -> Value:
        write_program(frame, self.gradient.program)
        return frame.at(int(self._total[0]))[0]

    def _write_afresh(self, frame: Frame, _: Value) -> Value:
        frame.call(self.prepare)
        return frame.call(self.evaluate)

    def compile(self, graph: Graph) -> Memory:
        """Machine code for this density alone, and memory that holds the graph's data."""
        unit = Unit(self.store.size)
        self.declare(unit)
        memory = Memory(unit.compile(), graph.memory(self.store))
        self.transforms.reset(memory)
        return memory

    def value_and_gradient(self, memory: Memory, points: Floats | Table) -> tuple[Floats, Floats]:
        """Without the constants. The value is minus infinity wherever either is not finite."""
        table = points if isinstance(points, Table) else Table(self.coordinates, points)
        rows = memory.map(self._afresh, table, join([np.array(Header.RESULT), self.slopes]))
        memory.header[Header.FAULT_SITE] = 0
        is_finite = np.asarray(np.isfinite(rows).all(axis=1))
        return np.where(is_finite, rows[:, 0], -np.inf), np.where(
            is_finite[:, None], rows[:, 1:], 0
        )

    def with_constants(self, memory: Memory, states: Table) -> Floats:
        """The whole value, at states of any of the unknowns."""
        points = self.unconstrain(memory, states)
        return self.whole_value(memory, self._beside(states, points))

    def _beside(self, states: Table, points: Floats) -> Table:
        return Table(join([states.addresses, self.coordinates]), np.hstack([states.rows, points]))

    def whole_value(self, memory: Memory, table: Table) -> Floats:
        """The same, at coordinates and at values of any other unknowns."""
        constants = memory.map(self.constants, table, np.array([Header.RESULT]))[:, 0]
        return np.asarray(self.value_and_gradient(memory, table)[0] + constants)

    def replayed(self, memory: Memory, states: Table) -> Evaluations:
        """At those of the states where it is finite."""
        outputs = join([self.coordinates, self.transforms.observed])
        rows = memory.map(self.transforms.unconstrain, states, outputs)
        points, observed = np.hsplit(rows, [len(self.coordinates)])
        values, slopes = self.value_and_gradient(memory, self._beside(states, points))
        usable = np.isfinite(values) & np.isfinite(points).all(axis=1)
        return Evaluations(points[usable], slopes[usable], values[usable], observed[usable])

    def refit_centrings(self, memory: Memory, states: Table, fewest: int = 10) -> None:
        """Centres each effect as far as these draws warrant, if so many of them are usable."""
        if not (centrings := self.chart.centrings):
            return
        _, slopes, _, observed = self.replayed(memory, states)
        if len(slopes) < fewest:
            return
        ends = np.cumsum([len(each.observed) for each in centrings])
        for each, own in zip(centrings, np.hsplit(observed, ends[:-1]), strict=True):
            before = memory.words[each.weight], memory.words[each.pull]
            weight, pull = each.refit(
                *before, own, slopes[:, each.coordinates - self.coordinates[0]]
            )
            learned = np.isfinite(weight) & np.isfinite(pull)
            memory.words[each.weight[learned]] = weight[learned]
            memory.words[each.pull[learned]] = pull[learned]

    def constrain(self, memory: Memory, points: Floats | Table) -> Floats:
        """The unknowns at these points, in the columns of `slots`."""
        outputs = self.slots.addresses(memory.code.stride)
        table = points if isinstance(points, Table) else Table(self.coordinates, points)
        return memory.map(self.transforms.constrain, table, outputs)

    def unconstrain(self, memory: Memory, states: Floats | Table) -> Floats:
        """The coordinates of these states, which by default have the columns of `slots`."""
        if not isinstance(states, Table):
            states = Table(self.slots.addresses(memory.code.stride), states)
        return memory.map(self.transforms.unconstrain, states, self.coordinates)


def _has_boundaries(target: Target, coordinates: Ints) -> bool:
    exprs = [term.value for term in target.terms]
    exprs += [node.exprs[0] for node in target.nodes if isinstance(node, Map)]
    conditions = [part for part in postorder(exprs) if part.op == "require"]
    return bool(
        target.flow.downstream(target.store.mask(coordinates))[cells_read(conditions)].any()
    )
