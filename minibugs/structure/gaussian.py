"""Finds unknowns that are jointly normal given the rest, and their precision matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, const
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import NO_CELLS, Floats, Ints, Mask, join
from minibugs.algebra.inline import inline
from minibugs.algebra.nodes import Computed, Map, touching
from minibugs.algebra.ops import log
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.algebra.store import Kind, Store
from minibugs.algebra.views import nonzero_positions
from minibugs.catalog.continuous import FLAT, LOG_NORMAL, NORMAL
from minibugs.catalog.matrices import Spread
from minibugs.catalog.multivariate import MULTINORMAL, MULTINORMAL_COVARIANCE
from minibugs.graph.model import Plate
from minibugs.structure.linear import LinearForms, Products, not_linear
from minibugs.structure.target import Target

NORMAL_VECTORS = (MULTINORMAL, MULTINORMAL_COVARIANCE)


class Quadratic(NamedTuple):
    """Part of a log density: -1/2 the sum over pairs of weight * precision * r[left] * r[right]."""

    size: int
    residuals: list[tuple[Ints, Expr]]
    left: Ints
    right: Ints
    precision: Expr
    weight: Floats


class GaussianBlock(NamedTuple):
    """The log density -x'Qx / 2 + h'x, where x are some cells, or the logs of log-normal ones."""

    cells: Ints
    entries: Products
    """The lower triangle of Q, and below that a row with -h."""

    @property
    def precision(self) -> Products:
        return self.entries.take(self.entries.row < len(self.cells))

    @property
    def shift(self) -> Products:
        """The row h."""
        last = self.entries.take(self.entries.row == len(self.cells))
        return last._replace(coefficient=-last.coefficient)


def quadratic_of(plate: Plate) -> Quadratic | None:
    law, x = plate.law, plate.value()
    weight = np.ones(plate.rows) if plate.weight is None else plate.weight
    if law.truncation:
        return None
    if isinstance(x, Expr):
        if law.distribution not in (NORMAL, LOG_NORMAL):
            return None
        residual = (x if law.distribution is NORMAL else log(x)) - law.scalar(0)
        rows = np.arange(plate.rows)
        return Quadratic(plate.rows, [(rows, residual)], rows, rows, law.scalar(1), weight)
    if law.distribution not in NORMAL_VECTORS:
        return None
    spread = Spread(law.array(1), law.distribution is MULTINORMAL_COVARIANCE)
    matrix, _, scale = spread.simplified().as_precision()
    positions, rows = np.divmod(np.arange(plate.rows * x.size), plate.rows)
    residual = x.entries(rows, positions) - law.array(0).entries(rows, positions)
    pieces = [(part, value) for part, (value,) in inline(law.store, [residual], len(rows))]
    nonzero = nonzero_positions(matrix)
    entry, row = nonzero.repeat(plate.rows), np.tile(np.arange(plate.rows), len(nonzero))
    left, right = (k * plate.rows + row for k in np.divmod(entry, x.size))
    return Quadratic(
        len(rows), pieces, left, right, scale * matrix.entries(row, entry), weight[row]
    )


def normal_unknowns(target: Target, excluded: Ints = NO_CELLS) -> Ints:
    """Those with a normal, log-normal or flat prior."""
    cells = target.unknowns(
        plate
        for plate in target.priors
        if plate.distribution in (NORMAL, LOG_NORMAL, FLAT, *NORMAL_VECTORS)
        and not (plate.law.is_bounded or plate.absorbed or plate.weight is not None)
    )
    return cells[~target.store.mask(excluded)[cells]]


def is_log_normal(store: Store, cells: Ints) -> Mask:
    """Of normal unknowns, the others have no bounds."""
    return np.asarray(store.low[cells] >= 0)


def find_gaussian(
    target: Target, cells: Ints, with_descendants: bool = False
) -> tuple[Ints, list[Quadratic]]:
    """Those of the `normal_unknowns` that enter only normal means, and jointly in a linear way.

    Of two sets that multiply each other, as scores and loadings do, the larger stays.
    `with_descendants`, a cell stays only if all the unknowns below it do.
    """
    if not len(cells):
        return cells, []
    store = target.store
    quadratics, other = [], [link.cells() for term in target.terms for link in term.links]
    for plate in plates_reading(target, cells):
        if (quadratic := quadratic_of(plate)) is None:
            other += [link.cells() for link in plate.links]
            continue
        quadratics.append(quadratic)
        bounds = plate.law.values[len(plate.law.parameters) :]
        other += [cells_read([quadratic.precision])]
        other += [cells_read([b]) if isinstance(b, Expr) else b.cell_sets for b in bounds]
    residuals, flow = _residuals(quadratics), _flow_of(store, quadratics)
    member = store.mask(cells) & ~schedule(store, join(other)).upstream(store.mask(join(other)))
    while member.any():
        wrong = _in_rows_of_others(target, member, with_descendants)
        if not len(wrong := wrong if len(wrong) else _not_linear(store, flow, residuals, member)):
            break
        member &= ~flow.upstream(store.mask(wrong))
    return np.flatnonzero(member), quadratics


def plates_reading(target: Target, cells: Ints) -> list[Plate]:
    affected = target.flow.downstream(target.store.mask(cells))
    return [p for p in target.plates if touching(p.all_links, p.rows, affected).any()]


def _residuals(quadratics: Sequence[Quadratic]) -> list[Expr]:
    return [residual for quadratic in quadratics for _, residual in quadratic.residuals]


def _flow_of(store: Store, quadratics: Sequence[Quadratic]) -> Flow[Computed]:
    return schedule(store, cells_read(_residuals(quadratics)))


def _in_rows_of_others(target: Target, member: Mask, with_ancestors: bool) -> Ints:
    """The members that share a vector with another unknown, or that lie above one."""
    store, priors = target.store, target.priors
    is_other = store.of_kind(Kind.UNKNOWN) & ~member
    rows = [(plate, np.flatnonzero(is_other[plate.cells].any(axis=1))) for plate in priors]
    if with_ancestors:
        read = join(link.cells(own) for plate, own in rows for link in plate.all_links)
        named = [plate for plate in priors if (store.kind[plate.cells] != Kind.COMPUTED).all()]
        found = Flow([*target.nodes, *named], store.size).upstream(store.mask(read))
    else:
        shared = store.mask(join(plate.cells[own] for plate, own in rows))
        found = target.flow.upstream(shared)
    return np.flatnonzero(found & member)


def _not_linear(store: Store, flow: Flow[Computed], residuals: list[Expr], member: Mask) -> Ints:
    """Some members, or cells computed from them, that must go if the residuals are to be linear."""
    moving, is_log = flow.downstream(member), member & is_log_normal(store, np.arange(store.size))
    wrong, values = [], list(residuals)
    for stage in flow.stages:
        for node in stage.nodes:
            if isinstance(node, Map) and not stage.recursive:
                values.append(node.exprs[0])
            else:  # each cell of a recursion would depend on all before it
                wrong += [cells[moving[cells]] for cells in (link.cells() for link in node.links)]
    found = [not_linear(value, moving, is_log) for value in values]
    wrong += [cells for cells, _ in found]
    return join(wrong) if len(join(wrong)) else join(cells for _, cells in found)


def gaussian_block(store: Store, cells: Ints, quadratics: Sequence[Quadratic]) -> GaussianBlock:
    """With residuals r = Ax + b and their precision W, Q is A'WA and h is -A'Wb.

    It may raise `TooDense`.
    """
    forms, parts = LinearForms(store, _flow_of(store, quadratics), cells), []
    for quadratic in quadratics:
        design = Products.joined(forms.of(value, rows) for rows, value in quadratic.residuals)
        left, right, weights = quadratic.left, quadratic.right, []
        for rows, (precision,) in inline(store, [quadratic.precision], len(left)):
            weighted = precision * const(quadratic.weight[rows])
            weights.append(forms.sum_of(weighted, left[rows], right[rows]))
        parts.append(forms.quadratic(design, Products.joined(weights)))
    return GaussianBlock(cells, Products.joined(parts).summed())
