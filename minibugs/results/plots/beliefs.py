"""What can be known of one quantity's prior and likelihood, in closed form or by simulation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from minibugs.algebra.evaluate import evaluate
from minibugs.algebra.expr import const
from minibugs.algebra.indexing import NO_CELLS, Floats, Ints
from minibugs.algebra.schedule import cells_read, interpret, schedule, values_at
from minibugs.algebra.store import set_values
from minibugs.errors import ModelError
from minibugs.exact.marginals import Marginals
from minibugs.exact.solve import solve
from minibugs.graph.model import CUT, Graph
from minibugs.mcmc.generated import GeneratedQuantities
from minibugs.structure.target import Target, informed, target_of

LogDensity = Callable[[Floats], Floats]

_MOST_DRAWS = 200_000
"""From the prior. A vague one needs many, for some to fall where the posterior is."""
_SIMULATED_CELLS = 10_000_000
"""A large model gets fewer draws, which bounds the time and memory."""


@dataclass
class Beliefs:
    """Each is None where it has no closed form, or no meaning."""

    exact: Marginals | None = None
    prior: LogDensity | None = None
    prior_draws: Floats | None = None
    likelihood: LogDensity | None = None
    has_likelihood: bool = False
    """Whether the posterior over the prior is the likelihood, with all else integrated out."""


def log_density_of(marginal: Marginals) -> LogDensity:
    frozen = marginal.frozen(0)
    density: LogDensity = frozen.logpmf if marginal.is_discrete else frozen.logpdf
    return density


def beliefs_of(graph: Graph, cells: Ints) -> list[Beliefs]:
    evidence = informed(graph, cells)
    has_cut = any(plate.distribution is CUT for plate in graph.plates)
    target, solution = target_of(graph, evidence), solve(graph, cells)
    labels, (unobserved, proper) = target.components(), _without_evidence(graph, cells)
    unknowns_in = np.bincount(labels[target.unknowns()], minlength=len(labels))
    is_lone = graph.store.mask(target.unknowns())[cells] & (unknowns_in[labels[cells]] == 1)
    before = solve(unobserved, proper)
    posteriors, priors, found = solution.of_each(cells), before.of_each(proper), {}
    for cell, lone in zip(cells.tolist(), is_lone, strict=True):
        own = found[cell] = Beliefs(posteriors.get(cell))
        own.has_likelihood = evidence[cell] and not has_cut
        own.prior = log_density_of(priors[cell]) if cell in priors else _stated_prior(graph, cell)
        if lone and own.has_likelihood and not (own.exact and own.prior):
            own.likelihood = _lone_likelihood(target, cell)
    unstated = proper[[found[cell].prior is None for cell in proper]]
    for cell, draws in _forward_draws(unobserved, unstated).items():
        found[cell].prior_draws = draws
    return list(found.values())


def _stated_prior(graph: Graph, cell: int) -> LogDensity | None:
    """That of a single number whose distribution has only constants for arguments."""
    rows = [row for plate in graph.unknown_plates for row in plate.where(plate.cells[:, 0] == cell)]
    if not rows or rows[0].links or rows[0].shape or rows[0].is_evidence:
        return None

    def density(points: Floats) -> Floats:
        store = graph.store.copy()
        law = rows[0].law.on(store).take(np.zeros(len(points), np.int64))
        return values_at(store, [law.log_density(const(points))], len(points), store.memory())[0]

    return density


def _lone_likelihood(target: Target, cell: int) -> LogDensity:
    """That of an unknown which shares its part of the graph with no other."""
    store, own = target.store, np.array([cell])
    terms = Target(store, [p for p in target.split(own)[0].plates if p.observed]).all_terms()
    flow, memory = schedule(store, cells_read([term.value for term in terms])), store.memory()

    def at(point: float) -> float:
        set_values(memory, own, np.array([point]))
        interpret(flow, memory)
        return float(sum(evaluate([term.value], memory, term.rows)[0].sum() for term in terms))

    return np.vectorize(at)


def _without_evidence(graph: Graph, cells: Ints) -> tuple[Graph, Ints]:
    """The graph of the proper priors, and those of the cells that depend on nothing else."""
    proper = [p for p in graph.unknown_plates if p.law.can_draw and not p.is_evidence]
    others = np.append(np.setdiff1d(graph.unknowns(), graph.unknowns(proper)), graph.mutual)
    affected = graph.flow().downstream(graph.store.mask(others))
    plates = [part for plate in proper for part in plate.where(~affected[plate.cells[:, 0]])]
    return replace(graph, plates=plates, mutual=graph.mutual[:0]), cells[~affected[cells]]


def _forward_draws(graph: Graph, cells: Ints) -> dict[int, Floats]:
    if not len(cells):
        return {}
    size = graph.flow().upstream(graph.store.mask(cells)).sum()
    count = np.clip(_SIMULATED_CELLS // size, 1000, _MOST_DRAWS)
    forward = GeneratedQuantities(graph, None, NO_CELLS, cells)
    try:
        draws = forward(forward.memories(np.random.SeedSequence(0)), np.empty((count, 0)))
    except ModelError:  # only the data kept a random subscript in its range
        return {}
    return dict(zip(cells.tolist(), draws.T, strict=True))
