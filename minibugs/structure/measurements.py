"""What normal observations say of the effects that they measure, for any values of the parameters.

A latent state that is seen with error is as narrow as that error's sd, which is unknown.
Coordinates that follow it leave no funnel as it goes to 0.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import linear_form
from minibugs.algebra.expr import ZERO, Expr, Plane, const, reads_in, substitute
from minibugs.algebra.indexing import Ints, Mask, join
from minibugs.algebra.inline import inline
from minibugs.algebra.schedule import cells_read
from minibugs.algebra.views import reduce_groups
from minibugs.catalog.continuous import LOG_NORMAL
from minibugs.graph.model import Plate
from minibugs.structure.gaussian import quadratic_of
from minibugs.structure.target import Target, has_parents

_MANY = 30
"""So many unknowns with fixed priors in one statement are standardised effects, not parameters."""


def _has_effects(plate: Plate) -> bool:
    return has_parents(plate) or plate.rows >= _MANY


class _Rows(NamedTuple):
    """For some observations: the effect that each measures, and cells with what it adds."""

    effects: Ints
    precisions: Ints
    pulls: Ints


class Measurements:
    """The normal likelihood of each effect, from the observations whose mean is linear in it.

    An observation counts only if it reads one effect and no other, so that the coordinates of an
    effect never depend on its own value.
    """

    def __init__(self, target: Target, moving: Mask) -> None:
        """Observations count only if they also read some other cell that is `moving`."""
        self.store = store = target.store
        names = {plate.relation.target.name for plate in target.priors if _has_effects(plate)}
        plates = [plate for plate in target.priors if plate.relation.target.name in names]
        self._is_effect = store.mask(target.unknowns(plates))
        self._below_effects, self._moving = target.flow.downstream(self._is_effect), moving
        self._planes = np.where(
            store.mask(target.unknowns(p for p in plates if p.distribution is LOG_NORMAL)),
            Plane.LOG,
            Plane.VALUE,
        )
        found = [rows for plate in target.plates if plate.observed for rows in self._rows_of(plate)]
        self._found = _Rows._make(join(each[k] for each in found) for k in range(3))

    def _rows_of(self, plate: Plate) -> Iterator[_Rows]:
        if plate.shape or plate.law.is_bounded or not (quadratic := quadratic_of(plate)):
            return
        ((_, whole_residual),) = quadratic.residuals
        exprs = [whole_residual, quadratic.precision * const(quadratic.weight)]
        for rows, (residual, precision) in inline(self.store, exprs, plate.rows):
            reads = [each for each in reads_in([residual]) if self._below_effects[each.data].any()]
            if len(reads) != 1 or self._below_effects[cells_read([precision])].any():
                continue
            (read,) = reads
            if read.op != "ref" or not self._is_effect[read.data].all():
                continue
            effect = read.in_plane(Plane.VALUE)
            form = linear_form(substitute([residual], {read: effect})[0], {effect}.__contains__)
            if not form or (self._planes[read.data] != read.plane).any():
                continue
            slope = form.slopes[effect]
            if self._moving[cells_read([slope, form.offset, precision])].any():
                added = precision * slope * slope, -precision * slope * form.offset
                yield _Rows(
                    read.column(len(rows)), *(self.store.define(each, len(rows)) for each in added)
                )

    def cover(self, cells: Ints) -> bool:
        """Whether any of these cells is measured."""
        return bool(np.isin(cells, self._found.effects).any())

    def of(self, cells: Ints) -> tuple[Expr, Expr]:
        """The precision of each cell's likelihood, and that times its centre."""
        place = np.full(self.store.size, -1)
        place[cells] = np.arange(len(cells))
        owners = place[self._found.effects]
        rows = np.flatnonzero(owners >= 0)
        rows = rows[np.argsort(owners[rows], kind="stable")]
        measured, counts = np.unique(owners[rows], return_counts=True)
        totals = np.full((2, len(cells)), ZERO)
        for total, parts in zip(totals, self._found[1:], strict=True):
            total[measured] = reduce_groups(self.store, "add", parts[rows], counts)
        return self.store.read(totals[0]), self.store.read(totals[1])
