"""Turns `<-` statements into computed nodes, and `~` statements into plates."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import ZERO, Expr, as_expr, take
from minibugs.algebra.facts import REAL, TRUTH
from minibugs.algebra.indexing import Ints, Mask, join
from minibugs.algebra.ops import maximum, minimum, select
from minibugs.algebra.schedule import schedule
from minibugs.algebra.store import Kind, Store
from minibugs.algebra.views import Value, View
from minibugs.catalog.arrays import lifted
from minibugs.catalog.continuous import LOG_LIKELIHOOD
from minibugs.catalog.discrete import BERNOULLI, PICK
from minibugs.catalog.distribution import INF, Space, describe_shape, squeezed
from minibugs.catalog.functions import FUNCTIONS, LINKS
from minibugs.catalog.law import Law
from minibugs.catalog.spatial import CENTRED_FIELD, FIELDS
from minibugs.errors import ModelError
from minibugs.graph.context import located
from minibugs.graph.layout import Layout, LeftSide
from minibugs.graph.lowering import Lowering
from minibugs.graph.model import Graph, Plate
from minibugs.graph.scope import Scope
from minibugs.syntax.builder import is_free_variable
from minibugs.syntax.tree import Bounds, Call, Relation


def require_same_shape(
    relation: Relation, target: LeftSide, shape: tuple[int, ...], lengths: Ints
) -> None:
    left, right = squeezed(target.shape), squeezed(shape)
    wrong = np.flatnonzero(target.lengths != lengths)
    if left == right and not len(wrong):
        return
    shapes = [target.shape, shape]
    if left == right:
        shapes = [(int(target.lengths[wrong[0]]),), (int(lengths[wrong[0]]),)]
    name = relation.target.name
    if not right:
        hint = f"use a loop, with {name}[i] on the left"
    elif not left and not relation.stochastic:
        hint = "an array on the right may lack its subscript, or need sum() around it"
    elif not left:
        hint = f"put a range on the left, as in {name}[{', '.join(f'1:{n}' for n in right)}]"
    else:
        hint = "make the ranges on both sides the same length"
    raise ModelError(
        f"{relation.target.span.text} is {describe_shape(shapes[0])}, but the right side gives "
        f"{describe_shape(shapes[1])}",
        relation.span,
        hint,
    )


def require_known_link(relation: Relation) -> None:
    if (link := relation.link) and link.name not in LINKS:
        hint = f"subscripts go in square brackets, and the only links are {', '.join(LINKS)}"
        if link.name == "D":
            hint = "a differential equation names its time too, as in D(C[1], t) <- ..."
        raise ModelError(f"{link.name}() cannot stand on the left", link.span, hint)


def add_deterministic(layout: Layout, relation: Relation, scope: Scope) -> None:
    lowering, store = Lowering(layout.context, scope), layout.graph.store
    target = layout.target(relation, scope)
    if is_free_variable(relation):
        cells = target.cells[target.cells != ZERO]
        store.declare(cells, Kind.UNKNOWN, REAL)
        layout.context.free_variables.append(cells)
        return
    value = lowering.value(relation.value)
    if link := relation.link:
        value = lifted(FUNCTIONS[LINKS[link.name]][0].build, [value])
    if isinstance(value, View):
        require_same_shape(relation, target, value.shape, value.length.column(scope.rows))
        rows, positions = np.nonzero(target.cells != ZERO)
        cells = target.cells[rows, positions]
        if not len(cells):
            return
        value = value.entries(rows, positions)
    else:
        require_same_shape(relation, target, (), np.ones(scope.rows, int))
        cells = target.cells[:, 0]
    # A node that is also random is unknown here only when observations are being ignored.
    _assign(store, cells, value, store.kind[cells] != Kind.UNKNOWN)


def _assign(store: Store, cells: Ints, value: Expr, wanted: Mask) -> None:
    if wanted.all():
        store.assign(cells, value)
    elif wanted.any():
        store.assign(cells[wanted], take([value], np.flatnonzero(wanted))[0])


def add_stochastic(layout: Layout, prior_only: bool, relation: Relation, scope: Scope) -> None:
    """If `prior_only`, the observations are being ignored, and so is what only they tell."""
    graph, call = layout.graph, relation.value
    assert isinstance(call, Call)
    lowering, store = Lowering(layout.context, scope), graph.store
    target = layout.target(relation, scope)
    law = lowering.law(call, target.shape)
    if law.distribution.predicts_field:
        from minibugs.graph.kriging import predictive_law

        law = predictive_law(layout, law, call)
    entry, is_data = law.distribution, relation.target.name in graph.given
    if call.name == "dsum" and target.shape:
        target, law = _scalar_sums(relation, target, law, lowering)
    with located(call.span, call.name):
        shape = law.shape()
    lengths = law.array(0).length.data if shape and entry.ragged else np.array(np.prod(shape))
    require_same_shape(relation, target, shape, np.broadcast_to(lengths, law.rows))
    # Bounds on a node that is neither data nor childless are part of a prior.
    is_childless = relation.target.name in layout.context.childless
    is_observation = is_data or (is_childless and bool(relation.bounds) and _is_random(law))
    for bounds in relation.bounds:
        if bounds.kind == "I" and _means_truncation(law, bounds, lowering):
            bounds = bounds._replace(kind="T")
        if bounds.kind == "T" or not (prior_only and is_observation):
            law = bounded(law, bounds, lowering)
    if (computed := store.kind[target.cells] == Kind.COMPUTED).any():
        raise ModelError(
            f"{graph.names.element(int(target.cells[computed][0]))} is defined by both <- and ~",
            relation.target.span,
            "use two names; both are allowed only where <- transforms complete data",
        )
    censored = bool(
        law.censoring and can_be_censored(law) and (is_data or (is_childless and _is_random(law)))
    )
    plate = Plate(target.cells, shape, law, relation, observed=False, censored=censored)
    unknown = store.kind[plate.cells] == Kind.UNKNOWN
    observed = np.asarray(~unknown.any(axis=1))
    if entry.is_users_own and entry.space is Space.COUNTS and not observed.all():
        _require_only_predicted(plate, unknown[~observed], is_childless)
    if entry.function:
        _assign(store, plate.cells[:, 0], entry.function(*law.parameters), ~observed)
        if call.name == "dconstraint" and not is_data:
            words = f"{relation.target.name} is not in the data, so it constrains nothing"
            graph.note(relation.span, f"{words}; give it the value 1")
    elif entry is LOG_LIKELIHOOD:
        store.fix(plate.cells[unknown], 0.0)
        observed[:] = not prior_only
    elif entry is PICK:
        graph.plates += [_coin_behind(part) for part in plate.where(~observed)]
    else:
        gapped = ~observed & (~unknown & (plate.cells != ZERO)).any(axis=1)
        for part in (*plate.where(~observed & ~gapped), *plate.where(gapped)):
            _pin_structural_zeros(graph, part)
            graph.plates += _in_parts(graph, part)
    for part in plate.where(observed):
        exact = replace(part.law, censoring=None)
        if layout.context.fractional_counts and entry.may_be_fractional:
            exact = replace(exact, fractional=True)
        graph.plates.append(replace(part, law=exact, observed=True, censored=False))


def _require_only_predicted(plate: Plate, unknown: Mask, is_childless: bool) -> None:
    """No update knows how to move a user's vector of whole numbers."""
    if not (is_childless and unknown.all() and plate.law.can_draw):
        raise ModelError(
            f"some of {plate.relation.target.name} is unknown, which "
            f"{plate.distribution.name} does not allow",
            plate.relation.target.span,
            "a vector of whole numbers must be in the data, or be a prediction from a draw",
        )


def _in_parts(graph: Graph, plate: Plate) -> list[Plate]:
    """An unknown array whose parts are sampled one given another gets plates of those."""
    if not plate.distribution.is_sequential:
        return [plate]
    from minibugs.graph.sequential import plates_of_parts

    parts = plates_of_parts(graph, plate)
    for part in (part for part in parts if part.shape):
        _pin_structural_zeros(graph, part)
    return parts


def _scalar_sums(
    relation: Relation, target: LeftSide, law: Law, lowering: Lowering
) -> tuple[LeftSide, Law]:
    """A dsum of arrays, as one row for each element."""
    assert isinstance(relation.value, Call)
    terms = [lowering.array(argument) for argument in relation.value.arguments]
    for term in terms:
        require_same_shape(relation, target, term.shape, term.length.column(law.rows))
    cells = target.cells.reshape(-1, 1)
    lines = np.column_stack([term.cells().ravel() for term in terms])
    law = replace(law, parameters=(View.of(law.store, lines),), rows=len(cells))
    return LeftSide(cells, (), np.ones(len(cells), int)), law


def _is_random(law: Law) -> bool:
    """Whether anything that it reads depends on an unknown."""
    store, cells = law.store, join(link.cells() for link in law.links)
    return bool(
        store.of_kind(Kind.UNKNOWN)[schedule(store, cells).upstream(store.mask(cells))].any()
    )


def _means_truncation(law: Law, bounds: Bounds, lowering: Lowering) -> bool:
    """JAGS takes I(,) for T(,), and allows it only with fixed parameters.

    That gives another posterior than in WinBUGS only if a bound is random.
    """
    dialect = lowering.context.dialect
    if dialect.name == "nimble":
        return True
    if not can_be_censored(law) or _is_random(replace(law, truncation=None, censoring=None)):
        dialect.marks.add("bugs")
        return False
    if not _is_random(bounded(law, bounds, lowering)):
        return False
    dialect.record(bounds.span, dialect.name)
    return dialect.is_jags(bounds.span)


def can_be_censored(law: Law) -> bool:
    """Whether the probability of a range is known."""
    entry = law.distribution
    return not law.space.rank and entry.proper and (law.space.discrete or entry.tails is not None)


def _coin_behind(plate: Plate) -> Plate:
    """Defines the nodes of a dpick by hidden Bernoulli nodes, and gives the plate of those."""
    store, (p, first, second) = plate.law.store, map(plate.law.scalar, range(3))
    coins = store.variables(plate.rows, TRUTH)
    store.assign(plate.cells[:, 0], select(store.read(coins), first, second))
    return replace(plate, cells=coins[:, None], law=Law(BERNOULLI, (p,), store, plate.rows))


def bounded(law: Law, bounds: Bounds, lowering: Lowering) -> Law:
    ends = ((bounds.lower, -INF), (bounds.upper, INF))
    if law.space is Space.VECTOR and bounds.kind != "T":
        lower, upper = (lowering.value(end) if end else as_expr(open_end) for end, open_end in ends)
        (size,) = law.shape()
        if any(isinstance(end, View) and (end.length.data != size).any() for end in (lower, upper)):
            raise ModelError(f"the bounds must be vectors of length {size}", bounds.span)
        return replace(law, censoring=(lower, upper))
    if law.space.rank or law.distribution.function or law.distribution is PICK:
        raise ModelError(
            f"{law.distribution.name} cannot have {bounds.kind}(,) bounds", bounds.span
        )
    low, high = (
        lowering.scalar(end, "a bound") if end else as_expr(open_end) for end, open_end in ends
    )
    if bounds.kind == "T" and law.distribution.proper and not can_be_censored(law):
        hint = "add cdf <- ... to its definition"
        raise ModelError(f"T(,) needs the cdf of {law.distribution.name}", bounds.span, hint)
    if bounds.kind == "T":
        return replace(law, truncation=narrowed(law.truncation, low, high))
    return replace(law, censoring=narrowed(law.censoring, low, high))


def narrowed(bounds: tuple[Value, Value] | None, low: Expr, high: Expr) -> tuple[Expr, Expr]:
    if bounds is None:
        return low, high
    assert isinstance(bounds[0], Expr) and isinstance(bounds[1], Expr)
    return maximum(bounds[0], low), minimum(bounds[1], high)


def _pin_structural_zeros(graph: Graph, plate: Plate) -> None:
    """Fixes the elements that can only be 0, and refuses other gaps in a constrained array."""
    store, law = graph.store, plate.law
    zero = np.zeros(plate.cells.shape, bool)
    if law.space is Space.SIMPLEX and law.array(0).choice is None:
        alpha = law.array(0).cells()
        zero = (store.kind[alpha] == Kind.FIXED) & (store.low[alpha] == 0)
    elif law.space is Space.ZERO_SUM and law.distribution is not CENTRED_FIELD:
        pairs = FIELDS[law.distribution].neighbours(*law.parameters)
        zero[:] = np.bincount(np.append(pairs.first, pairs.second), minlength=pairs.areas) == 0
    given = store.kind[plate.cells] != Kind.UNKNOWN
    if law.space in (Space.SIMPLEX, Space.MATRIX, Space.ZERO_SUM) and (given & ~zero).any():
        name = graph.names.block(plate.cells[(given & ~zero).any(axis=1).argmax()])
        raise ModelError(
            f"{name} is partly given, which {law.distribution.name} does not allow",
            plate.relation.target.span,
            "give all of its elements, or none",
        )
    store.fix(plate.cells[zero & ~given], 0.0)
