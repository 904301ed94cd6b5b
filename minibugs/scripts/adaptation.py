"""Whether JAGS would adapt, which decides whether `adapt n` counts as n iterations.

JAGS skips the command if none of its samplers has anything to tune: if each unknown is conjugate
given all the others, has few enough states to list, or is a censored value.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import linear_form
from minibugs.algebra.expr import Expr, reads_in
from minibugs.algebra.indexing import Ints, Mask, join
from minibugs.algebra.nodes import Map
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.algebra.store import Kind
from minibugs.algebra.views import Value
from minibugs.catalog.distribution import Space
from minibugs.graph.model import Graph, Plate
from minibugs.structure.target import informed, target_of

_MOST_LISTED_STATES = 100
"""With more, JAGS is taken to use a slice sampler, which adapts."""
_GLM_LINKS = {"dbern": ("ilogit", "phi"), "dbin": ("ilogit",), "dpois": ("exp",)}
"""The glm module draws several normal coefficients at once behind these, with no tuning."""

Form = Callable[[Expr, Expr], bool]
"""Whether an expression holds a read in the way that conjugacy needs."""


def _is_linear(value: Expr, read: Expr) -> bool:
    return linear_form(value, lambda other: other is read) is not None


def _is_multiple(value: Expr, read: Expr) -> bool:
    linear = linear_form(value, lambda other: other is read)
    return linear is not None and linear.offset.equals(0)


def _is_itself(value: Expr, read: Expr) -> bool:
    return value is read


class _Conjugacy(NamedTuple):
    priors: tuple[str, ...]
    children: dict[str, int]
    """The distributions that may read the node, each with the argument that may do so."""
    form: Form


_NORMAL = _Conjugacy(("dnorm", "dmnorm", "dexp"), {"dnorm": 0, "dmnorm": 0}, _is_linear)
_CONJUGACIES = (
    _NORMAL,
    _Conjugacy(
        ("dgamma", "dexp", "dchisqr"),
        {"dexp": 0, "dpois": 0, "dgamma": 1, "dnorm": 1, "ddexp": 1, "dweib": 1, "dlnorm": 1},
        _is_multiple,
    ),
    _Conjugacy(("dbeta",), {"dbern": 0, "dbin": 0, "dnegbin": 0}, _is_itself),
    _Conjugacy(("ddirch",), {"dcat": 0, "dmulti": 0}, _is_itself),
    _Conjugacy(("dwish",), {"dmnorm": 1}, _is_itself),
    _Conjugacy(("dpois", "dbin", "dnegbin"), {"dbin": 1}, _is_itself),
)
_GLM_CONJUGACIES = (
    _Conjugacy(("dscaled.gamma",), {"dnorm": 1}, _is_multiple),
    _Conjugacy(("dscaled.wishart",), {"dmnorm": 1}, _is_itself),
)
"""The glm module makes these conjugate, by auxiliary variables."""


def jags_adapts(graph: Graph, has_glm_module: bool) -> bool:
    store = graph.store
    target = target_of(graph, informed(graph, graph.unknowns()[:0]))
    tuned = store.mask(target.unknowns())
    read = store.mask(join(link.cells() for plate in target.plates for link in plate.links))
    has_children = target.flow.upstream(read)
    for plate in target.priors:
        if plate.censored and plate.law.space is Space.REAL:
            tuned[plate.cells] &= has_children[plate.cells]
        elif plate.law.space is Space.WHOLE and not _has_random_support(plate):
            is_listed = store.states(plate.cells) <= _MOST_LISTED_STATES
            tuned[plate.cells] &= ~(is_listed | (plate.distribution.name == "dcat"))
    for conjugacy in _CONJUGACIES + (_GLM_CONJUGACIES if has_glm_module else ()):
        priors = [p for p in target.priors if _name_as_prior(p) in conjugacy.priors]
        if len(cells := target.unknowns(priors)):
            is_glm = has_glm_module and conjugacy is _NORMAL and len(cells) > 1
            spoiled = join(
                each for plate in target.plates for each in _not_conjugate(plate, conjugacy, is_glm)
            )
            tuned[cells] &= target.flow.upstream(store.mask(spoiled))[cells]
    # JAGS prefers a slice sampler for a continuous node whose children are all binomial.
    others = (p for p in target.plates if p.distribution.name != "dbin")
    has_others = target.flow.upstream(store.mask(join(x.cells() for p in others for x in p.links)))
    chances = target.unknowns(p for p in target.priors if _name_as_prior(p) == "dbeta")
    return bool(tuned.any() or not has_others[chances].all())


def _name_as_prior(plate: Plate) -> str:
    name, (low, high) = plate.distribution.name, plate.law.support()
    if name == "dscaled.gamma" and plate.law.truncation is not None:
        return ""
    return "dbeta" if name == "dunif" and low.equals(0) and high.equals(1) else name


def _has_random_support(plate: Plate) -> bool:
    return bool(reads_in(plate.law.bounds()))


def _not_conjugate(child: Plate, conjugacy: _Conjugacy, is_glm: bool) -> Iterator[Ints]:
    """The cells that a plate reads in some other way than the conjugacy allows."""
    law, name = child.law, child.distribution.name
    links = _GLM_LINKS.get(name, ()) if is_glm else ()
    allowed = 0 if is_glm and name == "dlogis" else conjugacy.children.get(name)
    for position, value in enumerate(law.values):
        if position == 0 and isinstance(value, Expr) and value.op in links:
            yield from _out_of_form(child, value.args[0], conjugacy.form)
        elif position == allowed and law.truncation is None:
            yield from _out_of_form(child, value, conjugacy.form)
        elif isinstance(value, Expr):
            yield cells_read([value])
        else:
            yield from (link.cells() for link in value.links)


def _out_of_form(child: Plate, value: Value, form: Form) -> Iterator[Ints]:
    """The same for one argument, and the formulas behind it."""
    store = child.law.store
    exprs = [value] if isinstance(value, Expr) else []
    cells = cells_read(exprs) if isinstance(value, Expr) else value.cell_sets.ravel()
    is_computed: Mask = store.kind[cells] == Kind.COMPUTED
    for stage in schedule(store, np.compress(is_computed, cells)).stages:
        for node in stage.nodes:
            if isinstance(node, Map):
                exprs.append(node.exprs[0])
            else:
                yield from (link.cells() for link in node.links)
    for expr in exprs:
        yield from (read.data for read in reads_in([expr]) if not form(expr, read))
