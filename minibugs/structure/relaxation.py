"""Large counts as real numbers, under the smooth density that the gamma function gives them.

A density is built in the knowledge that counts are whole, and so holds no test of that. The same
expression therefore serves for both.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import Expr, columns_in, rebuild
from minibugs.algebra.facts import REAL, TRUTH
from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.nodes import Map, Term, touching
from minibugs.algebra.ops import floor, maximum, select
from minibugs.algebra.schedule import cells_read
from minibugs.algebra.store import Kind
from minibugs.catalog.continuous import FLAT
from minibugs.catalog.discrete import CATEGORICAL
from minibugs.catalog.law import Law
from minibugs.graph.forward import redefine
from minibugs.graph.model import Plate
from minibugs.structure.coordinates import Chart, Transform, unconstrain
from minibugs.structure.renaming import Renaming
from minibugs.structure.smoothness import in_step_functions, in_subscripts, is_rounding
from minibugs.structure.target import Target

_FEWEST_STATES = 30
"""A count with fewer is cheap to enumerate, and is not near enough to continuous."""
_SMALL = 10
"""Counts whose observed children average less are seldom far from zero themselves."""
_GENTLE = 1.5
"""Weights of a dcat that change by no larger factor make steps that a trajectory can climb."""


def large_counts(target: Target) -> Ints:
    """The discrete unknowns that may be large, and whose density is smooth."""
    store, found = target.store, []
    for plate in target.priors:
        if plate.law.space.discrete and _has_gentle_prior(plate):
            cells = target.unknowns([plate])
            found.append(cells[store.states(cells) >= _FEWEST_STATES])
    if not len(cells := join(found)):
        return cells
    cells = np.setdiff1d(
        cells, join([in_step_functions(target, but_roundings=True), in_subscripts(target)])
    )
    arrays = {plate.relation.target.name: list[Plate]() for plate in target.priors}
    for plate in target.priors:
        arrays[plate.relation.target.name].append(plate)
    groups = (np.intersect1d(target.unknowns(plates), cells) for plates in arrays.values())
    return join(each for each in groups if len(each) and not _seem_small(target, each))


def _has_gentle_prior(plate: Plate) -> bool:
    if plate.distribution is not CATEGORICAL:
        return True
    weights = plate.law.array(0)
    if not weights.is_fixed:
        return False
    for line in plate.law.store.low[weights.cell_sets[:, 0]]:
        line = np.trim_zeros(line)
        if ((line[1:] > _GENTLE * line[:-1]) | (line[:-1] > _GENTLE * line[1:])).any():
            return False
    return True


def _seem_small(target: Target, cells: Ints) -> bool:
    store = target.store
    moved = target.flow.downstream(store.mask(cells))
    observed = (plate for plate in target.plates if plate.observed)
    children = join(p.cells[touching(p.links, p.rows, moved)] for p in observed)
    are_counts = (store.kind[children] == Kind.FIXED) & store.is_whole(children)
    return bool(len(children) and are_counts.all() and np.abs(store.low[children]).mean() < _SMALL)


class _OptionalRounding(Renaming):
    """Copies whatever rounds some cells, so that it does not round while a flag is set."""

    def __init__(self, target: Target, cells: Ints, flag: Ints) -> None:
        self._cells, self._flag = cells, target.store.read(flag)
        super().__init__(target.store, target.flow, cells, cells)

    def exprs(self, exprs: Sequence[Expr]) -> list[Expr]:
        return rebuild(super().exprs(exprs), self._optional)

    def _optional(self, part: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if not is_rounding(part) or not np.isin(cells_read(args), self._cells).any():
            return None
        cells = self.store.allocate(max(map(len, columns_in(args)), default=1))
        value = select(self._flag > 0, maximum(args[0] - 0.5, part.facts.low), floor(args[0]))
        self.store.add(Map(cells, (value,), stored=True), part.facts)
        return self.store.read(cells)


class Relaxation:
    """Coordinates for counts. Each is either relaxed, so that it may be any real number within
    its bounds, or held at its value, and then its coordinate is a standard normal that nothing
    reads. So one compiled density serves whichever counts turn out to be large."""

    def __init__(self, target: Target, plates: Sequence[Plate], rounded: Ints) -> None:
        """The `rounded` continuous unknowns stand for counts, as does x in `N[1] <- round(x)`."""
        self.store = store = target.store
        self.plates, self.is_smooth = plates, store.variables(1, TRUTH)
        """While it is set, `target` does not round those."""
        if len(rounded):
            target = _OptionalRounding(target, rounded, self.is_smooth).target(target)
        self.target = target
        self.cells = np.sort(join(plate.cells for plate in plates))
        self.is_relaxed = store.variables(len(self.cells), TRUTH)
        self.noise = store.variables(len(self.cells), REAL)
        """The coordinates of those that are held."""
        self._held = store.like(self.cells)
        redefine(store, Map(self._held, (store.read(self.cells),), stored=True))

    def chart(
        self, target: Target, priors: Sequence[Plate], relative: bool, jacobian: bool
    ) -> Chart:
        """As `unconstrain` gives it, for priors among which are the counts'."""
        continuous = [plate for plate in priors if not plate.law.space.discrete]
        flat = Law(FLAT, (), self.store, len(self.cells))
        real = replace(self.plates[0], cells=self.cells[:, None], law=flat, absorbed=True)
        chart = unconstrain(target, [*continuous, real], relative, jacobian)
        transforms, terms, renaming = [], list(chart.target.terms), chart.renaming
        for each in chart.transforms:
            if np.isin(each.cells, self.cells).all():
                before = [renaming.term(term).value for term in each.jacobian]
                each = self._optional(each)
                terms = [term for term in terms if all(term.value is not old for old in before)]
                terms += map(renaming.term, each.jacobian)
                image = renaming.cells(each.cells), tuple(renaming.exprs(each.forward.exprs))
                redefine(self.store, Map(*image, stored=True))
            transforms.append(each)
        return Chart(transforms, Target(self.store, chart.target.plates, terms), renaming)

    def _optional(self, relaxed: Transform) -> Transform:
        store, rows, places = (
            self.store,
            len(relaxed.cells),
            np.searchsorted(self.cells, relaxed.cells),
        )
        is_relaxed = store.read(self.is_relaxed[places]) > 0
        held, noise = store.read(self._held[places]), store.read(self.noise[places])
        (jacobian,), z = relaxed.jacobian, store.read(relaxed.coordinates)
        return replace(
            relaxed,
            forward=Map(relaxed.cells, (select(is_relaxed, relaxed.forward.exprs[0], held),)),
            jacobian=[Term(rows, select(is_relaxed, jacobian.value, -0.5 * z * z))],
            inverse=store.define(select(is_relaxed, store.read(relaxed.inverse), noise), rows),
            is_relative=True,
        )
