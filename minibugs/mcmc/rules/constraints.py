"""Unknowns whose sums are fixed."""

from __future__ import annotations

from functools import partial

from minibugs.algebra.indexing import join
from minibugs.algebra.store import Store
from minibugs.mcmc.plan import Draft, Removed
from minibugs.mcmc.updates.assignment import Assignment
from minibugs.mcmc.updates.conditional import conditional_of
from minibugs.mcmc.updates.exchange import CountExchange, ShareExchange
from minibugs.structure.lattice import short_moves
from minibugs.structure.pivots import echelon_of, without_pivots
from minibugs.structure.sums import FixedSum, are_random, fixed_sums


def _are_shares(store: Store, sums: FixedSum) -> bool:
    """Positive parts of one given total. As the total less the others, a tiny one would be lost."""
    facts = store.facts(sums.lines)
    is_plain = len(sums.matrix) == 1 and sums.matrix.size > 1 and (sums.matrix == 1).all()
    return bool(is_plain and facts.logs and not are_random(store, sums.totals).any())


def solve_sums(draft: Draft) -> None:
    """Removes a term for each sum. Real terms that are then free are like any other unknowns."""
    store, title, solved = draft.store, "the total less the other terms", []
    for sums in fixed_sums(draft.target):
        if _are_shares(store, sums):
            draft.reserved = join([draft.reserved, sums.lines])
            draft.exchanged.append((sums.lines, None))
            continue
        solved.append(each := echelon_of(store, sums))
        if store.facts(sums.lines).whole:
            draft.reserved = join([draft.reserved, lines := sums.lines[:, each.free]])
            if len(moves := short_moves(each)) > 1:
                draft.exchanged.append((lines, moves))
    if solved:
        draft.target, nodes = without_pivots(draft.target, solved)
        for node in nodes:
            draw = partial(Assignment, store, node.cells, node.exprs[0], title)
            draft.removed.append(Removed(node.cells, title, draw))


def exchange_within_sums(draft: Draft) -> None:
    for lines, moves in draft.exchanged:
        conditional = conditional_of(draft.target, lines)
        draft.updates.append(
            CountExchange(conditional, lines, moves) if moves else ShareExchange(conditional, lines)
        )
