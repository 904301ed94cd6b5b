"""Makes Poisson counts finite where they are seen only through binomials, as in N-mixture models.

With N ~ dpois(m) and y[j] ~ dbin(p[j], N), write N as the largest y plus k. The joint density is
its value at k = 0, times w^k / k! for w = m prod(1 - p[j]), times a polynomial in k. In falling
powers of k, that polynomial has positive coefficients c[d] that depend only on the data. So k is
d plus a Poisson(w) count, for a finite d with weights c[d] w^d, and nothing is truncated.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import Expr, apply, const
from minibugs.algebra.facts import COUNT
from minibugs.algebra.indexing import Floats, Ints, expand, join
from minibugs.algebra.nodes import Term, links_of
from minibugs.algebra.ops import exp, expm1, log, log_complement, require, times
from minibugs.algebra.views import reduce_groups
from minibugs.catalog.discrete import BINOMIAL, POISSON
from minibugs.catalog.gammas import log_factorial
from minibugs.graph.model import Plate
from minibugs.structure.renaming import substituted
from minibugs.structure.summing_out import MOST_STATES, Recoded
from minibugs.structure.target import Target, inlined_terms


def recode_counts(target: Target, excluded: Ints) -> tuple[Target, list[Recoded]]:
    """Puts the finite part of each such count in its place."""
    recoded = []
    for prior in target.priors:
        is_plain = prior.distribution is POISSON and not prior.law.is_bounded and not prior.absorbed
        if is_plain and prior in target.plates and len(cells := _eligible(target, prior, excluded)):
            target, counts = _made_finite(target, cells)
            recoded.append(counts)
    return target, recoded


def _is_sample(plate: Plate) -> bool:
    if (
        plate.distribution is not BINOMIAL
        or plate.law.is_bounded
        or plate.law.scalar(1).op != "ref"
    ):
        return False
    value = plate.value()
    return isinstance(value, Expr) and value.is_constant and value.facts.whole


def _eligible(target: Target, prior: Plate, excluded: Ints) -> Ints:
    """The counts that are only ever the size of observed binomials, with not too many successes."""
    store, cells = target.store, prior.cells[:, 0]
    misused, successes, largest = (
        target.read_indirectly(),
        np.zeros(store.size),
        np.full(store.size, -1.0),
    )
    misused[excluded] = True
    for plate in target.plates:
        links = plate.links
        if _is_sample(plate):
            links, sizes = (
                links_of([plate.law.scalar(0)], plate.rows),
                plate.law.scalar(1).column(plate.rows),
            )
            seen = store.low[plate.cells[:, 0]]
            np.add.at(successes, sizes, seen if plate.weight is None else seen * plate.weight)
            np.maximum.at(largest, sizes, seen)
        misused[join(link.cells() for link in links)] = True
    suitable: Ints = cells[
        ~misused[cells] & (largest[cells] >= 0) & (successes - largest < MOST_STATES)[cells]
    ]
    return suitable


def _log_coefficients(largest: Floats, owner: Ints, others: Ints) -> Floats:
    """Each choose(N, y) / choose(largest, y) is a product of factors (k + a) / a."""
    factor, step = expand(others)
    degrees = np.bincount(owner[factor], minlength=len(largest))
    shifts = np.zeros((len(largest), degrees.max()))
    shifts[expand(degrees)] = largest[owner[factor]] - step
    logs = np.full((len(largest), degrees.max() + 1), -np.inf)
    logs[:, 0] = 0
    for degree, column in enumerate(shifts.T):
        rows = np.flatnonzero(degrees > degree)
        a, old = column[rows, None], logs[rows, : degree + 2]
        raised = np.roll(old, 1, axis=1)
        logs[rows, : degree + 2] = np.logaddexp(
            old + np.log(a + np.arange(degree + 2)), raised
        ) - np.log(a)
    return logs


def _made_finite(target: Target, cells: Ints) -> tuple[Target, Recoded]:
    store, (inside, outside) = target.store, target.split(cells)
    (prior,) = inside.priors
    cells, count = prior.cells[:, 0], prior.rows
    place = np.zeros(store.size, np.int64)
    place[cells] = np.arange(count)
    owners, seen, misses = [], [], []
    for plate in (plate for plate in inside.plates if plate.observed):
        rows = np.arange(plate.rows).repeat(1 if plate.weight is None else plate.weight.astype(int))
        owners.append(place[plate.law.scalar(1).column(plate.rows)][rows])
        seen.append(store.low[plate.cells[rows, 0]].astype(np.int64))
        misses.append(store.define(log_complement(plate.law.scalar(0)), plate.rows)[rows])
    order = np.lexsort((-join(seen), join(owners)))
    owner, y, visits = join(owners)[order], join(seen)[order], np.bincount(join(owners))
    is_largest = expand(visits)[1] == 0
    largest = y[is_largest] * 1.0
    logs = _log_coefficients(largest, owner[~is_largest], y[~is_largest])
    parts = store.variables(count, COUNT)
    store.high[parts] = np.isfinite(logs).sum(axis=1) - 1
    missed = store.read(reduce_groups(store, "add", join(misses)[order], visits))
    log_rate, d = log(prior.law.scalar(0)) + missed, store.read(parts)
    weight = store.pick(store.constant(logs), const(np.arange(count)), d) + times(d, log_rate)
    # The prior's -m and the sum's w go together, since they all but cancel where p is small.
    mean, least = prior.law.scalar(0), const(largest)
    poisson = times(least, log(mean)) - log_factorial(least) + mean * expm1(missed)
    terms = [Term(count, weight), Term(count, poisson + require(prior.law.is_valid()))]
    samples = replace(inside, plates=[plate for plate in inside.plates if plate is not prior])
    terms += substituted(samples, cells, store.constant(largest)).all_terms()
    terms = [piece for term in terms for piece in inlined_terms(store, term)]
    draw = const(largest) + d + apply("poisson", exp(log_rate))
    recoded = Recoded(cells, parts[:, None], lambda: draw)
    return Target(store, outside.plates, [*outside.terms, *terms]), recoded
