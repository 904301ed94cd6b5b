"""What EM finds before sampling: the MLE, and hidden states that could swap their names."""

from __future__ import annotations

from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from minibugs.networks.cases import Cases
from minibugs.networks.em import Em
from minibugs.networks.likelihood import NetLikelihood, Point
from minibugs.networks.lowering import Lowered
from minibugs.networks.nodes import Tables, family, parents_first

_NEARLY_ALL = 0.95
"""A variable that is missing in more of the cases counts as hidden: too few name its states."""
_RESTARTS = 10
"""Random starts of EM, since hidden variables give the likelihood several maxima."""
_DECISIVE_LOG_ODDS = np.log(1000)
_MOST_SWAPS = 500
"""Pairs of one variable's states that are tried, as their number grows with the square."""


class Modes(NamedTuple):
    mle: Point | None
    is_reached: bool
    """Whether EM had stopped moving."""
    swappable: list[str]
    """The hidden variables for which another naming of the states fits about as well."""
    start: Tables | None = None
    """Initial values that give all chains the same naming."""


def find_modes(
    lowered: Lowered, likelihood: NetLikelihood | None, cases: Cases, seed: int
) -> Modes:
    hidden, prior = _hidden_causes(cases), lowered.prior
    if likelihood is None:
        return Modes(None, False, hidden)
    rng = np.random.default_rng(seed)
    # EM cannot leave a point at which a hidden variable's states are all alike.
    scattered = prior * rng.exponential(size=(_RESTARTS if hidden else 0, len(prior)))
    mode = Em(likelihood, prior).best_of([prior, *scattered])
    # Going on from the posterior's mode gives the MLE the same naming.
    em = Em(likelihood, 0 * prior)
    mle = em.search(mode.entries, rng)
    swappable = [name for name in hidden if _is_swappable(likelihood, mode, name)]
    start = {lowered.arrays[name]: table for name, table in lowered.tables(mode.entries).items()}
    return Modes(mle, em.is_reached, swappable, start if swappable else None)


def _hidden_causes(cases: Cases) -> list[str]:
    """The variables that nearly every case lacks, and that lie above an observed one."""
    missing = {name: cases.share_missing(name) for name in cases.nodes}
    above: set[str] = set()
    for name in reversed(parents_first(cases.nodes)):
        if name in above or missing[name] < 1:
            above.update(cases.nodes[name].parents)
    return [name for name in cases.nodes if name in above and missing[name] > _NEARLY_ALL]


def _is_swappable(likelihood: NetLikelihood, mode: Point, name: str) -> bool:
    lowered = likelihood.lowered
    nodes, size = lowered.text.nodes, len(lowered.text.nodes[name].states)
    for a, b in islice(combinations(range(size), 2), _MOST_SWAPS):
        order, tables = np.arange(size), lowered.tables(mode.entries)
        order[[a, b]] = b, a
        for other in (other for other in nodes if name in family(nodes, other)):
            tables[other] = tables[other].take(order, family(nodes, other).index(name))
        swapped = likelihood.at(lowered.flat(tables), lowered.prior)
        if swapped.height > mode.height - _DECISIVE_LOG_ODDS:
            return True
    return False
