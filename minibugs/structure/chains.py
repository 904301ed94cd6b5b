"""Sums out long chains of states, and chains of counts, by tables of their steps' weights.

A trellis knows each edge by itself, which pays where the data rule most states out. Here all
states are open, and steps that have the same formula share one table. A count may be the sum of
two, as in the open-population model of Dail and Madsen (2011).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from minibugs.algebra.chains import Chains
from minibugs.algebra.expr import Expr, const, postorder
from minibugs.algebra.indexing import (
    Floats,
    Ints,
    expand,
    group_hashes,
    group_rows,
    hashed,
    join,
    matches,
    split_rows,
)
from minibugs.algebra.nodes import Link, Term
from minibugs.algebra.ops import select
from minibugs.algebra.store import Kind, Store
from minibugs.algebra.views import reduce_groups
from minibugs.catalog.distribution import uniform
from minibugs.structure.chain_steps import Role, Steps, cells_by_row, chain_candidates, steps_of
from minibugs.structure.path_sums import Unsummable, cells_at
from minibugs.structure.target import Target
from minibugs.structure.trellis import latent_reads

_ENTRIES_FOR_EACH_STEP = 1000
"""Of the matrices of counts. With more to fill at each evaluation, sampling them is quicker."""
_MOST_FINITE_ENTRIES = 20_000_000


class SummedChains(NamedTuple):
    target: Target
    cells: Ints
    value: Callable[[], Expr]
    """Builds their joint draw, given all the other unknowns."""


class _Rows(NamedTuple):
    """Rows of a term that belong to one kind of table, and that read their steps alike."""

    term: Term
    reads: list[Expr]
    is_before: Sequence[bool]
    """For each read, whether it is of the step before."""
    step: Ints
    first: Ints
    same: Ints
    """One row of each that differ in more than their step, and each row's place among those."""


def sum_out_chains(target: Target, excluded: Ints, with_counts: bool) -> SummedChains | None:
    for cells in chain_candidates(target, excluded, with_counts):
        if steps := steps_of(target, cells):
            try:
                return _summed(target, steps)
            except Unsummable:
                continue
    return None


def _summed(target: Target, steps: Steps) -> SummedChains:
    store, count = target.store, int(steps.starts[-1])
    roles = [Role.STATE, Role.FIRST_PART, *([Role.SECOND_PART] if steps.has_sums else [])]
    rows = _sorted_rows(store, steps)
    vector, matrix = _kinds(rows, roles[:1], count), _kinds(rows, roles[1:], count)
    matrix[steps.starts[:-1]] = np.delete(matrix, steps.starts[:-1])[0]
    matrix = group_rows([matrix], count)[1]
    low, states, width, first_bound = _sizes(store, steps, matrix.max() + 1)
    tables = [
        _tables(
            store, rows[role], role, vector if role is Role.STATE else matrix, steps, low, states
        )
        for role in roles
    ]
    if (
        first_bound == width
        and (store.low[tables[1]][store.kind[tables[1]] == Kind.FIXED] == -np.inf).any()
    ):
        raise Unsummable  # a state that underflows might never be entered again
    never = store.constant(-np.inf)
    links = [
        Link(
            np.pad(
                t, [(0, 0), *[(0, width - states)] * (t.ndim - 1)], constant_values=never
            ).reshape(1, -1)
        )
        for t in tables
    ]
    chains = Chains(steps.starts, vector, matrix, width, first_bound)
    total = Term(1, store.read(store.call(chains.total(), links, 1, 1)[0]))

    def value() -> Expr:
        uniforms = Link(store.define(uniform(), 2 * count, stored=True)[None])
        drawn = store.call(chains.draw(), [uniforms, *links], 1, 2 * count).reshape(count, 2)
        state, part = map(store.read, drawn[steps.step[steps.cells]].T)
        role = steps.role[steps.cells]
        of_parts = select(const(role == Role.FIRST_PART), part, state - part)
        return select(const(role == Role.STATE), state + low, of_parts)

    return SummedChains(replace(steps.rest, terms=[*steps.rest.terms, total]), steps.cells, value)


def _sizes(store: Store, steps: Steps, matrices: int) -> tuple[float, int, int, int]:
    """The least state, their number, that padded for vectors, and the number to sum at first."""
    if steps.largest_seen is None:
        states = int(store.states(steps.cells[:1])[0])
        width = 4 if states <= 4 else -(-states // 8) * 8
        if matrices * width**2 > _MOST_FINITE_ENTRIES:
            raise Unsummable
        return float(store.low[steps.cells[0]]), states, width, width
    entries = _ENTRIES_FOR_EACH_STEP * steps.starts[-1]
    # Room for a chance of detection down to about a sixth, and for the tail beyond that.
    room = min(6 * steps.largest_seen + 48, np.sqrt(entries / matrices / (1 + steps.has_sums)))
    width, first_bound = int(room // 8 * 8), int(1.5 * steps.largest_seen // 8 * 8 + 16)
    if width < 1.5 * first_bound:
        raise Unsummable
    return 0.0, width, width, first_bound


def _sorted_rows(store: Store, steps: Steps) -> dict[Role, list[_Rows]]:
    found: dict[Role, list[_Rows]] = {role: [] for role in Role}
    is_own = steps.step >= 0
    for whole in steps.terms:
        cells = cells_by_row(whole, is_own)
        latest = steps.step[cells].max(axis=1, keepdims=True)
        pattern = np.where(
            is_own[cells], 1 + steps.role[cells] + 3 * (steps.step[cells] < latest), 0
        )
        for places in split_rows(group_rows(pattern.T, whole.rows)[1]):
            (term,) = whole.where(np.isin(np.arange(whole.rows), places))
            reads = latent_reads(term, is_own)
            example, step = np.array([read.data.flat[0] for read in reads]), latest[places, 0]
            is_before = steps.step[example] < step[0]
            role = Role(max(*steps.role[example], Role.FIRST_PART * is_before.any()))
            leaves = [p for p in postorder([term.value]) if p.data.ndim == 1 and p not in reads]
            keys = [p.data if p.is_constant else store.canonical(p.data) for p in leaves]
            found[role].append(_Rows(term, reads, is_before, step, *group_rows(keys, term.rows)))
    return found


def _kinds(rows: dict[Role, list[_Rows]], roles: Sequence[Role], count: int) -> Ints:
    """A number for each step, which it shares with those whose tables of these roles are equal."""
    hashes = np.zeros((count, 2), np.uint64)
    for number, each in enumerate(each for role in roles for each in rows[role]):
        np.add.at(hashes, each.step, hashed(each.same + number * 2**32))
    return group_hashes(hashes)[1]


def _tables(
    store: Store, rows: list[_Rows], role: Role, kind: Ints, steps: Steps, low: float, states: int
) -> Ints:
    """Cells with the log weights: a vector for each kind of step, or else a matrix."""
    shape = (states,) if role is Role.STATE else (states, states)
    grid = np.indices(shape).reshape(len(shape), -1) + low
    example = np.zeros(kind.max() + 1, np.int64)
    used = (
        np.arange(len(kind))
        if role is Role.STATE
        else np.delete(np.arange(len(kind)), steps.starts[:-1])
    )
    example[kind[used]] = used
    owners, members = [], []
    for each in rows:
        values = np.column_stack([grid[0 if before else -1] for before in each.is_before])
        order = np.argsort(each.step, kind="stable")
        owner, place = matches(each.step[order], example)
        owners.append(owner)
        members.append(_at_all(store, each, values)[each.same[order[place]]])
    lengths = np.bincount(join(owners), minlength=len(example))
    stacked = np.full((len(example), grid.shape[1], max(lengths.max(), 1)), store.constant(0.0))
    if members:
        owner, slot = expand(lengths)
        stacked[owner, :, slot] = np.vstack(members)[np.argsort(join(owners), kind="stable")]
    lines = stacked.reshape(-1, stacked.shape[2])
    first, same = group_rows(lines.T, len(lines))
    sums = reduce_groups(store, "add", lines[first].ravel(), np.full(len(first), lines.shape[1]))
    return np.asarray(sums[same].reshape(len(example), *shape))


def _at_all(store: Store, rows: _Rows, values: Floats) -> Ints:
    """For each distinct row, cells with its value at each line of values for its reads."""
    first, same = group_rows(values.T, len(values))
    given = np.tile(values[first], (len(rows.first), 1))
    cells = cells_at(store, rows.term, rows.reads, rows.first.repeat(len(first)), given)
    return np.asarray(cells.reshape(-1, len(first))[:, same])
