"""The transforms between unknowns and their unconstrained coordinates, as machine code."""

from __future__ import annotations

from minibugs.algebra.expr import PLANES, ref
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import join
from minibugs.algebra.store import Store, planes_of
from minibugs.codegen.gradient import differentiate
from minibugs.codegen.kernels import Block, Kernel, Program, Write, cost_of_program, running
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Memory, Unit
from minibugs.structure.centring import LikelihoodBelow
from minibugs.structure.coordinates import Chart


class Transforms:
    """Two functions: `unconstrain` sets the coordinates from the unknowns, and `constrain` the
    unknowns from the coordinates."""

    def __init__(self, chart: Chart) -> None:
        store, self.chart = chart.target.store, chart
        self.cells, self.coordinates = chart.cells, chart.coordinates
        self.weights = join(each.weight for each in chart.centrings)
        self.pulls = join(each.pull for each in chart.centrings)
        self.observed = join(each.observed for each in chart.centrings)
        """Cells that `unconstrain` also sets, from which the centrings learn."""
        inward, outward = [], []
        for each in chart.transforms:
            if count := len(each.coordinates):
                inward.append(
                    Kernel(count, [Write(ref(each.coordinates), store.read(each.inverse))])
                )
            cells = each.forward.cells
            values = planes_of(store.read(chart.renaming.cells(cells)), len(each.forward.exprs) - 1)
            writes = [Write(ref(cells, plane=plane), value) for plane, value in enumerate(values)]
            outward.append(Kernel(len(cells), writes))
        self._inward = running(store, inward, also=self.observed)
        for likelihood in filter(None, (each.likelihood for each in chart.centrings)):
            self._inward += _finding_slopes(store, likelihood)
        self._outward = running(store, outward)
        self.cost = cost_of_program(self._outward)

    def declare(self, unit: Unit) -> None:
        self.unconstrain = unit.export(lambda frame, _: write_program(frame, self._inward))
        self.constrain = unit.export(lambda frame, _: write_program(frame, self._outward))

    def reset(self, memory: Memory, weight: float = 1.0) -> None:
        """Gives every centring this weight. The default is halfway for an effect of order one."""
        memory.words[self.weights], memory.words[self.pulls] = weight, 0


def _finding_slopes(store: Store, likelihood: LikelihoodBelow) -> Program:
    terms, cells, slopes = likelihood
    gradient = differentiate(store, terms, cells, store.variables(1, REAL))
    copying = Kernel(len(cells), [Write(ref(slopes), ref(cells, plane=PLANES))])
    return [*gradient.setup, *gradient.program, Block([copying])]
