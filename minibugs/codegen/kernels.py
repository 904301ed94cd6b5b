"""Programs as data: loops over rows that write to cells."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import OPS, Expr, pick, postorder, ref, take
from minibugs.algebra.flow import Flow, Stage
from minibugs.algebra.indexing import NO_CELLS, Ints, join
from minibugs.algebra.inline import inline
from minibugs.algebra.nodes import Computed, Map, RoutineCall
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.algebra.stacking import stacked, template
from minibugs.algebra.store import Store
from minibugs.codegen.hoisting import hoisted


class Write(NamedTuple):
    target: Expr
    """A read, which names the cell and plane to write."""
    value: Expr
    add: bool = False


@dataclass(frozen=True, eq=False)
class Kernel:
    """Rows that do not depend on one another within a segment."""

    rows: int
    writes: Sequence[Write]
    segment: Ints | None = None

    @property
    def exprs(self) -> list[Expr]:
        """All that it evaluates."""
        return [expr for write in self.writes for expr in (write.value, *write.target.args)]

    def take(self, rows: Ints, segment: Ints | None = None) -> Kernel:
        flat = take([expr for write in self.writes for expr in write[:2]], rows)
        return Kernel(len(rows), _rewritten(self.writes, flat), segment)


@dataclass(frozen=True, eq=False)
class CallKernel:
    call: RoutineCall
    segment: Ints | None = None
    backward: bool = False
    """Whether to pass derivatives from the results to the arguments instead."""

    def take(self, rows: Ints, segment: Ints | None = None) -> CallKernel:
        return CallKernel(self.call.take(rows), segment, self.backward)


@dataclass(frozen=True, eq=False)
class Block:
    """Kernels that take turns, segment by segment."""

    kernels: Sequence[Kernel | CallKernel]
    segments: int = 1
    of_element: Ints | None = None
    """If given, a run for element e covers only the segments of_element[e] to of_element[e + 1]."""


class Clear(NamedTuple):
    """Sets a plane to zero from the first of the cells to the last, skipping only wide gaps."""

    plane: int
    cells: Ints


Program = list[Block | Clear]


def _rewritten(writes: Sequence[Write], flat: Sequence[Expr]) -> list[Write]:
    return [Write(flat[2 * k], flat[2 * k + 1], write.add) for k, write in enumerate(writes)]


def kernel_of(node: Computed, segment: Ints | None = None) -> Kernel | CallKernel:
    if isinstance(node, RoutineCall):
        return CallKernel(node, segment)
    writes = [Write(ref(node.cells, plane=plane), expr) for plane, expr in enumerate(node.exprs)]
    return Kernel(len(node.cells), writes, segment)


def block_of(stage: Stage[Computed]) -> Block:
    if not stage.recursive:
        return Block([kernel_of(stage.nodes[0])])
    levels = stage.by_node(stage.levels)
    kernels = [kernel_of(node, level) for node, level in zip(stage.nodes, levels, strict=True)]
    return Block(kernels, int(stage.levels.max()) + 1)


def fuse(store: Store, wanted: Ints) -> Flow[Computed]:
    """The schedule for the wanted cells, after inlining what it does not pay to store."""
    seen: set[Computed] = set()
    frontier = [wanted]
    while frontier:
        for node in store.definers(frontier.pop()):
            if node in seen:
                continue
            seen.add(node)
            parts: list[Computed] = [node]
            if isinstance(node, Map):
                parts = _with_inlined_reads(store, node)
                seen.update(parts)
            frontier += [link.cell_sets for part in parts for link in part.links]
    return schedule(store, wanted)


def _with_inlined_reads(store: Store, node: Map) -> list[Computed]:
    pieces = [
        (rows, hoisted(store, exprs, len(rows)))
        for rows, exprs in inline(store, node.exprs, len(node.cells), thrifty=True)
    ]
    if len(pieces) == 1 and tuple(pieces[0][1]) == node.exprs:
        return [node]
    number = next(k for k in np.unique(store.node[node.cells]) if store.nodes[k] is node)
    parts: list[Computed] = []
    for rows, exprs in pieces:
        part = Map(node.cells[rows], tuple(exprs), node.stored)
        own = np.flatnonzero(store.node[part.cells] == number)
        if len(own):
            parts.append(part if len(own) == len(rows) else part.take(own))
            store.replace(parts[-1])
    return parts


def computing(store: Store, wanted: Ints) -> Program:
    """The program that brings the wanted cells up to date."""
    return merged(store, [block_of(stage) for stage in fuse(store, wanted).stages])


def inlined(store: Store, kernel: Kernel) -> list[Kernel]:
    """The kernel with what it does not pay to store inlined into its values."""
    pieces = []
    for rows, exprs in inline(store, kernel.exprs, kernel.rows, thrifty=True):
        supply, writes = iter(hoisted(store, exprs, len(rows))), []
        for write in kernel.writes:
            value, target = next(supply), write.target
            if target.op == "pick":
                target = pick(target.data, next(supply), next(supply), target.facts, target.plane)
            elif len(rows) < kernel.rows:
                (target,) = take([target], rows)
            writes.append(Write(target, value, write.add))
        pieces.append(Kernel(len(rows), writes))
    return pieces


def running(store: Store, kernels: Iterable[Kernel], also: Ints = NO_CELLS) -> Program:
    """The program that runs independent kernels, after computing all that they read, and `also`."""
    pieces = stack_alike(store, [piece for kernel in kernels for piece in inlined(store, kernel)])
    needed = join([also, *(cells_read(piece.exprs) for piece in pieces)])
    return [*computing(store, needed), *(Block([piece]) for piece in pieces)]


def stack_alike(store: Store, kernels: Sequence[Kernel], least: int = 4) -> list[Kernel]:
    """Joins independent kernels of one form, where there are at least so many."""
    if len(kernels) < least:
        return list(kernels)
    groups: dict[object, list[tuple[list[Expr], Kernel]]] = {}
    for kernel in kernels:
        flat = [expr for write in kernel.writes for expr in write[:2]]
        form = template(flat), tuple(write.add for write in kernel.writes)
        groups.setdefault(form, []).append((flat, kernel))
    joined = []
    for group in groups.values():
        if len(group) < least:
            joined += [kernel for _, kernel in group]
        else:
            flat = stacked(store, [(exprs, kernel.rows) for exprs, kernel in group])
            rows = sum(kernel.rows for _, kernel in group)
            joined.append(Kernel(rows, _rewritten(group[0][1].writes, flat)))
    return joined


def merged(store: Store, blocks: Sequence[Block]) -> Program:
    """Ordered blocks, with plain kernels of one form joined where they do not read one another."""
    if len(blocks) < 12:
        return list(blocks)
    depth = np.zeros(store.size, np.int32)
    layers: dict[int, list[Block]] = {}
    for block in blocks:
        calls = [k.call for k in block.kernels if isinstance(k, CallKernel)]
        plain = [k for k in block.kernels if isinstance(k, Kernel)]
        read = [link.cell_sets for call in calls for link in call.links]
        read += [cells_read(kernel.exprs) for kernel in plain]
        layer = int(depth[join(read)].max(initial=0)) + 1
        depth[join([*(c.targets for c in calls), *(k.writes[0].target.data for k in plain)])] = (
            layer
        )
        layers.setdefault(layer, []).append(block)
    program: Program = []
    for layer in sorted(layers):
        simple = [
            k
            for b in layers[layer]
            for k in b.kernels
            if isinstance(k, Kernel) and k.segment is None
        ]
        program += [Block([kernel]) for kernel in stack_alike(store, simple)]
        program += [b for b in layers[layer] if b.kernels[0] not in simple]
    return program


def cost_of_program(program: Program) -> float:
    """Roughly its instructions, where a vector serves several rows. The same on any machine."""
    total = 0.0
    for kernel in (
        kernel for step in program if isinstance(step, Block) for kernel in step.kernels
    ):
        if isinstance(kernel, CallKernel):
            each = kernel.call.routine.cost(kernel.call.links[0].cell_sets.shape[1])
            total += len(kernel.call.targets) * (40 + each)
            continue
        for part in postorder([*kernel.exprs, *(write.target for write in kernel.writes)]):
            op = OPS.get(part.op)
            serial = op is not None and (op.random or op.cost > 120)
            count = 1 if not part.varies else kernel.rows if serial else 1 + kernel.rows / 6
            total += count * (op.cost if op else 4)
    return total
