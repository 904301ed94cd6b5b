"""Prior sensitivity by power-scaling (Kallioinen, Paananen, Bürkner and Vehtari 2024).

The draws are reweighted as if the priors, or the likelihood, were raised to a power near 1.
"""

from __future__ import annotations

import math

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.nodes import Term
from minibugs.algebra.store import Kind
from minibugs.assessment.deviance import Deviance
from minibugs.assessment.function import CellFunction
from minibugs.assessment.grouping import Structure
from minibugs.assessment.psis import smoothed_weights
from minibugs.assessment.sample import Sample
from minibugs.batching import slices
from minibugs.codegen.slots import places_of
from minibugs.graph.labels import Labels
from minibugs.graph.model import CUT, Graph
from minibugs.results.checks import Sensitivity
from minibugs.results.summary import Record, Records
from minibugs.structure.target import has_parents, terms_of

_POWERS = (0.99, 1.01)
"""Either side of 1, for a finite difference, and so near that importance weights are stable."""
_SENSITIVE = 0.05
"""The paper's threshold: about a shift of 0.3 sd if the power were doubled."""
_MOST_DRAWS = 4000
"""The measure is only compared with a rough threshold, so more would add nothing."""


def _top_priors(graph: Graph) -> dict[str, list[Term]]:
    """By array. The distributions of latent states and random effects are no priors to scale."""
    structure, found = Structure(graph), dict[str, list[Term]]()
    is_effect = graph.store.mask(structure.effects_beside(structure.conditional()))
    for plate in graph.unknown_plates:
        if plate in structure.observed or plate.distribution is CUT or has_parents(plate):
            continue
        for part in plate.where(~is_effect[plate.cells[:, 0]]):
            for name, rows in graph.names.by_array(part.cells[:, 0]):
                if name:
                    found.setdefault(name, []).extend(terms_of(part.take(rows)))
    return found


def sensitivity_of(sample: Sample, deviance: Deviance, cells: Ints, labels: Labels) -> Sensitivity:
    graph, sample = sample.graph.copy(), sample.thinned(_MOST_DRAWS)
    cells, priors = cells[graph.store.kind[cells] > Kind.INPUT], _top_priors(graph)
    log_priors = CellFunction(graph, sums=list(priors.values()))
    wanted = np.unique(join([cells, log_priors.inputs, deviance.function.inputs]))
    parts = []
    for rows in sample.batches(wanted):
        each_prior, each_array = (
            f(rows[:, places_of(f.inputs, wanted)]) for f in (log_priors, deviance.function)
        )
        parts.append(
            np.column_stack(
                [rows[:, places_of(cells, wanted)], -each_array.sum(axis=1) / 2, each_prior]
            )
        )
    draws, (likelihood, *each) = np.split(np.concatenate(parts).T, [len(cells)])
    prior = np.sum(each, axis=0) if each else np.zeros_like(likelihood)
    of_prior, of_likelihood = (sensitivities(draws, logs) for logs in (prior, likelihood))
    cause, leaning = np.full(len(cells), None), np.flatnonzero(of_prior > _SENSITIVE)
    if len(leaning):
        strongest = np.argmax([sensitivities(draws[leaning], logs) for logs in each], axis=0)
        cause[leaning] = np.array(list(priors), object)[strongest]
    found = Records()
    for k, name in enumerate(graph.names.elements(cells)):
        diagnosis = "possible conflict" if of_likelihood[k] > _SENSITIVE else "data say little"
        found[name] = Record(
            label=labels.labelled(name),
            prior=float(of_prior[k]),
            likelihood=float(of_likelihood[k]),
            prior_of=cause[k],
            diagnosis=cause[k] and diagnosis,
        )
    return Sensitivity(found)


@np.errstate(all="ignore")
def sensitivities(draws: Floats, logs: Floats) -> Floats:
    """For draws of shape (quantity, draw): their distance from the scaled ones, per doubling."""
    is_usable = np.isfinite(logs)
    if not is_usable.any() or not np.ptp(logs[is_usable]):
        return np.zeros(len(draws))
    weights, _ = smoothed_weights(np.outer(np.subtract(_POWERS, 1), logs[is_usable]))
    found = np.zeros(len(draws))
    for rows in slices(len(draws), len(logs)):
        part = draws[rows, is_usable]
        order = np.argsort(part, axis=1)
        gaps = np.diff(np.take_along_axis(part, order, axis=1), axis=1)
        for power, own in zip(_POWERS, weights, strict=True):
            scaled = np.cumsum(own[order], axis=1)[:, :-1]
            plain = np.arange(1, len(own)) / len(own)
            distance = np.fmax(
                _distance(gaps, plain, scaled), _distance(gaps, 1 - plain, 1 - scaled)
            )
            found[rows] += distance / abs(math.log2(power)) / len(_POWERS)
    return np.nan_to_num(found)


def _distance(gaps: Floats, p: Floats, q: Floats) -> Floats:
    """The cumulative Jensen-Shannon distance between two cdfs (Nguyen and Vreeken 2015)."""
    middle = (p + q) / 2
    divergence = (gaps * (p * np.log2(p / middle) + q * np.log2(q / middle))).sum(axis=1)
    return np.asarray(np.sqrt(np.maximum(divergence, 0) / (gaps * (p + q)).sum(axis=1)))
