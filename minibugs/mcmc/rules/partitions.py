"""The labels of a Chinese restaurant process."""

from __future__ import annotations

from minibugs.algebra.indexing import join
from minibugs.graph.model import Plate
from minibugs.mcmc.plan import Draft


def _label_plates(draft: Draft) -> list[Plate]:
    return [plate for plate in draft.target.priors if plate.distribution.name == "dCRP"]


def reserve_labels(draft: Draft) -> None:
    draft.reserved = join([draft.reserved, *(plate.cells for plate in _label_plates(draft))])


def draw_labels(draft: Draft) -> None:
    """Where the clusters are not exchangeable, the labels are left to single-site updates."""
    if not _label_plates(draft):
        return
    from minibugs.mcmc.updates.cluster_labels import ClusterLabels
    from minibugs.structure.clusters import exchangeable_restaurants

    for restaurant in exchangeable_restaurants(draft.target):
        draft.updates.append(ClusterLabels(restaurant))
        draft.forced.append(restaurant.labels[:1])
