"""The likelihood of every place for a change point, in time proportional to the data.

Each observation has one density if the change comes before it, and another if after. So the log
likelihood of a place is a running sum of the second kind plus one of the first, from the far end.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import ZERO, Expr, const, postorder, reads_in
from minibugs.algebra.indexing import Floats, Ints, Mask, expand, join, split_rows
from minibugs.algebra.nodes import Term, touching
from minibugs.algebra.running import accumulate
from minibugs.algebra.store import Store
from minibugs.structure.comparisons import bare_reads, compared_read, cuts_of
from minibugs.structure.path_sums import Unsummable, cells_at
from minibugs.structure.target import Target


class _Rows(NamedTuple):
    """Rows that each compare one unknown with one fixed cut."""

    term: Term
    read: Expr
    cut: Floats


def tabulated(
    target: Target, cells: Ints, points: Floats, state: Expr, others: Ints
) -> Target | None:
    """The target with all that reads the cells looked up by their `state`, if that can be done.

    Each cell has a line of `points`, with its value in each state, in rising order and padded with
    infinity. The rows must not read the `others`, which a table would hide.
    """
    store, own = target.store, target.store.mask(cells)
    inside, outside = target.split(cells)
    priors = [part for plate in inside.priors for part in plate.where(own[plate.cells[:, 0]])]
    plates = [part for plate in inside.plates for part in plate.where(~own[plate.cells[:, 0]])]
    terms = Target(store, plates, inside.terms).all_terms()
    is_hidden = target.flow.downstream(store.mask(join([cells, others]))) & ~store.mask(cells)
    own = store.mask(cells)
    compared = [_compared_once(store, term, own, is_hidden) for term in terms]
    found = [each for each in compared if each]
    left = [term for term, each in zip(terms, compared, strict=True) if not each]
    if not found or any(term.rows > len(cells) for term in left):
        return None

    place = np.zeros(store.size, np.int64)
    place[cells] = np.arange(len(cells))
    owner = join(place[each.read.column(each.term.rows)] for each in found)
    cut, ends = np.concatenate([each.cut for each in found]), np.isfinite(points).sum(axis=1)
    order, counts = np.lexsort((cut, owner)), np.bincount(owner, minlength=len(cells))
    passed = np.zeros(points.shape, np.int64)  # how many of its cuts each point lies above
    for rows in split_rows(owner[order]):
        line = owner[order[rows[0]]]
        passed[line] = np.searchsorted(cut[order[rows]], points[line])

    def running(values: Floats, in_order: Ints, taken: Ints) -> Expr:
        densities = join(_at(store, each, values[place[each.read.data]]) for each in found)
        lines = np.full((len(cells), counts.max()), ZERO, np.int32)
        lines[expand(counts)] = densities[in_order]
        table = np.take_along_axis(accumulate(store, "add", lines, counts), taken, axis=1)
        return store.pick(table, const(np.arange(len(cells))), state)

    try:
        above = running(points[np.arange(len(cells)), ends - 1], order, passed)
        below = running(points[:, 0], np.lexsort((-cut, owner)), counts[:, None] - passed)
    except Unsummable:
        return None
    named = [replace(plate, absorbed=True) for plate in plates if not plate.observed]
    table = Term(len(cells), above + below)
    return Target(store, [*outside.plates, *priors, *named], [*outside.terms, *left, table])


def _compared_once(store: Store, term: Term, own: Mask, is_hidden: Mask) -> _Rows | None:
    reads = [read for read in reads_in([term.value]) if own[read.data].any()]
    if len(reads) != 1 or reads[0].plane or not own[reads[0].data].all():
        return None
    (read,) = reads
    if read in bare_reads([term.value]) or touching(term.links, term.rows, is_hidden).any():
        return None
    steps = [part for part in postorder([term.value]) if compared_read(part, own) is read]
    found = [cuts_of(store, part, read, term.rows) for part in steps]
    cuts = [each for each in found if each is not None]
    if len(cuts) < len(found) or not ((lines := np.hstack(cuts)) == lines[:, :1]).all():
        return None
    return _Rows(term, read, lines[:, 0])


def _at(store: Store, rows: _Rows, values: Floats) -> Ints:
    """Cells with the rows at these values, stored so that they are computed in vector lanes."""
    count = rows.term.rows
    given = np.broadcast_to(values, (count,))[:, None]
    cells = store.allocate(count)
    densities = cells_at(store, rows.term, [rows.read], np.arange(count), given)
    store.assign(cells, store.read(densities), stored=True)
    return cells
