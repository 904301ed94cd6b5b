"""What is known of each entry of each table, as flat arrays."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.errors import ModelError
from minibugs.exact.marginals import Beta
from minibugs.exact.solve import solve
from minibugs.networks.lowering import Lowered

if TYPE_CHECKING:
    from minibugs.graph.model import Graph
    from minibugs.networks.likelihood import NetLikelihood
    from minibugs.networks.modes import Modes
    from minibugs.results.summary import Records

COLUMNS = ("mean", "sd", "q2.5", "q97.5", "mle")
_UNSEEN = 1e-6
"""An expected count below this is what is left of zero when EM stops."""


class SampledRun(Protocol):
    """What is needed here of the result of `run`."""

    @property
    def graph(self) -> Graph: ...
    @property
    def summary(self) -> Records: ...
    @property
    def problems(self) -> list[str]: ...
    @property
    def notes(self) -> list[str]: ...
    @property
    def seed(self) -> int: ...
    @property
    def has_draws(self) -> bool: ...
    @property
    def interrupted(self) -> bool: ...
    def draws_of(self, cells: Ints) -> Floats: ...
    def to_dict(self) -> dict[str, Any]: ...


@dataclass
class TableEstimates:
    """The posterior summaries and the MLE of every entry of a network's tables."""

    columns: dict[str, Floats]
    experience: Floats
    """For each entry, its row's total of the prior and of the counts, or the expected counts."""
    effective_experience: Floats
    """The total of the Dirichlet that has the row's means and, in sum, its variances."""
    log_marginal_likelihood: float | None = None
    log_likelihood: float | None = None
    """At the MLE."""
    run: SampledRun | None = None
    swappable: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def exact_estimates(lowered: Lowered) -> TableEstimates:
    """For cases in which no gap matters."""
    graph, cells = lowered.graph, lowered.cells
    solution = solve(graph, cells[lowered.informed[cells]])
    of_cell = np.zeros(graph.store.size)
    for found in solution.conjugates:
        (of_cell[found.prior.cells],) = found.fixed_totals()
    counts = of_cell[cells]
    estimates = _of_dirichlets(lowered, lowered.prior + counts)
    estimates.log_marginal_likelihood = solution.log_evidence
    estimates.columns["mle"] = mle = _maximum_likelihood(lowered, counts)
    estimates.log_likelihood = float(counts[counts > 0] @ np.log(mle[counts > 0]))
    return estimates


def sampled_estimates(
    lowered: Lowered, run: SampledRun, likelihood: NetLikelihood | None, modes: Modes
) -> TableEstimates:
    """A row that no case can reach keeps its prior."""
    if not run.has_draws:
        raise ModelError("the time limit came before any draw", hint="raise --max-time")
    estimates = _of_dirichlets(lowered, lowered.prior)
    estimates.run, estimates.swappable, columns = run, modes.swappable, estimates.columns
    places = np.flatnonzero(lowered.informed[lowered.cells] & (columns["sd"] > 0))
    rows = [run.summary[name] for name in lowered.graph.names.elements(lowered.cells[places])]
    for key in COLUMNS[:-1]:
        columns[key][places] = [row[key] for row in rows]
    mean, variance = columns["mean"], lowered.row_totals(columns["sd"] ** 2)
    with np.errstate(all="ignore"):
        matched = lowered.row_totals(mean * (1 - mean)) / variance - 1
    matched = _rounded(np.where(variance > 0, np.maximum(matched, _UNSEEN), np.nan))
    if likelihood is None or modes.mle is None:
        estimates.experience = np.where(np.isnan(matched), estimates.experience, matched)
        estimates.notes.append("there is no MLE: some cases have too many linked gaps for EM")
    else:
        expected = likelihood.at(mean, lowered.prior).counts
        estimates.experience = _rounded(lowered.row_totals(lowered.prior + expected))
        columns["mle"] = _maximum_likelihood(lowered, modes.mle.counts)
        estimates.log_likelihood = modes.mle.height
        if not modes.is_reached:
            estimates.notes.append("EM was still creeping when it stopped, so the MLE is rough")
    estimates.effective_experience = np.fmin(matched, estimates.experience)
    return estimates


def _rounded(totals: Floats) -> Floats:
    """Without the last digits, so that a whole number of cases is whole."""
    return np.array([float(f"{total:.12g}") for total in totals])


def _maximum_likelihood(lowered: Lowered, counts: Floats) -> Floats:
    """NaN in the rows that no case reaches."""
    totals = lowered.row_totals(counts)
    return counts / np.where(totals > _UNSEEN, totals, np.nan)


def _of_dirichlets(lowered: Lowered, alpha: Floats) -> TableEstimates:
    total = lowered.row_totals(alpha)
    mean, free = alpha / total, (alpha > 0) & (alpha < total)
    columns = {key: mean.copy() for key in COLUMNS}
    columns["sd"][:], columns["mle"][:] = 0, np.nan
    if free.any():
        each = Beta(alpha[free], (total - alpha)[free])
        columns["sd"][free] = np.sqrt(each.moments()[1])
        columns["q2.5"][free], columns["q97.5"][free] = map(each.quantile, (0.025, 0.975))
    return TableEstimates(columns, total, total)
