"""Unknowns whose sum is fixed: the terms of an observed dsum, and the counts of a dmulti."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr, take
from minibugs.algebra.indexing import Ints, join, split_rows
from minibugs.algebra.nodes import links_of
from minibugs.algebra.store import Kind
from minibugs.algebra.views import View
from minibugs.catalog.discrete import SUM
from minibugs.catalog.distribution import Space
from minibugs.errors import ModelError
from minibugs.graph.model import Plate
from minibugs.structure.target import Target


class FixedSum(NamedTuple):
    """Each line of cells adds up to its row of `total`."""

    lines: Ints
    total: Expr


def fixed_sums(target: Target) -> list[FixedSum]:
    store, found = target.store, []
    for plate in target.plates:
        if plate.distribution is SUM:
            terms, total = plate.law.array(0), plate.value()
        elif plate.law.space is Space.COUNTS and not plate.observed:
            terms, total = View.of(store, plate.cells), plate.law.scalar(1)
        else:
            continue
        assert isinstance(total, Expr)
        cells = terms.cells()
        read = join(link.cells() for link in links_of([total], plate.rows))
        if (store.kind[cells] == Kind.COMPUTED).any() or (store.kind[read] > Kind.INPUT).any():
            raise _unsupported(
                plate, "its terms must be random nodes or data, and its total must be data"
            )
        unknown = store.kind[cells] == Kind.UNKNOWN
        for rows in split_rows(unknown.sum(axis=1)):
            lines = cells[rows][unknown[rows]].reshape(len(rows), -1)
            if lines.size:
                given = np.where(unknown[rows], store.constant(0.0), cells[rows])
                rest = sum(
                    (store.read(column) for column in given.T), start=-take([total], rows)[0]
                )
                found.append(FixedSum(lines, -rest))
                if len({store.facts(column).whole for column in lines.T}) > 1:
                    raise _unsupported(plate, "its terms must be all discrete or all continuous")
        if len(set(everything := join(each.lines for each in found).tolist())) < len(everything):
            raise _unsupported(plate, "an unknown can be a term of only one sum")
    return found


def _unsupported(plate: Plate, rule: str) -> ModelError:
    return ModelError(
        f"this {plate.distribution.name} cannot be sampled: {rule}",
        plate.relation.span,
        "define one of the terms with <- as the total less the others",
    )
