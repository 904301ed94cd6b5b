"""Sums out the unknowns that are finite, and those for which finite ones can stand in."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import ZERO, const
from minibugs.algebra.facts import COUNT
from minibugs.algebra.indexing import NO_CELLS, Ints, join
from minibugs.algebra.ops import equal
from minibugs.algebra.store import Kind
from minibugs.catalog.discrete import CATEGORICAL
from minibugs.catalog.law import Law
from minibugs.catalog.multivariate import MULTINOMIAL
from minibugs.graph.model import Plate
from minibugs.structure.counts import recode_counts
from minibugs.structure.renaming import substituted
from minibugs.structure.summing_out import MOST_STATES, Recoded, SummedOut, sum_out
from minibugs.structure.target import Target
from minibugs.structure.thresholds import recode_compared


def sum_out_with_stand_ins(
    target: Target,
    excluded: Ints = NO_CELLS,
    narrow_only: bool = True,
    most_states: float = MOST_STATES,
) -> SummedOut | None:
    """Like `sum_out`. An unknown keeps its own form unless its stand-ins can be summed out."""
    as_it_is = excluded
    while True:
        finite, one_hots = _recode_one_hots(target, as_it_is)
        finite, compared = recode_compared(finite, as_it_is, most_states)
        finite, counts = recode_counts(finite, as_it_is)
        recoded = [*one_hots, *compared, *counts]
        summed = sum_out(finite, excluded, narrow_only, join(each.stand_ins for each in recoded))
        is_gone = target.store.mask(summed.paths.cells if summed else None)
        failed = join(each.cells[~is_gone[each.stand_ins].all(axis=1)] for each in recoded)
        if not len(failed):
            return summed and summed._replace(recoded=recoded)
        as_it_is = join([as_it_is, failed])


def _recode_one_hots(target: Target, excluded: Ints) -> tuple[Target, list[Recoded]]:
    """A dmulti of one trial is a dcat, of which each element says whether it is that category."""
    recoded = []
    for k, plate in enumerate(target.plates):
        if is_one_hot(plate) and not np.isin(plate.cells, excluded).any():
            target, found = _as_categorical(target, k)
            recoded.append(found)
    return target, recoded


def is_one_hot(plate: Plate) -> bool:
    law = plate.law
    if plate.distribution is not MULTINOMIAL or plate.absorbed or not law.scalar(1).equals(1):
        return False
    return bool((law.store.kind[plate.cells[plate.cells != ZERO]] == Kind.UNKNOWN).all())


def _as_categorical(target: Target, number: int) -> tuple[Target, Recoded]:
    store, plate = target.store, target.plates[number]
    row, position = np.nonzero(plate.cells != ZERO)
    labels = store.variables(plate.rows, COUNT._replace(low=1.0))
    store.high[labels] = np.bincount(row)
    law = Law(CATEGORICAL, plate.law.parameters[:1], store, plate.rows)
    plates = list(target.plates)
    plates[number] = replace(plate, cells=labels[:, None], shape=(), law=law)
    value = equal(store.read(labels[row]), const(position + 1))
    target = substituted(
        replace(target, plates=plates), plate.cells[row, position], store.define(value, len(row))
    )
    return target, Recoded(plate.cells[row, position], labels[row, None], lambda: value)
