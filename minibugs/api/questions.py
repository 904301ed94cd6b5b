"""New monitors and statements, answered from the draws that a fit already has."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from minibugs.algebra.indexing import Ints
from minibugs.algebra.store import Kind
from minibugs.api.assessing import Assessor
from minibugs.assessment.judging import judged, lasting_problems
from minibugs.assessment.sample import Sample
from minibugs.errors import UsageError
from minibugs.exact.answers import ClosedForms
from minibugs.graph.model import Graph
from minibugs.results.draws import Draws


def with_cells(sample: Sample, graph: Graph, cells: Ints) -> Draws:
    """The draws with these cells too, and with any unknowns that were drawn on the way."""
    varying = cells[graph.store.kind[cells] > Kind.INPUT]
    if not len(missing := np.setdiff1d(varying, sample.draws.cells)):
        return sample.draws
    return sample.draws.with_more(*sample.on(graph).with_formulas_known().with_unknowns(missing))


def answered(assessor: Assessor, closed: ClosedForms) -> Draws:
    """Draws for another query of the same problem, judged as those of a run of fixed length."""
    size, graph = assessor.problem.graph.store.size, closed.query.graph

    def extended(sample: Sample) -> Draws:
        shared = replace(sample, draws=sample.draws.below(size))
        return with_cells(shared, graph, closed.query.cells)

    try:
        before, draws = assessor.recorded.draws, extended(assessor.recorded)
    except UsageError:
        before, draws = assessor.sample.draws, extended(assessor.sample)
    kept, found = lasting_problems(before, assessor.posterior.closed), judged(draws, closed)
    return replace(found, problems=list(dict.fromkeys([*kept, *found.problems])))
