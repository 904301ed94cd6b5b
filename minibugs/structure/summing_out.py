"""Sums finite discrete unknowns out of a target, by turning their trellis into computed nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import reads_in
from minibugs.algebra.indexing import NO_CELLS, Floats, Ints, Mask, distinct, join
from minibugs.algebra.nodes import Map, Term, touching
from minibugs.algebra.schedule import cells_read, only_rows, schedule
from minibugs.algebra.store import Kind, Store
from minibugs.algebra.views import UNROLL, Value
from minibugs.catalog.distribution import Space
from minibugs.structure.elimination_order import generations
from minibugs.structure.path_sums import Paths, Unsummable, sum_paths
from minibugs.structure.target import Target
from minibugs.structure.trellis import Trellis, build_trellis

MOST_STATES = 1000
"""Of one unknown. With more, summing over them costs more than sampling it."""
_WIDEST, _WIDEST_IF_ALONE = 4096, 1_000_000
"""Edges in a group's layer. Beyond the first, updating it site by site costs far less."""


class Recoded(NamedTuple):
    """Unknowns for which finite ones stand in, until they are summed out."""

    cells: Ints
    stand_ins: Ints
    """A line for each cell."""
    value: Callable[[], Value] | None
    """Builds their draw given the stand-ins and all other unknowns, unless they are their own."""


class SummedOut(NamedTuple):
    target: Target
    paths: Paths
    recoded: Sequence[Recoded] = ()
    """These are drawn back after the paths, from the last to the first."""

    @property
    def cells(self) -> Ints:
        """The unknowns that are gone."""
        plain = np.setdiff1d(self.paths.cells, join(each.stand_ins for each in self.recoded))
        return join([plain, *(each.cells for each in self.recoded)])


def sum_out(
    target: Target, excluded: Ints = NO_CELLS, narrow_only: bool = True, extra: Ints = NO_CELLS
) -> SummedOut | None:
    """The target without those discrete unknowns that can be summed over.

    `extra` cells are further unknowns, with any number of states, that its terms may alone define.

    A weight on an unknown's row says that its whole linked group occurs so many times. No update
    can sample such copies, so then either all are summed out or none.
    """
    target, copies = _without_copies(target)
    store, has_copies = target.store, bool((copies != 1).any())
    widest = _WIDEST if narrow_only and not has_copies else _WIDEST_IF_ALONE
    cells = target.unknowns(plate for plate in target.priors if plate.law.space is Space.WHOLE)
    cells = cells[(store.states(cells) <= MOST_STATES) & ~store.mask(excluded)[cells]]
    cells = distinct(join([cells, extra]))
    while len(cells):
        inside, outside = target.split(cells)
        terms = inside.all_terms()
        formulas, is_hidden = _formulas(store, terms, cells)
        given_up = cells[is_hidden[cells]]
        if not len(given_up):
            members = join([cells, *(node.cells for node in formulas)])
            latent = store.mask(members)
            hits = [(term, touching(term.links, term.rows, latent)) for term in terms]
            touched, others = (
                [part for term, hit in hits for part in term.where(hit == side)]
                for side in (True, False)
            )
            depth = generations(Target(store, inside.plates, touched), members)
            trellis = build_trellis(store, touched, formulas, members, depth, widest)
            given_up = _too_costly(trellis, formulas)
        if len(given_up):
            if has_copies:
                return None
            cells = cells[~store.mask(given_up)[cells]]
            continue
        try:
            total, paths = sum_paths(
                store, trellis, touched, copies[trellis.cells[trellis.starts[:-1]]]
            )
        except Unsummable:
            return None
        left = [
            replace(part, absorbed=True)
            for p in inside.priors
            for part in p.where(~latent[p.cells[:, 0]])
        ]
        return SummedOut(
            Target(store, [*outside.plates, *left], [*outside.terms, *others, *total]), paths
        )
    return None


def _without_copies(target: Target) -> tuple[Target, Floats]:
    """The target with no weights on its unknowns, and those weights for each cell."""
    copies, plates = np.ones(target.store.size), list(target.plates)
    for k, plate in enumerate(plates):
        if not plate.observed and plate.weight is not None:
            copies[plate.cells], plates[k] = plate.weight[:, None], replace(plate, weight=None)
    return (target if plates == [*target.plates] else replace(target, plates=plates)), copies


def _formulas(store: Store, terms: Sequence[Term], cells: Ints) -> tuple[list[Map], Mask]:
    """The whole-valued nodes that the terms read, and that these cells alone decide.

    Also the cells that the terms read through any other node, or by a random subscript.
    """
    values = [term.value for term in terms]
    read = cells_read(values)
    flow, own = schedule(store, read), store.mask(cells)
    nodes = [node for stage in flow.stages for node in stage.nodes]
    maps = [node for node in nodes if isinstance(node, Map)]
    is_moved, is_fixed = flow.downstream(own), store.of_kind(Kind.FIXED)
    is_formula = store.mask(join(node.cells for node in maps)) & is_moved
    is_formula[is_formula] = store.is_whole(np.flatnonzero(is_formula))
    is_chosen = store.mask(
        join(r.data for r in reads_in([*values, *(n.exprs[0] for n in maps)]) if r.op == "pick")
    )
    is_formula &= ~flow.downstream(~(own | is_formula | is_fixed))
    is_other = store.of_kind(Kind.COMPUTED) & store.mask(read) & ~is_formula
    formulas = [part for node in maps for part in only_rows(node, is_formula[node.cells])]
    return formulas, flow.upstream(is_other | is_chosen)


def _too_costly(trellis: Trellis, formulas: Sequence[Map]) -> Ints:
    """The cells that are better sampled than summed."""
    source, successor, cell, *_ = trellis.edges
    branched = cell[(np.bincount(source)[source] > 2 * UNROLL) & (successor >= 0)]
    large = trellis.cells[trellis.too_large.repeat(np.diff(trellis.starts))]
    # A group may yet be summed once those that it reads through formulas are sampled.
    behind = np.intersect1d(large, join(link.cells() for n in formulas for link in n.links))
    return join([branched, behind if len(behind) else large])
