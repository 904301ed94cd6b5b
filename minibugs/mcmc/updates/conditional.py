"""The part of a target that one element changes, for each of many elements, as one function."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minibugs.algebra.calculus import split_sum
from minibugs.algebra.expr import SINK, postorder
from minibugs.algebra.facts import REAL
from minibugs.algebra.flow import Flow, Stage
from minibugs.algebra.indexing import Ints, Mask, join, matches, offsets
from minibugs.algebra.inline import inline
from minibugs.algebra.nodes import Computed, Term, touching
from minibugs.algebra.reach import Reach, TooDense
from minibugs.algebra.schedule import cells_read, only_rows
from minibugs.algebra.store import Store
from minibugs.codegen.gradient import summing
from minibugs.codegen.kernels import (
    Block,
    Program,
    block_of,
    cost_of_program,
    fuse,
    kernel_of,
    merged,
    stack_alike,
)
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame
from minibugs.jit.control import give, when
from minibugs.jit.values import Value, select
from minibugs.structure.target import Target


class Factor(NamedTuple):
    term: Term
    child: Ints | None
    """For each row, the node whose density it is."""


def factors_of(target: Target) -> list[Factor]:
    plates = [
        Factor(Term(p.rows, p.weighted(p.log_density())), p.cells[:, 0]) for p in target.plates
    ]
    return [*plates, *(Factor(term, None) for term in target.terms)]


class Conditional:
    """The log full conditional density of each of some elements, up to a constant."""

    def __init__(
        self, store: Store, factors: Sequence[Factor], elements: Ints, ignored: Ints | None = None
    ) -> None:
        """An element is a cell or a line of cells. `ignored` pairs elements with children."""
        self.store, self.count = store, len(elements)
        self.total = store.variables(1, REAL)
        pieces = [
            Factor(Term(len(rows), value), None if child is None else child[rows])
            for term, child in factors
            for rows, (value,) in inline(store, [term.value], term.rows, thrifty=True)
        ]
        flow = fuse(store, join(cells_read([piece.term.value]) for piece in pieces))
        own = store.mask(elements)
        own[SINK] = False
        active = flow.downstream(own)
        try:
            reach = (
                Reach(flow, store.size, elements) if self.count > 1 or ignored is not None else None
            )
            self._build(flow, pieces, active, own, reach, ignored)
        except TooDense:
            assert ignored is None
            self._build(flow, pieces, active, own, None, None)
        self.setup = merged(store, [block_of(stage) for stage in flow.stages])
        """Brings every computed node that the function reads up to date."""

    def _build(
        self,
        flow: Flow[Computed],
        pieces: list[Factor],
        active: Mask,
        own: Mask,
        reach: Reach | None,
        ignored: Ints | None,
    ) -> None:
        self.cost = 0.0
        """For one evaluation of each element."""
        self.recompute: Program = [
            b for stage in flow.stages for b in self._recomputing(stage, active, reach)
        ]
        self.direct: Program = []
        self.indirect: Program = []
        computed = active & ~own
        for (rows, full), child in pieces:
            term = Term(rows, split_sum(full, lambda read: bool(active[read.data].any()))[0])
            risky = any(part.op == "subscript" for part in postorder([term.value]))
            later = risky or computed[cells_read([term.value])].any()
            blocks = self._summing(term, child, active, reach, ignored) if term.links else []
            (self.indirect if later else self.direct).extend(blocks)
        self.direct, self.indirect = self._stacked(self.direct), self._stacked(self.indirect)

    def _stacked(self, program: Program) -> Program:
        plain = [step for step in program if isinstance(step, Block) and step.of_element is None]
        kernels = stack_alike(self.store, [block.kernels[0] for block in plain])  # type: ignore[misc]
        return [
            *(Block([kernel]) for kernel in kernels),
            *(step for step in program if step not in plain),
        ]

    def _is_dense(self, pairs: int, rows: int) -> bool:
        """Whether it costs little more for every element to take all the rows."""
        return 2 * pairs > self.count * rows

    def _whole(self, blocks: list[Block]) -> list[Block]:
        self.cost += self.count * cost_of_program(list(blocks))
        return blocks

    def _by_element(self, block: Block) -> list[Block]:
        self.cost += 3 * cost_of_program([block]) + 20 * self.count
        return [block]

    def _recomputing(
        self, stage: Stage[Computed], active: Mask, reach: Reach | None
    ) -> list[Block]:
        moved = [np.asarray(active[node.targets].any(axis=1)) for node in stage.nodes]
        rows = sum(int(mask.sum()) for mask in moved)
        if not rows:
            return []
        found = [
            (node, levels, *reach.pairs[node])
            for node, levels in zip(stage.nodes, stage.by_node(stage.levels), strict=True)
            if reach and node in reach.pairs
        ]
        if not found or self._is_dense(sum(len(pair[2]) for pair in found), rows):
            nodes = [
                part
                for node, mask in zip(stage.nodes, moved, strict=True)
                for part in only_rows(node, mask)
            ]
            return self._whole([block_of(each) for each in Flow(nodes, self.store.size).stages])
        depth = int(stage.levels.max()) + 1
        keys, segment = np.unique(
            join(element * depth + levels[row] for _, levels, row, element in found),
            return_inverse=True,
        )
        segments = np.split(segment, np.cumsum([len(pair[2]) for pair in found])[:-1])
        kernels = [
            kernel_of(node.take(row), part)
            for (node, _, row, _), part in zip(found, segments, strict=True)
        ]
        return self._by_element(
            Block(kernels, len(keys), offsets(np.bincount(keys // depth, minlength=self.count)))
        )

    def _summing(
        self,
        term: Term,
        child: Ints | None,
        active: Mask,
        reach: Reach | None,
        ignored: Ints | None,
    ) -> list[Block]:
        moved = touching(term.links, term.rows, active)
        if reach is not None:
            row, element = reach.of(term.links)
            wanted = np.ones(len(row), bool)
            if ignored is not None and child is not None:
                size = self.store.size
                wanted = ~np.isin(element * size + child[row], ignored[:, 0] * size + ignored[:, 1])
            if not wanted.any():
                return []
            if ignored is not None or not self._is_dense(len(row), int(moved.sum())):
                (kernel,) = summing(self.total, [term])
                selected = kernel.take(row[wanted], element[wanted])
                return self._by_element(Block([selected], self.count, np.arange(self.count + 1)))
        return self._whole([Block([kernel]) for kernel in summing(self.total, term.where(moved))])

    def write(self, frame: Frame, element: Value) -> Value:
        """The value for the present state. A subscript is not read if the state is impossible."""
        total = frame.at(int(self.total[0]))
        total[0] = 0.0
        write_program(frame, self.direct, element)
        if self.recompute or self.indirect:
            with when(~(total[0] > -math.inf)):
                give(-math.inf)
            write_program(frame, [*self.recompute, *self.indirect], element)
        result = total[0]
        return select(abs(result) < math.inf, result, -math.inf)


def conditional_of(
    target: Target, elements: Ints, mutual: Ints | None = None, cells: Ints | None = None
) -> Conditional:
    """Of two unknowns that are each other's parents, neither reads the other's density.

    `cells` are the unknowns, where the elements are their coordinates.
    """
    cells, ignored = elements if cells is None else cells, None
    if mutual is not None and np.isin(cells, mutual).any():
        mutual = mutual[np.argsort(mutual[:, 0], kind="stable")]
        element, pair = matches(mutual[:, 0], cells)
        ignored = np.column_stack([element, mutual[pair, 1]])
    factors = factors_of(target.split(elements.ravel())[0])
    return Conditional(target.store, factors, elements, ignored)
