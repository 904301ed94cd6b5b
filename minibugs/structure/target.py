"""The part of the joint density that the data bear on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from minibugs.algebra.expr import Expr, columns_in
from minibugs.algebra.flow import Flow, connected_labels
from minibugs.algebra.indexing import NO_CELLS, Ints, Mask, group_rows, join
from minibugs.algebra.inline import inline
from minibugs.algebra.nodes import Computed, Link, Term, touching
from minibugs.algebra.schedule import schedule
from minibugs.algebra.store import Kind, Store
from minibugs.algebra.views import View
from minibugs.catalog.continuous import NORMAL
from minibugs.graph.model import CUT, Graph, Plate


@dataclass(frozen=True, eq=False)
class Target:
    """A log density: the sum of the plates' densities and of further terms."""

    store: Store
    plates: Sequence[Plate]
    terms: Sequence[Term] = field(default_factory=tuple)

    @cached_property
    def flow(self) -> Flow[Computed]:
        """The computed nodes that it reads."""
        return schedule(self.store, self.cells_read())

    def cells_read(self) -> Ints:
        links = [link for plate in self.plates for link in plate.all_links]
        links += [link for term in self.terms for link in term.links]
        return join(link.cells() for link in links)

    @property
    def nodes(self) -> list[Computed]:
        return [node for stage in self.flow.stages for node in stage.nodes]

    @property
    def priors(self) -> list[Plate]:
        """The plates that have unknowns."""
        return [plate for plate in self.plates if not plate.observed]

    def unknowns(self, plates: Iterable[Plate] | None = None) -> Ints:
        cells = join(plate.cells for plate in (self.priors if plates is None else plates))
        return np.compress(self.store.kind[cells] == Kind.UNKNOWN, cells)

    def read_by_nodes(self) -> Mask:
        return self.store.mask(join(link.cells() for node in self.nodes for link in node.links))

    def read_indirectly(self) -> Mask:
        """The cells that are read other than by the law of a plate."""
        read = self.read_by_nodes()
        read[join(link.cells() for term in self.terms for link in term.links)] = True
        return read

    def on(self, store: Store) -> Target:
        return Target(store, [plate.on(store) for plate in self.plates], self.terms)

    def split(self, cells: Ints) -> tuple[Target, Target]:
        """The rows that depend on the cells, and the rest."""
        flow = self.flow
        marked = flow.downstream(self.store.mask(cells))
        plates = [(plate, touching(plate.all_links, plate.rows, marked)) for plate in self.plates]
        terms = [(term, touching(term.links, term.rows, marked)) for term in self.terms]
        inside, outside = (
            Target(
                self.store,
                [part for plate, hit in plates for part in plate.where(hit == side)],
                [part for term, hit in terms for part in term.where(hit == side)],
            )
            for side in (True, False)
        )
        return inside, outside

    def all_terms(self) -> list[Term]:
        return [*(term for plate in self.plates for term in terms_of(plate)), *self.terms]

    def components(self) -> Ints:
        """For each cell, a label that it shares with all that are not independent of it."""
        store = self.store
        moving = np.isin(store.kind[: store.size], (Kind.UNKNOWN, Kind.COMPUTED))
        groups = [(len(node.targets), [Link(node.targets), *node.links]) for node in self.nodes]
        groups += [(plate.rows, plate.all_links) for plate in self.plates]
        groups += [(term.rows, term.links) for term in self.terms]
        ends: list[Ints] = []
        count, other_ends = store.size, []
        for rows, links in groups:
            first_row, count = count, count + rows
            for cell_sets, which in links:
                cell_set, slot = np.nonzero(moving[cell_sets])
                if which is not None:  # a shared cell set is a vertex, if some row uses it
                    live = np.bincount(cell_set, minlength=len(cell_sets)) > 0
                    used = np.bincount(which, minlength=len(cell_sets))[cell_set] > 0
                    cell_set, slot, readers = (
                        cell_set[used],
                        slot[used],
                        np.flatnonzero(live[which]),
                    )
                    ends.append(first_row + readers)
                    other_ends.append(count + which[readers])
                ends.append(cell_sets[cell_set, slot])
                other_ends.append(cell_set + (first_row if which is None else count))
                count += 0 if which is None else len(cell_sets)
        return connected_labels(count, join(ends), join(other_ends))[: store.size]


def has_parents(plate: Plate) -> bool:
    """Whether its law reads anything but fixed cells."""
    kind = plate.law.store.kind
    return any((kind[link.cells()] != Kind.FIXED).any() for link in plate.links)


def inlined_terms(store: Store, term: Term) -> list[Term]:
    return [Term(len(rows), value) for rows, (value,) in inline(store, [term.value], term.rows)]


def terms_of(plate: Plate) -> list[Term]:
    return inlined_terms(plate.law.store, Term(plate.rows, plate.weighted(plate.log_density())))


def informed(graph: Graph, wanted: Ints = NO_CELLS) -> Mask:
    """The cells that cannot simply be drawn forward: the evidence and all that it depends on.

    So are those that the wanted cells need, and whose distributions have no way to draw.
    """
    flow, store = graph.flow(), graph.store
    seeds = [link.cells() for p in graph.plates if p.is_evidence for link in p.all_links]
    if len(wanted):
        undrawable = join(p.cells for p in graph.unknown_plates if not p.law.can_draw)
        seeds.append(undrawable[flow.upstream(store.mask(wanted))[undrawable]])
    return flow.upstream(store.mask(join([*seeds, graph.mutual])))


def target_of(graph: Graph, informed_cells: Mask) -> Target:
    """The observed plates, with equal rows merged, and the unknowns that they inform."""
    plates: list[Plate] = []
    for plate in graph.plates:
        if plate.observed:
            plates.append(_pooled(merge_equal_rows(plate)))
        elif plate.distribution is not CUT:
            plates += plate.where(np.asarray(informed_cells[plate.targets[:, 0]]))
    return Target(graph.store, plates)


def _row_keys(plate: Plate) -> list[np.ndarray]:
    """Columns that are equal in rows with the same law."""
    law = plate.law
    keys = [value.shared().which for value in law.values if isinstance(value, View)]
    if columns_in(law.scalars()):
        keys.append(law.store.group_equal_rows(law.scalars(), plate.rows)[1])
    return keys


def merge_equal_rows(plate: Plate) -> Plate:
    """An observed plate with one row, and a weight, for each set of equal rows."""
    store, cells = plate.law.store, plate.cells
    fixed = (store.kind[cells] == Kind.FIXED).all()
    values = store.low[cells] if fixed else cells
    first, group = group_rows([*_row_keys(plate), *values.T], plate.rows)
    if len(first) > 0.9 * plate.rows:
        return plate
    return replace(plate.take(first), weight=np.bincount(group, plate.weight).astype(np.float64))


def _pooled(plate: Plate) -> Plate:
    """Normal observations with one law count only by their mean and spread, as two points do."""
    value = plate.value()
    if plate.distribution is not NORMAL or plate.law.is_bounded or not isinstance(value, Expr):
        return plate
    first, group = group_rows(_row_keys(plate), plate.rows)
    if not value.is_constant or 8 * len(first) > plate.rows:
        return plate
    x, weight = (
        value.column(plate.rows),
        np.ones(plate.rows) if plate.weight is None else plate.weight,
    )
    count = np.bincount(group, weight)
    mean = np.bincount(group, weight * x) / count
    spread = np.sqrt(np.bincount(group, weight * (x - mean[group]) ** 2) / count)
    points = plate.law.store.constant(np.concatenate([mean - spread, mean + spread]))
    return replace(
        plate.take(np.tile(first, 2)), cells=points[:, None], weight=np.tile(count / 2, 2)
    )
