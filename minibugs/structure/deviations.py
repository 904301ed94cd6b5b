"""Normal effects as deviations from their prior means."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, as_expr
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.nodes import Map, links_of, touching
from minibugs.algebra.views import Value, View
from minibugs.catalog.continuous import NORMAL
from minibugs.graph.model import Plate
from minibugs.structure.gaussian import NORMAL_VECTORS
from minibugs.structure.renaming import Renaming
from minibugs.structure.target import Target


class Deviations(NamedTuple):
    """A target in which some effects are computed, as their means plus new unknowns."""

    target: Target
    cells: Ints
    """The block's cells, with those new unknowns in place of the effects."""
    renaming: Renaming


def in_deviations(target: Target, block: Ints) -> Deviations | None:
    """For those effects of a block whose means lie outside it, if there are any.

    Where their variance is tiny, an effect less its mean would be all rounding error.
    """
    store, is_member = target.store, target.store.mask(block)
    inside = target.flow.downstream(is_member)
    chosen = []
    for plate in (p for p in target.priors if p.distribution in (NORMAL, *NORMAL_VECTORS)):
        mean = plate.law.parameters[0]
        links = links_of([mean], plate.rows) if isinstance(mean, Expr) else mean.links
        is_outside = not touching(links, plate.rows, inside).any()
        if is_member[plate.cells].all() and is_outside and not _is_zero(mean):
            chosen.append(plate)
    if not chosen:
        return None
    effects = join(plate.cells.T for plate in chosen)
    renaming = Renaming(store, target.flow, effects, store.variables(len(effects), REAL))
    cells = np.arange(store.size)
    plates = [renaming.plate(plate) for plate in target.plates if plate not in chosen]
    for plate in chosen:
        own = store.variables(plate.cells.size, REAL)
        cells[plate.cells.T.ravel()], (mean, zero) = own, _means(plate)
        store.add(Map(renaming.cells(plate.cells.T.ravel()), (mean + store.read(own),)), REAL)
        law = replace(plate.law, parameters=(zero, *plate.law.parameters[1:]))
        plates.append(replace(plate, cells=own.reshape(-1, plate.rows).T, law=law))
    terms = list(map(renaming.term, target.terms))
    return Deviations(Target(store, plates, terms), cells[block], renaming)


def _is_zero(mean: Value) -> bool:
    if isinstance(mean, Expr):
        return mean.equals(0)
    return mean.is_fixed and not mean.store.low[mean.cell_sets].any()


def _means(plate: Plate) -> tuple[Expr, Value]:
    """The mean of each cell, column by column, and a parameter that is 0 instead."""
    mean = plate.law.parameters[0]
    if isinstance(mean, Expr):
        return mean, as_expr(0)
    positions, rows = np.divmod(np.arange(plate.cells.size), plate.rows)
    zeros = mean.store.constant(np.zeros(mean.shape))
    return mean.entries(rows, positions), View.of(mean.store, zeros, plate.rows)
