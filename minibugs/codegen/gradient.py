"""Reverse-mode differentiation of a sum over plates, through the computed nodes below it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import adjoints, split_sum
from minibugs.algebra.expr import PLANES, Expr, as_expr, ref
from minibugs.algebra.flow import Stage
from minibugs.algebra.indexing import Ints, Mask, join
from minibugs.algebra.nodes import Computed, Map, RoutineCall, Term
from minibugs.algebra.ops import select
from minibugs.algebra.schedule import cells_read, only_rows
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
    for stage in reversed(moving):
        if kernels := _reversed(stage, active, has_slope):
            backward.append(Block(kernels, int(stage.levels.max()) + 1))
            has_slope[_given_slopes(kernels)] = True
    planes = {PLANES} | {
        write.target.plane
        for kernel in (*sums, *(kernel for block in backward for kernel in block.kernels))
        if isinstance(kernel, Kernel)
        for write in kernel.writes
    }
    program: Program = [Clear(plane, np.flatnonzero(active)) for plane in sorted(planes - {0})]
    program.append(Block([Kernel(1, [Write(ref(total), as_expr(0))])]))
    program += merged(store, [block_of(stage) for stage in moving])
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


def _reversed(stage: Stage[Computed], active: Mask, has_slope: Mask) -> list[Kernel | CallKernel]:
    """Passes on the derivatives by the stage's cells, unless none of those has any."""
    last = int(stage.levels.max())
    kernels: list[Kernel | CallKernel] = []
    if not any(has_slope[node.targets].any() for node in stage.nodes):
        return kernels
    for node, levels in zip(stage.nodes, stage.by_node(stage.levels), strict=True):
        if not stage.recursive and isinstance(node, Map):
            (node,) = only_rows(node, has_slope[node.cells])
        segment = last - levels if stage.recursive else None
        if isinstance(node, RoutineCall):
            kernels.append(CallKernel(node, segment, backward=True))
            continue
        seeds = [ref(node.cells, plane=plane + PLANES) for plane in range(len(node.exprs))]
        writes = _pullback(list(zip(node.exprs, seeds, strict=True)), active)
        if not node.exprs[0].facts.finite:
            # An impossible state has weight zero, and may have an infinite slope.
            writes = [
                w._replace(value=select(seeds[0], w.value, 0)) if len(seeds) == 1 else w
                for w in writes
            ]
        if writes:
            kernels.append(Kernel(len(node.cells), writes, segment))
    return kernels
