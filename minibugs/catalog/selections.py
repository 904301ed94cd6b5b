"""The less common distributions of whole numbers: states, subsets, partitions and constraints."""

from __future__ import annotations

import math
import operator

import numpy as np

from minibugs.algebra.expr import Expr, Facts, as_expr
from minibugs.algebra.indexing import Ints
from minibugs.algebra.ops import (
    equal,
    exp,
    log,
    log_sum_exp,
    maximum,
    select,
    times,
)
from minibugs.algebra.routines import EXPONENTIAL
from minibugs.algebra.views import View, as_view, concatenate, elementwise, total
from minibugs.catalog import discrete
from minibugs.catalog.derived import restated
from minibugs.catalog.distribution import (
    Distribution,
    Parameter,
    Rule,
    Space,
    count,
    defined_in,
    non_negative,
    positives,
    real,
    require_vector,
    uniform,
)
from minibugs.catalog.matrices import square
from minibugs.catalog.multivariate import difference
from minibugs.limits import MAX_TABLE_ENTRIES, require_room

_RATE_TOLERANCE = 1e-6
"""How far from 0 a row of rates may add up to, relative to their sizes."""


def _are_rates(rates: View) -> Expr:
    side = square(rates)[0]
    valid = as_expr(1)
    for k in range(side):
        row = rates.select(np.arange(side) + k * side)
        size = total(abs, row)
        valid &= abs(row.reduce("add")) <= _RATE_TOLERANCE * size
        valid &= abs(size + 2 * row.item(k)) <= _RATE_TOLERANCE * size
    return valid


def _transition_probabilities(start: Expr, time: Expr, rates: View) -> View:
    side = square(rates)[0]
    matrix = elementwise(operator.mul, rates, time).apply(EXPONENTIAL, (side, side))
    valid = _are_rates(rates) & (start >= 1) & (start <= side)
    row = [
        select(valid, maximum(matrix.at((start - 1) * side + k), 0), math.nan) for k in range(side)
    ]
    return concatenate([as_view(rates.store, chance, rates.rows) for chance in row])


MULTI_STATE = restated(
    ("dmstate",),
    (
        count("from"),
        non_negative("t"),
        Parameter(
            "Q", Rule("rates, 0 or more off the diagonal, whose rows add up to 0", _are_rates), 2
        ),
    ),
    "the state of a Markov process with rates Q, a time t after it was in state `from`",
    lambda *given: (discrete.CATEGORICAL, _transition_probabilities(*given)),
    space=Space.WHOLE,
    joint_rule=Rule(
        "such that `from` is a row of Q",
        lambda start, time, rates: (start >= 1) & (start <= square(rates)[0]),
    ),
)


def _subset_weights(w: View, n: Expr) -> Ints:
    """Cell [row, t, k]: the log of the total weight of the subsets of k among the first t items."""
    store, most = w.store, int(max(min(n.facts.high, w.size), 1))
    shape = w.rows, w.size + 1, most + 1
    require_room(MAX_TABLE_ENTRIES, math.prod(shape), "this sums over {} terms")
    table = store.variables(math.prod(shape), Facts()).reshape(shape)
    store.fix(table[:, 0], -np.inf)
    store.fix(table[:, :, 0], 0.0)
    rows, items, _ = (index.ravel() for index in np.indices(table[:, 1:, 1:].shape))
    without, rest = store.read(table[:, :-1, 1:].ravel()), store.read(table[:, :-1, :-1].ravel())
    step = log_sum_exp(without, rest + log(w.entries(rows, items)))
    store.assign(table[:, 1:, 1:].ravel(), step, stored=True)
    return table


def _subset_log_density(x: View, w: View, n: Expr) -> Expr:
    every_subset = View.of(w.store, _subset_weights(w, n)[:, -1]).at(n)
    return total(lambda chosen, weight: times(chosen, log(weight)), x, w) - every_subset


def _draw_subset(w: View, n: Expr) -> View:
    """From the last item to the first, each given how many are still to be chosen."""
    store, table = w.store, _subset_weights(w, n)
    left = store.variables(w.rows * (w.size + 1), Facts()).reshape(w.rows, -1)
    store.assign(left[:, -1], n, stored=True)
    rows, later = np.divmod(np.arange(w.rows * w.size), w.size)
    wanted = store.read(left[:, 1:].ravel())
    without, all_told = (
        View.of(store, table[rows, later + k]).at(select(wanted > 0, wanted, 0)) for k in (0, 1)
    )
    is_chosen = uniform() > exp(without - all_told)
    store.assign(left[:, :-1].ravel(), wanted - is_chosen, stored=True)
    return difference(View.of(store, left[:, 1:]), View.of(store, left[:, :-1]))


SUBSET = Distribution(
    ("dsample",),
    (positives("w"), count("n")),
    "1 for n chosen items and 0 for the rest, in proportion to the product of their weights",
    _subset_log_density,
    Space.COUNTS,
    support=lambda w, n: (0, 1),
    draw=_draw_subset,
    joint_rule=Rule("such that n is at most the length of w", lambda w, n: n <= w.size),
    value_rule=Rule("0s and 1s that add up to n", lambda x, w, n: equal(x.reduce("add"), n)),
    shape=lambda w, n: require_vector("w", w),
)
CONSTRAINT = discrete.observable(
    ("dconstraint",),
    (real("cond"),),
    "observable: 1 if the condition holds, else 0",
    lambda condition: ~~condition,
)

SELECTIONS = defined_in(globals())
