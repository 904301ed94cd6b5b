"""Tells a model's parameters from its latent nodes, and integrates the latent ones out."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.nodes import Term, touching
from minibugs.algebra.ops import require
from minibugs.algebra.reach import Reach
from minibugs.algebra.schedule import cells_read
from minibugs.catalog.continuous import FLAT, NORMAL, UNIFORM
from minibugs.catalog.law import Law
from minibugs.errors import ModelError
from minibugs.graph.model import CUT, Graph, Plate
from minibugs.graph.observations import observations
from minibugs.structure.censoring import integrate_censored
from minibugs.structure.collapse import collapse_layers
from minibugs.structure.concavity import Concavity, concavity_of, scales_of
from minibugs.structure.smoothness import ancestors
from minibugs.structure.stand_ins import sum_out_with_stand_ins
from minibugs.structure.target import Target, has_parents, informed, target_of

_MANY_EFFECTS = 5
"""Fewer standard normals are taken for coefficients with that prior."""
_FEW_EFFECTS = 0.1
"""An observation reads at most this share of an array of effects, such as one person's factors."""


@dataclass
class Likelihood:
    """The probability of a model's data, with its latent unknowns integrated out."""

    target: Target
    """The likelihood alone, as a function of the parameters."""
    priors: list[Plate]
    """Of the parameters."""
    model: Target
    """The joint density as the model states it, with its priors and its latent unknowns."""
    latent: Ints
    unseen: Ints
    """Parameters that no observation depends on."""

    def to_maximise(self, priors: Sequence[Plate], with_priors: bool) -> Target:
        """The part that depends on these parameters. Without their priors, it keeps the ranges
        that they set on one another."""
        target = self.target.split(self.target.unknowns(priors))[0]
        if with_priors:
            return replace(target, plates=[*target.plates, *priors])
        ranges = [
            Term(plate.rows, require(plate.law.is_within_bounds(plate.value())))
            for plate in priors
            if has_parents(plate) and not plate.shape
        ]
        return replace(target, terms=[*target.terms, *ranges])

    def tied(self, with_priors: bool) -> Ints:
        """The parameters that another's range depends on or, if that counts, its prior."""
        if with_priors:
            read = join(link.cells() for plate in self.priors for link in plate.links)
        else:
            read = cells_read([x for p in self.priors if not p.shape for x in p.law.bounds()])
        return ancestors(self.model, read)

    def has_one_maximum(self, priors: Sequence[Plate], with_priors: bool) -> bool:
        """Whether the structure proves that every local maximum is the highest."""
        store, cells = self.model.store, self.target.unknowns(priors)
        censored = self.model.unknowns(plate for plate in self.model.priors if plate.censored)
        if not np.isin(self.latent, censored).all():
            return False
        plates = self.model.split(cells)[0].plates
        if with_priors:
            return concavity_of(Target(store, plates)) is Concavity.EVERYWHERE
        is_parameter = store.mask(self.target.unknowns(self.priors))
        data = [part for p in plates for part in p.where(~is_parameter[p.cells].any(axis=1))]
        law = Law(FLAT, (), store, len(cells))
        flat = Plate(cells[:, None], (), law, priors[0].relation, observed=False)
        target = Target(store, [*data, flat])
        concavity = concavity_of(target)
        if concavity is Concavity.GIVEN_SCALES:
            return _has_common_scale(target, data)
        return concavity is Concavity.EVERYWHERE


def _has_common_scale(target: Target, data: Sequence[Plate]) -> bool:
    """Whether the one scale is that of all the errors, whose density is log-concave. The log
    likelihood is then concave in its inverse and in the coefficients over it (Pratt 1981)."""
    scales = scales_of(target)
    if len(scales) != 1 or not all(plate.distribution.is_location_scale for plate in data):
        return False
    precisions = {(plate.distribution, plate.law.scalar(1)) for plate in data}
    locations = ancestors(target, cells_read([plate.law.scalar(0) for plate in data]))
    return len(precisions) == 1 and not precisions.pop()[1].varies and scales[0] not in locations


def likelihood_of(graph: Graph, forced: Collection[str]) -> Likelihood:
    """`forced` names arrays that are parameters, whatever their priors suggest."""
    if any(plate.distribution is CUT for plate in graph.plates):
        raise ModelError("a model with cut() has no likelihood to maximise")
    evidence = informed(graph, graph.unknowns()[:0])
    full = target_of(graph, evidence)
    named = graph.store.mask(join(graph.names.cells[name] for name in forced))
    moving = full.flow.downstream(graph.store.mask(full.unknowns()))
    priors, others = [], []
    for plate in full.priors:
        is_parameter = named[plate.cells].any(axis=1) | _looks_like_parameter(
            graph, full, plate, moving
        )
        priors += plate.where(is_parameter & (not plate.law.space.discrete))
        others += plate.where(~is_parameter | plate.law.space.discrete)
    store = graph.store.copy()
    priors = [plate.on(store) for plate in priors]
    rest = Target(graph.store, [*(p for p in full.plates if p.observed), *others]).on(store)
    target = Target(store, [*rest.plates, *(replace(plate, absorbed=True) for plate in priors)])
    parameters = target.unknowns(priors)
    target, _ = integrate_censored(target, parameters, at_any_cost=True)
    target, _ = collapse_layers(target, parameters, before_summing=True)
    summed = sum_out_with_stand_ins(target, narrow_only=False)
    target = summed.target if summed else target
    target, _ = collapse_layers(target, parameters)
    if len(left := np.setdiff1d(target.unknowns(), parameters)):
        names = graph.names.listing(left)
        raise ModelError(
            f"{names} must be integrated out of the likelihood, and that has no closed form here; "
            "a joint mode over latent nodes would not be a maximum likelihood estimate",
            graph.span(int(left[0])),
            f"use `minibugs run` for the posterior or, to estimate them as fixed effects, "
            f"--parameter {graph.names.array_of(int(left[0]))}",
        )
    roots = [p for p in graph.unknown_plates if not has_parents(p) and not p.law.space.discrete]
    unseen = graph.unknowns([p for p in roots if p.relation.target.name not in graph.given])
    return Likelihood(target, priors, full, full.unknowns(others), unseen[~evidence[unseen]])


def _looks_like_parameter(
    graph: Graph, target: Target, plate: Plate, moving: np.ndarray
) -> np.ndarray:
    """A parameter has no unknown parent, is no gap in the data, and is no standardised effect."""
    is_gap = plate.relation.target.name in graph.given and (
        plate.law.censoring is not None or _has_observed_sibling(graph, plate)
    )
    if is_gap or _is_standardised_effect(graph, target, plate):
        return np.zeros(plate.rows, bool)
    if _is_only_bounded(target, plate):
        return np.ones(plate.rows, bool)
    bounded_by_siblings = np.isin(plate.cells[:, 0], graph.mutual) & (
        plate.distribution is not NORMAL
    )
    return np.asarray(
        bounded_by_siblings | ~touching(plate.links, plate.rows, moving[: graph.store.size])
    )


def _is_only_bounded(target: Target, plate: Plate) -> bool:
    """Whether other parameters only set its range, as in T(mu[k-1],) or dunif(0, 1 - a).

    Rows that share a bound are effects, and so are those whose bounds serve nothing else.
    """
    law = plate.law
    if law.distribution.name == "dlkj_corr_cholesky":
        return law.scalar(0).is_constant
    unbounded = replace(law, truncation=None, censoring=None)
    is_fixed = law.distribution is UNIFORM or not unbounded.links
    if plate.shape or not is_fixed or not law.links:
        return False
    bounds = [x for x in law.scalars() if not x.is_constant]
    unknowns = np.intersect1d(ancestors(target, cells_read(bounds)), target.unknowns())
    others = join(link.cells() for p in target.plates if p is not plate for link in p.links)
    return len(unknowns) >= plate.rows and bool(np.isin(unknowns, ancestors(target, others)).all())


def _has_observed_sibling(graph: Graph, plate: Plate) -> bool:
    return plate.is_partly_given or any(
        other.observed and other.relation is plate.relation for other in graph.plates
    )


def _is_standardised_effect(graph: Graph, target: Target, plate: Plate) -> bool:
    """Many unknowns beside others: standard normals of which each observation reads few, or any
    of which there is one for each observation, so that they could not all be estimated."""
    if plate.shape or plate.rows < _MANY_EFFECTS:
        return False
    is_one_each = plate.rows == sum(p.cells.size for p in observations(graph))
    if not (is_one_each or (plate.is_standard_normal and not plate.law.is_bounded)):
        return False
    cells, reach = plate.cells[:, 0], Reach(target.flow, target.store.size, plate.cells[:, 0])
    most = max(np.bincount(reach.of(child.links)[0]).max(initial=0) for child in target.plates)
    labels, others = target.components(), np.setdiff1d(target.unknowns(), cells)
    is_sparse = most <= max(1, _FEW_EFFECTS * plate.rows)
    return bool(is_sparse and np.isin(labels[others], labels[cells]).any())
