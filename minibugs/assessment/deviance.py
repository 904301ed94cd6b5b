"""The deviance information criterion (Spiegelhalter, Best, Carlin and van der Linde 2002).

Discrete latent states are summed out (Celeux, Forbes, Robert and Titterington 2006). As in WinBUGS,
the deviance is conditional on all the continuous unknowns.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from minibugs.algebra.expr import const, take
from minibugs.algebra.indexing import Floats
from minibugs.algebra.nodes import Term
from minibugs.assessment.function import CellFunction
from minibugs.assessment.grouping import FEWEST_GROUPS, Grouping, Structure
from minibugs.assessment.hidden_chains import summed_terms
from minibugs.assessment.marginal import NotIntegrable
from minibugs.assessment.monte_carlo import error_of_mean
from minibugs.assessment.pointwise import Marginal, factors_of
from minibugs.assessment.sample import Sample
from minibugs.assessment.units import array_sets, integrating
from minibugs.graph.naming import arrays_of
from minibugs.graph.observations import log_likelihood_of
from minibugs.results.summary import Record, finite_record

_BLOCKS = 20
"""Of consecutive draws, for the jackknife."""


def _function(structure: Structure, grouping: Grouping, sample: Sample) -> CellFunction:
    arrays, which = array_sets(sample.graph.names, grouping.nodes, grouping.group)
    observed, priors = factors_of(structure, grouping)
    if len(grouping.latent) and len(arrays) == 1 and grouping.count < FEWEST_GROUPS:
        graph = sample.graph.copy()
        terms = [Term(p.rows, log_likelihood_of(p.on(graph.store))) for p, _ in observed]
        with suppress(NotIntegrable):  # the way for long chains, which gives only their total
            terms = summed_terms(graph, structure.priors, terms, grouping.latent)
            return CellFunction(graph, sums=[[Term(rows, -2 * value) for rows, value in terms]])
    marginal = Marginal(sample, [*observed, *priors], grouping.latent, grouping.owner)
    sums: list[list[Term]] = [[] for _ in arrays]
    for k, terms in enumerate(sums):
        copies = np.bincount(marginal.column[which == k], minlength=marginal.width)
        for value, column in marginal.pieces:
            if len(rows := np.flatnonzero(copies[column])):
                weight = const(-2 * copies[column[rows]])
                terms.append(Term(len(rows), take([value], rows)[0] * weight))
    return CellFunction(marginal.graph, sums=sums)


class Deviance:
    """A fit's deviance: a `function` with a column for each observed array, and DIC from it."""

    def __init__(self, sample: Sample) -> None:
        structure, names = Structure(sample.graph), sample.graph.names

        def attempt(barred: list[str]) -> tuple[Grouping, CellFunction]:
            grouping = structure.for_deviance(barred)
            return grouping, _function(structure, grouping, sample)

        (grouping, self.function), _ = integrating(names, attempt)
        self.summed = arrays_of(names, grouping.latent)
        self.arrays = array_sets(names, grouping.nodes, grouping.group)[0]
        self.cost = self.function.cost
        self._has_means = not sample.graph.store.is_whole(self.function.inputs).any()
        self.totals, self.of_arrays = self._criteria(sample)

    @np.errstate(all="ignore")
    def _criteria(self, sample: Sample) -> tuple[Record, dict[str, Record]]:
        inputs, first, parts = self.function.inputs, 0, []
        block = np.arange(sample.size) * _BLOCKS // sample.size
        sums = np.zeros((_BLOCKS, len(inputs)))
        for values in sample.batches(inputs):
            parts.append(self.function(values))
            own, first = block[first : first + len(values)], first + len(values)
            for k in np.unique(own):
                sums[k] += values[own == k].sum(axis=0)
        counts = np.bincount(block, minlength=_BLOCKS)[:, None]
        means = np.vstack([sums.sum(axis=0) / sample.size, _without_each(sums, counts)])
        at_means = (
            self.function(means)
            if self._has_means
            else np.full((len(means), len(self.arrays)), np.nan)
        )
        each = np.concatenate(parts)
        deviance = each.sum(axis=1)
        spread = (deviance - deviance.mean()) ** 2
        penalty = spread.sum() / max(sample.size - 1, 1) / 2
        blocks = np.bincount(block, deviance, _BLOCKS)[:, None]
        jackknifed = 2 * _without_each(blocks, counts)[:, 0] - at_means[1:].sum(axis=1)
        numbers = {
            "pD": penalty,
            "DIC": deviance.mean() + penalty,
            "DIC_mcse": error_of_mean((deviance + spread / 2).reshape(sample.shape)),
            **_plug_in(deviance.mean(), at_means[0].sum()),
            "DIC_plugin_mcse": jackknifed.std() * np.sqrt(_BLOCKS - 1),
        }
        arrays = zip(self.arrays, each.mean(axis=0), at_means[0], strict=True)
        return finite_record(numbers), {
            name: finite_record(_plug_in(*own)) for name, *own in arrays
        }


def _without_each(sums: np.ndarray, counts: np.ndarray) -> Floats:
    """The mean with each block left out in turn."""
    return np.asarray((sums.sum(axis=0) - sums) / (counts.sum() - counts))


def _plug_in(mean: float, at_means: float) -> dict[str, float]:
    return {"mean_deviance": mean, "pD_plugin": mean - at_means, "DIC_plugin": 2 * mean - at_means}
