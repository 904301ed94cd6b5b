"""Judges the draws of a query that their run did not have."""

from __future__ import annotations

from dataclasses import replace

from minibugs.exact.answers import ClosedForms
from minibugs.mcmc import problems
from minibugs.mcmc.convergence import judge
from minibugs.mcmc.estimands import estimands_of
from minibugs.results.draws import Draws


def lasting_problems(draws: Draws, closed: ClosedForms) -> list[str]:
    """Those of a run that bear on any question, unlike the tails of what it happened to monitor."""
    own = judged(draws, closed, with_mixing=False).problems if draws.problems else ()
    return [text for text in draws.problems if text not in own]


def judged(draws: Draws, closed: ClosedForms, with_mixing: bool = True) -> Draws:
    """With only the problems of the query's own quantities, as for a run of fixed length."""
    if not len(closed.open_cells):
        return replace(draws, diagnostics=None, problems=[])
    estimands = estimands_of(closed.query.graph, closed.open_cells, closed.open_cells)
    values = draws.of(closed.query.graph, estimands.cells)
    verdict = judge(values, estimands)
    found = problems.mixing_problems(values, estimands, verdict, True, True) if with_mixing else []
    found += problems.summary_problems(values, estimands, verdict)
    notes = [*draws.notes, *problems.rare_events(values, estimands, verdict)]
    return replace(
        draws, diagnostics=verdict.diagnostics, problems=found, notes=list(dict.fromkeys(notes))
    )
