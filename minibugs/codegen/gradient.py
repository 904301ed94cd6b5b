"""Reverse-mode differentiation of a sum over plates, through the computed nodes below it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import adjoints, split_sum
from minibugs.algebra.expr import PLANES, Expr, as_expr, ref
from minibugs.algebra.flow import Stage
from minibugs.algebra.indexing import Ints, Mask, join
from minibugs.algebra.nodes import Computed, Map, Term
from minibugs.algebra.ops import select, times
from minibugs.algebra.schedule import cells_read
from minibugs.algebra.store import Store
from minibugs.codegen.kernels import (
    Block,
    CallKernel,
    Clear,
    Kernel,
    Program,
    Write,
    block_of,
    fuse,
    inlined,
    merged,
    stack_alike,
)
from minibugs.codegen.tape import taped


class Gradient(NamedTuple):
    setup: Program
    """Computes what does not depend on the variables."""
    program: Program
    """Sets the total, and leaves the derivative by each variable in its cell of plane PLANES."""
    constant: list[Term]
    """What the variables cannot change, and the total therefore leaves out."""


def summing(total: Ints, terms: Sequence[Term]) -> list[Kernel]:
    return [Kernel(term.rows, [Write(ref(total), term.value, add=True)]) for term in terms]


def differentiate(store: Store, terms: Sequence[Term], variables: Ints, total: Ints) -> Gradient:
    pieces = [piece for kernel in summing(total, terms) for piece in inlined(store, kernel)]
    flow = fuse(store, join(cells_read(piece.exprs) for piece in pieces))
    active = flow.downstream(store.mask(variables))

    def is_variable(read: Expr) -> bool:
        return bool(active[read.data].any())

    varying, constant = [], []
    for piece in pieces:
        changing, rest = split_sum(piece.writes[0].value, is_variable)
        varying.append(Term(piece.rows, changing))
        constant.append(Term(piece.rows, rest))
    sums = []
    for kernel in stack_alike(
        store, summing(total, [t for t in varying if not t.value.is_constant])
    ):
        seeded = [(kernel.writes[0].value, as_expr(1))]
        sums.append(Kernel(kernel.rows, [*kernel.writes, *_pullback(seeded, active)]))
    moving = [
        stage for stage in flow.stages if any(active[node.targets].any() for node in stage.nodes)
    ]
    has_slope, backward = store.mask(_given_slopes(sums)), []
    forward: list[Block] = []
    for stage in reversed(moving):
        there, back = _both_passes(store, stage, active, has_slope)
        forward.insert(0, there)
        if back.kernels:
            backward.append(back)
            has_slope[_given_slopes(back.kernels)] = True
    planes = {PLANES} | {
        write.target.plane
        for kernel in (*sums, *(kernel for block in backward for kernel in block.kernels))
        if isinstance(kernel, Kernel)
        for write in kernel.writes
    }
    program: Program = [Clear(plane, np.flatnonzero(active)) for plane in sorted(planes - {0})]
    program.append(Block([Kernel(1, [Write(ref(total), as_expr(0))])]))
    program += merged(store, forward)
    program += [*(Block([kernel]) for kernel in sums), *backward]
    still = [block_of(stage) for stage in flow.stages if stage not in moving]
    return Gradient(merged(store, still), program, constant)


def _pullback(seeded: Sequence[tuple[Expr, Expr]], active: Mask) -> list[Write]:
    slopes = adjoints(seeded, lambda read: bool(active[read.data].any()))
    return [
        Write(read.in_plane(read.plane + PLANES), slope, True) for read, slope in slopes.items()
    ]


def _given_slopes(kernels: Sequence[Kernel | CallKernel]) -> Ints:
    """The cells to whose derivatives the kernels add."""
    cells = []
    for kernel in kernels:
        if isinstance(kernel, CallKernel):
            cells += [link.cells() for link in kernel.call.links]
        else:
            cells += [write.target.data for write in kernel.writes]
    return join(cells)


def _both_passes(
    store: Store, stage: Stage[Computed], active: Mask, has_slope: Mask
) -> tuple[Block, Block]:
    """The first computes the stage's cells. The second passes on the derivatives by them, unless
    none of them has any."""
    block = block_of(stage)
    if not any(has_slope[node.targets].any() for node in stage.nodes):
        return block, Block([])
    forward: list[Kernel | CallKernel] = []
    backward: list[Kernel | CallKernel] = []
    for node, kernel in zip(stage.nodes, block.kernels, strict=True):
        segment = None if kernel.segment is None else block.segments - 1 - kernel.segment
        if isinstance(kernel, CallKernel):
            backward.append(CallKernel(kernel.call, segment, backward=True))
        else:
            assert isinstance(node, Map)
            kernel, writes = taped(store, kernel, _backward_forms(node, active))
            whole, rows = (
                Kernel(kernel.rows, writes, segment),
                np.flatnonzero(has_slope[node.cells]),
            )
            if writes:
                is_whole = stage.recursive or len(rows) == kernel.rows
                backward.append(whole if is_whole else whole.take(rows))
        forward.append(kernel)
    return Block(forward, block.segments), Block(backward, block.segments)


def _backward_forms(node: Map, active: Mask) -> list[list[Write]]:
    """The chain rule from the node's derivative down, and that derivative times each partial."""
    seeds = [ref(node.cells, plane=plane + PLANES) for plane in range(len(node.exprs))]
    forms = [_pullback(list(zip(node.exprs, seeds, strict=True)), active)]
    if len(seeds) > 1:
        return forms
    partials = _pullback([(node.exprs[0], as_expr(1))], active)
    forms.append([write._replace(value=times(seeds[0], write.value)) for write in partials])
    if not node.exprs[0].facts.finite:
        # An impossible state has weight zero, and may have an infinite slope.
        forms[0] = [write._replace(value=select(seeds[0], write.value, 0)) for write in forms[0]]
    return forms
