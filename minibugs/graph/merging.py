"""Rolls many statements of one form into one plate, so that code does not grow with them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from minibugs.algebra.indexing import offsets, split_rows
from minibugs.algebra.stacking import stacked, template
from minibugs.algebra.views import View
from minibugs.catalog.spatial import SPATIAL
from minibugs.graph.model import Graph, Plate

_WORTH_MERGING = 8
"""So few plates compile quickly as they are."""


def merge_like_plates(plates: Sequence[Plate]) -> list[Plate]:
    if len(plates) <= _WORTH_MERGING:
        return list(plates)
    groups: dict[Hashable, list[Plate]] = {}
    for plate in plates:
        groups.setdefault(_form(plate), []).append(plate)
    return [
        plate
        for group in groups.values()
        for plate in ([_merged(group)] if len(group) >= _WORTH_MERGING else group)
    ]


def by_statement(graph: Graph, plates: Sequence[Plate]) -> list[Plate]:
    """Undoes the merging, so that each plate's relation is that of all its rows."""
    number = np.full(graph.store.size, -1)
    for k, (relation, cells) in enumerate(graph.definitions):
        if relation.stochastic:
            number[cells] = k
    parts = []
    for plate in plates:
        numbers = number[plate.cells[:, 0]]
        for rows in split_rows(numbers):
            k = numbers[rows[0]]
            relation = plate.relation if k < 0 else graph.definitions[k][0]
            part = plate if len(rows) == plate.rows else plate.take(rows)
            parts.append(replace(part, relation=relation))
    return parts


def _form(plate: Plate) -> Hashable:
    """Equal for plates that can be merged."""
    law = plate.law
    arrays = [value for value in law.values if isinstance(value, View)]
    is_ragged = any(view.lengths is not None for view in arrays)
    has_map = plate.distribution in SPATIAL or (plate.shape and not plate.distribution.proper)
    if is_ragged or has_map or (plate.shape and law.is_bounded):
        return plate
    role = plate.observed, plate.is_partly_given, plate.censored, law.fractional
    bounds = law.truncation is None, law.censoring is None
    layout = [(view.shape, view.cell_sets.shape[1], view.choice is None) for view in arrays]
    return plate.distribution, role, bounds, *layout, template(law.scalars())


def _joined(views: list[View]) -> View:
    starts = offsets(np.array([len(view.cell_sets) for view in views]))
    which = np.concatenate([view.which + start for view, start in zip(views, starts, strict=False)])
    return replace(
        views[0], cell_sets=np.concatenate([view.cell_sets for view in views]), which=which
    )


def _merged(plates: list[Plate]) -> Plate:
    first = plates[0].law
    scalars = stacked(first.store, [(plate.law.scalars(), plate.rows) for plate in plates])
    parameters = tuple(
        _joined([plate.law.array(k) for plate in plates]) if isinstance(value, View) else value
        for k, value in enumerate(first.parameters)
    )
    cells = np.concatenate([plate.cells for plate in plates])
    law = replace(first, parameters=parameters, rows=len(cells)).changed(scalars)
    return replace(plates[0], cells=cells, law=law)
