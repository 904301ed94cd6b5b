"""Chooses the unit of prediction: the latent states, and the observations that share each.

A criterion that is conditional on an observation's own latent state measures how well that state
fits it, and not how well the model predicts (Merkle, Furr and Rabe-Hesketh 2019).
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from minibugs.algebra.flow import Flow, strong_components
from minibugs.algebra.indexing import NO_CELLS, Ints, Mask, join
from minibugs.algebra.nodes import touching
from minibugs.assessment.links import UNLINKED, linked_by, row_labels
from minibugs.catalog.distribution import Space
from minibugs.graph.model import CUT, Graph, Plate
from minibugs.graph.observations import observations
from minibugs.structure.stand_ins import is_one_hot
from minibugs.structure.target import Target, has_parents, informed

FEWEST_GROUPS = 5
"""With fewer, leaving one out changes the posterior too much for one fit to tell how."""
SMALL_GROUP = 10
"""Observations. An effect that more of them share is known well enough to count as a parameter."""
MOST_DIMENSIONS = 3
"""Continuous unknowns of one group. The cost of quadrature grows as a power of their number."""


@dataclass(frozen=True, eq=False)
class Grouping:
    """Observations in groups, each with the latent unknowns that belong to it alone."""

    nodes: Ints
    """The first cell of each observation, in order."""
    group: Ints
    """For each observation. Groups are numbered in the order of their first observations."""
    latent: Ints
    owner: Ints
    """The group of each latent cell."""
    chain: Ints | None = None
    """If the states of a group depend on those of its neighbours, as in a series: all the latent
    cells, with any that no observation reads."""

    @property
    def is_chained(self) -> bool:
        return self.chain is not None

    @property
    def count(self) -> int:
        return int(self.group.max(initial=-1)) + 1


class _Candidate(NamedTuple):
    """Arrays of unknowns that are integrated out together, or not at all."""

    cells: Ints
    rows: int
    is_discrete: bool
    is_random_effect: bool
    children: Ints
    """The unknowns whose distributions depend on it."""

    @property
    def is_chain(self) -> bool:
        return bool(np.isin(self.children, self.cells).any())


def numbered(labels: Ints) -> Ints:
    """The labels as 0, 1, 2 and so on, in the order in which they first appear."""
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def are_enough(group: Ints) -> bool:
    """Whether each of these groups of observations can be left out."""
    sizes = np.bincount(numbered(group))
    return len(sizes) >= FEWEST_GROUPS and 2 * sizes.max() <= len(group)


class Structure:
    """A model's observations and the unknowns above them, from which groupings are made."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.observed = graph, observations(graph)
        firsts = join(plate.cells[:, 0] for plate in self.observed)
        self._order = np.argsort(firsts)
        self.nodes = firsts[self._order]
        is_informed = informed(graph)
        self.priors = [
            part
            for plate in graph.unknown_plates
            if plate not in self.observed and plate.distribution is not CUT
            for part in plate.where(np.asarray(is_informed[plate.targets].any(axis=1)))
        ]
        self.target = Target(graph.store, [*self.observed, *self.priors])
        self._formulas = Flow(graph.computed_nodes(), graph.store.size)

    def conditional(self) -> Grouping:
        """Each observation alone, given all the unknowns."""
        return Grouping(self.nodes, np.arange(len(self.nodes)), NO_CELLS, NO_CELLS)

    def for_prediction(
        self, barred: Collection[str], largest: float = SMALL_GROUP, within: Ints | None = None
    ) -> Grouping:
        """Groups that share discrete states, or random effects up to the `largest` size.

        If the units are given, as a number for each observation, no group reaches beyond one.
        """
        present, waiting = self.conditional(), self._candidates(barred)
        while ready := [each for each in waiting if _has_no_other_child(each, present)]:
            waiting = [each for each in waiting if each is not ready[0]]
            trial = self._grouped(join([present.latent, ready[0].cells]), self.target)
            if self._is_acceptable(ready[0], trial, present, largest, within):
                present = trial
            elif ready[0].is_chain and (chained := self._chained(ready[0], present, within)):
                return chained
        return present

    def for_deviance(self, barred: Collection[str]) -> Grouping:
        """With the discrete states summed out, in groups of any number and size."""
        present = self.conditional()
        waiting = [each for each in self._candidates(barred) if each.is_discrete]
        while ready := [each for each in waiting if _has_no_other_child(each, present)]:
            waiting = [each for each in waiting if each is not ready[0]]
            trial = self._grouped(join([present.latent, ready[0].cells]), self.target)
            if ready[0].is_chain or self._is_acceptable(ready[0], trial, present, np.inf, None):
                present = trial
        return present

    def effects_beside(self, grouping: Grouping) -> Ints:
        """The latent states and random effects that it is conditional on."""
        effects = [each for each in self._candidates(()) if each.is_random_effect]
        cells = join(each.cells for each in effects if self._is_effect(each))
        return np.setdiff1d(cells, grouping.latent)

    def _is_effect(self, candidate: _Candidate) -> bool:
        """Unlike coefficients or indicators with fixed priors, which all the observations read."""
        if candidate.rows < FEWEST_GROUPS:
            return False
        is_own = self.graph.store.mask(candidate.cells)
        if any(is_own[plate.cells].any() and has_parents(plate) for plate in self.priors):
            return True
        return len(np.unique(self._grouped(candidate.cells, self.target).owner)) != 1

    def _grouped(self, latent: Ints, target: Target) -> Grouping:
        labels = linked_by(target, latent)
        of_nodes = join(row_labels(labels, p.all_links, p.rows) for p in self.observed)[self._order]
        group = numbered(np.where(of_nodes == UNLINKED, self.nodes, of_nodes))
        group_of = np.full(len(labels), UNLINKED)
        group_of[of_nodes[of_nodes != UNLINKED]] = group[of_nodes != UNLINKED]
        owner = group_of[labels[latent]]
        return Grouping(self.nodes, group, latent[owner != UNLINKED], owner[owner != UNLINKED])

    def _is_acceptable(
        self,
        new: _Candidate,
        trial: Grouping,
        present: Grouping,
        largest: float,
        within: Ints | None,
    ) -> bool:
        if self._dimensions(trial) > MOST_DIMENSIONS:
            return False
        if within is not None:
            return _is_within(trial.group, within)
        if trial.count == present.count:
            return True
        members = trial.group[np.isin(trial.group, trial.owner[np.isin(trial.latent, new.cells)])]
        if not (new.is_random_effect and are_enough(members)):
            return False
        return new.is_discrete or np.bincount(members).max() <= largest

    def _chained(self, new: _Candidate, present: Grouping, within: Ints | None) -> Grouping | None:
        """Each state with the observations that read it, given the states before and after it."""
        is_own = self.graph.store.mask(present.latent)
        own = [part for p in self.priors for part in p.where(is_own[p.targets].any(axis=1))]
        target = Target(self.graph.store, [*self.observed, *own])
        cells = join([present.latent, new.cells])
        trial = replace(self._grouped(cells, target), chain=cells)
        if self._dimensions(trial) > MOST_DIMENSIONS or not len(trial.latent):
            return None
        if within is not None:
            return trial if np.array_equal(trial.group, numbered(within)) else None
        is_small = np.bincount(trial.group).max() <= SMALL_GROUP
        return trial if is_small and are_enough(trial.group) else None

    def _dimensions(self, grouping: Grouping) -> int:
        """A simplex counts as none, since it is integrated out only if it is conjugate."""
        plates = [p for p in self.target.priors if p.law.space in (Space.REAL, Space.VECTOR)]
        is_real = np.isin(grouping.latent, self.graph.unknowns(plates))
        return int(np.bincount(grouping.owner[is_real]).max(initial=0))

    def _candidates(self, barred: Collection[str]) -> list[_Candidate]:
        """Discrete ones first, and then the most numerous, which have the smallest groups."""
        names, by_array = self.graph.names, dict[str, list[Plate]]()
        with_gaps = (p for p in self.observed if p.is_partly_given and not p.observed)
        for plate in (*self.priors, *with_gaps):
            for name, rows in names.by_array(plate.cells[:, 0]):
                part = plate if len(rows) == plate.rows else plate.take(rows)
                by_array.setdefault(name, []).append(part)
        singles = {
            name: found
            for name, plates in by_array.items()
            if name not in barred and (found := self._candidate(plates))
        }
        children = {
            name: [other for other, b in singles.items() if np.isin(b.cells, a.children).any()]
            for name, a in singles.items()
        }
        # The intercept and the slope of a group stay together, as do arrays that read each other.
        together: dict[object, list[_Candidate]] = {}
        for cycle in strong_components(children):
            each = _joined([singles[name] for name in cycle])
            is_plain_effect = each.is_random_effect and not (each.is_discrete or len(each.children))
            together.setdefault(each.rows if is_plain_effect else cycle[0], []).append(each)
        return sorted(map(_joined, together.values()), key=lambda c: (not c.is_discrete, -c.rows))

    def _candidate(self, plates: list[Plate]) -> _Candidate | None:
        graph, store = self.graph, self.graph.store
        rows, cells = sum(plate.rows for plate in plates), graph.unknowns(plates)
        is_discrete = all(plate.law.space is Space.WHOLE or is_one_hot(plate) for plate in plates)
        is_effect = is_discrete or any(has_parents(p) or p.is_standard_normal for p in plates)
        is_gap = any(plate.is_partly_given for plate in plates)
        if not (is_gap or rows >= (2 if is_effect else FEWEST_GROUPS)):
            return None
        if not all(map(_can_integrate, plates)) or np.isin(cells, graph.mutual).any():
            return None
        moving = self._formulas.downstream(store.mask(cells))
        constraints = [p for p in graph.plates if p.distribution.function or p.distribution is CUT]
        if any(_reads(plate, moving).any() for plate in constraints):
            return None
        children = graph.unknown_among(join(p.cells[_reads(p, moving)] for p in self.priors))
        return _Candidate(cells, rows, is_discrete, is_effect, children)


def _reads(plate: Plate, marked: Mask) -> Mask:
    return touching(plate.links, plate.rows, marked)


def _can_integrate(plate: Plate) -> bool:
    """Bounds that only restrict a prior, as I(,) does, leave it with an unknown total."""
    spaces = (Space.WHOLE, Space.REAL, Space.VECTOR, Space.SIMPLEX)
    is_known = plate.law.space in spaces or is_one_hot(plate)
    return is_known and plate.distribution.proper and not plate.law.censoring


def _joined(parts: list[_Candidate]) -> _Candidate:
    return _Candidate(
        join(each.cells for each in parts),
        parts[0].rows,
        all(each.is_discrete for each in parts),
        all(each.is_random_effect for each in parts),
        join(each.children for each in parts),
    )


def _has_no_other_child(candidate: _Candidate, present: Grouping) -> bool:
    return bool(np.isin(candidate.children, join([candidate.cells, present.latent])).all())


def _is_within(group: Ints, unit: Ints) -> bool:
    unit_of = np.zeros(group.max(initial=0) + 1, np.int64)
    unit_of[group] = unit
    return bool((unit_of[group] == unit).all())
