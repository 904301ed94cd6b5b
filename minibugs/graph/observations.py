"""A model's observations, their log likelihood, and the deviance."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.inline import inline
from minibugs.algebra.views import reduce_groups
from minibugs.graph.model import CUT, Graph, Plate

DEVIANCE = "deviance"


def observations(graph: Graph) -> list[Plate]:
    """The plates that the data bear on directly."""
    return [
        plate
        for plate in graph.plates
        if plate.distribution is not CUT
        and not plate.distribution.function
        and (plate.observed or plate.is_partly_given or plate.censored)
    ]


def log_likelihood_of(plate: Plate) -> Expr:
    """A censored value counts by its range."""
    value = plate.law.log_probability_of_range() if plate.censored else plate.log_density()
    return plate.weighted(value)


def add_deviance(graph: Graph) -> Ints:
    """The node `deviance`, unless the model has one of its own by that name."""
    store = graph.store
    if DEVIANCE not in graph.names.cells:
        terms = join(
            store.define(piece, len(rows))
            for plate in observations(graph)
            for rows, (piece,) in inline(store, [log_likelihood_of(plate)], plate.rows)
        )
        total = store.read(reduce_groups(store, "add", terms, np.array([len(terms)])))
        store.assign(graph.names.add(DEVIANCE, store.allocate(1), ()).ravel(), -2 * total)
    return graph.names.cells[DEVIANCE].ravel()
