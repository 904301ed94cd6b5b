"""The monitors of JAGS's dic module, which pool the chains and have a value for each observation.

`pD` is the mean Kullback-Leibler divergence between the distributions that two chains give an
observation (Plummer 2002), and `popt` is twice its mean when that observation is left out, by
importance weights (Plummer 2008). Each divergence is estimated without bias from one replicate,
which serves any distribution that can be drawn from.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from minibugs.algebra.expr import ZERO, Facts
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.inline import inline
from minibugs.algebra.store import Kind
from minibugs.codegen.slots import places_of
from minibugs.errors import UsageError
from minibugs.graph.model import Graph, Plate
from minibugs.graph.observations import log_likelihood_of, observations
from minibugs.mcmc.generated import GeneratedQuantities
from minibugs.scripts.monitors import Monitor

POOLED = {("deviance", "mean"), ("WAIC", "mean"), ("pD", "mean"), ("pD", "trace"), ("popt", "mean")}
"""Their names and types."""


class Observations:
    """The observed nodes of a graph, to which it adds the cells that these monitors need."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self._plates = graph, observations(graph)
        self._order = np.argsort(join(plate.cells[:, 0] for plate in self._plates), kind="stable")
        self.log_likelihoods = self._terms(self._plates)
        self.replicates = join([])

    def _terms(self, plates: list[Plate]) -> Ints:
        store, terms = self.graph.store, []
        for plate in plates:
            terms.append(cells := np.zeros(plate.rows, np.int64))
            for rows, (piece,) in inline(store, [log_likelihood_of(plate)], plate.rows):
                cells[rows] = store.define(piece, len(rows))
        return join(terms)[self._order]

    def names(self) -> list[str]:
        names, found = self.graph.names, []
        for plate in self._plates:
            if not plate.shape:
                found += names.elements(plate.cells[:, 0])
                continue
            array = names.array_of(int(plate.cells[0, 0])) or ""
            is_whole = plate.rows == 1 and plate.cells.size == names.cells[array].size
            found += [array] if is_whole else [names.block(row) for row in plate.cells]
        return [found[k] for k in self._order]

    @cached_property
    def replicated_log_likelihoods(self) -> Ints:
        """As in JAGS, a censored value adds nothing to a penalty, so it has no replicate."""
        graph, copies = self.graph, []
        if other := next((p for p in self._plates if not (p.censored or p.law.can_draw)), None):
            raise UsageError(f"{other.distribution.name} cannot be drawn from, as a penalty needs")
        for plate in self._plates:
            if not plate.censored:
                cells, is_real = np.full_like(plate.cells, ZERO), plate.cells != ZERO
                cells[is_real] = graph.store.variables(int(is_real.sum()), Facts())
                plate = replace(plate, cells=cells, observed=False)
                graph.plates.append(plate)
                self.replicates = join([self.replicates, cells[is_real]])
            copies.append(plate)
        terms = self._terms(copies)
        is_censored = np.repeat([p.censored for p in copies], [p.rows for p in copies])
        terms[is_censored[self._order]] = ZERO
        return terms

    @cached_property
    def scorer(self) -> GeneratedQuantities:
        """Gives the replicates' log likelihoods, from themselves and the unknowns above them."""
        graph, terms = self.graph, np.unique(self.replicated_log_likelihoods)
        store = graph.store
        read = Flow(graph.computed_nodes(), store.size).upstream(store.mask(terms))
        known = np.flatnonzero(read & store.of_kind(Kind.UNKNOWN))
        return GeneratedQuantities(graph, None, known, terms[store.kind[terms] != Kind.FIXED])


class Pooled(Monitor):
    """The mean deviance of each observation, or for `WAIC` the variance of its log likelihood."""

    def __init__(self, node: str, type: str, first: int, thin: int, observed: Observations) -> None:
        super().__init__(node, observed.log_likelihoods, type, first, thin)
        self.observed = observed

    def pooled(self) -> Floats:
        if self.node == "WAIC":
            return np.asarray(np.mean(self.squares, axis=0) / max(self.count - 1, 1))
        return np.asarray(-2 * self.moment().mean(axis=0))


class Penalty(Pooled):
    """`pD` or `popt`. The trace of `pD` is of its sum over the observations."""

    def __init__(self, node: str, type: str, first: int, thin: int, observed: Observations) -> None:
        super().__init__(node, type, first, thin, observed)
        scorer, terms = observed.scorer, observed.replicated_log_likelihoods
        self.cells = join([observed.log_likelihoods, terms, scorer.known.cells])
        self._memories = scorer.memories(np.random.SeedSequence(0))  # it draws nothing
        self._is_replicate = np.isin(scorer.known.cells, observed.replicates)
        self._varies = np.isin(terms, scorer.cells)
        self._columns = places_of(terms[self._varies], scorer.cells)
        self._log_weight: Floats | float = -np.inf

    @property
    def width(self) -> int:
        return 1 if self.type == "trace" else 0

    def _divergences(self, own_terms: Floats, values: Floats) -> Floats:
        """From each chain to the one before it, of shape (chain, draw, observation)."""
        scorer = self.observed.scorer
        crossed = np.where(self._is_replicate, values, np.roll(values, 1, axis=0))
        rows = scorer.known.with_logs(crossed.reshape(-1, crossed.shape[2]))
        other_terms = own_terms.copy()
        scored = scorer(self._memories, rows)[:, self._columns]
        other_terms[:, :, self._varies] = scored.reshape(*values.shape[:2], -1)
        return np.asarray(own_terms - np.where(np.isnan(other_terms), -np.inf, other_terms))

    @np.errstate(all="ignore")
    def add(self, draws: Floats) -> None:
        if not draws.shape[1]:
            return
        terms, own_terms, values = np.split(draws, np.array([1, 2]) * len(self._varies), axis=2)
        divergences = self._divergences(own_terms, values)
        self.count += draws.shape[1]
        if self.type == "trace":
            self.blocks.append(divergences.sum(axis=2, keepdims=True).mean(axis=0, keepdims=True))
            return
        log_weights = -terms - np.roll(terms, 1, axis=0) if self.node == "popt" else 0 * own_terms
        top = log_weights.max(axis=(0, 1))
        total = np.logaddexp(self._log_weight, top + np.log(np.exp(log_weights - top).sum((0, 1))))
        added = (np.exp(log_weights - total) * divergences).sum(axis=(0, 1))
        self.mean, self._log_weight = self.mean * np.exp(self._log_weight - total) + added, total

    def pooled(self) -> Floats:
        return np.asarray(2 * self.mean if self.node == "popt" else self.mean)
