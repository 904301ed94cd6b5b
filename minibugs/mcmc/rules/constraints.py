"""Unknowns whose sum is fixed."""

from __future__ import annotations

from minibugs.algebra.indexing import join
from minibugs.mcmc.plan import Draft
from minibugs.mcmc.updates.conditional import conditional_of
from minibugs.mcmc.updates.slice import Exchange
from minibugs.structure.sums import fixed_sums


def reserve_sums(draft: Draft) -> None:
    draft.sums += fixed_sums(draft.target)
    draft.reserved = join([draft.reserved, *(each.lines for each in draft.sums)])


def exchange_within_sums(draft: Draft) -> None:
    for lines, _ in draft.sums:
        if lines.shape[1] > 1:
            draft.updates.append(Exchange(conditional_of(draft.target, lines), lines))
        else:
            draft.forced.append(lines.ravel())
            draft.determined.append(lines.ravel())
