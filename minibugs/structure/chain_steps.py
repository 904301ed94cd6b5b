"""Finds the discrete unknowns that form chains, in which each step reads only the one before."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import postorder, reads_in, substitute
from minibugs.algebra.facts import COUNT
from minibugs.algebra.indexing import Ints, Mask, distinct, join, offsets
from minibugs.algebra.inline import inline
from minibugs.algebra.nodes import Term, touching
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.algebra.store import Kind, Store
from minibugs.catalog.distribution import Space
from minibugs.structure.summing_out import MOST_STATES
from minibugs.structure.target import Target
from minibugs.structure.trellis import latent_reads

_LONG = 200
"""Steps. Chains of finite states that are shorter are as quickly summed over their trellis."""
_LARGEST_COUNT = 60
"""That is observed. Larger counts are better sampled, since a sum costs their square."""


class Role(IntEnum):
    """What a cell is to its step."""

    STATE = 0
    FIRST_PART = 1
    SECOND_PART = 2


class Steps(NamedTuple):
    cells: Ints
    """The unknowns."""
    starts: Ints
    """Each chain's first step, and the number of steps."""
    step: Ints
    """For each cell of the store, its step, or -1."""
    role: Ints
    terms: list[Term]
    """All that reads them, with the sums in place of their parts."""
    rest: Target
    largest_seen: float | None
    """If the states are counts, the largest observation of them."""

    @property
    def has_sums(self) -> bool:
        return bool(self.role.any())


def chain_candidates(target: Target, excluded: Ints, with_counts: bool) -> Iterator[Ints]:
    """The finite unknowns if nearly all have such a parent, and then the counts if any has."""
    store, plates = target.store, [p for p in target.priors if p.law.space is Space.WHOLE]
    unknowns = np.setdiff1d(target.unknowns(plates), excluded)
    is_finite = store.states(unknowns) <= MOST_STATES
    for cells, least in [(unknowns[is_finite], _LONG), (unknowns[~is_finite], 2)][
        : 1 + with_counts
    ]:
        if len(cells) >= least:
            own = store.mask(cells)
            moved = target.flow.downstream(own)
            later = sum(
                (touching(p.links, p.rows, moved) & own[p.cells[:, 0]]).sum() for p in plates
            )
            if later and (least < _LONG or len(cells) >= _LONG * (len(cells) - later)):
                yield cells


def steps_of(target: Target, cells: Ints) -> Steps | None:
    """None unless all of the cells lie in chains, whose terms read no other discrete unknown."""
    store, (inside, outside) = target.store, target.split(cells)
    own, is_count = store.mask(cells), store.states(cells[:1])[0] > MOST_STATES
    priors = [part for plate in inside.priors for part in plate.where(own[plate.cells[:, 0]])]
    others = [part for plate in inside.plates for part in plate.where(~own[plate.cells[:, 0]])]
    seen = join(plate.cells for plate in others if plate.observed)
    largest = float(store.high[seen].max()) if len(seen) and store.is_whole(seen).all() else np.inf
    low, high = store.low[cells], store.high[cells]
    if low.any() or largest > _LARGEST_COUNT if is_count else np.ptp(low) or np.ptp(high):
        return None
    if any(plate.absorbed or plate.weight is not None for plate in priors):
        return None

    pieces = [(p, piece) for p in priors for piece in inline(store, [p.log_density()], p.rows)]
    terms = [Term(len(rows), value) for _, (rows, (value,)) in pieces]
    terms += Target(store, others, inside.terms).all_terms()
    if not _are_read_directly(target, terms, cells):
        return None
    terms, state_of, role = _with_sums(store, terms, cells if is_count else cells[:0])
    children = [plate.cells[rows, 0] for plate, (rows, _) in pieces]
    step, starts = _numbered(terms, children, state_of, cells)
    is_later = np.ones(starts[-1], bool)
    is_later[starts[:-1]] = False
    parts = np.bincount(step[role > Role.STATE], minlength=len(is_later))
    if (parts != 2 * is_later * role.any()).any() or not is_later.any():
        return None
    if not all(_fits(term, step, role, is_later) for term in terms):
        return None
    named = [replace(plate, absorbed=True) for plate in others if not plate.observed]
    rest = Target(store, [*outside.plates, *named], outside.terms)
    return Steps(cells, starts, step, role, terms, rest, largest if is_count else None)


def _are_read_directly(target: Target, terms: Sequence[Term], cells: Ints) -> bool:
    store, values = target.store, [term.value for term in terms]
    read = cells_read(values)
    chosen = join(each.data for each in reads_in(values) if each.op == "pick")
    hidden = store.mask(join([chosen, read[store.kind[read] == Kind.COMPUTED]]))
    behind = schedule(store, read).upstream(hidden)
    discrete = target.unknowns(plate for plate in target.priors if plate.law.space.discrete)
    return not behind[discrete].any() and not np.isin(np.setdiff1d(discrete, cells), read).any()


def _with_sums(store: Store, terms: list[Term], counts: Ints) -> tuple[list[Term], Ints, Ints]:
    """The terms with a new cell for each sum of two counts; and each cell's state and role."""
    own = store.mask(counts)
    sums = [
        part
        for part in postorder(term.value for term in terms)
        if part.op == "add" and all(x.op == "ref" and own[x.data].all() for x in part.args)
    ]
    pairs = [np.sort(np.broadcast_arrays(*(np.ravel(x.data) for x in s.args)), 0) for s in sums]
    first, second = np.unique(np.hstack([np.zeros((2, 0), int), *pairs]), axis=1)
    if len(distinct(join([first, second]))) < 2 * len(first):  # a count is in several sums
        first, second, sums = first[:0], second[:0], []
    totals = store.variables(len(first), COUNT)
    state_of, role = np.arange(store.size), np.zeros(store.size, np.int64)
    state_of[first] = state_of[second] = totals
    role[first], role[second] = Role.FIRST_PART, Role.SECOND_PART
    replacements = {each: store.read(state_of[each.args[0].data]) for each in sums}
    values = substitute([term.value for term in terms], replacements)
    return [Term(term.rows, x) for term, x in zip(terms, values, strict=True)], state_of, role


def cells_by_row(term: Term, own: Mask) -> Ints:
    """A column for each read of such cells."""
    return np.column_stack([read.column(term.rows) for read in latent_reads(term, own)])


def _numbered(
    terms: Sequence[Term], children: Sequence[Ints], state_of: Ints, cells: Ints
) -> tuple[Ints, Ints]:
    """Each cell's step, in the order of descent, and where each chain starts.

    The first terms are the densities of the `children`.
    """
    states, number = distinct(state_of[cells]), np.full(len(state_of), -1)
    number[states] = np.arange(len(states))
    number, parent = number[state_of], np.arange(len(states))
    for term, own in zip(terms, children, strict=False):
        for read in latent_reads(term, number >= 0):
            other = number[read.column(term.rows)]
            is_parent = (other >= 0) & (other != number[own])
            parent[number[own][is_parent]] = other[is_parent]
    depth = (parent != np.arange(len(states))).astype(np.int64)
    for _ in range(len(states).bit_length()):
        depth, parent = depth + depth[parent], parent[parent]
    place = np.append(np.argsort(np.lexsort((depth, parent))), -1)
    return place[number], offsets(np.unique(parent, return_counts=True)[1])


def _fits(term: Term, step: Ints, role: Ints, is_later: Mask) -> bool:
    """Whether each row reads one cell of a step, and at most the state before it besides."""
    if not latent_reads(term, step >= 0):
        return False
    cells = cells_by_row(term, step >= 0)
    latest = step[cells].max(axis=1, keepdims=True)
    is_now, is_before = step[cells] == latest, (step[cells] >= 0) & (step[cells] < latest)
    own_role = np.where(is_now, role[cells], 0).max(axis=1, keepdims=True)
    may_look_back = is_later[latest] & ((own_role > Role.STATE) | ~role.any())
    is_last_state = (step[cells] == latest - 1) & (role[cells] == Role.STATE)
    is_fine = np.where(
        is_now, role[cells] == own_role, ~is_before | (is_last_state & may_look_back)
    )
    return bool(is_fine.all() and (latest >= 0).all())
