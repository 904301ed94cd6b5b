"""The units of prediction of a fit, and the log likelihood of each."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import TypeVar

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, Mask, distinct, group_rows, split_rows
from minibugs.assessment.grouping import SMALL_GROUP, Grouping, Structure, numbered
from minibugs.assessment.marginal import NotIntegrable
from minibugs.assessment.pointwise import Pointwise
from minibugs.assessment.sample import Sample
from minibugs.graph.model import Graph, Names
from minibugs.graph.naming import arrays_of, same_cells
from minibugs.results.criteria import Unit

Ungiven = Callable[[Collection[str]], Graph | None]
"""Builds the model as it would be with no data for some arrays, if it can be."""

T = TypeVar("T")


def integrating(names: Names, attempt: Callable[[list[str]], T]) -> tuple[T, list[str]]:
    """Tries again without each array that cannot be integrated out, and also gives those."""
    barred: list[str] = []
    while True:
        try:
            return attempt(barred), barred
        except NotIntegrable as failure:
            before = len(barred)
            barred += arrays_of(names, failure.cells)
            if len(barred) == before:
                return attempt([*barred, ""]), barred


def array_sets(names: Names, nodes: Ints, unit: Ints) -> tuple[list[str], Ints]:
    """The sets of arrays that units are made of, such as "y" or "w, y", and that of each unit."""
    arrays = np.unique(names.array_numbers(nodes), return_inverse=True)[1]
    count, titles = int(unit.max(initial=-1)) + 1, np.array(arrays_of(names, nodes))
    holds = np.zeros((len(titles), count), bool)
    holds[arrays, unit] = True
    first, which = group_rows(holds.astype(np.int8), count)
    return [", ".join(titles[holds[:, k]]) for k in first], which


class Units:
    """What is left out, one at a time, to judge a model's predictions.

    Units whose likelihoods are the same function share a `column` of the `batches`.
    """

    def __init__(
        self, sample: Sample, kind: Unit, ungiven: Ungiven, given: Ints | None = None
    ) -> None:
        """`given` has the unit of each observation, if that is not left to the model."""
        self.graph, self.kind = sample.graph, kind
        self.structure = structure = Structure(sample.graph)
        self.nodes, largest = structure.nodes, np.inf if kind == "group" else SMALL_GROUP

        def attempt(barred: list[str]) -> tuple[Pointwise, Ints]:
            if kind == "conditional":
                grouping, unit = structure.conditional(), given
            else:
                grouping, unit = structure.for_prediction(barred, largest, given), given
                if (
                    unit is None
                    and (whole := self._with_known_states(grouping, ungiven)) is not None
                ):
                    grouping, unit = structure.for_prediction(barred, largest, whole), whole
            return Pointwise(structure, grouping, sample), grouping.group if unit is None else unit

        (self.pointwise, unit), self.barred = integrating(self.graph.names, attempt)
        self.grouping, self.unit = self.pointwise.grouping, numbered(unit)
        self.count = int(self.unit.max(initial=-1)) + 1
        self.column, self._sums = self.pointwise.column, None
        if self.count < self.grouping.count:
            from scipy.sparse import csr_array

            first = np.unique(self.grouping.group, return_index=True)[1]
            entries = np.ones(len(first)), (self.unit[first], self.pointwise.column)
            self.column, self._sums = np.arange(self.count), csr_array(entries)
        self.copies = np.bincount(self.column)

    def _with_known_states(self, grouping: Grouping, ungiven: Ungiven) -> Ints | None:
        """The units, if the data give some of the states that groups share, as they may for the
        sites where a species was seen. Those states are then in the groups that they would link."""
        names, latent = self.graph.names, grouping.latent
        states = set(arrays_of(names, latent[self.graph.store.is_whole(latent)]))
        states &= set(arrays_of(names, self.nodes))
        if grouping.count == len(self.nodes) or not states or not (other := ungiven(states)):
            return None
        theirs = Structure(other).for_prediction(())
        unit_of = np.full(other.store.size, -1)
        unit_of[theirs.nodes], unit_of[theirs.latent] = theirs.group, theirs.owner
        unit = unit_of[same_cells(names, self.nodes, other.names)]
        return None if theirs.is_chained else np.where(unit < 0, theirs.count + self.nodes, unit)

    @cached_property
    def firsts(self) -> Ints:
        """The first cell of each unit."""
        return self.nodes[np.unique(self.unit, return_index=True)[1]]

    def batches(self, sample: Sample) -> Iterator[Floats]:
        """Arrays of shape (draw, column)."""
        for rows in self.pointwise.batches(sample):
            yield rows if self._sums is None else np.asarray(self._sums @ rows.T).T

    def values(self, sample: Sample) -> Floats:
        """Of shape (chain, draw, unit)."""
        return sample.stacked((rows[:, self.column] for rows in self.batches(sample)), self.count)

    def names(self, wanted: Mask) -> list[str]:
        """Such as `y[3]` or `y[3,1:4]`."""
        names, own = self.graph.names, wanted[self.unit]
        if self.count == len(self.nodes):
            return names.elements(self.nodes[own])
        return [names.listing(self.nodes[own][rows]) for rows in split_rows(self.unit[own])]

    @property
    def integrated(self) -> list[str]:
        return arrays_of(self.graph.names, self.grouping.latent)

    def description(self) -> str:
        names, latent = self.graph.names, self.grouping.latent
        arrays = ", ".join(arrays_of(names, self.nodes))
        what = "observations" if self.count == len(self.nodes) else "groups of observations"
        parts = [f"each of {self.count:,} {what} of {arrays}"]
        is_discrete = self.graph.store.is_whole(latent)
        for cells, verb in ((latent[is_discrete], "summed"), (latent[~is_discrete], "integrated")):
            if len(cells):
                parts.append(f"with {', '.join(arrays_of(names, cells)) or 'its state'} {verb} out")
        if self.grouping.is_chained:
            is_local = self.pointwise.is_given_neighbours
            parts[-1] += " given its neighbours" if is_local else ", given the other observations"
        held = distinct(self.structure.effects_beside(self.grouping))
        if others := [name for name in arrays_of(names, held) if name not in self.integrated]:
            parts.append(f"conditional on {', '.join(others)}")
        return ", ".join(parts)
