"""The Chinese restaurant process: the prior on partitions that a Dirichlet process gives.

Clusters are numbered in the order of their first members.
"""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.ops import equal, log, select
from minibugs.algebra.views import View, concatenate, elementwise, reduce_groups, total
from minibugs.catalog.derived import constants_like
from minibugs.catalog.distribution import (
    INF,
    Distribution,
    Mismatch,
    Space,
    choose,
    count,
    positive,
    real,
    vector,
)
from minibugs.catalog.gammas import log_rising
from minibugs.limits import MAX_TABLE_ENTRIES, require_room


def _partition_shape(_concentration: Expr, size: Expr) -> tuple[int]:
    if not size.is_constant or size.varies or size.data < 1:
        raise Mismatch("size must be one number, 1 or more, that the data fix")
    return (int(size.data),)


def _partition_log_density(labels: View, concentration: Expr, size: Expr) -> Expr:
    """Observed labels only tell which items go together, so any numbering will do."""
    require_room(MAX_TABLE_ENTRIES, labels.size**2, "this compares {} pairs")
    later, earlier = np.tril_indices(labels.size)
    same = elementwise(equal, labels.select(later), labels.select(earlier))
    lengths = np.tile(np.arange(1, labels.size + 1), len(same.cell_sets))
    cells = reduce_groups(labels.store, "add", same.cell_sets.ravel(), lengths)
    places = View(labels.store, cells.reshape(-1, 1, labels.size), same.which, (labels.size,))
    weights = total(lambda k, alpha: log(select(k > 1, k - 1, alpha)), places, concentration)
    return weights - log_rising(concentration, size)


RESTAURANT = Distribution(
    ("dCRP",),
    (positive("conc"), count("size")),
    "cluster labels from a Chinese restaurant process, numbered in order of first appearance",
    _partition_log_density,
    Space.COUNTS,
    support=lambda *_: (1, INF),
    shape=_partition_shape,
    is_sequential=True,
)


def _weight(size: Expr, previous_size: Expr, concentration: Expr) -> Expr:
    """Of joining a cluster, or of opening the first empty one."""
    return select(size > 0, size, select(previous_size > 0, concentration, 0))


def _label_log_density(x: Expr, concentration: Expr, seated: Expr, _: Expr, sizes: View) -> Expr:
    weight = _weight(sizes.at(x - 1), select(x > 1, sizes.at(x - 2), 1), concentration)
    return log(weight) - log(seated + concentration)


def _draw_label(concentration: Expr, _seated: Expr, _first: Expr, sizes: View) -> Expr:
    previous = concatenate([constants_like(sizes, [1]), sizes]).select(range(sizes.size))
    return choose(elementwise(_weight, sizes, previous, concentration)) + 1


NEXT_LABEL = Distribution(
    ("dCRP",),
    (positive("conc"), count("seated"), real("first"), vector("sizes")),
    "one label, given the sizes of the clusters so far; `first` is the cell of the first label",
    _label_log_density,
    Space.WHOLE,
    support=lambda concentration, seated, first, sizes: (1, sizes.size),
    draw=_draw_label,
)
"""With fewer clusters than labels, the partitions that would need more have probability zero."""
