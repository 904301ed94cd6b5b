"""The log likelihood of each group of observations, as a function of the unknowns that remain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, distinct, join, offsets, split_rows
from minibugs.algebra.reach import Reach, TooDense
from minibugs.algebra.store import Kind
from minibugs.assessment.function import CellFunction
from minibugs.assessment.grouping import Grouping, Structure
from minibugs.assessment.hidden_chains import GivenTheRest
from minibugs.assessment.links import UNLINKED, linked_by, row_labels
from minibugs.assessment.marginal import (
    GroupedPlate,
    NotIntegrable,
    first_alike,
    marginal_pieces,
    narrow,
    pieces_of,
    totals_of,
    wide_counts,
)
from minibugs.assessment.quadrature import Quadrature
from minibugs.assessment.sample import Sample
from minibugs.batching import CALL_BATCH, slices
from minibugs.catalog.distribution import Space
from minibugs.codegen.slots import places_of

_DRAWS_FOR_A_RANGE = 1000
"""Enough to see the range that a latent count takes."""
_WIDENINGS, _PILOT_DRAWS, _SETTLED = (3, 9, 27, 81), 40, 1e-3
"""The ranges of counts are widened by these factors in turn, until the log of each sum over them
changes by less than the last number at so many draws."""
_MOST_COLOURS = 8
"""A chain in which each state reads the last few needs one more than that many."""


class Marginal:
    """The log densities of some groups, on a copy of the graph, with the sums that are exact taken.

    Groups with the same density share a `column`.
    """

    def __init__(
        self,
        sample: Sample,
        factors: Sequence[GroupedPlate],
        latent: Ints,
        owner: Ints,
        widening: float = 1,
    ) -> None:
        self.graph = graph = sample.graph.copy()
        store, self.groups = graph.store, distinct(join(each.group for each in factors))
        factors = [GroupedPlate(plate.on(store), group) for plate, group in factors]
        count, pieces = int(self.groups.max(initial=-1)) + 1, pieces_of(store, factors)
        alike = first_alike(store, pieces, latent, owner, count)
        kept, self.column = np.unique(alike[self.groups], return_inverse=True)
        self.width, column_of = len(kept), np.full(count, UNLINKED)
        column_of[kept] = np.arange(len(kept))
        self.factors = [
            part
            for plate, group in factors
            for part in GroupedPlate(plate, column_of[group]).where(column_of[group] != UNLINKED)
        ]
        self._owner_of = np.full(store.size, UNLINKED)
        self._owner_of[latent] = column_of[owner]
        if len(counts := wide_counts(store, latent[column_of[owner] != UNLINKED])):
            narrow(store, counts, sample.thinned(_DRAWS_FOR_A_RANGE).values(counts), widening)
        self.pieces = marginal_pieces(store, self.factors, self._owner_of)

    def functions(self, sample: Sample) -> Iterator[tuple[Ints, CellFunction | Quadrature]]:
        """One for each number of effects in a group, with the columns that it gives."""
        store, owner_of = self.graph.store, self._owner_of
        totals = totals_of(store, self.pieces, self.width)
        left = np.flatnonzero(owner_of != UNLINKED)
        left = left[(store.kind[left] == Kind.UNKNOWN) & ~store.is_whole(left)]
        dimensions = np.bincount(owner_of[left], minlength=self.width)
        for columns in split_rows(dimensions):
            if not dimensions[columns[0]]:
                yield columns, CellFunction(self.graph, totals[columns])
                continue
            cells, place_of = left[np.isin(owner_of[left], columns)], np.full(store.size, UNLINKED)
            place_of[cells] = np.searchsorted(columns, owner_of[cells])
            priors = [
                part
                for plate, _ in self.factors
                for part in plate.where((place_of[plate.cells] != UNLINKED).any(axis=1))
            ]
            for plate in priors:
                own = self.graph.unknowns([plate])
                has_fixed_bounds = all(bound.is_constant for bound in plate.law.bounds())
                is_whole_node = (place_of[own] != UNLINKED).all()
                if plate.law.space is Space.SIMPLEX or not (has_fixed_bounds and is_whole_node):
                    raise NotIntegrable(own)
            copies = np.bincount(self.column)[columns]
            yield columns, Quadrature(self.graph, totals[columns], priors, place_of, sample, copies)


def factors_of(
    structure: Structure, grouping: Grouping, chosen: Ints | None = None
) -> tuple[list[GroupedPlate], list[GroupedPlate]]:
    """The observations of the chosen groups, and the priors that read their latent cells."""
    graph, is_chosen = structure.graph, np.ones(grouping.count, bool)
    if chosen is not None:
        is_chosen = np.isin(np.arange(grouping.count), chosen)
    observed = []
    for plate in structure.observed:
        group = grouping.group[np.searchsorted(grouping.nodes, plate.cells[:, 0])]
        observed += GroupedPlate(plate, group).where(is_chosen[group])
    own = is_chosen[grouping.owner]
    if not own.any():
        return observed, []
    labels = linked_by(structure.target, grouping.latent[own])
    group_of = np.full(graph.store.size, UNLINKED)
    group_of[labels[grouping.latent[own]]] = grouping.owner[own]
    priors = []
    for plate in structure.priors:
        found = row_labels(labels, plate.all_links, plate.rows)
        priors += GroupedPlate(plate, group_of[found]).where(found != UNLINKED)
    return observed, priors


def _colours(structure: Structure, grouping: Grouping) -> Ints:
    """A colour for each group, such that no prior reads the states of two groups of one colour."""
    try:
        reach = Reach(structure.target.flow, structure.graph.store.size, grouping.latent)
        pairs = [reach.of(plate.all_links) for plate in structure.priors]
    except TooDense:
        raise NotIntegrable(grouping.latent) from None
    first_row = offsets(np.array([plate.rows for plate in structure.priors]))
    row = join(first + rows for first, (rows, _) in zip(first_row, pairs, strict=False))
    group = grouping.owner[join(places for _, places in pairs)]
    rows = row[np.argsort(group, kind="stable")].tolist()
    ends = offsets(np.bincount(group)).tolist()
    taken, colours = [0] * int(first_row[-1]), np.zeros(grouping.count, np.int64)
    for k in range(len(ends) - 1):
        own, used = rows[ends[k] : ends[k + 1]], 0
        for each in own:
            used |= taken[each]
        free = ~used & (used + 1)  # the lowest bit that is not set
        if free.bit_length() > _MOST_COLOURS:
            raise NotIntegrable(grouping.latent)
        colours[k] = free.bit_length() - 1
        for each in own:
            taken[each] |= free
    return colours


class _Part(NamedTuple):
    """A function whose values are added to some columns of the log likelihoods, or taken away."""

    function: CellFunction | Quadrature | GivenTheRest
    sign: int
    columns: Ints
    """Of the result."""
    sources: Ints
    """For each of those, the function's own column."""


def _given_the_rest(structure: Structure, grouping: Grouping, states: Ints) -> GivenTheRest | None:
    if not structure.graph.store.is_whole(states).all():
        return None
    try:
        observed = factors_of(structure, grouping)[0]
        return GivenTheRest(structure.graph, structure.priors, observed, states, grouping.count)
    except NotIntegrable:
        return None


def _given_neighbours(structure: Structure, grouping: Grouping, sample: Sample) -> Iterator[_Part]:
    """A group's likelihood given the states beside its own (Li et al. 2016) is the integral of its
    observations and of the priors that read its state, over that of those priors alone."""
    for chosen in split_rows(_colours(structure, grouping)):
        observed, priors = factors_of(structure, grouping, chosen)
        own = np.isin(grouping.owner, chosen)
        latent, owner = grouping.latent[own], grouping.owner[own]
        yield from _parts_of(Marginal(sample, [*observed, *priors], latent, owner), sample, 1)
        yield from _priors_alone(sample, priors, latent, owner) if priors else ()


def _parts_of(marginal: Marginal, sample: Sample, sign: int) -> Iterator[_Part]:
    for columns, function in marginal.functions(sample):
        is_given = np.isin(marginal.column, columns)
        sources = np.searchsorted(columns, marginal.column[is_given])
        yield _Part(function, sign, marginal.groups[is_given], sources)


def _priors_alone(
    sample: Sample, priors: list[GroupedPlate], latent: Ints, owner: Ints
) -> list[_Part]:
    """Without its observations a count ranges far beyond its draws. So the sums over it are
    widened until they stop growing."""
    pilot = sample.thinned(_PILOT_DRAWS)

    def parts_with(widening: float) -> list[_Part]:
        return list(_parts_of(Marginal(sample, priors, latent, owner, widening), sample, -1))

    def logs_of(parts: list[_Part]) -> Floats:
        return np.hstack([f(np.concatenate(pilot.values(f.inputs))) for f, *_ in parts])

    parts = parts_with(1)
    if not len(wide_counts(sample.graph.store, latent)):
        return parts
    for widening in _WIDENINGS:
        wider = parts_with(widening)
        if np.allclose(logs_of(parts), logs_of(wider), rtol=0, atol=_SETTLED):
            return parts
        parts = wider
    raise NotIntegrable(latent)


class Pointwise:
    """Maps draws of its `inputs` to log likelihoods. Groups that are alike share a `column`."""

    def __init__(self, structure: Structure, grouping: Grouping, sample: Sample) -> None:
        self.grouping, self.column = grouping, np.arange(grouping.count)
        self.is_given_neighbours = False
        if grouping.chain is None:
            observed, priors = factors_of(structure, grouping)
            marginal = Marginal(sample, [*observed, *priors], grouping.latent, grouping.owner)
            self.column = marginal.column
            self._parts = [
                _Part(f, 1, own, np.arange(len(own))) for own, f in marginal.functions(sample)
            ]
        elif whole := _given_the_rest(structure, grouping, grouping.chain):
            self._parts = [_Part(whole, 1, self.column, self.column)]
        else:
            self._parts = list(_given_neighbours(structure, grouping, sample))
            self.is_given_neighbours = True
        self.width = int(self.column.max(initial=-1)) + 1
        self.inputs = distinct(join(part.function.inputs for part in self._parts))
        self._places = [places_of(part.function.inputs, self.inputs) for part in self._parts]
        rules = [part.function for part in self._parts if isinstance(part.function, Quadrature)]
        self.cost = self.width + sum(rule.cost for rule in rules)
        """Roughly the densities that it evaluates for a draw."""

    def __call__(self, values: Floats) -> Floats:
        """Of shape (draw, column)."""
        if len(self._parts) == 1 and not self.is_given_neighbours:
            return self._parts[0].function(values[:, self._places[0]])
        result = np.zeros((len(values), self.width))
        for (function, sign, columns, sources), places in zip(
            self._parts, self._places, strict=True
        ):
            result[:, columns] += sign * function(values[:, places])[:, sources]
        return result

    def batches(self, sample: Sample) -> Iterator[Floats]:
        for values in sample.batches(self.inputs):
            for part in slices(len(values), 1 + self.width, CALL_BATCH):
                yield self(values[part])
