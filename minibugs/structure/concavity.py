"""Whether a posterior's structure proves that it has one mode."""

from __future__ import annotations

from enum import Enum, auto

import numpy as np

from minibugs.algebra.calculus import depending_on, linear_form
from minibugs.algebra.expr import OPS, Expr, as_expr, postorder
from minibugs.algebra.indexing import Ints, Mask, join
from minibugs.algebra.nodes import Link, Map, links_of, touching
from minibugs.algebra.schedule import cells_read
from minibugs.algebra.views import Value, View
from minibugs.graph.model import Plate
from minibugs.structure.target import Target

_UNEVEN = ("sin", "cos", "tan", "abs")
"""Functions that rise and fall."""


class Concavity(Enum):
    EVERYWHERE = auto()
    """The log density is concave, so it has one mode."""
    GIVEN_SCALES = auto()
    """It is concave for fixed scales, as in a multilevel GLM. Only a conflict between the prior
    and the data can then make two modes, one with a small scale and one with a large one."""
    UNKNOWN = auto()


def concavity_of(target: Target) -> Concavity:
    if any(
        plate.law.space.discrete for plate in target.priors if not _is_censored_leaf(target, plate)
    ):
        return Concavity.UNKNOWN
    unknowns = target.unknowns()
    if _is_concave(target, unknowns):
        return Concavity.EVERYWHERE
    scales = scales_of(target)
    if len(scales) and _is_concave(target, np.setdiff1d(unknowns, scales)):
        return Concavity.GIVEN_SCALES
    return Concavity.UNKNOWN


def _is_censored_leaf(target: Target, plate: Plate) -> bool:
    read = target.store.mask(join(link.cells() for each in target.plates for link in each.links))
    return plate.censored and not target.flow.upstream(read)[plate.cells].any()


def _links(value: Value, rows: int) -> list[Link]:
    return value.links if isinstance(value, View) else links_of([value], rows)


def scales_of(target: Target) -> Ints:
    """The unknowns that enter only as factors: of precisions, rates, shapes and probabilities, or
    of unbounded unknowns in a linear predictor, as the sd of non-centred effects does."""
    store, unknowns = target.store, target.unknowns()
    is_unbounded = target.flow.downstream(store.mask(unknowns[store.low[unknowns] < 0]))
    other: list[Ints] = []
    for plate in target.plates:
        law = plate.law
        for k, value in enumerate(law.values):
            is_bound = k >= len(law.parameters)
            is_location = is_bound or law.distribution.parameters[k].is_location
            if isinstance(value, View):
                other += [link.cells() for link in value.links if is_location]
            elif k == law.distribution.log_concave.position:
                other.append(_not_factors_of_predictor(plate, value, is_unbounded, is_location))
            else:
                other.append(cells_read([value]) if is_location else _not_scales(value))
    other += [_not_factors(node.exprs[0]) for node in target.nodes if isinstance(node, Map)]
    return np.asarray(unknowns[~target.flow.upstream(store.mask(join(other)))[unknowns]])


def _not_factors_of_predictor(
    plate: Plate, value: Expr, is_unbounded: Mask, is_location: bool
) -> Ints:
    for link in plate.distribution.log_concave.links:
        predictor = _predictor(value, link, is_unbounded)
        if predictor is None:
            continue
        form = linear_form(predictor, lambda read: bool(is_unbounded[read.data].any()))
        if form and form.slopes:
            terms = cells_read([form.offset, *form.slopes])
            return join([terms, *map(_not_factors, [*form.slopes.values(), *_beside(value, link)])])
    return cells_read([value]) if is_location else _not_scales(value)


def _beside(value: Expr, link: str) -> list[Expr]:
    """The other factors of a mean whose link is the log, such as an exposure or a frailty."""
    if link != "exp" or value.op == "exp":
        return []
    is_product = value.op in ("mul", "times", "div")
    return [each for arg in value.args for each in _beside(arg, link)] if is_product else [value]


def _not_scales(value: Expr) -> Ints:
    """Of a precision, rate or shape, whose log may also be a linear predictor."""
    if value.op in ("mul", "times", "div"):
        return join(map(_not_scales, value.args))
    is_log_linear = value.op == "exp" and linear_form(value.args[0], lambda _: True)
    return cells_read([]) if is_log_linear else _not_factors(value)


def _not_factors(value: Expr) -> Ints:
    """The cells that are mixed up with columns of data, pass through an uneven function, or form a
    mixture."""
    if value.op in ("mul", "times", "div", "neg"):
        return join(map(_not_factors, value.args))
    parts = postorder([value])
    has_data = any(part.is_constant and part.varies for part in parts) and value.op != "pick"
    is_uneven = any(part.op in _UNEVEN or (part.op in OPS and OPS[part.op].jumps) for part in parts)
    return cells_read([value] if has_data or is_uneven or any(map(_is_mixture, parts)) else [])


def _is_mixture(value: Expr) -> bool:
    """Whether it is a sum of weights times components, which can trade places."""

    def has_product(term: Expr) -> bool:
        products = (part.args for part in postorder([term]) if part.op in ("mul", "times"))
        return any(a is not b and not (a.is_constant or b.is_constant) for a, b in products)

    return value.op == "add" and all(map(has_product, value.args))


def _is_concave(target: Target, cells: Ints) -> bool:
    """In these cells, with any others held."""
    store = target.store
    moving = target.flow.downstream(store.mask(cells))
    for node in target.nodes:
        if moving[node.targets].any() and not (
            isinstance(node, Map) and _is_linear(node.exprs[0], moving)
        ):
            return False
    return all(_is_concave_plate(plate, moving) for plate in target.plates)


def _is_linear(value: Expr, moving: Mask) -> bool:
    return linear_form(value, lambda read: bool(moving[read.data].any())) is not None


def _is_concave_plate(plate: Plate, moving: Mask) -> bool:
    law, fact = plate.law, plate.distribution.log_concave
    read = [
        k
        for k, value in enumerate(law.values)
        if touching(_links(value, plate.rows), plate.rows, moving).any()
    ]
    if moving[plate.cells].any() and not (fact.in_value or plate.censored):
        return False
    if not read:
        return True
    if read != [fact.position] or law.truncation:
        return False
    value = law.values[read[0]]
    return isinstance(value, View) or any(
        (predictor := _predictor(value, link, moving)) is not None and _is_linear(predictor, moving)
        for link in fact.links
    )


def _predictor(value: Expr, link: str, moving: Mask) -> Expr | None:
    """The x for which the value is link(x), if it has that form."""
    if link == "identity":
        return value
    if link == "exp":
        return _log_of_product(value, moving)
    if link == "icloglog":  # 1 - exp(-exp(x))
        is_of_that_form = value.op == "neg" and value.args[0].op == "expm1"
        return _log_of_product(-value.args[0].args[0], moving) if is_of_that_form else None
    return value.args[0] if value.op == link else None


def _log_of_product(value: Expr, moving: Mask) -> Expr | None:
    """Up to terms that do not move, and the signs of those that do."""
    if value not in depending_on([value], lambda read: bool(moving[read.data].any())):
        return as_expr(0)
    if value.op in ("mul", "times", "div"):
        first, second = (_log_of_product(arg, moving) for arg in value.args)
        return None if first is None or second is None else first + second
    return value.args[0] if value.op == "exp" else None
