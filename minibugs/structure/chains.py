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
from numpy.typing import ArrayLike

from minibugs.algebra.chains import GRAIN, StateChains
from minibugs.algebra.expr import Expr, const
from minibugs.algebra.fingerprints import fingerprints
from minibugs.algebra.indexing import (
    Floats,
    Hashes,
    Ints,
    Mask,
    expand,
    group_hashes,
    group_rows,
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

_ENTRIES_FOR_EACH_STEP = 3000
"""Of the matrices of counts. With more to fill at each evaluation, sampling them is quicker."""
_ROOM_IF_SPARSE = 216
"""Few detections say little about the counts, which then fill a prior like dunif(0, 100)."""
_MOST_FINITE_ENTRIES = 20_000_000
"""Of all the transition matrices together: 160 MB."""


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
    formula: Hashes
    """Equal for rows that differ only in their step."""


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
    rows, later = _sorted_rows(store, steps), np.delete(np.arange(count), steps.starts[:-1])
    vector_steps, vector = _kinds(rows[Role.STATE], np.arange(count), count)
    matrix_steps, matrix = _kinds([each for role in roles[1:] for each in rows[role]], later, count)
    low, states = store.low[steps.cells[0]], _number_of_states(store, steps, len(matrix_steps))
    values = low + np.arange(states)
    vectors = _tables(store, rows[Role.STATE], vector_steps, [values])
    parts = [_tables(store, rows[role], matrix_steps, [values, values]) for role in roles[1:]]

    width = GRAIN // 2 if 2 * states <= GRAIN else int(_rounded_up(states))
    first_bounds = np.full(len(steps.starts) - 1, width)
    if steps.largest_seen is not None:
        least = _is_ruled_out(store, vectors).argmin(axis=1)[vector]
        first_bounds = _first_bound(np.maximum.reduceat(least, steps.starts[:-1]))
        first_bounds = np.minimum(first_bounds, width - GRAIN)
    elif _is_ruled_out(store, parts[0]).any():
        raise Unsummable  # a state whose chance underflows might never be entered again
    links = [_padded(store, table, width) for table in (vectors, *parts)]
    chains = StateChains(steps.starts, vector, matrix, width, first_bounds)
    total = Term(1, store.read(store.call(chains.total(), links, 1, 1)[0]))

    def value() -> Expr:
        uniforms = Link(store.define(uniform(), 2 * count, stored=True)[None])
        drawn = store.call(chains.draw(), [uniforms, *links], 1, 2 * count).reshape(count, 2)
        state, part = map(store.read, drawn[steps.step[steps.cells]].T)
        role = steps.role[steps.cells]
        of_parts = select(const(role == Role.FIRST_PART), part, state - part)
        return select(const(role == Role.STATE), state + low, of_parts)

    return SummedChains(replace(steps.rest, terms=[*steps.rest.terms, total]), steps.cells, value)


def _rounded_up(states: ArrayLike) -> Ints:
    return np.asarray(np.ceil(np.divide(states, GRAIN)) * GRAIN, np.int64)


def _first_bound(largest: ArrayLike) -> Ints:
    """One that seldom has to be raised by much, for counts that are known to be so large."""
    return _rounded_up(np.multiply(largest, 1.5) + 16)


def _number_of_states(store: Store, steps: Steps, matrices: int) -> int:
    if steps.largest_seen is None:
        states = int(store.states(steps.cells[:1])[0])
        if matrices * max(states, GRAIN // 2) ** 2 > _MOST_FINITE_ENTRIES:
            raise Unsummable
        return states
    affordable = np.sqrt(
        _ENTRIES_FOR_EACH_STEP * steps.starts[-1] / matrices / (1 + steps.has_sums)
    )
    if affordable < 1.5 * _first_bound(steps.largest_seen):
        raise Unsummable
    # Room for a chance of detection down to about a sixth, and for the tail beyond that.
    wanted = max(6 * steps.largest_seen + 48, _ROOM_IF_SPARSE)
    return int(_rounded_up(min(wanted, affordable)))


def _is_ruled_out(store: Store, table: Ints) -> Mask:
    return np.asarray((store.kind[table] == Kind.FIXED) & (store.low[table] == -np.inf))


def _padded(store: Store, table: Ints, width: int) -> Link:
    padding = [(0, 0), *((0, width - states) for states in table.shape[1:])]
    return Link(np.pad(table, padding, constant_values=store.constant(-np.inf)).reshape(1, -1))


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
            names = dict(zip(reads, 3 * is_before + steps.role[example], strict=True))
            formula = fingerprints(term.value, term.rows, names)
            found[role].append(_Rows(term, reads, is_before, step, formula))
    return found


def _kinds(rows: Sequence[_Rows], wanted: Ints, count: int) -> tuple[Ints, Ints]:
    """One of the wanted steps for each distinct table that the rows make, and each step's table."""
    hashes, kind = np.zeros((count, 2), np.uint64), np.zeros(count, np.int64)
    for each in rows:
        np.add.at(hashes, each.step, each.formula)
    first, kind[wanted] = group_hashes(hashes[wanted])
    return wanted[first], kind


def _tables(store: Store, rows: Sequence[_Rows], example: Ints, axes: Sequence[Floats]) -> Ints:
    """Cells with the log weights of the example steps, by the values of one state or of two."""
    shape, grid = [len(axis) for axis in axes], np.stack(np.meshgrid(*axes, indexing="ij"))
    grid = grid.reshape(len(axes), -1)
    owners, members = [], []
    for each in rows:
        values = np.column_stack([grid[0 if before else -1] for before in each.is_before])
        order = np.argsort(each.step, kind="stable")
        owner, place = matches(each.step[order], example)
        if len(owner):
            owners.append(owner)
            members.append(_at_all(store, each, order[place], values))
    lengths = np.bincount(join(owners), minlength=len(example))
    stacked = np.full((len(example), grid.shape[1], max(lengths.max(), 1)), store.constant(0.0))
    if members:
        owner, slot = expand(lengths)
        stacked[owner, :, slot] = np.vstack(members)[np.argsort(join(owners), kind="stable")]
    lines = stacked.reshape(-1, stacked.shape[2])
    first, same = group_rows(lines.T, len(lines))
    sums = reduce_groups(store, "add", lines[first].ravel(), np.full(len(first), lines.shape[1]))
    return np.asarray(sums[same].reshape(len(example), *shape))


def _at_all(store: Store, rows: _Rows, wanted: Ints, values: Floats) -> Ints:
    """For each wanted row, cells with its value at each line of values for its reads."""
    distinct_rows, same_row = group_hashes(rows.formula[wanted])
    first, same = group_rows(values.T, len(values))
    given = np.tile(values[first], (len(distinct_rows), 1))
    cells = cells_at(store, rows.term, rows.reads, wanted[distinct_rows].repeat(len(first)), given)
    return np.asarray(cells.reshape(-1, len(first))[np.ix_(same_row, same)])
