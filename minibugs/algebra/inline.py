"""Replaces reads of computed cells by the expressions that compute them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, cost_of, reads_in, substitute, take
from minibugs.algebra.indexing import Ints, group_rows, split_rows
from minibugs.algebra.nodes import Map
from minibugs.algebra.store import Store

_MOST_PIECES = 8
"""Each piece of a plate becomes a loop of its own, which takes time to compile."""
_LARGEST_NODE = 600
"""In operations. A costlier node gains little from saving a store and a read."""
_DEEPEST_NODE = 48
"""Or each link of a long chain of statements would carry hundreds of the others."""
_LARGEST_RESULT = 2500
"""In operations. It bounds the size of a loop's body, and so the time to compile it."""
_CHEAP_NODE = 4
"""In operations. So cheap a node is computed again by each row that reads it."""
_MOST_ROUNDS = 12
"""Of substitution, which would otherwise unroll a recursion."""


class Piece(NamedTuple):
    """Some rows of a plate, and its expressions over just those rows."""

    rows: Ints
    exprs: list[Expr]


def inline(store: Store, exprs: Sequence[Expr], rows: int, thrifty: bool = False) -> list[Piece]:
    """Inlines what it can, splitting the rows where they read cells of different nodes.

    If `thrifty`, a cell that many rows read stays in memory, so that it is computed only once.
    """
    pending = [(Piece(np.arange(rows), store.refresh(exprs)), 0)]
    done: list[Piece] = []
    while pending:
        piece, rounds = pending.pop()
        count = len(piece.rows)
        definers = {
            read: numbers
            for read in reads_in(piece.exprs)
            if read.op == "ref" and (numbers := _inlinable(store, read, count, thrifty)).any()
        }
        mixed = [numbers for numbers in definers.values() if numbers.min() < numbers.max()]
        if mixed:
            first, pattern = group_rows(mixed, count)
            if len(first) + len(pending) + len(done) <= _MOST_PIECES:
                for part in split_rows(pattern)[::-1]:
                    narrowed = store.refresh(take(piece.exprs, part))
                    pending.append((Piece(piece.rows[part], narrowed), rounds))
                continue
        whole = [read for read, numbers in definers.items() if numbers.min() == numbers.max()]
        inlined = _substituted(store, piece.exprs, whole) if rounds < _MOST_ROUNDS else None
        if inlined is None:
            done.append(piece)
        else:
            pending.append((Piece(piece.rows, inlined), rounds + 1))
    return done


def _definer(store: Store, read: Expr) -> Map:
    node = store.nodes[store.node[read.data.flat[0]]]
    assert isinstance(node, Map)
    return node


def _inlinable(store: Store, read: Expr, rows: int, thrifty: bool) -> Ints:
    """For each row, the node that may be inlined there, or 0."""
    numbers = np.atleast_1d(store.node[read.data])
    if not numbers.any():
        return numbers
    allowed = np.zeros(len(store.nodes), bool)
    shared = thrifty and read.varies and 2 * len(group_rows([read.data], rows)[0]) <= rows
    for number in np.flatnonzero(np.bincount(numbers)):
        node = store.nodes[number]
        if isinstance(node, Map) and not node.stored and not node.random:
            small = node.cost <= (_CHEAP_NODE if shared else _LARGEST_NODE)
            allowed[number] = small and node.exprs[0].depth <= _DEEPEST_NODE
    return np.where(allowed[numbers], numbers, 0)


def _substituted(store: Store, exprs: list[Expr], reads: list[Expr]) -> list[Expr] | None:
    """The expressions with these reads inlined or, if that is too large, only the cheap ones."""
    cheap = [read for read in reads if _definer(store, read).cost <= _CHEAP_NODE]
    for chosen in (reads, cheap):
        if not chosen:
            break
        bodies = {}
        for read in chosen:
            body = _definer(store, read).exprs[read.plane]
            (bodies[read],) = take([body], np.atleast_1d(store.row[read.data]))
        result = store.refresh(substitute(exprs, bodies))
        if cost_of(result) <= max(_LARGEST_RESULT, cost_of(exprs)):
            return result
    return None
