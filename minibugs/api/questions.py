"""New monitors and statements, answered from the draws that a fit already has."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from minibugs.algebra.indexing import Ints
from minibugs.algebra.store import Kind
from minibugs.api.assessing import Assessor
from minibugs.assessment.sample import Sample
from minibugs.errors import UsageError
from minibugs.exact.answers import ClosedForms
from minibugs.graph.model import Graph
from minibugs.mcmc import problems
from minibugs.mcmc.convergence import judge
from minibugs.mcmc.estimands import estimands_of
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
    obsolete = _judged(before, assessor.posterior.closed).problems if before.problems else ()
    kept, found = (
        [text for text in before.problems if text not in obsolete],
        _judged(draws, closed, True),
    )
    return replace(found, problems=list(dict.fromkeys([*kept, *found.problems])))


def _judged(draws: Draws, closed: ClosedForms, with_mixing: bool = False) -> Draws:
    """With only the problems of the query's own quantities. Poor mixing casts doubt on all."""
    if not len(closed.open_cells):
        return replace(draws, diagnostics=None, problems=[])
    estimands = estimands_of(closed.query.graph, closed.open_cells, closed.open_cells)
    values = draws.of(closed.query.graph.store, estimands.cells)
    verdict = judge(values, estimands)
    found = problems._mixing(values, estimands, verdict, True, True) if with_mixing else []
    found += problems._constants(values, estimands, verdict) + problems._tails(estimands, verdict)
    return replace(draws, diagnostics=verdict.diagnostics, problems=found)
