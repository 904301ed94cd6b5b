"""`spatial.pred` and `spatial.unipred`: the normal law of a field at new sites, given the rest."""

from __future__ import annotations

import operator
from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import ZERO, Expr
from minibugs.algebra.indexing import Floats, Ints, group_rows
from minibugs.algebra.routines import CHOLESKY, FORWARD_SOLVE
from minibugs.algebra.store import Kind
from minibugs.algebra.views import Split, View, as_view, concatenate, elementwise, reduce_groups
from minibugs.catalog.continuous import NORMAL
from minibugs.catalog.distribution import Mismatch, require_shape
from minibugs.catalog.geostatistics import GEOMETRIES, NUGGET, Covariance, distances_between
from minibugs.catalog.law import Law
from minibugs.catalog.matrices import square_product
from minibugs.catalog.multivariate import MULTINORMAL_COVARIANCE, difference
from minibugs.errors import ModelError
from minibugs.graph.context import located
from minibugs.graph.layout import Layout
from minibugs.graph.lookup import distribution_of
from minibugs.graph.lowering import Lowering
from minibugs.graph.scope import Scope
from minibugs.syntax.tree import Call, Relation


def predictive_law(layout: Layout, written: Law, call: Call) -> Law:
    """The rows that are left together all predict at the same sites."""
    field, row = _field_of(layout, written.array(-1), call)
    with located(call.span, call.name):
        sites = _new_sites(written, GEOMETRIES[field.distribution].axes, field.distribution.name)
        predict = _jointly if written.space.rank else _site_by_site
        return predict(written, field, row, sites)


def _field_of(layout: Layout, values: View, call: Call) -> tuple[Law, Ints]:
    """The law that defines these values, as it is written, and which of its rows each one is."""
    graph, first = layout.graph, values.cell_sets[:, 0, 0]

    def lowered(relation: Relation, scope: Scope) -> tuple[Ints, Law]:
        assert isinstance(relation.value, Call)
        target = layout.target(relation, scope)
        entry, ordered = distribution_of(relation.value, layout.context)
        law = Lowering(layout.context, scope).law_as_written(entry, ordered, target.shape)
        if entry in GEOMETRIES:
            with located(ordered.span, ordered.name):
                _covariance(law, np.arange(law.rows))  # which splits the rows whose sites differ
        return target.cells, law

    parts = [
        (cells, law)
        for relation, defined in graph.definitions
        if relation.stochastic and np.isin(first, defined).any()
        for cells, law in layout.each_part(lowered, relation)
        if law.distribution in GEOMETRIES and cells.shape[1] == values.size
    ]
    part, row = np.full((2, graph.store.size), -1)
    for k, (cells, _) in enumerate(parts):
        part[cells[:, 0]], row[cells[:, 0]] = k, np.arange(len(cells))
    if (part[first] != part[first[0]]).any():
        raise Split(part[first][values.which])
    if part[first[0]] >= 0 and values.choice is None:
        cells, law = parts[part[first[0]]]
        if np.array_equal(cells[row[first]], values.cell_sets[:, 0]):
            return law, row[first][values.which]
    span, names = call.arguments[-1].span, [entry.name for entry in GEOMETRIES]
    raise ModelError(
        f"{call.name} needs a whole field, and {span.text} is none",
        span,
        f"give all of a vector that {', '.join(names[:-1])} or {names[-1]} defines",
    )


def _new_sites(written: Law, axes: int, field_name: str) -> Floats:
    """Of shape (row, site, axis)."""
    store = written.store
    mean, *coordinates = (as_view(store, x, written.rows) for x in written.parameters[:-1])
    if len(coordinates) != axes:
        right = "line" if axes == 1 else "spatial"
        raise Mismatch(
            f"the field is from {field_name}, which needs {right}.pred or {right}.unipred"
        )
    for view in coordinates:
        require_shape("the coordinates, like mu,", view, (mean.size,))
    cells = np.stack([view.cells() for view in coordinates], axis=2)
    if (store.kind[cells] != Kind.FIXED).any() or not np.isfinite(store.low[cells]).all():
        raise Mismatch("the coordinates must be finite numbers that the data fix")
    return np.asarray(store.low[cells])


def _require_alike(sites: Floats, owner: Ints) -> None:
    """Splits the rows unless all their owners have the same sites."""
    patterns, pattern = np.unique(sites, axis=0, return_inverse=True)
    if len(patterns) > 1:
        raise Split(pattern.ravel()[owner])


def _covariance(field: Law, rows: Ints) -> Covariance:
    return GEOMETRIES[field.distribution].covariance(*field.take(rows).parameters)


def _whitened(field: Covariance, values: View, sites: Floats) -> tuple[View, View]:
    """With the field's covariance LL', inverse(L) times its covariances with the new sites, and
    what its values add to the mean at those."""
    size, count = len(field.sites), len(sites)
    factor = field.among(field.sites).apply(CHOLESKY, (size, size))
    crossed = field.at(distances_between(field.sites, sites))
    solved = factor.apply(FORWARD_SOLVE, (size, count), crossed)
    residuals = factor.apply(FORWARD_SOLVE, (size,), difference(values, field.mean))
    return solved, _column_products(solved, residuals.select(np.indices((size, count))[0]))


def _column_products(a: View, b: View) -> View:
    """The inner product of each column of one matrix with the same column of another."""
    (size, count), terms = a.shape, elementwise(operator.mul, a.transposed(), b.transposed())
    sums = reduce_groups(
        a.store, "add", terms.cell_sets.ravel(), np.full(len(terms.cell_sets) * count, size)
    )
    return replace(terms, cell_sets=sums.reshape(-1, 1, count), shape=(count,))


def _cross_product(matrix: View) -> View:
    """Its transpose times itself. Zeros make it square, for the routine that multiplies fast."""
    (size, count), side = matrix.shape, max(matrix.shape)
    places = np.full((side, side), matrix.size)
    places[:size, :count] = np.arange(matrix.size).reshape(size, count)
    zero = View.of(matrix.store, np.array([ZERO]), matrix.rows)
    padded, (i, j) = concatenate([matrix, zero]).select(places), np.indices((count, count))
    product = square_product(padded.transposed(), padded)
    return product.select(np.maximum(i, j) * side + np.minimum(i, j))


def _jointly(written: Law, field: Law, row: Ints, sites: Floats) -> Law:
    _require_alike(sites, np.arange(written.rows))
    covariance = _covariance(field, row)
    solved, shift = _whitened(covariance, written.array(-1), sites[0])
    mean = elementwise(operator.add, written.array(0), shift)
    spread = difference(covariance.among(sites[0]), _cross_product(solved))
    return replace(written, distribution=MULTINORMAL_COVARIANCE, parameters=(mean, spread))


def _site_by_site(written: Law, field: Law, row: Ints, sites: Floats) -> Law:
    """The rows that predict from one field share its factor, and are solved for together."""
    first, owner = group_rows([row], written.rows)
    if np.ptp(counts := np.bincount(owner)):
        raise Split(counts[owner])
    table, place = np.argsort(owner, kind="stable").reshape(len(first), -1), np.empty_like(owner)
    place[table] = np.arange(table.shape[1])
    _require_alike(sites[table, 0], owner)
    covariance = _covariance(field, row[first])
    solved, shift = _whitened(covariance, written.array(-1).take(first), sites[table[0], 0])

    def precision(explained: Expr, tau: Expr) -> Expr:
        return 1 / ((1 + NUGGET) / tau - explained)

    precisions = elementwise(precision, _column_products(solved, solved), covariance.tau)
    parameters = written.scalar(0) + shift.entries(owner, place), precisions.entries(owner, place)
    return replace(written, distribution=NORMAL, parameters=parameters)
